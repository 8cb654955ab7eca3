"""The names that the program's own source gives to a tensor."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator, Mapping

from tdbg.analysis.origins import places
from tdbg.analysis.repro.cut import base_of
from tdbg.model.graph import Node, Tensor
from tdbg.model.location import Frame, SourceFile, Stack, user_frame
from tdbg.model.op import Kind, Stage

_RUN_OPS = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.AugAssign)
_NAMESPACES = ("self", "torch", "F", "nn", "functional", "linalg", "special", "fft")
_Expressions = dict[tuple[int | None, int | None], list[tuple[ast.expr | ast.stmt, ast.AST]]]


def telling_frame(node: Node) -> Frame | None:
    """The line that spells the op out. In a library's model or optimizer, that is its own."""
    return places.library_frame(node) or node.location


class Variables:
    def __init__(self, sources: Mapping[str, SourceFile]) -> None:
        self._sources = sources
        self._files: dict[str, _Expressions] = {}

    def assigned(self, tensor: Tensor) -> str | None:
        """The variable that it was assigned to, also by way of `return`."""
        node = tensor.node
        stack = _stack(node)
        if tensor.slot and any(source.buffer == tensor.buffer for source in node.inputs[1:]):
            return None  # The op wrote it on the side.
        for depth, frame in enumerate(stack):
            if depth and not frame.is_user:
                continue
            if (found := self._expression(frame)) is None or not _is_last(node, stack[depth:]):
                return None
            expression, parent = found
            if isinstance(expression, ast.AugAssign):
                return _name(expression.target)
            if isinstance(parent, ast.Assign) and parent.value is expression:
                return _target(parent.targets[0], tensor)
            if not isinstance(parent, ast.Return):
                return None
        return None

    def indexed(self, tensor: Tensor) -> str | None:
        """Such as "labels", for what `labels[rows]` gave."""
        expression = self._innermost(tensor.node)
        return _name(expression) if isinstance(expression, ast.Subscript) else None

    def passed(self, tensor: Tensor, user: Node) -> str | None:
        """The variable in which `user` got it, where the source leaves no doubt of that."""
        expression = self._innermost(user)
        if expression is None or _stack(tensor.node) == _stack(user):
            return None
        operands = list(_operands(expression))
        if _spells(expression, user):
            pairs = zip(operands, user.operands(), strict=False)
            return next((_name(x) for x, (_, value) in pairs if value is tensor), None)
        operands = [x for x in operands if not isinstance(x, ast.Constant | ast.UnaryOp)]
        inputs = [source for source in user.inputs if not base_of(source).own_name]
        return _name(operands[0]) if len(operands) == 1 and inputs == [tensor] else None

    def _innermost(self, node: Node) -> ast.AST | None:
        stack = _stack(node)
        found = self._expression(stack[0]) if stack else None
        return found[0] if found else None

    def _expression(self, frame: Frame) -> tuple[ast.expr | ast.stmt, ast.AST] | None:
        if frame.file not in self._files:
            source = self._sources.get(frame.file)
            self._files[frame.file] = _expressions(source.lines if source else [])
        found = self._files[frame.file].get((frame.end_line, frame.end_column), [])
        # Of a method call over several lines, Python gives the start of the method's name.
        exact = (pair for pair in found if pair[0].col_offset == frame.column)
        return next(exact, found[-1] if found else None)


def _stack(node: Node) -> Stack:
    stack, frame = node.site.stack, telling_frame(node)
    if node.kind is Kind.LEAF or (node.stage is Stage.BACKWARD and not user_frame(stack)):
        return ()
    return stack[stack.index(frame) :] if frame in stack else ()


def _expressions(lines: list[str]) -> _Expressions:
    """Each expression that can run an op, with its parent, by where it ends."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse("\n".join(line.rstrip("\n") for line in lines))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    found: _Expressions = {}
    for parent in ast.walk(tree):
        for child in ast.iter_child_nodes(parent):
            if isinstance(child, _RUN_OPS):
                end = child.end_lineno, child.end_col_offset
                found.setdefault(end, []).append((child, parent))
    return found


def _is_last(node: Node, calls: Stack) -> bool:
    """Whether the innermost of these calls ran no op after this one."""
    nodes = node.block.nodes
    later = (nodes[at] for at in range(node.position + 1, len(nodes)))
    ops = (n for n in later if n.kind in (Kind.COMPUTE, Kind.VIEW) and n.meaning != "detach")
    following = next(ops, None)
    return following is None or following.site.stack[-len(calls) :] != calls


def _target(target: ast.expr, tensor: Tensor) -> str | None:
    if isinstance(target, ast.Tuple) and len(target.elts) == len(tensor.node.outputs):
        return _name(target.elts[tensor.slot])
    return _name(target)


def _spells(expression: ast.AST, node: Node) -> bool:
    """Whether the expression is this very op, with its operands in the op's order."""
    if isinstance(expression, ast.Call):
        return (
            isinstance(expression.func, ast.Attribute)
            and expression.func.attr.strip("_") == node.op
        )
    if isinstance(expression, ast.BinOp | ast.Compare):
        return len(node.inputs) == 2 or node.meaning in ("div", "sub")
    return isinstance(expression, ast.Subscript) and node.meaning == "index"


def _operands(expression: ast.AST) -> Iterator[ast.expr]:
    if isinstance(expression, ast.BinOp):
        yield from (expression.left, expression.right)
    elif isinstance(expression, ast.Compare):
        yield from (expression.left, *expression.comparators)
    elif isinstance(expression, ast.UnaryOp):
        yield expression.operand
    elif isinstance(expression, ast.Subscript):
        yield expression.value
    elif isinstance(expression, ast.Call):
        method = expression.func
        if isinstance(method, ast.Attribute) and not _is_namespace(method.value):
            yield method.value
        yield from expression.args


def _is_namespace(expression: ast.expr) -> bool:
    if isinstance(expression, ast.Attribute):
        return expression.attr in _NAMESPACES
    return isinstance(expression, ast.Name) and expression.id in _NAMESPACES


def _name(expression: ast.expr) -> str | None:
    if isinstance(expression, ast.Subscript):
        key = expression.slice.value if isinstance(expression.slice, ast.Constant) else None
        return key if isinstance(key, str) else _name(expression.value)
    if isinstance(expression, ast.Attribute):
        return None if expression.attr in ("T", "mT", "data") else expression.attr
    return expression.id if isinstance(expression, ast.Name) and expression.id != "_" else None
