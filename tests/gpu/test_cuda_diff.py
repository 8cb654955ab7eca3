"""`--hash` and `tdbg diff` on a GPU."""

import tdbg

SOURCE = """
    import torch
    from torch import nn
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256)).to("cuda")
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(4):
        x = torch.randn(64, 256).to("cuda")
        loss = (model(x) - x).square().mean()  # loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    weights = [weight.detach().cpu() for weight in model.parameters()]
"""


def test_hashes_change_no_result_and_find_a_difference(record_script):
    plain, a, again = (record_script(SOURCE, hash=is_hashed) for is_hashed in (False, True, True))
    pairs = zip(plain.variables["weights"], a.variables["weights"], strict=True)
    assert all(x.equal(y) for x, y in pairs)
    found = tdbg.diff(a.folder, again.folder)
    assert found.data["same"] and found.data["certainty"] == "exact", found
    assert tdbg.diff(a.folder, plain.folder).data["same"]
    b = record_script(SOURCE.replace("- x)", "- (x.flip(0) if step == 2 else x))"), hash=True)
    first = tdbg.diff(a.folder, b.folder).data["first"]
    assert (first["step"], first["line"]) == (2, b.line_marked("loss"))


def test_against_the_cpu_it_is_rounding_and_ops_are_ranked(record_script):
    host, device = (record_script(s, hash=True) for s in (SOURCE.replace("cuda", "cpu"), SOURCE))
    found = tdbg.diff(host.folder, device.folder)
    first, errors = found.data["first"], found.data["errors"]
    assert (first["step"], first["kind"]) == (0, "rounding"), found
    assert "cuda" in first["message"] and errors["by"] == "replay", found
    assert 0 < errors["ranked"][0]["added"] < 1e-3
