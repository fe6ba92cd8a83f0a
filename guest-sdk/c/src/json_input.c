// Finds fields in a tool's input and in the settings. The host has parsed both, so they are JSON.

#include <stdlib.h>
#include <string.h>

#include "internal.h"

typedef struct {
    const char *json;
    const char *name, *code; // For failures.
} source;

static source input = {"{}", "the input", "tool.input"};

void spi_input_set(const char *json) { input.json = json; }

const char *sp_settings_json(void) {
    plugin_string_t json;
    HOST(settings_get_settings)(&json);
    return spi_adopt(json.ptr, json.len).data;
}

static source settings(void) {
    return (source){sp_settings_json(), "the plugin", "plugin.settings"};
}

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
static const char *unquote(const char *at, spi_buffer *to) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    for (at++;;) {
        size_t plain = strcspn(at, "\"\\");
        spi_append(to, at, plain);
        at += plain;
        if (*at == '"') return at + 1;
        if (at[1] != 'u') {
            spi_append(to, meanings + (strchr(letters, at[1]) - letters), 1);
            at += 2;
            continue;
        }
        uint32_t point = code_unit(at + 2);
        at += 6;
        if (point >= 0xD800 && point < 0xDC00 && at[0] == '\\' && at[1] == 'u') {
            point = 0x10000 + ((point & 0x3FF) << 10 | (code_unit(at + 2) & 0x3FF));
            at += 6;
        }
        spi_append_character(to, point);
    }
}

// Where a field's value starts. Of two with one name, the host has checked the last.
static const char *find_field(source from, const char *name) {
    const char *found = NULL, *at = skip_space(from.json);
    if (*at != '{') return NULL;
    spi_buffer key = {0};
    while (*at != '}' && *(at = skip_space(at + 1)) == '"') {
        key.size = 0;
        const char *value = skip_space(skip_space(unquote(at, &key)) + 1);
        if (key.size == strlen(name) && memcmp(key.data, name, key.size) == 0) found = value;
        at = skip_value(value);
    }
    free(key.data);
    return found;
}

static const char *require_field(source from, const char *name, const char *first_bytes,
                                 const char *type) {
    const char *value = find_field(from, name);
    if (value && strchr(first_bytes, *value)) return value;
    sp_fail(SP_INVALID, from.code, "%s needs `%s`, as a %s", from.name, name, type);
    return NULL;
}

static bool has(source from, const char *name) {
    const char *value = find_field(from, name);
    return value && *value != 'n';
}

static sp_bytes bytes(source from, const char *name) {
    const char *value = require_field(from, name, "\"", "string");
    if (!value || value[1] == '"') return NO_BYTES;
    spi_buffer text = {0};
    unquote(value, &text);
    return spi_adopt(text.data, text.size);
}

static const char *string(source from, const char *name) {
    sp_bytes text = bytes(from, name);
    if (strlen(text.data) == text.size) return text.data;
    sp_fail(SP_INVALID, from.code, "`%s` may not hold a NUL character", name);
    return "";
}

static double number(source from, const char *name) {
    const char *value = require_field(from, name, "-0123456789", "number");
    return value ? strtod(value, NULL) : 0;
}

static bool boolean(source from, const char *name) {
    const char *value = require_field(from, name, "tf", "boolean");
    return value && *value == 't';
}

bool sp_input_has(const char *name) { return has(input, name); }
sp_bytes sp_input_bytes(const char *name) { return bytes(input, name); }
const char *sp_input_string(const char *name) { return string(input, name); }
double sp_input_number(const char *name) { return number(input, name); }
bool sp_input_bool(const char *name) { return boolean(input, name); }
const char *sp_input_json(void) { return input.json; }

bool sp_setting_has(const char *name) { return has(settings(), name); }
const char *sp_setting_string(const char *name) { return string(settings(), name); }
double sp_setting_number(const char *name) { return number(settings(), name); }
bool sp_setting_bool(const char *name) { return boolean(settings(), name); }
