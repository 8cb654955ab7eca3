"""Programs that are no plain training loop."""

import pytest

from tdbg.analysis.job import Job

INFERENCE = """
    import torch
    from torch import nn
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(4, 4)
        def forward(self, x):
            h = self.body(x).relu()
            return h.softmax(-1)
    torch.manual_seed(0)
    model = Net()
    with torch.no_grad():
        for step in range(5):
            y = model(torch.randn(3, 4))
"""
CACHE = """
    import torch
    from torch import nn
    torch.manual_seed(0)
    model, memory = nn.Linear(8, 8), nn.LSTM(8, 8)
    optimizer = torch.optim.SGD([*model.parameters(), *memory.parameters()], lr=0.1)
    cache = torch.empty(6, 4, 8)
    cache.numpy()[:] = 111
    labels = torch.randn(4, 8)
    labels[0] = float("nan")
    for step in range(5):
        h = memory(model(torch.randn(4, 8)))[0]
        cache[step] = h.detach()
        known = ~labels.isnan()
        loss = (h + cache[: step + 1].mean(0))[known].sub(labels[known]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""
LOADER = """
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset
    torch.manual_seed(0)
    model = nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    data = torch.randn(ROWS, 4)
    shuffler = torch.Generator().manual_seed(0)
    loader = DataLoader(TensorDataset(data), 8, shuffle=False, generator=shuffler)
    for step, (x,) in zip(range(6), loader):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
"""
SMALL, LARGE = ("ROWS", "48"), ("ROWS", "300_000")


@pytest.fixture(params=[False, True], ids=["summaries", "hashes"])
def record(run, request):
    return lambda source, *edits: run(*edits, source=source, hash=request.param)


def test_a_program_with_no_backward_pass_is_compared_by_its_outputs(record, diff):
    a = record(INFERENCE)
    printing = (
        ("return h", "print((h > 0).sum().item()); return h"),
        ("4))\n", "4)); y.mul(3).max()\n"),
    )
    assert diff(a, record(INFERENCE, *printing))["same"]
    for edit, step, kind in [
        (("softmax(-1)", "softmax(0)"), 0, "argument"),
        (("softmax(-1)", "softmax(-1) * 2"), 0, "code"),
        (("randn(3, 4)", "randn(3, 4) * (1 + (step == 3))"), 3, "code"),
    ]:
        b = record(INFERENCE, edit)
        first = diff(a, b)["first"]
        assert (first["step"], first["kind"], first["line"]) == (step, kind, b.line(edit[1]))


def test_unwritten_memory_and_nan_are_no_difference(record, diff):
    garbage = ("111", "-5"), ('float("nan")', '-float("nan")')
    found = diff(record(CACHE), record(CACHE, *garbage))
    assert found["same"], found["words"]
    b = record(CACHE, *garbage, (".square()", ".pow(2 if step < 3 else 4)"))
    first = diff(record(CACHE), b)["first"]
    assert (first["step"], first["kind"], first["line"]) == (3, "argument", b.line("loss ="))


def test_another_shuffle_is_other_data(record, diff):
    shuffled = SMALL, ("shuffle=False", "shuffle=True")
    b = record(LOADER, *shuffled, ("Generator().manual_seed(0)", "Generator().manual_seed(1)"))
    first = diff(record(LOADER, *shuffled), b)["first"]
    assert (first["step"], first["kind"], first["line"]) == (0, "data", b.line("for step"))


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["small", "large"])
def test_a_sample_that_a_late_step_reads_is_followed_to_its_change(record, diff, size):
    b = record(LOADER, size, ("shuffler =", "data[35] += 1\nshuffler ="))
    found = diff(record(LOADER, size), b)
    assert found["first"]["line"] == b.line("data[35]"), found["words"]
    assert "It first changes a result in step 4" in found["words"]


def test_a_momentum_shows_in_the_first_update_that_uses_it(record, diff):
    found = diff(record(LOADER, SMALL), record(LOADER, SMALL, ("0.9", "0.8")))
    assert (found["first"]["step"], found["first"]["phase"]) == (1, "optimizer")
    assert "0.9 in A and 0.8 in B" in found["words"]


def test_a_frozen_weight_is_an_update_that_one_run_lacks(record, diff):
    frozen = ("data =", "model.bias.requires_grad_(False)\ndata =")
    found = diff(record(LOADER, SMALL), record(LOADER, SMALL, frozen))
    assert (found["first"]["step"], found["first"]["kind"]) == (0, "code"), found["words"]
    assert "bias" in found["first"]["message"]


def test_a_long_step_may_be_cut_into_blocks_elsewhere(run, diff):
    source = """
        import torch
        w = torch.nn.Parameter(torch.linspace(0.1, 1, 4))
        optimizer = torch.optim.SGD([w], lr=0.1)
        x = w
        for turn in range(3000):
            x = (x * 1.01).tanh() + w.detach()
        x.sum().backward()
        optimizer.step()
    """
    printing = "x = w\n", "x = w\n[w.mean().item() for _ in range(7)]\n"
    a = run(source=source, max_memory="20MB")
    assert len(Job(a.folder).part.packed(0)) > 2
    assert diff(a, run(printing, source=source, max_memory="20MB"))["same"]
    late = "1.01", "(1.02 if turn == 2999 else 1.01)"
    first = diff(a, run(printing, late, source=source, max_memory="20MB"))["first"]
    assert first["message"] == "In mul, other is 1.01 in A and 1.02 in B."
