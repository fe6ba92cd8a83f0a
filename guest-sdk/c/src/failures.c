// The call's first failure.

#include <assert.h>

#include "internal.h"

static_assert(SP_FAILED == SANDPLUG_HOST_FAILURES_FAILURE_KIND_FAILED, "kinds follow the WIT");

static const sp_failure *first;

void sp_fail_with(host_failure *from) {
    sp_failure *failure = spi_own(spi_resize(NULL, sizeof *failure));
    failure->kind = from->kind;
    failure->code = spi_adopt(from->code.ptr, from->code.len).data;
    failure->message = spi_adopt(from->message.ptr, from->message.len).data;
    if (!first) first = failure;
}

void sp_fail(sp_kind kind, const char *code, const char *format, ...) {
    if (first) return;
    va_list arguments;
    va_start(arguments, format);
    sp_fail_with(&(host_failure){kind, spi_lossy(code), spi_formatted(format, arguments)});
    va_end(arguments);
}

const sp_failure *sp_failed(void) { return first; }

const sp_failure *sp_catch(void) {
    const sp_failure *failure = first;
    first = NULL;
    return failure;
}
