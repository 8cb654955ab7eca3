"""Light mode reads little, and makes up for it when a NaN shows."""

import pytest

import tdbg
from tdbg.analysis.job import Job
from tdbg.analysis.replaying.replay import Replayer
from tdbg.session import catching_up

pytestmark = pytest.mark.usefixtures("small_is_unread")

PROGRAM = """
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.1), nn.Linear(8, 4))
    optimizer = torch.optim.Adam(model.parameters())
    kept = []
    for step in range(30):
        x = torch.rand(6, 4) + 1
        {}
        optimizer.zero_grad()
        (model(x) - x).square().mean().backward()
        optimizer.step()
"""
FAULT = "x = (x - 9 * (step == 24)).log() * 2  # origin"
LATE = """kept.append((x - 9 * (step == 20)).log() * 2)  # origin
        x = kept[max(step - {}, 0)]"""


def summarised(run, step):
    return Job(run.folder).part.step(step).tensors["0/addmm_1:0"].summary is not None


@pytest.fixture
def replays(monkeypatch):
    steps, replay = [], catching_up.replay

    def counted(blocks, *args, is_alarmed):
        steps.extend([blocks[-1].step] * is_alarmed)
        return replay(blocks, *args, is_alarmed=is_alarmed)

    monkeypatch.setattr(catching_up, "replay", counted)
    return steps


@pytest.mark.parametrize("engine", ["native", "python"])
def test_it_reads_only_what_is_judged_and_changes_no_bit(record_script, replays, engine):
    light, full = (record_script(PROGRAM.format(""), light=x, engine=engine) for x in (True, False))
    assert [step for step in (2, 16, 24, 29) if not summarised(light, step)] == [24]
    assert replays == []
    assert light.output("trend loss") == full.output("trend loss")
    for name in ("0.weight", "2/addmm_1:0"):
        assert (light.recording.tensor(name) == full.recording.tensor(name)).all()


def test_a_nan_from_the_step_before_is_traced_there(record_script):
    run = record_script(PROGRAM.format(LATE.format(1)), light=True)
    assert (run.origin.step, run.origin.op) == (20, "log")


def test_an_older_origin_gives_the_option_that_finds_it(record_script):
    source = PROGRAM.format(LATE.format(5))
    run = record_script(source, light=True)
    assert f"{run.script.name}:{run.line_marked('origin')}" in run.words
    assert "earliest known place" in run.words
    assert "--steps 20:21" in run.words
    again = record_script(source, steps="20:21")
    assert (again.origin.step, again.origin.op) == (20, "log")
    assert not summarised(again, 18)


def test_a_harmless_nan_is_replayed_ever_more_rarely(record_script, replays):
    body = "metric = (x - 9).log().max().item()"
    run = record_script(PROGRAM.format(body), light=True, silence="all")
    assert (run.report["status"], replays) == ("ok", [1, 10, 27])


def test_a_loss_scalers_overflow_is_not_replayed(record_script, replays):
    source = PROGRAM.format("").replace(
        "kept = []", 'scaler = torch.amp.GradScaler("cpu", 2.0**127)'
    )
    source = source.replace(
        "(model(x) - x).square().mean()", "scaler.scale((model(x) - x).square().sum())"
    )
    source = source.replace("optimizer.step()", "scaler.step(optimizer), scaler.update()")
    run = record_script(source, light=True, silence="all")
    assert run.variables["scaler"].get_scale() < 2.0**125
    assert (run.report["status"], replays) == ("ok", [])


def test_a_replay_that_runs_out_of_memory_still_stops_the_run(record_script, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(Replayer, "summarise", exhausted)
    run = record_script(PROGRAM.format(FAULT), light=True)
    assert (run.exit_code, run.report["harm"]["step"]) == (3, 24)
    assert "--steps 24:25" in run.words


def test_a_replay_that_is_killed_leaves_the_step_and_its_inputs(run_script):
    kill = """
    import os, tdbg.analysis.replaying.replay, tdbg.capture.light
    tdbg.capture.light._SMALL = 1
    tdbg.analysis.replaying.replay.Replayer.summarise = lambda *_: os.kill(os.getpid(), 9)"""
    run = run_script(kill + PROGRAM.format(FAULT), "--light")
    assert run.report["status"] == "incomplete"
    assert "--steps 24:25" in run.words
    assert (tdbg.open(run.folder).tensor("sub_1:0", 24) < 0).all()


def test_only_a_watchpoint_on_ops_turns_it_off(record_script):
    on_weights, on_ops = (
        record_script(PROGRAM.format(""), light=True, watch=f"max > 99 kind={kind}")
        for kind in ("weight", "activation")
    )
    assert (summarised(on_weights, 24), summarised(on_ops, 24)) == (False, True)
    assert on_weights.report["unchecked"] == on_ops.report["unchecked"] == []


OWN_UPDATE = """
    import numpy as np
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 4))
    optimizer = torch.optim.{optimizer}
    for step in range(30):
        x = (torch.rand(6, 4) + 1) * 2
        scale = 1.0
        {before}
        optimizer.zero_grad()
        ((model(x) - x).square().mean() * scale).backward()
        optimizer.step()
        {after}
"""
ADAM, SGD = "Adam(model.parameters())", "SGD(model.parameters(), 1e-3, fused={})"
WRITE = "[0] = np.nan if step == 24 else 1"
LEAP = "if step == 24: scale, optimizer.param_groups[0]['lr'] = 1e30, 1e20"
BAD_RATE = "optimizer.param_groups[0]['lr'] = np.inf if step == 24 else 1e-3"
SAME_REPORT = {
    "numpy_writes": (ADAM, f"x.numpy(){WRITE}", ""),
    "numpy_writes_a_view": (ADAM, f"np.asarray(x[1]){WRITE}", ""),
    "numpy_writes_after_an_op": (ADAM, f"a = x.numpy(); x.mul_(2); a{WRITE}", ""),
    "numpy_writes_a_zero": (ADAM, "x.numpy()[0] = step != 24; x = x.log()", ""),
    "a_later_write_to_one_weight": (ADAM, BAD_RATE, "model[0].bias.data.clamp_(-9, 9)"),
    "the_update_overflows": (SGD.format(False), LEAP, ""),
    "a_fused_update_overflows": (SGD.format(True), LEAP, ""),
}


@pytest.mark.parametrize("engine", ["native", "python"])
@pytest.mark.parametrize("name", SAME_REPORT)
def test_the_report_is_that_of_full_mode(record_script, new_run, name, engine):
    parts = dict(zip(("optimizer", "before", "after"), SAME_REPORT[name], strict=True))
    script = new_run(OWN_UPDATE.format(**parts)).script
    light, full = (record_script(script, light=x, engine=engine).report for x in (True, False))
    assert full["origin"]["step"] == 24
    for part in ("origin", "harm"):
        assert light[part] == full[part]
