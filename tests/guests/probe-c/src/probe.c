// Exercises each part of sandplug.h.

#include <assert.h>
#include <math.h>
#include <sandplug.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin.h"
#include "src/internal.h"

static void echo(void) {
    sp_result_bytes("text", sp_input_bytes("text"));
    if (sp_input_has("name")) sp_result_string("name", sp_input_string("name"));
    if (sp_input_has("number")) sp_result_number("number", sp_input_number("number"));
    if (sp_input_has("flag")) sp_result_bool("flag", sp_input_bool("flag"));
}

// Another host may spell the input with any escapes. This one uses as few as it can.
static void echo_json(void) {
    spi_input_set(sp_input_string("json"));
    echo();
}

static void nested(void) {
    sp_result_array("items");
    sp_result_null(NULL);
    sp_result_object(NULL);
    sp_result_end();
    sp_result_string(NULL, "a\xff\xc0\x80\xed\xa0\x80z\xf0\x9f");
    sp_result_end();
    sp_result_object("left open");
    sp_result_bool("closed", true);
}

static void put_caught(const char *name) {
    const sp_failure *failure = sp_catch();
    sp_result_string(name, failure ? failure->code : "");
}

static void work(void) {
    sp_sandbox *box = sp_sandbox_create();
    sp_bytes binary = {"\0\xff\n", 3};
    sp_write_file(box, "dir/é", binary);
    sp_command compare = {.shell = "cmp - é && echo same >&2; exit 3", .cwd = "/home/user/dir"};
    compare.input = sp_read_file(box, "dir/é");
    sp_output compared = sp_run(box, compare);
    sp_result_number("size", compare.input.size);
    sp_result_number("code", compared.code);
    sp_result_bytes("err", compared.err);

    sp_output slow = sp_run(box, (sp_command){.shell = "sleep 600", .timeout_millis = 100});
    sp_result_bool("timed_out", slow.timed_out && slow.code == -1);
    sp_command ask = {.shell = "read -r n; exit $n", .input = sp_text("7\n")};
    sp_result_number("typed", sp_run_terminal(box, ask, 24, 80).code);

    sp_write_file(box, "/etc/denied", binary);
    sp_write_file(box, "skipped", binary);
    put_caught("denied");
    sp_read_file(box, "skipped");
    const sp_failure *missing = sp_catch();
    sp_result_bool("skipped", missing && missing->kind == SP_NOT_FOUND);
    sp_read_file(box, "\xff");
    put_caught("not_text");
    sp_run(box, (sp_command){0});
    put_caught("no_program");

    plugin_string_t id;
    sandplug_host_sandboxes_borrow_sandbox_t borrowed = {sp_sandbox_handle(box)};
    sandplug_host_sandboxes_method_sandbox_id(borrowed, &id);
    sp_result_bool("bindings", id.len == sp_text(sp_sandbox_id(box)).size);
    plugin_string_free(&id);

    sp_sandbox_destroy(box);
    sp_read_file(box, "dir/é");
    put_caught("destroyed");
}

static void denied(void) {
    sp_sandbox *box = sp_sandbox_create();
    sp_write_file(box, "/etc/denied", sp_text(""));
    sp_fail(SP_FAILED, "too.late", "only the first failure counts");
    sp_sandbox_destroy(box);
}

static void refuse(void) { sp_fail(SP_CONFLICT, "probe.refused", "%d is taken", 7); }
static void infinite(void) { sp_result_number("number", INFINITY); }

static void create(void) {
    sp_sandbox *box = sp_sandbox_create();
    sp_run(box, (sp_command){.shell = "head -c 65536 /dev/zero > zeros"});
    sp_result_string("id", sp_sandbox_id(box));
}

static void revisit(void) {
    sp_sandbox *box = sp_sandbox_open(sp_input_string("id"));
    for (double left = sp_input_number("released"); left > 0; left--) {
        sp_release(sp_read_file(box, "zeros"));
    }
    sp_result_bytes("zeros", sp_read_file(box, "zeros"));
    sp_result_number("pages", __builtin_wasm_memory_size(0));
}

static void save(void) {
    sp_sandbox *box = sp_sandbox_create();
    sp_write_file(box, "note", sp_input_bytes("note"));
    sandplug_host_snapshots_borrow_sandbox_t borrowed = {sp_sandbox_handle(box)};
    if (sp_failed()) return;
    plugin_string_t name;
    sandplug_host_failures_failure_t failure;
    if (sandplug_host_snapshots_create_snapshot(
            borrowed, sandplug_host_snapshots_constructor_snapshot_options(), &name, &failure)) {
        sp_state_set("saved", (sp_bytes){(const char *)name.ptr, name.len});
        plugin_string_free(&name);
    } else {
        sp_fail_with(&failure);
    }
    sp_sandbox_destroy(box);
}

static void restore(void) {
    sp_bytes saved;
    if (!sp_state_get("saved", &saved)) sp_fail(SP_NOT_FOUND, "probe.unsaved", "nothing is saved");
    if (sp_failed()) return;
    sandplug_host_sandboxes_own_sandbox_options_t options =
        sandplug_host_sandboxes_constructor_sandbox_options();
    sandplug_host_sandboxes_method_sandbox_options_set_snapshot(
        sandplug_host_sandboxes_borrow_sandbox_options(options),
        &(plugin_string_t){(uint8_t *)saved.data, saved.size});
    sandplug_host_sandboxes_own_sandbox_t restored = {0};
    sandplug_host_failures_failure_t failure;
    if (!sandplug_host_sandboxes_create(options, &restored, &failure)) sp_fail_with(&failure);
    sp_sandbox *box = sp_sandbox_adopt(restored.__handle);
    sp_result_bytes("note", sp_read_file(box, "note"));
    sp_state_remove("saved");
    sp_sandbox_destroy(box);
}

static void report(void) {
    printf("out 🦀");
    fputs("err\n", stderr);
    sp_log(SP_WARN, "careful %s", "\xff");
    sp_progress(-1, -1, "starting");
    sp_progress(1, 2, "halfway");
}

static void configured(void) {
    sp_result_string("json", sp_settings_json());
    if (sp_setting_has("flag")) sp_result_bool("flag", sp_setting_bool("flag"));
    sp_result_string("name", sp_setting_string("name"));
    sp_result_number("number", sp_setting_number("number"));
}

static void check_the_sum(double sum) { assert(sum == 4); }
static void give_up(void) { abort(); }

static void crash(void) {
    puts("first");
    puts("last");
    if (sp_input_has("sum")) check_the_sum(sp_input_number("sum"));
    give_up();
}

#define TOOL(function)                                                                             \
    {.name = #function, .description = "A probe.", .input_schema = SP_JSON({"type": "object"}),    \
     .run = function}

SP_PLUGIN(
    .name = "probe-c",
    .version = "0.1.0",
    .capabilities = SP_LIST("sandboxes", "processes", "terminals", "files.read", "files.write",
                            "snapshots", "state"),
    .tools = SP_TOOLS(TOOL(echo), TOOL(echo_json), TOOL(nested), TOOL(work), TOOL(denied),
                      TOOL(refuse), TOOL(infinite), TOOL(create), TOOL(revisit), TOOL(save),
                      TOOL(restore), TOOL(report), TOOL(crash),
                      {.name = "configured", .input_schema = SP_JSON({}), .run = configured,
                       .annotations = SP_JSON({"readOnlyHint": true}), .needs = SP_LIST("state")}),
    .settings_schema = SP_JSON({"properties": {"name": {}, "number": {}, "flag": {}}}),
);
