"""Whether a program may throw away what a call gave it. Only its source tells that in time."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from tdbg import imported
from tdbg.model.location import Frame, Stack

_TEST = re.compile(r"^[^#]*\bis_?(finite|nan|inf)\b")
_LINES_AFTER = 6


def is_tested_afterwards(stack: Stack) -> bool:
    return any(
        _TEST.search(imported.line(frame.file, line))
        for frame in stack
        if frame.is_user
        for line in range(frame.end_line + 1, frame.end_line + 1 + _LINES_AFTER)
    )


def replaces_its_arguments(stack: Stack) -> bool:
    """As in `params, loss = step(params, batch)`, after which the old ones are gone."""
    return any(_assigns_what_it_reads(frame) for frame in stack if frame.is_user)


def _assigns_what_it_reads(frame: Frame) -> bool:
    for node in ast.walk(_parsed(frame.file)):
        if isinstance(node, ast.Assign) and node.lineno <= frame.line <= (node.end_lineno or 0):
            targets = (each for target in node.targets for each in ast.walk(target))
            return not _names(targets, ast.Store).isdisjoint(_names(ast.walk(node.value), ast.Load))
    return False


def _names(nodes: Iterable[ast.AST], use: type) -> set[str]:
    named = (node for node in nodes if isinstance(node, ast.Name | ast.Attribute | ast.Subscript))
    return {ast.unparse(node) for node in named if isinstance(node.ctx, use)}


def _parsed(path: str) -> ast.Module:
    try:
        return ast.parse("".join(imported.lines(path)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])
