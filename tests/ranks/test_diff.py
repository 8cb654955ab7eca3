"""`tdbg diff` on real jobs."""

import json
from pathlib import Path

import tdbg
from tdbg.ui.layout import Document
from tdbg.ui.shell import Shell
from tdbg.ui.text import Page

SOURCE = """
    import sys, torch
    from torch import nn
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("gloo")
    rank = torch.distributed.get_rank()
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(rank)
    for step in range(4):
        y = model(torch.randn(8, 4))
        scale = 2 if sys.argv[1:] and (rank, step) == (1, 2) else 1
        y.register_hook(lambda gradient: gradient * scale)
        optimizer.zero_grad()
        y.square().mean().backward()
        optimizer.step()
"""
SHARDED = """
    import sys, torch
    from torch import nn
    from torch.distributed.fsdp import fully_shard
    torch.manual_seed(0)
    model = inner = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 2))
    if "fsdp" in sys.argv:
        fully_shard(model, mesh=torch.distributed.init_device_mesh("cpu", (2,)))
    else:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2 if "rate" in sys.argv else 0.1)
    torch.manual_seed(torch.distributed.get_rank())
    for step in range(3):
        y = (inner if "inner" in sys.argv else model)(torch.randn(8, 4))  # call
        optimizer.zero_grad()
        y.square().mean().backward()  # pass
        optimizer.step()
"""


def test_the_rank_that_differs_is_named_and_not_one_that_gets_its_gradients(job):
    a, again, b = (job(SOURCE, *words, hash=True) for words in ((), (), ("scaled",)))
    found = tdbg.diff(a.folder, again.folder).data
    assert (found["same"], found["certainty"], len(found["ranks"])) == (True, "exact", 2)
    view = tdbg.diff(a.folder, b.folder)
    first = view.data["first"]
    assert (first["rank"], first["step"], first["phase"]) == (1, 2, "backward")
    assert "register_hook" in b.script.read_text().splitlines()[first["line"] - 1]
    assert [each["step"] for each in view.data["ranks"]] == [2, 2]
    shown = Shell(b.folder).run(f"diff {a.folder}")
    links = {p.command for line in Document(shown.parts, Page(120)) for p in line if p.command}
    assert links and all("--rank 1" in link for link in links), links

    edits = (
        ("nn.parallel.DistributedDataParallel", ""),
        ("y = model(torch.randn", "y = model(torch.rand"),
    )
    alone = job(SOURCE.replace(*edits[0]).replace(*edits[1]), size=1, hash=True)
    first = tdbg.diff(alone.folder, a.folder).data["first"]
    assert (first["phase"], first["op"]) == ("forward", "randn")  # and not DDP's broadcast


def test_sharded_weights_are_no_difference_and_gradients_that_are_not_averaged_are(job):
    def first(a, b):
        return tdbg.diff(a.folder, b.folder).data["first"]

    plain, sharded, faster = (job(SHARDED, *words) for words in ([], ["fsdp"], ["fsdp", "rate"]))
    view = tdbg.diff(plain.folder, sharded.folder)
    assert view.data["same"] and "only the losses are compared" in view.data["notes"][0]
    for found in (first(plain, faster), first(faster, plain)):
        assert (found["step"], found["line"]) == (1, plain.line_marked("call"))
        assert "differs as the step begins" in found["message"]
    found = first(plain, job(SHARDED, "inner"))
    assert (found["step"], found["line"]) == (0, plain.line_marked("pass"))
    assert found["message"].startswith("Only A combines its gradients")

    plain.data(f"lp --trace {plain.folder}.json")
    events = json.loads(Path(f"{plain.folder}.json").read_text())["traceEvents"]
    (collective,) = [e for e in events if e["name"] == "allreduce" and e["pid"] == 1]
    modules = [e for e in events if e.get("cat") == "module" and e["pid"] == 1]
    assert max(e["ts"] + e["dur"] for e in modules) <= collective["ts"] + 0.01
    assert "The wait for a collective" in plain.output("lp")
