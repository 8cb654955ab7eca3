"""Each kind of difference is found at its line, and what changes no value is none."""

import pytest

FEED = "    x = torch.from_numpy(batch)\n"
UPDATE = "    optimizer.step()\n"
DROPOUT = "        h = F.dropout("
RENAME = ("self.first", "self.stem"), ("self.head", "self.out")
SWAP = (
    "        h = self.first(x)\n        g = self.gate(x).sigmoid()\n",
    "        g = self.gate(x).sigmoid()\n        h = self.first(x)\n",
)
PRINT = (
    ("import numpy", "# Lines have moved.\n\nimport numpy"),
    (DROPOUT, f"        print(h.abs().max().item())\n{DROPOUT}"),
    (UPDATE, f"{UPDATE}    print(loss.item(), model.gate.weight.grad.norm(), (y > 0).sum())\n"),
)
EVALUATE = (
    UPDATE,
    f"{UPDATE}    with torch.no_grad():\n        model.eval()(x + 1).mean()\n    model.train()\n",
)


def before(line, new):
    return line, f"{line[: len(line) - len(line.lstrip())]}{new}\n{line}"


# The edits, and then the step, the phase, the kind and a part of B's line.
PLANTED = {
    "data": ([before(FEED, "if step == 3: batch[5, 2] += 0.01")], 3, "input", "data", "from_numpy"),
    "order of data": (
        [before(FEED, "if step == 2: batch = batch[::-1].copy()")],
        *(2, "input", "data", "from_numpy"),
    ),
    "seed": ([("manual_seed(0)", "manual_seed(1)")], 0, "input", "initial_weights", "first ="),
    "initialiser": (
        [before("optimizer = ", "nn.init.constant_(model.head.bias, 0.1)")],
        *(0, "input", "initial_weights", "constant_"),
    ),
    "extra draw": (
        [before(FEED, "if step == 2: print(torch.rand(1))")],
        *(2, "forward", "random_state", "F.dropout"),
    ),
    "slope": ([("(h), 0.1)", "(h), 0.2)")], 0, "forward", "argument", "leaky_relu"),
    "learning rate": ([("lr=0.01", "lr=0.02")], 0, "optimizer", "argument", "optimizer.step"),
    "eps": ([("lr=0.01", "lr=0.01, eps=1e-6")], 0, "optimizer", "argument", "optimizer.step"),
    "schedule": (
        [before(UPDATE, "if step == 5: optimizer.param_groups[0]['lr'] = 0.005")],
        *(5, "optimizer", "argument", "optimizer.step"),
    ),
    "momentum of a buffer": (
        [("BatchNorm1d(16)", "BatchNorm1d(16, momentum=0.2)")],
        *(0, "forward", "argument", "self.norm(h)"),
    ),
    "round trip": (
        [before(DROPOUT, "h = h.half().float()")],
        *(0, "forward", "dtype", "half()"),
    ),
    "added op": ([before(DROPOUT, "h = h * 0.5")], 0, "forward", "code", "h * 0.5"),
    "removed op": ([("(x).sigmoid()", "(x)")], 0, "forward", "code", "g = self.gate"),
    "other op": ([("sigmoid()", "tanh()")], 0, "forward", "code", "tanh"),
    "other operand": ([("0.1) * g", "0.1) * h")], 0, "forward", "code", "0.1) * h"),
    "other formula": (
        [("self.gate(x).sigmoid()", "(self.gate(x) / 2).tanh() / 2 + 0.5")],
        *(0, "forward", "rounding", "tanh"),
    ),
    "gradient hook": (
        [before("    loss = ", "if step == 4: y.register_hook(lambda grad: grad * 1.5)")],
        *(4, "backward", "code", "register_hook"),
    ),
    "clipping": (
        [before(UPDATE, "nn.utils.clip_grad_value_(model.parameters(), 0.01)")],
        *(0, "optimizer", "code", "clip_grad"),
    ),
    "among harmless edits": (
        [*PRINT, SWAP, *RENAME, ("h * 2", "h * (2 if step < 3 else 3)")],
        *(3, "forward", "argument", "else 3"),
    ),
    "after a look at the model": (
        [
            before("    y = ", "with torch.no_grad(): print(model.gate(x).sigmoid().mean())"),
            ("self.gate(x).sigmoid()", "self.gate(x).sigmoid() * (1 + (step == 1))"),
        ],
        *(1, "forward", "code", "step == 1"),
    ),
    "width and batch": (
        [("16", "24"), ("(32, 8)", "(20, 8)")],
        *(0, "input", "initial_weights", "first ="),
    ),
    "added layer": (
        [
            ("(16, 4)\n", "(16, 4)\n        self.more = nn.LayerNorm(16)\n"),
            before(DROPOUT, "h = self.more(h)"),
        ],
        *(0, "forward", "code", "self.more(h)"),
    ),
    "skipped update": (
        [(UPDATE, "    if step != 2: optimizer.step()\n")],
        *(2, "optimizer", "code", "optimizer.step"),
    ),
    "detached": ([("0.1) * g", "0.1) * g.detach()")], 0, "backward", "code", "detach"),
    "cleared before the update": (
        [before(UPDATE, "if step == 3: optimizer.zero_grad()")],
        *(3, "optimizer", "code", "backward()"),
    ),
    "left out of the optimizer": (
        [("Adam(model.parameters()", "Adam([*model.parameters()][:-2]")],
        *(0, "optimizer", "code", "backward()"),
    ),
    "eval mode": (
        [before(FEED, "model.training = step != 2")],
        *(2, "forward", "code", "self.head(h * 2)"),
    ),
    "evaluation in training mode": (
        [before(FEED, "if step == 2: print(model(torch.ones(5, 8).cumsum(0)).mean())")],
        *(2, "forward", "code", "h = self.first"),
    ),
    "gradients not cleared": (
        [("optimizer.zero_grad()", "if step != 3: optimizer.zero_grad()")],
        *(3, "backward", "code", "backward()"),
    ),
    "transposed": (
        [before(DROPOUT, "h = h.view(2, 16, 16).mT.reshape(32, 16)")],
        *(0, "forward", "code", ".mT"),
    ),
    "renamed and seeded anew": (
        [*RENAME, ("manual_seed(0)", "manual_seed(1)")],
        *(0, "input", "initial_weights", "stem ="),
    ),
}
HARMLESS = {
    "prints": PRINT,
    "evaluation": [EVALUATE],
    "renamed": RENAME,
    "reordered": [SWAP],
    "no-ops": [before(DROPOUT, "h = (h * 1.0).clone().view(-1, 16) + 0")],
    "undone": [("h * 2", "h * 8 / 4")],
    "other op": [("h * 2", "h + h")],
    "foreach": [("lr=0.01", "lr=0.01, foreach=True")],
}


