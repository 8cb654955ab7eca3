"""Builds a step from its blocks: all of it, or of a long one only what is asked for."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from tdbg.model.counting import Count
from tdbg.model.graph import Block, Step, Tensor, name_nodes, stem
from tdbg.model.op import Stage
from tdbg.model.summary import Summary
from tdbg.recording import blocks
from tdbg.recording.blocks import Packed

_BY_SLOT = re.compile(r"(.+)_(\d+):(\d+)", re.DOTALL)


class _Span(NamedTuple):
    """A block's part in the naming of its step."""

    packed: Packed
    before: dict[str, int]  # the count of each stem
    after: dict[str, int]
    named: dict[str, int]  # the names that it is the first to give, with their tensors
    unnumbered: set[int]  # nodes


class StepReader:
    """A block is built once, and has the same names whichever way it was asked for."""

    def __init__(self, number: int, packed: Sequence[Packed], first_serial: int) -> None:
        self._number, self._packed, self._first_serial = number, packed, first_serial
        self._built: dict[int, Block] = {}

    def is_built(self, serial: int) -> bool:
        return serial in self._built

    def whole(self) -> Step:
        built = [self._built.get(each.serial) or self._unpack(each) for each in self._packed]
        self._built = {block.serial: block for block in built}
        return Step(self._number, built)

    def block(self, serial: int) -> Block:
        if serial not in self._built and len(self._packed) == 1:
            self.whole()
        elif serial not in self._built:
            span = self._spans[serial]
            block = self._unpack(span.packed)
            for name, position in span.named.items():
                tensor = block.tensors[position]
                tensor.own_name = tensor.own_name or name
            name_nodes(block, dict(span.before))
            self._built[serial] = block
        return self._built[serial]

    def tensor(self, name: str) -> Tensor | None:
        found = self._find(name)
        return found and self.block(found[0].serial).tensors[found[1]]

    def summary(self, name: str) -> Summary | None:
        """It builds no block."""
        if (found := self._find(name)) is None:
            return None
        block = self._built.get(found[0].serial)
        return block.tensors[found[1]].summary if block else blocks.summary_of(*found)

    @functools.cached_property
    def _spans(self) -> dict[int, _Span]:
        count, spans = Count(), {}
        for packed in self._packed:
            skim = self._skim(packed)
            for name, least in skim.preceding.items():
                count.stems[name] = max(count.stems[name], least)
            named = {name: at for name, at in skim.named.items() if name not in count.names}
            before, unnumbered = dict(count.stems), count.add(skim.ops)
            spans[packed.serial] = _Span(packed, before, dict(count.stems), named, unnumbered)
        return spans

    def _find(self, name: str) -> tuple[Packed, int] | None:
        for span in self._spans.values():
            if name in span.named:
                return span.packed, span.named[name]
        if (match := _BY_SLOT.fullmatch(name)) is None:
            return None
        its_stem, number, slot = match[1], int(match[2]), int(match[3])
        for span in self._spans.values():
            if (first := span.before.get(its_stem, 0)) < number <= span.after.get(its_stem, 0):
                skim = self._skim(span.packed)
                ops = [*zip(skim.ops.sites, skim.ops.stages, strict=True)]
                alike = {op for op in set(ops) if stem(op[0], Stage(op[1])) == its_stem}
                nodes = (n for n, op in enumerate(ops) if op in alike and n not in span.unnumbered)
                node = next(itertools.islice(nodes, number - first - 1, None))
                position = skim.starts[node] + slot
                return (span.packed, position) if position < skim.starts[node + 1] else None
        return None

    def _unpack(self, packed: Packed) -> Block:
        return blocks.unpack(packed, self._number, as_setup=packed.serial < self._first_serial)

    def _skim(self, packed: Packed) -> blocks.Skim:
        return blocks.skim(packed, as_setup=packed.serial < self._first_serial)
