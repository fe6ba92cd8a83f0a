// What the SDK's files share. The prefix keeps these names apart from a plugin's own.
//
// An instance runs one call at a time, on one thread, so each file holds its part of the
// call in statics.

#ifndef SANDPLUG_INTERNAL_H
#define SANDPLUG_INTERNAL_H

#include <stdarg.h>

#include "plugin.h"
#include "sandplug.h"

#define HOST(name) sandplug_host_##name
#define NO_BYTES ((sp_bytes){"", 0})

typedef HOST(failures_failure_t) host_failure;

// memory.c

typedef struct {
    char *data;
    size_t size, capacity;
} spi_buffer;

// `realloc`, which aborts if it can't.
void *spi_resize(void *block, size_t size);
void spi_append(spi_buffer *to, const void *data, size_t size);
void spi_append_text(spi_buffer *to, const char *text);
// Gives a block to the call.
void *spi_own(void *block);
// The same, and ends it with a NUL.
sp_bytes spi_adopt(void *data, size_t size);
void spi_release_all(void);

// text.c

void spi_append_character(spi_buffer *to, uint32_t point);
void spi_append_lossy(spi_buffer *to, sp_bytes text, bool escape_for_json);
// Copies for people to read, which the caller owns.
plugin_string_t spi_lossy(const char *text);
plugin_string_t spi_formatted(const char *format, va_list arguments) SP_PRINTF(1, 0);
// A view of a name, which fails the call rather than name something else.
plugin_string_t spi_exact(const char *text);
plugin_list_u8_t spi_list_of(sp_bytes bytes);

// json_input.c and json_result.c

void spi_input_set(const char *json);
void spi_result_begin(void);
void spi_result_literal(const char *name, const char *json);
// Closes what is open, and hands the text to the caller.
plugin_string_t spi_result_finish(void);

// sandboxes.c

// Whether the call may go on to use it.
bool spi_usable(sp_sandbox *sandbox);
HOST(sandboxes_borrow_sandbox_t) spi_borrow(sp_sandbox *sandbox);
void spi_let_go_of_sandboxes(void);

#endif
