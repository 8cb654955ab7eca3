"""Recording never changes what the program computes, bit for bit."""

import importlib.util
import warnings
from pathlib import Path

import pytest
import torch
from torch import nn

import tdbg


def assert_unchanged(compute, folder):
    def bits():
        torch.manual_seed(0)
        tensors = [*compute(), torch.get_rng_state()]
        return [t.detach().contiguous().view(-1).view(torch.uint8).tolist() for t in tensors]

    plain = bits()
    with tdbg.record(folder, keep_going=True):
        recorded = bits()
    assert tdbg.open(folder).tensor_names(0)
    assert tdbg.open(folder).status != "incomplete"
    assert recorded == plain


def trained(model, loss_of, steps=2):
    optimizer, losses = torch.optim.AdamW(model.parameters()), []
    for _ in range(steps):
        optimizer.zero_grad()
        losses.append(loss_of())
        losses[-1].backward()
        optimizer.step()
    # A sum of the raw bits stands in for millions of weights.
    weights = [w.detach().view(torch.int32).sum() for w in model.parameters()]
    return [*losses, *weights, *model.buffers()]


@pytest.mark.parametrize("name", ["mlp", "gpt", "resnet"])
def test_the_benchmark_workloads(name, tmp_path):
    path = Path(__file__).parents[3] / "benchmarks" / "workloads.py"
    spec = importlib.util.spec_from_file_location("workloads", path)
    workloads = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(workloads)
    assert_unchanged(lambda: trained(*getattr(workloads, name)()), tmp_path / "r")


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)


PADDING = torch.arange(6) >= torch.tensor([[6], [3], [4]])


@pytest.mark.parametrize("padding", [None, PADDING], ids=["whole", "padded"])
def test_a_transformer_encoder_in_training(padding, tmp_path):
    def compute():
        model, x = encoder(), torch.randn(3, 6, 16)
        return trained(model, lambda: model(x, src_key_padding_mask=padding).square().mean())

    assert_unchanged(compute, tmp_path / "r")


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("padding", [None, PADDING], ids=["whole", "padded"])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_a_transformer_encoder_in_evaluation(mode, padding, tmp_path):
    def compute():
        model = encoder().eval()
        with mode():
            return [model(torch.randn(3, 6, 16), src_key_padding_mask=padding)]

    assert_unchanged(compute, tmp_path / "r")


def test_linear_algebra_that_any_dispatch_mode_would_change(tmp_path):
    def compute():
        a = torch.randn(30, 30)
        return [
            torch.linalg.svdvals(a),
            torch.linalg.eigvalsh(a @ a.T),
            torch.linalg.cond(a),
            torch.linalg.matrix_norm(a, "nuc"),
            torch.linalg.norm(a, ord=2),
            torch.norm(a, "nuc"),
        ]

    assert_unchanged(compute, tmp_path / "r")


def test_gradients_that_any_dispatch_mode_would_change(tmp_path):
    def compute():
        x = torch.tensor([1e30, 1e30, 2.0], requires_grad=True)
        y, value = torch.randn(40, 9, requires_grad=True), torch.tensor(0.3, requires_grad=True)
        filled = y.masked_fill(y > 0, value) * torch.randn(40, 9)
        total = x.prod() + y.prod(1).sum() + y.cumprod(1).sum() + filled.sum()
        return torch.autograd.grad(total, [x, y, value])

    assert_unchanged(compute, tmp_path / "r")


def test_a_replay_for_a_report_leaves_the_random_state_alone(tmp_path):
    def compute():
        model = nn.Sequential(nn.Linear(64, 64), nn.Dropout())
        return trained(model, lambda: model(torch.randn(64, 64)).log().sum(), steps=3)

    assert_unchanged(compute, tmp_path / "r")
    assert tdbg.open(tmp_path / "r").origin.op == "log"


def test_torchscript_and_tracing_still_work(tmp_path):
    def size(x: torch.Tensor) -> torch.Tensor:
        return torch.linalg.norm(x) + torch.linalg.vector_norm(x)

    def compute():
        model, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh()), torch.randn(2, 3)
        with warnings.catch_warnings():
            warnings.simplefilter("error", torch.jit.TracerWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            others = [torch.jit.script(model), torch.jit.trace(model, x), torch.jit.script(size)]
        others += [torch.fx.symbolic_trace(model), torch.export.export(model, (x,)).module()]
        return [other(x) for other in others]

    assert_unchanged(compute, tmp_path / "r")


def test_a_saved_or_copied_model_carries_nothing_of_ours(tmp_path):
    import copy

    with tdbg.record(tmp_path / "r"):
        model = nn.Linear(2, 2)
        model(torch.ones(2))
        torch.save(copy.deepcopy(model), tmp_path / "model.pt")
    assert b"tdbg" not in (tmp_path / "model.pt").read_bytes()


def test_a_trained_model_can_be_converted_by_swapping_its_weights(tmp_path, monkeypatch):
    """PyTorch does that for a DTensor, and refuses a tensor that has a weak reference."""
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)

    def compute():
        called, uncalled = nn.Linear(2, 2), nn.Linear(2, 2)
        both = nn.ModuleList([uncalled])
        losses = trained(called, lambda: called(uncalled.weight).sum())
        return [*losses, called.double().weight, both.double()[0].weight]

    assert_unchanged(compute, tmp_path / "r")


def test_a_sharded_model_can_be_converted(tmp_path, lone_group):
    from torch.distributed import fsdp, init_device_mesh

    def compute():
        model = fsdp.fully_shard(nn.Linear(2, 2), mesh=init_device_mesh("cpu", (1,)))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        model(torch.ones(3, 2)).sum().backward()
        optimizer.step()
        return [model.double().weight.to_local()]

    assert_unchanged(compute, tmp_path / "r")
    assert "weight.grad" in tdbg.open(tmp_path / "r").tensor_names(0)


def test_an_exception_from_a_signal_handler_reaches_the_program(record_script):
    run = record_script("""
        import signal, torch

        def time_out(number, frame):
            raise TimeoutError

        def work(rounds):
            for _ in range(rounds):
                torch.ones(3).add_(1).sum(dim=0, dtype=torch.float64)

        work(20)  # The first ops open the recording, which takes longer than the timer.
        before, caught = signal.signal(signal.SIGALRM, time_out), 0
        for attempt in range(40):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001, 1)
                work(100_000)
            except TimeoutError:
                signal.setitimer(signal.ITIMER_REAL, 0)
                caught += 1
        signal.signal(signal.SIGALRM, before)
    """)
    assert run.variables["caught"] == 40
    assert run.recording.tensor_names(0)


@pytest.mark.parametrize(("engine", "long_step"), [("native", 0), ("python", 1)])
def test_a_long_chain_of_autograd_nodes_is_freed_without_a_crash(run_script, engine, long_step):
    source = f"""
        import threading, torch

        def train():
            weight = torch.ones(2, requires_grad=True)
            optimizer = torch.optim.SGD([weight], lr=0.1)
            for step in range(3):
                x = weight
                for _ in range(6000 if step == {long_step} else 1):
                    x = x.neg()
                x.sum().backward()
                optimizer.step()
                held = [x]
                del x
                freeing = threading.Thread(target=held.clear)
                freeing.start()
                freeing.join()
            print("freed")

        threading.stack_size(512 * 1024)  # So that a shorter chain shows it.
        train()
    """
    run = run_script(source, "--engine", engine)
    assert (run.exit_code, run.stdout) == (0, "freed\n"), run.stderr
