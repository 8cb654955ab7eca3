"""`why`: from any tensor back to where its value came from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.elements import Element
from tdbg.analysis.origins import culprit, places
from tdbg.analysis.origins.culprit import Chain, Link
from tdbg.analysis.origins.explain import explain
from tdbg.analysis.origins.scene import Offence
from tdbg.analysis.ranks import origin as across_ranks
from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.verdict import Verdict
from tdbg.commands import cells, groups
from tdbg.commands.arguments import PLACE, tensor_names
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.linking import with_links
from tdbg.commands.links import Links
from tdbg.commands.reporting import overview
from tdbg.commands.reporting.harm import harm_parts, place_parts
from tdbg.commands.views import Paragraph, Section, Table, Text, View, ViewPart
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array, computable
from tdbg.model.dumped import DumpedTensor
from tdbg.model.graph import Tensor
from tdbg.model.layout import Index
from tdbg.model.op import Kind
from tdbg.model.summary import Summary

_ELEMENT = re.compile(r"(.+)\[([^\[\]]*)\]", re.DOTALL)
_SUBJECTS: dict[Offence, str] = {
    "zero": "0",
    "negative": "negative value",
    "large": "largest value",
}


@command(
    "why",
    group=groups.RUN,
    arguments=[
        overview.FULL,
        *PLACE,
        Argument(
            "name",
            value="TENSOR[I,J,...]",
            count="optional",
            complete=tensor_names,
            help="a tensor, or one element of it (default: the one that did the harm)",
        ),
    ],
    examples=[
        ("why head.weight.grad", "where its NaN was born, and why"),
        ("why standardize/std_1:0[15, 2, 0]", "where that 0 comes from"),
    ],
)
def why(cursor: Cursor, full: bool, name: str | None) -> View:
    """Walk from a tensor back to the op where its NaN or Inf was born, and explain it.

    Of a finite element it follows a 0, a sign, or a size that is unusual beside the step before,
    as far as an input already had it. Of a finite tensor it takes the largest element. It explains
    the recorded values, whatever the stepper has changed.
    """
    if name is None:
        if cursor.job.verdict is None:
            raise UsageError("this run did no harm, so name a tensor: `lt` lists them.")
        with cursor.looking_at(None):
            return _of_verdict(cursor, cursor.job.verdict, [], full)
    tensor, at = _element(cursor, name)
    if isinstance(tensor, DumpedTensor):
        return _of_dumped(cursor, tensor, at, full)
    if tensor.summary is None or not tensor.summary.count:
        why_not = "was not summarised" if tensor.layout.count else "has no elements"
        raise UsageError(
            f"{tensor.name} ({tensor.layout}) {why_not}, so there is nothing to follow."
        )
    value = None if at is None else computable(np.asarray(cursor.recorded_array(tensor)[at]))
    # Its own replayer, as the walk holds many values at once.
    replayer = Replayer(cursor.part, cursor.part.status, cursor.on_replayed_op)
    cursor.progress.report(f"walking back from {tensor.name}")
    with np.errstate(all="ignore"):
        if tensor.is_nonfinite if value is None else not np.isfinite(value):
            verdict = explain(cursor.part, replayer, None, tensor, at).verdict
            verdict, origin = across_ranks.continued(verdict, cursor.part, cursor.job.parts)
            view = _of_verdict(cursor, verdict, _caveat(cursor, tensor), full)
            return replace(view, data={**view.data, "origin": asdict(origin)})
        start, offence = Element(tensor, at), _offence(tensor.summary, value)
        return _of_finite(
            cursor, culprit.follow(cursor.part, replayer, start, offence), start, offence
        )


def _of_dumped(cursor: Cursor, tensor: Tensor, at: Index | None, full: bool) -> View:
    from tdbg.analysis.dumped import explain as of_dumps
    from tdbg.analysis.dumped.values import DumpedValues

    values = DumpedValues(cursor.part)
    value = None if at is None else computable(np.asarray(values.value(tensor)[at]))
    with np.errstate(all="ignore"):
        if tensor.is_nonfinite if value is None else not np.isfinite(value):
            verdict = of_dumps.explain(cursor.part, None, tensor, at)
            return _of_verdict(cursor, verdict, _caveat(cursor, tensor), full)
        if tensor.summary is None or not tensor.summary.count or not values.is_at_hand(tensor):
            raise UsageError(
                f"the dump shows no NaN or Inf in {tensor.name}, and has no numbers to follow."
            )
        start, offence = Element(tensor, at), _offence(tensor.summary, value)
        return _of_finite(
            cursor, of_dumps.follow(cursor.part, values, start, offence), start, offence
        )


def _offence(summary: Summary, value: Array | None) -> Offence:
    if value is None:
        return "large" if summary.magnitude else "zero"
    return "zero" if value == 0 else "negative" if value.real < 0 else "large"


def _element(cursor: Cursor, name: str) -> Element:
    indexed = _ELEMENT.fullmatch(name)
    if indexed is None or cursor.find_tensor(name) is not None:
        return Element(cursor.tensor(name), None)
    tensor = cursor.tensor(indexed[1])
    shape, words = tensor.layout.shape, indexed[2].replace(",", " ").split()
    if len(words) != len(shape) or not all(re.fullmatch(r"-?\d{1,18}", word) for word in words):
        raise UsageError(f"one element of {tensor.layout} takes {len(shape)} whole numbers.")
    at = tuple(map(int, words))
    if not all(-size <= i < size for i, size in zip(at, shape, strict=True)):
        raise UsageError(f"{wording.index(at)} is outside {tensor.layout}.")
    return Element(tensor, tuple(i % size for i, size in zip(at, shape, strict=True)))


def _caveat(cursor: Cursor, tensor: Tensor) -> list[ViewPart]:
    link = Links(tensor.node.block.step).tensor(tensor.name)
    text: Text = ["The non-finite values in ", link, " look deliberate, as those of a mask are."]
    return [Paragraph(text)] if tensor.deliberate else []


def _of_verdict(cursor: Cursor, verdict: Verdict, caveat: list[ViewPart], full: bool) -> View:
    headline, *rest = harm_parts(verdict, cursor.excerpts, full=full, has_ranks=False)
    parts, step = [headline, *caveat, *rest], verdict.recorded_step
    path = [{"tensor": hop.tensor, "step": hop.step} for hop in verdict.path]
    data = {"origin": asdict(verdict.origin), "path": path, "advice": verdict.advice}
    if step not in cursor.part.kept_steps:
        return View(data, parts)
    tensor = cursor.index_of(step).step.tensors.get(verdict.origin.tensor)
    menu = cursor.links_in(step).menu(tensor.node, tensor) if tensor else []
    return View(data, with_links(cursor, step, parts), menu)


def _of_finite(cursor: Cursor, chain: Chain, start: Element, offence: Offence) -> View:
    tensor, first, subject = start.tensor, chain.links[0], _SUBJECTS[offence]
    if start.at is None:
        where = f", at {wording.index(first.element.at)}" if first.element.at else ""
        text = f"is finite: {cells.content(tensor).text}. This follows its {subject}{where}."
    else:
        text = f"is {_value(first)} at {wording.index(start.at)}, which is finite."
    parts = [Paragraph(f"{tensor.name} {text}"), *_chain_parts(cursor, chain)]
    path = [
        {"tensor": each.tensor.name, "step": each.tensor.node.block.step, "index": each.at}
        for each, _, _ in reversed(chain.links)
    ]
    parts = with_links(cursor, cursor.index.number, parts)
    data = {"origin": None, "path": path, "advice": []}
    return View(data, parts, cursor.links.menu(tensor.node, tensor))


def _chain_parts(cursor: Cursor, chain: Chain) -> Iterator[ViewPart]:
    first, *earlier = chain.links
    if earlier or first.offence != "large":
        found = list(places.of_culprit(cursor.part, chain, "It"))
        yield from [Section("Source", list(place_parts(found, cursor.excerpts)))] * bool(found)
    elif frame := places.made_at(first.element.tensor):
        is_leaf = first.node.kind is Kind.LEAF
        lead = "It was last written here:" if is_leaf else "No input of its op is unusually large:"
        yield Section("Source", [Paragraph(lead), cursor.excerpts.of(frame, "", "warn")])
    if earlier:
        yield Section("Path", [Table([_hop(cursor, link) for link in chain.links[::-1]])])


def _hop(cursor: Cursor, link: Link) -> list[Text]:
    (tensor, at), step = link.element, link.node.block.step
    links = Links(None if step == cursor.index.number else step)
    name: Text = [links.tensor(tensor.name), wording.index(at) if at else ""]
    when = f"step {step}" if step != cursor.index.number else ""
    return [when, name, _value(link), cells.place_link(links, link.node)]


def _value(link: Link) -> str:
    return "" if link.value is None else wording.exact_figure(link.value)
