"""The prompt: editing, history, completion, and commands that are slow or fail."""

import sys
import threading

import pytest

from tdbg.commands.command import Argument
from tdbg.commands.history import History
from tdbg.commands.views import Paragraph, View
from tdbg.errors import UsageError


@pytest.fixture
def gate(add_command):
    """`stuck` waits in C code for the gate. `slow` reports its progress until it opens."""
    gate = threading.Event()

    def stuck(cursor):
        gate.wait()
        return View({}, [Paragraph("through")])

    def slow(cursor):
        while not gate.wait(0.01):
            cursor.progress.report("counting sheep", 1, 4)
        return View({}, [Paragraph("through")])

    add_command("stuck", handler=stuck)
    add_command("slow", handler=slow)
    yield gate
    gate.set()


async def test_a_burst_of_keys_keeps_its_order(open_ui):
    async with open_ui() as ui:
        await ui.press(*"vex", "backspace", *"son", "left", "left", "left", "r", "right", "i")
        assert ui.prompt == "version"


async def test_up_recalls_commands_that_start_with_the_text(open_ui):
    for line in ("lt -n head", "version", "lt -r"):
        History().add(line)
    async with open_ui() as ui:
        await ui.press(*"lt", "up", "up", "up")
        assert ui.prompt == "lt -n head"
        await ui.press("down", "down")
        assert ui.prompt == "lt"
        await ui.press("ctrl+c", "up", "up", "enter")
        assert ui.command == "version"
    assert History().lines[-1] == "version"


async def test_tab_types_what_is_shared_and_lists_the_rest(open_ui):
    async with open_ui("version") as ui:
        await ui.press(*"pt stand", "tab")
        assert ui.prompt == "pt standardize/"
        assert "4 candidates" in ui.text and "standardize/div_1:0" in ui.text
        await ui.press("s")
        assert "2 candidates" in ui.text and "standardize/div_1:0" not in ui.text
        await ui.press("tab", "tab", "enter")
        assert (ui.prompt, ui.command) == ("pt standardize/std_1:0", "version")
        await ui.press("enter")
        assert ui.command == "pt standardize/std_1:0"


async def test_tab_after_narrowing_takes_the_one_that_is_left(open_ui):
    async with open_ui("version") as ui:
        await ui.press(*"pt stand", "tab")
        await ui.press("d", "tab")
        await ui.press(*"-s")
        assert ui.prompt == "pt standardize/div_1:0 -s" and "candidate" not in ui.text


async def test_a_hundred_thousand_candidates_can_be_gone_through_and_clicked(open_ui, add_command):
    names = [f"name{number}" for number in range(100_000)]
    argument = Argument("name", value="NAME", help="", complete=lambda *_: names)
    add_command("pick", arguments=[argument])
    async with open_ui() as ui:
        await ui.press(*"pick ", "tab")
        assert "100,000 candidates" in ui.text
        await ui.press("shift+tab")
        assert ui.prompt == "pick name99999"
        await ui.click("name99990")
        assert ui.prompt == "pick name99990" and "name99991" not in ui.text


async def test_an_error_keeps_the_output_and_the_line(open_ui):
    async with open_ui() as ui:
        await ui.run("versionn")
        assert "there is no command versionn. Did you mean version" in ui.text
        assert (ui.command, ui.prompt) == ("lt", "versionn")
        await ui.press("backspace", "enter")
        assert ui.command == "version" and "versionn" not in ui.text
        await ui.run("nonsense")
        await ui.run("lt")  # typed over it
        assert ui.command == "lt"


async def test_a_long_error_can_be_read_in_full(open_ui, add_command):
    def fail(cursor):
        raise UsageError("begin " + "#" * 1000 + " finish")

    add_command("fail", handler=fail)
    async with open_ui() as ui:
        await ui.run("fail")
        assert "begin" in ui.text and "finish" not in ui.text
        await ui.press("pagedown")
        assert "finish" in ui.text


async def test_the_ui_works_when_its_first_command_fails(open_ui):
    async with open_ui("nonsense") as ui:
        assert "there is no command nonsense" in ui.text
        await ui.press("end", "pagedown", "f1", "f1", "tab", "tab", "enter")
        assert ui.command == "lt"


async def test_a_command_that_calls_exit_does_not_end_the_ui(open_ui, add_command):
    add_command("bye", handler=lambda cursor: sys.exit(4))
    async with open_ui() as ui:
        await ui.run("bye")
        assert "SystemExit: 4" in ui.text


async def test_a_paste_runs_nothing(open_ui):
    async with open_ui() as ui:
        await ui.paste("version\r\nexit\x1b[2J\n")
        assert (ui.prompt, ui.command) == ("version exit[2J", "lt")
        await ui.paste("x" * 10**6)
        assert "too long" in ui.text


@pytest.mark.parametrize("key", ["escape", "ctrl+c"])
async def test_slow_work_shows_progress_and_is_cancelled(open_ui, gate, key):
    async with open_ui() as ui:
        ui.send(*"slow", "enter", *"version", "enter")
        await ui.until("1 more to run")
        await ui.until("counting sheep")
        assert "25%" in ui.hints
        await ui.press(key)
        assert "Cancelled: slow" in ui.text and "sheep" not in ui.text
        assert ui.command == "lt"


async def test_work_shows_no_progress_until_it_is_slow(open_ui, gate, monkeypatch):
    monkeypatch.setattr("tdbg.ui.terminal.frame.QUICK", float("inf"))
    async with open_ui() as ui:
        ui.send(*"slow", "enter", *"typed")
        await ui.until("tdbg> typed")
        assert ui.app.jobs.running and "Esc cancel" not in ui.hints


async def test_keys_during_a_command_scroll_and_are_kept(open_ui, gate):
    async with open_ui() as ui:
        ui.send(*"stuck", "enter", "pagedown", *"version", "enter", *"pt x")
        await ui.until("tdbg> pt x")
        assert "lines 17-" in ui.text
        gate.set()
        await ui.rest()
        assert (ui.command, ui.prompt) == ("version", "pt x")
        await ui.click("◀ prev")
        assert ui.output[0] == "through"


@pytest.mark.parametrize("keys", [["ctrl+d"], ["escape", *"exit", "enter"]])
async def test_it_can_be_left_while_a_command_is_stuck(open_ui, gate, keys):
    async with open_ui() as ui:
        ui.send(*"stuck", "enter")
        await ui.until("Esc cancel")
        ui.send(*keys)
        await ui.until_left()
        assert ui.app.return_code == 0
