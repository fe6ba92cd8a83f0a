"""Loading a CSV file into the sandbox's interpreter, with the modules in `table`."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path

import chardet  # type: ignore[import-not-found, unused-ignore]
from sandplug_guest import InvalidError, Sandbox

COPY = "/home/user/data.csv"
# What spreadsheets save as.
ENCODINGS = [
    *["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1250", "cp1251", "cp1252"],
    *["cp1253", "cp1254", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "big5"],
]
# A few accents fit many code pages, and this one is by far the most common.
WESTERN, WESTERN_BONUS = "cp1252", 0.01
# Read when the plugin is built. Each imports only those before it.
SOURCES = {
    name: Path(__file__).with_name("table").joinpath(f"{name}.py").read_text("utf-8")
    for name in ("values", "layout", "loading")
}
INSTALL = f"""
import sys, types
package = sys.modules["_table"] = types.ModuleType("_table")
for name, source in {SOURCES!r}.items():
    module = sys.modules["_table." + name] = types.ModuleType("_table." + name)
    module.__package__ = "_table"
    setattr(package, name, module)
    exec(source, vars(module))
"""
LOADING = '__import__("_table").loading'


@dataclass
class Reading:
    """How the file was read. The inputs of the same names override the first four.

    Attributes:
        columns: The first of their names, as far as there is room.
        notes: What was skipped or rewritten.
    """

    encoding: str
    separator: str
    decimal: str
    header_line: int
    rows: int
    columns: list[str]
    notes: list[str]


def load(sandbox: Sandbox, name: str, encoding: str | None, **options: object) -> Reading:
    """Loads `COPY` as `df`. The options are those of `table.loading.load`."""

    def run(code: str) -> str:
        ran = sandbox.code.run(code)
        if ran.error or ran.state_lost:
            reason = ran.error.message if ran.error else "it is too large for the sandbox"
            hint = "; give `encoding`" if ran.error and "Unicode" in ran.error.name else ""
            raise InvalidError("analyst.csv", f"cannot read {name:.200}: {reason:.400}{hint}")
        return ran.stdout

    sample = run(f"exec({INSTALL!r}, {{}}); print({LOADING}.sample({COPY!r}))")
    options["encoding"] = encoding or encoding_of(base64.b64decode(sample))
    report = "print(__import__('json').dumps(_))"
    how = json.loads(run(f"df, _ = {LOADING}.load({COPY!r}, **{options!r}); {report}"))
    reading = Reading(**how)
    if not encoding and not reading.encoding.startswith("utf"):
        reading.notes.insert(0, "the encoding was guessed; if text is garbled, give `encoding`")
    return reading


def encoding_of(sample: bytes) -> str:
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=ENCODINGS, compat_names=False
    )
    scores = {it["encoding"] or WESTERN: it["confidence"] for it in guesses}
    if WESTERN in scores:
        scores[WESTERN] = 1.5 * scores[WESTERN] + WESTERN_BONUS
    return max(scores, key=lambda encoding: scores[encoding])


# A built plugin has no files, so the library has to load its models and codecs now.
for _encoding in ENCODINGS:
    encoding_of("é,я,東\n".encode(_encoding, errors="ignore"))