@pytest.mark.parametrize("is_hashed", [False, True], ids=["summaries", "hashes"])
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_difference_is_found_at_its_line(run, diff, name, is_hashed):
    edits, step, phase, kind, code = PLANTED[name]
    a, b = run(hash=is_hashed), run(*edits, hash=is_hashed)
    found = diff(a, b)
    first = found["first"]
    assert not found["same"]
    assert (first["step"], first["phase"], first["kind"]) == (step, phase, kind), found["words"]
    assert (first["file"], first["line"]) == (str(b.script), b.line(code)), found["words"]
    assert first["a"]["file"] == str(a.script)
    assert (found["certainty"] == "exact") == is_hashed
    assert diff(b, a)["first"]["step"] == step


@pytest.mark.parametrize("is_hashed", [False, True], ids=["summaries", "hashes"])
@pytest.mark.parametrize("name", HARMLESS)
def test_an_edit_that_changes_no_value_is_no_difference(run, diff, name, is_hashed):
    a, b = run(hash=is_hashed), run(*HARMLESS[name], hash=is_hashed)
    for found in (diff(a, b), diff(b, a)):
        assert found["same"] and found["first"] is None, found["words"]


@pytest.mark.parametrize(
    "options",
    [{}, {"hash": True}, {"engine": "python", "hash": True}, {"light": True}, {"steps": "2:3"}],
    ids=str,
)
def test_a_seeded_script_is_the_same_however_it_is_recorded(run, diff, options, small_is_unread):
    again = run(again=True, **options)
    assert diff(run(hash=False), again)["certainty"] == "likely"
    found = diff(run(hash=True), again)
    assert found["same"] and (found["certainty"] == "exact") == ("hash" in options)


