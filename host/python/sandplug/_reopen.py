"""Sandboxes that a framework finds again by an id that it has stored."""

from . import Host, ProviderError, Sandbox, SandboxOptions
from ._bridge import check_options


def is_gone(error: ProviderError) -> bool:
    return error.kind == "gone" or error.code == "sandbox.not-found"


def options_for(framework: str, options: SandboxOptions) -> SandboxOptions:
    """Labels the sandboxes, and has them expire only once the program has let go of them."""
    check_options(options, SandboxOptions)
    if options.get("key") is not None:
        raise ValueError("`key` is not supported: the framework finds its sandboxes by their ids")
    labels = {**options.get("labels", {}), "framework": framework}
    return {"keep_alive": True, **options, "labels": labels}


async def reopen(host: Host, id: str, options: SandboxOptions) -> Sandbox | None:
    """Opens a sandbox that was made with these labels, and resumes it. `None` if it is gone.

    The id may come from a user's history, so it must not lead to another program's sandbox.
    """
    try:
        info = await (await host.aopen_sandbox(id)).ainfo()
        if not options["labels"].items() <= info.labels.items():
            raise ValueError(f"sandbox {id} was not made by this backend with the same `labels`")
        lifetime = options.get("lifetime")
        sandbox = await host.aopen_sandbox(id, keep_alive=options["keep_alive"], lifetime=lifetime)
        if info.state != "running":
            await sandbox.aresume(lifetime=lifetime)
    except ProviderError as error:
        if is_gone(error):
            return None
        raise
    return sandbox
