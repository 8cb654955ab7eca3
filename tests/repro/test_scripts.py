"""What a script holds, and what it says of itself."""

import io

import pytest
import torch

from tdbg.errors import UsageError
from tdbg.recording import values

_ZERO_ROW = "data[19] = 0"
_NORMALISE = """
    length = x.square().sum(1, keepdim=True).sqrt()
    direction = x / length
    y = model(direction)
"""


def tensors(shown):
    return torch.load(io.BytesIO(shown.data), weights_only=True)


def drop_values(run):
    for path in run.folder.glob("parts/*/values-*"):
        path.unlink()


def test_it_leads_from_finite_data_to_the_fault_in_the_programs_words(train, reproduce):
    run = train(_NORMALISE, _ZERO_ROW)
    shown = reproduce(run)
    assert "length = (x ** 2).sum(dim=1, keepdim=True).sqrt()" in shown.code
    assert f"program0.py:{run.origin.line}: direction = x / length\ndirection = x / " in shown.text
    assert shown.output.splitlines() == [
        "x[3, 0] = 0.0",
        "length[3, 0] = 0.0",
        "direction[3, 0] = nan",
        "4 of 32 elements are not finite",
    ]
    (stored,) = tensors(shown).values()
    assert stored.isfinite().all()
    assert stored.untyped_storage().nbytes() == 8 * 4 * 4  # the batch, not the data set


def test_a_hidden_forward_value_is_shown_with_what_hid_it(train, reproduce):
    body = """
        sales = x[:, :3]
        relative = h / sales
        y = torch.where(sales > 0, relative, 0)
    """
    shown = reproduce(train(body, _ZERO_ROW))
    assert "y = torch.where(sales > 0, relative, " in shown.code
    assert "y.backward(grad_y)" in shown.code
    assert shown.variables["y"].isfinite().all()
    assert shown.variables["h"].grad[3].isnan().all()
    assert not shown.variables["sales"].requires_grad


def test_a_mask_shows_the_row_that_it_hid(train, reproduce):
    body = """
        scores = (h @ h.T).repeat(1, 2).masked_fill(x[:, :1] == 0, float("-inf"))
        y = scores.softmax(-1)
    """
    assert "scores[3].max() = -inf" in reproduce(train(body, _ZERO_ROW)).output


def test_random_numbers_before_the_fault_are_stored(train, reproduce):
    shown = reproduce(train("y = h / F.dropout(x[:, :3], 0.5)"))
    assert not shown.shortfall
    assert "drawn at line" in shown.text
    assert "rng" not in shown.code


_NOISE = "noise = torch.normal(torch.full([{count}], 3e38), 1e38)\ny = noise * 0"


def test_a_random_op_at_fault_draws_the_same_numbers(train, reproduce):
    run = train(_NOISE.format(count=5000))
    recorded = run.recording.tensor(run.origin.tensor, step=run.origin.step)
    assert (reproduce(run).variables["noise"].numpy() == recorded).all()


def test_without_the_generators_state_it_draws_its_own_and_says_so(train, reproduce):
    run = train(_NOISE.format(count=50))
    for path in run.folder.glob("parts/*/values-*"):  # as when the budget had no room for it
        kept = {
            key: values.File(path).read(key)
            for key in values.File(path).keys
            if "random" not in key
        }
        values.write(path, kept)
    shown = reproduce(run)
    assert not shown.shortfall
    assert "draws other numbers" in shown.header
    assert "torch.manual_seed(0)" in shown.code


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64", "complex64", "float8_e5m2"])
def test_data_keeps_its_type(dtype, train, reproduce):
    setup = f"{_ZERO_ROW}\nkept = data.to(torch.{dtype})"
    shown = reproduce(train("y = kept[8 * step :][:8].to(torch.complex128).log().abs()", setup))
    assert not shown.shortfall
    assert [tensor.dtype for tensor in tensors(shown).values()] == [getattr(torch, dtype)]


def test_of_large_tensors_only_the_part_around_the_fault_is_stored(train, reproduce):
    setup = "table = torch.rand(600, 1000) + 1\ntable[417, 3] = 2.5"
    shown = reproduce(train("y = (table - step * 0.25 - 2).abs().log()", setup))
    assert not shown.shortfall
    assert len(shown.data) < 10_000
    assert "The data is the part [417:418, 0:1000]" in shown.header


def test_bad_input_data_is_shown_as_that(train, reproduce):
    setup = "raw = data.numpy().copy()\nraw[19, 1] = float('nan')"
    shown = reproduce(train("y = model(torch.from_numpy(raw[8 * step :][:8].copy()))", setup))
    assert "The code that made the data is not inside" in shown.header
    assert "[3, 1] = nan" in shown.output


def test_a_write_by_other_code_is_said_not_to_be_inside(train, reproduce):
    body = """
        batch = x.clone()
        batch.numpy()[3, 1] = float("nan") if step == 2 else 1
        y = model(batch)
    """
    shown = reproduce(train(body))
    assert "The code that wrote it is not inside" in shown.header
    assert "batch[3, 1] = nan" in shown.output


def test_values_that_were_not_kept_get_stand_ins(train, reproduce):
    run = train(_NORMALISE, _ZERO_ROW)
    drop_values(run)
    shown = reproduce(run)
    assert "stand-ins" in shown.header
    assert "direction[0, 0] = nan" in shown.output


def test_nothing_is_made_up_for_bad_data_that_was_not_kept(train, reproduce):
    run = train("y = h * torch.tensor([1, 2, float('nan') if step else 3])")
    drop_values(run)
    with pytest.raises(UsageError, match="does not hold the values"):
        reproduce(run)


def test_a_recording_from_a_gpu_runs_on_whatever_there_is(train, reproduce, forge):
    run = train(_NORMALISE, _ZERO_ROW)
    forge(run, '"cpu"', '"cuda:1"')
    shown = reproduce(run)
    assert 'device = "cuda" if torch.cuda.is_available() else "cpu"' in shown.code
    assert 'x = data["x"].to(device)' in shown.code
    assert "direction[3, 0] = nan" in shown.output


@pytest.mark.parametrize("has_values", [True, False])
def test_a_plain_error_is_raised_again(has_values, train, reproduce):
    run = train("y = model(h if step == 2 else x)")
    if not has_values:
        drop_values(run)
    shown = reproduce(run)
    assert not shown.data
    assert "RuntimeError raised in step 2" in shown.header
    assert shown.output == "RuntimeError: mat1 and mat2 shapes cannot be multiplied (8x3 and 4x3)\n"
