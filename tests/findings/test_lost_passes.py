"""Backward passes that no update follows."""

import pytest

PLAIN = "loss = F.cross_entropy(model.head(model.body(x).tanh()), labels)"
CLIP = "nn.utils.clip_grad_norm_(model.parameters(), 1)"
CLEAR, STEP = "optimizer.zero_grad()", "optimizer.step()"


@pytest.fixture
def messages(record_script, source):
    """The warnings of a loop with other lines before and after its backward pass."""

    def run(steps, before, after, end=""):
        program = source(PLAIN, steps=steps).replace(CLEAR, before).replace(STEP, after)
        report = record_script(program + end).report
        assert report["status"] == "ok"
        return [each["message"] for each in report["findings"] if each["severity"] == "warning"]

    return run


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ((28, CLEAR, f"step > 5 or {STEP}"), "was in step 5, though backward was called 22 more"),
        ((22, CLEAR, f"step or {STEP}"), "was in step 0, though backward was called 21 more"),
        ((24, "", f"if step == 3: {STEP}; {CLEAR}"), "backward was called 20 more"),
        ((6, CLEAR, "", STEP), "5 of the 6 backward passes are cleared"),
        ((6, "optimizer.zero_grad(False)", CLIP, STEP), "5 of the 6 backward passes are cleared"),
        ((8, CLEAR, f"if step % 2: {STEP}"), "1 of the 2 backward passes are cleared"),
    ],
)
def test_they_are_told_of(messages, program, words):
    (message,) = messages(*program)
    assert words in message


SALIENCY = "for _ in range(22): model.body(x.requires_grad_()).sum().backward()"
HEALTHY = {
    "a saliency map follows": (6, CLEAR, STEP, SALIENCY),
    "the Fisher information follows": (
        28,
        CLEAR,
        f"{STEP} if step < 6 else model.body.bias.grad**2",
    ),
    "the first update comes early": (22, "", f"if step % 64 == 0: {STEP}; {CLEAR}"),
    "accumulation": (8, "", f"if step % 2: {STEP}; {CLEAR}"),
    "the program reads the others": (
        8,
        CLEAR,
        f"{STEP} if step % 2 else model.body.bias.grad.sign()",
    ),
    "a batch is dropped now and then": (12, CLEAR, f"if step % 4: {STEP}"),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_some_are_meant(messages, name):
    assert messages(*HEALTHY[name]) == []


def test_a_validation_may_share_the_backward_call(record_script, source):
    setup = "net = nn.Sequential(model.body, model.head)"
    forward = "loss = F.cross_entropy(net.train(step < 6)(x), labels)"
    program = source(forward, setup, steps=28).replace(STEP, f"net.training and {STEP}")
    assert record_script(program).report["findings"] == []
