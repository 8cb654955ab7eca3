"""`ni`: one node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tdbg.analysis import wording
from tdbg.analysis.origins import places
from tdbg.analysis.signature import signature
from tdbg.commands import cells, groups
from tdbg.commands.arguments import NODE, PLACE
from tdbg.commands.browsing import dumps as dumped
from tdbg.commands.browsing import ir
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.linking import with_links
from tdbg.commands.views import (
    Definitions,
    Lines,
    Paragraph,
    Phrase,
    Section,
    Style,
    Table,
    Text,
    View,
    ViewPart,
    unstyled,
)
from tdbg.model.dumped import DumpedNode, DumpedTensor
from tdbg.model.graph import Node, Tensor
from tdbg.model.location import Stack
from tdbg.model.op import Kind
from tdbg.model.summary import Health

_MOST_ROWS = 40
_KINDS = {
    Kind.VIEW: "a view",
    Kind.LEAF: "from before the step, or from outside",
    Kind.REREAD: "memory that was written through other views of it",
    Kind.OPAQUE: "code that tdbg cannot see into",
    Kind.ALLOCATE: "memory that nothing has written yet",
}


@command(
    "ni",
    "node_info",
    group=groups.GRAPH,
    arguments=[
        Argument("-a", "--attributes", help="add the op's arguments that are not tensors"),
        Argument("-d", "--dumps", help="add its outputs' statistics, and whether values are kept"),
        Argument("-t", "--traceback", help="add the whole call stack"),
        *PLACE,
        NODE,
    ],
    examples=[("ni -a -d -t standardize/div_1", "all about that node")],
)
def node_info(cursor: Cursor, attributes: bool, dumps: bool, traceback: bool, name: str) -> View:
    """Show a node: its op, line, inputs, outputs and recipients."""
    node, links = cursor.node(name), cursor.links
    parts: list[ViewPart] = [
        cells.heading(node.name, Phrase(f"  {_nature(node)}", "faint")),
        *_source(cursor, node),
        Section("Op", [Paragraph(ir.code(links, node), is_code=True)]),
        *_relatives(cursor, node),
    ]
    if attributes:
        rows = [(key, ir.value_text(v)) for key, v in sorted(signature(node).attributes.items())]
        table = Table([[key, f"= {text}"] for key, text in rows]) if rows else Paragraph("none")
        parts.append(Section("Attrs", [table]))
    if dumps:
        kept = [line for tensor in node.outputs[:_MOST_ROWS] for line in _dump(cursor, tensor)]
        parts.append(Section("Dumps", kept or [Paragraph("none")]))
    if traceback:
        parts.append(_stack(cursor, node))
    return View(_data(cursor, node), parts, links.menu(node, cursor.find_tensor(name)))


def _nature(node: Node) -> str:
    devices = dict.fromkeys(tensor.layout.device for tensor in node.outputs or node.inputs)
    if isinstance(node, DumpedNode) and node.device:
        devices = {node.device: None}
    what = _KINDS.get(node.kind) if node.kind is not Kind.COMPUTE else node.site.target
    return ", ".join(filter(None, [what, node.phase, f"step {node.block.step}", *devices]))


def _source(cursor: Cursor, node: Node) -> list[ViewPart]:
    if (frame := node.location) is None:
        return []
    label = (
        "first used here" if node.kind is Kind.LEAF else "differentiates this" * bool(node.forward)
    )
    parts: list[ViewPart] = [cursor.excerpts.of(frame, label, "warn", context=1)]
    if node.kind is Kind.LEAF and (written := places.made_at(node.outputs[0])):
        parts.append(cursor.excerpts.of(written, "last written here", "warn"))
    if inner := places.library_frame(node):
        parts.append(Section("Inside", [cursor.excerpts.of(inner, "", "warn")]))
    return with_links(cursor, cursor.index.number, parts)


def _relatives(cursor: Cursor, node: Node) -> Iterator[ViewPart]:
    index, links = cursor.index, cursor.links

    def tensors(title: str, listed: Sequence[tuple[str, Tensor]], more: str) -> Section:
        rows: list[list[Text]] = [
            [Phrase(slot, "faint"), *cells.tensor_row(links, t)] for slot, t in listed[:_MOST_ROWS]
        ]
        return cells.cut_table(title, rows, len(listed), more)

    def nodes(title: str, listed: Sequence[Node], more: str) -> Section:
        shown = listed[:_MOST_ROWS]
        rows = [[cells.node_link(links, n), cells.place_link(links, n)] for n in shown]
        return cells.cut_table(title, rows, len(listed), more)

    inputs = [(slot, t) for slot, listed in signature(node).slots.items() for t in listed if t]
    yield tensors("Inputs", inputs, links.command("li", target=node.name))
    yield tensors("Outputs", [("", t) for t in node.outputs], links.command("ir", target=node.name))
    yield nodes("Used by", index.recipients(node), links.command("lo", target=node.name))
    if controls := index.controls(node):
        yield nodes("After", controls, links.command("li", "-c", target=node.name))
    if controlled := index.controlled(node):
        yield nodes("Before", controlled, links.command("lo", "-c", target=node.name))
    if node.forward is not None:
        yield nodes("Forward", [node.forward], "")
    if gradients := index.gradients(node):
        yield nodes("Backward", gradients, links.command("lo", "-c", target=node.name))


def _dump(cursor: Cursor, tensor: Tensor) -> Iterator[ViewPart]:
    is_dumped = isinstance(tensor, DumpedTensor)
    size = cells.extent(tensor.layout) if is_dumped else cells.size(tensor.layout.nbytes)
    about = ", ".join(filter(None, [size, cursor.values.source(tensor)]))
    yield Paragraph([cells.tensor_link(cursor.links, tensor), f"  {about}"])
    yield from dumped.table(cursor, tensor)
    if tensor.summary is None and tensor.health is not None:
        yield Definitions([("counts", dumped.counts(tensor.health))])
    if (summary := tensor.summary) is not None:
        moments = {"min": summary.min, "max": summary.max, "mean": summary.mean}
        moments["std"] = summary.variance**0.5
        rows = [("counts", dumped.counts(Health.of(summary)) if summary.count else "empty")]
        if summary.count > summary.nonfinite:
            rows += [("finite", ", ".join(f"{k} {wording.figure(v)}" for k, v in moments.items()))]
        yield Definitions(rows)


def _stack(cursor: Cursor, node: Node) -> Section:
    parts: list[ViewPart] = [_calls(cursor, node.site.stack)] if node.site.stack else []
    if node.site.related:
        whose = "its last write" if node.kind is Kind.LEAF else "its forward op"
        parts += [cells.heading(f"Of {whose}:"), _calls(cursor, node.site.related)]
    return Section("Stack", parts or [Paragraph("none was recorded")])


def _calls(cursor: Cursor, stack: Stack) -> Lines:
    """The outermost first. A library's frames are faint, and their code is a click away."""
    rows: list[Text] = []
    excerpts = cursor.excerpts
    for frame in reversed(stack):
        style: Style = "" if frame.is_user else "faint"
        place = f"{excerpts.path(frame.file)}:{frame.line}"
        link = cursor.links.line(place, frame.file, frame.line, style)
        rows.append([link, Phrase(f" in {frame.function}", "faint")])
        if (frame.is_user or frame is stack[0]) and (code := excerpts.code(frame)):
            rows.append(Phrase(f"    {code}", style))
    return Lines(rows)


