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
    ("way", "size", "warned"),
    [
        ("ddp", 2, {"up.weight -R 1": False}),
        ("fsdp", 2, {"up.weight -R 1": True, "up.weight.grad -R 1": True, "randn_1:0 -R 1": False}),
        ("tp", 2, {"up.weight -R 1": True, "down.bias -R 1": False}),
        ("hsdp", 4, {"up.weight -R 1": True, "up.weight -R 2": False}),
    ],
)
def test_a_comparison_of_two_shards_says_so(job, way, size, warned):
    run = job("train.py", way, size=size)
    shown = {words: run.output(f"compare {words} --rank 0").split() for words in warned}
    assert {words: "shards" in text for words, text in shown.items()} == warned
