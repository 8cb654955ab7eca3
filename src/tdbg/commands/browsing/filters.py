"""Tensor filters: named ones, and expressions over a tensor's summary."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from tdbg.commands.cursor import Cursor, TensorFilter
from tdbg.commands.suggest import hint
from tdbg.errors import UsageError
from tdbg.model.dumped import VagueLayout
from tdbg.model.graph import Tensor
from tdbg.model.layout import Layout
from tdbg.model.summary import COUNTS, MOMENTS, Health

# What each name of an expression stands for, given the tensor `t` and its summary `s`.
FIELDS = {name: f"s.{name}" for name in (*COUNTS, "inf", "nonfinite", *MOMENTS)} | {
    "std": "s.variance ** 0.5",
    "max_abs": "s.magnitude",
    "norm": "s.finite_norm",
    "count": "known(t.layout, s).count",
    "bytes": "known(t.layout).nbytes",
    "ndim": "len(known(t.layout).shape)",
    "shape": "known(t.layout).shape",
    "dtype": "t.layout.dtype",
    "device": "t.layout.device",
    "name": "t.name",
    "op": "t.node.op",
    "scope": "t.node.site.scope",
    "phase": "t.node.phase",
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"abs": abs, "sqrt": math.sqrt, "log10": math.log10}
_ALLOWED = (
    *(ast.Expression, ast.BoolOp, ast.Compare, ast.BinOp, ast.UnaryOp, ast.Constant, ast.Tuple),
    *(ast.Subscript, ast.Load, ast.boolop, ast.cmpop, ast.USub, ast.UAdd, ast.Not),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
)


def has_inf_or_nan(cursor: Cursor, tensor: Tensor) -> bool:
    return tensor.is_nonfinite


BUILT_IN: dict[str, TensorFilter] = {"has_inf_or_nan": has_inf_or_nan}


def complete(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return [*cursor.registry.filters, *(FIELDS if word else ())]


def select(cursor: Cursor, text: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Those that pass the filter of this name, or this expression."""
    named = cursor.registry.filters.get(text)
    if named is None:
        test = expression(text, cursor.registry.filters)
        return [tensor for tensor in tensors if test(tensor)]
    if named in BUILT_IN.values():
        return [tensor for tensor in tensors if named(cursor, tensor)]
    return [t for t in cursor.progress.track(f"filtering by {text}", tensors) if named(cursor, t)]


def expression(text: str, filter_names: Iterable[str] = ()) -> Callable[[Tensor], bool]:
    """A test that is false where it has no answer: with no summary, or on a division by 0."""
    try:
        tree = ast.parse(text.strip(), mode="eval")
        body = ast.unparse(_Fields([*filter_names]).visit(tree))
        names = {"__builtins__": {}, "len": len, "known": _known, **_HELPERS, **_FUNCTIONS}
        test = eval(f"lambda t, s: {body}", names)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        why = error.msg if isinstance(error, SyntaxError) else str(error) or "it is too deep"
        raise UsageError(f"the filter {text!r} is no expression: {why}.") from None

    def passes(tensor: Tensor) -> bool:
        try:
            return bool(test(tensor, tensor.summary or _told(tensor.health)))
        except (AttributeError, ArithmeticError, IndexError, ValueError):
            return False
        except TypeError as error:
            raise UsageError(f"the filter {text!r} failed: {error}.") from None

    return passes


def _known(layout: Layout, otherwise: Any = None) -> Any:
    """A dump may not tell a tensor's shape."""
    return otherwise if isinstance(layout, VagueLayout) else layout


def _told(health: Health | None) -> SimpleNamespace | None:
    """With only the counts that are known."""
    if health is None:
        return None
    counts = {name: getattr(health, name) for name in (*COUNTS, "inf", "nonfinite", "count")}
    return SimpleNamespace(**{name: count for name, count in counts.items() if count is not None})


# Of numbers only, and in floats, so that no expression can build a huge number or string.
_HELPERS = {"power": math.pow, "times": lambda a, b: 1.0 * a * b, "rest": lambda a, b: +a % b}


class _Fields(ast.NodeTransformer):
    """Puts each name's meaning in its place, and refuses all that is not arithmetic on them."""

    def __init__(self, filter_names: list[str]) -> None:
        self._filter_names = filter_names

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._filter_names:
            raise UsageError(f"the filter {node.id} cannot be a part of an expression.")
        if node.id not in FIELDS:
            known = [*self._filter_names, *FIELDS]
            near = hint(node.id, known, "Put text in quotes. `help lt` lists the fields.")
            raise UsageError(f"there is no tensor filter or field {node.id}.{near}")
        return ast.parse(FIELDS[node.id], mode="eval").body

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        if (counts := names & {"nan", "inf"}) and names & {*MOMENTS, "std", "max_abs", "norm"}:
            raise UsageError(
                f"in a filter, {min(counts)} counts elements; statistics are of the finite ones. "
                "Write such as `nan > 0` or `neg_inf > 0`."
            )
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not (isinstance(node.func, ast.Name) and node.func.id in _FUNCTIONS) or node.keywords:
            raise UsageError(f"a filter can call only {', '.join(_FUNCTIONS)}.")
        return ast.Call(node.func, [self.visit(argument) for argument in node.args], [])

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        helper = {ast.Pow: "power", ast.Mult: "times", ast.Mod: "rest"}.get(type(node.op))
        return ast.Call(ast.Name(helper), [node.left, node.right], []) if helper else node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _ALLOWED):
            what = ast.unparse(node) or "that operator; write and, or, not"
            raise UsageError(f"a filter cannot use {what}.")
        return super().generic_visit(node)
