"""Ways into a bug, and near misses, that the labelled programs do not hold."""

import pytest

LOSS = "loss = F.cross_entropy(model.head(hidden), labels)"
HIDDEN = "hidden = model.body(x).tanh()\n"


def warnings(run):
    return [f for f in run.report["findings"] if f["severity"] == "warning" and not f["caused_by"]]


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        (HIDDEN + "hidden = hidden.data  # bug\n" + LOSS, "is detached"),
        (
            HIDDEN + "hidden = torch.tensor(hidden.detach().numpy())  # bug\n" + LOSS,
            "leaves autograd",
        ),
        (HIDDEN + "hidden = torch.tensor(hidden.tolist())  # bug\n" + LOSS, "leaves autograd"),
        (
            HIDDEN + "hidden = torch.distributions.Normal(hidden, 1).sample()  # bug\n" + LOSS,
            "rsample()",
        ),
        (
            HIDDEN
            + "with torch.no_grad():\n    hidden = hidden.view(32, 16, 1).mean(2)  # bug\n"
            + LOSS,
            "passes through mean",
        ),
        (
            "hidden = F.linear(x, model.body.weight, model.body.bias.data)  # bug\n" + LOSS,
            "body.bias, but",
        ),
        (
            "hidden = F.linear(x, model.body.weight, model.body.bias.detach())  # bug\n" + LOSS,
            "is detached",
        ),
        (
            HIDDEN + LOSS + "  # bug\nlogged = loss.item()\nloss = hidden.square().mean()",
            "Add it to the total",
        ),
        (HIDDEN + "hidden = (hidden > 0).float()  # bug\n" + LOSS, "gt at"),
        ("with torch.no_grad():\n    hidden = model.body(x)  # bug\n" + LOSS, "autograd is off"),
        (
            "hidden = torch.utils.checkpoint.checkpoint(model.body, x, use_reentrant=True)  # bug\n"
            + LOSS,
            "use_reentrant=False",
        ),
        (
            "extra = model.body(x).square().mean()\nhidden = torch.randn(32, 16)\n"
            + LOSS
            + "\nloss = loss + 0.1 * extra.item()  # bug",
            "leaves autograd",
        ),
        (
            HIDDEN + LOSS + "\nloss = torch.tensor(loss.item(), requires_grad=True)  # bug",
            "all 4 weights",
        ),
        (
            HIDDEN + "loss = model.head(hidden)[:, :1].softmax(1).square().mean()  # bug",
            "the derivative of softmax",
        ),
    ],
)
def test_the_line_that_cut_the_gradient_is_named(record_script, source, forward, words):
    run = record_script(source(forward, "import torch.utils.checkpoint"))
    (finding,) = warnings(run)
    assert (finding["kind"], finding["line"]) == ("no_gradient", run.line_marked("bug"))
    assert words in f"{finding['message']} {finding['advice']}"


@pytest.mark.parametrize("to_none", [True, False])
def test_gradients_cleared_just_before_the_update(record_script, source, to_none):
    program = source(HIDDEN + LOSS).replace(
        "    optimizer.step()", f"    optimizer.zero_grad({to_none})\n    optimizer.step()"
    )
    (finding,) = warnings(record_script(program))
    assert finding["kind"] == "no_gradient"
    assert "never between the two" in finding["advice"]


def test_weights_that_all_start_at_zero(record_script, source):
    setup = "for weight in model.parameters():\n    nn.init.zeros_(weight)  # bug"
    run = record_script(source(HIDDEN + LOSS, setup))
    assert [(f["kind"], f["line"]) for f in warnings(run)] == [
        ("no_gradient", run.line_marked("bug"))
    ]


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ("optimizer = torch.optim.Adam(model.parameters(), lr=1e-9)", "a learning rate of 1e-9"),
        ("torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: step / 5)", "scheduler's step"),
        (
            "torch.set_default_dtype(torch.bfloat16)\nmodel.bfloat16()\n"
            "optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)",
            "lost in rounding to bfloat16",
        ),
        ("optimizer.step = lambda: None", "SGD never stepped"),
    ],
)
def test_an_update_that_moves_nothing_is_explained(record_script, source, setup, words):
    run = record_script(source(HIDDEN + LOSS, setup) + "torch.set_default_dtype(torch.float32)")
    (finding,) = warnings(run)
    assert finding["kind"] == "weight_not_changed"
    assert words in f"{finding['message']} {finding['advice']}"


def test_a_gradient_that_is_nan_at_any_scale_is_traced_to_its_line(record_script, source):
    forward = HIDDEN + "hidden = hidden + (hidden * 0).sqrt()  # bug\n" + LOSS
    program = source(forward, "scaler = torch.amp.GradScaler('cpu')", steps=20)
    program = program.replace("loss.backward()", "scaler.scale(loss).backward()")
    run = record_script(
        program.replace("optimizer.step()", "scaler.step(optimizer); scaler.update()")
    )
    (finding,) = warnings(run)
    assert (finding["kind"], finding["line"]) == ("scaler_skips_steps", run.line_marked("bug"))
    assert "skipped all 20 updates" in finding["message"]


@pytest.mark.parametrize("clip", ["clip_grad_norm_", "clip_grad_value_"])
def test_clipping_to_zero(record_script, source, clip):
    update = f"nn.utils.{clip}(model.parameters(), 0)  # bug\n    optimizer.step()"
    run = record_script(source(HIDDEN + LOSS).replace("optimizer.step()", update))
    (finding,) = warnings(run)
    assert (finding["kind"], finding["line"]) == ("no_gradient", run.line_marked("bug"))
    assert "clipped or scaled to 0" in finding["message"]


