// Writes a tool's result, or the manifest, as JSON.

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

enum { MAX_DEPTH = 64 };

static spi_buffer result;
static char closers[MAX_DEPTH]; // The `}` or `]` that each open value is waiting for.
static size_t depth;

void spi_result_begin(void) {
    result = (spi_buffer){0};
    spi_append_text(&result, "{");
    closers[depth++] = '}';
}

plugin_string_t spi_result_finish(void) {
    while (depth > 0) spi_append(&result, &closers[--depth], 1);
    return (plugin_string_t){(uint8_t *)result.data, result.size};
}

static void quote(sp_bytes text) {
    spi_append_text(&result, "\"");
    spi_append_lossy(&result, text, true);
    spi_append_text(&result, "\"");
}

static void start_value(const char *name) {
    bool in_object = closers[depth - 1] == '}';
    assert(in_object == (name != NULL) && "a value has a name in an object, and NULL in an array");
    char last = result.data[result.size - 1];
    if (last != '{' && last != '[') spi_append_text(&result, ",");
    if (name) {
        quote(sp_text(name));
        spi_append_text(&result, ":");
    }
}

void spi_result_literal(const char *name, const char *json) {
    start_value(name);
    spi_append_text(&result, json);
}

static void open_value(const char *name, const char *opener, char closer) {
    assert(depth < MAX_DEPTH && "the result is nested too deeply");
    spi_result_literal(name, opener);
    closers[depth++] = closer;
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
    spi_result_literal(name, digits);
}

void sp_result_bool(const char *name, bool value) {
    spi_result_literal(name, value ? "true" : "false");
}

void sp_result_null(const char *name) { spi_result_literal(name, "null"); }
void sp_result_object(const char *name) { open_value(name, "{", '}'); }
void sp_result_array(const char *name) { open_value(name, "[", ']'); }

void sp_result_end(void) {
    assert(depth > 1 && "no object or array is open");
    spi_append(&result, &closers[--depth], 1);
}
