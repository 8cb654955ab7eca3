"""JSON to the classes of the model, by their annotations. What does not fit raises ValueError.

A dataclass is an object and a tuple is a list. Later versions may add keys to the one and
items to the end of the other, so those are ignored.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, TypeVar

_T = TypeVar("_T")
_Decoder = Callable[[Any], Any]
_WIDEST = 2**64
LAST_STEP = 2**40


class Unknown(ValueError):
    """A word or a number that a later version may have added. The text names it."""


def decode(kind: type[_T], value: Any) -> _T:
    decoded: _T = _decoder(typing.cast(Any, kind))(value)
    return decoded


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is not valid")


def require_steps(*steps: int) -> None:
    require(all(0 <= step <= LAST_STEP for step in steps), "a step's number")


@functools.cache
def _decoder(kind: Any) -> _Decoder:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind in _PLAIN:
        return _PLAIN[kind]
    if origin is Literal:
        return functools.partial(_known, "word", str, {word: word for word in arguments})
    if isinstance(kind, enum.EnumMeta):
        members: dict[Any, Any] = {each.value: each for each in typing.cast(Any, kind)}
        return functools.partial(_known, kind.__name__.lower(), int, members)
    if origin in (typing.Union, types.UnionType):
        (present,) = [_decoder(each) for each in arguments if each is not types.NoneType]
        return lambda value: None if value is None else present(value)
    if origin is dict:
        entry = _decoder(arguments[1])
        return lambda value: {key: entry(each) for key, each in _object(value).items()}
    if origin is list or arguments[1:] == (...,):
        item = _decoder(arguments[0])
        return lambda value: origin(map(item, _list(value)))
    if origin is tuple:
        return functools.partial(_of_row, [*map(_decoder, arguments)])
    fields = {name: _decoder(hint) for name, hint in typing.get_type_hints(kind).items()}
    if dataclasses.is_dataclass(kind):
        return functools.partial(_of_object, kind, fields)
    return functools.partial(_of_list, kind, [*fields.values()])


def _of_object(kind: Any, fields: dict[str, _Decoder], value: Any) -> Any:
    given = _object(value).items()
    return kind(**{name: fields[name](each) for name, each in given if name in fields})


def _of_list(kind: Any, fields: list[_Decoder], value: Any) -> Any:
    return kind(*[f(each) for f, each in zip(fields, _list(value), strict=False)])


def _of_row(items: list[_Decoder], value: Any) -> Any:
    require(len(_list(value)) >= len(items), "a row")
    return tuple(f(each) for f, each in zip(items, value, strict=False))


def _known(noun: str, plain: type, choices: dict[Any, Any], value: Any) -> Any:
    if (given := _PLAIN[plain](value)) not in choices:
        raise Unknown(f"the {noun} {given!r:.60}")
    return choices[given]


def _refuse(value: Any, wanted: str) -> Any:
    raise ValueError(f"it has {type(value).__name__} in place of {wanted}")


def _object(value: Any) -> Any:
    return value if type(value) is dict else _refuse(value, "an object")


def _list(value: Any) -> Any:
    return value if type(value) is list else _refuse(value, "a list")


def _integer(value: Any) -> Any:
    fits = isinstance(value, int) and -_WIDEST < value < _WIDEST
    return int(value) if fits else _refuse(value, "an integer of 64 bits")


_PLAIN: dict[Any, _Decoder] = {
    Any: lambda value: value,
    str: lambda value: value if type(value) is str else _refuse(value, "a text"),
    int: _integer,
    bool: lambda value: bool(_integer(value)),
    float: lambda value: value if type(value) is float else float(_integer(value)),
}
