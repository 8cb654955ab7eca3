"""Puts a session's crew together, as its options ask and as the program comes to need it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tdbg.capture.light import Light
from tdbg.errors import EngineUnavailable
from tdbg.model.columns import Columns, Leaves
from tdbg.recording import folder
from tdbg.session import catching_up, engine, telling
from tdbg.session.attention import Attention
from tdbg.session.crew import Crew
from tdbg.session.debugging.steering import Steering
from tdbg.session.findings import Findings
from tdbg.session.plan import Plan
from tdbg.session.tap import Tap
from tdbg.session.writer import Writer
from tdbg.sinks.lasting import LastingSink

if TYPE_CHECKING:
    from tdbg.session.session import Session
    from tdbg.session.watching.watcher import Watcher


class Assembly:
    """What only some runs need is imported only for them."""

    def __init__(self, plan: Plan, session: Session) -> None:
        self._plan, self._session = plan, session
        sink = LastingSink(plan.recording, plan.new_status(), plan.options.max_disk)
        steering = Steering(plan.recording, sink.status.rank, self.watcher)
        findings = Findings(plan.recording, sink, plan.options.silence, session.open_part)
        self.crew = Crew(sink, steering, findings)
        self.attention = Attention(plan.options, self.crew)
        self._tap = Tap(sink, steering, range(*plan.options.steps), self._leaves_of)
        self._why_python = ""

    def attach(self, framework: str, *, is_late: bool) -> None:
        """The program has imported the framework."""
        plan, crew, status = self._plan, self.crew, self.crew.sink.status
        native = self._native_observer(framework, is_late)
        mailbox = folder.mailbox(plan.recording)
        crew.engine = loaded = engine.load(
            framework, self._tap, self._session, status.max_memory, mailbox, native
        )
        status.engine = "python" if native is None else "native"
        status.framework, status.versions[framework] = framework, loaded.version
        status.is_light = self.attention.is_mostly_light and loaded.has_light_mode
        crew.findings.attach(loaded.recorder)
        if status.is_light:
            loaded.recorder.judging.light = Light(self.attention.may_be_light, self._replay)
        if plan.options.watch or plan.watchpoints:
            self.watcher().begin(plan.options.watch, plan.watchpoints)
        if plan.options.dump and plan.role != "bystander":
            from tdbg.session.dumping.dumper import Dumper

            crew.dumper = Dumper(loaded.recorder, crew.sink, plan.options.dump)
            self._tap.dumper = crew.dumper
        loaded.recorder.ledger.on_join = self._session.on_join
        if plan.options.hash and plan.role != "bystander":
            self._tap.hash_tensors(loaded.recorder)
        loaded.install(is_late=is_late)

    def open_part(self) -> None:
        """The process has turned out to be worth recording."""
        crew = self.crew
        crew.sink.open()
        if self._why_python and not crew.sink.status.rank:
            telling.tell_of_python_engine(self._why_python)
        crew.writer = Writer(
            crew.attached.recorder,
            crew.sink,
            self._session.on_bug,
            crew.steering.look_for_prompt,
            self._on_progress,
        )
        crew.steering.begin(crew.attached, crew.writer.write_progress)
        crew.writer.start()
        if crew.dumper is not None:
            crew.dumper.open()
        self._plan.on_open()

    def join_job(self, writer: Writer) -> None:
        from tdbg.session.ranks.member import Member

        crew, recorder = self.crew, self.crew.attached.recorder
        crew.member = Member(self._session, self._plan.recording, recorder, crew.sink, writer)
        crew.member.start(crew.attached.folder)
        self._plan.on_join()

    def watcher(self) -> Watcher:
        crew = self.crew
        if crew.watcher is None:
            from tdbg.session.watching.watcher import Watcher

            recorder = crew.attached.recorder
            crew.watcher = Watcher(recorder, crew.sink, self._session)
            recorder.judging.checkpoints = self._tap.watcher = crew.watcher
        return crew.watcher

    def _native_observer(self, framework: str, is_late: bool) -> object:
        asked = self._plan.options.engine
        try:
            if asked != "python":
                is_demanded = asked == "native"
                return engine.native_observer(framework, is_late=is_late, is_demanded=is_demanded)
        except EngineUnavailable as reason:
            self._why_python = str(reason)
        return None

    def _leaves_of(self, serial: int) -> Leaves:
        return self.crew.attached.recorder.keeper.leaves(serial)

    def _replay(self, blocks: Sequence[Columns], is_alarmed: bool) -> list[dict[int, bytes]]:
        crew, keeper = self.crew, self.crew.attached.recorder.keeper
        return catching_up.replay(blocks, keeper, crew.sink, crew.writer, is_alarmed=is_alarmed)

    def _on_progress(self, is_routine: bool) -> None:
        if self.crew.watcher is not None:
            self.crew.watcher.write(is_routine)
