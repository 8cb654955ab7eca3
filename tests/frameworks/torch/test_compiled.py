"""A compiled region stays compiled, and is one node."""

SOURCE = """
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.1))

        def forward(self, x):
            return self.body(x.log()) / torch.linalg.norm(x)

    torch.manual_seed(0)
    data = torch.rand(6, 8, 4) + 0.1
    data[4, 3, 0] = 0
    model = torch.compile(Net(), fullgraph=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x in data:
        loss = model(x).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(loss.item().hex(), torch._dynamo.utils.counters["stats"]["unique_graphs"])
"""


def test_it_computes_the_same_and_a_fault_in_it_is_reported_at_the_region(run_script):
    import subprocess
    import sys

    run = run_script(SOURCE)
    plain = subprocess.run([sys.executable, run.script], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == plain.stdout.splitlines()[:4]
    assert (run.exit_code, run.origin.step, run.origin.op) == (3, 4, "compiled_region")
    assert "global hooks" not in run.stderr


def test_its_first_call_is_one_node_too(record_script, step_of):
    run = record_script("""
        import torch
        result = torch.compile(lambda x: x @ x)(torch.ones(3, 3))
    """)
    ops = [node.op for node in step_of(run, 0).nodes()]
    assert "compiled_region" in ops
    assert "mm" not in ops
