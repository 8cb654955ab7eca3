"""One rank of a job: it keeps its status fit to be compared, and stops with the others."""

from __future__ import annotations

import dataclasses
import os
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tdbg.capture.recorder import Recorder
from tdbg.model.exchange import Exchange
from tdbg.model.location import Frame
from tdbg.recording import signals
from tdbg.session.ranks import errors, reporting
from tdbg.session.ranks.lookout import Lookout
from tdbg.session.ranks.samples import Samples
from tdbg.session.ranks.sendings import Sendings
from tdbg.session.writer import Writer
from tdbg.sinks.file import FileSink

if TYPE_CHECKING:
    from tdbg.analysis.verdict import Verdict

# All ranks of one launch have these alike.
_OF_A_LAUNCH = ("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT")


class Owner(Protocol):
    @property
    def is_over(self) -> bool: ...

    def on_bug(self, error: Exception) -> None: ...

    def stop_with_job(self) -> None: ...


class Member:
    """It is the recorder's `Peers`."""

    def __init__(
        self, owner: Owner, recording: Path, recorder: Recorder, sink: FileSink, writer: Writer
    ) -> None:
        self.recording, self.on_bug = recording, owner.on_bug
        self._owner, self._recorder, self._sink, self._writer = owner, recorder, sink, writer
        launch = "|".join(os.environ.get(name, "") for name in _OF_A_LAUNCH)
        self.job = signals.new_job(recording, launch)
        sink.status.exchange = Exchange(self.job)
        with sink.writing() as files:
            self._part = files.path
        self._alarm = signals.alarm(recording, self.job)
        self._is_alarmed = self._is_ending = False
        self._changing = threading.RLock()
        self._samples = Samples(recorder)
        self._sendings = Sendings(
            recorder, sink, lambda: writer.queue_progress(with_open_block=True)
        )
        self._lookout: Lookout | None = None

    def start(self, framework_folder: str) -> None:
        self._recorder.judging.peers = self
        self._lookout = Lookout(self, self._recorder, framework_folder)
        self._lookout.start()

    def leave(self) -> None:
        if self._lookout is not None:
            self._lookout.stop()

    # The recorder and the session call these, with the recorder's lock.

    def before_update(self, *, is_excused: bool) -> None:
        if not self._recorder.judging.found_harm and (
            changes := self._samples.before_update(self._part)
        ):
            self._change(**changes)
        self._sift(self._recorder.log.serial, is_excused=is_excused)
        self.act()

    def on_stored(self, serial: int) -> None:
        self._sift(serial)

    def act(self) -> None:
        if self._is_alarmed and not self._owner.is_over:
            self._owner.stop_with_job()

    def begin_saving(self, *, stops_job: bool) -> None:
        if stops_job:
            self.leave()
            signals.give(self._alarm)
        self._change(saving="begun", ended=time.time() * stops_job)

    def conclude(self, own: Verdict | None = None) -> None:
        """Say all that the job's report may need. `own` is the verdict on this rank's harm."""
        try:
            self._change(arrival=own and own.arrival, **self._samples.conclude())
            self._sendings.sift(self._recorder.log.serial)
            self._explain(own)
        finally:
            self._change(saving="done", **self._calls())
            self._sink.flush()

    def end(self, error: BaseException | None = None, *, is_well: bool = False) -> bool:
        """The process is ending. Says whether that is only because another rank has."""
        self.leave()
        self._is_ending = True
        how, obeyed = errors.of_collective(error), self.sees_alarm()
        self._change(error=how, obeyed=obeyed and not is_well, ended=time.time())
        if is_well and not obeyed:
            self._change(saving="done", still_for=0, **self._calls(), **self._samples.conclude())
        elif not self._recorder.judging.found_harm:
            self._recorder.settle_quietly()
            self.conclude()
        return how == "lost" or (obeyed and bool(how))

    # The lookout calls the rest, with no lock.

    @property
    def has_news(self) -> bool:
        return self._sendings.has_news

    @property
    def is_told(self) -> bool:
        return signals.is_given(signals.told(self.recording, self.job))

    def sees_alarm(self) -> bool:
        self._is_alarmed = self._is_alarmed or signals.is_given(self._alarm)
        return self._is_alarmed

    def tell_position(self, still_for: int, at: Frame | None) -> None:
        with self._changing:
            if not self._is_ending:
                self._change(still_for=still_for, at=at, **self._calls())
        if still_for:
            self._sink.flush()

    def compare_ranks(self) -> None:
        if self._sink.status.rank == 0:
            reporting.announce_findings(self.recording)

    def tell_news(self) -> None:
        """It has given a non-finite value, and may never come to its update."""
        try:
            with self._recorder.lock:
                if not self._owner.is_over:
                    self._recorder.settle_quietly()
                    self._sift(self._recorder.log.serial, is_excused=True)
        except Exception as error:
            self.on_bug(error)

    def save_for_job(self) -> None:
        """Recording goes on, since the rank may yet wake, and must then be stopped."""
        try:
            self._change(obeyed=True, **self._calls())
            self._sink.flush()
            with self._recorder.lock:
                if not self._owner.is_over and self._sink.status.ending == "running":
                    self._sink.status.ending = "interrupted"
                    # First the ops, as a device that waits for a collective can never be read.
                    self._writer.queue_progress(with_open_block=True)
                    self._sink.flush()
                    self._recorder.settle_quietly()
                    self._change(saving="begun")
                    self._writer.save_values()
                    self.conclude()
        except Exception as error:
            self.on_bug(error)

    def give_up(self) -> None:
        """The process is about to be ended, wherever it is."""
        if self._sink.status.ending == "running":
            self._sink.status.ending = "interrupted"
        self._sink.flush()

    def _sift(self, serial: int, *, is_excused: bool = False) -> None:
        if self._recorder.judging.found_harm:  # What follows it is NaN, and nobody will ask.
            self._recorder.ledger.given.clear()
        elif self._recorder.ledger.given and self._sendings.sift(serial, is_excused=is_excused):
            self._explain(None)
            self._sink.flush()

    def _explain(self, own: Verdict | None) -> None:
        self._sendings.explain(own)
        self._change(sent=list(self._sendings.sent))

    def _calls(self) -> dict[str, Any]:
        ledger = self._recorder.ledger
        return {"calls": ledger.latest(), "has_more_groups": ledger.has_more_groups}

    def _change(self, **changes: Any) -> None:
        """The status gets a new object, as another thread may be writing the old one."""
        with self._changing:
            status = self._sink.status
            status.exchange = dataclasses.replace(status.exchange or Exchange(), **changes)
