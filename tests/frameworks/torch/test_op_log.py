"""What the op log holds for a program: names, phases, arguments, stacks and summaries."""

import numpy as np
import pytest

from tdbg.model.op import Kind

TRAINING = """
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nn.Linear(4, 4)
            self.norm = nn.BatchNorm1d(4)

        def forward(self, x):
            return self.norm(self.inner(x)).softmax(dim=1) + x  # softmax

    torch.manual_seed(0)
    model = nn.Sequential(Block(), nn.Dropout(0.5), Block())
    optimizer = torch.optim.AdamW(model.parameters(), {})
    for x, y in DataLoader(TensorDataset(torch.randn(24, 4), torch.randn(24, 4)), batch_size=8):
        loss = nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
"""


def nodes_by_name(step):
    return {node.name: node for node in step.nodes()}


def test_nodes_are_named_by_phase_scope_and_op(record_script, step_of):
    nodes = nodes_by_name(step_of(record_script(TRAINING.format("")), 1))
    expected = {
        "input/stack_1": "input",
        "0.inner/addmm_1": "forward",
        "2/softmax_1": "forward",
        "mse_loss_1": "forward",
        "gradients/2/softmax_backward_data_1": "backward",
        "gradients/0.inner/mm_1": "backward",
        "optimizer/linalg_vector_norm_1": "optimizer",
        "optimizer/addcdiv_1": "optimizer",
    }
    assert {name: nodes[name].phase for name in expected} == expected


def test_a_node_has_its_arguments_tensors_and_line(record_script, step_of):
    run = record_script(TRAINING.format(""))
    nodes = nodes_by_name(step_of(run, 1))
    softmax = nodes["0/softmax_1"]
    assert dict(softmax.operands())["dim"] == 1
    assert [tensor.name for tensor in softmax.inputs] == ["0.norm/native_batch_norm_1:0"]
    (output,) = softmax.outputs
    assert output.layout.fields()[:2] == ("float32", (8, 4))
    assert (output.layout.device, output.summary.positive) == ("cpu", 32)
    assert output.summary.mean == pytest.approx(0.25)
    gradient = nodes["gradients/0/softmax_backward_data_1"]
    assert gradient.forward is softmax
    assert softmax.location.line == gradient.location.line == run.line_marked("softmax")


def test_the_same_ops_get_the_same_names_in_each_step(record_script, step_of):
    run = record_script(TRAINING.format(""))
    first, second, third = (
        [node.name for node in step_of(run, number).nodes() if node.phase == "forward"]
        for number in range(3)
    )
    assert first == second == third
    assert any(node.name.startswith("setup/") for node in step_of(run, 0).nodes())


def test_an_evaluation_at_the_top_of_the_loop_leaves_the_names_alone(record_script, step_of):
    run = record_script("""
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(2, 2))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(3):
            if step == 2:
                with torch.no_grad():
                    model(torch.ones(5, 2)).sum()
            model(torch.ones(3, 2)).sum().backward()
            optimizer.step()
    """)
    assert step_of(run, 2).tensors["0/addmm_1:0"].layout.shape == (3, 2)


@pytest.mark.parametrize("kind", ["foreach=False", "foreach=True", "fused=True"])
def test_every_write_to_the_weights_and_buffers_is_seen(record_script, step_of, kind):
    run = record_script(TRAINING.format(kind))
    step = step_of(run, 2)
    for name, final in run.variables["model"].state_dict().items():
        buffer = step.tensors[name].buffer
        last = [t for t in step.blocks[0].tensors if t.buffer == buffer][-1]
        assert last.node.kind is Kind.COMPUTE
        np.testing.assert_array_equal(run.recording.tensor(last.name, 2), final.numpy())


def test_the_compiled_shortcut_gives_the_log_of_the_python_code(
    record_script, step_of, monkeypatch
):
    from tdbg.frameworks.torch import _express

    def described(run):
        return [
            (
                (node.name, node.phase, node.args, node.kwargs, node.location[1:5]),
                node.forward and node.forward.name,
                [tensor.name for tensor in node.inputs],
                [(t.buffer, t.layout.fields(), repr(t.summary)) for t in node.outputs],
            )
            for number in range(3)
            for node in step_of(run, number).nodes()
            if node.kind is not Kind.LEAF or node.outputs[0].own_name
        ]

    assert _express.Express
    quick = record_script(TRAINING.format(""), engine="python")
    monkeypatch.setenv("TDBG_NO_KERNEL", "1")
    assert described(quick) == described(record_script(quick.script))


def test_inference_mode_gives_the_ops_of_no_grad(record_script, step_of):
    source = """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4))
        with torch.{}():
            model(torch.ones(2, 3, 4))
    """
    plain, fast = (
        [node.name for node in step_of(record_script(source.format(mode)), 0).nodes()]
        for mode in ("no_grad", "inference_mode")
    )
    assert plain == fast
    assert "0/addmm_1" in fast


def test_a_second_model_with_the_same_names_is_named_after_its_variable(record_script, step_of):
    run = record_script("""
        import torch
        encoder, decoder = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
        scale = torch.nn.Parameter(torch.ones(2))
        optimizer = torch.optim.SGD([*encoder.parameters(), *decoder.parameters(), scale], lr=0.1)
        (decoder(encoder(torch.ones(1, 2))) * scale).sum().backward()
        optimizer.step()
    """)
    names = {"weight", "weight.grad", "decoder.weight", "decoder/addmm_1:0", "scale", "scale.grad"}
    assert names <= step_of(run, 0).tensors.keys()


