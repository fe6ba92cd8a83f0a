// Logs and progress.

#include <assert.h>
#include <stdio.h>

#include "internal.h"

static_assert(SP_ERROR == SANDPLUG_HOST_REPORTING_LEVEL_ERROR, "levels follow the WIT");

void sp_log(sp_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    plugin_string_t message = spi_formatted(format, arguments);
    va_end(arguments);
    HOST(reporting_log)(level, &message);
    plugin_string_free(&message);
}

void sp_progress(double done, double total, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    plugin_string_t message = spi_formatted(format, arguments);
    va_end(arguments);
    HOST(reporting_progress)(&message, done >= 0 ? &done : NULL, total >= 0 ? &total : NULL);
    plugin_string_free(&message);
}

// Or a plugin that crashes would take its last lines with it.
__attribute__((constructor)) static void flush_each_line(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
}
