"""Works out where each non-finite value came from that this rank gave to a collective.

It cannot wait to be asked. The rank that is harmed may share no folder with it, and by then this
one may have gone on for many steps, or be stuck where it cannot read its device.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdbg.capture.ledger import Given
from tdbg.capture.recorder import Recorder
from tdbg.model.exchange import OWN_VERDICT, Call, Sent
from tdbg.model.graph import Ref, Tensor
from tdbg.recording import ranks as files
from tdbg.session import aftermath
from tdbg.sinks.file import FileSink

if TYPE_CHECKING:
    from tdbg.analysis.verdict import Verdict

_MOST_WAITING = 256
_MOST_KEPT = 2 * _MOST_WAITING
_MOST_BIRTHS = 3
# A healthy program may send NaN in each step, so explanations that nobody asked for are rationed.
_UNASKED, _STEPS_PER_UNASKED = 3, 1000


class _Bad(NamedTuple):
    call: Call
    tensor: Ref
    has_nan: bool
    is_deliberate: bool


class Sendings:
    """Its callers hold the recorder's lock."""

    def __init__(self, recorder: Recorder, sink: FileSink, queue_ops: Callable[[], None]) -> None:
        self.sent: list[Sent] = []
        self._recorder, self._sink, self._queue_ops = recorder, sink, queue_ops
        self._waiting: collections.deque[_Bad] = collections.deque(maxlen=_MOST_WAITING)
        self._unasked = self._verdicts = 0

    @property
    def has_news(self) -> bool:
        """Whether it has given a non-finite value since `sift`. It needs no lock."""
        return any(
            v.is_nonfinite for each in tuple(self._recorder.ledger.given) for v in each.values
        )

    def sift(self, up_to_serial: int, *, is_excused: bool = False) -> bool:
        """Those blocks' summaries have been read. Says whether to explain what they gave."""
        ledger, is_due = self._recorder.ledger, False
        looked_at = [given for given in ledger.given if given.serial <= up_to_serial]
        del ledger.given[: len(looked_at)]
        for given in looked_at:
            if (bad := _worst(given)) is not None:
                self._waiting.append(bad)
                is_due |= not (bad.is_deliberate or (is_excused and given.follows_backward))
        allowed = _UNASKED + self._recorder.steps.number // _STEPS_PER_UNASKED
        is_due &= self._unasked < allowed
        self._unasked += is_due
        return is_due

    def explain(self, own: Verdict | None = None) -> None:
        """`own` is the verdict on this rank's harm, which may well be about the same value."""
        if not self._waiting:
            return
        from tdbg.analysis.origins import origin  # A healthy run does not wait for it to load.

        chosen = _most_telling(self._waiting)
        self._waiting.clear()
        self._queue_ops()
        leaves = self._recorder.timeline.leaves(with_pinned=True)
        with self._sink.writing() as flight, np.errstate(all="ignore"):
            self._sink.flush()
            explainer = aftermath.Explainer(self._sink, flight, leaves)
            ends: dict[Tensor, tuple[Call | None, int | None]] = {}
            room = self._verdicts + _MOST_BIRTHS
            for bad in chosen:
                if (tensor := explainer.part.tensor(bad.tensor)) is None:
                    continue
                trail = origin.trace(explainer.part, explainer.replayer, tensor, by_values=False)
                born = trail.origin.tensor
                if born not in ends:
                    ends[born] = Call.of_node(born.node), None
                    if ends[born][0] is None and _is_about(own, born):
                        ends[born] = None, OWN_VERDICT
                    elif ends[born][0] is None and self._verdicts < room:
                        ends[born] = self._explain_birth(explainer, tensor)
                self.sent.append(Sent(bad.call, bad.has_nan, bad.is_deliberate, *ends[born]))
        self.sent = self.sent[-_MOST_KEPT:]

    def _explain_birth(
        self, explainer: aftermath.Explainer, tensor: Tensor
    ) -> tuple[Call | None, int | None]:
        verdict, evidence = explainer.explain(None, tensor)
        if verdict.arrival is not None:  # The values know better than the summaries.
            return verdict.arrival, None
        files.write_sent(explainer.part.path, self._verdicts, verdict.to_json())
        self._verdicts += 1
        explainer.keep(verdict, evidence, tensor.node.block.step, share=4)
        return None, self._verdicts - 1


def _worst(given: Given) -> _Bad | None:
    bad = [value for value in given.values if value.is_nonfinite]
    if not bad:
        return None
    value = min(bad, key=lambda value: (value.deliberate, not value.summary.nan))
    ref = Ref(given.serial, value.position)
    return _Bad(given.call, ref, value.summary.nan > 0, value.deliberate)


def _most_telling(waiting: Iterable[_Bad]) -> list[_Bad]:
    """The latest step first, and within it accidents before masks, each in their order."""
    return sorted(waiting, key=lambda bad: (-bad.call.step, bad.is_deliberate))


def _is_about(verdict: Verdict | None, born: Tensor) -> bool:
    place = born.name, born.node.block.step
    return verdict is not None and (verdict.origin.tensor, verdict.recorded_step) == place
