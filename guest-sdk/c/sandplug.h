// Sandplug plugins in C. `sandplug build` supplies this header and links its source.
//
// Two rules keep a tool short:
//
// - The call owns everything. What a function here returns is valid until the tool
//   returns, and is then released. Copy what a later call needs.
// - The first failure sticks. After it, functions that need the host do nothing and return
//   empty values (never NULL), and the tool ends with that failure in place of its result.
//   `sp_failed` asks, `sp_catch` recovers, and `sp_sandbox_destroy` works regardless.
//
// For the rest of the API, such as streams, snapshots, ports and kept sandboxes, include
// "plugin.h", which is generated from the WIT into .sandplug/bindings, and see the last section.

#ifndef SANDPLUG_H
#define SANDPLUG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SP_PRINTF(string, first) __attribute__((format(printf, string, first)))

// Bytes, which may hold NULs. Those that come from here are also followed by one.
typedef struct {
    const char *data;
    size_t size;
} sp_bytes;

// The bytes of a C string, without copying them.
sp_bytes sp_text(const char *text);

// Releases bytes that came from here at once, for a tool that loops over much data.
void sp_release(sp_bytes bytes);

// Declaring a plugin

typedef struct {
    const char *name;
    const char *description;
    const char *input_schema;  // JSON Schema. The host checks each input against it.
    const char *output_schema; // Optional.
    void (*run)(void);
    const char *annotations;  // Optional hints for MCP, such as SP_JSON({"readOnlyHint": true}).
    const char *const *needs; // Optional. The capabilities that it cannot work without.
} sp_tool;

typedef struct {
    const char *name;
    const char *version;
    const char *description;         // Optional.
    const char *const *capabilities; // Such as SP_LIST("sandboxes", "files.read").
    const sp_tool *tools;            // SP_TOOLS({...}, {...}).
    const char *settings_schema;     // Optional. Its `properties` are what an embedder can set.
} sp_plugin;

// Declares the plugin, in one file, by the fields of `sp_plugin`.
#define SP_PLUGIN(...) const sp_plugin SP_PLUGIN_DECLARATION = {__VA_ARGS__}
#define SP_TOOLS(...) ((const sp_tool[]){__VA_ARGS__, {0}})
#define SP_LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
// JSON as a string, with no quotes to escape.
#define SP_JSON(...) #__VA_ARGS__

extern const sp_plugin SP_PLUGIN_DECLARATION;

// Input. A field that is absent or of another type fails as `tool.input`.

// Whether the input has this field, with a value other than null.
bool sp_input_has(const char *name);
// Fails if the string holds a NUL, so that a path or an argument is never cut short.
const char *sp_input_string(const char *name);
// A string as UTF-8, NULs and all.
sp_bytes sp_input_bytes(const char *name);
double sp_input_number(const char *name);
bool sp_input_bool(const char *name);
// The whole input, for a JSON library to find nested values in.
const char *sp_input_json(void);

// Settings, which are read as the input is. They fail as `plugin.settings`.

bool sp_setting_has(const char *name);
const char *sp_setting_string(const char *name);
double sp_setting_number(const char *name);
bool sp_setting_bool(const char *name);
const char *sp_settings_json(void);

// The result, which is an object. In an array, `name` is NULL.

// In both of these, what is not UTF-8 becomes U+FFFD.
void sp_result_string(const char *name, const char *value);
void sp_result_bytes(const char *name, sp_bytes value);
// Fails unless the value is finite.
void sp_result_number(const char *name, double value);
void sp_result_bool(const char *name, bool value);
void sp_result_null(const char *name);
// Each takes the values that follow, until `sp_result_end` or the end of the tool.
void sp_result_object(const char *name);
void sp_result_array(const char *name);
void sp_result_end(void);

// Failures

