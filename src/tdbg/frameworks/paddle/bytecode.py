"""Fits the recording to SOT, the compiler of bytecode behind the default `to_static`."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

import paddle

import tdbg
from tdbg import imported
from tdbg.capture.hooks import Hooks
from tdbg.frameworks.paddle import internals

COMPILER = "paddle.jit.sot"
_GENERATOR = "opcode_translator.executor.pycode_generator"
_LINE_ONLY, _MOST_UNITS = 0b1110_1000, 8  # of an entry in Python's table of locations
_KINDS_OF_STATEMENT = "api", "method", "layer", "AST"


def install(
    hooks: Hooks,
    lock: Any,
    lifted: Callable[[], contextlib.AbstractContextManager[None]],
    around_graph: Callable[..., Any],
) -> None:
    """`lock` is held while tdbg works, and within `lifted` Paddle is as it was."""
    unchanged = _part("opcode_translator.custom_code").CustomCode(None, True)

    def translate(callback: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if lock._is_owned():  # The frame is of a library that tdbg has called.
            return unchanged
        with lifted():
            return callback(*args, **kwargs)

    internals.core.eval_frame_skip_file_prefix((os.path.dirname(tdbg.__file__) + os.sep,))
    # Harm may end the recording within a compiled function, and its report must not be compiled.
    hooks.on_removal(lambda: internals.core.set_eval_frame(None))
    hooks.wrap(_part("translate"), "eval_frame_callback", translate)
    hooks.wrap(_part("symbolic.compile_cache").FallbackWrapper, "__call__", around_graph)
    hooks.wrap(_part("symbolic.statement_ir").Statement, "__init__", _note_lines)
    if sys.version_info >= (3, 11):
        hooks.wrap(_part(_GENERATOR), "assemble", _mend_lines)
    for kind in _KINDS_OF_STATEMENT:
        hooks.wrap(_part("symbolic.interpreter").Interpreter, kind, _give_lines)


def _part(name: str) -> Any:
    return sys.modules[f"{COMPILER}.{name}"]


def _note_lines(construct: Callable[..., None], statement: Any, *args: Any, **kwargs: Any) -> None:
    """Paddle notes a statement's line only for its verbose log, and then only the innermost."""
    construct(statement, *args, **kwargs)
    with contextlib.suppress(AttributeError):  # Its ops then have the line of the call.
        executors = _part("opcode_translator.executor.opcode_executor").OpcodeExecutorBase
        stack = []
        for each in executors.call_stack:  # Paddle insists on two lines for a frame.
            # Its own current line is stale after a jump into the middle of another.
            lines = [done.starts_line for done in each._instructions[: each.vframe.lasti]]
            path, line = each.vframe.code.co_filename, next(filter(None, reversed(lines)), 0)
            stack.append(f'  File "{path}", line {line}, in {each.vframe.code.co_name}')
            stack.append(f"    {imported.line(path, line).strip()}")
        statement.stmt_stack = stack


def _give_lines(run: Callable[..., Any], interpreter: Any, statement: Any, inputs: Any) -> Any:
    """Weights are put before all ops as they are met, so new ops cannot be told by position."""
    block = paddle.static.default_main_program().global_block()
    last = [op.id() for op in block.ops[-1:]]
    result = run(interpreter, statement, inputs)
    for op in reversed(block.ops):
        if op.id() in last:
            break
        op.callstack = statement.stmt_stack
    return result


def _mend_lines(assemble: Callable[..., Any], instructions: Any, first_line: int) -> Any:
    """In the code that goes on after a graph, Paddle's table of lines is shifted, and drifts."""
    code, _ = assemble(instructions, first_line)
    size_of, table, line = _part(_GENERATOR).get_instruction_size, bytearray(), first_line
    for instruction in instructions:
        step, units = (instruction.starts_line or line) - line, size_of(instruction) // 2
        line += step
        for done in range(0, units, _MOST_UNITS):
            table.append(_LINE_ONLY | (min(units - done, _MOST_UNITS) - 1))
            table += _signed(0 if done else step)
    return code, bytes(table)


def _signed(number: int) -> bytes:
    rest, digits = abs(number) << 1 | (number < 0), []
    while rest >= 64:
        digits.append(64 | rest & 63)
        rest >>= 6
    return bytes([*digits, rest])
