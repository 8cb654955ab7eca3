"""Times of real runs. A sleep stands for what is slow, and takes a thousand times the rest."""

import time

import pytest
import torch

from tdbg.capture.timeline import Timeline
from tdbg.frameworks.torch.observer import Observer
from tdbg.session.hashing import Hasher

NAP = 0.4  # seconds


@torch.library.custom_op("tdbg_profile::nap", mutates_args=())
def nap(x: torch.Tensor, seconds: float) -> torch.Tensor:
    time.sleep(seconds)
    return x.clone()


SOURCE = f"""
    import time
    import torch
    model = torch.nn.Linear(4, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(6):
        seconds = {NAP} * (step == 5)
        x = torch.ops.tdbg_profile.nap(torch.ones(8, 4), seconds)  # op
        time.sleep(seconds)
        y = model(x.neg())  # after
        if step == 5:
            y = y.cos()
        optimizer.zero_grad()
        y.sum().backward()
        optimizer.step()
"""


@pytest.mark.parametrize(
    "options",
    [{"engine": "python"}, {"hash": True}, {"light": True}, {"engine": "python", "slow": 1}],
    ids=["python", "native with hashes", "light", "no shortcut"],
)
def test_time_goes_to_the_op_or_the_wait_and_none_to_recording(record_script, monkeypatch, options):
    new_site, close, take, naps = Observer._new_site, Timeline.close, Hasher.take, []

    def slow_site(observer, key, *rest):
        if key[0].op == "cos":
            naps.append(time.sleep(NAP))
        return new_site(observer, key, *rest)

    def slow_close(timeline, step, **how):
        if step == 4 and not naps:
            naps.append(time.sleep(NAP))
        return close(timeline, step, **how)

    def slow_take(hasher, log, value, read):
        if log.sites[value.node].op == "cos":
            naps.append(time.sleep(NAP))
        return take(hasher, log, value, read)

    monkeypatch.setattr(Observer, "_new_site", slow_site)
    monkeypatch.setattr(Timeline, "close", slow_close)
    monkeypatch.setattr(Hasher, "take", slow_take)
    if options.pop("slow", None):
        monkeypatch.setenv("TDBG_NO_KERNEL", "1")
    run = record_script(SOURCE, **options)
    data = run.data("lp --time_unit s")
    by_op = {node["op"]: node for node in data["nodes"]}
    assert (data["step"], len(naps)) == (5, 2 + ("hash" in options))
    assert by_op["nap"]["op_time"] >= NAP and by_op["nap"]["line"] == run.line_marked("op")
    waited = next(node for node in data["nodes"] if node["line"] == run.line_marked("after"))
    assert waited["op_time"] < NAP / 2 < waited["total_time"]
    assert 1.99 * NAP < data["duration"] < 2.9 * NAP
    assert all(node["op_time"] > 0 for node in data["nodes"])
    assert [phase["name"] for phase in data["phases"]][-3:] == ["forward", "backward", "optimizer"]
    assert run.data("lp -a --time_unit s")["duration"] < NAP
    assert run.recording.step(5).node("nap_1").op_time >= NAP


def test_a_loader_a_region_and_memory(record_script):
    run = record_script(f"""
        import time
        import torch
        class Slow(torch.utils.data.Dataset):
            __len__ = lambda self: 2
            __getitem__ = lambda self, at: time.sleep({NAP} * at) or batch
        batch, old = torch.rand(10, 10), torch.ones(50)
        model = torch.nn.Linear(10, 10, bias=False)
        for x in torch.utils.data.DataLoader(Slow(), batch_size=None):
            torch.linalg.svdvals(x)
            old.zero_()
            model(x.double().float().relu_()).sum().backward()
    """)
    nodes = {node["name"]: node for node in run.data("lp --time_unit s")["nodes"]}
    assert nodes["input/next_batch_1"]["total_time"] >= 0.99 * NAP
    assert nodes["linalg_svdvals_1"]["op_time"] > 0
    sizes = {"to_copy_1": 800, "to_copy_2": 400, "relu_1": 0, "zero_1": 0, "t_1": 0, "mm_1": 400}
    assert {name: nodes[name]["memory"] for name in sizes} == sizes
