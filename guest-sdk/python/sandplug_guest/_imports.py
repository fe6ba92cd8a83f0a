"""Importing ahead of time.

A plugin is a snapshot of the interpreter's memory, and has no files. So a module
that a function imports, and the source that a traceback shows, are loaded now.
"""

import ast
import importlib
import importlib.util
import linecache
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from . import _host

# What the standard library itself imports late.
_USUAL = """
    _strptime copy heapq locale tokenize unicodedata warnings weakref encodings.ascii
    encodings.cp437 encodings.cp1252 encodings.idna encodings.latin_1 encodings.raw_unicode_escape
    encodings.unicode_escape encodings.utf_8_sig encodings.utf_16 encodings.utf_16_be
    encodings.utf_16_le encodings.utf_32
"""

# The builder mounts the project and its dependencies as /0, /1 and so on.
_MOUNTED = re.compile(r"/\d+/")

_reasons: dict[str, str] = {}


def explain_missing(error: BaseException) -> None:
    """Adds a note to a failed import, or to what it caused."""
    seen = []
    link: BaseException | None = error
    while link and link not in seen:
        if isinstance(link, ModuleNotFoundError) and link.name:
            error.add_note(_reason(link.name))
            return
        seen.append(link)
        link = link.__cause__ or link.__context__


def _reason(name: str) -> str:
    if name in _reasons:
        return _reasons[name]
    if _host.connected:
        return f"A plugin holds only the modules found when it was built; add `import {name}`."
    if name.partition(".")[0] in sys.stdlib_module_names:
        return f"Python for WebAssembly has no `{name}`; do that work in a sandbox."
    return f"Add the package that provides `{name}` to `dependencies` in pyproject.toml."


def know_native(names: Sequence[str]) -> None:
    for name in names:
        _reasons[name] = (
            f"`{name}` is a native extension, which a plugin cannot load; "
            "use a pure-Python package, or run this one in a sandbox."
        )


def preload() -> None:
    """Imports what the functions of the project and its dependencies import, and so on."""
    for name in _USUAL.split():
        importlib.import_module(name)
    scanned = set[str]()
    while fresh := sorted(sys.modules.keys() - scanned):
        scanned.update(fresh)
        for name in fresh:
            spec = getattr(sys.modules.get(name), "__spec__", None)
            if spec and _MOUNTED.match(spec.origin or "") and spec.parent != __package__:
                for late in _late_imports(_keep_source(spec.origin), spec.parent):
                    _try_import(*late)


def _keep_source(file: str) -> str:
    source = importlib.util.decode_source(Path(file).read_bytes())
    # With no time of change, `linecache` never looks for the file again.
    linecache.cache[file] = (len(source), None, [f"{it}\n" for it in source.split("\n")], file)
    return source


def _late_imports(source: str, package: str) -> Iterator[tuple[str, list[str]]]:
    if not re.search(r"^[ \t].*\bimport\b|:\s*(from|import)\b", source, re.MULTILINE):
        return
    for function in ast.walk(ast.parse(source)):
        if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        for node in ast.walk(function):
            if isinstance(node, ast.Import):
                yield from ((alias.name, []) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):  # A relative import outside a package.
                    name = "." * node.level + (node.module or "")
                    members = [alias.name for alias in node.names]
                    yield importlib.util.resolve_name(name, package), members


def _try_import(name: str, members: list[str]) -> None:
    # The function may never run, or may expect the import to fail.
    try:
        __import__(name, fromlist=members)
    except (Exception, SystemExit) as error:
        reason = f"Importing `{name}` failed when the plugin was built: {error!r}"
        if isinstance(error, ModuleNotFoundError) and error.name:
            reason += f"\n{_reason(error.name)}"
        _reasons.setdefault(name, reason)
