"""A large tensor that is filled in pieces is neither read again nor copied."""

import numpy as np
import pytest


@pytest.mark.parametrize("gap", [0, 1])
def test_a_tensor_filled_in_pieces_has_the_right_summary_and_values(record_script, gap):
    run = record_script(f"""
        import torch
        bucket = torch.ones(100_000)
        model = torch.nn.Linear(1, 1)
        for step in range(2):
            torch.mul(torch.randn(30_000), 3, out=bucket[:30_000])
            torch.add(torch.rand(70_000 - {gap}), 5, out=bucket[30_000 + {gap} :])
            model(bucket.sum(0, keepdim=True)).backward()
            if step == 1:
                expected = bucket.clone()
    """)
    (tensor,) = run.recording.step(1).node("sum_1").inputs
    expected = run.variables["expected"].numpy()
    assert np.array_equal(run.recording.tensor(tensor.name, step=1), expected)
    summary, exact = run.data(f"pt {tensor.name}")["summary"], expected.astype(np.float64)
    assert (summary["min"], summary["max"]) == (exact.min(), exact.max())
    assert summary["mean"] == pytest.approx(exact.mean(), rel=1e-6)
    assert summary["negative"] == (exact < 0).sum()
    assert tensor.summary.variance == pytest.approx(exact.var(), rel=1e-5)
