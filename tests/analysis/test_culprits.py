"""The report names the line that made the offending operand, and the sample that it is in."""

import re

import pytest


def source_lines(run):
    """The lines shown under Source, in order."""
    section = run.text.partition("\nSource")[2].partition("\n\n")[0]
    return [int(number) for number in re.findall(r"--> \S+:(\d+)", section)]


@pytest.mark.parametrize(
    "write",
    [
        "data[21] = 0",
        "data[torch.tensor([21])] = 0",
        "data[torch.arange(32) == 21] = 0",
        "data.index_fill_(0, torch.tensor([21]), 0)",
    ],
)
def test_the_write_that_covers_the_element_is_named_and_not_a_later_one(train, write):
    setup = f"{write}  # culprit\ndata[3] = 2\ndata[torch.tensor([4, 30])] = 3"
    run = train("y = x.log()", setup)
    assert source_lines(run) == [run.line_marked("culprit")], run.text
    assert "element [21, 0] of float32[32, 4] is 0" in run.words


def test_a_zero_is_followed_through_norms_and_products(train):
    body = """
        z = x @ torch.ones(4, 4)
        length = z.norm(dim=1, keepdim=True)  # operand
        y = z / length
    """
    run = train(body, "data[21] = 0  # culprit")
    assert source_lines(run) == [run.line_marked("operand"), run.line_marked("culprit")]


def test_a_zero_is_not_followed_through_a_comparison(train):
    body = """
        matches = labels[:8] == 7  # culprit
        y = x.sum() / matches.sum()
    """
    run = train(body, "labels = torch.zeros(32)")
    assert source_lines(run) == [run.line_marked("culprit")]
    assert "eq_1:0[0] is False" in run.words


def test_a_value_is_followed_through_unary_ops_to_a_zero_and_on(train):
    body = """
        total = x.sum(1)
        y = torch.log1p(-(-total).exp())
    """
    run = train(body, "data[21] = 0  # culprit")
    assert source_lines(run)[-1] == run.line_marked("culprit")
    assert "neg_1:0[5] is 0" in run.words


def test_an_outlier_is_followed_through_a_sort(train):
    run = train("y = x.sort(dim=1).values.exp()", "data[21, 1] = 500  # culprit")
    assert source_lines(run) == [run.line_marked("culprit")]
    assert "element [21, 1] of float32[32, 4] is 500" in run.words
    assert "It came at once" in run.words


def test_a_number_that_changed_since_the_step_before_is_pointed_out(train):
    run = train("z = x / (1.0 if step < 2 else 0.001)\ny = z.exp()")
    assert "its argument 0.001 was 1 a step before" in run.words


def test_the_mask_is_shown_beside_the_op_that_failed_to_remove_it(train):
    run = train("z = h.masked_fill(x[:, :1] > 0, -torch.inf)  # mask\ny = z.softmax(-1)")
    assert source_lines(run) == [run.line_marked("mask")]


def test_a_sliced_batch_gives_the_row_of_the_data(train):
    run = train("y = x.log()", "data[21, 2] = 0")
    assert "in sample 5 of the batch of 8, which is row 21 of the data." in run.words


def test_a_batch_of_shuffled_rows_gives_the_row_of_the_data(train):
    setup = "data[21, 2] = 0\norder = torch.arange(32).flip(0).split(8)"
    run = train("y = data[order[step]].log()", setup)
    assert "in sample 2 of the batch of 8, which is row 21 of the data." in run.words


def test_no_sample_is_named_after_the_batch_was_reordered(train):
    assert "sample" not in train("y = x.flip(0).log()", "data[21, 2] = 0").words.split("Next")[0]


def test_no_sample_is_named_for_a_weight_as_long_as_the_batch(train):
    setup = "model.gain = nn.Parameter(torch.arange(8.0))\noptimizer.add_param_group("
    run = train("y = model.gain.log()", setup + "{'params': [model.gain]})")
    assert "Element [0] of log_1:0 (float32[8]) is -Inf." in run.words


def test_the_element_that_did_the_harm_is_told_from_harmless_ones(train):
    body = "y = torch.where(torch.arange(8) == 6, x[:, 0] / x[:, 0], 1)"
    run = train(body, "data[17] = data[22] = data[23] = 0")
    assert "The one traced to the harm is [6], in sample 6" in run.words
    assert "There are more in samples 1 and 7." in run.words


def test_a_loader_gives_the_item_and_the_numpy_warning_behind_it(record_script):
    run = record_script("""
        import numpy as np
        import torch

        class Ratios(torch.utils.data.Dataset):
            def __len__(self):
                return 16

            def __getitem__(self, item):
                counts = np.full(3, item != 10, np.float32)
                return torch.from_numpy(counts / counts)  # warns

        model = torch.nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in torch.utils.data.DataLoader(Ratios(), batch_size=4):
            model(x).sum().backward()
            optimizer.step()
    """)
    assert "sample 2 of the batch of 4, which is item 10 of the data set" in run.words
    assert run.origin.cause == "The data held NaN before any recorded op computed with it."
    assert "This went wrong shortly before the data arrived" in run.words
    assert "NumPy warned: " in run.words
    assert "invalid value encountered in divide" in run.words
    assert f"{run.script.name}:{run.line_marked('warns')} in __getitem__" in run.words
