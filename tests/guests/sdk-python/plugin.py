"""The SDK scenario, with the tools and results of sdk-rust, and what is particular to Python."""

from sandplug_guest import plugin

from scenario import additions, failures, files, kept, language, lasting, processes, runtime  # noqa: F401

plugin(
    capabilities=[
        "sandboxes",
        "processes",
        "terminals",
        "files.read",
        "files.write",
        "folders.read:data",
        "folders.write:data",
        "snapshots",
        "volumes",
        "ports",
        "kept",
        "state",
    ]
)
