"""The Triton kernels give the C kernel's answers: on a GPU, or else in Triton's interpreter."""

import math
import weakref
from dataclasses import astuple

import numpy as np
import pytest
import torch

from tdbg.analysis.findings.run import _differ as differ
from tdbg.capture.keeper import Keeper
from tdbg.frameworks.torch import buffers, internals
from tdbg.frameworks.torch.buffers import Plans, to_numpy
from tdbg.frameworks.torch.gpu import cuda
from tdbg.frameworks.torch.gpu.devices import DeviceSummaries
from tdbg.model.dtypes import FLOATS, INEXACT, NUMPY_DTYPES, largest, smallest
from tdbg.model.summary import NO_ROW, Summary
from tdbg.summaries import summarize

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TILE = 4096
# In place of a tile where only the careful pass is tested, which is slow in the interpreter.
STRETCH = TILE if DEVICE == "cuda" else 160
QUICK = {"float32", "float16", "bfloat16", "bool", "int8", "uint8", "int16", "uint16"}
ONE, LIST = "summarize", "summarize_list"
# One for each way of loading and summing, since a GPU takes seconds to compile each.
LIST_DTYPES = "float32", "bfloat16", "float64", "bool", "float8_e5m2", "complex64"
VIEWS = {
    "unaligned": lambda x: x[1:],
    "every third": lambda x: x[::3],
    "transposed": lambda x: x.view(96, -1).T,
    "columns": lambda x: x.view(96, -1)[:, 5:70],
    "four dimensions": lambda x: x.view(8, 6, 4, -1)[:7, :5, :3, 1::2],
    "broadcast": lambda x: x[:700].view(70, 1, 10).expand(70, 9, 10),
    "overlapping": lambda x: x[:500].unfold(0, 20, 3),
    "one number": lambda x: x[17],
}


def locate(tensor):
    storage, layout = Plans().locate(tensor)
    layout.gpu = 0  # also where the interpreter stands in for it
    return storage, layout


def assert_is_summary(row, tensor):
    found, expected = Summary.unpack(row), summarize(to_numpy(tensor))
    assert repr(astuple(found)[:8]) == repr(astuple(expected)[:8])
    assert found.agrees_with(expected), (found, expected)
    assert found.variance == pytest.approx(expected.variance, 1e-4, 1e-320, nan_ok=True)


@pytest.fixture
def devices(launched):
    return DeviceSummaries(Keeper(0, buffers))


@pytest.fixture
def check(devices, launched):
    def check_tensor(tensor):
        launched.clear()
        row = devices.start(*locate(tensor))
        devices.wait()
        assert names(launched) == [ONE]
        assert_is_summary(row, tensor)

    return check_tensor


@pytest.fixture
def start(check, devices, launched):
    """Starts tensors on a stream that has had its first launch. Gives what checks their rows."""
    check(as_tensor([1], "float32"))
    launched.clear()

    def start_tensors(tensors):
        rows = [devices.start(*locate(tensor), is_fresh=True) for tensor in tensors]

        def check_rows():
            devices.read()
            for row, tensor in zip(rows, tensors, strict=True):
                assert_is_summary(row, tensor)
            return rows

        return check_rows

    return start_tensors


def names(launched):
    return [name for name, _ in launched]


def small_tensors(count, first=1, dtype="float32"):
    return [as_tensor(numbers(size) + size, dtype) for size in range(first, first + count)]


def as_tensor(values, dtype):
    with np.errstate(all="ignore"):
        array = np.ascontiguousarray(values).astype(NUMPY_DTYPES[dtype])
    return torch.from_numpy(array.view(np.uint8)).to(DEVICE).view(getattr(torch, dtype))


