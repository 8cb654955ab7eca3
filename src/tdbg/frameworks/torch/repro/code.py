"""Python expressions, and the literals that a recording's arguments may become."""

from __future__ import annotations

import enum
import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from tdbg.frameworks.torch.ops import CONSTANT_TYPES

DEVICE = "device"  # the script's variable for the accelerator
_WORD = re.compile(r"[\w.-]*", re.ASCII)


class Level(enum.IntEnum):
    """How tightly an expression binds."""

    COMPARISON = enum.auto()
    OR = enum.auto()
    AND = enum.auto()
    SUM = enum.auto()
    PRODUCT = enum.auto()
    SIGN = enum.auto()
    POWER = enum.auto()
    ATOM = enum.auto()


class Code(NamedTuple):
    text: str
    level: Level = Level.ATOM

    def at_least(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"

    @property
    def atom(self) -> str:
        return self.at_least(Level.ATOM)


def code(value: Any) -> Code:
    """Raises ValueError for what is neither an expression of ours nor a plain constant."""
    if isinstance(value, Code):
        return value
    if isinstance(value, list):
        return Code(f"[{listed(value)}]")
    if isinstance(value, float) and not math.isfinite(value):
        text = "torch.nan" if math.isnan(value) else "torch.inf" if value > 0 else "-torch.inf"
    elif value is None or isinstance(value, (bool, int, float, *CONSTANT_TYPES)):
        text = repr(value)
    elif isinstance(value, complex):
        text = f"complex({listed([value.real, value.imag])})"
    elif isinstance(value, torch.device):
        text = '"cpu"' if value.type == "cpu" else DEVICE
    elif isinstance(value, str) and _WORD.fullmatch(value):
        text = f'"{value}"'
    else:
        raise ValueError(f"an argument of type {type(value).__name__} has no literal")
    return Code(text, Level.SIGN if text.startswith("-") else Level.ATOM)


def listed(values: Iterable[Any], /, **named: Any) -> str:
    texts = [code(value).text for value in values]
    return ", ".join(texts + [f"{name}={code(value).text}" for name, value in named.items()])


def subscript(selection: Iterable[Any]) -> str:
    """Such as "[:, 3]". Empty if it selects everything."""
    parts = [_slice(part) if isinstance(part, slice) else code(part).text for part in selection]
    while parts and parts[-1] == ":":
        parts.pop()
    return f"[{', '.join(parts)}]" if parts else ""


def _slice(part: slice) -> str:
    bounds = [part.start or None, part.stop, *([] if part.step in (None, 1) else [part.step])]
    return ":".join("" if bound is None else code(bound).text for bound in bounds)


def dtype_of(name: str) -> torch.dtype:
    if not isinstance(dtype := vars(torch).get(name), torch.dtype):
        raise ValueError(f"this PyTorch has no dtype {name}")
    return dtype


def placement(dtype: str, device: str) -> dict[str, Any]:
    """The arguments with which a factory makes such a tensor."""
    named: dict[str, Any] = {} if dtype == "float32" else {"dtype": dtype_of(dtype)}
    return named if device == "cpu" else named | {"device": Code(DEVICE)}
