"""Blocks of ops, to and from the sections of a segment."""

from __future__ import annotations

import bisect
import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tdbg.model.columns import Columns
from tdbg.model.counting import Ops
from tdbg.model.dtypes import ITEMSIZES
from tdbg.model.graph import Block, Node, Note, Ref, Tensor
from tdbg.model.layout import Layout
from tdbg.model.location import Frame, Stack
from tdbg.model.op import Kind, Site, Stage, Trait
from tdbg.model.summary import ROW, ROW_DTYPE, Summary
from tdbg.recording import history, repeats, segment, typed
from tdbg.recording.segment import deflate, dump_json, inflate, load_json, parse_json

_HEADER_BYTES, _HEADER_BYTES_PER_BLOCK = 64, 150
_LAYOUTS, _TIMES, _HASHES, _SUMMARIES = 2, 6, 7, 8  # among the sections
_MOST_DIMENSIONS, _MOST_BYTES = 64, 2**48
_NEWER_TYPE = "of a type that needs a newer tdbg"  # a form
_NO_KWARGS: dict[str, Any] = {}  # shared by most nodes, so never added to


class Packed(NamedTuple):
    """An encoded block. Steps repeat, so most of its sections equal those of its neighbours."""

    serial: int
    step: int
    nodes: int
    # Sites, wiring, layouts, arguments, facts, revisions, times, hashes and summaries.
    sections: Sequence[bytes | memoryview]

    @property
    def size(self) -> int:
        return sum(map(len, self.sections))

    @property
    def times(self) -> bytes | memoryview:
        return self.sections[_TIMES]

    @property
    def hashes(self) -> bytes:
        """Eight for each tensor, or none."""
        return bytes(self.sections[_HASHES])

    def with_hashes(self, hashes: bytes) -> Packed:
        return self._replace(sections=[*self.sections[:_HASHES], hashes, self.sections[_SUMMARIES]])


class Skim(NamedTuple):
    """What a block's names follow from."""

    ops: Ops
    starts: list[int]  # the first tensor of each node, and then the number of tensors
    named: dict[str, int]
    preceding: dict[str, int]


class _Entry(NamedTuple):
    serial: int
    step: int
    nodes: int
    sections: list[int]


class _LayoutRow(NamedTuple):
    dtype: str
    shape: list[int]
    strides: list[int]
    offset: int
    device: str
    form: str


@dataclass
class _Facts:
    named: dict[str, int]
    losses: list[int]
    batches: list[tuple[int, int]]
    notes: list[Note]
    deliberate: list[int]
    earlier: list[tuple[int, tuple[Ref, ...]]]
    preceding: dict[str, int] = field(default_factory=dict)


