"""What takes more than one rank to see, and the jobs that only look like it."""

import time

import pytest

from tdbg.analysis.job import Job
from tdbg.analysis.ranks import KINDS
from tdbg.analysis.ranks.stops import STILL_SECONDS

BY_HAND = """
    import sys, torch, torch.distributed as dist, torch.distributed.nn as dnn
    way, rank = sys.argv[1], dist.get_rank()
    torch.manual_seed(rank if way == "own-seeds" else 0)
    body, head = torch.nn.Linear(4, 8), torch.nn.Linear(8, 1)
    model = torch.nn.Sequential(body, head)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    data = torch.Generator().manual_seed(0 if way in ("shards", "same-data") else rank)
    if way == "shards":
        body.weight.data.normal_(generator=torch.Generator().manual_seed(rank))
    if way == "own-heads":
        head.weight.data.normal_(generator=torch.Generator().manual_seed(rank))
        head.bias.data.zero_()
    if way == "experts":
        body.register_forward_hook(lambda *call: dnn.all_to_all_single(torch.empty(6, 8), call[2]))
    if way == "shards":
        body.register_forward_hook(lambda *call: dnn.all_reduce(call[2]))
    synced = {"forgotten": body, "experts": body, "own-heads": body, "shards": head}.get(way, model)
    for step in range(6):
        optimizer.zero_grad()
        x = torch.randn(6, 4, generator=data)
        (model(x) - x[:, :1]).square().mean().backward()  # pass
        for weight in synced.parameters() if way != "local-sgd" else ():
            dist.all_reduce(weight.grad)
        optimizer.step()  # update
        for weight in model.parameters() if way == "local-sgd" and step == 2 else ():
            dist.all_reduce(weight.data.div_(2))
"""


def of_ranks(run):
    return [each for each in run.report["findings"] if each["kind"] in KINDS]


@pytest.mark.parametrize(
    ("words", "size", "marker", "step", "phrase"),
    [
        ("ddp rate", 3, "update", 4, "between rank 0 and rank 2. In step 3 their learning rates"),
        ("ddp write", 2, "write", 3, "wrote it on rank 1, and not on the other"),
        ("ddp no-sync", 2, "pass", 1, "In step 0 the ranks applied different gradients"),
        ("ddp lone-clip", 2, "clip", 1, "changed the gradients on rank 1, and not on the other"),
        ("hsdp rate", 4, "update", 4, "between rank 1 and rank 3"),
    ],
)
def test_replicas_that_drift_apart_are_named(job, words, size, marker, step, phrase):
    run = job("train.py", *words.split(), size=size)
    (found,) = of_ranks(run)
    assert (found["kind"], found["severity"]) == ("weights_drift", "warning")
    assert (found["line"], found["step"]) == (run.line_marked(marker), step), run.text
    assert phrase in found["message"]
    assert not any("running" in name for name in found["tensors"])
    assert run.stderr.count("weights_drift") == 1


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        ("right", []),
        ("local-sgd", []),
        ("shards", []),
        ("experts", []),
        ("own-heads", []),
        ("forgotten", [("weights_drift", ["1.bias", "1.weight"])]),
        ("own-seeds", [("weights_drift", ["0.bias", "0.weight", "1.bias", "1.weight"])]),
        ("same-data", [("same_batch_on_ranks", [])]),
    ],
)
def test_parallelism_by_hand(job, way, expected):
    run = job(BY_HAND, way)
    assert run.exit_codes == [0, 0], run.stderr
    assert [(f["kind"], sorted(f["tensors"])) for f in of_ranks(run)] == expected, run.text


def test_identical_batches_are_found_across_a_mesh_and_can_be_silenced(job):
    run = job("train.py", "fsdp-tp", "same-data", size=4)
    (found,) = of_ranks(run)
    assert (found["kind"], found["line"]) == ("same_batch_on_ranks", run.line_marked("call"))
    assert found["message"].startswith("Ranks 0 and 2 were given identical batches")
    run = job("train.py", "ddp", "same-data", "rate", silence="weights_drift")
    assert [each["kind"] for each in of_ranks(run)] == ["same_batch_on_ranks"]


