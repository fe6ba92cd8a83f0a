"""Loads a table as a spreadsheet exports it, and says how. This runs in the sandbox."""

from __future__ import annotations

import base64
import csv
import math
import re
import unicodedata
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd  # type: ignore[import-untyped, import-not-found, unused-ignore]

from . import layout, values

SAMPLE_BYTES, SAMPLE_LINES = 64 << 10, 1000
ERRORS = ["#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]
TOTAL = re.compile(
    r"(?i)(grand )?tota[a-z]*|summ?[ae]?|gesamt\w*|razem|итого|всего|合[計计]|总计|합계|"
)
FLAGS = {"true": True, "false": False}


def sample(path: str) -> str:
    """Whole lines to tell the encoding by, from the first that is not ASCII, in base64."""
    with Path(path).open("rb") as file:
        while (block := file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES)) and block.isascii():
            if b"\0" in block:
                break
        # In UTF-16, a line may end with one more byte.
        block += file.read(len(block) % 2 if block.count(0) > len(block) // 100 else 0)
    return base64.b64encode(block).decode()


def load(
    path: str,
    *,
    encoding: str,
    separator: str | None,
    decimal: str | None,
    header_line: int | None,
    day_first: bool | None,
    convert: bool,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    csv.field_size_limit(1 << 30)
    with Path(path).open(encoding=encoding) as file:
        lines = list(islice(file, SAMPLE_LINES + (header_line or 0)))
    if not "".join(lines).strip("\ufeff\n " + layout.SEPARATORS):
        raise ValueError("it is empty")
    lines[0] = lines[0].lstrip("\ufeff")
    separator = separator or layout.choose_separator(lines[(header_line or 1) - 1 :] or lines)
    rows = layout.parse(lines, separator)
    header = find_header(rows, header_line)
    body = [row for row in rows if row.line > header.line and row.filled]
    notes = [f"skipped {header.line - 1} line(s) above the header"] if header.line > 1 else []

    with Path(path).open(encoding=encoding) as file:
        for _ in range(header.line - 1):
            file.readline()
        table = read_cells(file, separator, header, max(len(it.cells) for it in [header, *body]))
    if convert and body and layout.is_units(body[0], layout.numeric_columns(rows)):
        notes.append(f"skipped the units on line {body[0].line}")
        table = table.iloc[1:]
    if convert:
        table = without_footnotes(table, notes)
        columns = (table[name].head(SAMPLE_LINES).dropna().unique() for name in table)
        decimal = decimal or values.choose_decimal(columns, separator)
        table = without_total(table, decimal, notes)
        for name in table:
            table[name] = in_plain_form(table[name], decimal, day_first, notes)
    for name in table:
        table[name] = typed(table[name])

    how = {"encoding": encoding, "separator": separator, "decimal": decimal or "."}
    how_much = {"header_line": header.line, "rows": len(table), "columns": list(table)}
    return table.reset_index(drop=True), {**how, **how_much, "notes": notes}


def find_header(rows: list[layout.Row], line: int | None) -> layout.Row:
    if line is None:
        return layout.choose_header(rows[1:] if rows[0].at(0).startswith("sep=") else rows)
    for row in rows:
        if row.line == line and row.filled:
            return row
    raise ValueError(f"no row starts on line {line}; correct `header_line`")


def read_cells(file: object, separator: str, header: layout.Row, width: int) -> pd.DataFrame:
    """As text, without empty rows, and without columns that have neither a name nor a value."""
    options = {"dtype": str, "na_values": ERRORS, "skipinitialspace": True}
    table = pd.read_csv(file, sep=separator, header=None, names=range(width), **options)
    for column in table:
        table[column] = table[column].map(tidy, na_action="ignore")
    table = table.iloc[1:].dropna(how="all")
    names: dict[int, str] = {}
    for at in (at for at in table if header.at(at) or table[at].notna().any()):
        name = str(tidy(header.at(at) or f"Unnamed: {at}"))
        copies = (f"{name}.{count}" if count else name for count in range(width + 1))
        names[at] = next(it for it in copies if it not in names.values())
    return table[list(names)].rename(columns=names)


def tidy(cell: str) -> str | float:
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").lstrip("\ufeff")
    return cell.strip() or math.nan


def without_footnotes(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A last line that has only its first field, and reads as a remark."""
    is_last_alone = len(table) > 1 and list(table.iloc[-1].notna()).count(True) == 1
    text = table.iloc[-1, 0] if is_last_alone and len(table.columns) > 1 else None
    if isinstance(text, str) and re.match(r"```|[*#] |\w+: ", text):
        notes.append(f"skipped the last line, `{text[:40]}`")
        return without_footnotes(table.iloc[:-1], notes)
    return table


def without_total(table: pd.DataFrame, decimal: str, notes: list[str]) -> pd.DataFrame:
    """A last row that is called a total or has no label, and holds its columns' sums."""
    last = table.iloc[-1].dropna() if len(table) > 2 else pd.Series(dtype=str)
    labels = [cell for cell in last if not layout.is_number(cell)]
    if len(labels) > 1 or not TOTAL.fullmatch("".join(labels).rstrip(":")):
        return table.copy()
    are_sums = []
    for name in (name for name, cell in last.items() if cell not in labels):
        if found := values.as_numbers(table[name].dropna().unique(), decimal):
            column = table[name].map(found).astype(float)
            are_sums.append(math.isclose(column.iloc[:-1].sum(), column.iloc[-1], rel_tol=1e-3))
    if any(are_sums) if labels else are_sums and all(are_sums) and table.columns[0] not in last:
        notes.append("skipped the totals in the last row")
        return table.iloc[:-1].copy()
    return table.copy()


def in_plain_form(
    column: pd.Series, decimal: str, day_first: bool | None, notes: list[str]
) -> pd.Series:
    cells = column.dropna().unique()
    if not len(cells):
        return column
    if dates := values.as_dates(column.name, cells, day_first):
        notes.append(f"`{column.name}`: read `{cells[0]}` as {dates[cells[0]]}")
        return column.map(dates)
    if decimal == "." and typed(column).dtype.kind != "O":
        return column
    numbers = values.as_numbers(cells, decimal) or {}
    if changed := next((cell for cell, number in numbers.items() if cell != number), None):
        notes.append(f"`{column.name}`: read `{changed}` as {numbers[changed]}")
        return column.map(numbers)
    words = [cell for cell in cells[:SAMPLE_LINES] if not layout.is_number(cell)]
    if words and 2 * len(words) < min(len(cells), SAMPLE_LINES):
        notes.append(f"`{column.name}` stays text, since `{words[0][:40]}` is not a number")
    return column


def typed(column: pd.Series) -> pd.Series:
    """As pandas types a clean file's."""
    with suppress(ValueError):
        return pd.to_numeric(column)
    is_flags = all(cell.lower() in FLAGS for cell in column.dropna().unique())
    return column.str.lower().map(FLAGS) if is_flags else column
