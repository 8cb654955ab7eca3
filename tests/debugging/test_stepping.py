"""The stepper in a live program. An injection must do what the same edit of the program does."""

from pathlib import Path

import pytest

import tdbg

PROGRAMS = Path(__file__).parents[1] / "programs"


def test_moves_follow_the_program_and_the_previous_step(debug, training):
    prompt = debug(training())
    assert prompt("cont body/addmm_1:0")["name"] == "body/addmm_1:0"
    moved = prompt("step")
    assert (moved["node"], moved["next"]) == ("tanh_1", None)
    prompt("run")
    listed = prompt("invoke_stepper")
    assert (listed["step"], listed["next"]) == (1, "slice_1")
    assert "optimizer/add_4" in [node["name"] for node in listed["nodes"]]
    assert prompt("step -t 3")["node"] == "mul_1"
    moved = prompt("cont head.bias.grad")
    assert moved["shape"] == [1]
    assert prompt("cont optimizer/add_2")["updated"] == ["body.weight", "body.bias"]
    labels = {node["name"]: node["labels"] for node in prompt("lsn")["nodes"]}
    assert "D" in labels["body.bias"] and "D" not in labels["head.bias"]
    assert "updated by optimizer/add_2" in prompt("pt body.bias")["changed"]
    assert "paused before step 2" in " ".join(prompt("step -t 99")["notes"])


@pytest.mark.parametrize(
    ("commands", "edit"),
    [
        (  # Its backward pass uses its result.
            ["cont tanh_1:0", "inject_value tanh_1:0 0.5"],
            ("self.body(x).tanh()", "tanh_as(self.body(x), 0.5)"),
        ),
        (["inject_value tanh_1:0 0.5"], ("self.body(x).tanh()", "tanh_as(self.body(x), 0.5)")),
        (  # The data set must stay as it was.
            ["cont slice_2", "inject slice_2 1", "inject slice_2 `slice_2` + np.eye(4, 3)"],
            (
                "data[step % 10 * 4 :][:4]",
                "(1 + torch.eye(4, 3) if step == 2 else data[step * 4 :][:4])",
            ),
        ),
        (
            ["cont head.bias.grad", "inject head.bias.grad [3]"],
            ("optimizer.step()", "step == 2 and model.head.bias.grad.fill_(3); optimizer.step()"),
        ),
        (
            ["inject head.bias 2"],
            ("x = data", "step == 2 and model.head.bias.data.fill_(2); x = data"),
        ),
    ],
)
def test_an_injection_reaches_the_program_and_its_gradients(
    debug, training, plain_result, commands, edit
):
    script, edited = training(), training(name="edited.py")
    helper = """
def tanh_as(x, value):
    y = x.tanh()
    if step == 2:
        y.data.fill_(value)
    return y
"""
    edited.write_text(helper + script.read_text().replace(*edit))
    prompt = debug(script)
    for line in ["run -t 2", *commands]:
        prompt(line)
    prompt("continue")
    assert prompt.finish() == plain_result(edited) != plain_result(script)


def test_a_harmful_value_that_was_replaced_is_no_harm(debug, training, tmp_path):
    prompt = debug(training(forward="hidden = hidden + torch.tensor([3.0 - step]).sqrt()", steps=5))
    assert prompt("run -f has_inf_or_nan")["tensor"] == "sqrt_1:0"
    prompt("inject_value sqrt_1:0 np.nan_to_num(`sqrt_1:0`, nan=2)")
    assert prompt("pt sqrt_1:0")["values"] == [2]
    assert prompt("step")["inputs"]["inject_1:0"] == "override"
    assert "O" in {node["name"]: node["labels"] for node in prompt("lsn")["nodes"]}["sqrt_1"]
    losses = prompt.finish()["losses"]
    recording = tdbg.open(tmp_path / "rec")
    assert (prompt.status, recording.status) == (0, "ok")
    assert recording.tensor("mean_1", 4) == losses[4]  # Replay goes through the injected value.


