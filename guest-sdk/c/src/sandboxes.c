// Sandboxes, whose handles last as long as the call.

#include "internal.h"

struct sp_sandbox {
    HOST(sandboxes_own_sandbox_t) handle;
    bool held;
    sp_sandbox *next;
};

static sp_sandbox *newest; // The head of the list of those that the call has.

static sp_sandbox *new_sandbox(void) {
    sp_sandbox *sandbox = spi_own(spi_resize(NULL, sizeof *sandbox));
    *sandbox = (sp_sandbox){.next = newest};
    return newest = sandbox;
}

static void let_go(sp_sandbox *sandbox) {
    if (sandbox->held) HOST(sandboxes_sandbox_drop_own)(sandbox->handle);
    sandbox->held = false;
}

void spi_let_go_of_sandboxes(void) {
    for (; newest; newest = newest->next) let_go(newest);
}

bool spi_usable(sp_sandbox *sandbox) {
    if (!sandbox->held) sp_fail(SP_GONE, "sandbox.gone", "the sandbox was destroyed or never made");
    return !sp_failed();
}

HOST(sandboxes_borrow_sandbox_t) spi_borrow(sp_sandbox *sandbox) {
    return HOST(sandboxes_borrow_sandbox)(sandbox->handle);
}

sp_sandbox *sp_sandbox_create(void) {
    sp_sandbox *sandbox = new_sandbox();
    if (sp_failed()) return sandbox;
    host_failure failure;
    HOST(sandboxes_own_sandbox_options_t) options = HOST(sandboxes_constructor_sandbox_options)();
    sandbox->held = HOST(sandboxes_create)(options, &sandbox->handle, &failure);
    if (!sandbox->held) sp_fail_with(&failure);
    return sandbox;
}

sp_sandbox *sp_sandbox_open(const char *id) {
    sp_sandbox *sandbox = new_sandbox();
    plugin_string_t name = spi_exact(id);
    if (sp_failed()) return sandbox;
    host_failure failure;
    sandbox->held = HOST(sandboxes_open)(&name, &sandbox->handle, &failure);
    if (!sandbox->held) sp_fail_with(&failure);
    return sandbox;
}

void sp_sandbox_destroy(sp_sandbox *sandbox) {
    if (!sandbox->held) return;
    host_failure failure;
    if (HOST(sandboxes_method_sandbox_destroy)(spi_borrow(sandbox), &failure)) {
        let_go(sandbox);
    } else {
        sp_fail_with(&failure);
    }
}

const char *sp_sandbox_id(sp_sandbox *sandbox) {
    if (!spi_usable(sandbox)) return "";
    plugin_string_t id;
    HOST(sandboxes_method_sandbox_id)(spi_borrow(sandbox), &id);
    return spi_adopt(id.ptr, id.len).data;
}

int32_t sp_sandbox_handle(sp_sandbox *sandbox) {
    return spi_usable(sandbox) ? sandbox->handle.__handle : 0;
}

sp_sandbox *sp_sandbox_adopt(int32_t handle) {
    sp_sandbox *sandbox = new_sandbox();
    sandbox->handle.__handle = handle;
    sandbox->held = handle != 0;
    return sandbox;
}
