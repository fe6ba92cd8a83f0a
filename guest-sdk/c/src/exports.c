// What the host calls.

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "internal.h"

// What is left out, the host names if it is required.
static void put_if_set(const char *name, const char *text) {
    if (text) sp_result_string(name, text);
}

static void put_list(const char *name, const char *const *texts) {
    sp_result_array(name);
    for (; texts && *texts; texts++) sp_result_string(NULL, *texts);
    sp_result_end();
}

void exports_sandplug_host_tools_describe(plugin_string_t *manifest) {
    const sp_plugin *plugin = &SP_PLUGIN_DECLARATION;
    spi_result_begin();
    put_if_set("name", plugin->name);
    put_if_set("version", plugin->version);
    put_if_set("description", plugin->description);
    put_list("capabilities", plugin->capabilities);
    if (plugin->settings_schema) spi_result_literal("settings_schema", plugin->settings_schema);
    sp_result_array("tools");
    for (const sp_tool *tool = plugin->tools; tool && (tool->name || tool->run); tool++) {
        assert(tool->name && tool->run && "a tool needs `name` and `run`");
        sp_result_object(NULL);
        sp_result_string("name", tool->name);
        put_if_set("description", tool->description);
        if (tool->input_schema) spi_result_literal("input_schema", tool->input_schema);
        if (tool->output_schema) spi_result_literal("output_schema", tool->output_schema);
        if (tool->annotations) spi_result_literal("annotations", tool->annotations);
        put_list("needs", tool->needs);
        sp_result_end();
    }
    *manifest = spi_result_finish();
}

static void run_tool(const char *name) {
    for (const sp_tool *tool = SP_PLUGIN_DECLARATION.tools; tool && tool->name; tool++) {
        if (strcmp(tool->name, name) != 0) continue;
        tool->run();
        return;
    }
    sp_fail(SP_NOT_FOUND, "tool.unknown", "there is no tool `%s`", name);
}

bool exports_sandplug_host_tools_call(plugin_string_t *tool, plugin_string_t *input,
                                      plugin_string_t *result, host_failure *failure) {
    spi_result_begin();
    spi_input_set(spi_adopt(input->ptr, input->len).data);
    run_tool(spi_adopt(tool->ptr, tool->len).data);

    // The bindings free the result or the failure, whichever is returned.
    *result = spi_result_finish();
    const sp_failure *failed = sp_catch();
    bool succeeded = !failed;
    if (failed) {
        failure->kind = failed->kind;
        failure->code = spi_lossy(failed->code);
        failure->message = spi_lossy(failed->message);
        plugin_string_free(result);
    }
    spi_let_go_of_sandboxes();
    spi_release_all();
    fflush(NULL);
    return succeeded;
}
