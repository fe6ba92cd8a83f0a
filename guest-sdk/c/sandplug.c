#define _GNU_SOURCE // For vasprintf.

#include "sandplug.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin.h"

#define HOST(name) sandplug_host_##name

enum { MAX_FILE_BYTES = 16 << 20, MAX_DEPTH = 64 };

static_assert(SP_FAILED == SANDPLUG_HOST_FAILURES_FAILURE_KIND_FAILED, "kinds follow the WIT");
static_assert(SP_ERROR == SANDPLUG_HOST_REPORTING_LEVEL_ERROR, "levels follow the WIT");

typedef HOST(failures_failure_t) host_failure;

typedef struct {
    char *data;
    size_t size, capacity;
} buffer;

struct sp_sandbox {
    HOST(sandboxes_own_sandbox_t) handle;
    bool held;
    sp_sandbox *next;
};

// The state of the call in progress. An instance runs one at a time, on one thread.
static struct call {
    const char *input;
    const sp_failure *failure;
    buffer result;
    char closers[MAX_DEPTH]; // The `}` or `]` that each open value is waiting for.
    size_t depth;
    buffer blocks; // Pointers to the memory that the call owns.
    sp_sandbox *sandboxes;
} call;

static const sp_bytes NO_BYTES = {"", 0};

// Memory

static void *resize(void *block, size_t size) {
    block = realloc(block, size);
    if (!block) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return block;
}

static void append(buffer *to, const void *data, size_t size) {
    if (to->capacity - to->size <= size) {
        to->capacity = to->size + to->size / 2 + size + 16;
        to->data = resize(to->data, to->capacity);
    }
    memcpy(to->data + to->size, data, size);
    to->size += size;
}

static void append_text(buffer *to, const char *text) { append(to, text, strlen(text)); }

static void *own(void *block) {
    append(&call.blocks, &block, sizeof block);
    return block;
}

// Gives a block to the call, and ends it with a NUL. The bindings allocate no empty list.
static sp_bytes adopt(void *data, size_t size) {
    if (size == 0) return NO_BYTES;
    char *block = own(resize(data, size + 1));
    block[size] = '\0';
    return (sp_bytes){block, size};
}

sp_bytes sp_text(const char *text) { return (sp_bytes){text, strlen(text)}; }

void sp_release(sp_bytes bytes) {
    void **blocks = (void **)call.blocks.data;
    size_t count = call.blocks.size / sizeof *blocks;
    for (size_t i = count; i-- > 0;) {
        if (blocks[i] != bytes.data) continue;
        free(blocks[i]);
        blocks[i] = blocks[count - 1];
        call.blocks.size -= sizeof *blocks;
        return;
    }
}

// Text. The host traps a plugin that hands it a string that is not UTF-8.

// The size of the first character, or 0 if it is malformed.
static size_t character_size(const char *text, size_t left) {
    const uint8_t *at = (const uint8_t *)text;
    if (at[0] < 0x80) return 1;
    size_t size = at[0] < 0xE0 ? 2 : at[0] < 0xF0 ? 3 : 4;
    if (at[0] < 0xC2 || at[0] > 0xF4 || size > left) return 0;
    uint32_t point = at[0] & (0x7F >> size);
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xC0) != 0x80) return 0;
        point = point << 6 | (at[i] & 0x3F);
    }
    bool overlong = (size == 3 && point < 0x800) || (size == 4 && point < 0x10000);
    return overlong || (point >= 0xD800 && point < 0xE000) || point > 0x10FFFF ? 0 : size;
}

static void append_character(buffer *to, uint32_t point) {
    size_t size = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    uint8_t bytes[4];
    for (size_t i = size - 1; i > 0; i--, point >>= 6) bytes[i] = 0x80 | (point & 0x3F);
    bytes[0] = (uint8_t)(size == 1 ? point : 0xFF00 >> size | point);
    append(to, bytes, size);
}

static void append_lossy(buffer *to, sp_bytes text, bool escape_for_json) {
    for (size_t i = 0, size; i < text.size; i += size ? size : 1) {
        uint8_t byte = (uint8_t)text.data[i];
        size = character_size(text.data + i, text.size - i);
        if (size == 0) {
            append_character(to, 0xFFFD);
        } else if (escape_for_json && (byte < ' ' || byte == '"' || byte == '\\')) {
            const char *hex = "0123456789abcdef";
            append(to, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6);
        } else {
            append(to, text.data + i, size);
        }
    }
}

