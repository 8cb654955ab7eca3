"""Follows non-finite values as they are made, so that they can be traced across any gap."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from tdbg.capture.intent import is_deliberate
from tdbg.capture.log import Memory, OpLog, Taint, Value
from tdbg.capture.weak import WeakValues
from tdbg.model import families
from tdbg.model.op import Kind

_MOST_PINS = 8
_LONG_BLOCK = 20_000  # nodes, with which a block is worth its memory only for a birth

# Each non-finite tensor is tested for these, and an enum's attributes are slow to look up.
_READS, _WRITES = (Kind.LEAF, Kind.REREAD), (Kind.COMPUTE, Kind.OPAQUE)
_SHOWS = (*_READS, Kind.VIEW)

_Rank = tuple[bool, bool]  # whether it is deliberate, and whether it is of a write and no birth
_RANKS: list[_Rank] = [*itertools.product((False, True), (False, True))]  # the strongest first


class _Claim:
    """A reason to keep a block. It lives as long as any of the taints that share it."""

    __slots__ = ("__weakref__",)


class Lineage:
    def __init__(self) -> None:
        # By a block's serial and the claim's rank. There may be a million taints, as in a replay
        # buffer of masked scores, so nothing goes through them all.
        self._claims: WeakValues[tuple[int, _Rank], _Claim] = WeakValues()
        self._long: set[int] = set()  # serials

    def trace(self, log: OpLog) -> None:
        """Work out the intent and the birth of the non-finite values logged since last time."""
        flagged, log.flagged = log.flagged, []
        if not flagged:
            return
        claims: dict[object, tuple[_Claim, ...]] = {}
        serial = log.serial
        for value in sorted(flagged, key=lambda value: value.position):
            site, inputs = log.sites[value.node], log.inputs_of(value.node)
            kind, memory = site.kind, log.memories[value.buffer]
            carriers = [source for source in inputs if source.birth]
            # What was never written may hold anything, and is harmless until it is used.
            is_garbage = memory.holes is not None and kind in _READS and not carriers
            value.deliberate = is_garbage or is_deliberate(log, value)
            value.birth = _likeliest(value, carriers).birth or log.ref(value)
            if kind in _SHOWS:
                _inherit(log, value, value, is_only_source=not carriers)
            elif site.meaning in families.GATHERS and inputs[0].buffer >= 0 and not inputs[0].ready:
                _inherit(log, value, inputs[0], is_only_source=True)
            if memory.taint is None or (kind in _WRITES and _adds(value, carriers)):
                memory.taint = taint = Taint(memory.taint, serial, value, value.birth)
                if (grounds := taint.grounds()) not in claims:
                    claims[grounds] = self._claim_blocks(taint)
                taint.claims = claims[grounds]
            if value.deliberate:
                log.deliberate.append(value.position)
            else:
                log.suspects.append(value)

    def drop_cleaned(self, memories: list[Memory]) -> None:
        for memory in memories if self._claims else ():
            if (taint := memory.taint) is not None and not taint.shows_in(memory.latest()):
                views = memory.views().values()
                finite = (v.layout for v in views if v.ready and not v.is_nonfinite)
                if any(x.dense and x.start <= taint.start and taint.stop <= x.stop for x in finite):
                    memory.taint = None

    def pins(self, closed: OpLog, pinned: Iterable[int]) -> list[int]:
        """Of that block and those pinned so far, the makers of non-finite values that live on."""
        if not self._claims:
            return []
        ranks = {
            serial: rank
            for serial in {*pinned, closed.serial}
            for rank in reversed(_RANKS)
            if (serial, rank) in self._claims
        }
        if len(closed.sites) > _LONG_BLOCK:
            self._long.add(closed.serial)
        self._long.intersection_update(ranks)
        worthy = (serial for serial in ranks if not (serial in self._long and ranks[serial][1]))
        return sorted(worthy, key=lambda serial: (ranks[serial], serial))[:_MOST_PINS]

    def _claim_blocks(self, taint: Taint) -> tuple[_Claim, ...]:
        keys = {(write.serial, (taint.is_deliberate, True)) for write in taint.writes}
        keys.add((taint.birth.serial, (taint.is_deliberate, False)))
        return tuple([self._claims.setdefault(key, _Claim()) for key in keys])


def _inherit(log: OpLog, value: Value, source: Value, *, is_only_source: bool) -> None:
    """Pass on what is known of the memory that `source` lies in, and `value` is taken from."""
    if (taint := log.memories[source.buffer].taint) is None:
        return
    if is_only_source:
        value.deliberate, value.birth = taint.is_deliberate, taint.birth
    if writes := [ref for ref in taint.writes if ref.serial != log.serial]:
        log.earlier[source.position] = [*writes, taint.birth]


def _likeliest(value: Value, carriers: list[Value]) -> Value:
    """The input that a non-finite value most likely stems from, or else the value itself."""
    suspects = [source for source in carriers if value.deliberate or not source.deliberate]
    if len(suspects) == 1:
        return suspects[0]
    return min(suspects, key=lambda source: not source.summary.nan, default=value)


def _adds(value: Value, carriers: list[Value]) -> bool:
    """Whether a write brought non-finite elements, and did not just leave some in place."""
    return not carriers or any(
        source.buffer != value.buffer or source.summary.nonfinite < value.summary.nonfinite
        for source in carriers
    )