STEPS = """
    import datetime, os, sys, time, torch, torch.distributed as dist
    way, rank = sys.argv[1], dist.get_rank()
    group = dist.new_group(timeout=datetime.timedelta(seconds=600))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1), process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    torch.manual_seed(rank)
    for step in range(3 if way == "short" and rank else 5):
        if (step, rank, way) == (1, 1, "stall and die"):  # Its last status is from the stall.
            time.sleep(3)
        if (step, way) == (3, "timeout"):  # No sooner, as a rank may stall on a busy machine.
            dist.barrier()
            dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=1), group)
        if (step, rank) == (3, 1):
            if way == "raise":
                raise ValueError("its own")
            if way.endswith("die"):
                os.kill(os.getpid(), 9)
            if way in ("sleep", "timeout"):
                time.sleep(3 if way == "timeout" else 600)  # sleep
            dist.barrier()  # barrier
        model(torch.rand(4)).backward()  # pass
        optimizer.step()
        optimizer.zero_grad()
"""


def until_it_hangs(run):
    """A rank that stalls on its way gives a finding too, so this waits for the place."""

    def is_there(found):
        lines = {clue["line"] for clue in found["clues"]} - {run.line_marked("pass")}
        is_marked = lines in ({run.line_marked("barrier")}, {run.line_marked("sleep")})
        return is_marked and found["step"] == 3 and all(map(stands_still, Job(run.folder).parts))

    def stands_still(part):
        return part.status.exchange and part.status.exchange.still_for >= STILL_SECONDS

    deadline = time.monotonic() + 60
    while not ((run.folder / "recording.json").exists() and any(map(is_there, of_ranks(run)))):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    (run.while_hanging,) = of_ranks(run)


def test_a_hang_is_explained_while_it_lasts_and_after_a_kill(job):
    run = job(STEPS, "barrier", size=3, meanwhile=until_it_hangs)
    assert run.exit_codes == [-9] * 3
    barrier, backward = (f"{run.script.name}:{run.line_marked(m)}" for m in ("barrier", "pass"))
    for found in (run.while_hanging, *of_ranks(run)):
        assert (found["kind"], found["severity"]) == ("collective_mismatch", "warning")
        assert (found["step"], found["line"]) == (3, run.line_marked("barrier"))
        assert found["message"] == (
            f"Rank 1 stopped in barrier at {barrier}. "
            f"Ranks 0 and 2 stopped in all_reduce at {backward}."
        )


def test_a_rank_that_may_only_be_slow_is_no_warning_until_it_is_killed(job):
    run = job(STEPS, "sleep", meanwhile=until_it_hangs)
    assert run.while_hanging["severity"] == "info"
    assert [clue["line"] for clue in run.while_hanging["clues"]] == [
        run.line_marked("pass"),
        run.line_marked("sleep"),
    ]
    (found,) = (each for each in of_ranks(run) if each["kind"] == "collective_mismatch")
    assert found["severity"] == "warning"
    assert "Rank 1 had not called it, and was killed while it stood still at" in found["message"]


@pytest.mark.parametrize(
    ("way", "kinds", "phrase"),
    [
        ("timeout", ["collective_mismatch"], "Rank 0 stopped in all_reduce"),
        ("short", ["collective_mismatch"], "Rank 1 never called it, and finished after 3 steps"),
        ("die", ["rank_lost"], "Rank 1 stored no ending"),
        ("stall and die", ["rank_lost"], "Rank 1 stored no ending"),
        ("raise", [], "on rank 1; no NaN or Inf caused it"),
    ],
)
def test_the_end_of_a_job_is_blamed_on_the_right_rank(job, way, kinds, phrase):
    run = job(STEPS, way)
    assert [each["kind"] for each in of_ranks(run)] == kinds, run.text
    assert phrase in run.words and "closed by peer" not in run.words
    assert run.report["status"] == "error"


def test_explaining_an_error_does_not_touch_the_variables_around_it(job):
    """`torch.distributed` has a global like this one, which warns when it is looked at."""
    run = job(
        """
import torch

class Lazy:
    def __getattribute__(self, name):
        print("touched")
        return super().__getattribute__(name)

lazy = Lazy()
torch.ones(2).sum()
raise RuntimeError("timed out")
"""
    )
    assert run.report["status"] == "error" and run.stdout == ["", ""]