// A copy for people to read, which the caller owns.
static plugin_string_t lossy(const char *text) {
    buffer copy = {0};
    append_lossy(&copy, sp_text(text), false);
    return (plugin_string_t){(uint8_t *)copy.data, copy.size};
}

// A view of a name, which fails the call rather than name something else.
static plugin_string_t exact(const char *text) {
    size_t length = strlen(text);
    for (size_t i = 0, size; i < length; i += size) {
        size = character_size(text + i, length - i);
        if (size == 0) {
            sp_fail(SP_INVALID, "text.encoding", "`%s` is not UTF-8", text);
            break;
        }
    }
    return (plugin_string_t){(uint8_t *)text, length};
}

SP_PRINTF(1, 0) static plugin_string_t formatted(const char *format, va_list arguments) {
    char *text;
    if (vasprintf(&text, format, arguments) < 0) return lossy(format);
    plugin_string_t message = lossy(text);
    free(text);
    return message;
}

// Failures and reports

// Takes over a failure's strings. Only the first failure counts.
static void fail_with(host_failure from) {
    sp_failure *failure = own(resize(NULL, sizeof *failure));
    failure->kind = from.kind;
    failure->code = adopt(from.code.ptr, from.code.len).data;
    failure->message = adopt(from.message.ptr, from.message.len).data;
    if (!call.failure) call.failure = failure;
}

void sp_fail(sp_kind kind, const char *code, const char *format, ...) {
    if (call.failure) return;
    va_list arguments;
    va_start(arguments, format);
    fail_with((host_failure){kind, lossy(code), formatted(format, arguments)});
    va_end(arguments);
}

const sp_failure *sp_failed(void) { return call.failure; }

const sp_failure *sp_catch(void) {
    const sp_failure *failure = call.failure;
    call.failure = NULL;
    return failure;
}

void sp_log(sp_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    plugin_string_t message = formatted(format, arguments);
    va_end(arguments);
    HOST(reporting_log)(level, &message);
    plugin_string_free(&message);
}

void sp_progress(double done, double total, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    plugin_string_t message = formatted(format, arguments);
    va_end(arguments);
    HOST(reporting_progress)(&message, done >= 0 ? &done : NULL, total >= 0 ? &total : NULL);
    plugin_string_free(&message);
}

// Input. The host has parsed it already, so it is known to be JSON.

static const char *skip_space(const char *at) { return at + strspn(at, " \t\r\n"); }

// Finds the comma or the brace that follows a field's value.
static const char *skip_value(const char *at) {
    for (size_t depth = 0; depth > 0 || (*at != ',' && *at != '}'); at++) {
        if (*at == '{' || *at == '[') depth++;
        if (*at == '}' || *at == ']') depth--;
        if (*at == '"') {
            for (at++; *at != '"'; at++) at += *at == '\\';
        }
    }
    return at;
}

static uint32_t code_unit(const char *hex) {
    return strtoul((char[]){hex[0], hex[1], hex[2], hex[3], '\0'}, NULL, 16);
}

// Decodes the string whose opening quote is at `at`, and returns what follows it.
static const char *unquote(const char *at, buffer *to) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    for (at++;;) {
        size_t plain = strcspn(at, "\"\\");
        append(to, at, plain);
        at += plain;
        if (*at == '"') return at + 1;
        if (at[1] != 'u') {
            append(to, meanings + (strchr(letters, at[1]) - letters), 1);
            at += 2;
            continue;
        }
        uint32_t point = code_unit(at + 2);
        at += 6;
        if (point >= 0xD800 && point < 0xDC00 && at[0] == '\\' && at[1] == 'u') {
            point = 0x10000 + ((point & 0x3FF) << 10 | (code_unit(at + 2) & 0x3FF));
            at += 6;
        }
        append_character(to, point);
    }
}

// Where a field's value starts. Of two with one name, the host has checked the last.
static const char *find_field(const char *name) {
    const char *found = NULL, *at = skip_space(call.input);
    if (*at != '{') return NULL;
    buffer key = {0};
    while (*at != '}' && *(at = skip_space(at + 1)) == '"') {
        key.size = 0;
        const char *value = skip_space(skip_space(unquote(at, &key)) + 1);
        if (key.size == strlen(name) && memcmp(key.data, name, key.size) == 0) found = value;
        at = skip_value(value);
    }
    free(key.data);
    return found;
}