def test_weights_gradients_and_new_ops_are_found_whatever_the_step_before_did(debug):
    prompt = debug("""
        import json, torch
        a, b, c = (torch.nn.Parameter(torch.ones(1)) for _ in range(3))
        optimizer, seen = torch.optim.SGD([a, b, c], lr=0), []
        for step in range(3):
            optimizer.zero_grad()
            loss = (a * 2).sum() + (b * 3).sum()
            if step == 2:
                loss = loss + (c * 7).abs().sum()
            loss.backward()
            optimizer.step()
            seen.append([loss.item(), b.grad.item(), c.grad is not None and c.grad.item()])
        print("result", json.dumps(seen))
    """)
    prompt("run")
    prompt("inject b 5")
    prompt("run")
    assert prompt("cont abs_1")["values"] == [7]
    assert prompt("cont b.grad")["values"] == [3]
    assert prompt("inject b.grad 0")["values"] == [0]
    assert prompt.finish() == [[5, 3, False], [17, 3, False], [24, 0, 7]]


def test_a_workers_batch_and_a_region_can_be_replaced(debug):
    prompt = debug("""
        import json, torch
        model = torch.nn.Linear(2, 1, bias=False)
        torch.nn.init.ones_(model.weight)
        optimizer, seen = torch.optim.SGD(model.parameters(), lr=0), []
        data = torch.tensor([[1, 1], [torch.nan, 1], [1, 1]])
        for x in torch.utils.data.DataLoader(data, num_workers=1):
            loss = model(x).sum() + torch.linalg.svdvals(torch.eye(1)).sum()
            loss.backward()
            optimizer.step()
            seen.append(loss.item())
        print("result", json.dumps(seen))
    """)
    prompt("run")
    prompt("cont input/tensor_1:0")
    prompt("inject input/tensor_1:0 4")
    prompt("run")
    assert prompt("cont linalg_svdvals_1")["values"] == [1]
    prompt("inject linalg_svdvals_1 10")
    assert (prompt.finish(), prompt.status) == ([3, 9, 12], 0)


def test_a_script_with_no_loop_or_model_pauses_at_its_first_op(debug):
    prompt = debug("import torch\nprint('result', torch.zeros(2).log().sum().item())")
    assert prompt("where")["before"] == "zeros_1"
    prompt("inject zeros_1 1")
    assert prompt.finish() == 0


def test_an_injected_nan_is_reported_as_that(debug, training, tmp_path):
    prompt = debug(training())
    prompt("inject_value head/addmm_1 np.nan")
    assert "stopped by harm" in prompt.error("step -t 999")
    assert "injected at the prompt" in tdbg.open(tmp_path / "rec").origin.cause


def test_bad_input_leaves_the_program_untouched(debug, training, plain_result):
    prompt = debug(training())
    assert "nothing called" in prompt.error("cont nosuch:0")
    prompt("inject head/addmm_1 [1, 2]")  # In step 0, its shape shows only when it runs.
    assert "has shape [4, 1]" in prompt("run")["notes"][0]
    assert "never ran in step 0" in prompt.error("cont relu_1")
    prompt("cont tanh_1")
    for line, cause in [
        ("inject tanh_1 [1, 2]", "has shape [4, 4]"),
        ("inject tanh_1 str(1)", "only numbers"),
        ("inject tanh_1 1j", "complex"),
        ("inject body/addmm_1 0", "already past"),
        ("inject body.weight 0", "already past"),
        ("inject head/addmm_1 [1, 2]", "has shape [4, 1]"),
        ("inject head/adm_1 0", "Did you mean head/addmm_1:0"),
        ("cont body/addmm_1", "already past"),
        ("cont nothing_1", "nothing called"),
        ("cont tail/relu_1", "nothing called"),
        ("back", "cannot go back"),
    ]:
        assert cause in prompt.error(line), line
    assert prompt("where")["after"] == "tanh_1"
    assert prompt.finish() == plain_result(training())


@pytest.mark.parametrize(
    "name",
    [
        "healthy/gan_with_two_optimizers",
        "healthy/accumulation_with_leftover_micro_batch",
        "healthy/manual_sgd_with_censored_bounds",
    ],
)
def test_names_at_a_pause_are_those_of_the_recording(debug, tmp_path, name):
    prompt = debug(PROGRAMS / f"{name}.py", "--steps", "1")
    prompt("run")
    seen = []
    while (moved := prompt("step"))["step"] == 1:
        seen.append(moved["node"])
    prompt.finish()
    nodes = tdbg.open(tmp_path / "rec").step(1).nodes
    assert seen == [node.name for node in nodes if node.op not in ("tensor", "reread")]
