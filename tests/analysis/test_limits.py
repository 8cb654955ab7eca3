"""The origin is found, and no more is claimed than is known, when little else can be had."""

import pytest

from tdbg.analysis.explain import explain
from tdbg.analysis.job import Job
from tdbg.analysis.replay import Replayer


class UnreadableStore:
    """Values on a disk that fails."""

    def has(self, tensor):
        raise OSError("input/output error")


def explain_with(store, run):
    part = Job(run.folder).part
    return explain(part, Replayer(store, part.status), part.harm, part.tensor(part.harm.tensor))


def test_a_batch_over_the_memory_budget_is_explained_from_summaries(train):
    setup = "big = torch.rand(4, 1000, 1000) + 1\nbig[2, 5, 5] = 0"
    run = train("y = big[step].log().mean()  # origin", setup, max_memory="1MB")
    assert (run.origin.step, run.origin.line) == (2, run.line_marked("origin"))
    assert "log(0) is -Inf; 1 of 1,000,000 inputs is 0." in run.words
    assert "drawn from summaries" in run.words
    assert "traced to the harm" not in run.words
    assert "python -c" not in run.words


def test_a_failure_while_explaining_does_not_lose_the_origin(train, monkeypatch):
    run = train("y = x.log()  # origin", "data[21] = 0")
    monkeypatch.delenv("TDBG_DEBUG")
    verdict = explain_with(UnreadableStore(), run).verdict
    assert (verdict.origin.step, verdict.origin.line) == (2, run.line_marked("origin"))
    assert "tdbg failed to follow the values (OSError)" in verdict.notes[0]


def test_a_failure_while_explaining_is_raised_for_a_developer(train):
    run = train("y = x.log()", "data[21] = 0")
    with pytest.raises(OSError, match="input/output"):
        explain_with(UnreadableStore(), run)
