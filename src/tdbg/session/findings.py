"""Runs the rules on the blocks of this process, and stores and announces what they find."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tdbg.analysis import dialects, wording
from tdbg.analysis.findings import checker, rules
from tdbg.analysis.findings.look import PATIENCE
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import Run
from tdbg.analysis.findings.silence import Silence
from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.replaying.stores import LiveStore
from tdbg.capture.log import OpLog, Value
from tdbg.capture.probes import Reader
from tdbg.capture.recorder import Recorder
from tdbg.model.columns import Columns
from tdbg.model.conduct import Conduct
from tdbg.model.op import Site
from tdbg.model.outcome import Concern, Finding
from tdbg.notices import say
from tdbg.recording import signals
from tdbg.recording.history import History
from tdbg.session import telling
from tdbg.session.writer import Writer
from tdbg.sinks.file import FileSink

_MOST_ELEMENTS_READ = 2**20


class Findings:
    """Its callers hold the recorder's lock. It is also the probe that reads for the rules."""

    _recorder: Recorder

    def __init__(
        self,
        recording: Path,
        sink: FileSink,
        silence: Sequence[str],
        open_part: Callable[[], Writer | None],
    ) -> None:
        self._recording = recording
        self._sink, self._open_part, self._silence = sink, open_part, Silence(silence)
        self._rules = [r for r in rules.all_rules() if not self._silence.covers_kind(r.kind)]
        self._checker: checker.Checker | None = None
        self._first_serial = -1
        self._of_concerns: list[Finding] = []
        self._announced: set[tuple[object, ...]] = set()
        self._kinds_with_values: set[str] = set()
        self._kept_steps: set[int | None] = set()
        self._runs_in_block: tuple[int, Counter[Site]] = -1, Counter()

    def attach(self, recorder: Recorder) -> None:
        self._recorder = recorder
        if self._rules:
            recorder.timeline.on_stored = self._on_block
            recorder.timeline.wants_census = checker.wants_census

    def wants_summaries(self, step: int) -> bool:
        return self._checker is not None and (
            checker.wants_summaries(step) or self._checker.wants_summaries
        )

    def wants_look(self, step: int) -> bool:
        """As `wants_summaries`, where these cost too much to be made for a glance."""
        is_asked = self._checker is not None and self._checker.wants_summaries
        return bool(self._rules) and (step <= PATIENCE or checker.is_due(step) or is_asked)

    def on_concern(self, concern: Concern) -> None:
        from tdbg.analysis.findings import concerns  # Few runs have one, and it loads the walk.

        if self._silence.covers_kind(concern.kind) or (writer := self._open_part()) is None:
            return
        writer.queue_progress(with_open_block=False)
        leaves = self._recorder.timeline.leaves(with_pinned=True)
        with self._sink.writing(), np.errstate(all="ignore"):
            self._sink.flush()
            part = self._sink.read_back()
            if (tensor := part.tensor(concern.tensor)) is not None:
                replayer = Replayer(LiveStore(leaves), part.status)
                self._of_concerns.append(concerns.finding(part, replayer, concern, tensor))
        self._publish(is_last=False)

    def on_harm(self) -> None:
        """What follows a harm is NaN, and would only mislead the rules."""
        self._detach()

    def conclude(self) -> None:
        if self._checker is not None:
            self._guarded(self._checker.conclude)
            self._guarded(lambda: self._publish(is_last=True))
            self._detach()

    def wants(self, site: Site) -> bool:
        return self._checker is not None and site in self._checker.run.readings

    def take(self, log: OpLog, value: Value, read: Reader) -> None:
        if self._runs_in_block[0] != log.serial:
            self._runs_in_block = log.serial, Counter()
        site, runs = log.sites[value.node], self._runs_in_block[1]
        runs[site] += 1
        if self._checker is not None and (array := read(_MOST_ELEMENTS_READ)) is not None:
            reading = self._checker.run.readings[site]
            self._guarded(lambda: reading(runs[site] - 1, array))

    def _on_block(self, block: Columns, conduct: Conduct) -> None:
        self._guarded(lambda: self._check(block, conduct))

    def _check(self, block: Columns, conduct: Conduct) -> None:
        first_serial, probes = self._recorder.timeline.first_serial, self._recorder.probes
        if block.serial < first_serial:
            return
        is_new = first_serial != self._first_serial  # All so far has turned out to be setup.
        if self._checker is None or is_new:
            run, self._first_serial = Run(self._history), first_serial
            self._checker = checker.Checker(run, [rule(run) for rule in self._rules], _on_error)
        if self._checker.add(block, conduct) or is_new:
            self._publish(is_last=False)
        if bool(self._checker.run.readings) != (self in probes):
            probes.remove(self) if self in probes else probes.append(self)

    def _history(self) -> History:
        if self._open_part() is None:
            raise FileNotFoundError(0, "the recording has no part for this process")
        with self._sink.writing():
            self._sink.flush()
            return self._sink.read_back().history

    def _publish(self, *, is_last: bool) -> None:
        def is_heard(finding: Finding) -> bool:
            return not self._silence.covers(finding)

        of_rules = [] if self._checker is None else self._checker.findings(is_heard)
        framework = self._sink.status.framework
        findings = [
            dialects.finding_in(finding, framework)
            for finding in (*of_rules, *filter(is_heard, self._of_concerns))
        ]
        findings.sort(key=lambda finding: finding.severity != "warning" and not finding.caused_by)
        self._sink.status.findings = findings
        for finding in findings:
            key = finding.kind, finding.file, finding.line
            if finding.severity == "warning" and key not in self._announced:
                self._announced.add(key)
                if not (is_last or finding.caused_by) and self._is_first_rank_to_say(key):
                    place = f"{wording.place(finding.clues[0].frame)}: " if finding.clues else ""
                    rank = f" on rank {number}" if (number := self._sink.status.rank) else ""
                    say(f"warning{rank}: {finding.kind} at {place}{finding.message}")
                self._keep_evidence(finding)

    def _is_first_rank_to_say(self, key: tuple[object, ...]) -> bool:
        return self._sink.status.exchange is None or signals.claim(self._recording, repr(key))

    def _keep_evidence(self, finding: Finding) -> None:
        if (writer := self._open_part()) is None or finding.shown_in is None:
            return
        writer.queue_progress(with_open_block=False)
        with self._sink.writing() as files:
            self._sink.flush()
            step = self._sink.read_back().packed(finding.shown_in)
            if finding.shown_in not in self._kept_steps:
                self._kept_steps.add(finding.shown_in)
                files.keep_for_good(step)
            if finding.kind not in self._kinds_with_values:
                self._kinds_with_values.add(finding.kind)
                # Most of the room stays for a harm, and for the last steps.
                for block in step[-2:]:
                    leaves = self._recorder.keeper.leaves(block.serial)
                    files.add_values(leaves, files.room_for_values() // 4)

    def _detach(self) -> None:
        timeline, probes = self._recorder.timeline, self._recorder.probes
        timeline.on_stored = lambda block, conduct: None
        timeline.wants_census = lambda step: False
        probes[:] = [probe for probe in probes if probe is not self]
        self._checker = None

    def _guarded(self, action: Callable[[], None]) -> None:
        """A bug here ends the findings, and not the recording."""
        try:
            with np.errstate(all="ignore"):  # The program may have set NumPy to raise.
                action()
        except OSError:
            raise
        except Exception as error:
            self._detach()
            _on_error(None, error)


def _on_error(rule: Rule | None, error: Exception) -> None:
    if os.environ.get("TDBG_DEBUG") or isinstance(error, OSError):
        raise error
    what = "the checks for silent bugs" if rule is None else f"the check for {rule.kind}"
    say(f"{what} stopped, and recording goes on: {telling.reason(error)}.")
