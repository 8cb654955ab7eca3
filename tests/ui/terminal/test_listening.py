"""The terminal UI on a recording that `tdbg listen` is writing."""

import time

import pytest

from tdbg.ui.shell import Shell


@pytest.fixture
def shell(streamed):
    return Shell(streamed[0].folder)


async def test_it_renews_the_report_in_place(open_ui, streamed, shell):
    train = streamed[1]
    async with open_ui("report") as ui:
        assert "no client has sent a run" in ui.text
        train(1, 1, 1)
        await ui.until("step 1 of 0-1")
        train(1, -1)
        await ui.until("NaN born in the forward pass of step 4")
        assert (shell.step, shell.outputs_before) == (4, 0)


def test_a_prompt_reads_on_before_each_command_and_stays_at_a_chosen_step(streamed, shell):
    def wait_for(steps):
        while shell.run("report").data["steps"] < steps:
            assert streamed[0].process.poll() is None
            time.sleep(0.05)

    streamed[1](1, 1, 1)
    wait_for(2)
    shell.run("goto 0")
    streamed[1](1)
    wait_for(3)
    assert shell.step == 0
