"""`--hash`: hashes each op's outputs as it ends, and a block's leaves when that is over."""

from __future__ import annotations

import numpy as np

from tdbg.capture.log import Memory, OpLog, Value
from tdbg.capture.probes import Reader
from tdbg.capture.recorder import Recorder
from tdbg.capture.timeline import Closed
from tdbg.model import families
from tdbg.model.columns import Columns
from tdbg.model.dtypes import Array
from tdbg.model.layout import Layout
from tdbg.model.op import Kind, Site, Stage, Trait
from tdbg.model.summary import ROW
from tdbg.recording.digests import BlockDigest
from tdbg.summaries.hashing import NO_HASH, content_hash


class Hasher:
    """A probe. Its callers hold the recorder's lock."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._hashes: dict[int, dict[int, int]] = {}  # by serial and position
        # What ops last wrote, for the weights whose old values the memory budget has no room for.
        self._written: dict[tuple[Memory, Layout], int] = {}
        self._trained: set[str] = set()
        self._counted: tuple[tuple[int, int], set[str]] = (-1, -1), set()
        recorder.probes.append(self)

    def wants(self, site: Site) -> bool:
        return site.kind is not Kind.ALLOCATE

    def take(self, log: OpLog, value: Value, read: Reader) -> None:
        if not value.ready:
            return
        hashes = self._hashes.setdefault(log.serial, {})
        if log.sites[value.node].kind is Kind.VIEW:
            for source in log.inputs_of(value.node)[:1]:
                if source.position in hashes and _is_reshaped(source, value):
                    hashes[value.position] = hashes[source.position]
                    return
        if (array := read()) is not None:
            hashes[value.position] = _hash(value, array)

    def hashes_of(self, block: Columns) -> bytes:
        """Those that have been made so far."""
        hashes, count = self._hashes.get(block.serial, {}), len(block.layouts)
        return np.array([hashes.get(at, NO_HASH) for at in range(count)], "<u8").tobytes()

    def finish(self, closed: Closed) -> BlockDigest:
        """For a block that is over, before it is stored."""
        log, step, stages = closed.log, closed.step, closed.stages
        self._hashes = {serial: h for serial, h in self._hashes.items() if serial >= log.serial}
        hashes = self._hashes.setdefault(log.serial, {})
        self._hash_leaves(log, hashes)
        named = {name: hashes.get(value.position, NO_HASH) for name, value in log.named.items()}
        gradients = [name for name in named if name.endswith(".grad")]
        self._trained.update(name for name in closed.history if not name.endswith(".grad"))
        first_serial = self._recorder.timeline.first_serial
        if self._counted[0] != (first_serial, step):
            self._counted = (first_serial, step), set()
        wanted = self._trained - self._counted[1]
        weights = {name: hashed for name, hashed in named.items() if name in wanted}
        self._counted[1].update(weights)
        if NO_HASH in weights.values():  # A sum of only some would look like a difference.
            weights = {}
        results = log.losses if self._recorder.steps.is_training else _outputs(log, hashes)
        data, random = _sources(log, results, stages)

        def total(values: list[Value]) -> int:
            return sum(hashes.get(value.position, NO_HASH) for value in values)

        sums = total(data), total(random), total(results), sum(map(named.__getitem__, gradients))
        return BlockDigest(first_serial, step, *sums, weights)

    def _hash_leaves(self, log: OpLog, hashes: dict[int, int]) -> None:
        for position, (_, read) in self._recorder.keeper.leaves(log.serial).tensors.items():
            if position not in hashes and (array := read()) is not None:
                value = log.values[position]
                if array.shape != value.layout.shape:
                    array = np.broadcast_to(array, value.layout.shape)
                hashes[position] = _hash(value, array)
        written = {}
        for value in log.values:
            if value.buffer >= 0 and (memory := log.memories[value.buffer]).is_weight:
                place = memory, value.layout
                if log.sites[value.node].kind is Kind.LEAF and place in self._written:
                    hashes.setdefault(value.position, self._written[place])
                if value.position in hashes:
                    written[place] = hashes[value.position]
        self._written = written or self._written


def _hash(value: Value, array: Array) -> int:
    nan, _, _, _, zero, *_ = ROW.unpack(value.row)  # The count of zeros is -1 if it is not known.
    return content_hash(array, may_have_nan=bool(nan) or zero < 0, may_have_zero=bool(zero))


def _is_reshaped(source: Value, view: Value) -> bool:
    one, other = source.layout, view.layout
    is_same = source.buffer == view.buffer and one.has_same_elements(other)
    return is_same and _is_in_order(one) and _is_in_order(other)


def _is_in_order(layout: Layout) -> bool:
    strides = [
        stride for stride, size in zip(layout.strides, layout.shape, strict=True) if size > 1
    ]
    return layout.dense and strides == sorted(strides, reverse=True)


def _outputs(log: OpLog, hashes: dict[int, int]) -> list[Value]:
    """The last tensor of each call of a model, apart from single numbers that it may print."""
    found = []
    for call in log.model_calls:
        ends = log.value_ends[call.nodes.start : call.nodes.stop + 1] or [0]
        made = [value for value in log.values[ends[0] : ends[-1]] if value.position in hashes]
        found += ([value for value in made if value.layout.shape] or made)[-1:]
    return found


def _sources(
    log: OpLog, results: list[Value], stages: list[int]
) -> tuple[list[Value], list[Value]]:
    """What led to the results from outside, and from a random generator."""
    named = {value.buffer for value in log.named.values()}
    data, random = [], []
    for node in log.ancestors(results):
        site = log.sites[node]
        is_outside = site.kind is Kind.LEAF or site.meaning in families.IMPORTS
        if site.traits & Trait.RANDOM and not log.inputs_of(node):
            random += log.outputs_of(node)
        elif is_outside or stages[node] == Stage.LOADING:
            data += [value for value in log.outputs_of(node) if value.buffer not in named]
    return data, random
