"""The SDK scenario, with the tools and results of sdk-rust, and what is particular to Python."""

from sandplug_guest import plugin

from scenario import failures, files, language, processes, runtime  # noqa: F401

plugin(
    capabilities=[
        "sandboxes",
        "processes",
        "terminals",
        "files.read",
        "files.write",
        "folders.read:data",
        "folders.write:data",
    ]
)
