"""Checksums of a rank's weights and batches at a few steps, for a reader to compare."""

from __future__ import annotations

import collections
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tdbg.analysis.findings.rules.same_batch import is_telling
from tdbg.capture.log import OpLog, Row, Value
from tdbg.capture.recorder import Recorder
from tdbg.model import exchange
from tdbg.model.dtypes import INEXACT
from tdbg.model.location import user_frame
from tdbg.model.summary import COUNTS, MOMENTS, NO_ROW, ROW_DTYPE
from tdbg.recording import ranks as files

_EARLY = (0, 1, 2, 4, 8, 16, 32)
_STEPS_PER_SAMPLE = 64
_SAMPLES_KEPT = 4
_BATCHES = 8
# Step 0 has the setup among its ops, whose collectives say nothing of how the work is divided.
_TYPICAL_STEPS = (1, 2)
_ROUNDED = np.dtype([(name, "<i8") for name in COUNTS] + [(name, "<f4") for name in MOMENTS])

_History = Mapping[str, Value | Row]


class Samples:
    """Its callers hold the recorder's lock. Its methods give the changes to an `Exchange`."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._ledger = recorder, recorder.ledger
        self._first_serial = -1
        self._start()

    def _start(self) -> None:
        self._replicas = files.Replicas({}, None, None)
        self._checksums: dict[str, dict[int, list[int]]] = {}
        self._batches: dict[int, list[int]] = {}
        self._model_groups: set[str] = set()
        self._summing_groups: set[str] = set()
        self._is_split = False
        self._weights = 0
        # Ranks may end a step apart.
        self._last: collections.deque[tuple[int, _History, dict[str, int]]]
        self._last = collections.deque(maxlen=2)

    def before_update(self, part: Path) -> dict[str, Any]:
        timeline = self._recorder.timeline
        if timeline.first_serial != self._first_serial:  # All so far has turned out to be setup.
            self._first_serial = timeline.first_serial
            self._start()
        step, history = timeline.step, timeline.history
        is_due = step in _EARLY or step % _STEPS_PER_SAMPLE == 0
        if is_due and (step <= _TYPICAL_STEPS[-1] or len(history) != self._weights):
            self._find_replicas(part, history)
        counts = {group: self._ledger.count(group) for group in self._replicas.names}
        self._last.append((step, history, counts))
        if not is_due and step >= _BATCHES:
            return {}
        changes = self._sample_batch(step) if step < _BATCHES else {}
        if step in _TYPICAL_STEPS:
            self._find_division(timeline.log)
        if is_due:
            self._sample_weights(*self._last[-1])
        return changes | self._state()

    def conclude(self) -> dict[str, Any]:
        for sample in self._last:
            self._sample_weights(*sample)
        return self._state()

    def _state(self) -> dict[str, Any]:
        by_hand = set() if self._is_split else self._summing_groups
        return {
            "replicas": {g: list(rows.values()) for g, rows in self._checksums.items()},
            "batches": list(self._batches.values()),
            "data_groups": sorted(self._ledger.data_groups or by_hand),
            "model_groups": sorted(self._model_groups),
            "is_split": self._is_split,
            "averages_weights": self._ledger.averages_weights,
        }

    def _find_replicas(self, part: Path, history: _History) -> None:
        declared, names = self._ledger.replicas(), dict[str, list[str]]()
        for name in history:
            if f"{name}.grad" in history:
                for group in declared.get(name, [exchange.UNDECLARED]):
                    names.setdefault(group, []).append(name)
        self._weights, conduct = len(history), self._recorder.timeline.conduct
        if names != self._replicas.names:
            backward = user_frame(conduct.backward_calls[-1]) if conduct.backward_calls else None
            update = user_frame(conduct.turns[-1].stack) if conduct.turns else None
            self._replicas = files.Replicas(names, backward, update)
            files.write_replicas(part, self._replicas)

    def _sample_weights(self, step: int, history: _History, counts: dict[str, int]) -> None:
        for group in self._replicas.names.keys() & counts.keys():
            values = (history.get(name) for name in self._replicas.names[group])
            checksum = _checksum(value.row for value in values if isinstance(value, Value))
            rows = self._checksums.setdefault(group, {})
            rows[step] = [step, counts[group], checksum]
            self._checksums[group] = dict(sorted(rows.items())[-_SAMPLES_KEPT:])

    def _sample_batch(self, step: int) -> dict[str, Any]:
        timeline = self._recorder.timeline
        passes = [call for call in timeline.conduct.passes if call.has_gradient]
        rows = [call.batch_row for call in passes]
        is_known = all(row != NO_ROW and is_telling(row) for row in rows)
        losses = _checksum(loss.row for loss in timeline.log.losses)
        self._batches[step] = [step, _checksum(rows) if is_known else 0, losses]
        stacks = [*(call.stack for call in passes), *timeline.conduct.backward_calls]
        return {"batch_at": user_frame(stacks[0]) if stacks else None}

    def _find_division(self, log: OpLog) -> None:
        """Ranks whose losses need each other's activations work on one batch together."""
        for given in self._ledger.given:
            if given.follows_backward and given.call.kind in exchange.SUMS:
                self._summing_groups.update([given.call.group] * _are_many(given.values))
        self._is_split |= any(call.kind in exchange.PAIRED for call in self._ledger.latest())
        for node in log.ancestors(log.losses):
            facts = log.arguments[node][-1] or {}
            kind = facts.get(exchange.KIND, "broadcast")
            if kind != "broadcast" and _are_many(log.outputs_of(node)):
                self._is_split = True
                if kind != "all_gather":  # as of weights, statistics, or negative samples
                    self._model_groups.add(facts[exchange.GROUP])


def _are_many(values: Iterable[Value]) -> bool:
    return any(value.layout.count > 1 and value.layout.dtype in INEXACT for value in values)


def _checksum(rows: Iterable[Row]) -> int:
    """0 for no rows. They are rounded, since on a GPU the last bits of a sum may vary."""
    with np.errstate(all="ignore"):
        return zlib.crc32(np.frombuffer(b"".join(rows), ROW_DTYPE).astype(_ROUNDED).tobytes())
