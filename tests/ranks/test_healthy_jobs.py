"""Recording a job changes nothing in it, and raises no alarm."""

import numpy as np
import pytest

from tdbg.analysis.job import Job

ENGINES = [{"engine": "native"}, {"engine": "python"}, {"light": True}]


@pytest.mark.parametrize(
    ("words", "size", "ways"),
    [
        ("ddp scaler", 2, ENGINES),
        ("ddp-view clip", 2, ENGINES[:2]),
        ("ddp-unused", 2, ENGINES[:1]),
        ("fsdp clip", 2, ENGINES),
        ("tp", 2, ENGINES),
        ("hsdp", 4, ENGINES[:1]),
        ("fsdp-tp", 4, ENGINES[1:2]),
    ],
)
def test_a_healthy_job_is_unchanged_and_has_no_finding(job, words, size, ways):
    plain = job("train.py", *words.split(), size=size, is_recorded=False)
    assert plain.exit_codes == [0] * size, plain.stderr
    names = []
    for options in ways:
        run = job("train.py", *words.split(), size=size, **options)
        assert (run.exit_codes, run.stdout) == ([0] * size, plain.stdout), run.stderr
        report = run.report
        warnings = [f for f in report["findings"] if f["severity"] == "warning"]
        assert (report["status"], report["steps"], warnings) == ("ok", 6, []), run.text
        parts = Job(run.folder).parts
        assert sorted((p.status.rank, p.step_count) for p in parts) == [(n, 6) for n in range(size)]
        for name in ("up.weight", "head.bias", "down.weight.grad", "down/addmm_1:0"):
            if name.endswith(":0") and "tp" in words:
                name = "norm/native_batch_norm_1:0"
            shown = run.data(f"pt {name} -a")
            assert np.mean(shown["values"]) == pytest.approx(shown["summary"]["mean"], abs=1e-5)
        names.append([n.name for n in parts[0].step(4).nodes() if not n.is_from_outside])
    assert all(each == names[0] for each in names)


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("fsdp", "native"),
        ("pipeline", "python"),
        ("zero", "python"),
        ("local-sgd", "native"),
        ("join", "native"),
    ],
)
def test_other_recipes_raise_no_alarm(job, name, engine):
    run = job("recipes.py", name, engine=engine)
    assert run.stdout == job("recipes.py", name, is_recorded=False).stdout, run.stderr
    report = run.report
    assert (report["status"], report["steps"], report["findings"]) == ("ok", 20, []), run.text
    assert all(status.steps >= 17 for status in (part.status for part in Job(run.folder).parts))


@pytest.mark.parametrize(
    ("way", "size", "warned", "unwarned"),
    [
        ("ddp rate", 2, [], ["up.weight -R 1", "norm.running_mean -R 1"]),
        (
            "fsdp",
            2,
            [f"up.weight{end} -R 1" for end in ("", ".grad", ".exp_avg")],
            ["randn_1:0 -R 1"],
        ),
        ("tp", 2, ["up.weight -R 1"], ["down.bias -R 1", "head.weight -R 1"]),
        ("hsdp rate", 4, ["up.weight -R 0 --rank 3"], ["up.weight -R 1 --rank 3"]),
    ],
)
def test_a_comparison_of_two_shards_says_so(job, way, size, warned, unwarned):
    run = job("train.py", *way.split(), size=size)
    run.data("rank 0")
    for words in warned + unwarned:
        caution = run.data(f"compare {words}")["other"]["caution"]
        is_shown = "shards" in run.output(f"compare {words}").split()
        assert is_shown == bool(caution) == (words in warned), words


def test_so_does_one_of_a_frozen_weight_before_the_first_update(job):
    run = job("""
        import torch
        from torch.distributed.fsdp import fully_shard
        torch.manual_seed(0)
        model = fully_shard(torch.nn.Sequential(torch.nn.Linear(4, 4).requires_grad_(False)))
        model(torch.ones(2, 4))
    """)
    assert "shards of 0.weight" in run.data("compare 0.weight -R 1 --rank 0")["other"]["caution"]
