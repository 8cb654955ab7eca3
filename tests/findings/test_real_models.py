"""Real models and trainers give no warning. The models are downloaded from huggingface.co once."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
LIGHTNING = (ROOT / "examples" / "lightning_digits.py").read_text()

DISTILGPT2 = """
    import argparse, inspect, torch, transformers

    torch.manual_seed(0)
    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name).train()
    tokens = torch.tensor(tokenizer(inspect.getsource(argparse)[:12_000]).input_ids)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    losses = []
    for start in torch.randint(len(tokens) - 24, (50,)):
        batch = tokens[None, start : start + 24]
        loss = model(batch, labels=batch).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
"""

RESNET_18 = """
    import torch, transformers

    torch.manual_seed(0)
    model = transformers.AutoModelForImageClassification.from_pretrained(
        "microsoft/resnet-18", num_labels=4, ignore_mismatched_sizes=True
    ).train()
    optimizer = torch.optim.SGD({weights}.parameters(), lr=1e-3, momentum=0.9)
    y, x = torch.meshgrid(torch.arange(64.0), torch.arange(64.0), indexing="ij")
    stripes = torch.stack([x, y, x + y, x - y])
    losses = []
    for step in range({steps}):
        labels = torch.randint(4, (4,))
        waves = torch.sin(stripes[labels] * (0.2 + 0.4 * torch.rand(4, 1, 1)))
        images = waves[:, None] * torch.rand(4, 3, 1, 1) + 0.2 * torch.randn(4, 3, 64, 64)
        loss = model(images, labels=labels).loss
        model.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
"""


def assert_quiet(run, steps):
    assert (run.report["status"], run.report["steps"], run.report["findings"]) == ("ok", steps, [])
    assert "tdbg: warning" not in run.stderr


def has_learnt(run):
    losses = run.variables["losses"]
    return sum(losses[-15:]) < 0.9 * sum(losses[:15])


def test_fine_tuning_distilgpt2_gives_no_finding(record_script):
    run = record_script(DISTILGPT2, max_memory="100MB", max_disk="100MB")
    assert_quiet(run, 50)
    assert has_learnt(run)


def test_fine_tuning_resnet_18_gives_no_finding(record_script):
    run = record_script(RESNET_18.format(weights="model", steps=50), max_disk="100MB")
    assert_quiet(run, 50)
    assert has_learnt(run)


def test_a_pretrained_backbone_that_is_left_out_of_the_optimizer_is_only_a_note(record_script):
    run = record_script(RESNET_18.format(weights="model.classifier", steps=3), max_disk="100MB")
    (finding,) = run.report["findings"]
    assert (finding["kind"], finding["severity"]) == ("weight_not_changed", "info")
    assert "the 60 weights of resnet" in finding["message"]


def test_a_new_head_that_is_left_out_of_the_optimizer_is_a_warning(record_script):
    run = record_script(RESNET_18.format(weights="model.resnet", steps=3), max_disk="100MB")
    (finding,) = run.report["findings"]
    assert (finding["severity"], finding["tensor"]) == ("warning", "classifier.1.weight")


def test_the_gpt_workload_gives_no_warning(record_script):
    run = record_script(f"""
        import runpy
        runpy.run_path({str(ROOT / "benchmarks" / "workloads.py")!r})["main"]("gpt", "9")
    """)
    assert [(f["kind"], f["severity"]) for f in run.report["findings"]] == [("same_batch", "info")]


def test_the_lightning_example_gives_no_finding(record_script):
    run = record_script(LIGHTNING)
    assert_quiet(run, 60)
    assert run.variables["accuracy"] > 0.7


def test_a_bug_under_lightning_is_named_at_its_line(record_script):
    source = LIGHTNING.replace("features(images))", "features(images).detach())  # bug")
    run = record_script(source)
    (finding,) = run.report["findings"]
    assert (finding["kind"], finding["line"]) == ("no_gradient", run.line_marked("bug"))
