"""Holding a result to `result-size`."""

import json

NOTICE_BYTES = 80


def size_of(value: object) -> int:
    """As compact JSON."""
    text = json.dumps(value, default=vars, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace"))


def first_items(items: list[str], room: int) -> list[str]:
    kept = []
    for item in items:
        if (room := room - size_of(item) - 1) < 0:
            break
        kept.append(item)
    return kept


def share(texts: list[str], room: int) -> list[str]:
    """The short ones stay whole, and the rest keep their start and end, in equal parts."""
    fitted = list(texts)
    order = sorted(range(len(texts)), key=lambda at: size_of(texts[at]))
    for done, at in enumerate(order):
        fitted[at] = _shorten(texts[at], max(room, 0) // (len(order) - done))
        room -= size_of(fitted[at]) - 2
    return fitted


def _shorten(text: str, room: int) -> str:
    if size_of(text) - 2 <= room:
        return text
    count = min(room - NOTICE_BYTES, len(text)) // 2
    while count > 0:
        notice = f"\n[{len(text) - 2 * count} characters left out; print less at a time]\n"
        short = text[:count] + notice + text[-count:]
        if size_of(short) <= room:
            return short
        count = count * 3 // 4
    return "…" if room >= len("…".encode()) else ""
