"""`pf`: what was fed to a step."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tdbg.analysis.index import StepIndex
from tdbg.commands import cells, groups, words
from tdbg.commands.arguments import PLACE
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.values import printing
from tdbg.commands.values.options import DISPLAY, Options
from tdbg.commands.views import Column, Paragraph, Phrase, Text, View, ViewPart
from tdbg.errors import UsageError
from tdbg.model.dumped import DumpedStep, known_shape
from tdbg.model.graph import Tensor
from tdbg.model.op import Kind, Stage


def _feed_names(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return (tensor.name for tensor in _fed(cursor.index))


@command(
    "pf",
    "print_feed",
    group=groups.TENSORS,
    arguments=[
        Argument(
            "name",
            value="FEED[SLICE]",
            count="optional",
            complete=_feed_names,
            help="a feed or a view of one, with an optional slice (default: list them)",
        ),
        *DISPLAY,
        *PLACE,
    ],
    examples=[
        ("pf", "list the feeds"),
        ("pf slice_1:0[:, 2] -s", "the third sensor's readings in this batch"),
    ],
)
def print_feed(cursor: Cursor, name: str | None, **options: Any) -> View:
    """List what was fed to the step, or print one of those tensors as `pt` does.

    A feed is what the forward pass took from outside or from before the step, weights aside. A view
    of a feed counts as one, such as a batch that is sliced from a data set.
    """
    fed = _fed(cursor.index)
    if name is None:
        if any(options.values()):
            raise UsageError("these options need a feed's name. `pf` alone lists them.")
        return _list(cursor, fed)
    tensor, slice_text = printing.find(cursor, name)
    if tensor not in fed:
        raise UsageError(
            f"{tensor.name} was not fed to step {cursor.index.number}. "
            f"`pt {words.quote(name)}` prints it, and `pf` lists the feeds."
        )
    return printing.tensor_view(cursor, "pf", tensor, slice_text, Options(**options))


def _fed(index: StepIndex) -> dict[Tensor, Tensor]:
    """The feeds and their views in order, each with its feed."""
    if isinstance(index.step, DumpedStep):
        return {feed: feed for feed in index.feeds}
    feeds, found = set(index.feeds), {}
    for tensor in index.tensors:
        node = tensor.node
        if tensor in feeds:
            found[tensor] = tensor
        elif node.kind is Kind.VIEW and node.inputs and node.inputs[0] in found:
            found[tensor] = found[node.inputs[0]]
    return found


def _list(cursor: Cursor, fed: dict[Tensor, Tensor]) -> View:
    step = cursor.index.number
    # The backward pass takes views as well, which tell nothing about the batch.
    listed = {t: feed for t, feed in fed.items() if t is feed or t.node.stage <= Stage.FORWARD}
    count = sum(tensor is feed for tensor, feed in listed.items())
    views = f", and {cells.counted(len(listed) - count, 'view')}" * (len(listed) > count)
    heading = Phrase(f"{cells.counted(count, 'feed')} in step {step}{views}", "strong")
    parts: list[ViewPart] = [Paragraph(heading)]
    if rows := [_row(cursor, tensor, feed) for tensor, feed in listed.items()]:
        columns = [
            Column("feed", 0, narrowest=24),
            Column("dtype", 0, rank=2),
            Column("shape", 0, narrowest=16),
            Column("values", 0, rank=1),
            Column("view of" if views else "", 0, rank=3),
        ]
        parts.append(cells.listing(columns, rows))
    feeds = [
        {
            "name": tensor.name,
            "dtype": tensor.layout.dtype or None,
            "shape": known_shape(tensor.layout),
            "view_of": None if tensor is feed else feed.name,
            "summary": cells.known_data(tensor.summary, tensor.health),
        }
        for tensor, feed in listed.items()
    ]
    return View({"step": step, "feeds": feeds}, parts)


def _row(cursor: Cursor, tensor: Tensor, feed: Tensor) -> list[Text]:
    def link(to: Tensor) -> Phrase:
        return Phrase(to.name, cells.tone(to), cursor.links.command("pf", target=to.name))

    shape, source = cells.shape(tensor.layout), "" if tensor is feed else link(feed)
    return [link(tensor), tensor.layout.dtype, shape, cells.content(tensor), source]
