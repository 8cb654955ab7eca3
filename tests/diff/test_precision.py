"""float32 against bfloat16: the op that adds the most error, and not those that inherit it."""

import pytest

DEEP = """
    import torch
    from torch import nn
    torch.manual_seed(0)
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Linear(32, 32) for _ in range(4))
        def forward(self, x):
            x = self.layers[1](self.layers[0](x).tanh())
            shifted = x + 20
            x = shifted - 20
            return self.layers[3](self.layers[2](x).tanh())
    model = Net()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(STEPS):
        x = torch.randn(64, 32)
        with torch.autocast("cpu", torch.bfloat16, enabled=False):
            y = model(x)
        optimizer.zero_grad()
        (y.float() - x).square().mean().backward()
        optimizer.step()
"""
AUTOCAST = "enabled=False", "enabled=True"
WHOLE = ("Net()", "Net().bfloat16()"), ("model(x)", "model(x.bfloat16())")


@pytest.mark.parametrize("edits", [[AUTOCAST], WHOLE], ids=["autocast", "whole"])
@pytest.mark.parametrize("steps", [1, 8])
def test_ops_are_ranked_by_the_error_that_they_add(run, diff, edits, steps):
    length = "STEPS", str(steps)
    a, b = run(length, source=DEEP), run(length, *edits, source=DEEP)
    for found, right in ((diff(a, b), b), (diff(b, a), a)):
        assert (found["first"]["step"], found["first"]["kind"]) == (0, "dtype")
        assert found["errors"]["by"] == "replay"
        worst = found["errors"]["ranked"][0]
        assert (worst["op"], worst["line"]) == ("sub", right.line("shifted - 20"))
        errors = {op["node"]: op for op in found["errors"]["by_depth"]}
        assert errors["layers.0/addmm_1"]["error"] < 0.01 < errors["layers.2/addmm_1"]["error"]
        assert errors["layers.2/addmm_1"]["added"] < worst["added"] / 2
    assert "depth" in found["words"] and "The relative error that each op adds" in found["words"]


def test_without_values_the_ranking_comes_from_summaries(run, diff):
    a, b = (run(("STEPS", "3"), *edits, source=DEEP) for edits in ([], [AUTOCAST]))
    for path in b.folder.glob("parts/*/values-*"):
        path.unlink()
    found = diff(a, b)
    assert found["first"]["line"] == b.line("self.layers[0]")
    assert found["errors"]["by"] == "summaries" and "These are rough" in found["words"]
    assert b.line("shifted - 20") in [op["line"] for op in found["errors"]["ranked"][:3]]
