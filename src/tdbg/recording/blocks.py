"""Blocks of ops, to and from the sections of a segment."""

from __future__ import annotations

import functools
import json
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tdbg.model.columns import Columns
from tdbg.model.graph import Block, Node, Note, Ref, Tensor
from tdbg.model.layout import Layout
from tdbg.model.location import Frame, Stack
from tdbg.model.op import Kind, Site, Stage, Trait
from tdbg.model.summary import ROW, Summary
from tdbg.recording import repeats, segment
from tdbg.recording.segment import deflate, dump_json, inflate

_HEADER_BYTES_PER_BLOCK = 150
_LAYOUTS, _REVISIONS, _TIMES = 2, 5, 6  # among the sections


class Packed(NamedTuple):
    """An encoded block. Steps repeat, so most of its sections equal those of its neighbours."""

    serial: int
    step: int
    nodes: int
    # Sites, wiring, layouts, arguments, facts, revisions, perhaps times, and summaries.
    sections: Sequence[bytes | memoryview]

    @property
    def size(self) -> int:
        return sum(map(len, self.sections))

    @property
    def times(self) -> bytes | memoryview:
        return self.sections[_TIMES] if len(self.sections) > _TIMES + 1 else b""


def pack(block: Columns) -> Packed:
    wiring = [
        block.stages, block.input_counts, block.output_counts, block.forwards,
        block.buffers, block.inputs,
    ]  # fmt: skip
    facts = {
        "named": (list(block.named), list(block.named.values())),  # Their order counts.
        "losses": block.losses,
        "batches": block.batches,
        "notes": block.notes,
        "deliberate": block.deliberate,
        "earlier": list(block.earlier.items()),
    }
    arguments, revisions = _pack_arguments(block.arguments)
    sections = [
        _pack_sites(block.sites),
        _pack_wiring(wiring),
        _pack_layouts(block.layouts),
        arguments,
        _pack_facts(facts),
        revisions,
        block.times,
        block.rows,
    ]
    return Packed(block.serial, block.step, len(block.sites), sections)


def _numbering(table: dict[Any, int], items: Any) -> list[int]:
    return [table.setdefault(item, len(table)) for item in items]


def _pack_arguments(column: list[Any]) -> tuple[bytes, bytes]:
    """Those of an earlier block, and the few that differ, such as an optimizer's rates."""
    known, section = _known_arguments.find(column)
    nodes: dict[int, list[int]] = {}
    for node in repeats.differences(known, column):
        nodes.setdefault(id(column[node]), []).append(node)
    return section, dump_json([(alike, column[alike[0]]) for alike in nodes.values()])


_known_arguments = repeats.Recent[list[Any]](
    lambda column: deflate(dump_json(column)), repeats.is_near
)


@repeats.remembered(operator.eq)
def _pack_wiring(columns: list[list[int]]) -> bytes:
    return deflate(b"".join(np.array(column, "<i4").tobytes() for column in columns))


@repeats.remembered(operator.eq)
def _pack_facts(facts: dict[str, Any]) -> bytes:
    return deflate(dump_json(facts | {"named": dict(zip(*facts["named"], strict=True))}))


@repeats.remembered(repeats.begins_with)
def _pack_sites(column: list[Site]) -> bytes:
    sites: dict[Site, int] = {}
    frames: dict[Frame, int] = {}
    stacks: list[list[int]] = []
    stack_numbers: dict[int, int] = {}

    def number(stack: Stack) -> int:
        if id(stack) not in stack_numbers:
            stack_numbers[id(stack)] = len(stacks)
            stacks.append(_numbering(frames, stack))
        return stack_numbers[id(stack)]

    numbers = _numbering(sites, column)
    rows = [
        (
            s.op,
            s.target,
            s.kind,
            s.traits,
            s.parameters,
            s.scope,
            number(s.stack),
            number(s.related),
            "" if s.meaning == s.op else s.meaning,
        )
        for s in sites
    ]
    content = {"frames": list(frames), "stacks": stacks, "sites": rows, "column": numbers}
    return deflate(dump_json(content))


@repeats.remembered(repeats.begins_with)
def _pack_layouts(column: list[Layout]) -> bytes:
    layouts: dict[Layout, int] = {}
    numbers = _numbering(layouts, column)
    return deflate(dump_json({"layouts": [row.fields() for row in layouts], "column": numbers}))


