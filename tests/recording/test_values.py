import tracemalloc

import numpy as np
import pytest
import safetensors.numpy

from tdbg.model.dtypes import NUMPY_DTYPES
from tdbg.recording import values
from tdbg.recording.segment import Damaged


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_every_type_and_shape_comes_back(tmp_path, dtype):
    whole = np.arange(1, 25).reshape(2, 3, 4).astype(NUMPY_DTYPES[dtype])
    arrays = {
        "odd": np.ones(3, np.uint8),
        "whole": whole,
        "strided": whole.T[::2],
        "scalar": whole[0, 0, 1, ...],
        "empty": whole[:0],
    }
    path = tmp_path / "values.safetensors"
    assert values.write(path, arrays) == path.stat().st_size
    assert safetensors.numpy.load_file(path).keys() == arrays.keys()
    for key, array in arrays.items():
        read = values.File(path).read(key)
        assert (read.dtype, read.shape) == (array.dtype, array.shape)
        assert read.tobytes() == array.tobytes()


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a.reshape(1, -1)[:, ::2]])
def test_writing_a_large_tensor_copies_only_a_little_at_a_time(tmp_path, view):
    array = view(np.arange(2**23, dtype=np.float32).reshape(2**11, -1))
    tracemalloc.start()
    values.write(tmp_path / "values.safetensors", {"large": array})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * 2**20
    np.testing.assert_array_equal(values.File(tmp_path / "values.safetensors").read("large"), array)


def test_a_changed_element_is_noticed(tmp_path):
    path = tmp_path / "values.safetensors"
    values.write(path, {"x": np.zeros(4, np.float32)})
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    with pytest.raises(Damaged, match="checksum"):
        values.File(path).read("x")


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "float32", "complex128"])
def test_any_part_of_a_large_tensor_can_be_read_alone(tmp_path, dtype):
    path = tmp_path / "values.safetensors"
    array = np.random.default_rng(0).integers(3, size=(1001, 1203)).astype(NUMPY_DTYPES[dtype]).T
    values.write(path, {"large": array, "small": array[:2]})
    file, flat = values.File(path), array.reshape(-1)
    assert file.paged("small") is None
    paged, positions = file.paged("large"), np.array([flat.size - 1, 0, 2**17, 2**17 - 1, 7])
    assert paged.at(positions).tobytes() == flat[positions].tobytes()
    for start, stop in [(0, 1), (5, 2**18), (2**17, flat.size)]:
        assert paged.span(start, stop).tobytes() == flat[start:stop].tobytes()


def test_a_changed_element_is_noticed_by_whoever_reads_its_page(tmp_path):
    path = tmp_path / "values.safetensors"
    values.write(path, {"x": np.zeros(2**17, np.float32)})
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    paged = values.File(path).paged("x")
    assert not paged.span(0, 2**16).any()
    with pytest.raises(Damaged, match="checksum"):
        paged.at(np.array([2**17 - 1]))
    with pytest.raises(Damaged, match="checksum"):
        paged.span(0, 2**17)