def test_a_part_that_is_called_alone_is_named_after_its_parent(record_script, step_of):
    run = record_script("""
        import torch
        model = torch.nn.ModuleDict({"body": torch.nn.Sequential(torch.nn.Linear(2, 2))})
        model["body"](torch.ones(1, 2))
    """)
    assert {"body.0/addmm_1:0", "body.0.weight"} <= step_of(run, 0).tensors.keys()


@pytest.mark.parametrize("engine", ["python", "native"])
def test_tensors_without_plain_memory_are_logged_as_such(record_script, step_of, engine):
    run = record_script(
        engine=engine,
        source="""
        import torch
        from torch.testing._internal.two_tensor import TwoTensor

        class Tagged(torch.Tensor):
            pass

        x = torch.eye(3)
        torch.ones(2, device="meta") + 1
        doubled = (x.to_sparse() * 2).to_dense()
        torch.nested.nested_tensor([x[0], x[1, :2]]).relu()
        torch.nested.nested_tensor([x, x[:2]], layout=torch.jagged).relu()
        TwoTensor(x, x) + 1
        torch.quantize_per_tensor(x, 0.1, 0, torch.quint8).dequantize()
        tagged = x.as_subclass(Tagged).exp()
        flipped = torch.complex(x, x).conj().imag.tanh()
    """,
    )
    assert run.report["status"] == "ok"
    step = step_of(run, 0)
    forms = {t.layout.form for t in step.tensors.values() if t.summary is None}
    assert {"meta", "sparse", "nested", "unknown dtype", "conjugate"} <= forms
    assert ("subclass TwoTensor" in forms) == (engine == "python")
    for name, variable in [("to_dense_1", "doubled"), ("exp_1", "tagged"), ("tanh_1", "flipped")]:
        np.testing.assert_array_equal(run.recording.tensor(name, 0), run.variables[variable])


def test_ops_of_other_threads_are_recorded(record_script, step_of):
    run = record_script("""
        import torch
        from concurrent.futures import ThreadPoolExecutor

        model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh())
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

        def load(seed):
            return torch.full((32, 64), float(seed)).sin()

        with ThreadPoolExecutor(3) as pool:
            for step in range(30):
                batches = list(pool.map(load, range(3)))
                sum(pool.map(lambda x: model(x).sum(), batches)).backward()
                optimizer.step()
    """)
    assert (run.report["status"], run.report["steps"]) == ("ok", 30)
    ops = [node.op for number in (27, 28) for node in step_of(run, number).nodes()]
    assert ops.count("sin") == ops.count("tanh") == ops.count("tanh_backward") == 6


def test_of_a_large_table_only_the_rows_that_were_read_are_kept(record_script):
    run = record_script("""
        import torch
        table = torch.rand(400_000, 16)
        model = torch.nn.Linear(16, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(4):
            table[torch.tensor([step])] = torch.rand(1, 16)
            table[step + 10] = 1.0
            batch = table[torch.randint(20, (8,))] + table[8:16]
            model(batch).sum().backward()
            optimizer.step()
    """)
    np.testing.assert_array_equal(run.recording.tensor("add_1", 3), run.variables["batch"])
    assert sum(path.stat().st_size for path in run.folder.rglob("*")) < 2_000_000


def test_the_gradients_of_an_lstm_replay(record_script):
    run = record_script("""
        import torch
        model = torch.nn.LSTM(3, 4, num_layers=2)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(2):
            optimizer.zero_grad()
            model(torch.randn(5, 2, 3))[0].sum().backward()
            optimizer.step()
    """)
    expected = run.variables["model"].weight_ih_l0.grad
    np.testing.assert_array_equal(run.recording.tensor("weight_ih_l0.grad"), expected)


def test_an_empty_leaf_that_was_copied_can_be_read(record_script):
    run = record_script("""
        import numpy as np, torch
        model = torch.nn.Linear(3, 1)
        model.register_buffer("none", torch.from_numpy(np.zeros((0, 3), "f4")))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(2):
            model(torch.cat([model.none.clone(), torch.ones(1, 3)])).sum().backward()
            optimizer.step()
    """)
    assert run.recording.tensor("none").shape == (0, 3)


def test_a_part_that_was_called_before_the_whole_was_built_is_named_after_it(record_script):
    run = record_script("""
        import torch
        from torch import nn

        body = nn.Sequential(nn.Linear(4, 6), nn.Tanh())
        with torch.no_grad():
            width = body(torch.zeros(1, 4)).shape[1]
        model = nn.Sequential()
        model.body, model.head = body, nn.Linear(width, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            model(torch.randn(3, 4)).sum().backward()
            optimizer.step()
    """)
    assert run.recording.steps == 2
    for step in range(2):
        names = set(run.recording.tensor_names(step))
        assert {"body.0/addmm_1:0", "body.0.weight", "body.0.weight.grad"} <= names
        assert "0.weight" not in names


def test_a_part_that_outlives_its_model_is_named_anew(record_script):
    run = record_script("""
        import torch
        from torch import nn

        body = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6))
        body(torch.randn(3, 4))
        nn.Sequential(body, nn.Tanh())(torch.randn(3, 4))
        optimizer = torch.optim.SGD(body.parameters(), lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            body(torch.randn(3, 4)).sum().backward()
            optimizer.step()
    """)
    assert {"0/addmm_1:0", "0.weight", "1.running_mean"} <= set(run.recording.tensor_names(1))


@pytest.mark.parametrize("engine", ["native", "python"])
def test_recording_goes_on_after_a_derivative_that_is_one_node_raises(record_script, engine):
    source = """
        import torch

        x = torch.rand(4, requires_grad=True) + 1
        product = x.prod()
        x.add_(1)
        try:
            product.backward()
        except RuntimeError:
            x.cos()
    """
    nodes = record_script(source, engine=engine).recording.step().nodes
    assert [node.op for node in nodes].count("cos") == 1
