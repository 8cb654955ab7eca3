"""Free conditions over a tensor's summary and its summary a step before.

A recording stores them, so they are never run as Python: each part becomes a NumPy operation.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import warnings
from collections.abc import Callable

import numpy as np

from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.watching.batch import OF_FINITE, RELATIONS, STATISTICS, Batch, Gauge
from tdbg.watching.choices import unknown

_Number = Callable[[Batch], Array]
_Truth = Callable[[Batch, list[Gauge]], Array]

_DEEPEST = 40
_ARITHMETIC = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_FUNCTIONS = {"abs": np.abs, "sqrt": np.sqrt, "log10": np.log10}
_SIGNS = dict(zip((ast.Gt, ast.GtE, ast.Lt, ast.LtE, ast.Eq, ast.NotEq), RELATIONS, strict=True))
_OF_NONFINITE = frozenset({"nan", "neg_inf", "pos_inf", "inf", "nonfinite"})
_PREVIOUS, _STEP = "prev", "step"
_ALIASES = {"abs_mean": "mean_abs", "abs_max": "max_abs"}  # as in the parameter abs_mean_gt
_CHOOSING = (
    "The tensors are chosen after it, as in `mean > 10 kind=loss` or `max > 3 name=head.weight`"
)
_FORM = (
    "A watchpoint goes like `gradient_too_large max_gt=10 stop` or "
    "`max > 10 or nan > 0 name=head.weight`. A watch file is TOML, and ends in .toml."
)

FIELDS = (*STATISTICS, _STEP)


class Expression:
    def __init__(self, text: str) -> None:
        self._names: set[str] = set()
        self.needs_previous = False
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            why = error.msg if isinstance(error, SyntaxError) else "it cannot be read"
            raise UsageError(f"{text!r} is no condition or expression: {why}. {_FORM}") from None
        if _depth(tree) > _DEEPEST:
            raise UsageError(f"an expression can be nested {_DEEPEST} deep at most.")
        self._text = text
        self._truth = self._condition(tree)

    @property
    def needs_finite(self) -> bool:
        """One that asks about NaN or Inf itself has an answer for a tensor that holds them."""
        return not self._names.isdisjoint(OF_FINITE) and self._names.isdisjoint(_OF_NONFINITE)

    def evaluate(self, batch: Batch) -> tuple[Array, list[Gauge]]:
        gauges: list[Gauge] = []
        return self._truth(batch, gauges), gauges

    def _condition(self, node: ast.expr) -> _Truth:
        match node:
            case ast.BoolOp(op, values):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return _joined(join, [self._condition(value) for value in values])
            case ast.UnaryOp(ast.Not(), operand):
                inner = self._condition(operand)
                return lambda batch, gauges: np.logical_not(inner(batch, gauges))
            case ast.Compare(left, ops, rest) if all(type(op) in _SIGNS for op in ops):
                pairs = zip(ops, itertools.pairwise([left, *rest]), strict=True)
                parts = [self._comparison(a, _SIGNS[type(op)], b) for op, (a, b) in pairs]
                return _joined(np.logical_and, parts)
        self._number(node)
        raise UsageError(
            f"{self._source(node)} is a number. Compare it, with {', '.join(RELATIONS)}."
        )

    def _comparison(self, left: ast.expr, relation: str, right: ast.expr) -> _Truth:
        if not _names_in(left):  # As in `0 < min`. What is measured comes first.
            left, right = right, left
            relation = relation.translate(str.maketrans("<>", "><"))
        names = _names_in(left) | _names_in(right)
        if (counts := names & {"nan", "inf"}) and not names.isdisjoint(OF_FINITE):
            raise UsageError(
                f"{min(counts)} counts elements here, and statistics are of the finite ones. "
                "Write such as `inf > 0`."
            )
        measured, threshold = self._number(left), self._number(right)
        quantity, parameter = self._source(left), self._source(right) if _names_in(right) else ""

        def compare(batch: Batch, gauges: list[Gauge]) -> Array:
            gauges.append(Gauge(parameter, quantity, measured(batch), relation, threshold(batch)))
            return gauges[-1].is_met

        return compare

    def _number(self, node: ast.expr) -> _Number:
        match node:
            case ast.Constant(int(value) | float(value)):
                with contextlib.suppress(OverflowError):
                    number = float(value)
                    return lambda batch: np.full(len(batch.rows), number)
            case ast.Name(name) if name.lower() == _STEP:
                return lambda batch: np.full(len(batch.rows), float(batch.step))
            case ast.Name(name):
                now = self._statistic(name)
                return lambda batch: now(batch.rows)
            case ast.Attribute(ast.Name(owner), name) if owner.lower() == _PREVIOUS:
                before, self.needs_previous = self._statistic(name), True
                return lambda batch: before(batch.previous)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return self._applied(_ARITHMETIC[type(op)], left, right)
            case ast.UnaryOp(op, operand) if type(op) in _ARITHMETIC:
                return self._applied(_ARITHMETIC[type(op)], operand)
            case ast.Call(ast.Name(name), [argument], []) if name.lower() in _FUNCTIONS:
                return self._applied(_FUNCTIONS[name.lower()], argument)
        raise UsageError(
            f"an expression cannot use {self._source(node)}. It compares numbers, fields and "
            f"{_PREVIOUS}.FIELD, and has + - * / // % **, {', '.join(_FUNCTIONS)}, and, or, not. "
            f"{_CHOOSING}."
        )

    def _applied(self, function: Callable[..., Array], *nodes: ast.expr) -> _Number:
        operands = [self._number(node) for node in nodes]
        return lambda batch: function(*[operand(batch) for operand in operands])

    def _statistic(self, name: str) -> Callable[[Array], Array]:
        if (field := _field(name)) not in STATISTICS:
            more = f", each also as {_PREVIOUS}.FIELD, or {_STEP}. {_CHOOSING}"
            raise unknown("field", name, STATISTICS, more)
        self._names.add(field)
        return STATISTICS[field]

    def _source(self, node: ast.expr) -> str:
        return ast.get_source_segment(self._text, node) or ""


def _joined(join: Callable[[Array, Array], Array], parts: list[_Truth]) -> _Truth:
    return lambda batch, gauges: functools.reduce(join, [part(batch, gauges) for part in parts])


def _field(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())


def _names_in(node: ast.expr) -> set[str]:
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    names |= {each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)}
    return set(map(_field, names)) - _FUNCTIONS.keys()


def _depth(tree: ast.AST) -> int:
    level, depth = [tree], 0
    while level:
        level, depth = [child for node in level for child in ast.iter_child_nodes(node)], depth + 1
    return depth