static const char *require_field(const char *name, const char *first_bytes, const char *type) {
    const char *value = find_field(name);
    if (value && strchr(first_bytes, *value)) return value;
    sp_fail(SP_INVALID, "tool.input", "the input needs `%s`, as a %s", name, type);
    return NULL;
}

bool sp_input_has(const char *name) {
    const char *value = find_field(name);
    return value && *value != 'n';
}

sp_bytes sp_input_bytes(const char *name) {
    const char *value = require_field(name, "\"", "string");
    if (!value || value[1] == '"') return NO_BYTES;
    buffer text = {0};
    unquote(value, &text);
    return adopt(text.data, text.size);
}

const char *sp_input_string(const char *name) {
    sp_bytes text = sp_input_bytes(name);
    if (strlen(text.data) == text.size) return text.data;
    sp_fail(SP_INVALID, "tool.input", "`%s` may not hold a NUL character", name);
    return "";
}

double sp_input_number(const char *name) {
    const char *value = require_field(name, "-0123456789", "number");
    return value ? strtod(value, NULL) : 0;
}

bool sp_input_bool(const char *name) {
    const char *value = require_field(name, "tf", "boolean");
    return value && *value == 't';
}

const char *sp_input_json(void) { return call.input; }

// The result

static void quote(sp_bytes text) {
    append_text(&call.result, "\"");
    append_lossy(&call.result, text, true);
    append_text(&call.result, "\"");
}

static void start_value(const char *name) {
    bool in_object = call.closers[call.depth - 1] == '}';
    assert(in_object == (name != NULL) && "a value has a name in an object, and NULL in an array");
    char last = call.result.data[call.result.size - 1];
    if (last != '{' && last != '[') append_text(&call.result, ",");
    if (name) {
        quote(sp_text(name));
        append_text(&call.result, ":");
    }
}

static void put_literal(const char *name, const char *json) {
    start_value(name);
    append_text(&call.result, json);
}

static void open_value(const char *name, const char *opener, char closer) {
    assert(call.depth < MAX_DEPTH && "the result is nested too deeply");
    put_literal(name, opener);
    call.closers[call.depth++] = closer;
}

void sp_result_bytes(const char *name, sp_bytes value) {
    start_value(name);
    quote(value);
}

void sp_result_string(const char *name, const char *value) {
    sp_result_bytes(name, sp_text(value));
}

void sp_result_number(const char *name, double value) {
    if (!isfinite(value)) {
        sp_fail(SP_FAILED, "tool.failed", "the result holds %f, which has no JSON form", value);
        return;
    }
    // 17 digits are always exact, but make 0.1 into 0.10000000000000001.
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", value);
    if (strtod(digits, NULL) != value || strchr(digits, '+')) {
        snprintf(digits, sizeof digits, "%.17g", value);
    }
    put_literal(name, digits);
}

void sp_result_bool(const char *name, bool value) { put_literal(name, value ? "true" : "false"); }
void sp_result_null(const char *name) { put_literal(name, "null"); }
void sp_result_object(const char *name) { open_value(name, "{", '}'); }
void sp_result_array(const char *name) { open_value(name, "[", ']'); }

void sp_result_end(void) {
    assert(call.depth > 1 && "no object or array is open");
    append(&call.result, &call.closers[--call.depth], 1);
}

// Sandboxes

static sp_sandbox *new_sandbox(void) {
    sp_sandbox *sandbox = own(resize(NULL, sizeof *sandbox));
    *sandbox = (sp_sandbox){.next = call.sandboxes};
    return call.sandboxes = sandbox;
}

static void let_go(sp_sandbox *sandbox) {
    if (sandbox->held) HOST(sandboxes_sandbox_drop_own)(sandbox->handle);
    sandbox->held = false;
}

// Whether the call may go on to use it.
static bool usable(sp_sandbox *sandbox) {
    if (!sandbox->held) sp_fail(SP_GONE, "sandbox.gone", "the sandbox is destroyed, or never was");
    return !call.failure;
}

static HOST(sandboxes_borrow_sandbox_t) borrow(sp_sandbox *sandbox) {
    return HOST(sandboxes_borrow_sandbox)(sandbox->handle);
}

