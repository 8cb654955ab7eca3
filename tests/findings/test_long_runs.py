"""What a long run meets by its nature or by chance is no warning, and the fault beside it is."""

import pytest

HIDDEN = "hidden = model.body(x).tanh()\n"
LOSS = "loss = F.cross_entropy(model.head(hidden), labels)"
PLAIN = HIDDEN + LOSS
RATE = "optimizer.param_groups[0]['lr'] = "
# It has learnt `labels`, and is sure of them.
RESUMED = """
    eye = torch.eye(16)
    weights = {"body.weight": 30 * eye[:, :6], "head.weight": 4 * eye[:3]}
    model.load_state_dict(weights | {"body.bias": torch.zeros(16), "head.bias": torch.zeros(3)})
"""
EASY = "x = F.one_hot(labels, 6) + 0.001 * x\n"
FLAT = "hidden = (model.body(x) / 6 - 2.5).tanh()\n"
SUMMED = "loss = F.cross_entropy(model.head(model.body(x)), x[:, :3].argmax(1), reduction='sum')"
NEW_MODEL = """
if step == 19:
    model = nn.ModuleDict({"body": nn.Linear(6, 16), "head": nn.Linear(16, 3)})
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loss = F.mse_loss(model.head(model.body(x).tanh()), x[:, :3] * (1 if step < 19 else 300))
"""

# The forward pass, what comes before the loop, and the number of steps.
HEALTHY = {
    "a resumed model meets hard samples": (
        "x = F.one_hot(labels, 6) * (step != 12) + 0.001 * x\n" + PLAIN,
        RESUMED,
        14,
    ),
    "a resumed hinge is satisfied": (
        EASY + HIDDEN + "loss = (1 - model.head(hidden).gather(1, labels[:, None])).relu().mean()",
        RESUMED,
        12,
    ),
    "a resumed model is sure of itself": (
        EASY + FLAT + LOSS[:-1] + ", label_smoothing=0.5)",
        RESUMED + "    optimizer = torch.optim.Adam(model.parameters())",
        36,
    ),
    "a resumed schedule ends": (f"{RATE}1e-9 * (12 - step)\n{PLAIN}", RESUMED, 12),
    "a resumed scheduler ends": (
        f"{RATE}1e-9 * (12 - step)\n{PLAIN}",
        RESUMED + "    torch.optim.lr_scheduler.LinearLR(optimizer)",
        12,
    ),
    "a second optimizer is stopped by its rate": (
        "other.param_groups[0]['lr'] = 0.1 * (step < 2)\n" + PLAIN,
        "optimizer = torch.optim.SGD(model.head.parameters(), lr=0.1)\n"
        "other = torch.optim.SGD(model.body.parameters(), lr=0.1)\n"
        "optimizer.register_step_post_hook(lambda *_: (other.step(), other.zero_grad()))",
        24,
    ),
    "a logged loss is switched on later": (
        PLAIN + "\nloss = loss if step > 11 else hidden.square().mean()",
        "",
        14,
    ),
    "a part is held fixed by clearing its gradient": (
        PLAIN,
        "optimizer.register_step_pre_hook(lambda *_: model.body.zero_grad(set_to_none=False))",
        12,
    ),
    "a range test comes first": (f"{RATE}2 if step == 3 else 1e-4\n{PLAIN}", "", 34),
    "a feature is absent at first": (
        "x = x + model.tags(torch.zeros(32).long())\n" + PLAIN,
        "model['tags'] = nn.Embedding(2, 6, padding_idx=0)\n"
        "optimizer.add_param_group({'params': model.tags.parameters()})",
        12,
    ),
    "a large table is seldom used": (
        "x = x + model.goods(torch.randint(30_000, (32,)))\n" + PLAIN,
        "model['goods'] = nn.Embedding(30_000, 6)\n"
        "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)",
        12,
    ),
    "a wide sparse code": (
        "loss = F.mse_loss(model.head(model.body(F.normalize(x)).relu()), x[:, :3])",
        "model.body, model.head = nn.Linear(6, 4096), nn.Linear(4096, 3)\n"
        "model.body.weight.data = F.normalize(torch.randn(4096, 6))\n"
        "model.body.bias.data.fill_(-0.96)\n"
        "optimizer = torch.optim.Adam(model.parameters(), lr=2e-5)",
        12,
    ),
    "a summed loss meets a long batch": (
        "x = torch.randn(600 if step == 12 else 20, 6)\n" + SUMMED,
        RATE + "1e-3",
        14,
    ),
    "a summed loss gets ever longer batches": (
        "x = torch.randn(4 + 2 * step**2, 6)\n" + SUMMED,
        RATE + "1e-4",
        20,
    ),
    "two summed terms meet a long batch": (
        "x = torch.randn(600 if step == 12 else 20, 6)\n"
        + SUMMED
        + " + 0.1 * model.body(x).square().sum(0).mean()",
        RATE + "1e-3",
        14,
    ),
    "a loop adds up the losses of a long sequence": (
        HIDDEN + "loss = sum(F.cross_entropy(model.head(hidden), labels) "
        "for _ in range(20 if step == 12 else 1))",
        RATE + "1e-3",
        14,
    ),
    "a loss is scaled by hand": (f"{RATE}0.01 / 2**step\n{PLAIN} * 2**step", "", 9),
    "a new model has larger targets": (NEW_MODEL, "", 58),
    "float16 underflows now and then": (
        "loss = model.head(model.body(x.half())).float().square().mean()\n"
        "loss = loss * (1e-7 if step in (0, 9, 16) else 1)",
        "model.half()\n" + RATE + "0.01",
        20,
    ),
}
FAULTY = {
    "a resumed model gets raw data": (
        "x = 40 * x + 128\n" + PLAIN,
        "model.load_state_dict({k: v * 1 for k, v in model.state_dict().items()})\n"
        + RATE
        + "1e-3",
        12,
        "saturated",
    ),
    "a loaded model is saturated, and no better than a guess": (
        EASY + "labels = 2 - labels\n" + FLAT + LOSS,
        RESUMED + "    " + RATE + "1e-3",
        34,
        "saturated",
    ),
    "fine-tuning decays from a rate that is too low": (
        PLAIN + "\nschedule.step()",
        RESUMED + "    " + RATE + "1e-9\n"
        "    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)",
        12,
        "weight_not",
    ),
    "a loaded backbone is unfrozen, but given to no optimizer": (
        "model.body.requires_grad_(step > 0)\n" + PLAIN,
        "model.load_state_dict({k: v * 1 for k, v in model.state_dict().items()})\n"
        "optimizer = torch.optim.SGD(model.head.parameters(), lr=0.1)",
        12,
        "weight_not",
    ),
    "a resumed schedule is used up": (PLAIN, RESUMED + "    " + RATE + "0", 12, "weight_not"),
    "a resumed model meets a corrupt batch": (
        EASY + HIDDEN + "targets = x[:, :3] * (4 if step != 12 else 12.5)\n"
        "loss = 0.01 * F.mse_loss(model.head(hidden), targets)",
        RESUMED,
        14,
        "loss_spike",
    ),
}


