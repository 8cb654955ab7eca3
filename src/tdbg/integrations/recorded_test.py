"""One test's recording. It is made in a temporary folder, and kept only if it has a fault."""

from __future__ import annotations

import contextlib
import io
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tdbg import notices
from tdbg.analysis.job import Job
from tdbg.api import capturing
from tdbg.errors import Harm
from tdbg.options import Options
from tdbg.recording import folder, founding
from tdbg.session import closing, current, telling
from tdbg.session.plan import Plan


class RecordedTest(notices.Audience):
    """Nothing is printed while it records, since a test may check its own output."""

    def __init__(self, command: list[str], options: Options, home: Path) -> None:
        self.notes: list[str] = []
        self.has_fault = False
        self._command, self._home = command, home
        self._scratch: str | None = None
        self._path: Path | None = None
        self._recording = contextlib.ExitStack()
        with self._guard():
            self._scratch = tempfile.mkdtemp(prefix="tdbg-")
            self._path = founding.create_in(Path(self._scratch), command)
            self._recording.enter_context(notices.heard_by(self))
            capturing.giving_way.append(self._abandon)
            self._recording.callback(capturing.giving_way.clear)
            # A child has no closing line to say, and stores nothing unless an op runs.
            plan = Plan(self._path, options, "child", role_after_fork="bystander")
            self._recording.enter_context(current.instead(plan))

    def hear(self, line: str) -> None:
        if not line.startswith("warning: "):  # `end` reads all of the findings.
            self.notes.append(line)

    def end(self, error: BaseException | None) -> None:
        self._stop(error)
        with self._guard():
            if self._path is not None and folder.parts(self._path):
                self.has_fault = folder.harm_found(self._path) or folder.was_stopped(self._path)
                self.notes += () if self.has_fault else _warnings(Job(self._path))

    def keep(self) -> str:
        """Move the recording to where the user's others are, and give its report."""
        from tdbg.commands.reporting.report import report
        from tdbg.ui import plain

        assert self._path is not None
        path, text = self._path, io.StringIO()
        try:
            kept = founding.create_in(self._home, self._command)
            for part in folder.parts(path):
                shutil.move(part, kept / part.relative_to(path))
            path = kept
        except OSError as error:
            self.notes.append(f"cannot keep recordings in {self._home}: {error.strerror}.")
            self._scratch = None
        closing.close(path, quietly=True)
        with self._guard():
            plain.show(report(path), text)
        told = text.getvalue() or "tdbg: a harmful NaN or Inf was found\n"
        self.notes.append(f"{told.splitlines()[0].removeprefix('tdbg: ')}: {folder.shown(path)}")
        return f"{told}\nRecorded in {path}"

    def discard(self) -> None:
        self._abandon()
        if self._scratch is not None:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _abandon(self) -> None:
        """As on Ctrl-C: what was made last is not judged as the program's result."""
        self._stop(KeyboardInterrupt())

    def _stop(self, error: BaseException | None) -> None:
        traceback = None if error is None else error.__traceback__
        with self._guard(), contextlib.suppress(Harm):
            self._recording.__exit__(None if error is None else type(error), error, traceback)
        if error is not None:
            error.__traceback__ = traceback  # It has gone through our frames.

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        """A full disk or a bug of ours must not change a test's result."""
        try:
            yield
        except Exception as error:
            self.notes.append(f"not recorded in full: {telling.reason(error)}.")
            telling.show_where(error)


def _warnings(job: Job) -> Iterator[str]:
    for finding in job.findings:
        if finding.severity == "warning" and not finding.caused_by:
            place = f" at {folder.shown(finding.file)}:{finding.line}" if finding.file else ""
            yield f"warning: {finding.kind}{place}: {finding.message} {finding.advice}"
