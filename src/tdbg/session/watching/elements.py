"""The values that a check needs, from the running program."""

from __future__ import annotations

import collections
import dataclasses

import numpy as np

from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.replaying.stores import LiveStore
from tdbg.capture.log import OpLog, Value
from tdbg.capture.probes import Reader
from tdbg.capture.recorder import Recorder
from tdbg.errors import ValueUnavailable
from tdbg.model.columns import Columns, Leaves
from tdbg.model.dtypes import Array
from tdbg.model.graph import Block, Ref
from tdbg.model.op import Kind, Site
from tdbg.recording import blocks
from tdbg.recording.status import Status

_RECENT_BLOCKS = 3
_STEPS_WANTED = 2  # for which a site is still probed, after a check last read from it


class Elements:
    """A leaf is at hand anyway. Any other tensor is replayed the first time that a check needs it.

    From then on its op is probed, and its output is copied as it runs. So nothing is copied for
    checks that the summaries settle, or for a function that never asks for values.
    """

    def __init__(self, recorder: Recorder, status: Status) -> None:
        self._recorder, self._status = recorder, status
        self._room = status.max_memory // 8  # for the copies, and as much again for replay
        self._has_room = False
        self._blocks: collections.OrderedDict[int, Columns] = collections.OrderedDict()
        self._wanted: dict[Site, int] = {}  # with the step that last read from it
        self._copies: dict[Ref, Array] = {}
        self._copied = 0
        # For one check.
        self._leaves: dict[int, Leaves] = {}
        self._sites: dict[int, list[Site]] = {}
        self._replays: dict[int, tuple[Block, Replayer]] = {}

    def wants(self, site: Site) -> bool:
        return site in self._wanted

    def take(self, log: OpLog, value: Value, read: Reader) -> None:
        if self._copied + value.layout.nbytes <= self._room and (array := read()) is not None:
            self._copies[log.ref(value)] = copy = np.array(array)
            self._copied += copy.nbytes

    def begin(self, block: Columns) -> None:
        self._blocks[block.serial] = block
        while len(self._blocks) > _RECENT_BLOCKS:
            self._blocks.popitem(last=False)

    def end(self, block: Columns, *, is_closed: bool) -> None:
        self._leaves, self._sites, self._replays = {}, {}, {}
        if is_closed and (self._wanted or self._copies):
            self._copies = {ref: x for ref, x in self._copies.items() if ref.serial > block.serial}
            self._copied = sum(copy.nbytes for copy in self._copies.values())
            wanted = self._wanted.items()
            self._wanted = {s: at for s, at in wanted if abs(block.step - at) < _STEPS_WANTED}
        self._update_probes()

    def release(self) -> None:
        self._wanted, self._copies, self._copied = {}, {}, 0
        self._blocks.clear()
        self._update_probes()

    def read(self, ref: Ref) -> Array | None:
        if ref.serial not in self._leaves:
            self._leaves[ref.serial] = self._recorder.keeper.leaves(ref.serial)
        block, leaf = (
            self._blocks.get(ref.serial),
            self._leaves[ref.serial].tensors.get(ref.position),
        )
        if leaf is not None and (array := leaf[1]()) is not None:
            return np.broadcast_to(array, block.layouts[ref.position].shape) if block else array
        if block is None or (site := self._site(block, ref.position)).kind is Kind.LEAF:
            return None
        if not self._has_room:
            self._has_room = True
            self._recorder.keeper.budget -= 2 * self._room
        if ref.serial == next(reversed(self._blocks)):
            self._wanted[site] = block.step
        return self._copies[ref] if ref in self._copies else self._replayed(block, ref.position)

    def _site(self, block: Columns, position: int) -> Site:
        if block.serial not in self._sites:
            nodes = zip(block.sites, block.output_counts, strict=True)
            self._sites[block.serial] = [site for site, count in nodes for _ in range(count)]
        return self._sites[block.serial][position]

    def _replayed(self, block: Columns, position: int) -> Array | None:
        if block.serial not in self._replays:
            status = dataclasses.replace(self._status, max_memory=self._room)
            replayer = Replayer(LiveStore([self._leaves[block.serial]]), status)
            self._replays[block.serial] = blocks.as_graph(block), replayer
        graph, replayer = self._replays[block.serial]
        try:
            return replayer.hold(graph.tensors[position], with_ancestors=True)
        except ValueUnavailable:
            return None

    def _update_probes(self) -> None:
        probes = self._recorder.probes
        if self._wanted and self not in probes:
            probes.append(self)
        elif not self._wanted and self in probes:
            probes.remove(self)
