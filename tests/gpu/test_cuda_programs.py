"""Labelled programs on the GPU: its own, and those of the CPU with "cuda" as the default device."""

import contextlib
import re
import runpy
from pathlib import Path

import pytest
import torch

OWN, COMMON = Path(__file__).parent / "programs", Path(__file__).parents[1] / "programs"
# They use NumPy, a loader's shuffle, or "cpu" by name.
NEED_THE_CPU = {
    "advantages_pass_through_numpy",
    "accumulation_cleared_once_an_epoch",
    "batch_norm_with_accumulation_and_scaler",
    "bfloat16_autocast_rounds_to_one",
    "constant_column_normalised_before_loop",
    "ctypes_writes_into_tensor",
    "loader_restarted_on_every_step",
    "mask_from_numpy_hides_a_row",
    "meta_and_sparse_tensors",
    "numpy_writes_into_tensor",
    "pixels_not_divided_by_255",
    "squeezed_output_against_column_of_prices",
}
# A device-side assert leaves the process with no GPU.
KILL_THE_DEVICE = {"bce_range_check_raises", "multinomial_raises"}


def programs(kind):
    paths = [*(OWN / kind).glob("*.py"), *(COMMON / kind).glob("*.py")]
    chosen = sorted(path for path in paths if path.stem not in NEED_THE_CPU)
    return pytest.mark.parametrize("path", chosen, ids=lambda path: path.stem)


@contextlib.contextmanager
def on_the_gpu(path):
    torch.compiler.reset()
    with torch.device("cuda") if path.is_relative_to(COMMON) else contextlib.nullcontext():
        yield


def bits(variables):
    """Of the weights, buffers and other tensors that a program ends with."""
    tensors = {}
    for name, value in variables.items():
        if isinstance(value, torch.nn.Module):
            tensors |= {f"{name}.{key}": tensor for key, tensor in value.state_dict().items()}
        elif isinstance(value, torch.Tensor) and name != "result":  # A graph may have reused that.
            tensors[name] = value
    plain = {n: t for n, t in tensors.items() if t.layout == torch.strided and not t.is_nested}
    return {
        name: tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes()
        for name, tensor in plain.items()
    }


def labels(path):
    return {
        (number, int(found[1]), phase)
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if (found := re.search(r"# origin: step (\d+) (\S+)", line))
        for phase in found[2].split("|")
    }


@programs("faulty")
def test_the_origin_is_named(path, record_script, run_script):
    if path.stem in KILL_THE_DEVICE:
        run = run_script(f"""
            import runpy, torch
            torch.set_default_device("cuda")
            runpy.run_path({str(path)!r})
        """)
    else:
        with on_the_gpu(path):
            run = record_script(path)
    assert run.origin is not None, run.text
    assert (run.origin.line, run.origin.step, run.origin.phase) in labels(path), run.text
    assert run.origin.file == str(path)
    assert "cannot be used" not in run.stderr


@pytest.mark.parametrize(
    "options", [{"engine": "python"}, {"light": True}, {"engine": "python", "light": True}], ids=str
)
@pytest.mark.parametrize("path", sorted(OWN.glob("faulty/*.py")), ids=lambda path: path.stem)
def test_the_other_ways_name_it_too(path, options, record_script, monkeypatch):
    monkeypatch.setattr("tdbg.session.attention.Attention.may_be_light", lambda _, step: step > 0)
    with on_the_gpu(path):
        run = record_script(path, **options)
    assert run.origin is not None, run.text
    assert (run.origin.line, run.origin.step, run.origin.phase) in labels(path), run.text


@programs("silent")
def test_the_silent_bug_is_named(path, record_script):
    kinds = set(re.findall(r"# finding: (\w+)", path.read_text()))
    with on_the_gpu(path):
        run = record_script(path)
    assert kinds & {f["kind"] for f in run.report["findings"] if not f["caused_by"]}, run.text
    assert "a bug in tdbg" not in run.stderr


@programs("healthy")
def test_there_is_no_alarm_and_no_bit_changes(path, record_script):
    with on_the_gpu(path):
        expected = bits(runpy.run_path(str(path), run_name="__main__"))
    with on_the_gpu(path):
        run = record_script(path)
    assert run.report["status"] == "ok", run.text
    assert [f for f in run.report["findings"] if f["severity"] == "warning"] == []
    found = bits(run.variables)
    assert [name for name in expected if found[name] != expected[name]] == []
    assert run.report["steps"] == int(re.search(r"# steps: (\d+)", path.read_text())[1])
