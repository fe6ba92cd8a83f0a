"""Choosing the files that a built plugin keeps."""

import os
import sys
from collections.abc import Container, Iterator

from ._runtime import files

# The builder mounts the project as /0, and what it needs as /1 and so on.
PROJECT, STANDARD = "/0", "/python"
# These need a screen, a terminal or a process.
_USELESS = {
    *("__pycache__", "_pyrepl", "config-3.14-wasm32-wasi", "ctypes", "curses", "ensurepip"),
    *("idlelib", "multiprocessing", "pydoc_data", "tkinter", "turtle.py", "turtledemo", "venv"),
}


def keep_files(sources: list[str]) -> None:
    """`sources` are the project's files that the build has let in."""
    loaded = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    standard = (it for it in _walk(STANDARD, _USELESS) if it not in loaded)
    mounts = [it for it in sys.path if it[1:].isdigit() and it != PROJECT]
    dependencies = (path for mount in mounts for path in _walk(mount, {"__pycache__"}))
    for path in (*standard, *dependencies, *(f"{PROJECT}/{it}" for it in sources)):
        files.add(path)
    files.seal()
    # Each would take a folder's new time for a change, and it is quicker to list them again.
    sys.path_importer_cache.clear()


def _walk(top: str, skipped: Container[str]) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        folders[:] = [it for it in folders if it not in skipped]
        wanted = (it for it in names if it not in skipped and not it.endswith((".pyi", ".so")))
        yield from (f"{folder}/{name}" for name in wanted)