def warnings(run):
    assert run.report["status"] == "ok"
    return [finding for finding in run.report["findings"] if finding["severity"] == "warning"]


@pytest.mark.parametrize("name", HEALTHY)
def test_there_is_no_warning(name, record_script, source):
    run = record_script(source(*HEALTHY[name]))
    assert warnings(run) == []
    assert "tdbg: warning" not in run.stderr


@pytest.mark.parametrize("name", FAULTY)
def test_the_fault_beside_it_is_a_warning(name, record_script, source):
    *program, kind = FAULTY[name]
    assert warnings(record_script(source(*program)))[0]["kind"].startswith(kind)


@pytest.mark.parametrize(("steps", "count"), [(33, 0), (65, 1)])
def test_a_gap_in_a_gradient_must_outlast_those_before_it(steps, count, record_script, source):
    forward = HIDDEN + "hidden = hidden if step in (1, 17) else hidden.detach()\n" + LOSS
    assert len(warnings(record_script(source(forward, steps=steps)))) == count


def test_a_tensor_has_its_name_in_a_step_of_many_blocks(record_script, source, monkeypatch):
    monkeypatch.setattr("tdbg.analysis.findings.checker._MOST_UNCOUNTED_BLOCKS", 1)
    monkeypatch.setattr("tdbg.capture.recorder._FEWEST_NODES", 100)
    monkeypatch.setattr("tdbg.capture.recorder._BYTES_PER_NODE", 10**12)
    forward = """
        for _ in range(320 * step): x.softmax(1)
        scores = model.head(model.body(x))
        loss = F.cross_entropy(scores.softmax(1) if step else scores, labels)
    """
    (finding,) = warnings(record_script(source(forward, steps=2)))
    assert finding["tensor"] == "softmax_321:0"
