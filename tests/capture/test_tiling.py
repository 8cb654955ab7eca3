"""A large tensor that is filled in pieces is neither read again nor copied."""

import numpy as np
import pytest

from tdbg.analysis.job import Job
from tdbg.capture import tiling
from tdbg.model.op import Kind


@pytest.mark.parametrize("gap", [0, 1])
def test_a_tensor_filled_in_pieces_has_the_right_summary_and_values(record_script, gap):
    run = record_script(f"""
        import torch
        bucket = torch.ones(100_000)
        model = torch.nn.Linear(1, 1)
        head, tail = bucket[:30_000], bucket[30_000 + {gap} :]
        for step in range(2):
            torch.mul(torch.randn(30_000), 3, out=head)
            torch.add(torch.rand(70_000 - {gap}), 5, out=tail)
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


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int32"])
def test_summaries_hold_however_the_pieces_fall(record_script, monkeypatch, dtype):
    joined, join = [], tiling.joined_row
    monkeypatch.setattr(tiling, "joined_row", lambda pieces: joined.append(1) or join(pieces))
    run = record_script(f"""
        import random, torch
        random.seed(0), torch.manual_seed(0)
        bucket, model, sums = torch.ones(140_000, dtype=torch.{dtype}), torch.nn.Linear(1, 1), []
        for step in range(10):
            cuts = sorted([0, len(bucket), *random.choices(range(0, len(bucket), 7000), k=4)])
            pieces = [bucket[start:stop] for start, stop in zip(cuts, cuts[1:])]
            spoilers = [bucket[::2], bucket[cuts[2] : cuts[2] + 1], bucket[:8]]
            pieces += spoilers[step % 5 : step % 5 + 1]
            for piece in random.sample(pieces, len(pieces)):
                piece.copy_(torch.randn(len(piece)) * 9 + random.choice([0, 1e3]))
            model(bucket.amax(0, keepdim=True).float().clamp(0, 1)).backward()
            sums.append(bucket.clone().double().numpy())
    """)
    assert joined
    for step, exact in enumerate(run.variables["sums"]):
        summary = run.recording.step(step).node("amax_1").inputs[0].summary
        finite = exact[np.isfinite(exact)]
        assert (summary.min, summary.max) == (finite.min(), finite.max())
        assert (summary.negative, summary.zero) == ((finite < 0).sum(), (finite == 0).sum())
        assert summary.mean == pytest.approx(finite.mean(), abs=1e-5 * summary.mean_abs)
        assert summary.variance == pytest.approx(finite.var(), rel=1e-4)


def test_handing_out_its_address_is_not_taken_for_a_write(record_script):
    run = record_script("""
        import torch
        torch.manual_seed(0)
        model = torch.nn.Linear(1, 1)
        for step in range(8):
            if step % 2 == 0:
                bucket = torch.ones(100_000)
                for piece in bucket.split(30_001):
                    torch.mul(torch.randn(len(piece)), 3, out=piece)
            model(bucket.sum(0, keepdim=True)).backward()
            if step % 2 == 0:
                bucket.data_ptr()
    """)
    part = Job(run.folder).part
    assert not [n for step in range(8) for n in part.step(step).nodes() if n.kind is Kind.OPAQUE]
