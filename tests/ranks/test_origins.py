"""One report for the job, which names the rank and the line that bore the value."""

import shutil
import time
from pathlib import Path

import pytest


def check(run, marker, rank, phase, op, step=3):
    origin = run.report["origin"]
    found = [origin[key] for key in ("rank", "step", "phase", "op", "line")]
    assert found == [rank, step, phase, op, run.line_marked(marker)], run.text
    # What was printed, and only once, is what the recording says in the end.
    assert run.stderr.count(" born in ") == 1, run.stderr
    assert f" of step {step} on rank {rank}\n" in run.stderr
    assert run.recording.tensor(origin["tensor"], step=step) is not None


@pytest.mark.parametrize("phase", ["forward", "backward"])
@pytest.mark.parametrize(
    ("way", "size", "options"),
    [
        ("ddp", 2, {"engine": "python"}),
        ("ddp-view", 4, {"engine": "native"}),
        ("ddp-unused", 2, {"light": True}),
        ("fsdp", 2, {"engine": "python"}),
        ("fsdp", 4, {"engine": "native"}),
        ("fsdp", 2, {"light": True, "hash": True}),
        ("tp", 2, {"engine": "python"}),
        ("fsdp-tp", 4, {"engine": "native"}),
    ],
)
def test_a_fault_on_one_rank_is_found_there(job, way, size, options, phase):
    run = job("train.py", way, phase, size=size, **options)
    assert run.exit_codes == [3] * size, run.stderr
    check(run, phase, size - 1, phase, {"forward": "log", "backward": "div"}[phase])
    assert run.report["error"] is None
    if way != "tp":  # There, the other rank's copy of the loss stays finite.
        assert [each["rank"] for each in run.report["crossings"]] == [size - 1]
    assert [f for f in run.report["findings"] if f["severity"] == "warning"] == []


@pytest.mark.parametrize(
    ("hops", "options"),
    [
        ("send broadcast all_reduce", {"engine": "python"}),
        ("all_gather all_to_all reduce_scatter", {"engine": "native"}),
        ("functional scatter gather", {"light": True}),
        ("reduce any", {"keep_going": True}),
    ],
)
def test_it_is_followed_over_several_hops_to_a_rank_that_sees_no_harm(job, hops, options):
    last = len(hops.split())
    run = job("relay.py", *hops.split(), size=last + 1, **options)
    check(run, "origin", last, "forward", "sqrt", 2)
    kinds = [{"functional": "all_reduce", "any": "send"}.get(hop, hop) for hop in hops.split()]
    crossings = [(each["rank"], each["collective"]) for each in run.report["crossings"]]
    assert crossings == list(zip(range(last, 0, -1), kinds, strict=True))
    assert run.report["harm"]["kind"] == "loss"
    assert "On rank 0, in step 2 it reached the loss" in run.words
    assert "4 inputs are negative" in run.report["origin"]["cause"]
    if options.get("keep_going"):
        assert run.stdout == ["finished\n"] * (last + 1)
    else:
        assert run.exit_codes[0] == 3 and set(run.exit_codes) <= {0, 3}, run.stderr
        assert "Traceback" not in run.stderr


def test_parts_that_are_copied_together_later_give_the_same_origin(job):
    run = job("relay.py", "all_reduce", apart=True)
    assert "NaN arrived" in run.words and "does not say what rank 1 gave" in run.words
    assert "born in" not in run.stderr
    run.folder, first = Path(run.folders[1]), run.folder
    assert [each["kind"] for each in run.report["findings"]] == ["rank_lost"]
    shutil.copytree(first / "parts", run.folder / "parts", dirs_exist_ok=True)
    report = run.report
    assert (report["origin"]["rank"], report["origin"]["line"]) == (1, run.line_marked("origin"))
    assert (report["status"], report["error"], report["findings"]) == ("nonfinite", None, [])


def test_a_part_of_another_run_of_the_same_command_is_named_and_not_asked(job):
    other = job("relay.py", "all_reduce", apart=True)
    time.sleep(1)
    run = job("relay.py", "all_reduce", apart=True)
    shutil.copytree(Path(other.folders[1], "parts"), run.folder / "parts", dirs_exist_ok=True)
    assert len(run.report["foreign_ranks"]) == 1 and "is of another job" in run.words
    assert "NaN arrived" in run.words


def test_a_job_that_keeps_going_is_reported_once(job):
    run = job("train.py", "fsdp", "backward", keep_going=True)
    check(run, "backward", 1, "backward", "div")
    assert (run.exit_codes, run.report["steps"]) == ([0, 0], 6)


def test_the_guilty_rank_is_named_though_its_trail_is_damaged(job):
    run = job("train.py", "ddp", "backward")
    asked = run.data("why up.weight.grad --rank 0")["origin"]
    assert (asked["rank"], asked["line"]) == (1, run.line_marked("backward"))
    for name in ("status.seg", "verdict.seg"):
        (file,) = run.folder.glob(f"parts/rank1-*/{name}")
        sound = file.read_bytes()
        file.write_bytes(sound[:30])
        report = run.report
        assert report["damaged_ranks"] == [1]
        assert (report["origin"]["rank"], report["origin"]["line"]) == (1, asked["line"]), name
        file.write_bytes(sound)


def test_a_scaler_excuses_other_ranks_but_not_the_bad_loss(job):
    run = job("train.py", "ddp", "scaler", "forward")
    check(run, "forward", 1, "forward", "log")
    assert run.exit_codes == [3, 3]
    assert "Rank 1 found harm, and rank 0 stopped too." in run.words


def test_a_sum_of_finite_values_that_overflows_is_born_in_the_collective(job):
    run = job("""
        import torch, torch.distributed as dist
        model = torch.nn.Linear(1, 1, dtype=torch.half)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
        model(torch.full((1,), 40000.0).half()).backward()
        dist.all_reduce(model.weight.grad)  # origin
        optimizer.step()
    """)
    assert (run.origin.op, run.origin.line) == ("allreduce", run.line_marked("origin"))
    assert "their sum overflowed" in run.origin.cause
    assert "tdbg: Inf born" in run.stderr


def test_a_result_that_is_first_read_in_a_later_step_is_followed_too(job):
    run = job("""
        import torch, torch.distributed as dist
        model, noise = torch.nn.Linear(4, 1), torch.zeros(4)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in range(5):
            model(torch.rand(4) + (0 if dist.get_rank() else noise)).backward()
            optimizer.step()
            optimizer.zero_grad()
            noise = torch.full((4,), 1.0 - 2 * (step == 1) * dist.get_rank()).log()  # origin
            dist.all_reduce(noise)
    """)
    assert (run.origin.rank, run.origin.line) == (1, run.line_marked("origin")), run.text


@pytest.mark.parametrize("is_harmed_first", [False, True])
def test_a_watchpoint_on_one_rank_stops_them_all(job, is_harmed_first):
    script = f"""
        import torch, torch.distributed as dist
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
        for step in range(10**6):
            x = torch.rand(4) * (1e3 if (step, dist.get_rank()) == (2, 1) else 1)
            (model(x.abs()) / (step != 1 or not {is_harmed_first})).backward()
            optimizer.step()
    """
    run = job(script, watch="tensor_too_large max_gt=100 op=abs stop", keep_going=True)
    assert run.exit_codes == [3, 3], run.stderr
    assert run.stderr.count("tdbg: stopped") == 1, run.stderr
