"""Numbers and dates as a spreadsheet shows them, in any country. This runs in the sandbox."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime, timedelta

CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿₫]|[A-Z]{3} |kr\.? )"
WORD = r"(?![ap]m)[a-złµ°][a-złCF23]{0,2}|[A-Z]{3}|Kč|Ft|Stk|[kMG]?(?:B|Wh?)"
UNIT = rf"%|{CURRENCY}|(?<= )(?:{WORD})\.?|円|元|원"
AMOUNT = re.compile(
    rf"([-+(]?)({CURRENCY}?) ?([-(]?)([\d.,' ]*\d(?:[Ee][-+]?\d+)?) ?({UNIT}|)([-)]?)"
)
DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d\d\d?)*[,' ]\d{3})(\.\d+)?([Ee][-+]?\d+)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?([Ee][-+]?\d+)?"),
}
TIME = re.compile(r"(.*?)(?:,? (\d\d?):(\d\d)(?::(\d\d))?(?: ?([AP]M))?)?")
DAY_FIRST = ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"]
MONTH_FIRST = ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"]
PLAIN_DATES = [
    *["%d.%m.%Y", "%d. %m. %Y", "%Y/%m/%d", "%Y.%m.%d", "%Y. %m. %d.", "%Y年%m月%d日"],
    *["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"],
]
DATE_NAME = re.compile(r"(?i)(\b|_)(date|datum|fecha)\b|дата|日付|日期")
# From 1954 to 2064, in days since a spreadsheet's first.
SERIALS, SERIAL_START = range(20_000, 60_000), datetime(1899, 12, 30)


class AmbiguityError(ValueError):
    """Its message names the input that settles it."""


def split_amount(cell: str) -> tuple[str, str, str] | None:
    """Its sign, its digits and its unit."""
    found = AMOUNT.fullmatch(
        unicodedata.normalize("NFKC", cell).translate({0x2212: "-", 0x2019: "'"})
    )
    if not found:
        return None
    outer, currency, inner, digits, unit, end = found.groups()
    sign = {"": "", "+": "", "-": "-", "()": "-"}.get(outer + inner + end)
    return None if sign is None else (sign, digits, (currency + unit).strip())


def decimal_marks(cell: str) -> set[str]:
    """Those with which it is a number."""
    amount = split_amount(cell)
    return {mark for mark, form in DIGITS.items() if amount and form.fullmatch(amount[1])}


def choose_decimal(columns: Iterable[Collection[str]], separator: str) -> str:
    """A country that writes a decimal comma mostly separates fields by semicolons."""
    usual, shown, unclear = "," if separator == ";" else ".", set(), None
    for cells in columns:
        marks = set(DIGITS).intersection(*map(decimal_marks, cells))
        is_dotted = marks == {","} and not any("," in cell for cell in cells)
        if len(marks) == 1 and not (is_dotted and separator == ","):
            shown |= marks
        elif len(marks) == 2 and separator != ",":
            other = "." if usual == "," else ","
            unclear = unclear or next((cell for cell in cells if other in cell), None)
    if unclear and not shown:
        raise AmbiguityError(f"`{unclear}` may have decimals or thousands; give `decimal`")
    return shown.pop() if len(shown) == 1 else usual


def as_numbers(cells: Iterable[str], decimal: str) -> dict[str, str] | None:
    """Each cell as a plain number, if all are numbers in one unit."""
    numbers, units = {}, set()
    for cell in cells:
        amount = split_amount(cell)
        if not amount or not DIGITS[decimal].fullmatch(amount[1]):
            return None
        sign, digits, unit = amount
        plain = sign + re.sub(rf"[^\dEe+{decimal}-]", "", digits).replace(",", ".")
        numbers[cell] = f"{float(plain) / 100:.15g}" if unit == "%" else plain
        units.add(unit)
    return numbers if len(units) == 1 else None


def as_dates(name: str, cells: Collection[str], day_first: bool | None) -> dict[str, str] | None:
    """Each cell as in ISO 8601, if all are dates of one form."""
    if DATE_NAME.search(name) and all(it.isdecimal() and int(it) in SERIALS for it in cells):
        return {it: f"{SERIAL_START + timedelta(int(it)):%Y-%m-%d}" for it in cells}
    forms = (
        PLAIN_DATES
        + {True: DAY_FIRST, False: MONTH_FIRST, None: DAY_FIRST + MONTH_FIRST}[day_first]
    )
    readings = []
    for form in forms:
        with suppress(ValueError):
            readings.append({cell: as_date(cell, form) for cell in cells})
    for cell in cells if len(readings) > 1 else []:
        if len({reading[cell] for reading in readings}) > 1:
            raise AmbiguityError(f"`{cell}` may start with the day or the month; give `day_first`")
    return readings[0] if readings else None


def as_date(cell: str, form: str) -> str:
    found = TIME.fullmatch(cell)
    day, hour, minute, second, half = found.groups() if found else ("",) * 5
    date = f"{datetime.strptime(day, form):%Y-%m-%d}"
    if not hour:
        return date
    hours = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
    return f"{date} {hours:02}:{minute}:{second or '00'}"
