"""For an overflow, the report says when and where the values began to grow."""

import re

REGRESSION = """
    import torch
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters())
    for step in range(400):
        optimizer.param_groups[0]["lr"] = {rate}
        x = torch.randn(16, 4) * {scale}
        loss = torch.nn.functional.mse_loss(model(x), torch.randn(16, 1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


def onset(run):
    return int(re.search(r"The growth began at step (\d+)", run.words)[1])


def test_noise_before_a_divergence_is_not_taken_for_its_start(record_script):
    run = record_script(REGRESSION.format(rate="0.05 if step < 60 else 5.0", scale=1))
    assert 60 <= onset(run) <= 62, run.text
    assert "The learning rate jumped from 0.05 to 5 at step 60." in run.words
    assert run.report["advice"] == ["Check the learning rate's schedule."]


def test_a_negative_learning_rate_is_named(record_script):
    run = record_script(REGRESSION.format(rate="0.05 if step < 30 else -1.0", scale=1))
    assert 30 <= onset(run) <= 33, run.text
    assert "The learning rate turned negative at step 30." in run.words


def test_a_run_that_diverges_from_the_start_is_said_to(record_script):
    run = record_script(REGRESSION.format(rate=5.0, scale=1))
    assert "The growth began with the first update" in run.words
    assert "lower the learning rate" in run.words


def test_one_outlier_is_not_blamed_on_the_learning_rate(record_script):
    run = record_script(REGRESSION.format(rate=0.05, scale="(1e25 if step == 50 else 1)"))
    assert "It came at once" in run.words
    assert "learning rate" not in run.words


def test_a_small_weight_that_was_only_learning_is_not_blamed(record_script):
    run = record_script("""
        import torch
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 1))
        torch.nn.init.constant_(model[1].bias, 1e-4)
        optimizer = torch.optim.SGD(model.parameters())
        for step in range(100):
            optimizer.param_groups[0]["lr"] = 0.01 if step < 20 else 3.0
            loss = (model(torch.randn(16, 4)) - 1).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    """)
    assert 20 <= onset(run) <= 22, run.text


def test_the_start_is_found_in_a_history_that_was_thinned(record_script):
    program = REGRESSION.format(rate="0.05 if step < 900 else 5.0", scale=1)
    run = record_script(program.replace("400", "1000"), max_disk="1MB")
    assert 900 <= onset(run) <= 902, run.text