@pytest.mark.parametrize(
    ("layers", "mention", "count"),
    [
        ("self.forgotten = nn.Linear(8, 8)", "", 1),
        ("self.forgotten = nn.Sequential(nn.Linear(8, 32), nn.Linear(32, 8))", "", 1),
        (
            "self.optional = nn.Linear(8, 8)",
            "hidden = self.optional(hidden) if False else hidden",
            0,
        ),
        ("self.spare_head = nn.Linear(8, 5)", "", 0),
    ],
)
def test_a_hidden_layer_that_no_line_calls(layers, mention, count, record_script, source):
    setup = f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.first = nn.Linear(6, 8)
                {layers}  # bug
                self.last = nn.Linear(8, 3)
            def forward(self, x):
                hidden = self.first(x).tanh()
                {mention}
                return self.last(hidden)
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    """
    run = record_script(source("loss = F.cross_entropy(model(x), labels)", setup, steps=4))
    found = [(each["kind"], each["line"]) for each in warnings(run)]
    assert found == [("no_gradient", run.line_marked("bug"))] * count


def test_a_forgotten_layer_is_judged_by_the_source_that_ran(run_script, source):
    setup = """
        import linecache, pathlib
        pathlib.Path(__file__).write_text("# The file is edited while it runs.")
        linecache.checkcache()  # as any traceback does
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.first = nn.Linear(6, 8)
                self.forgotten = nn.Linear(8, 8)
                self.last = nn.Linear(8, 3)
            def forward(self, x):
                return self.last(self.first(x).tanh())
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    """
    run = run_script(source("loss = F.cross_entropy(model(x), labels)", setup, steps=4))
    assert [each["kind"] for each in warnings(run)] == ["no_gradient"]


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        ("F.kl_div(z.softmax(1), x[:, :3].softmax(1), reduction='sum')", "kl_div at"),
        ("F.ctc_loss(z.softmax(1)[:, None], torch.tensor([[1, 2]]), [32], [2])", "ctc_loss at"),
        ("F.cross_entropy(z.log_softmax(1).exp(), labels)", "cross_entropy at"),
        ("1 - (z.sigmoid().sigmoid() * F.one_hot(labels, 3)).mean()", "sigmoid at"),
        (
            "F.cross_entropy(F.interpolate(z.softmax(1).T[None, :, None], (1, 32)), "
            "labels[None, None])",
            "cross_entropy at",
        ),
        ("F.kl_div(z.log_softmax(1), (z / 2).softmax(1), reduction='sum')", None),
        ("F.kl_div(z.log_softmax(1), x[:, :3].log_softmax(1), None, None, 'sum', True)", None),
    ],
)
def test_probabilities_given_to_other_losses(loss, words, record_script, source):
    run = record_script(source(f"z = model.head(model.body(x))\nloss = {loss}", steps=2))
    found = [(each["kind"], each["message"][: len(words or "")]) for each in warnings(run)]
    assert found == ([("double_softmax", words)] if words else [])


def test_a_sigmoid_before_a_loss_with_logits(record_script, source):
    forward = """
        scores = model.head(model.body(x).tanh()).sigmoid()  # bug
        loss = F.binary_cross_entropy_with_logits(scores, F.one_hot(labels, 3).float())
    """
    run = record_script(source(forward))
    assert [(f["kind"], f["line"]) for f in warnings(run)] == [
        ("double_softmax", run.line_marked("bug"))
    ]


def test_the_step_and_layer_where_gradients_first_shrank_are_named(record_script, source):
    setup = """
        model.deep = nn.Sequential(*(nn.Linear(16, 16) for _ in range(8)))
        for layer in model.deep:
            nn.init.orthogonal_(layer.weight)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    """
    forward = """
        hidden = model.body(x)
        for layer in model.deep:
            hidden = layer(hidden) * (1 if step < 20 else 0.05)  # bug
    """
    run = record_script(source(forward + "    " + LOSS, setup, steps=40))
    (finding,) = warnings(run)
    assert (finding["kind"], finding["step"]) == ("gradient_vanishing", 20)
    assert finding["line"] == run.line_marked("bug")
    assert "each of 8 passes through mul multiplies it by about 0.05" in finding["message"]
    assert "from deep.4 back" in finding["message"]


def test_each_of_two_layers_on_one_line_has_its_own_units_counted(record_script, source):
    setup = """
        model.middle = nn.Linear(16, 16)
        nn.init.constant_(model.middle.bias, -20)
    """
    forward = (
        "hidden = x\nfor layer in (model.body, model.middle):\n    hidden = layer(hidden).relu()\n"
    )
    (finding,) = warnings(record_script(source(forward + LOSS, setup)))
    assert (finding["kind"], finding["tensors"]) == ("dead_activation", ["relu_2:0"])


def test_gradients_taken_for_analysis_are_no_failed_training(record_script):
    run = record_script("""
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
        for _ in range(15):
            x = torch.randn(4, 6, requires_grad=True)
            model(x).sum().backward()
            saliency = x.grad.abs()
    """)
    assert run.report["findings"] == []


def test_a_compiled_model_keeps_the_checks_on_weights_and_gives_no_false_ones(
    record_script, source
):
    setup = """
        net = torch.compile(nn.Sequential(model.body, nn.ReLU(), model.head), backend="aot_eager")
        optimizer = torch.optim.SGD(model.{}parameters(), lr=0.1)
    """
    forward = "loss = F.cross_entropy(net(x), labels)"
    assert record_script(source(forward, setup.format(""))).report["findings"] == []
    (finding,) = warnings(record_script(source(forward, setup.format("head."))))
    assert finding["kind"] == "weight_not_changed"
