"""Every kind of origin gives a short script that shows its fault."""

import re
from pathlib import Path

import pytest

FAULTY = Path(__file__).parents[1] / "programs" / "faulty"

# A program, and a piece of the code that its reproduction must have.
PIECES = {
    "acos_gradient_at_one": "angle.backward(grad_angle)",
    "amax_over_fully_masked_row": ".masked_fill(padding.unsqueeze(2), -torch.inf)",
    "batch_norm_running_variance_overflows": "new_running_var = running_var.clone()",
    "bfloat16_autocast_rounds_to_one": "1 - probs",
    "cast_to_float16_overflows": "message = hidden.half()",
    "cholesky_raises": "gaps.sin()",
    "collate_fn_averages_empty_sample": "events = torch.empty(0, 5)",
    "cross_entropy_with_every_target_ignored": "F.nll_loss(",
    "custom_function_backward": "others = result / factors",
    "entropy_of_masked_policy": "log_probs = F.log_softmax(logits, dim=-1)",
    "fft_whitens_silence": "torch.ops.aten._fft_r2c(",
    "foreach_adam_without_epsilon": "weight.addcdiv(",
    "fused_adam_second_moment_overflows": "torch.ops.aten._fused_adamw_(",
    "hypot_gradient_at_origin": "east, north = ",
    "in_place_write_through_view": "amounts.log()",
    "memory_bank_read_next_epoch": "new_keys = keys / divisor",
    "non_reentrant_checkpoint_backward": ".backward(",
    "numpy_writes_into_tensor": "F.linear(batch, weight, bias)",
    "one_row_spoiled_before_loop": "new_counts[51] = torch.zeros(6)",
    "replay_buffer_sampled_much_later": "reward = distances / fuel",
    "slice_assignment_backward": "boxes.sqrt()",
    "tensor_hook_divides_by_zero": "grad / length",
}


@pytest.mark.parametrize("name", PIECES)
def test_the_fault_is_shown(name, record_script, reproduce):
    run = record_script(FAULTY / f"{name}.py")
    shown = reproduce(run)
    assert not shown.shortfall, shown.text
    assert re.search(r" = \(?-?(nan|inf)", shown.output)
    assert PIECES[name] in shown.code, shown.text
    assert f"of step {run.origin.step}, at {name}.py:{run.origin.line}." in shown.header
    assert len(shown.text.splitlines()) < 60
    assert "detach" not in shown.code
