"""What commands add for tensors that tfdbg's debug ops watched."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tdbg.analysis import wording
from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.views import Paragraph, Phrase, Table, Text, ViewPart
from tdbg.errors import UsageError
from tdbg.model.dumped import DumpedStep
from tdbg.model.dumps import IDENTITY, Dump
from tdbg.model.graph import Tensor
from tdbg.model.summary import Health

_MOST_ROWS = 20


def repeats(cursor: Cursor, tensor: Tensor) -> list[Tensor]:
    """The tensor each time that its node ran in the step, as in a loop."""
    step = cursor.index_of(tensor.node.block.step).step
    return [*(step.repeats(tensor) if isinstance(step, DumpedStep) else ())] or [tensor]


def numbered(cursor: Cursor, tensor: Tensor, number: int, debug_op: str = IDENTITY) -> Tensor:
    """A debug op that was muted at times has fewer dumps than the tensor."""
    found = repeats(cursor, tensor)
    if debug_op != IDENTITY:
        found = [each for each in found if of_op(cursor, each, debug_op)] or found
    if number >= len(found):
        raise UsageError(
            f"{found[0].name} was dumped {len(found):,} times in step {cursor.index.number}, "
            f"so the last is number {len(found) - 1}."
        )
    return found[number]


def of_op(cursor: Cursor, tensor: Tensor, debug_op: str) -> Dump | None:
    return next((d for d in cursor.part.dumps_of(tensor) if d.key.debug_op == debug_op), None)


def position_note(cursor: Cursor, tensor: Tensor) -> Iterator[ViewPart]:
    found = repeats(cursor, tensor)
    if found[1:] and tensor in found:
        at, links = found.index(tensor), cursor.links
        text: list[str | Phrase] = [f"Dump {at} of {len(found):,}, from 0."]
        for word, other in (("previous", at - 1), ("next", at + 1), ("last", len(found) - 1)):
            if 0 <= other < len(found) and other != at:
                text += [
                    "  ",
                    Phrase(word, "", links.command("pt", "-n", other, target=found[0].name)),
                ]
        yield Paragraph(text)


def table(cursor: Cursor, tensor: Tensor) -> Iterator[ViewPart]:
    """Each dump, with the time since the first of them."""
    listed = _all(cursor, tensor)
    rows: list[list[Text]] = [
        [
            Phrase(f"[{number}]", "", cursor.links.command("pt", target=each.name)),
            dump.key.debug_op,
            Phrase(f"+{(dump.key.time - listed[0][2].key.time) / 1000:,.3f} ms", "faint"),
            cells.size(dump.size),
            cells.content(each) if dump.key.debug_op == IDENTITY else "",
        ]
        for number, each, dump in listed[:_MOST_ROWS]
    ]
    if more := len(listed) - len(rows):
        rows.append([f"... {more:,} more"])
    yield from [Table(rows)] * bool(rows)


def counts(health: Health) -> str:
    kinds = {"NaN": health.nan, "-Inf": health.neg_inf, "+Inf": health.pos_inf}
    kinds |= {"negative": health.negative, "zero": health.zero, "positive": health.positive}
    listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    return listed if health.negative is not None and listed else wording.health(health)


def data(cursor: Cursor, tensor: Tensor) -> dict[str, Any]:
    """Nothing for a tensor that no debug op watched."""
    listed = [
        {"number": n, "debug_op": dump.key.debug_op, "time": dump.key.time, "bytes": dump.size}
        for n, _, dump in _all(cursor, tensor)
    ]
    return {"debug_ops": listed} if listed else {}


def _all(cursor: Cursor, tensor: Tensor) -> list[tuple[int, Tensor, Dump]]:
    found = enumerate(repeats(cursor, tensor))
    return [(number, each, dump) for number, each in found for dump in cursor.part.dumps_of(each)]
