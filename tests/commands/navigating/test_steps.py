"""`steps`, `goto` and `ri`."""

import math

import pytest


def test_steps_have_the_programs_loss_and_gradient_norm(healthy):
    steps = healthy.data("steps")["steps"]
    assert [step["loss"] for step in steps] == healthy.variables["losses"]
    norms = [math.sqrt(square) for square in healthy.variables["norms"]]
    assert [step["gradient_norm"] for step in steps] == pytest.approx(norms, rel=1e-5)
    assert {step["learning_rate"] for step in steps} == {0.5}
    assert [step["kept"] for step in steps[-3:]] == [["ops"], *[["ops", "values"]] * 2]


def test_a_thinned_run_shows_no_partial_norm_and_says_what_is_left(record_script, error_of):
    run = record_script(
        """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 1))
        optimizer, norms = torch.optim.SGD(model.parameters(), lr=0.01), []
        for step in range(400):
            optimizer.zero_grad()
            model(torch.randn(4, 3)).square().mean().backward()
            norms.append(sum(g * g for p in model.parameters() for g in p.grad.flatten().tolist()))
            optimizer.step()
        """,
        max_disk="1MB",
    )
    steps = run.data("steps")["steps"]
    assert "are left after thinning" in run.output("steps")
    shown = [step for step in steps if step["gradient_norm"] is not None]
    assert 12 <= len(shown) < len(steps)
    assert steps[0]["step"] == 0 and steps[0]["loss"] is not None
    for step in shown:
        assert step["gradient_norm"] ** 2 == pytest.approx(
            run.variables["norms"][step["step"]], 1e-4
        )
    assert "thinned away" in error_of(run, "goto 50")


def test_of_several_losses_a_bad_one_is_shown(record_script):
    run = record_script("""
        import torch
        w = torch.nn.Parameter(torch.ones(1))
        optimizer = torch.optim.SGD([w], lr=0)
        for scales in ([1, 2, 4], [1, 2, float("nan")]):
            for scale in scales:
                (w * scale).sum().backward()
            optimizer.step()
    """)
    first, second = run.data("steps")["steps"]
    assert (first["loss"], first["losses"], second["loss"]) == (1, [1, 2, 4], "nan")
    assert "of 3, sum 7" in run.output("steps")
    assert "loss_3 is not finite in step 1" in " ".join(run.output("trend loss").split())


def test_a_value_lost_to_the_memory_budget_names_that_option(record_script, error_of):
    run = record_script(
        """
        import torch
        model = torch.nn.Sequential(*[torch.nn.Linear(64, 64) for _ in range(12)])
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for micro_batch in range(90):
            model(torch.from_numpy(torch.randn(512, 64).numpy())).mean().backward()
        optimizer.step()
        """,
        max_memory="8MB",
    )
    assert "--max-memory" in error_of(run, "pt 0.bias")
    assert run.data("ni input/tensor_40")["dumps"][0]["availability"] == "not kept"


def test_goto_moves_and_a_step_option_does_not(demo, error_of, links_of):
    for where, step in [
        ("3", 3),
        ("next", 4),
        ("prev", 3),
        ("-2", 9),
        ("first", 0),
        ("origin", 10),
    ]:
        assert demo.data(f"goto {where}")["step"] == step == demo.data("lt")["step"]
    assert demo.data("lt --step 2")["step"] == 2
    assert links_of(demo, "lt --step 2")["relu_1:0"] == "pt relu_1:0 --step 2"
    assert "is the last" in error_of(demo, "goto next")
    assert "there is no step 11" in error_of(demo, "goto 11")
    assert "takes a step's number" in error_of(demo, "goto soon")
    assert "there is no step 11" in error_of(demo, "rank 0 11")
    assert demo.shell.step == demo.data("steps")["step"] == 10


def test_run_info_has_the_feeds_fetches_and_filters(demo):
    data = demo.data("ri")
    assert data["feeds"] == ["slice_1:0", "slice_2:0"]
    assert data["fetches"] == ["nll_loss_forward_1:0"]
    assert data["filters"] == ["has_inf_or_nan"]
    assert "demo_model.py" in demo.output("run_info")


@pytest.mark.parametrize(
    "loop",
    [
        "for x, y in torch.utils.data.DataLoader(list(zip(xs, ys)), batch_size=4):",
        "for rows in torch.randperm(12).split(4):\n    x, y = xs[rows], ys[rows]",
        "p = torch.randperm(12)\nfor i in (0, 4, 8):\n    x, y = xs[p[i:i+4]], ys[p[i:i+4]]",
        "for i in (0, 4, 8):\n    x, y = torch.from_numpy(xs.numpy()[i:i+4].copy()), ys[i:i+4]",
        "for _ in range(3):\n    x, y = torch.randn(4, 3), torch.randn(4, 1)",
    ],
)
def test_the_feeds_are_the_batch_however_it_is_made(record_script, loop):
    run = record_script(
        "import torch\nxs, ys = torch.randn(12, 3), torch.randn(12, 1)\n"
        "model = torch.nn.Linear(3, 1)\noptimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"
        f"{loop}\n    (model(x) - y).square().mean().backward()\n    optimizer.step()\n"
    )
    fed = [run.recording.tensor(name).tolist() for name in run.data("ri")["feeds"]]
    assert sorted(fed, key=str) == sorted([run.variables[n].tolist() for n in "xy"], key=str)


def test_run_info_tells_of_a_run_that_has_no_ops(record_script):
    run = record_script("answer = 42")
    data = run.data("ri")
    assert (data["status"], data["steps"]) == ("incomplete", 0)
    assert data["cwd"] in run.output("ri")


def test_an_empty_cache_is_no_feed_and_has_nothing_to_plot(record_script, error_of):
    run = record_script("""
        import torch
        torch.cat([torch.tensor([]), torch.tensor([1.0, 2.0])])
    """)
    assert run.data("ri")["feeds"] == ["lift_fresh_2:0"]
    assert "has no elements" in error_of(run, "trend lift_fresh_1")
    assert "has no elements" in error_of(run, "why lift_fresh_1")
    assert "this run has no loss" in error_of(run, "trend loss")
