"""Where two stacks stand to each other in the program's loops, read from its bytecode."""

from __future__ import annotations

import dis
import enum
import functools
from collections.abc import Callable
from types import CodeType

from tdbg.capture.stacks import Instructions
from tdbg.model.location import Frame, Stack

_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_MOST_ORDERS = 10_000
_GONE = compile("", "", "exec")  # stands for code that has been freed, and so runs no loop


class Order(enum.Enum):
    """How the program got from an earlier stack to the present one."""

    WRAPPED = enum.auto()  # it went round a loop
    SAME_TURN = enum.auto()  # it went on within a loop that holds both
    OTHER_LOOP = enum.auto()  # it went on, into a loop that does not hold the earlier one
    STRAIGHT_ON = enum.auto()  # it went on, and is in no loop


@functools.lru_cache(maxsize=1024)
def _loops(code: CodeType) -> list[range]:
    ends: dict[int, int] = {}
    for instruction in dis.get_instructions(code):
        if instruction.opcode in _JUMPS and instruction.argval <= instruction.offset:
            ends[instruction.argval] = instruction.offset
    return [range(start, end + 1) for start, end in sorted(ends.items())]


@functools.lru_cache(maxsize=64)
def _has_loop(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return bool(_loops(code)) or any(map(_has_loop, inner))


class Loops:
    def __init__(self, instructions: Instructions) -> None:
        self._instructions = instructions
        self._orders: dict[tuple[int, int], tuple[Order, Stack, Stack]] = {}

    def order(self, earlier: Stack, present: Stack) -> Order:
        key = id(earlier), id(present)
        if key not in self._orders:
            if len(self._orders) > _MOST_ORDERS:
                self._orders.clear()
            self._orders[key] = self._order(earlier, present), earlier, present
        return self._orders[key][0]

    def training_loop(self, stack: Stack, setup: Stack) -> Callable[[Stack], bool] | None:
        """A test for being in the loop around `stack`: the user's outermost, else a library's.

        A loop that also holds `setup`, such as one over seeds or folds, does not count.
        """
        users = [frame for frame in reversed(stack) if frame.is_user]
        for frame in users + [frame for frame in stack if not frame.is_user]:
            for loop in self._around(frame):
                holds = functools.partial(self._holds, self._instruction(frame)[0], loop)
                if not holds(setup):
                    return holds
        return None

    def has_any(self, frame: Frame) -> bool:
        """Whether the frame's code, or any that it defines, has a loop."""
        return _has_loop(self._instruction(frame)[0])

    def _instruction(self, frame: Frame) -> tuple[CodeType, int]:
        code, offset = self._instructions.get(frame, (None, 0))
        return (code and code()) or _GONE, offset

    def _holds(self, code: CodeType, loop: range, stack: Stack) -> bool:
        return any(its is code and at in loop for its, at in map(self._instruction, stack))

    def _around(self, frame: Frame) -> list[range]:
        """The loops of the frame's function that it is in, outermost first."""
        code, offset = self._instruction(frame)
        return [loop for loop in _loops(code) if offset in loop]

    def _order(self, earlier: Stack, present: Stack) -> Order:
        shares_loop = False
        # The loop of a test runner or a notebook, around the user's own, is not that of training.
        has_own_loop = any(frame.is_user and self._around(frame) for frame in earlier)
        for then, now in zip(reversed(earlier), reversed(present), strict=False):
            if then == now:
                shares_loop = shares_loop or bool(
                    (now.is_user or not has_own_loop) and self._around(now)
                )
                continue
            (old_code, old_offset), (code, offset) = map(self._instruction, (then, now))
            if code is old_code:
                if offset < old_offset:
                    return Order.WRAPPED
                shares_loop = shares_loop or any(offset in loop for loop in self._around(then))
            break
        if shares_loop:
            return Order.SAME_TURN
        in_loop = any(self._around(frame) for frame in present if frame.is_user)
        return Order.OTHER_LOOP if in_loop else Order.STRAIGHT_ON
