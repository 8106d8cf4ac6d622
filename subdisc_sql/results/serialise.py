"""Turns typed results into the documented JSON, and a stored document back into its result.

A dataclass is an object whose keys are its fields, in their order. A field marked `FLAT` has no
key of its own: its keys stand among those of its owner. A class whose JSON has another shape
implements `CustomJson`.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from enum import EnumType
from functools import cache
from types import NoneType, UnionType
from typing import Any, Protocol, Self, TypeVar, get_args, get_origin, get_type_hints

from subdisc_sql.columns import value_text
from subdisc_sql.model.messages import Message

FLAT = {"flat": True}

Json = dict[str, Any]
_Result = TypeVar("_Result")


class CustomJson(Protocol):
    def json_value(self) -> Any:
        """What stands for this object in JSON. It is serialised in turn."""

    @classmethod
    def from_json_value(cls, value: Any) -> Self: ...


def to_json(value: Any) -> Any:
    """Convert a value to JSON's types. NaN and infinity, which JSON lacks, become None."""
    if hasattr(value, "json_value"):
        value = value.json_value()
    if hasattr(value, "tolist"):
        value = value.tolist()
    match value:
        case float():
            return value if math.isfinite(value) else None
        case str():
            return str(value)
        case None | int():
            return value
        case Mapping():
            return {str(key): to_json(item) for key, item in value.items()}
        case list() | tuple():
            return [to_json(item) for item in value]
    return json_object(value) if is_dataclass(value) else value_text(value)


def json_object(result: Any) -> Json:
    """Convert a dataclass to a JSON object."""
    found: Json = {}
    for field in fields(result):
        value = to_json(getattr(result, field.name))
        found |= value if field.metadata == FLAT else {field.name: value}
    return found


def from_json(
    cls: type[_Result], document: Mapping[str, Any], messages: Iterable[Message] = ()
) -> _Result:
    """Rebuild a result from its JSON. Unknown keys are ignored, and absent ones take the default.

    JSON holds a message as one string. Its severity and advice come from the equal one among the
    `messages`, which the store keeps beside the document.
    """
    result: _Result = _typed(cls, document, {str(each): each for each in messages})
    return result


def _typed(hint: Any, value: Any, messages: Mapping[str, Message]) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if value is None or hint is Any:
        return value
    if origin is UnionType:
        [hint] = (each for each in arguments if each is not NoneType)
        return _typed(hint, value, messages)
    if origin is tuple:
        hints = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return tuple(_typed(*each, messages) for each in zip(hints, value, strict=True))
    if origin in (dict, Mapping):
        return {key: _typed(arguments[1], item, messages) for key, item in value.items()}
    if hasattr(hint, "from_json_value"):
        return hint.from_json_value(value)
    if hint is Message:
        return messages.get(value, Message(value))
    if isinstance(hint, type) and is_dataclass(hint):
        return hint(
            **{
                name: _typed(own, value if is_flat else value[name], messages)
                for name, own, is_flat in _fields(hint)
                if is_flat or name in value
            }
        )
    return hint(value) if isinstance(hint, EnumType) else value


@cache
def _fields(cls: Any) -> list[tuple[str, Any, bool]]:
    """Each field's name and type, and whether it is flat."""
    hints = get_type_hints(cls)
    return [(each.name, hints[each.name], each.metadata == FLAT) for each in fields(cls)]