// What a caller can do about a failure.
typedef enum {
    SP_INVALID,
    SP_DENIED,
    SP_NOT_FOUND,
    SP_CONFLICT,
    SP_UNSUPPORTED,
    SP_LIMIT,
    SP_TIMEOUT,
    SP_CANCELLED,
    SP_GONE,
    SP_UNAVAILABLE,
    SP_UNAUTHENTICATED,
    SP_FAILED,
} sp_kind;

typedef struct {
    sp_kind kind;
    const char *code; // The exact cause, such as `policy.files.write`.
    const char *message;
} sp_failure;

// Fails the call, unless it has failed already.
void sp_fail(sp_kind kind, const char *code, const char *format, ...) SP_PRINTF(3, 4);
// The call's failure, or NULL.
const sp_failure *sp_failed(void);
// The same, and clears it, so that the tool can go on.
const sp_failure *sp_catch(void);

// Sandboxes. Need `sandboxes`.

typedef struct sp_sandbox sp_sandbox;

// Creates one of the policy's defaults. It lives until it is destroyed or the instance closes.
sp_sandbox *sp_sandbox_create(void);
void sp_sandbox_destroy(sp_sandbox *sandbox);
// To use a sandbox in a later call, keep a copy of its id, and open that.
const char *sp_sandbox_id(sp_sandbox *sandbox);
sp_sandbox *sp_sandbox_open(const char *id);

// Commands

typedef struct {
    const char *const *argv; // A program and its arguments: SP_LIST("wc", "-w").
    const char *shell;       // Or a script for bash.
    const char *cwd;         // Default: /home/user.
    sp_bytes input;          // Its stdin. Default: empty.
    uint32_t timeout_millis; // Kills it after this long. Default: never.
} sp_command;

// How a command ended. A non-zero code is a result, not a failure.
typedef struct {
    int code;   // -1 if it was killed, or the call has failed.
    int signal; // What killed it, or 0.
    bool timed_out;
    sp_bytes out, err;
    uint64_t dropped_bytes; // Output beyond `limits.output`.
    bool interrupted;       // The connection broke, so output may be missing.
} sp_output;

// Runs a command to its end. Needs `processes`.
sp_output sp_run(sp_sandbox *sandbox, sp_command command);
// The same on a terminal, where `input` is typed and all output is `out`. Needs `terminals`.
sp_output sp_run_terminal(sp_sandbox *sandbox, sp_command command, uint16_t rows, uint16_t cols);

// Files, of up to 16 MiB. A relative path is under /home/user.

// Needs `files.read`.
sp_bytes sp_read_file(sp_sandbox *sandbox, const char *path);
// Creates its parents too. Needs `files.write`.
void sp_write_file(sp_sandbox *sandbox, const char *path, sp_bytes content);

// State, which outlives the instance and is private to its scope. Needs `state`.

// Whether the key has a value. If it has none, `value` is made empty.
bool sp_state_get(const char *key, sp_bytes *value);
void sp_state_set(const char *key, sp_bytes value);
void sp_state_remove(const char *key);

// Reporting. stdout and stderr reach the embedder too.

typedef enum { SP_DEBUG, SP_INFO, SP_WARN, SP_ERROR } sp_level;

void sp_log(sp_level level, const char *format, ...) SP_PRINTF(2, 3);
// A negative `done` or `total` is unknown.
void sp_progress(double done, double total, const char *format, ...) SP_PRINTF(3, 4);

// To and from "plugin.h"

// The `__handle` of a borrowed sandbox. Check `sp_failed` before using it.
int32_t sp_sandbox_handle(sp_sandbox *sandbox);
// Gives the call the `__handle` of an owned sandbox, such as a fork, or a kept or lent one.
// The end of the call drops the handle, which destroys nothing.
sp_sandbox *sp_sandbox_adopt(int32_t handle);
// Like `sp_fail`, for a failure of the host's. It takes over the failure's strings.
struct sandplug_host_failures_failure_t;
void sp_fail_with(struct sandplug_host_failures_failure_t *failure);

#endif