def test_the_message_says_what_differs(run, diff):
    def said(name):
        return diff(run(hash=True), run(*PLANTED[name][0], hash=True))["words"]

    assert "negative_slope is 0.1 in A and 0.2 in B" in said("slope")
    assert "The learning rate is 0.01 in A and 0.02 in B" in said("learning rate")
    assert "1e-08 in A and 1e-06 in B" in said("eps") and "add_(eps)" in said("eps")
    assert "B goes on to its next backward pass without" in said("skipped update")
    assert "Only A has a gradient for gate." in said("detached")
    assert "B does not clear its gradients" in said("gradients not cleared")
    assert "first in A is stem in B" in said("among harmless edits")
    assert "A applies dropout here, and B does not" in said("eval mode")
    assert "Only B makes this call of the model, from train" in said("evaluation in training mode")
    assert "changes only norm.running_mean and norm.running_var" in said("momentum of a buffer")
    assert "Only A updates head.weight and head.bias," in said("left out of the optimizer")
    assert "Only A updates first.weight" in said("cleared before the update")
    assert "Only B has more.weight and more.bias." in said("added layer")


def test_a_gradient_that_is_cut_on_one_of_two_paths_is_found_at_the_detach(run, diff):
    a, b = (run(before(DROPOUT, f"h = h + {h}.tanh()")) for h in ("h", "h.detach()"))
    first = diff(a, b)["first"]
    assert (first["phase"], first["line"]) == ("backward", b.line("detach"))
    assert "B detaches mul_1:0 here" in first["message"]
    assert "A detaches" in diff(b, a)["first"]["message"]


def test_a_frozen_layer_is_named_and_not_the_mask_of_a_backward_op(run, diff):
    first = diff(run(), run(before("for step", "model.first.requires_grad_(False)")))["first"]
    assert "Only A has a gradient for first.weight and first.bias" in first["message"]


def test_gradients_are_called_uncleared_though_a_later_loss_of_the_step_differs(run, diff):
    source = """
        import torch
        torch.manual_seed(0)
        make, judge = torch.nn.Linear(4, 2), torch.nn.Linear(2, 1)
        makers, judges = (torch.optim.SGD(each.parameters(), lr=0.1) for each in (make, judge))
        for step in range(3):
            fake = make(torch.randn(8, 4))
            judges.zero_grad()
            judge(fake.detach()).square().mean().backward()
            judges.step()
            makers.zero_grad()
            judge(fake).mean().backward()
            makers.step()
    """
    a, b = run(source=source), run(("judges.zero_grad()", "pass"), source=source)
    assert "B does not clear its gradients" in diff(a, b)["first"]["message"]


def test_an_op_of_a_library_is_shown_with_the_line_in_that(run, diff, tmp_path):
    (library := tmp_path / "site-packages" / "gates.py").parent.mkdir()
    library.write_text("def gate(x, heat):\n    return (x / heat).sigmoid()\n")
    load = before("class Net", f"import runpy; gate = runpy.run_path('{library}')['gate']")
    a, b = (run(load, ("self.gate(x).sigmoid()", f"gate(self.gate(x), {n})")) for n in (2, 3))
    found = diff(a, b)
    assert found["first"]["line"] == b.line("gate(self.gate(x), 3)")
    assert "gates.py:2: `return (x / heat).sigmoid()`" in found["words"]


def test_a_reduction_goes_by_its_name(run, diff):
    edits = (f"F.mse_loss(y, x[:, :4], reduction='{how}')" for how in ("mean", "sum"))
    a, b = (run(("y.square().mean()", edit)) for edit in edits)
    assert " and sum in B" in diff(a, b)["first"]["message"]


@pytest.mark.parametrize("is_hashed", [False, True], ids=["summaries", "hashes"])
def test_an_evaluation_is_not_taken_for_the_forward_pass(run, diff, is_hashed):
    look = "if step == 2: model.eval()(torch.ones(32, 8).cumsum(0)), model.train(), torch.rand(1)"
    b = run(before(FEED, look), hash=is_hashed)
    first = diff(run(hash=is_hashed), b)["first"]
    assert (first["step"], first["kind"], first["line"]) == (2, "random_state", b.line("F.dropout"))


