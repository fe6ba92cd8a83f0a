#include <sandplug.h>
#include <stdlib.h>

static void count(void) {
    sp_bytes text = sp_input_bytes("text");
    sp_sandbox *sandbox = sp_sandbox_create();
    sp_output wc = sp_run(sandbox, (sp_command){.argv = SP_LIST("wc", "-w"), .input = text});
    sp_sandbox_destroy(sandbox);
    // If a step above has failed, the tool ends with that failure instead.
    sp_result_number("words", atoi(wc.out.data));
}

SP_PLUGIN(
    .name = "__plugin__",
    .version = "0.1.0",
    .description = "Counts words in a sandbox",
    .capabilities = SP_LIST("sandboxes", "processes"),
    .tools = SP_TOOLS({
        .name = "count",
        .description = "Counts the words in a text.",
        .input_schema = SP_JSON({
            "type": "object",
            "properties": {"text": {"type": "string", "description": "The text to count."}},
            "required": ["text"],
            "additionalProperties": false
        }),
        .run = count,
    }),
);
