import numpy as np
import pytest

from tdbg.capture._copying import memmove


@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 1000])
def test_a_copy_at_any_alignment_is_whole_and_stays_in_bounds(size):
    source = np.random.default_rng(0).integers(1, 256, size + 3, np.uint8)
    for start in range(64):
        target = np.zeros(size + 128, np.uint8)
        memmove(target.ctypes.data + start, source.ctypes.data + 3, size)
        assert target.tolist() == [0] * start + source[3:].tolist() + [0] * (128 - start)
