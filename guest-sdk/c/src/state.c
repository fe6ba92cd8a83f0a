// The key-value store.

#include "internal.h"

bool sp_state_get(const char *key, sp_bytes *value) {
    *value = NO_BYTES;
    plugin_string_t name = spi_exact(key);
    if (sp_failed()) return false;
    plugin_option_list_u8_t found = {0};
    host_failure failure;
    if (!HOST(state_get)(&name, &found, &failure)) sp_fail_with(&failure);
    if (found.is_some) *value = spi_adopt(found.val.ptr, found.val.len);
    return found.is_some;
}

void sp_state_set(const char *key, sp_bytes value) {
    plugin_string_t name = spi_exact(key);
    plugin_list_u8_t bytes = spi_list_of(value);
    host_failure failure;
    if (!sp_failed() && !HOST(state_set)(&name, &bytes, &failure)) sp_fail_with(&failure);
}

void sp_state_remove(const char *key) {
    plugin_string_t name = spi_exact(key);
    host_failure failure;
    if (!sp_failed() && !HOST(state_remove)(&name, &failure)) sp_fail_with(&failure);
}
