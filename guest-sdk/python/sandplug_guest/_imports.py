"""Importing ahead of time.

A plugin is a snapshot of the interpreter's memory. A module that is not in it is compiled again by
each instance, so what a function imports is loaded now. That also finds what can't work.
"""

import ast
import importlib
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ._bundle import PROJECT

# What the standard library itself imports late.
_USUAL = """
    _strptime copy heapq locale tokenize unicodedata warnings weakref encodings.ascii
    encodings.cp437 encodings.cp1252 encodings.idna encodings.latin_1 encodings.raw_unicode_escape
    encodings.unicode_escape encodings.utf_8_sig encodings.utf_16 encodings.utf_16_be
    encodings.utf_16_le encodings.utf_32
"""

_MOUNTED = re.compile(r"/\d+/")

# These would import, and fail only when they connect.
_NEED_SOCKETS = {
    "aiohttp": "use `httpx.AsyncClient`",
    **dict.fromkeys(("pymongo", "pymysql", "redis", "websockets"), "run it in a sandbox"),
}

_GUARDS = (ast.If, ast.Match, ast.Try, ast.TryStar, ast.With)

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
    if name.partition(".")[0] in sys.stdlib_module_names:
        return f"Python for WebAssembly has no `{name}`; do that work in a sandbox."
    return f"Add the package that provides `{name}` to `dependencies` in pyproject.toml."


def know_native(names: Sequence[str]) -> None:
    for name in names:
        _reasons[name] = (
            f"`{name}` is a native extension, which a plugin cannot load; "
            "use a pure-Python package, or run this one in a sandbox. The build compiles "
            "pydantic-core, jiter and rpds-py itself, if Rust has the target wasm32-wasip2."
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
            if spec and _MOUNTED.match(spec.origin or "") and not name.startswith("sandplug_guest"):
                _scan(spec.origin, spec.parent)


def _scan(file: str, package: str) -> None:
    if not file.endswith(".py"):
        return
    source = importlib.util.decode_source(Path(file).read_bytes())
    is_own = file.startswith(f"{PROJECT}/")
    if not is_own and not re.search(
        r"^[ \t].*\bimport\b|:\s*(from|import)\b", source, re.MULTILINE
    ):
        return
    for node, is_late, is_certain in _imports(ast.parse(source).body):
        for name, members in _named(node, package):
            place = f'File "{file.removeprefix(f"{PROJECT}/")}", line {node.lineno}'
            if is_own and is_certain and (fix := _NEED_SOCKETS.get(name.partition(".")[0])):
                reason = "needs sockets of its own, and a plugin has only HTTP requests"
                raise ImportError(f"{place}: `{name}` {reason}; {fix}")
            # A package puts its own parts off since they are large, and few are ever used.
            if not is_own and name.partition(".")[0] == package.partition(".")[0]:
                continue
            if is_late and (error := _try_import(name, members)) and is_own and is_certain:
                raise ImportError(f"{place}: `{name}` cannot be imported") from error


def _imports(
    body: Iterable[ast.AST], *, is_late: bool = False, is_certain: bool = True
) -> Iterator[tuple[ast.Import | ast.ImportFrom, bool, bool]]:
    """Each with whether it is in a function, and whether no `if` or `try` guards it."""
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node, is_late, is_certain
        elif isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield from _imports(
                ast.iter_child_nodes(node),
                is_late=is_late or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef),
                is_certain=is_certain and not isinstance(node, _GUARDS),
            )


def _named(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[tuple[str, list[str]]]:
    if isinstance(node, ast.Import):
        yield from ((alias.name, []) for alias in node.names)
        return
    with suppress(ImportError):  # A relative import outside a package.
        name = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield name, [alias.name for alias in node.names]


def _try_import(name: str, members: list[str]) -> BaseException | None:
    # The function may never run, or may expect the import to fail.
    try:
        __import__(name, fromlist=members)
    except (Exception, SystemExit) as error:
        return error
    return None