def pack(block: Columns) -> Packed:
    wiring = [
        block.stages, block.input_counts, block.output_counts, block.forwards,
        block.buffers, block.inputs,
    ]  # fmt: skip
    facts: dict[str, Any] = {
        "named": (list(block.named), list(block.named.values())),  # Their order counts.
        "losses": block.losses,
        "batches": block.batches,
        "notes": block.notes,
        "deliberate": block.deliberate,
        "earlier": list(block.earlier.items()),
    }
    if block.preceding:
        facts["preceding"] = block.preceding
    arguments, revisions = _pack_arguments(block.arguments)
    sections = [
        _pack_sites(block.sites),
        _pack_wiring(wiring),
        _pack_layouts(block.layouts),
        arguments,
        _pack_facts(facts),
        revisions,
        block.times,
        b"",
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
    return sum(shared.values()) + _HEADER_BYTES + _HEADER_BYTES_PER_BLOCK * len(blocks)


def write(path: Path, blocks: Sequence[Packed]) -> int:
    """Write blocks as one segment, with each distinct section once. Returns its size."""
    sections: dict[bytes | memoryview, int] = {}
    header = [[*block[:3], _numbering(sections, block.sections)] for block in blocks]
    return segment.write(path, header, list(sections))


def read(path: Path) -> list[Packed]:
    """Later versions may add sections to a block."""
    header, sections = segment.read(path)
    found = [
        Packed(serial, step, nodes, [sections[n] for n in numbers[: _SUMMARIES + 1]])
        for serial, step, nodes, numbers in typed.decode(list[_Entry], header)
    ]
    for block in found:
        typed.require(min(block[:3]) >= 0 and len(block.sections) > _SUMMARIES, "a block's entry")
        typed.require_steps(block.step)
    return found


def unpack(packed: Packed, step: int, *, as_setup: bool = False) -> Block:
    *deflated, revisions, _, _, rows = packed.sections
    site_table, wiring, layout_table, arguments, facts = map(inflate, deflated)
    sites, layouts = _unpack_sites(site_table), _unpack_layouts(layout_table)
    history.check_summaries(np.frombuffer(rows, ROW_DTYPE))
    summaries = [Summary(*row) if row[3] >= 0 else None for row in ROW.iter_unpack(rows)]
    del sites[packed.nodes :], layouts[len(summaries) :]
    bounds = np.cumsum([len(sites)] * 4 + [len(layouts)])
    columns = [column.tolist() for column in np.split(np.frombuffer(wiring, "<i4"), bounds)]
    *per_node, buffers, inputs = columns

    _check_wiring(sites, per_node[1], per_node[2], len(summaries), inputs)

    calls = parse_json(arguments)[: len(sites)]
    for positions, call, *_ in parse_json(bytes(revisions)):
        for position in positions:
            calls[position] = call
    are_lists = {*map(type, calls)} <= {list}
    typed.require(are_lists and {type(c[-1]) for c in calls} <= {dict, type(None)}, "an argument")

    block = Block(packed.serial, step, times=packed.times)
    nodes, tensors, used = block.nodes, block.tensors, 0
    stages = {n: Stage.SETUP if as_setup else typed.decode(Stage, n) for n in set(per_node[0])}
    for site, call, stage, input_count, output_count, forward in zip(
        sites, calls, *per_node, strict=True
    ):
        operands = [*map(tensors.__getitem__, inputs[used : used + input_count])]
        used += input_count
        args, kwargs = call[:-1], call[-1] or _NO_KWARGS
        node = Node(block, len(nodes), site, stages[stage], args, kwargs, operands, [])
        node.forward = nodes[forward] if forward >= 0 else None
        for slot in range(output_count):
            at = len(tensors)
            tensors.append(Tensor(node, slot, at, buffers[at], layouts[at], summaries[at]))
            node.outputs.append(tensors[at])
        nodes.append(node)
    _add_facts(block, typed.decode(_Facts, parse_json(facts)))
    block.preceding = {} if as_setup else block.preceding
    return block


def as_graph(block: Columns) -> Block:
    """What capture has logged, as a reader of the recording would see it."""
    return unpack(pack(block), block.step)


def skim(packed: Packed, *, as_setup: bool) -> Skim:
    """It takes a tenth of the time of `unpack`."""
    site_table, wiring, _, _, fact_table, *_ = packed.sections
    sites = _unpack_sites(inflate(site_table))[: packed.nodes]
    columns = np.frombuffer(inflate(wiring), "<i4", 3 * len(sites)).reshape(3, len(sites))
    stages = [int(Stage.SETUP)] * len(sites) if as_setup else columns[0].tolist()
    for stage in set(stages):
        typed.decode(Stage, stage)
    starts = [0, *np.cumsum(columns[2]).tolist()]
    facts = typed.decode(_Facts, load_json(fact_table) | {"earlier": []})
    adds_up = starts[-1] * ROW.size == len(packed.sections[_SUMMARIES])
    typed.require(adds_up and columns[2].min(initial=0) >= 0, "the wiring")
    typed.require(all(0 <= at < starts[-1] for at in facts.named.values()), "a name")
    makers = {name: bisect.bisect_right(starts, at) - 1 for name, at in facts.named.items()}
    return Skim(
        Ops(sites, stages, makers), starts, facts.named, {} if as_setup else facts.preceding
    )


def summary_of(packed: Packed, position: int) -> Summary | None:
    row = bytes(packed.sections[_SUMMARIES][position * ROW.size :][: ROW.size])
    history.check_summaries(np.frombuffer(row, ROW_DTYPE))
    summary = Summary.unpack(row)
    return summary if summary.negative >= 0 else None


def devices_of(packed: Packed) -> frozenset[str]:
    """Those that its tensors lie on, without unpacking it."""
    return _devices_in(bytes(packed.sections[_LAYOUTS]))


@functools.lru_cache(maxsize=16)
def _devices_in(section: bytes) -> frozenset[str]:
    return frozenset(_layout(row).device for row in load_json(section)["layouts"])


def _check_wiring(
    sites: list[Site], input_counts: list[int], output_counts: list[int], made: int, used: list[int]
) -> None:
    """That each input was made by an earlier node shows when the nodes are built."""
    adds_up = sum(input_counts) == len(used) and sum(output_counts) == made
    least = min(min(column, default=0) for column in (input_counts, output_counts, used))
    typed.require(adds_up and least >= 0, "the wiring")
    barren = itertools.compress(sites, map(operator.not_, output_counts))
    typed.require(all(site.kind is not Kind.LEAF for site in barren), "a leaf")


def _unpack_sites(data: bytes) -> list[Site]:
    table = parse_json(data)
    frames = typed.decode(list[Frame], table["frames"])
    stacks = [tuple(frames[number] for number in row) for row in table["stacks"]]
    kind_of = functools.cache(functools.partial(typed.decode, Kind))
    traits_of = functools.cache(Trait)
    sites = [
        Site(
            op, target, kind_of(kind), traits_of(bits), (*names,), scope, stacks[at], stacks[to], m
        )
        for op, target, kind, bits, names, scope, at, to, m, *_ in table["sites"]
    ]
    texts = (text for s in sites for text in (s.op, s.target, s.scope, s.meaning, *s.parameters))
    typed.require({*map(type, texts)} <= {str} and all(site.op for site in sites), "an op")
    return [sites[number] for number in table["column"]]


def _unpack_layouts(data: bytes) -> list[Layout]:
    table = parse_json(data)
    layouts = [*map(_layout, table["layouts"])]
    return [layouts[number] for number in table["column"]]


def _layout(row: list[Any]) -> Layout:
    dtype, shape, strides, offset, device, form = typed.decode(_LayoutRow, row)
    typed.require(len(shape) <= _MOST_DIMENSIONS, "a shape")
    form = form or ("" if dtype in ITEMSIZES else _NEWER_TYPE)
    layout = Layout(dtype, shape, strides, offset, device, form)
    if not form:
        typed.require(
            len(strides) == len(shape) and min([offset, *shape, *strides]) >= 0, "a shape"
        )
        fits = max([layout.nbytes, *layout.byte_strides]) < 2**63
        typed.require(fits and layout.stop <= _MOST_BYTES, "a tensor's size")
    return layout


def _add_facts(block: Block, facts: _Facts) -> None:
    tensors = block.tensors
    block.named = {name: tensors[number] for name, number in facts.named.items()}
    block.losses = [tensors[number] for number in facts.losses]
    block.batches, block.notes, block.preceding = facts.batches, facts.notes, facts.preceding
    for number in facts.deliberate:
        tensors[number].deliberate = True
    for number, refs in facts.earlier:
        tensors[number].earlier = refs
