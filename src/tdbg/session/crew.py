"""The objects that make one process's part, and the steps by which they save it and stop."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tdbg.model.hits import Halt
from tdbg.session import catching_up
from tdbg.session.aftermath import HarmSaving
from tdbg.session.debugging.steering import Steering
from tdbg.session.engine import Engine
from tdbg.session.findings import Findings
from tdbg.session.writer import Writer
from tdbg.sinks.file import FileSink

if TYPE_CHECKING:
    from collections.abc import Callable

    from tdbg.session.dumping.dumper import Dumper
    from tdbg.session.ranks.member import Member
    from tdbg.session.watching.watcher import Watcher


@dataclass
class Crew:
    """The session fills it in, and holds the recorder's lock for its methods."""

    sink: FileSink
    steering: Steering
    findings: Findings
    engine: Engine | None = None
    writer: Writer | None = None  # once the process has a part
    watcher: Watcher | None = None
    dumper: Dumper | None = None
    member: Member | None = None  # once it is also a rank of a job

    @property
    def attached(self) -> Engine:
        assert self.engine is not None
        return self.engine

    @property
    def job(self) -> str | None:
        return None if self.member is None else self.member.job

    def save_harm(
        self, saving: HarmSaving, open_part: Callable[[], object], *, stops: bool
    ) -> None:
        """Each step is tried, whatever became of those before it."""
        harm, timeline = saving.harm, self.attached.recorder.timeline
        with saving.attempt():
            self.findings.on_harm()
            if self.member is not None:
                self.member.begin_saving(stops_job=stops and not self.steering.has_prompt)
        with saving.attempt():
            if self.watcher is not None:
                (self.watcher.conclude if stops else self.watcher.catch_up)()
            if stops:
                self.pause_for_last_hits()
        with saving.attempt():
            timeline.store_history(harm.step, timeline.history)
            open_part()
            if self.writer is not None:
                self.writer.queue_progress(with_open_block=True)
        with saving.attempt():
            if self.writer is not None and self.attached.has_regions:
                catching_up.open_regions(self.attached, harm, self.sink, self.writer)
        if stops:
            self.sink.status.ending = "harmed"
            if self.member is not None:
                self.member.begin_saving(stops_job=True)
        with saving.attempt():
            saving.save(timeline.leaves(with_pinned=True), is_last=stops)
        with saving.attempt():
            if self.member is not None:
                self.member.conclude(saving.verdict)
        if stops:
            with saving.attempt():
                self.dump_the_rest()

    def save_halt(self, halt: Halt) -> None:
        self.attached.hooks.stop()  # Reading values from a device runs ops.
        with self.sink.writing() as files:
            files.set_halt(halt)
        if self.member is not None:
            self.member.begin_saving(stops_job=True)
        self._save_within_step()
        if self.member is not None:
            self.member.conclude()

    def save_for_job(self) -> None:
        """Another rank has stopped it."""
        self.attached.hooks.stop()
        self._save_within_step()
        if self.member is not None:
            self.member.end()

    def save_before_death(self) -> None:
        """Only what is quick, as the process is about to be killed."""
        if self.member is not None:
            self.member.end()
        if self.writer is not None:
            self.writer.save_values()
        if self.dumper is not None:
            self.dumper.conclude()
            self.dumper.close(is_hurried=True)

    def save_all(self) -> None:
        if self.watcher is not None:
            self.watcher.conclude()
        self.findings.conclude()
        if self.writer is not None:
            self.writer.save_values()
        self.dump_the_rest()

    def dump_the_rest(self) -> None:
        if self.dumper is not None:
            self.dumper.conclude()

    def pause_for_last_hits(self) -> None:
        """A program pauses at its next op, and this one is about to end."""
        if self.watcher is not None and self.steering.has_prompt:
            self.watcher.conclude()
            self.watcher.pause()
            self.steering.pause_before_the_end()

    def stop(self) -> None:
        """Record no more. The hooks stay, as this may be any thread."""
        if self.writer is not None:
            self.writer.stop()
        if self.member is not None:
            self.member.leave()
        with contextlib.suppress(Exception):
            self.sink.close()
        self.steering.on_detach()
        if self.engine is not None:
            self.engine.hooks.stop()
            with contextlib.suppress(Exception):
                self.engine.recorder.keeper.release()
                if self.watcher is not None:
                    self.watcher.release()
        if self.dumper is not None:
            with contextlib.suppress(Exception):
                self.dumper.close(is_hurried=self.sink.status.ending == "interrupted")

    def _save_within_step(self) -> None:
        timeline = self.attached.recorder.timeline
        timeline.store_history(timeline.step, timeline.history)
        self.save_all()
