"""The origin is found, and no more is claimed than is known, when little else can be had."""

import pytest

from tdbg.analysis.job import Job
from tdbg.analysis.origins.explain import explain
from tdbg.analysis.replaying.replay import Replayer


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


def test_a_fault_in_one_block_of_gpt2_is_found_under_the_trainer(record_script, tmp_path):
    run = record_script(f"""
        import torch
        from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

        model = GPT2LMHeadModel(GPT2Config(n_layer=4, n_embd=16, n_head=2, vocab_size=50))
        gates = iter([1.0, 1.0, 0.0, 1.0])

        def gate(module, inputs, output):
            return output / (output.norm(dim=-1, keepdim=True) * next(gates))  # origin

        model.transformer.h[1].mlp.register_forward_hook(gate)
        data = [dict(input_ids=ids, labels=ids) for ids in torch.randint(50, (32, 8))]
        arguments = TrainingArguments({str(tmp_path / "out")!r}, report_to=[], use_cpu=True)
        Trainer(model, arguments, train_dataset=data).train()
    """)
    assert (run.origin.step, run.origin.line) == (2, run.line_marked("origin"))
    assert run.origin.node.startswith("transformer.h.1")
