"""ADDRESS FOLDER: runs the cells that clients bring, one at a time, in one namespace."""

from __future__ import annotations

import sys

# A file of the user's must not stand in for one of our modules.
sys.path[:] = filter(None, sys.path)

import array
import ast
import base64
import builtins
import contextlib
import fcntl
import inspect
import io
import json
import linecache
import os
import signal
import socket
import threading
import traceback
import types
from typing import Any

F_SETPIPE_SZ, PIPE_BYTES = 1031, 1 << 20
MAX_TABLE_CELLS = 100_000
BACKEND = "sandplug_figures"
FORMATS = {
    "html": "text/html",
    "markdown": "text/markdown",
    "latex": "text/latex",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "pdf": "application/pdf",
    "json": "application/json",
}


class Turn:
    """The client whose cell is running."""

    link: socket.socket | None = None
    is_interruptible = False
    was_interrupted = False
    lock = threading.Lock()


def on_interrupt(*_: object) -> None:
    Turn.was_interrupted = not Turn.is_interruptible
    if Turn.is_interruptible:
        raise KeyboardInterrupt


def tell(line: str) -> None:
    """An interrupt waits for the end of the line, so that the client never gets half of one."""
    is_main = threading.current_thread() is threading.main_thread()
    was_interruptible = Turn.is_interruptible
    if is_main:
        Turn.is_interruptible = False
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    with Turn.lock, contextlib.suppress(OSError):
        if Turn.link:
            Turn.link.sendall(f"{line}\n".encode(errors="replace"))
            Turn.link.recv(1)
    if is_main:
        Turn.is_interruptible = was_interruptible
        if was_interruptible and Turn.was_interrupted:
            on_interrupt()


def report(kind: str, content: object) -> None:
    loose = json.dumps({kind: content}, default=plain, skipkeys=True)
    tell(json.dumps(json.loads(loose, parse_constant=lambda _: None), ensure_ascii=False))


def plain(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def bundle_of(value: Any) -> dict[str, object]:  # noqa: ANN401
    bundle: dict[str, object] = {"text/plain": repr(value)}
    if is_a(value, "matplotlib.figure", "Figure"):
        image = io.BytesIO()
        try:
            value.savefig(image, format="png", bbox_inches="tight")
        finally:
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                pyplot.close(value)
        return {**bundle, "image/png": image.getvalue()}
    if is_a(value, "pandas", "DataFrame") and value.size <= MAX_TABLE_CELLS:
        known = value.astype(object).where(value.notna(), None)
        columns = {str(name): column.tolist() for name, column in known.items()}
        bundle["application/vnd.sandplug.table+json"] = columns
    # An object that cannot show itself in some format is still shown in the others.
    for name, media_type in FORMATS.items():
        with contextlib.suppress(Exception):
            shown = getattr(type(value), f"_repr_{name}_")(value)
            bundle[media_type] = shown[0] if isinstance(shown, tuple) else shown
    with contextlib.suppress(Exception):
        shown = type(value)._repr_mimebundle_(value, include=None, exclude=None)
        bundle.update(shown[0] if isinstance(shown, tuple) else shown)
    return bundle


def display(*values: object) -> None:
    for value in values:
        report("shown", bundle_of(value))


def show_figures(*_: object, **__: object) -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        display(*map(pyplot.figure, pyplot.get_fignums()))


class InlineFigures:
    """Has `pyplot.show` display. A variable would reach a cell's child processes too."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "matplotlib.pyplot":
            agg = __import__("matplotlib.backends.backend_agg", fromlist=["*"])
            backend = sys.modules[BACKEND] = types.ModuleType(BACKEND)
            vars(backend).update(FigureCanvas=agg.FigureCanvasAgg, show=show_figures)
            sys.modules["matplotlib"].rcParams["backend"] = f"module://{BACKEND}"


def evaluate(node: ast.Module | ast.Expression, name: str, namespace: dict[str, Any]) -> object:
    mode = "exec" if isinstance(node, ast.Module) else "eval"
    code = compile(node, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    value = eval(code, namespace)
    if code.co_flags & inspect.CO_COROUTINE:
        import asyncio

        if "__loop__" not in namespace:
            namespace["__loop__"] = asyncio.new_event_loop()
        task = namespace["__loop__"].create_task(value)
        try:
            return namespace["__loop__"].run_until_complete(task)
        finally:
            task.cancel()
    return value


def run(source: str, name: str, namespace: dict[str, Any]) -> None:
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    try:
        try:
            Turn.is_interruptible, Turn.was_interrupted = True, False
            tell("started")
            tree = ast.parse(source, name)
            last = tree.body[-1] if tree.body else None
            if isinstance(last, ast.Expr):
                tree.body.pop()
            evaluate(tree, name, namespace)
            if isinstance(last, ast.Expr):
                value = evaluate(ast.Expression(last.value), name, namespace)
                if value is not None:
                    report("value", bundle_of(value))
            show_figures()
        finally:
            Turn.is_interruptible = False
    except BaseException as error:
        frames = error.__traceback__
        while frames and not frames.tb_frame.f_code.co_filename.startswith("<cell "):
            frames = frames.tb_next
        lines = traceback.format_exception(type(error), error, frames)
        message = "(it cannot be shown)"
        with contextlib.suppress(Exception):
            message = str(error)
        report("error", [type(error).__name__, message, "".join(lines)])
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")


def capture(descriptor: int) -> int:
    """Returns the end to read. Between cells nobody does, so it holds as much as it may."""
    reading, writing = os.pipe()
    with contextlib.suppress(OSError):
        fcntl.fcntl(writing, F_SETPIPE_SZ, PIPE_BYTES)
    os.set_blocking(reading, False)
    os.dup2(writing, descriptor)
    os.close(writing)
    return reading


def serve(listener: socket.socket) -> None:
    pipes = array.array("i", [capture(1), capture(2)])
    sys.stdout = open(1, "w", buffering=1, encoding="utf-8", errors="replace")  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, encoding="utf-8", errors="replace")  # noqa: SIM115
    # As a real module, its functions and classes can be pickled.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    pid, count = os.getpid(), 0
    while os.getpid() == pid:
        link, _ = listener.accept()
        with link, contextlib.suppress(OSError, ValueError):
            link.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, pipes)])
            with link.makefile("rb") as request:
                source = json.loads(request.readline())["code"]
            Turn.link, count = link, count + 1
            run(source, f"<cell {count}>", vars(main))
            tell("ended")
        Turn.link = None


def hang_up(listener: socket.socket) -> None:
    """A forked child must not make a dead kernel look alive."""
    for held in filter(None, (listener, Turn.link)):
        os.close(held.detach())
    Turn.link, Turn.lock = None, threading.Lock()


def start(address: str, folder: str) -> None:
    # The parent leaves once the child listens, which is how the client knows.
    ready, announce = os.pipe()
    if os.fork():
        os.close(announce)
        os._exit(0 if os.read(ready, 1) else 1)
    with contextlib.suppress(OSError):
        os.chdir(folder)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{address}")
    listener.listen(socket.SOMAXCONN)
    os.register_at_fork(after_in_child=lambda: None if listener.fileno() < 0 else hang_up(listener))
    signal.signal(signal.SIGINT, on_interrupt)
    vars(builtins)["display"] = display
    sys.meta_path.insert(0, InlineFigures)
    sys.path.insert(0, "")
    sys.argv = [""]
    os.write(announce, b".")
    serve(listener)


start(*sys.argv[1:])
