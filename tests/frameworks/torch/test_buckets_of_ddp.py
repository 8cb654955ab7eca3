"""What DDP does with its buckets takes the shortcut and few passes, and gives the same log."""

import pytest

from tdbg.analysis.job import Job
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import OpSpec
from tdbg.frameworks.torch.tracker import Tracker

SOURCE = """
    import torch
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(300, 300), torch.nn.BatchNorm1d(300))
    model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(4):
        optimizer.zero_grad()
        model(torch.randn(4, 300)).square().mean().backward()
        optimizer.step()
"""


def described(run):
    return [
        (node.name, [t.name for t in node.inputs], [repr(t.summary) for t in node.outputs])
        for node in Job(run.folder).part.step(3).nodes()
    ]


def test_views_take_the_shortcut_and_copies_are_not_read_again(
    record_script, lone_group, monkeypatch
):
    slow, reused, end, row_of_copy = [], [], Observer.end, Tracker.row_of_copy

    def spy(observer, call, result):
        slow.append((call.log.serial, call.site.op))
        end(observer, call, result)

    monkeypatch.setattr(Observer, "end", spy)
    monkeypatch.setattr(
        Tracker, "row_of_copy", lambda *a: reused.append(row_of_copy(*a)) or reused[-1]
    )
    quick = record_script(SOURCE, engine="native")
    assert "gradients/as_strided_1" in [name for name, _, _ in described(quick)]
    assert not {"as_strided", "copy"} & {op for serial, op in slow if serial == slow[-1][0]}
    assert all(reused[-4:]) and reused
    weight = quick.variables["model"].module[0].weight
    assert (quick.recording.tensor("0.weight.grad", step=3) == weight.grad.numpy()).all()

    monkeypatch.setattr(OpSpec, "is_routine", property(lambda _: False, lambda *_: None), False)
    monkeypatch.setattr(Tracker, "row_of_copy", lambda *_: None)
    assert described(quick) == described(record_script(quick.script, engine="native"))


@pytest.mark.parametrize("engine", ["python", "native"])
def test_a_copy_is_read_if_its_source_may_have_changed_unseen(record_script, engine):
    run = record_script(
        """
        import ctypes, torch
        source, target = torch.zeros(4), torch.ones(4)
        ctypes.c_float.from_address(source.untyped_storage().data_ptr()).value = 7
        target.copy_(source)
        """,
        engine=engine,
    )
    assert run.recording.step(0).node("copy_1").outputs[0].summary.max == 7
