"""Ops on the GPU are timed by events, in a sample of the steps."""

import pytest

SOURCE = """
    import torch
    torch.manual_seed(0)
    model = torch.nn.Linear(4096, 4096, device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    for step in range(19):
        x = torch.ones(8192, 4096, device="cuda")
        loss = model(x).mean().neg()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
"""


@pytest.mark.parametrize("engine", ["python", "native"])
def test_a_product_takes_its_kernels_time_and_not_its_launchs(record_script, engine):
    run = record_script(SOURCE, engine=engine)
    data = run.data("lp -d cuda")
    nodes = {node["name"]: node for node in data["nodes"]}
    assert (data["step"], data["timed_steps"]) == (16, [0, 1, 2, 16])
    assert "steps 0 to 2 and 16" in " ".join(data["notes"])
    assert nodes["addmm_1"]["device"] == "cuda:0"
    assert nodes["addmm_1"]["op_time"] > 20 * nodes["neg_1"]["op_time"] > 0
    assert nodes["ones_1"]["op_time"] > 0 == nodes["t_1"]["op_time"]
    assert nodes["gradients/mm_1"]["op_time"] > 20 * nodes["neg_1"]["op_time"]
    assert nodes["optimizer/foreach_add_1"]["op_time"] > 0
    starts = [node["start_time"] for node in data["nodes"]]
    assert starts == sorted(starts)


def test_a_graph_is_captured_in_a_timed_step_and_its_replay_is_one_node(record_script):
    run = record_script("""
        import torch
        import tdbg
        x = torch.ones(256, 256, device="cuda")
        x @ x
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = x @ x
        for step in range(2):
            graph.replay()
            total = y.sum().item()
            tdbg.step()
    """)
    assert run.variables["total"] == 256**3
    (replay,) = run.data("lp -t graph")["nodes"]
    assert replay["op_time"] > 0
