"""`tdbg diff` on real jobs."""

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
