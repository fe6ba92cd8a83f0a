// Commands, on pipes and on a terminal.

#include <stdlib.h>

#include "internal.h"

static const sp_output NO_OUTPUT = {.code = -1, .out = {"", 0}, .err = {"", 0}};

// Makes the host's command, all but its input, unless the call has failed.
static bool prepare(sp_command from, HOST(processes_own_command_t) *command) {
    size_t count = 0;
    while (from.argv && from.argv[count]) count++;
    if ((count > 0) == (from.shell != NULL)) {
        sp_fail(SP_INVALID, "command.program", "a command needs one of `argv` and `shell`");
    }
    plugin_string_t script = spi_exact(from.shell ? from.shell : "");
    plugin_string_t cwd = spi_exact(from.cwd ? from.cwd : "");
    plugin_string_t *words = spi_resize(NULL, (count + 1) * sizeof *words);
    for (size_t i = 0; i < count; i++) words[i] = spi_exact(from.argv[i]);
    if (!sp_failed()) {
        plugin_list_string_t arguments = {words + 1, count - 1};
        *command = from.shell ? HOST(processes_static_command_shell)(&script)
                              : HOST(processes_constructor_command)(words, &arguments);
        HOST(processes_borrow_command_t) settings = HOST(processes_borrow_command)(*command);
        if (from.cwd) HOST(processes_method_command_set_cwd)(settings, &cwd);
        if (from.timeout_millis) {
            HOST(processes_method_command_set_timeout_millis)(settings, from.timeout_millis);
        }
    }
    free(words);
    return !sp_failed();
}

static sp_output adopt_output(HOST(processes_output_t) from) {
    return (sp_output){
        .code = from.status.code.is_some ? from.status.code.val : -1,
        .signal = from.status.signal.is_some ? from.status.signal.val : 0,
        .timed_out = from.status.timed_out,
        .out = spi_adopt(from.stdout_.ptr, from.stdout_.len),
        .err = spi_adopt(from.stderr_.ptr, from.stderr_.len),
        .dropped_bytes = from.dropped_bytes,
        .interrupted = from.interrupted,
    };
}

sp_output sp_run(sp_sandbox *sandbox, sp_command from) {
    HOST(processes_own_command_t) command;
    if (!spi_usable(sandbox) || !prepare(from, &command)) return NO_OUTPUT;
    plugin_list_u8_t input = spi_list_of(from.input);
    if (input.len > 0) {
        HOST(processes_method_command_set_stdin)(HOST(processes_borrow_command)(command), &input);
    }
    HOST(processes_output_t) output;
    host_failure failure;
    if (HOST(processes_run)(spi_borrow(sandbox), command, &output, &failure)) {
        return adopt_output(output);
    }
    sp_fail_with(&failure);
    return NO_OUTPUT;
}

sp_output sp_run_terminal(sp_sandbox *sandbox, sp_command from, uint16_t rows, uint16_t cols) {
    HOST(processes_own_command_t) command;
    if (!spi_usable(sandbox) || !prepare(from, &command)) return NO_OUTPUT;
    HOST(terminals_own_terminal_options_t) size =
        HOST(terminals_constructor_terminal_options)(rows, cols);
    HOST(processes_own_process_t) process;
    host_failure failure;
    if (!HOST(terminals_open)(spi_borrow(sandbox), command, size, &process, &failure)) {
        sp_fail_with(&failure);
        return NO_OUTPUT;
    }
    HOST(processes_borrow_process_t) terminal = HOST(processes_borrow_process)(process);
    plugin_list_u8_t keys = spi_list_of(from.input);
    HOST(processes_output_t) output;
    bool typed = keys.len == 0 || HOST(processes_method_process_write)(terminal, &keys, &failure);
    bool ended = typed && HOST(processes_method_process_finish)(terminal, &output, &failure);
    HOST(processes_process_drop_own)(process);
    if (ended) return adopt_output(output);
    sp_fail_with(&failure);
    return NO_OUTPUT;
}
