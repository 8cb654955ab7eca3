"""Steps that are cut into blocks, with the sizes of all that scaled down."""

import numpy as np
import pytest

from tdbg.analysis.job import Job
from tdbg.analysis.origins.explain import explain
from tdbg.analysis.replaying.replay import Replayer
from tdbg.recording import folder
from tdbg.recording.part import Part

RECURRENT = """
import torch
torch.manual_seed(0)
cell = torch.nn.RNNCell(2, 2)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.001)
for step in range({steps}):
    state = torch.zeros(1, 2)
    for turn in range(100):
        state = cell(torch.ones(1, 2), state) * 1.5
        if turn == {turn}:
            state = state + {fault}  # origin
    optimizer.zero_grad()
    state.sum().backward()
    optimizer.step()
"""
NAN, BAD_GRADIENT = "(state - 2).log()", "(state * 0).sqrt()"
LATE_OVERFLOW = "(state.abs() + 1 + 100 * (step == 2)).exp() * 0"


@pytest.fixture
def record(record_script, monkeypatch):
    monkeypatch.setattr("tdbg.capture.recorder._FEWEST_NODES", 200)
    monkeypatch.setattr("tdbg.capture.lineage._LONG_BLOCK", 200)
    monkeypatch.setattr("tdbg.sinks.flight._GROUP_BYTES", 10_000)

    def run(fault="0", turn=5, steps=1, most_nodes=10**6):
        monkeypatch.setattr("tdbg.model.graph._FEWEST_NODES", most_nodes)
        source = RECURRENT.format(fault=fault, turn=turn, steps=steps)
        return record_script(source, max_memory="1MB")

    return run


def part_of(run):
    return Part(*folder.parts(run.folder))


def serials_read(part, step):
    return [block.serial for block in part.packed(step) if not part.nodes_to_read(block.serial)]


def test_names_hold_in_a_step_that_lost_blocks(record):
    whole, thinned = (part_of(record(most_nodes=n)).step(0) for n in (10**6, 600))
    assert len(thinned.blocks) < len(whole.blocks) / 2
    for kept in thinned.blocks:
        same = whole.blocks[kept.serial - thinned.blocks[0].serial]
        assert [node.name for node in kept.nodes] == [node.name for node in same.nodes]


def test_the_stored_counts_change_no_name_in_a_whole_step(record, monkeypatch):
    stored = part_of(record(steps=2))
    monkeypatch.setattr("tdbg.capture.preceding.Preceding.stems", lambda self, step: {})
    counted = part_of(record(steps=2))
    assert stored.step(1).blocks[-1].preceding and not counted.step(1).blocks[-1].preceding
    for step in (0, 1):
        assert list(stored.step(step).tensors) == list(counted.step(step).tensors)


def test_a_block_read_alone_is_that_of_the_whole_step(record):
    run = record(most_nodes=900)
    whole, part, untouched = part_of(run).step(0), part_of(run), part_of(run)
    for block in reversed(whole.blocks):
        alone = part.block(block.serial)
        assert [t.name for t in alone.tensors] == [t.name for t in block.tensors]
        for tensor in block.tensors[::29]:
            assert part.tensor_named(0, tensor.name) is alone.tensors[tensor.position]
            assert untouched.summary_named(0, tensor.name) == tensor.summary
    assert untouched.summary_named(0, "tanh_999:0") is untouched.tensor_named(0, "sum_1:1") is None
    assert serials_read(untouched, 0) == []
    assert part.step(0).blocks[0] is alone


@pytest.mark.parametrize("turn", [1, 50, 98])
@pytest.mark.parametrize(("fault", "phase"), [(NAN, "forward"), (BAD_GRADIENT, "backward")])
def test_the_origin_is_found_wherever_it_lies(record, fault, phase, turn):
    run = record(fault, turn, most_nodes=600)
    assert (run.origin.phase, run.origin.line) == (phase, run.line_marked("origin"))
    assert np.isfinite(run.recording.tensor(run.origin.tensor, 0)).sum() == 0
    if turn == 50:
        assert "skips a stretch of this step" in run.words
        assert ("the derivative's own arithmetic" in run.words) == (phase == "backward")


def test_backward_ops_keep_their_lines_beyond_the_recent_nodes(record_script):
    source = """
        import torch
        x = weight = torch.ones(2, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.01)
        x = (x * 0).sqrt()  # origin
        for turn in range(15_100):
            x = x.neg()
        x.sum().backward()
        optimizer.step()
    """
    run = record_script(source, max_memory="1MB")
    assert (run.origin.phase, run.origin.line) == ("backward", run.line_marked("origin"))


def test_the_walk_reads_no_more_blocks_than_memory_allows(record, monkeypatch):
    part = part_of(record(NAN))
    monkeypatch.setattr("tdbg.model.graph._FEWEST_NODES", 500)
    harmed = part.tensor(part.harm.tensor)
    verdict = explain(part, Replayer(part, part.status), part.harm, harmed).verdict
    assert verdict.origin.node == "log_1"
    assert len(serials_read(part, 0)) <= 4 and len(part.packed(0)) > 8


def test_the_history_of_an_overflow_builds_no_old_step(record):
    run = record(LATE_OVERFLOW, steps=3)
    part = part_of(run)
    harmed = part.tensor(part.harm.tensor)
    verdict = explain(part, Replayer(part, part.status), part.harm, harmed).verdict
    assert "in 2 earlier steps" in verdict.growth.text
    assert serials_read(part, 0) == [] and len(serials_read(part, 1)) <= 1


def test_a_verdict_keeps_the_ends_of_a_very_long_path(record, monkeypatch):
    monkeypatch.setattr("tdbg.analysis.origins.facts.HOPS_AT_EACH_END", 20)
    run = record(NAN)
    path = [hop.tensor for hop in Job(run.folder).verdict.path]
    assert (len(path), path[0], path[-1]) == (40, "log_1:0", "sum_1:0")
    assert "lists the first and the last 20" in run.words
