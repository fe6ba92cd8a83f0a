// UTF-8. The host traps a plugin that hands it a string that is not.

#define _GNU_SOURCE // For vasprintf.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

sp_bytes sp_text(const char *text) { return (sp_bytes){text, strlen(text)}; }

plugin_list_u8_t spi_list_of(sp_bytes bytes) {
    return (plugin_list_u8_t){(uint8_t *)bytes.data, bytes.size};
}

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

void spi_append_character(spi_buffer *to, uint32_t point) {
    size_t size = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    uint8_t bytes[4];
    for (size_t i = size - 1; i > 0; i--, point >>= 6) bytes[i] = 0x80 | (point & 0x3F);
    bytes[0] = (uint8_t)(size == 1 ? point : 0xFF00 >> size | point);
    spi_append(to, bytes, size);
}

void spi_append_lossy(spi_buffer *to, sp_bytes text, bool escape_for_json) {
    for (size_t i = 0, size; i < text.size; i += size ? size : 1) {
        uint8_t byte = (uint8_t)text.data[i];
        size = character_size(text.data + i, text.size - i);
        if (size == 0) {
            spi_append_character(to, 0xFFFD);
        } else if (escape_for_json && (byte < ' ' || byte == '"' || byte == '\\')) {
            const char *hex = "0123456789abcdef";
            spi_append(to, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6);
        } else {
            spi_append(to, text.data + i, size);
        }
    }
}

plugin_string_t spi_lossy(const char *text) {
    spi_buffer copy = {0};
    spi_append_lossy(&copy, sp_text(text), false);
    return (plugin_string_t){(uint8_t *)copy.data, copy.size};
}

plugin_string_t spi_exact(const char *text) {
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

plugin_string_t spi_formatted(const char *format, va_list arguments) {
    char *text;
    if (vasprintf(&text, format, arguments) < 0) return spi_lossy(format);
    plugin_string_t message = spi_lossy(text);
    free(text);
    return message;
}
