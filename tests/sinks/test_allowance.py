"""Processes that are no ranks of a job keep to one disk budget together."""

import os
import signal

import pytest

from tdbg.recording import folder
from tdbg.recording.part import Part
from tdbg.sinks.allowance import Allowance

BUDGET = 8 * 10**6


@pytest.fixture
def opened(new_sink):
    def open_sink(recording):
        sink = new_sink(recording, BUDGET)
        sink.open()
        return sink

    return open_sink


def test_a_process_gets_the_disk_that_earlier_ones_left(recording, new_sink, block):
    for _ in range(6):
        sink = new_sink(recording, max_disk=2 * 10**6)
        sink.open()
        for step in range(100):
            sink.add_block(block(step), [])
        sink.flush()
    assert folder.size(recording) <= 2 * 10**6
    assert all(99 in Part(part).kept_steps for part in folder.parts(recording))


def test_processes_that_start_together_divide_the_budget(recording, opened, block):
    sinks, peak = [opened(recording) for _ in range(8)], 0
    for step in range(60):  # Alone, each would keep 2 MB of ops.
        for sink in sinks:
            sink.add_block(block(step, nodes=400), [0])
            sink.flush()
        peak = max(peak, folder.size(recording))
    assert peak <= BUDGET
    assert all({57, 58, 59} <= set(Part(part).kept_steps) for part in folder.parts(recording))


def test_two_that_save_values_at_once_are_not_given_the_same_room(recording, opened):
    sinks = [opened(recording) for _ in range(2)]
    with sinks[0].writing() as first, sinks[1].writing() as second:
        assert first.budget + second.budget <= BUDGET
        assert min(first.budget, second.budget) > BUDGET // 3


@pytest.mark.parametrize("ending", ["closed", "killed"])
def test_one_that_has_ended_holds_only_what_it_wrote(recording, opened, ending):
    if ending == "closed":
        opened(recording).close()
    elif child := os.fork():
        os.waitpid(child, 0)
    else:
        try:
            with opened(recording).writing():
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    assert len(folder.parts(recording)) == 1
    allowance = Allowance(folder.new_part(recording, "next"), BUDGET, BUDGET)
    assert BUDGET - 10**4 < allowance.ask(used=0, coming=None) < BUDGET