def _data(cursor: Cursor, node: Node) -> dict[str, Any]:
    frame = node.location
    return {
        "name": node.name,
        "op": node.op,
        "step": node.block.step,
        "phase": node.phase,
        "scope": node.site.scope,
        "inputs": [tensor.name for tensor in node.inputs],
        "outputs": [tensor.name for tensor in node.outputs],
        "recipients": [taker.name for taker in cursor.index.recipients(node)],
        **_of_dumped(cursor, node),
        "file": frame and frame.file,
        "line": frame and frame.line,
        "ir": unstyled(ir.code(cursor.links, node)),
        "attributes": signature(node).attributes,
        "dumps": [
            {
                "name": t.name,
                "availability": cursor.values.source(t),
                "summary": cells.known_data(t.summary, t.health),
                **dumped.data(cursor, t),
            }
            for t in node.outputs
        ],
        "traceback": _frames(node.site.stack),
        "forward": node.forward and node.forward.name,
        "forward_traceback": _frames(node.site.related if node.kind is not Kind.LEAF else ()),
    }


def _of_dumped(cursor: Cursor, node: Node) -> dict[str, Any]:
    if not isinstance(node, DumpedNode):
        return {}
    return {
        "device": node.device or next((t.layout.device for t in node.outputs), ""),
        "control_inputs": [other.name for other in node.controls],
        "control_recipients": [other.name for other in cursor.index.controlled(node)],
    }


def _frames(stack: Stack) -> list[dict[str, Any]]:
    return [{"file": f.file, "line": f.line, "function": f.function} for f in reversed(stack)]
