"""Runs cells on a CSV file in a sandbox, and saves the chart."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

from sandplug_guest import (
    Execution,
    Folder,
    InvalidError,
    Sandbox,
    UnsupportedError,
    plugin,
    progress,
    settings,
    tool,
)

from fitting import first_items, share, size_of
from reading import COPY, Reading, load

SIZE = "^([1-9][0-9]{0,8}) ?([KkMm])[Ii]?[Bb]?$"
ABOUT_SIZE = "The most text in one result, in whole KiB or MiB, such as `64KiB`. Default: `32KiB`."
Settings = TypedDict(
    "Settings", {"result-size": Annotated[str, ABOUT_SIZE, {"pattern": SIZE}]}, total=False
)

plugin(
    capabilities=[
        "sandboxes",
        "processes",
        "files.write",
        "folders.read:data",
        "folders.write:out",
    ],
    settings=Settings,
)

# What a cell's entry takes with no text in it.
CELL_BYTES = 48
Text = Annotated[str, {"minLength": 1}]
IMPORTS = "import matplotlib.pyplot as plt, pandas as pd"
OVERVIEW = [
    "df.describe()",
    """
kind = "bar" if len(df) <= 24 else "line"
df.plot(x=df.columns[0] if len(df.columns) > 1 else None, kind=kind, figsize=(8, 4.5))
plt.tight_layout()
plt.show()
""",
]


@dataclass
class Cell:
    """What one cell gave.

    Attributes:
        text: The value of its last expression.
        output: What it printed.
        error: The exception that ended it, or that it timed out or lost the variables.
    """

    text: str | None
    output: str
    error: str | None


@dataclass
class Analysis:
    """What the cells found.

    Attributes:
        cells: One for each cell, in order.
        chart: Where in the folder `out` the last chart is. Null if no cell drew one.
        read: How the file was read.
    """

    cells: list[Cell]
    chart: str | None
    read: Reading


@tool(open_world=False, needs=["processes", "folders.read:data", "folders.write:out"])
def analyse(
    csv: str,
    *,
    cells: list[str] | None = None,
    chart: Text = "chart.png",
    separator: Text | None = None,
    encoding: Text | None = None,
    decimal: Literal[".", ","] | None = None,
    header_line: Annotated[int, {"minimum": 1}] | None = None,
    day_first: bool | None = None,
    convert: bool = True,
    timeout_ms: int = 60_000,
    template: Text | None = None,
) -> Analysis:
    """Loads a CSV file, runs Python cells on it, and saves the last chart that they draw.

    A cell that fails or times out is a result, and the next one still has the variables.

    Args:
        csv: A file in the folder `data`, with a header row. The result says how it was read.
        cells: They find the table in `df`, and have `pd` and `plt`. Default: summarise the
            numbers, and plot them against the first column.
        chart: The PNG file to write in the folder `out`.
        separator: The character between two fields. Default: detected, as the next four are.
        encoding: Such as `utf-8` or `cp1250`.
        decimal: The decimal mark.
        header_line: The line that has the columns' names, from 1.
        day_first: Whether 01/02/2024 is in February.
        convert: Whether formatted numbers and dates become plain ones, and rows of units and
            totals are skipped.
        timeout_ms: Interrupts a cell after this many milliseconds.
        template: One that has pandas and matplotlib. Default: `base`.
    """
    if len(separator or ",") != 1 or not chart.lower().endswith(".png") or timeout_ms < 1:
        raise InvalidError(
            "tool.input", "give one character as `separator`, a .png `chart` and a positive timeout"
        )
    room = _result_size()
    if len(cells or []) * CELL_BYTES > room // 2:
        most = room // 2 // CELL_BYTES
        raise InvalidError("tool.input", f"too many cells: `result-size` has room for {most} cells")
    data, out = Folder.open("data"), Folder.open("out")
    with Sandbox.create(template=template) as sandbox:
        progress("Loading the table")
        data.copy_to_sandbox(csv, sandbox.files, COPY)
        if trouble := _trouble(sandbox.code.run(IMPORTS)):
            message = f"the template needs pandas and matplotlib ({trouble:.400})"
            raise UnsupportedError("analyst.template", message)
        form = {"separator": separator, "decimal": decimal, "header_line": header_line}
        read = load(sandbox, csv, encoding, **form, day_first=day_first, convert=convert)
        runs: list[Execution] = []
        for code in OVERVIEW if cells is None else cells:
            progress(f"Running cell {len(runs) + 1}")
            runs.append(sandbox.code.run(code, timeout=timeout_ms / 1000))

    charts = [result.png for run in runs for result in run.results if result.png]
    if charts:
        out.write(chart, charts[-1])
    read.columns, read.notes = (first_items(it, room // 8) for it in (read.columns, read.notes))
    analysis = Analysis([Cell(None, "", None) for _ in runs], chart if charts else None, read)
    texts = [it for run in runs for it in (run.text, run.stdout + run.stderr, _trouble(run))]
    fitted = iter(share([it for it in texts if it is not None], room - size_of(analysis)))
    parts = [None if it is None else next(fitted) for it in texts]
    for at, cell in enumerate(analysis.cells):
        cell.text, output, cell.error = parts[3 * at : 3 * at + 3]
        cell.output = output or ""
    return analysis


def _result_size() -> int:
    count, unit = re.findall(SIZE, settings(Settings).get("result-size", "32KiB"))[0]
    return min(int(count) << (10 if unit in "Kk" else 20), 60 << 20)


def _trouble(run: Execution) -> str | None:
    if run.state_lost:
        return "the interpreter died, and its variables are lost"
    if run.timed_out:
        return "timed out"
    if run.dropped_bytes and not run.error:
        return f"the output or charts were too large, so {run.dropped_bytes} bytes were dropped"
    return f"{run.error.name}: {run.error.message}" if run.error else None
