"""`ir`: ops as readable code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tdbg.analysis.signature import Listed, listed_inputs, listed_outputs, signature
from tdbg.commands import cells, groups
from tdbg.commands.arguments import PHASE, PLACE, scope_names
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.links import Links
from tdbg.commands.suggest import hint
from tdbg.commands.views import Lazy, Lines, Phrase, Text, View, unstyled
from tdbg.errors import UsageError
from tdbg.model.graph import Node


def _targets(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return [*scope_names(cursor, before, word), *cursor.index.nodes_by_name]


@command(
    "ir",
    group=groups.GRAPH,
    arguments=[
        PHASE,
        Argument("-t", "--traceback", help="add the call stack, as the attribute op_callstack"),
        *PLACE,
        Argument(
            "name",
            value="SCOPE|NODE",
            count="optional",
            complete=_targets,
            help="a module with all that is in it, or one node (default: the whole step)",
        ),
    ],
    examples=[
        ("ir -p forward", "the forward pass"),
        ("ir head", "the module `head`, and its backward"),
    ],
)
def readable_ir(cursor: Cursor, phase: str | None, traceback: bool, name: str | None) -> View:
    """Show the step, a module or one op as readable code.

    Each line is `{Out=['y']} = op(inputs={X=['x']}, attr = value, ...)`. The slots have the
    framework's names for the op's parameters, and the attributes are sorted.
    """
    nodes, links = chosen_nodes(cursor, name), cursor.links
    if phase is not None:
        nodes = [node for node in nodes if node.phase == phase]
    rows = Lazy(nodes, lambda node: code(links, node, with_stack=traceback))
    menu = links.menu(nodes[0]) if len(nodes) == 1 else []
    return View(
        {"step": cursor.index.number, "lines": Lazy(rows, unstyled)},
        [Lines(rows or ["There are no such ops."])],
        menu,
    )


def code(links: Links, node: Node, *, with_stack: bool = False) -> Text:
    attributes = signature(node).attributes
    if with_stack:
        frames = reversed(node.site.stack or node.site.related)
        attributes["op_callstack"] = [f"{f.file}:{f.line} in {f.function}" for f in frames]
    line: list[str | Phrase] = []
    if outputs := listed_outputs(node):
        line += ["{", *_slots(links, outputs), "} = "]
    line += [links.node(node.name, "strong")._replace(text=node.op), "(inputs={"]
    line += _slots(links, listed_inputs(node))
    settings = ", ".join(f"{key} = {value_text(attributes[key])}" for key in sorted(attributes))
    return [*line, f"}}, {settings})"]


def value_text(value: Any) -> str:
    """A string has quotes only within a list."""
    return value if isinstance(value, str) else repr(value)


def _slots(links: Links, slots: dict[str, list[Listed]]) -> Iterator[str | Phrase]:
    for at, (slot, items) in enumerate(slots.items()):
        yield f"{', ' * bool(at)}{slot}="
        yield from _names(links, items)


def _names(links: Links, items: Sequence[Listed]) -> Iterator[str | Phrase]:
    yield "["
    for at, (name, tensor) in enumerate(items):
        yield ", " * bool(at)
        quoted = repr(name)
        if tensor is None:
            yield quoted
        else:
            yield from (quoted[0], cells.tensor_link(links, tensor)._replace(text=quoted[1:-1]))
            yield quoted[-1]
    yield "]"


def chosen_nodes(cursor: Cursor, name: str | None) -> list[Node]:
    index = cursor.index
    if name is None:
        return index.nodes
    if name in index.scopes:
        inner = {scope for scope in index.scopes if f"{scope}.".startswith(f"{name}.")}
        return [node for node in index.nodes if node.site.scope in inner]
    if name in index.nodes_by_name or cursor.find_tensor(name) is not None:
        return [cursor.node(name)]
    near = hint(name, [*index.scopes, *index.nodes_by_name], "`tree` lists the modules.")
    raise UsageError(f"step {index.number} has no module or node {name!r}.{near}")
