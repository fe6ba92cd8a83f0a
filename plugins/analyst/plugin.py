"""Runs cells on a CSV file in a sandbox, and saves the chart."""

from dataclasses import dataclass

from sandplug_guest import (
    Execution,
    Folder,
    InvalidError,
    Sandbox,
    UnsupportedError,
    plugin,
    progress,
    tool,
)

plugin(
    capabilities=["sandboxes", "processes", "files.write", "folders.read:data", "folders.write:out"]
)

COPY = "/home/user/data.csv"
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
    """

    cells: list[Cell]
    chart: str | None


@tool
def analyse(
    csv: str,
    *,
    cells: list[str] | None = None,
    chart: str = "chart.png",
    separator: str = ",",
    timeout_ms: int = 60_000,
    template: str | None = None,
) -> Analysis:
    """Loads a CSV file, runs Python cells on it, and saves the last chart that they draw.

    A cell that fails or times out is a result, and the next one still has the variables.

    Args:
        csv: A UTF-8 file in the folder `data`, with a header row.
        cells: They find the table in `df`, and have `pd` and `plt`. Default: summarise the
            numbers, and plot them against the first column.
        chart: The PNG file to write in the folder `out`.
        separator: The character between two fields.
        timeout_ms: Interrupts a cell after this many milliseconds.
        template: One that has pandas and matplotlib. Default: `base`.
    """
    if len(separator) != 1 or not chart.lower().endswith(".png") or timeout_ms < 1:
        raise InvalidError(
            "tool.input", "give one character as `separator`, a .png `chart` and a positive timeout"
        )
    data, out = Folder.open("data"), Folder.open("out")
    with Sandbox.create(template=template) as sandbox:
        progress("Loading the table")
        data.copy_to_sandbox(csv, sandbox.files, COPY)
        _load(sandbox, csv, separator)
        runs: list[Execution] = []
        for code in OVERVIEW if cells is None else cells:
            progress(f"Running cell {len(runs) + 1}")
            runs.append(sandbox.code.run(code, timeout=timeout_ms / 1000))

    charts = [result.png for run in runs for result in run.results if result.png]
    if charts:
        out.write(chart, charts[-1])
    results = [Cell(run.text, run.stdout + run.stderr, _trouble(run)) for run in runs]
    return Analysis(results, chart if charts else None)


def _load(sandbox: Sandbox, name: str, separator: str) -> None:
    if trouble := _trouble(sandbox.code.run(IMPORTS)):
        message = f"the template needs pandas and matplotlib ({trouble})"
        raise UnsupportedError("analyst.template", message)
    if trouble := _trouble(sandbox.code.run(f"df = pd.read_csv({COPY!r}, sep={separator!r})")):
        message = f"cannot read {name} as UTF-8 with {separator!r} between fields ({trouble})"
        raise InvalidError("analyst.csv", message)


def _trouble(run: Execution) -> str | None:
    if run.state_lost:
        return "the interpreter died, and its variables are lost"
    if run.timed_out:
        return "timed out"
    if run.dropped_bytes and not run.error:
        return f"{run.dropped_bytes} bytes of output or charts were too many to keep"
    return f"{run.error.name}: {run.error.message}" if run.error else None
