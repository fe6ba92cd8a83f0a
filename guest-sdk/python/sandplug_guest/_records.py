"""The named fields of a function, a dataclass or a TypedDict, and what its docstring says."""

import dataclasses
import functools
import inspect
import re
import textwrap
import typing
from collections.abc import Callable
from typing import Any, NamedTuple, NotRequired, Required

# A type hint. Python has no type for all of them.
Hint = Any
NO_DEFAULT = inspect.Parameter.empty

_SECTION = re.compile(r"^(?:Args|Attributes):\n((?:[ \t]+.*\n?|\n)*)", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+)(?: \(.*?\))?:(.*(?:\n[ \t].*)*)", re.MULTILINE)


class Field(NamedTuple):
    hint: Hint
    required: bool
    default: object = NO_DEFAULT


def parts(hint: Hint) -> tuple[Hint, tuple[Hint, ...]]:
    """`list[int]` is `list` and `(int,)`; `int` is `int` and `()`."""
    return typing.get_origin(hint) or hint, typing.get_args(hint)


def is_record(hint: Hint) -> bool:
    return isinstance(hint, type) and (dataclasses.is_dataclass(hint) or typing.is_typeddict(hint))


def is_model(hint: Hint) -> bool:
    """Whether it is one of pydantic's, which describe and check themselves."""
    return isinstance(hint, type) and hasattr(hint, "model_json_schema")


@functools.cache
def fields_of(owner: Hint, *, output: bool = False) -> dict[str, Field]:
    """What it takes or, for `output`, what it holds."""
    hints = typing.get_type_hints(owner, include_extras=True)
    if typing.is_typeddict(owner):
        return {name: _key(hint, name in owner.__required_keys__) for name, hint in hints.items()}
    if output:
        return {it.name: Field(hints[it.name], True) for it in dataclasses.fields(owner)}

    fields = {}
    for name, parameter in inspect.signature(owner).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"`{name}` cannot be given by name; use plain parameters")
        if name not in hints:
            raise TypeError(f"`{name}` needs a type hint")
        fields[name] = Field(hints[name], parameter.default is NO_DEFAULT, parameter.default)
    return fields


def _key(hint: Hint, required: bool) -> Field:
    # With postponed annotations, only the hint knows.
    marker, args = parts(hint)
    if marker in (Required, NotRequired):
        return Field(args[0], marker is Required)
    return Field(hint, required)


def docs_of(owner: Callable[..., object]) -> tuple[str, dict[str, str]]:
    """Its description, and that of each name under `Args:` or `Attributes:`."""
    doc = inspect.cleandoc(owner.__doc__ or "")
    if dataclasses.is_dataclass(owner) and doc.startswith(f"{owner.__name__}("):
        return "", {}  # The signature that `dataclass` makes up.
    entries = _ENTRY.findall("\n".join(map(textwrap.dedent, _SECTION.findall(doc))))
    return _SECTION.sub("", doc).strip(), {name: " ".join(it.split()) for name, it in entries}
