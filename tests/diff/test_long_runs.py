"""A difference in a step whose ops were thinned away."""

import random

import numpy as np
import pytest

import tdbg
from tdbg.recording import digests, folder
from tdbg.recording.digests import BlockDigest
from tdbg.sinks.ledger import Ledger

LONG = """
    import numpy as np
    import torch
    torch.manual_seed(0)
    model = torch.nn.Sequential(*[torch.nn.Linear(2, 2) for _ in range(3)])
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    for step in range(500):
        batch = np.full((1, 2), step / 500, "float32")
        optimizer.zero_grad()
        model(torch.from_numpy(batch)).sum().backward()
        optimizer.step()
"""
AFTER = "    optimizer.step()\n"
NUDGE = AFTER, f"{AFTER}    if step == 137: model[1].bias.data.view(torch.int32)[0] += 1\n"
OTHER_DATA = "step / 500", "step / 500 + (step == 201)"


@pytest.fixture
def long(run):
    return lambda *edits, **more: run(*edits, source=LONG, max_disk="1MB", **{"hash": True} | more)


def test_hashes_find_one_bit_of_one_weight_in_a_thinned_step(long, diff):
    a, b = long(), long(NUDGE)
    assert 137 not in tdbg.open(b.folder).kept_steps
    assert folder.size(b.folder) <= 10**6
    found = diff(a, b)
    first = found["first"]
    assert (first["step"], first["phase"], first["weights"]) == (137, "optimizer", ["1.bias"])
    assert (found["certainty"], first["run_again_with"]) == ("exact", "--hash --steps 137:138")
    assert (first["file"], first["line"], first["a"]) == (str(b.script), b.line(".step()"), None)

    b = long(NUDGE, steps="137:138")
    first = diff(long(steps="137:138"), b)["first"]
    assert (first["step"], first["line"]) == (137, b.line("step == 137"))


def test_a_digest_tells_data_from_the_rest_and_a_history_gives_a_range(long, diff):
    first = diff(long(), long(OTHER_DATA))["first"]
    assert (first["step"], first["since"], first["kind"]) == (201, 201, "data")
    assert first["line"] == long(OTHER_DATA).line("from_numpy")
    found = diff(long(hash=False), long(OTHER_DATA))
    assert found["first"]["since"] <= 201 <= found["first"]["step"]
    assert found["certainty"] != "exact"
    assert diff(long(), long(steps="137:138"))["certainty"] == "exact"
    assert diff(long(), long(hash=False))["same"]


def test_a_skipped_update_in_a_thinned_step_is_not_taken_for_other_data(long, diff):
    b = long((AFTER, "    if step != 201: optimizer.step()\n"))
    for found, letter in ((diff(long(), b), "B"), (diff(b, long()), "A")):
        first = found["first"]
        assert (first["step"], first["kind"], first["line"]) == (201, "code", b.line(".step()"))
        assert first["message"].startswith(f"{letter} skips an update")


def test_data_that_is_only_recorded_otherwise_is_not_blamed(long, diff):
    in_two_parts = "torch.from_numpy(batch)", "torch.from_numpy(batch) + torch.tensor([1.0]) * 0"
    scaled = ".sum()", ".sum().mul(1 + (step == 201))"
    first = diff(long(), long(in_two_parts, scaled))["first"]
    assert (first["step"], first["phase"], first["kind"]) == (201, "forward", "unknown")


@pytest.mark.parametrize(("steps", "span"), [(900, 1), (4000, 4)])
def test_digests_outgrow_their_budget_by_standing_for_more_steps(run, tmp_path, steps, span):
    """A short run lends its ops to digests of runs that would take too long to record."""
    budget, names = 40_000, [f"w{n}" for n in range(20)]
    folders = []
    for is_changed in (False, True):
        short = run(("range(500)", "range(1)"), source=LONG, again=(is_changed, steps))
        (part,) = folder.parts(short.folder)
        ledger, draw, blocks = Ledger(part, budget), random.Random(0).getrandbits, []
        for step in range(steps):
            weights = {name: draw(64) for name in names}
            weights["w7"] += is_changed and step == 802
            blocks.append(BlockDigest(0, step, draw(64), 0, draw(64), draw(64), weights))
        for some in np.array_split(np.arange(steps), 7):
            ledger.add(blocks[at] for at in some)
            assert sum(path.stat().st_size for path in part.glob("digests-*")) <= budget
        stored = digests.read(part, [])
        assert (stored.span, stored.steps, 802 in stored.details) == (span, steps, False)
        folders.append(short.folder)
    first = tdbg.diff(*folders).data["first"]
    if span == 1:
        assert (first["step"], first["weights"]) == (801, ["w7"])
    else:
        assert (first["since"], first["step"]) == (799, 803)