sp_sandbox *sp_sandbox_create(void) {
    sp_sandbox *sandbox = new_sandbox();
    if (call.failure) return sandbox;
    host_failure failure;
    HOST(sandboxes_own_sandbox_options_t) options = HOST(sandboxes_constructor_sandbox_options)();
    sandbox->held = HOST(sandboxes_create)(options, &sandbox->handle, &failure);
    if (!sandbox->held) fail_with(failure);
    return sandbox;
}

sp_sandbox *sp_sandbox_open(const char *id) {
    sp_sandbox *sandbox = new_sandbox();
    plugin_string_t name = exact(id);
    if (call.failure) return sandbox;
    host_failure failure;
    sandbox->held = HOST(sandboxes_open)(&name, &sandbox->handle, &failure);
    if (!sandbox->held) fail_with(failure);
    return sandbox;
}

void sp_sandbox_destroy(sp_sandbox *sandbox) {
    if (!sandbox->held) return;
    host_failure failure;
    if (HOST(sandboxes_method_sandbox_destroy)(borrow(sandbox), &failure)) {
        let_go(sandbox);
    } else {
        fail_with(failure);
    }
}

const char *sp_sandbox_id(sp_sandbox *sandbox) {
    if (!usable(sandbox)) return "";
    plugin_string_t id;
    HOST(sandboxes_method_sandbox_id)(borrow(sandbox), &id);
    return adopt(id.ptr, id.len).data;
}

int32_t sp_sandbox_handle(sp_sandbox *sandbox) {
    return usable(sandbox) ? sandbox->handle.__handle : 0;
}

// Commands

static const sp_output NO_OUTPUT = {.code = -1, .out = {"", 0}, .err = {"", 0}};

static plugin_list_u8_t list_of(sp_bytes bytes) {
    return (plugin_list_u8_t){(uint8_t *)bytes.data, bytes.size};
}

