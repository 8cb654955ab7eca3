"""The UI and the plain prompt as processes on a terminal, and what they leave behind."""

import io
import re
import signal
import subprocess
import sys

import pytest

from tdbg.commands.views import Lazy, Lines
from tdbg.ui import interactive

FULL_SCREEN, MAIN_SCREEN = "\x1b[?1049h", "\x1b[?1049l"
MOUSE_ON, MOUSE_OFF = "\x1b[?1003h", "\x1b[?1003l"
CTRL_C, CTRL_D, CTRL_BACKSLASH, UP = "\x03", "\x04", "\x1c", "\x1b[A"
ALT_LEFT = "\x1b[1;3D"

HOST = """
    import asyncio, os, readline, signal
    for number in (signal.SIGWINCH, signal.SIGTSTP, signal.SIGTTOU):
        signal.signal(number, lambda *_: None)
    readline.add_history("the host's own")
    readline.set_completer(print)

    def state():
        history = range(readline.get_current_history_length())
        return (
            [signal.getsignal(number) for number in signal.valid_signals()],
            [readline.get_history_item(at + 1) for at in history],
            readline.get_completer(), readline.get_completer_delims(),
            sys.stdout, sys.stderr, os.isatty(1), os.isatty(2), asyncio.get_running_loop(),
        )

    async def main():
        before = state()
        interactive.run(shell, title="My title", command="version", is_plain={is_plain})
        await asyncio.sleep(0)
        print("unchanged:", state() == before)

    asyncio.run(main())
"""


def test_the_ui_starts_follows_the_terminal_and_restores_it(on_terminal):
    terminal = on_terminal()
    terminal.expect(FULL_SCREEN)
    terminal.expect("NaN born in the forward pass")
    terminal.send(b"\xff\x7fmouse off\r")  # The first byte is not UTF-8.
    terminal.expect(MOUSE_OFF)
    terminal.send("mouse on\r")
    terminal.expect(MOUSE_ON)
    terminal.send("lt\r" + ALT_LEFT)
    terminal.expect("1 back")
    terminal.resize(150, 40)
    terminal.expect("─" * 120)
    terminal.send(CTRL_D)
    assert MOUSE_OFF in terminal.expect(MAIN_SCREEN)
    assert terminal.exit_code() == 0
    assert terminal.modes == terminal.modes_at_start


def test_the_mouse_is_never_taken_if_that_is_saved(on_terminal, demo):
    demo.shell.run("mouse off")
    terminal = on_terminal()
    terminal.expect("NaN born in the forward pass")
    terminal.send("exit\r")
    assert terminal.exit_code() == 0
    assert MOUSE_ON not in terminal.written


def test_prints_stay_off_the_screen_and_a_stuck_command_does_not_hold_the_process(on_terminal):
    terminal = on_terminal(
        program=r"""
        import os, time
        @add
        def noisy(cursor):
            print("from python\x1b[2J")
            os.system("echo from a child >&2")
            time.sleep(10_000)
        interactive.run(shell, command="noisy")
        """
    )
    terminal.expect(r"from python\x1b[2J")
    terminal.expect("from a child")
    terminal.send(CTRL_D)
    terminal.expect(MAIN_SCREEN)
    assert "\x1b[2J" not in terminal.written.partition(MAIN_SCREEN)[0]
    terminal.expect("from python\x1b[2J\r\nfrom a child")
    assert terminal.exit_code() == 0


def test_leaving_in_the_midst_of_pytorch_does_not_abort_the_process(on_terminal):
    terminal = on_terminal(
        program="""
        import torch
        @add
        def busy(cursor):
            square = torch.ones(300, 300)
            print("started")
            while True:
                square @ square
        interactive.run(shell, command="busy")
        """
    )
    terminal.expect("started")
    terminal.send(CTRL_D)
    assert terminal.exit_code() == 0


def test_the_quit_key_ends_a_frozen_process_and_the_screen_comes_back(on_terminal):
    terminal = on_terminal(
        program="""
        import ctypes
        @add
        def freeze(cursor):
            Path("/dev/tty").write_text("frozen")
            ctypes.PyDLL(None).sleep(10_000)  # PyDLL keeps the GIL.
        interactive.run(shell, command="freeze")
        """
    )
    terminal.expect("frozen")
    terminal.send(CTRL_BACKSLASH)
    terminal.expect(MAIN_SCREEN)
    assert terminal.exit_code() == -signal.SIGQUIT


@pytest.mark.parametrize("is_plain", [False, True])
def test_a_host_with_an_event_loop_is_left_as_it_was(on_terminal, is_plain):
    terminal = on_terminal(program=HOST.format(is_plain=is_plain))
    terminal.expect("My title")
    terminal.expect("Recorded with")
    terminal.send("lt\r")
    terminal.expect("tensors in step 10")
    terminal.send("exit\r")
    terminal.expect("unchanged: ")
    assert terminal.expect("\r\n") == "True"
    assert (FULL_SCREEN in terminal.written) != is_plain


def test_the_plain_prompt_completes_recalls_and_survives_errors(on_terminal):
    terminal = on_terminal("--plain", NO_COLOR="1")
    terminal.expect("tdbg> ")
    terminal.send("ni standardize/d\t\r")
    terminal.expect("centered / spread")
    terminal.send("nonsense\r")
    terminal.expect("tdbg: there is no command nonsense")
    terminal.expect("tdbg> ")
    terminal.send(UP + UP + "\r")
    terminal.expect("centered / spread")
    terminal.expect("tdbg> ")
    terminal.send(CTRL_D)
    assert terminal.exit_code() == 0


def test_a_dumb_terminal_shows_progress_and_ctrl_c_cancels_only_the_command(on_terminal):
    terminal = on_terminal(
        TERM="dumb",
        program="""
        import time
        @add
        def slow(cursor):
            while True:
                cursor.progress.report("counting sheep", 1, 4)
                time.sleep(0.01)
        @add
        def deaf(cursor):
            while True:
                time.sleep(0.01)
        interactive.run(shell, command="slow")
        print("textual:", "textual" in sys.modules)
        """,
    )
    terminal.expect("counting sheep... 25%")
    terminal.send(CTRL_C)
    terminal.expect("cancelled.")
    terminal.send("deaf\r")
    terminal.expect("deaf...")
    terminal.send(CTRL_C)
    terminal.expect("Ctrl-C again")
    terminal.send(CTRL_C)
    terminal.expect("cancelled.")
    terminal.send("exit\r")
    terminal.expect("textual: False")
    assert not re.search(r"\x1b\[\d", terminal.written)


def test_without_a_terminal_lines_come_from_input(shell, add_command, monkeypatch, capsys):
    add_command("rows", Lines(Lazy([0], lambda number: str(1 // number))))
    monkeypatch.setattr(sys, "stdin", io.StringIO("rows\nno\x1b[2Jsense\n\nlt -n div\n"))
    interactive.run(shell, command="version")
    printed, errors = capsys.readouterr()
    assert "Recorded with" in printed and "standardize/div_1:0" in printed
    assert "ZeroDivisionError" in errors and r"no\x1b[2Jsense" in errors


def test_commands_given_beforehand_do_not_import_textual(demo_recording):
    command = [sys.executable, "-X", "importtime", "-m", "tdbg", "open", demo_recording, "-c", "lt"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "tdbg.ui.shell" in imports and "textual" not in imports
