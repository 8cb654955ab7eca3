"""A thread that acts for a rank while that is stuck in a collective.

Python runs no signal handler there. And on a GPU the rank may be stuck in a wait of ours, with the
recorder's lock, so this thread never takes that.
"""

from __future__ import annotations

import _thread
import contextlib
import signal
import sys
import threading
import time
from types import FrameType
from typing import TYPE_CHECKING

from tdbg.capture.recorder import Recorder
from tdbg.capture.stacks import is_user_file
from tdbg.errors import HARM_STATUS
from tdbg.model.location import Frame

if TYPE_CHECKING:
    from tdbg.session.ranks.member import Member

_TICK_SECONDS = 0.2
_SECONDS_TO_COME = 3  # for a rank that still runs to stop by itself, perhaps at a harm of its own
_SECONDS_TO_WAKE = 10  # after the report, for one that is stuck. gloo wakes it, but NCCL does not.
_FIRST_COMPARISON = 8  # seconds. Each later one waits twice as long.


class Lookout:
    def __init__(self, member: Member, recorder: Recorder, framework_folder: str) -> None:
        self._member, self._recorder, self._framework_folder = member, recorder, framework_folder
        self._stopped = threading.Event()
        now = time.monotonic()
        self._position, self._moved_at = (-1, -1), now
        self._still_for = 0
        self._alarmed_at: float | None = None
        self._has_saved = False
        self._stuck: tuple[object, float] = None, now
        self._started, self._compare_after = now, _FIRST_COMPARISON

    def start(self) -> None:
        with contextlib.suppress(RuntimeError):  # Python is shutting down.
            _thread.start_new_thread(self._run, ())

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # They are the program's.
        try:
            while not self._stopped.wait(_TICK_SECONDS):
                self._tick(time.monotonic())
        except Exception as error:
            self._member.on_bug(error)

    def _tick(self, now: float) -> None:
        member, log = self._member, self._recorder.log
        if (position := (log.serial, len(log.sites))) != self._position:
            self._position, self._moved_at = position, now
        seconds = int(now - self._moved_at)
        still_for = seconds and 1 << seconds.bit_length() - 1  # So the status seldom changes.
        if member.sees_alarm():
            self._obey(now)
        elif still_for != self._still_for or not still_for:
            member.tell_position(still_for, self._user_frame() if still_for else None)
            if still_for == 1 and member.has_news:
                _thread.start_new_thread(member.tell_news, ())
            if still_for >= _FIRST_COMPARISON:
                member.compare_ranks()
        self._still_for = still_for
        if now - self._started > self._compare_after:
            self._compare_after *= 2
            member.compare_ranks()

    def _obey(self, now: float) -> None:
        self._alarmed_at = self._alarmed_at or now
        is_stuck = now - self._moved_at > 2 * _TICK_SECONDS
        if not self._has_saved and (is_stuck or now - self._alarmed_at > _SECONDS_TO_COME):
            self._has_saved = True
            _thread.start_new_thread(self._member.save_for_job, ())
        frame = _main_frame()
        place = self._position, id(frame), frame and frame.f_lasti
        if place != self._stuck[0] or not self._member.is_told:
            self._stuck = place, now
        elif now - self._stuck[1] > _SECONDS_TO_WAKE:
            self._member.give_up()
            _exit_now()

    def _user_frame(self) -> Frame | None:
        frame = _main_frame()
        while frame and not is_user_file(frame.f_code.co_filename, self._framework_folder):
            frame = frame.f_back
        return frame and self._recorder.stacks.at_offset(frame.f_code, frame.f_lasti)


def _main_frame() -> FrameType | None:
    return sys._current_frames().get(threading.main_thread().ident or 0)


def _exit_now() -> None:
    import posix  # `os._exit` has a hook of ours, which would wait for the recorder.

    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    posix._exit(HARM_STATUS)
