"""What `--tdbg` adds to a run of pytest."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Generator
from typing import Any

import pytest

from tdbg.api import capturing
from tdbg.cli import pyproject, recording_options
from tdbg.errors import UsageError
from tdbg.integrations.pytest_plugin import MARKER
from tdbg.integrations.recorded_test import RecordedTest
from tdbg.options import Options
from tdbg.recording.home import default_home
from tdbg.session import engine

_NOTES = "tdbg_notes"  # an attribute of a report, which xdist carries to the main process
_MOST_NAMED = 3

Wrapper = Generator[None, Any, None]


class Hooks:
    def __init__(self, config: pytest.Config) -> None:
        try:
            settings = pyproject.nearest(config.rootpath)
            options = Options() if settings is None else recording_options.of_project(settings)
            options.check_engine()
        except UsageError as error:
            raise pytest.UsageError(f"tdbg: {error}") from None
        # Nothing is raised into a test or a fixture, so each runs as it would without us.
        watch = tuple(fields | {"action": "log"} for fields in options.watch)
        self._options = options._replace(keep_going=True, watch=watch)
        self._home = config.invocation_params.dir / default_home()
        self._test: RecordedTest | None = None
        self._ended: RecordedTest | None = None
        self._is_in_call = False
        self._tests_by_note: dict[str, list[str]] = {}

    def pytest_collection_finish(self) -> None:
        """The first use compiles the native engine, which must not count as a test's time."""
        if "torch" in sys.modules and self._options.engine == "auto":
            with contextlib.suppress(Exception):  # The first test meets it again, and tells.
                engine.native_observer("torch", is_late=True, is_demanded=False)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        if item.get_closest_marker(MARKER) is None and not capturing.open_blocks:
            self._test = RecordedTest(["pytest", item.nodeid], self._options, self._home)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Wrapper:
        self._is_in_call = True  # A subtest is reported from within it.
        yield
        self._is_in_call = False

    @pytest.hookimpl(specname="pytest_runtest_makereport")
    def pytest_runtest_makereport_end(self, call: pytest.CallInfo[None]) -> None:
        """After unittest's errors have reached `call`, and before tensors are printed for them."""
        goes_on = self._is_in_call or (call.when == "setup" and call.excinfo is None)
        if self._test is not None and not goes_on:
            self._test.end(call.excinfo.value if call.excinfo else None)
            self._ended, self._test = self._test, None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Wrapper:
        report = (yield).get_result()
        test, self._ended = self._ended, None
        if test is None:
            return
        if test.has_fault and not (report.skipped or hasattr(report, "wasxfail")):
            _fail(report, test.keep())
        test.discard()
        if test.notes:
            setattr(report, _NOTES, test.notes)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for note in dict.fromkeys(getattr(report, _NOTES, ())):
            self._tests_by_note.setdefault(note, []).append(report.nodeid)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._tests_by_note:
            terminalreporter.section("tdbg")
        for note, tests in self._tests_by_note.items():
            for test in tests[:_MOST_NAMED]:
                terminalreporter.line(test)
            if len(tests) > _MOST_NAMED:
                terminalreporter.line(f"and {len(tests) - _MOST_NAMED:,} more")
            terminalreporter.line(f"  {note}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """Ctrl-C and `pytest.exit` leave a test with no report."""
        if self._test is not None:
            self._test.discard()


def _fail(report: Any, text: str) -> None:
    if report.passed:
        report.outcome, report.longrepr = "failed", text
    elif hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("tdbg", text)
    else:
        report.longrepr = f"{report.longrepr}\n\n{text}"
