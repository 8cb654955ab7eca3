"""`report`, `why`, `steps`, `goto`, `ri` and `reload`."""

import math

import pytest
import torch

import tdbg
from tdbg.ui.shell import Shell


def test_it_opens_at_the_origin_or_else_at_the_last_step(demo, healthy):
    assert demo.data("lt")["step"] == demo.origin.step
    assert healthy.data("lt")["step"] == 5


def test_names_and_lines_in_the_report_are_links(demo, links_of):
    links = links_of(demo, "report")
    assert links["standardize/div_1"] == "ni standardize/div_1"
    assert links["standardize/std_1:0"] == "pt standardize/std_1:0"
    assert links["demo_model.py:56"] == "ps demo_model.py:56"
    demo.shell.run("goto 3")
    assert all(" --step 10" in line for line in links_of(demo, "report").values())


def test_after_an_error_it_names_the_op_and_offers_three_links(record_script, links_of):
    run = record_script("""
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Linear(5, 1))
        model(torch.ones(2, 4))
    """)
    text, links = run.output("report"), links_of(run, "report")
    assert "addmm raised RuntimeError" in text
    assert "cannot be multiplied" in text
    assert {"ni -a -d -t 1/addmm_1", "li -r 1/addmm_1", "lt"} <= set(links.values())
    assert run.data("ni -a -d -t 1/addmm_1")["outputs"] == []
    assert "0.weight" in run.output("li -r 1/addmm_1")


def test_why_walks_from_any_tensor_to_its_own_origin(record_script):
    run = record_script("""
        import torch
        w = torch.nn.Parameter(torch.ones(3))
        x = torch.tensor([0.0, -1.0, 2.0])
        harmless = x.sqrt()  # sqrt
        both = torch.cat([harmless, 0 / x])  # div
        (w * x.log()).sum().backward()  # log
        torch.optim.SGD([w], lr=0.1).step()
    """)
    assert run.data("why")["origin"] == run.report["origin"]
    assert run.data("why")["origin"]["line"] == run.line_marked("log")
    assert run.data("why cat_1")["origin"]["line"] == run.line_marked("sqrt")
    assert run.data("why cat_1:0[3]")["origin"]["line"] == run.line_marked("div")
    assert [hop["tensor"] for hop in run.data("why cat_1[1]")["path"]] == ["sqrt_1:0", "cat_1:0"]
    assert "Harm" in run.output("why")
    assert "harm" not in run.output("why cat_1").replace("harmless", "").lower()


def test_why_follows_a_finite_zero_to_where_it_was_made(record_script):
    run = record_script("""
        import torch
        x = torch.tensor([3.0, -1.0])
        y = x.relu()  # here
        z = (y * 5).sqrt().flip(0)
    """)
    path = run.data("why flip_1[0]")["path"]
    assert (path[0]["tensor"], path[0]["index"]) == ("relu_1:0", [1])
    assert f"{run.script.name}:{run.line_marked('here')}" in run.output("why flip_1[0]")
    assert "is finite" in run.output("why flip_1")


def test_why_says_that_a_mask_is_deliberate_and_what_it_lacks(healthy, error_of):
    assert "deliberate" in healthy.output("why 0/masked_fill_1")
    assert healthy.data("why 0/masked_fill_1")["origin"]["line"] == healthy.line_marked("mask")
    assert "did no harm" in error_of(healthy, "why")
    assert "takes 2 whole numbers" in error_of(healthy, "why slice_1[0]")
    assert "[9, 0] is outside float32[4, 4]" in error_of(healthy, "why slice_1[9, 0]")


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
    assert run.data("ni input/tensor_40")["dumps"][0]["values"] == "not kept"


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
    assert demo.shell.step == 10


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


def test_reload_catches_up_with_a_running_program(tmp_path):
    with tdbg.record(tmp_path / "live"):
        shell = Shell(tmp_path / "live")
        torch.nn.Linear(2, 2)(torch.ones(2))
    with pytest.raises(tdbg.UsageError, match="holds no ops"):
        shell.run("lt")
    assert shell.run("reload").data["status"] == "ok"
    assert len(shell.run("lt").data["tensors"]) > 2