def numbers(count, dtype="float32"):
    values = np.random.default_rng(count).normal(2, 20, count)
    values[::5] = 0
    if dtype.startswith(("uint", "float8_e8m0")):
        return np.abs(values)
    return values + 1j * values[::-1] if dtype.startswith("complex") else values


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_every_dtype(dtype, check):
    stretch = TILE if dtype in QUICK else STRETCH
    values = numbers(3 * stretch + 77, dtype)
    check(as_tensor(values, dtype))
    check(as_tensor(values, dtype)[5 : 4 * STRETCH : 2])
    if dtype in INEXACT:
        values[[3, stretch + 9, 2 * stretch + 1, -1]] = math.nan, math.inf, -math.inf, math.nan
        check(as_tensor(values, dtype))
        check(as_tensor(np.full(STRETCH + 1, math.nan), dtype))


@pytest.mark.parametrize("dtype", sorted(FLOATS - {"float32", "float64"}))
def test_every_bit_pattern(dtype, check):
    size = NUMPY_DTYPES[dtype].itemsize
    every = 16 if size > 1 and DEVICE == "cpu" else 1
    patterns = np.arange(0, 256**size, every, dtype=f"u{size}")
    check(as_tensor(patterns.view(NUMPY_DTYPES[dtype]), dtype))


@pytest.mark.parametrize("count", [1, 127, 1025, TILE - 1, TILE, 2 * TILE, 2 * TILE + 1, 5 * TILE])
def test_every_kind_of_size(count, check):
    check(as_tensor(numbers(count), "float32"))


@pytest.mark.parametrize("view", VIEWS)
def test_strided_tensors(view, check):
    values = numbers(3 * TILE)
    values[101] = -math.inf
    check(VIEWS[view](as_tensor(values, "float32")))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_the_ends_of_the_range(dtype, check):
    values = numbers(3 * (TILE if dtype in QUICK else STRETCH), dtype) / 128
    for scale in (largest(dtype), 1e12, 1e-15, 1e-25, smallest(dtype) * 1e9):
        check(as_tensor(values * scale, dtype))


def test_data_that_barely_varies_or_has_one_outlier(check):
    values = numbers(3 * TILE)
    check(as_tensor(np.full(3 * TILE, 0.1), "float32"))
    check(as_tensor(1000 + values * 1e-5, "float32"))
    values[0] = 1e7
    check(as_tensor(values, "float32"))


def test_more_programs_than_the_last_one_has_lanes(check):
    values = numbers(270 * TILE + 5) + np.arange(270 * TILE + 5) / 10_000
    values[: 2 * TILE], values[-3 * TILE] = math.nan, math.inf
    check(as_tensor(values, "float32"))


@pytest.mark.parametrize("dtype", LIST_DTYPES)
def test_a_list_takes_one_launch(dtype, devices, start, launched):
    stretch = TILE if dtype in QUICK else STRETCH
    values = numbers(TILE + 2 * stretch + 77, dtype)
    whole = as_tensor(values, dtype)
    if dtype in INEXACT:
        values[[3, stretch + 1]] = math.nan, -math.inf
    tensors = [whole[7], whole, whole[: 2 * stretch].view(64, -1).T, whole[1:300]]
    with devices.together():
        check_rows = start([*tensors, as_tensor(values[: stretch + 2], dtype)])
    check_rows()
    assert names(launched) == [LIST]


def test_the_programs_of_a_long_list_take_larger_shares(devices, start, launched, monkeypatch):
    if DEVICE == "cpu":
        monkeypatch.setattr("tdbg.frameworks.torch.gpu.launches._MOST_SHARES", 4)
    scale = 1 if DEVICE == "cpu" else 700
    tensors = [as_tensor(numbers(scale * n * TILE + n % 2), "float32") for n in (9, 1, 4, 2)]
    for _ in range(2):  # The counters are left as they were found.
        with devices.together():
            check_rows = start(tensors)
        alone = start(tensors[:1])
        in_list, by_itself = Summary.unpack(check_rows()[0]), Summary.unpack(alone()[0])
        assert not differ(in_list, by_itself)  # Or a weight that is stuck would seem to move.
    assert names(launched) == [LIST, ONE] * 2