// Makes the host's command, all but its input, unless the call has failed.
static bool prepare(sp_command from, HOST(processes_own_command_t) *command) {
    size_t count = 0;
    while (from.argv && from.argv[count]) count++;
    if ((count > 0) == (from.shell != NULL)) {
        sp_fail(SP_INVALID, "command.program", "a command needs one of `argv` and `shell`");
    }
    plugin_string_t script = exact(from.shell ? from.shell : "");
    plugin_string_t cwd = exact(from.cwd ? from.cwd : "");
    plugin_string_t *words = resize(NULL, (count + 1) * sizeof *words);
    for (size_t i = 0; i < count; i++) words[i] = exact(from.argv[i]);
    if (!call.failure) {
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
    return !call.failure;
}

static sp_output adopt_output(HOST(processes_output_t) from) {
    return (sp_output){
        .code = from.status.code.is_some ? from.status.code.val : -1,
        .signal = from.status.signal.is_some ? from.status.signal.val : 0,
        .timed_out = from.status.timed_out,
        .out = adopt(from.stdout_.ptr, from.stdout_.len),
        .err = adopt(from.stderr_.ptr, from.stderr_.len),
        .dropped_bytes = from.dropped_bytes,
        .interrupted = from.interrupted,
    };
}

sp_output sp_run(sp_sandbox *sandbox, sp_command from) {
    HOST(processes_own_command_t) command;
    if (!usable(sandbox) || !prepare(from, &command)) return NO_OUTPUT;
    plugin_list_u8_t input = list_of(from.input);
    if (input.len > 0) {
        HOST(processes_method_command_set_stdin)(HOST(processes_borrow_command)(command), &input);
    }
    HOST(processes_output_t) output;
    host_failure failure;
    if (HOST(processes_run)(borrow(sandbox), command, &output, &failure)) {
        return adopt_output(output);
    }
    fail_with(failure);
    return NO_OUTPUT;
}

sp_output sp_run_terminal(sp_sandbox *sandbox, sp_command from, uint16_t rows, uint16_t cols) {
    HOST(processes_own_command_t) command;
    if (!usable(sandbox) || !prepare(from, &command)) return NO_OUTPUT;
    HOST(terminals_own_terminal_options_t) size =
        HOST(terminals_constructor_terminal_options)(rows, cols);
    HOST(processes_own_process_t) process;
    host_failure failure;
    if (!HOST(terminals_open)(borrow(sandbox), command, size, &process, &failure)) {
        fail_with(failure);
        return NO_OUTPUT;
    }
    HOST(processes_borrow_process_t) terminal = HOST(processes_borrow_process)(process);
    plugin_list_u8_t keys = list_of(from.input);
    HOST(processes_output_t) output;
    bool typed = keys.len == 0 || HOST(processes_method_process_write)(terminal, &keys, &failure);
    bool ended = typed && HOST(processes_method_process_finish)(terminal, &output, &failure);
    HOST(processes_process_drop_own)(process);
    if (ended) return adopt_output(output);
    fail_with(failure);
    return NO_OUTPUT;
}

// Files

sp_bytes sp_read_file(sp_sandbox *sandbox, const char *path) {
    plugin_string_t name = exact(path);
    if (!usable(sandbox)) return NO_BYTES;
    HOST(files_own_filesystem_t) files = HOST(files_constructor_filesystem)(borrow(sandbox));
    plugin_list_u8_t content;
    host_failure failure;
    bool read = HOST(files_method_filesystem_read)(HOST(files_borrow_filesystem)(files), &name,
                                                   MAX_FILE_BYTES, &content, &failure);
    HOST(files_filesystem_drop_own)(files);
    if (read) return adopt(content.ptr, content.len);
    fail_with(failure);
    return NO_BYTES;
}

void sp_write_file(sp_sandbox *sandbox, const char *path, sp_bytes content) {
    plugin_string_t name = exact(path);
    if (!usable(sandbox)) return;
    HOST(files_own_filesystem_t) files = HOST(files_constructor_filesystem)(borrow(sandbox));
    plugin_list_u8_t bytes = list_of(content);
    host_failure failure;
    bool written = HOST(files_method_filesystem_write)(HOST(files_borrow_filesystem)(files), &name,
                                                       &bytes, &failure);
    HOST(files_filesystem_drop_own)(files);
    if (!written) fail_with(failure);
}

// What the host calls

static void begin_call(void) {
    call = (struct call){.input = "{}", .closers = {'}'}, .depth = 1};
    append_text(&call.result, "{");
}

// Releases all that the call owns, but for its result, which the bindings free.
static plugin_string_t end_call(void) {
    while (call.depth > 0) append(&call.result, &call.closers[--call.depth], 1);
    for (sp_sandbox *sandbox = call.sandboxes; sandbox; sandbox = sandbox->next) let_go(sandbox);
    void **blocks = (void **)call.blocks.data;
    for (size_t i = 0; i < call.blocks.size / sizeof *blocks; i++) free(blocks[i]);
    free(blocks);
    fflush(NULL);
    return (plugin_string_t){(uint8_t *)call.result.data, call.result.size};
}

// What is left out, the host names if it is required.
static void put_if_set(const char *name, const char *text) {
    if (text) sp_result_string(name, text);
}

void exports_sandplug_host_tools_describe(plugin_string_t *manifest) {
    const sp_plugin *plugin = &SP_PLUGIN_DECLARATION;
    begin_call();
    put_if_set("name", plugin->name);
    put_if_set("version", plugin->version);
    put_if_set("description", plugin->description);
    sp_result_array("capabilities");
    for (const char *const *name = plugin->capabilities; name && *name; name++) {
        sp_result_string(NULL, *name);
    }
    sp_result_end();
    sp_result_array("tools");
    for (const sp_tool *tool = plugin->tools; tool && (tool->name || tool->run); tool++) {
        assert(tool->name && tool->run && "a tool needs `name` and `run`");
        sp_result_object(NULL);
        sp_result_string("name", tool->name);
        put_if_set("description", tool->description);
        if (tool->input_schema) put_literal("input_schema", tool->input_schema);
        if (tool->output_schema) put_literal("output_schema", tool->output_schema);
        sp_result_end();
    }
    *manifest = end_call();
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
    begin_call();
    call.input = adopt(input->ptr, input->len).data;
    run_tool(adopt(tool->ptr, tool->len).data);
    const sp_failure *failed = call.failure;
    if (failed) {
        *failure = (host_failure){failed->kind, lossy(failed->code), lossy(failed->message)};
    }
    bool succeeded = !failed;
    *result = end_call();
    if (!succeeded) plugin_string_free(result);
    return succeeded;
}

// Or a plugin that crashes would take its last lines with it.
__attribute__((constructor)) static void flush_each_line(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
}
