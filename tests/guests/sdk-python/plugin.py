"""The SDK scenario, with the tools and results of sdk-rust, and what is particular to Python."""

from sandplug_guest import plugin

from scenario import (  # noqa: F401
    additions,
    agents,
    configuration,
    failures,
    files,
    kept,
    language,
    lasting,
    platform,
    processes,
    remainder,
    runtime,
    workbench,
)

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
        "sharing",
        "kept",
        "state",
        "http",
        "secrets:token",
        "functions",
        "templates",
        "platform",
        "account",
    ],
    settings=configuration.Settings,
)
