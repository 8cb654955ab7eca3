"""The compiled shortcut takes the common ops, and gives the log of the Python code."""

import pytest
import torch

from tdbg.analysis.job import Job
from tdbg.frameworks.torch import buffers
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import OpSpec

PROGRAM = """
    import threading
    import torch
    from torch import nn

    def ordinary(x):
        left, right = x.split(2, dim=1)
        x = torch.cat([right, left + torch.zeros(2, device="cpu")], dim=1)
        return nn.functional.gelu(x.sort().values, approximate="tanh") + x.view(3, 2, 2)[:, 1, :1]

    def awkward(x):
        small = x.to(torch.uint8)
        small.view(torch.int8), small.view(torch.uint8), small.view(torch.uint4)
        x[1:], x[:2], x[:0], x[:1].t(), x.as_strided((1, 4), (7, 1)) + 1
        x[:1].as_strided((8,), (1,)) + 1, x.clone().copy_(torch.ones(1, 4)[:, :1])
        x.view([1] * 20 + [12]) + 1
        x.max(dim=1), x.log().sort(), x.log().unbind(), x * 1j, x + 2**40, x + 1, x + 1.0, x + True
        torch._foreach_mul_(torch._foreach_add([x, x], 1.0), 2.0)
        torch._efficientzerotensor(4)[1:], x.to("meta") + 1
        shared = x.clone()
        shared.numpy()[0] = 5
        shared + 1
        thread = threading.Thread(target=lambda: x + 2)
        thread.start()
        thread.join()
        {}

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(3):
        y = model(torch.arange(12.0).view(3, 4))
        awkward(y.detach())
        optimizer.zero_grad()
        ordinary(y).sum().backward()
        optimizer.step()
"""


def described(run):
    return [
        (
            (node.name, node.phase, repr(node.args), node.kwargs),
            [frame[1:5] for frame in node.site.stack if frame.file == str(run.script)],
            node.forward and node.forward.name,
            [tensor.name for tensor in node.inputs],
            [(t.buffer, t.layout.fields(), repr(t.summary)) for t in node.outputs],
        )
        for number in range(3)
        for node in Job(run.folder).part.step(number).nodes()
    ]


@pytest.fixture
def check(record_script, monkeypatch):
    def compare(extra="", engine="python"):
        quick = record_script(PROGRAM.format(extra), engine=engine)
        if engine == "python":
            monkeypatch.setenv("TDBG_NO_KERNEL", "1")
        else:
            never = property(lambda _: False)
            monkeypatch.setattr(OpSpec, "is_routine", never, raising=False)
        assert quick.exit_code == 0
        assert described(quick) == described(record_script(quick.script, engine=engine))

    return compare


@pytest.mark.parametrize("engine", ["python", "native"])
def test_the_log_is_the_same(check, engine):
    check(engine=engine)


def test_with_a_pytorch_that_lacks_the_c_interface_of_dlpack(check, monkeypatch):
    monkeypatch.delattr(torch.Tensor, "__dlpack_c_exchange_api__")
    check()


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_after_a_tensor_that_dlpack_refuses(check):
    check("torch.nested.nested_tensor([x, x]).relu()")


@pytest.mark.parametrize("engine", ["python", "native"])
def test_when_the_layouts_are_interned_anew(check, monkeypatch, engine):
    monkeypatch.setattr(buffers, "_FEWEST_LAYOUTS", 100)
    check("[x.new_ones(size + 40 * step) for size in range(60)]", engine)


@pytest.mark.parametrize("engine", ["python", "native"])
def test_ordinary_ops_do_not_reach_the_python_code(record_script, monkeypatch, engine):
    reached, end = [], Observer.end

    def spy(observer, call, result):
        reached.append((call.log.serial, call.site))
        end(observer, call, result)

    monkeypatch.setattr(Observer, "end", spy)
    record_script(PROGRAM.format(""), engine=engine)
    sites = [site for serial, site in reached if serial == reached[-1][0]]
    last = {frame.function for site in sites for frame in site.stack}
    assert "awkward" in last
    assert last.isdisjoint({"ordinary", "layer_norm", "_single_tensor_adam"})
