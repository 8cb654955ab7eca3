"""An exception that no NaN caused is shown with the op, its inputs and where each was made."""

import pytest

START = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
CASES = {
    "linear": (
        "nn.Sequential(nn.Linear(6, 2))(x)",
        "addmm",
        "The left operand has 4 features, and 0.weight takes 6.",
    ),
    "broadcast": ("x * torch.ones(3, 4)", "mul", "other is float32[3, 4]"),
    "cat": ("torch.cat([x, x.T])", "cat", "tensors[1] is float32[4, 5]"),
    "view": ("x.view(3, -1)", "view", "input is float32[5, 4]"),
    "convolution": ("nn.Conv1d(3, 2, 1)(x)", "convolution", "a view of"),
    "embedding": (
        "nn.Sequential(nn.Embedding(10, 2))(x.long() + 9)",
        "embedding",
        "The index 10 is not among the rows of 0.weight, 0 to 9.",
    ),
    "before any op": ("F.cross_entropy(x, torch.arange(3))", None, "target is int64[3], 0 to 2"),
}


@pytest.mark.parametrize(("call", "op", "phrase"), CASES.values(), ids=CASES)
def test_a_mismatch_shows_the_op_and_its_inputs(record_script, call, op, phrase):
    run = record_script(f"{START}x = torch.ones(5, 4)\n{call}  # raises\n")
    error = run.report["error"]
    assert (run.report["status"], run.report["origin"]) == ("error", None)
    assert (error["op"], error["line"]) == (op, run.line_marked("raises"))
    assert phrase in run.words, run.text


def test_each_input_is_shown_where_it_was_made(record_script):
    run = record_script(f"{START}a = torch.ones(5, 4)  # a\nb = torch.ones(3).exp()  # b\na + b\n")
    inputs = [(each["shape"], each["line"]) for each in run.report["error"]["inputs"]]
    assert inputs == [([5, 4], run.line_marked("a")), ([3], run.line_marked("b"))]
    assert "b = torch.ones(3).exp()" in run.text.partition("Made here:")[2]


def test_an_error_in_backward_code_is_placed_there(record_script):
    run = record_script("""
        import torch
        x = torch.ones(2, 3, requires_grad=True)
        y = x * 2
        y.register_hook(lambda gradient: gradient @ torch.ones(7, 7))  # raises
        y.sum().backward()
    """)
    assert "mm raised RuntimeError in the backward pass of step 0" in run.words
    assert run.report["error"]["line"] == run.line_marked("raises")
