"""A real paused program under the UI, and under the plain prompt."""

import os
import sys

import pytest

from tdbg.commands import builtin
from tdbg.commands.live.cursor import LiveCursor
from tdbg.control.output import Output
from tdbg.control.program import Program
from tdbg.control.rendezvous import Listener
from tdbg.launch import launcher, programs
from tdbg.launch.debugged import Child
from tdbg.options import Options
from tdbg.ui.shell import Shell

PROGRAM = """
import itertools, os, sys, time, torch
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0)
for step in itertools.count():
    loss = (model(torch.ones(1, 2)) * 0 + 7).sum()
    loss.backward()
    optimizer.step()
    print(f"\\x1b[31mstep {step} [bold]loss {loss.item()}")
    if os.path.exists(sys.argv[0] + ".finish"):
        break
    time.sleep(0.02)
print("to its end")
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)
    return tmp_path / "train.py"


@pytest.fixture
def shell(script, tmp_path):
    program, output = programs.script(str(script), []), Output()
    with launcher.prepared(program, str(tmp_path / "rec"), Options()) as (path, environment):
        listener = Listener(path, 0)
        child = Child(program.command, environment, shares_input=False, output=output)
    steered = Program(listener, child)
    yield Shell(LiveCursor(path, builtin.registry(), steered, output))
    child.send_signal(9)
    steered.detach()


async def test_links_run_the_program_and_its_output_stays_in_sight(open_ui):
    async with open_ui("where", size=(80, 30)) as ui:
        assert "paused before step 0" in ui.text
        assert "● paused" in ui.rows[0]
        await ui.click("run -t 10")
        await ui.until("step 9 [bold]loss 7.0")
        assert "paused before step 10" in ui.text
        await ui.click("invoke_stepper")
        assert "-->" in ui.text
        await ui.run("cont sum_1")
        await ui.run("inject_value sum_1 2.5")
        await ui.run("run")
        await ui.until("step 10 [bold]loss 2.5")
        await ui.click("all output")
        assert any("step 3 [bold]loss 7.0" in row for row in ui.output)


async def test_ctrl_c_pauses_a_running_program(open_ui):
    async with open_ui("where") as ui:
        ui.send(*"continue", "enter")
        await ui.until("● running")
        await ui.until("[bold]loss")
        await ui.press("ctrl+c")
        assert "as you asked" in ui.text
        assert "● paused" in ui.rows[0]
        await ui.run("terminate")
        assert "the program was terminated" in ui.text


@pytest.mark.parametrize("options", [[], ["--plain"]])
def test_on_a_terminal_ctrl_c_pauses_and_leaving_lets_it_finish(on_terminal, script, options):
    arguments = ["debug", *options, "--out", str(script.with_name("rec")), str(script)]
    terminal = on_terminal(program=f"import os; os.execv({sys.executable!r}, "
                           f"{[sys.executable, '-m', 'tdbg', *arguments]!r})")  # fmt: skip
    terminal.expect("paused before step 0")
    terminal.send("continue\r")
    terminal.expect("loss 7.0")
    terminal.send("\x03")
    terminal.expect("as you asked")
    script.with_suffix(".py.finish").touch()
    terminal.send("exit\r")
    terminal.expect("to its end")
    assert terminal.exit_code() == os.EX_OK
