"""JSON Schemas from type hints."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union

from ._records import NO_DEFAULT, Field, Hint, docs_of, fields_of, is_model, is_record, parts
from ._values import encode, resolved

Schema = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


class Schemas:
    """Writes one schema. Records are inlined, but for those that contain themselves."""

    def __init__(self, *, output: bool) -> None:
        self._output = output
        self._open: list[Hint] = []
        self._names: dict[Hint, str] = {}
        self._defs: dict[str, Schema] = {}

    def whole(self, schema: Schema) -> Schema:
        return schema | {"$defs": self._defs} if self._defs else schema

    def of(self, hint: Hint) -> Schema:
        hint = resolved(hint)
        origin, args = parts(hint)
        if origin is Annotated:
            return self._annotated(*args)
        if hint is Any or hint is object:
            return {}
        if origin in _SCALARS:
            return {"type": _SCALARS[origin]}
        if origin is Literal:
            return _choice(args)
        if origin in (Union, UnionType):
            return {"anyOf": [self.of(arg) for arg in args]}
        if isinstance(hint, type) and issubclass(hint, Enum):
            return _choice(list(hint))
        if is_model(hint):
            return self._model(hint)
        if is_record(hint):
            return self._record(hint)
        if origin is tuple and args and args[-1] is not ...:
            items = [self.of(arg) for arg in args]
            return {"type": "array", "prefixItems": items, "items": False, "minItems": len(args)}
        if origin in (list, tuple, set, frozenset, Sequence):
            return {"type": "array", "items": self.of(args[0] if args else Any)}
        if origin in (dict, Mapping) and (not args or args[0] is str):
            return {"type": "object", "additionalProperties": self.of(args[1] if args else Any)}
        raise TypeError(
            f"{hint!r} has no JSON form; use str, int, float, bool, None, a Literal, an enum, a "
            "dataclass, a TypedDict, a pydantic model, or a union, list, tuple, set or "
            "dict[str, ...] of those"
        )

    def of_fields(self, owner: Hint) -> Schema:
        fields = fields_of(owner, output=self._output)
        _, docs = docs_of(owner)
        return {
            "type": "object",
            "properties": {name: self._field(it, docs.get(name)) for name, it in fields.items()},
            "required": [name for name, field in fields.items() if field.required],
            "additionalProperties": False,
        }

    def _field(self, field: Field, description: str | None) -> Schema:
        schema = self.of(field.hint) | ({"description": description} if description else {})
        if field.default is not NO_DEFAULT:
            with suppress(TypeError, ValueError):  # A factory, or a sentinel.
                schema["default"] = json.loads(encode(field.default))
        return schema

    def _annotated(self, hint: Hint, *notes: object) -> Schema:
        schema = self.of(hint)
        for note in notes:
            if not isinstance(note, str | dict):
                raise TypeError(
                    f"{note!r} would not be enforced; `Annotated` takes a description, "
                    'or JSON Schema keywords such as {"minimum": 1}'
                )
            schema |= {"description": note} if isinstance(note, str) else note
        return schema

    def _model(self, model: Hint) -> Schema:
        prefix = f"{model.__module__}.{model.__name__}."
        schema: Schema = model.model_json_schema(
            ref_template=f"#/$defs/{prefix}{{model}}",
            mode="serialization" if self._output else "validation",
        )
        self._defs |= {prefix + name: it for name, it in schema.pop("$defs", {}).items()}
        return schema

    def _record(self, record: Hint) -> Schema:
        if record in self._open and record not in self._names:
            clashes = record.__name__ in self._names.values()
            self._names[record] = record.__name__ + (str(len(self._names)) if clashes else "")
        if record in self._names:
            return {"$ref": f"#/$defs/{self._names[record]}"}
        self._open.append(record)
        schema = self.of_fields(record)
        self._open.pop()
        if description := docs_of(record)[0]:
            schema["description"] = description
        if record in self._names:
            self._defs[self._names[record]] = dict(schema)
        return schema


def _choice(choices: Sequence[object]) -> Schema:
    values = json.loads(encode(choices))
    strings = all(isinstance(value, str) for value in values)
    return {"type": "string", "enum": values} if strings else {"enum": values}
