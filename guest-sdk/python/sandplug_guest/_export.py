"""The component's entry point."""

import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports.failures import Failure, FailureKind

from . import _bundle, _host, _imports, _tools, _traces
from ._runtime import files, sockets, ssl


def load(package: dict[str, str], native: Sequence[str], sources: list[str]) -> type[exports.Tools]:
    """Imports the author's `plugin.py`. This runs once, when the plugin is built."""
    _imports.know_native(native)
    os.chdir(_bundle.PROJECT)
    files.install()
    sockets.install()
    ssl.install()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    try:
        importlib.import_module("plugin")
        _imports.preload()
        manifest = _tools.manifest(package)
        if "asyncio" in sys.modules or _tools.has_async():
            importlib.import_module("._runtime.loop", __package__).install()
        _bundle.keep_files(sources)
    except BaseException as error:
        _imports.explain_missing(error)
        # The recipe shows what is between the marks, and none of the builder's own noise.
        print(f"<sandplug-error>{_traces.trace(error)}</sandplug-error>", file=sys.stderr)
        raise
    finally:
        _flush()

    class Tools(exports.Tools):
        def describe(self) -> str:
            return manifest

        def call(self, tool: str, input: str) -> str:
            _host.connected = True
            outcome = _run(tool, input)
            # Handles that only a cycle still holds, such as a caught exception's frames.
            gc.collect(1)
            _flush()
            if isinstance(outcome, Failure):
                raise Err(outcome)
            return outcome

    # Collections then skip the snapshot, whose pages stay shared between instances.
    gc.collect()
    gc.freeze()
    return Tools


def _run(tool: str, input: str) -> str | Failure:
    try:
        return _tools.call(tool, input)
    except BaseException as error:  # Even `sys.exit` must not cost the instance its sandboxes.
        _imports.explain_missing(error)
        failure = _traces.explain(error)
        kind = FailureKind[failure.kind.upper().replace("-", "_")]
        return Failure(kind, failure.code, failure.message.encode(errors="replace").decode())


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
