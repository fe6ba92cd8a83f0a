"""Between JSON and the values that type hints describe."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, Union, cast

from ._records import Hint, fields_of, is_model, is_record, parts


def resolved(hint: Hint) -> Hint:
    """Sees through `type X = ...` and `NewType`."""
    if type(hint).__name__ == "TypeAliasType":
        return resolved(hint.__value__)
    if isinstance(hint, NewType):
        return resolved(hint.__supertype__)
    return NoneType if hint is None else hint


def decode(hint: Hint, value: object) -> object:
    """The host has checked the schema. The checks here tell the members of a union apart."""
    hint = resolved(hint)
    origin, args = parts(hint)
    if origin is Annotated:
        return decode(args[0], value)
    if hint is Any or hint is object or type(value) is hint:
        return value
    if is_model(hint):
        return hint.model_validate_json(encode(value))
    if origin in (Union, UnionType):
        return _decode_union(args, value)
    if origin is Literal or (isinstance(hint, type) and issubclass(hint, Enum)):
        for choice in args or hint:
            if value == (choice.value if isinstance(choice, Enum) else choice):
                return choice
    elif hint is float and type(value) is int:
        return float(value)
    elif hint is int and type(value) is float and value.is_integer():
        return int(value)
    elif isinstance(value, dict) and is_record(hint):
        return hint(**decode_fields(hint, value))
    elif isinstance(value, dict) and origin in (dict, Mapping):
        return {key: decode(args[1], it) for key, it in value.items()} if args else value
    elif isinstance(value, list) and origin is tuple and args and args[-1] is not ...:
        return tuple(decode(arg, item) for arg, item in zip(args, value, strict=True))
    elif isinstance(value, list) and origin in (list, tuple, set, frozenset, Sequence):
        items = [decode(args[0], item) for item in value] if args else value
        return items if origin is Sequence else origin(items)
    raise ValueError(f"expected {hint!r}, not this {type(value).__name__}")


def _decode_union(members: tuple[Hint, ...], value: object) -> object:
    if type(value) in members:
        return value
    *others, last = (member for member in members if member is not NoneType)
    for member in others:
        with suppress(ValueError):
            return decode(member, value)
    return decode(last, value)


def decode_fields(owner: Hint, values: dict[str, object]) -> dict[str, object]:
    fields = fields_of(owner)
    if unknown := values.keys() - fields.keys():
        raise ValueError(f"unknown field `{min(unknown)}`")
    if missing := [name for name, it in fields.items() if it.required and name not in values]:
        raise ValueError(f"missing field `{missing[0]}`")
    return {name: decode(fields[name].hint, value) for name, value in values.items()}


def encode(value: object) -> str:
    return json.dumps(value, default=_plain, allow_nan=False, separators=(",", ":"))


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if is_model(type(value)):
        return cast("Any", value).model_dump(mode="json", by_alias=True)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=encode)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")
