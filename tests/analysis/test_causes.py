"""The report says why the origin went wrong, with advice that fits the op."""

import pytest

MASKED = "h.masked_fill(x[:, :1] > 0, -torch.inf)"
ONE_MASKED = "h.masked_fill(torch.arange(3) == 0, -torch.inf)"
FORWARD = {
    "zero over zero": ("(x * 0) / (x * 0)", "0 / 0 is NaN; all 32 divisors are 0", "away from 0"),
    "zero norm": ("1 / (x * 0).norm()", "1 / 0 is Inf", "F.normalize"),
    "zero count": ("x.sum() / (x < 0).sum()", "the divisor is 0", "if it is a count"),
    "zero number": ("x / 0.0", "/ 0 is Inf", "Python number"),
    "tiny divisor": ("100 * x / (x * 1e-37)", "the divisor is nearly 0", "further from 0"),
    "remainder": ("x % (x * 0)", "% 0 is NaN", "away from 0"),
    "log of a probability": ("(x * 0).log()", "log(0) is -Inf", "log space"),
    "log of a count": ("(x * 2).floor().sub(1).mul(5).log()", "log(0) is -Inf", "log1p"),
    "log of a negative": ("(x * 0 - 2).log()", "log(-2) is NaN", "makes the input negative"),
    "log1p": ("(x * 0 - 1).log1p()", "log1p(-1) is -Inf", "above -1"),
    "root just below zero": ("(x * 0 - 1e-7).sqrt()", "sqrt(-1e-7) is NaN", "rounding"),
    "rsqrt in float16": ("(x.half() * 0).rsqrt()", "rsqrt(0) is Inf", "1e-4"),
    "fractional power": ("(-x) ** 0.3", "no fractional power", "x.sign()"),
    "negative power": ("(x * 0) ** -3", "0 ** -3 is Inf", "away from 0"),
    "domain": ("(x * 0 + 1.0000001).acos()", "acos(1.00000012) is NaN", "inside [-1, 1]"),
    "pole": ("(x * 0).lgamma()", "poles at 0", "positive"),
    "exp": ("(x * 0 + 100).exp()", "exp(100) overflows float32", "logsumexp"),
    "cast": ("(x * 0 + 1e5).half()", "1e5 does not fit in float16", "bfloat16"),
    "cast of a mask": ("(x * 0 - 1e9).half()", "-1e9 does not fit", "torch.finfo"),
    "product": ("(x.half() * 300) @ (x.half().T * 300)", "mm overflows float16", "in float32"),
    "negative determinant": ("(-torch.eye(3) * x[0, 0]).logdet()", "is negative", "slogdet"),
    "one value": ("x[:1].std(dim=0)", "std of a single value", "correction=0"),
    "no values": ("x[x < 0].mean()", "mean of no elements", "x.numel()"),
    "no targets": ("F.cross_entropy(h, torch.full([8], -100))", "ignore_index (-100)", "Skip"),
    "no class weight": (
        "F.cross_entropy(h, torch.zeros(8).long(), torch.tensor([0.0, 1, 1]))",
        "class weight of 0",
        "Skip",
    ),
    "no alignment": (
        "F.ctc_loss(h[:2, None].log_softmax(-1), torch.ones(1, 2).long(), [2], [2])",
        "CTC found no alignment",
        "zero_infinity",
    ),
    "no epsilon": ("F.layer_norm(x * 0, [4], eps=0)", "layer_norm divides by", "`eps` above 0"),
    "masked row": (f"{MASKED}.softmax(-1)", "A whole row is masked", "unmasked"),
    "mask of the wrong sign": (
        "h.masked_fill(torch.arange(3) == 0, torch.inf).softmax(-1)",
        "The mask is Inf",
        "Mask with -Inf",
    ),
    "mask times zero": (f"{ONE_MASKED} * 0", "0 * Inf is NaN", "masked_fill"),
    "masked target": (f"F.cross_entropy({ONE_MASKED}, torch.zeros(8).long())", "picks", "unmask"),
    "mask by multiplying": ("(x < 0) * -torch.inf", "cannot be made by multiplying", "where"),
    "literal": ("h * torch.tensor([1, 2, torch.nan])", "writes NaN on purpose", "missing values"),
}
BACKWARD = {
    "sqrt": ("(h - h.detach()).sqrt()", "gradient of sqrt is infinite at 0", "inside the root"),
    "pow": ("(h - h.detach()) ** 0.4", "gradient of x ** 0.4 is infinite at 0", "Clamp the base"),
    "div": ("torch.where(x[:, :3] < 0, h / (x[:, :3] * 0), 0)", "divides by 0", "before the op"),
    "acos": ("(h - h.detach() + 1).acos()", "gradient of acos is infinite at 1", "inside"),
    "hypot": ("torch.hypot(h * 0, h * 0)", "both its inputs are 0", "epsilon"),
    "any other": ("((h * 1e-30) * 1e30) * 1e30", "In the gradient of mul: mul overflows", ""),
}


