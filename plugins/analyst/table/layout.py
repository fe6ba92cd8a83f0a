"""Where a table lies in a file, and what separates its fields. This runs in the sandbox."""

from __future__ import annotations

import csv
import re
from collections import Counter
from typing import NamedTuple

from .values import AmbiguityError, decimal_marks

SEPARATORS = ",;\t|"
# How far down a header is looked for, after the first row that could be one.
MAX_PREAMBLE_ROWS = 12
BLANK = re.compile(r"(?i)|-|n/?a|nan|null|none|#[\w/]+[!?]?")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def parse(lines: list[str], separator: str) -> list[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    for cells in reader:
        rows.append(Row(line, [cell.strip() for cell in cells]))
        line = reader.line_num + 1
    return rows


def choose_separator(lines: list[str]) -> str:
    """The one that gives most rows the same number of fields."""
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        return declared[1]
    scores = {}
    for separator in SEPARATORS:
        rows = [row for row in parse(lines, separator) if row.filled]
        split = [row for row in rows if len(row.cells) > 1]
        # One column of `1,5` has no header that the comma splits.
        if split and (split[0] == rows[0] or not all(map(str.isdigit, split[0].cells))):
            width, count = Counter(len(row.cells) for row in split).most_common(1)[0]
            if 2 * len(split) >= len(rows) or width > 2 or rows[-2:] == split[-2:]:
                scores[separator] = (count, width)
    best = [it for it, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        choices = " or ".join(map(repr, best))
        raise AmbiguityError(f"its fields may be separated by {choices}; give `separator`")
    return best[0] if best else next((it for it in SEPARATORS if it not in "".join(lines)), ",")


def numeric_columns(rows: list[Row]) -> set[int]:
    """Judged by the later rows, which are surely below the header."""
    later = later_rows(rows)
    columns = range(max(len(row.cells) for row in later))
    cells = ([row.at(it) for row in later if not BLANK.fullmatch(row.at(it))] for it in columns)
    return {at for at, it in enumerate(cells) if 2 * sum(map(is_number, it)) > len(it)}


def choose_header(rows: list[Row]) -> Row:
    """The first row that is mostly filled, unless it turns out to be a note above the table."""
    numeric = numeric_columns(rows)
    width = len({at for row in later_rows(rows) for at, cell in enumerate(row.cells) if cell})
    # A data frame's index has no name.
    wide = [row for row in rows if row.filled and 2 * (row.filled + (not row.at(0))) > width]
    first = wide[0] if wide else next(row for row in rows if row.filled)
    start, rival = rows.index(first), None
    for at, row in enumerate(rows[start + 1 : start + MAX_PREAMBLE_ROWS], start + 1):
        if row.filled < width or not has_words(row, numeric) or is_units(row, numeric):
            continue
        above = rows[start:at]
        has_data = any(it.filled and all(is_number(it.at(n)) for n in numeric) for it in above[1:])
        follows_gap = not above[-1].filled
        if all(it.filled < row.filled for it in above) and (numeric or first.filled <= 2):
            return row
        if numeric and follows_gap and not has_data:
            return row
        if numeric and (follows_gap or not has_data):
            rival = rival or row
    if rival:
        choices = f"line {first.line} or line {rival.line}"
        raise AmbiguityError(f"its header may be {choices}; give `header_line`")
    return first


def is_units(row: Row, numeric: set[int]) -> bool:
    """Such as `,kg,EUR` or `(name),(kg)`."""
    is_bracketed = all(cell[0] in "([" for cell in row.cells if cell)
    named = [row.at(it) for it in numeric if not BLANK.fullmatch(row.at(it))]
    is_apart = is_bracketed or not any(it for at, it in enumerate(row.cells) if at not in numeric)
    return is_apart and len(row.cells) > 1 and bool(named) and not any(map(is_number, named))


def has_words(row: Row, columns: set[int]) -> bool:
    return not any(BLANK.fullmatch(row.at(it)) or is_number(row.at(it)) for it in columns)


def is_number(cell: str) -> bool:
    return bool(decimal_marks(cell))


def later_rows(rows: list[Row]) -> list[Row]:
    filled = [row for row in rows if row.filled]
    return filled[len(filled) // 2 :]
