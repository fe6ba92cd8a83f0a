// A file, a command and a terminal, from C.

#include <sandplug.h>
#include <stdlib.h>
#include <string.h>

static sp_bytes up_to(const char *delimiters, sp_bytes text) {
    return (sp_bytes){text.data, strcspn(text.data, delimiters)};
}

static void tour(void) {
    sp_sandbox *sandbox = sp_sandbox_create();
    sp_write_file(sandbox, "text", sp_input_bytes("text"));
    sp_output size = sp_run(sandbox, (sp_command){.shell = "wc -c < text"});
    sp_output hash = sp_run(sandbox, (sp_command){.argv = SP_LIST("sha256sum", "text")});
    sp_command stty = {.argv = SP_LIST("stty", "size")};
    sp_output terminal = sp_run_terminal(sandbox, stty, 24, 80);
    sp_sandbox_destroy(sandbox);

    sp_result_number("bytes", atoi(size.out.data));
    sp_result_bytes("sha256", up_to(" ", hash.out));
    sp_result_bytes("terminal_size", up_to("\r\n", terminal.out));
}

SP_PLUGIN(
    .name = "tour-c",
    .version = "0.1.0",
    .description = "A file, a command and a terminal, from C",
    .capabilities = SP_LIST("sandboxes", "processes", "terminals", "files.write"),
    .tools = SP_TOOLS({
        .name = "tour",
        .description =
            "Measures a text with the sandbox's own tools, and asks a terminal for its size.",
        .input_schema = SP_JSON({
            "type": "object",
            "properties": {"text": {"type": "string", "description": "Any text."}},
            "required": ["text"],
            "additionalProperties": false
        }),
        .output_schema = SP_JSON({
            "type": "object",
            "properties": {
                "bytes": {"type": "integer", "description": "The size of the text, by `wc`."},
                "sha256": {"type": "string", "description": "Its hash, by `sha256sum`."},
                "terminal_size": {"type": "string", "description": "Rows and columns, by `stty`."}
            },
            "required": ["bytes", "sha256", "terminal_size"]
        }),
        .run = tour,
    }),
);
