// The manual's code. It is only compiled.

#include <sandplug.h>

#include "plugin.h"

void pause_through_the_bindings(sp_sandbox *sandbox) {
    sandplug_host_lifecycle_borrow_sandbox_t borrowed = {sp_sandbox_handle(sandbox)};
    sandplug_host_failures_failure_t failure;
    if (!sp_failed() && !sandplug_host_lifecycle_pause(borrowed, &failure)) sp_fail_with(&failure);
}