@pytest.mark.parametrize(("expression", "cause", "advice"), FORWARD.values(), ids=FORWARD)
def test_a_forward_op_is_explained(train, expression, cause, advice):
    run = train(f"y = {expression}  # origin")
    assert run.origin.line == run.line_marked("origin")
    assert cause in run.origin.cause, run.text
    assert advice in " ".join(run.report["advice"]), run.text


@pytest.mark.parametrize(("expression", "cause", "advice"), BACKWARD.values(), ids=BACKWARD)
def test_a_gradient_is_explained_by_its_forward_op(train, expression, cause, advice):
    run = train(f"y = {expression}  # origin")
    assert (run.origin.phase, run.origin.line) == ("backward", run.line_marked("origin"))
    assert cause in run.origin.cause, run.text
    assert advice in " ".join(run.report["advice"]), run.text


@pytest.mark.parametrize("kind", ["foreach=False", "foreach=True"])
def test_an_optimizer_without_epsilon_is_told_to_have_one(train, kind):
    setup = f"data[:, 0] = 0\noptimizer = torch.optim.Adam(model.parameters(), eps=0, {kind})"
    run = train("y = h", setup)
    assert "Give the optimizer an `eps` above 0" in run.words
    assert "--> torch/optim/adam.py:" in run.words
    assert "That is already damaged: do not save this model." in run.words


def test_an_epsilon_that_the_type_cannot_hold_is_named(train):
    run = train("y = x.half() / (x.half() * 0 + 1e-9)")
    assert "The epsilon of 1e-9 is 0 in float16." in run.words


def test_float64_is_said_to_avoid_a_zero_that_comes_of_rounding(train):
    run = train("y = (1 - (x * 0 + 20).sigmoid()).log()")
    assert "In float64, the last few ops give -20 instead. The harm is then gone." in run.words


def test_float64_finds_an_underflow_far_before_the_origin(train):
    run = train("y = x * 1e-30 * 1e-30\nfor _ in range(9):\n    y = y * 1\ny = y.log()")
    assert "In float64, the step up to here gives -13" in run.words


def test_float64_is_said_only_to_move_the_harm(train):
    run = train("y = (1 - (x * 0 + 20).sigmoid()).log().sqrt()")
    assert "But the harm is then born at sqrt_1." in run.words


def test_float64_is_said_not_to_help_with_a_true_zero(train):
    assert "float64 in the last few ops does not help." in train("y = (x - x).log()").words


@pytest.mark.parametrize("expression", ["x[x < 0].mean()", "x[:1].var(0)", "(x * 1e6).half()"])
def test_float64_is_not_mentioned_where_the_cause_settles_it(train, expression):
    assert "float64" not in train(f"y = {expression}").words.partition("Next")[0]


def test_a_weight_that_was_bad_from_the_start_is_not_called_finite(train):
    run = train("y = h", "model.bias.detach().numpy()[0] = float('nan')")
    assert run.origin is not None
    assert "still finite" not in run.words
