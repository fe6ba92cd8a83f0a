// Buffers that grow, and the memory that a call owns.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

static spi_buffer owned; // Pointers to the blocks that the call owns.

void *spi_resize(void *block, size_t size) {
    block = realloc(block, size);
    if (!block) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return block;
}

void spi_append(spi_buffer *to, const void *data, size_t size) {
    if (to->capacity - to->size <= size) {
        to->capacity = to->size + to->size / 2 + size + 16;
        to->data = spi_resize(to->data, to->capacity);
    }
    memcpy(to->data + to->size, data, size);
    to->size += size;
}

void spi_append_text(spi_buffer *to, const char *text) { spi_append(to, text, strlen(text)); }

void *spi_own(void *block) {
    spi_append(&owned, &block, sizeof block);
    return block;
}

sp_bytes spi_adopt(void *data, size_t size) {
    if (size == 0) return NO_BYTES; // The bindings allocate no empty list.
    char *block = spi_own(spi_resize(data, size + 1));
    block[size] = '\0';
    return (sp_bytes){block, size};
}

void sp_release(sp_bytes bytes) {
    void **blocks = (void **)owned.data;
    size_t count = owned.size / sizeof *blocks;
    for (size_t i = count; i-- > 0;) {
        if (blocks[i] != bytes.data) continue;
        free(blocks[i]);
        blocks[i] = blocks[count - 1];
        owned.size -= sizeof *blocks;
        return;
    }
}

void spi_release_all(void) {
    void **blocks = (void **)owned.data;
    for (size_t i = 0; i < owned.size / sizeof *blocks; i++) free(blocks[i]);
    free(blocks);
    owned = (spi_buffer){0};
}
