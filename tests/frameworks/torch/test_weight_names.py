"""The names of weights that belong to no module."""

import pytest

TRAINING = """
def train():
    {scope}
    w, b = torch.ones(3, requires_grad=True), torch.ones(1, requires_grad=True)
    for _ in range(12):
        (w * b).sum().backward()
        w = (w - 0.01 * w.grad).detach().requires_grad_()
        b = (b - 0.01 * b.grad).detach().requires_grad_()
import torch
train()
"""


@pytest.mark.parametrize(
    ("scope", "expected"),
    [("global w, b", {"w": (3,), "b": (1,)}), ("pass", {"weight_2": (3,), "weight_1": (1,)})],
)
def test_weights_that_are_made_anew_keep_their_names(record_script, step_of, scope, expected):
    """Python gives the id of one that has died to another."""
    run = record_script(TRAINING.format(scope=scope))
    for number in range(12):
        named = step_of(run, number).blocks[0].named
        assert {n: t.layout.shape for n, t in named.items() if ".grad" not in n} == expected


def test_old_copies_of_a_model_are_left_out_of_the_census(record_script, monkeypatch):
    from tdbg.frameworks.torch.modules import Modules

    monkeypatch.setattr("tdbg.frameworks.torch.modules._MOST_MODELS", 3)
    counts, weights = [], Modules.weights

    def counted(modules):
        counts.append(len(found := weights(modules)))
        return found

    monkeypatch.setattr(Modules, "weights", counted)
    run = record_script("""
        import copy, torch
        model, x, opponents = torch.nn.Linear(2, 2), torch.ones(2), []
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in range(10):
            opponents.append(copy.deepcopy(model).requires_grad_(False))
            (model(x) - opponents[-1](x)).sum().backward()
            optimizer.step()
    """)
    assert max(counts) == 6
    assert {"weight", "Linear_10.weight"} <= set(run.recording.tensor_names(9))
