"""Telling the embedder what is going on."""

from typing import Literal

from wit_world.imports import reporting

from ._host import host_call, text


@host_call
def log(message: str, level: Literal["debug", "info", "warn", "error"] = "info") -> None:
    """Logs one message."""
    reporting.log(reporting.Level[level.upper()], text(message))


@host_call
def progress(message: str, done: float | None = None, total: float | None = None) -> None:
    """Reports what the tool is doing and, if known, how much of how much is done."""
    done, total = (None if amount is None else float(amount) for amount in (done, total))
    reporting.progress(text(message), done, total)