def stored_size(blocks: Sequence[Packed]) -> int:
    """At least the size of the segment that `write` makes."""
    shared = {id(section): len(section) for block in blocks for section in block.sections}
    return sum(shared.values()) + _HEADER_BYTES_PER_BLOCK * len(blocks)


def write(path: Path, blocks: Sequence[Packed]) -> int:
    """Write blocks as one segment, with each distinct section once. Returns its size."""
    sections: dict[bytes | memoryview, int] = {}
    header = [[*block[:3], _numbering(sections, block.sections)] for block in blocks]
    return segment.write(path, header, list(sections))


def read(path: Path) -> list[Packed]:
    header, sections = segment.read(path)
    return [
        Packed(int(serial), int(step), int(nodes), [sections[n] for n in numbers])
        for serial, step, nodes, numbers in header
    ]


def unpack(packed: Packed, step: int, *, as_setup: bool = False) -> Block:
    *deflated, revisions = packed.sections[: _REVISIONS + 1]
    rows = packed.sections[-1]
    site_table, wiring, layout_table, arguments, facts = map(inflate, deflated)
    sites, layouts = _unpack_sites(site_table), _unpack_layouts(layout_table)
    summaries = [Summary(*row) if row[3] >= 0 else None for row in ROW.iter_unpack(rows)]
    del sites[packed.nodes :], layouts[len(summaries) :]
    bounds = np.cumsum([len(sites)] * 4 + [len(layouts)])
    columns = [column.tolist() for column in np.split(np.frombuffer(wiring, "<i4"), bounds)]
    *per_node, buffers, inputs = columns

    calls = json.loads(arguments)[: len(sites)]
    for positions, call in json.loads(bytes(revisions)):
        for position in positions:
            calls[position] = call

    block = Block(packed.serial, step, times=packed.times)
    nodes, tensors, used = block.nodes, block.tensors, 0
    stages = {stage.value: Stage.SETUP if as_setup else stage for stage in Stage}
    for site, call, stage, input_count, output_count, forward in zip(
        sites, calls, *per_node, strict=True
    ):
        operands = [*map(tensors.__getitem__, inputs[used : used + input_count])]
        used += input_count
        node = Node(block, len(nodes), site, stages[stage], call[:-1], call[-1] or {}, operands, [])
        node.forward = nodes[forward] if forward >= 0 else None
        for slot in range(output_count):
            at = len(tensors)
            tensors.append(Tensor(node, slot, at, buffers[at], layouts[at], summaries[at]))
            node.outputs.append(tensors[at])
        nodes.append(node)
    _add_facts(block, json.loads(facts))
    return block


def devices_of(packed: Packed) -> frozenset[str]:
    """Those that its tensors lie on, without unpacking it."""
    return _devices_in(bytes(packed.sections[_LAYOUTS]))


@functools.lru_cache(maxsize=16)
def _devices_in(section: bytes) -> frozenset[str]:
    return frozenset(Layout(*row).device for row in json.loads(inflate(section))["layouts"])


def _unpack_sites(data: bytes) -> list[Site]:
    table = json.loads(data)
    frames = [Frame(*row) for row in table["frames"]]
    stacks = [tuple(frames[number] for number in row) for row in table["stacks"]]
    kind_of, traits_of = functools.cache(Kind), functools.cache(Trait)
    sites = [
        Site(
            op, target, kind_of(kind), traits_of(bits), (*names,), scope, stacks[at], stacks[to], m
        )
        for op, target, kind, bits, names, scope, at, to, m in table["sites"]
    ]
    return [sites[number] for number in table["column"]]


def _unpack_layouts(data: bytes) -> list[Layout]:
    table = json.loads(data)
    layouts = [Layout(*row) for row in table["layouts"]]
    return [layouts[number] for number in table["column"]]


def _add_facts(block: Block, facts: dict[str, Any]) -> None:
    tensors = block.tensors
    block.named = {name: tensors[number] for name, number in facts["named"].items()}
    block.losses = [tensors[number] for number in facts["losses"]]
    block.batches = [(node, size) for node, size in facts["batches"]]
    block.notes = [Note(at, text, frame and Frame(*frame)) for at, text, frame in facts["notes"]]
    for number in facts["deliberate"]:
        tensors[number].deliberate = True
    for number, refs in facts["earlier"]:
        tensors[number].earlier = tuple(Ref(*ref) for ref in refs)
