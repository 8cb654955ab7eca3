"""The origin is found, and no more is claimed than is known, when little else can be had."""

import pytest

import tdbg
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


def test_a_path_longer_than_what_is_replayed_keeps_its_origin_and_its_values(train, monkeypatch):
    monkeypatch.setattr("tdbg.analysis.origins.origin._MOST_FETCHED", 3)
    run = train("y = x.log()  # origin\nfor _ in range(9): y = y * 2", "data[21, 1] = 0")
    assert (run.origin.step, run.origin.line) == (2, run.line_marked("origin"))
    assert "Element [5, 1] of log_1:0" in run.words


def test_the_walk_follows_either_part_of_a_complex_gradient(train):
    body = """
        z = torch.fft.rfft(h * (step != 2), dim=0)
        y = (z.real**2 + z.imag**2).pow(0.3)
    """
    assert "The gradient of x ** 0.3 is infinite at 0" in train(body).origin.cause


@pytest.mark.parametrize(
    "body",
    [
        "y = h * table[step : step + 8, :3]",
        "y = h * table[torch.tensor([step]), :3]; table[torch.tensor([step])] = 1.0",
    ],
)
def test_no_budget_is_advised_for_a_table_that_none_would_have_kept(train, body):
    run = train(body, "table = torch.rand(3000, 1000)")
    recording, reasons = run.recording, set()
    for name in recording.tensor_names(3):
        try:
            recording.tensor(name, 3)
        except tdbg.ValueUnavailable as error:
            reasons.add(str(error).rpartition(". ")[2])
    assert reasons == {"Of a large table, only the rows that a step reads or writes are kept."}