def test_a_block_launches_at_its_end_by_dtype(devices, start, launched):
    strided = as_tensor(numbers(50), "float32")[::2]
    with devices.together():
        first = start([*small_tensors(2), strided, *small_tensors(4, dtype="bfloat16")])
        with devices.together():
            second = start([*small_tensors(2, 3), *small_tensors(1, dtype="int64")])
        assert names(launched) == [ONE]
    assert names(launched) == [ONE, LIST, LIST, ONE]
    first(), second()


def test_a_wait_within_a_block_launches_what_is_queued(devices, start, launched):
    with devices.together():
        start(small_tensors(4))()
        check_rows = start(small_tensors(4, 5))
    check_rows()
    assert names(launched) == [LIST, LIST]


def test_each_stream_has_its_own_list(devices, start, launched):
    side = torch.cuda.Stream()
    with devices.together():
        first = start(small_tensors(4))
        with torch.cuda.stream(side):
            second = start(small_tensors(5, 5))
    first(), second()
    main = torch.cuda.current_stream(0).cuda_stream
    assert launched == [(ONE, side.cuda_stream), (LIST, main), (LIST, side.cuda_stream)]


def test_the_queue_holds_a_storage_until_its_launch(devices, start):
    values = np.arange(9, dtype=np.float32)
    with devices.together():
        storage, layout = locate(torch.from_numpy(values).to(DEVICE))
        row, reference = devices.start(storage, layout), weakref.ref(storage)
        del storage
        assert reference() is not None
    assert reference() is None
    devices.wait()
    assert Summary.unpack(row).mean == 4


def test_a_storage_that_was_freed_in_the_queue_is_not_read(devices, start, launched):
    storage, layout = locate(torch.ones(9, device=DEVICE))
    with devices.together():
        row = devices.start(storage, layout)
        storage.resize_(0)
    devices.wait()
    assert (row, launched) == (NO_ROW, [])


def test_nothing_is_launched_once_a_capture_has_begun(devices, start, launched, monkeypatch):
    with monkeypatch.context() as capture, devices.together():
        start(small_tensors(4))
        capture.setattr(internals, "is_capturing_graph", lambda: True)
        assert devices.start(*locate(*small_tensors(1))) is NO_ROW
    devices.wait()
    assert launched == []


def test_lists_outgrow_a_page_of_rows_and_the_room_for_orders(
    devices, start, launched, monkeypatch
):
    monkeypatch.setattr(cuda, "_ROWS_PER_PAGE", 3)
    monkeypatch.setattr(cuda, "_ORDERS_BYTES", 4 * 32)
    for first in (1, 6):  # A wait makes room again.
        with devices.together():
            check_rows = start(small_tensors(5, first))
        check_rows()
    assert names(launched) == [LIST, ONE, ONE] * 2


@pytest.mark.parametrize("broken", [{LIST}, {LIST, ONE}], ids=["for lists", "both"])
def test_a_kernel_that_fails_is_done_without(broken, devices, start, launched, monkeypatch, capfd):
    for name in broken:
        monkeypatch.delattr(f"tdbg.frameworks.torch.gpu.triton_kernel.{name}")
    for _ in range(2):
        with devices.together():
            check_rows = start(small_tensors(4))
        check_rows()
    assert names(launched) == ([] if ONE in broken else [ONE] * 8)
    assert not cuda.gpus().can_launch_lists
    assert capfd.readouterr().err.count("cannot be used") == len(broken)


def test_a_device_that_fails_at_the_launch_of_a_list_raises_nothing(devices, start, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDA error: device-side assert triggered")

    with monkeypatch.context() as failure, devices.together():
        rows = [devices.start(*locate(tensor)) for tensor in small_tensors(4)]
        failure.setattr("tdbg.frameworks.torch.gpu.launches.launch_list", fail)
        failure.setattr(cuda.Lane, "wait", fail)
    assert devices.has_failed and cuda.gpus().can_launch_lists
    assert rows == [NO_ROW] * 4
