// A sandbox's files, whole.

#include "internal.h"

enum { MAX_FILE_BYTES = 16 << 20 };

sp_bytes sp_read_file(sp_sandbox *sandbox, const char *path) {
    plugin_string_t name = spi_exact(path);
    if (!spi_usable(sandbox)) return NO_BYTES;
    HOST(files_own_filesystem_t) files = HOST(files_constructor_filesystem)(spi_borrow(sandbox));
    plugin_list_u8_t content;
    host_failure failure;
    bool read = HOST(files_method_filesystem_read)(HOST(files_borrow_filesystem)(files), &name,
                                                   MAX_FILE_BYTES, &content, &failure);
    HOST(files_filesystem_drop_own)(files);
    if (read) return spi_adopt(content.ptr, content.len);
    sp_fail_with(&failure);
    return NO_BYTES;
}

void sp_write_file(sp_sandbox *sandbox, const char *path, sp_bytes content) {
    plugin_string_t name = spi_exact(path);
    if (!spi_usable(sandbox)) return;
    HOST(files_own_filesystem_t) files = HOST(files_constructor_filesystem)(spi_borrow(sandbox));
    plugin_list_u8_t bytes = spi_list_of(content);
    host_failure failure;
    bool written = HOST(files_method_filesystem_write)(HOST(files_borrow_filesystem)(files), &name,
                                                       &bytes, &failure);
    HOST(files_filesystem_drop_own)(files);
    if (!written) sp_fail_with(&failure);
}