@pytest.mark.parametrize("is_hashed", [False, True], ids=["summaries", "hashes"])
def test_checkpointing_differs_only_in_what_it_does_twice(run, diff, is_hashed):
    def checkpointed(*edits, more=""):
        call = f"torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False{more})"
        imports = before("import torch\n", "import torch.utils.checkpoint")
        b = run(*edits, imports, ("model(x)", call), hash=is_hashed)
        return diff(run(*edits, hash=is_hashed), b)["first"], b

    first, b = checkpointed()
    assert first["line"] == b.line("self.norm(h)")
    assert "a second time, for checkpointing" in first["message"]
    stateless = "BatchNorm1d", "LayerNorm"
    assert checkpointed(stateless)[0] is None
    first, b = checkpointed(stateless, more=", preserve_rng_state=False")
    assert (first["kind"], first["line"]) == ("random_state", b.line("F.dropout")), first


def test_hashes_find_one_bit_of_one_element(run, diff):
    edit = before(FEED, "if step == 1: batch.view('int32')[7, 3] ^= 1")
    first = diff(run(hash=True), run(edit, hash=True))["first"]
    assert (first["step"], first["kind"]) == (1, "data")


def test_a_tolerance_passes_rounding_and_nothing_larger(run, diff):
    a, tolerance = run(hash=True), {"rtol": 1e-2, "atol": 1e-4}
    plain = ("Adam", "SGD")
    rounded = run(plain, *PLANTED["other formula"][0], hash=True)
    assert not diff(run(plain, hash=True), rounded)["same"]
    assert diff(run(plain, hash=True), rounded, **tolerance)["same"]
    assert diff(a, run(*PLANTED["slope"][0], hash=True), **tolerance)["first"]["kind"] == "argument"


def test_what_only_outgrows_a_tolerance_later_is_not_called_rounding(run, diff):
    b = run(("(h), 0.1)", "(h), 0.1001)"), hash=True)
    first = diff(run(hash=True), b, rtol=1e-3)["first"]
    assert (first["kind"], first["line"]) == ("argument", b.line("leaky_relu"))
    assert "tolerance is first exceeded at" in first["message"]


def test_labels_and_batches_of_a_loader_are_data_whatever_the_tolerance(run, diff):
    source = """
        import numpy as np, torch
        torch.manual_seed(0)
        labels = np.arange(64) % 50
        data = torch.utils.data.TensorDataset(torch.ones(64, 2), torch.from_numpy(labels))
        model = torch.nn.Linear(2, 50)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x, y in torch.utils.data.DataLoader(data, batch_size=32):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
    """
    a, b = run(source=source), run(("% 50", "% 50; labels[5] += 1"), source=source)
    assert diff(a, b, rtol=1e-2)["first"]["kind"] == "data"
    b = run(("model = ", "data.tensors[0][40, 1] = 3\nmodel = "), source=source)
    first = diff(a, b)["first"]
    assert (first["kind"], first["line"]) == ("data", b.line("[40, 1]"))
    first = diff(a, run(("size=32", "size=16"), source=source))["first"]
    assert (first["kind"], first["message"]) == ("data", "stack reads 32 tensors in A and 16 in B.")


def test_an_argument_is_found_in_a_light_step(run, diff, small_is_unread):
    longer, late = ("range(6)", "range(40)"), ("h * 2", "h * (2 if step < 27 else 3)")
    b = run(longer, late, light=True)
    found = diff(run(longer, light=True), b)
    assert (found["first"]["step"], found["first"]["line"]) == (27, b.line("else 3"))
    assert (found["certainty"], found["first"]["run_again_with"]) == ("unsure", "--hash --steps 27")


def test_runs_of_other_lengths_are_the_same_in_the_steps_that_both_have(run, diff):
    found = diff(run(hash=True), run(("range(6)", "range(9)"), hash=True))
    assert found["same"] and found["certainty"] == "exact"
    assert "the same in the 6 steps that both have" in found["words"]
    assert "B goes on for 3 steps more" in found["words"]


def test_a_run_that_stopped_at_a_nan_parts_where_that_came_in(run, diff):
    b = run(before(FEED, "if step == 4: batch[0, 0] = np.nan"), hash=True)
    first = diff(run(hash=True), b)["first"]
    assert (first["step"], first["kind"], first["line"]) == (4, "data", b.line("from_numpy"))
    assert diff(b, run(hash=True))["first"]["kind"] == "data"
    assert diff(b, run(before(FEED, "if step == 4: batch[0, 0] = np.nan")))["same"]
