import numpy as np
import pytest

from tdbg.model.dtypes import NUMPY_DTYPES
from tdbg.summaries.hashing import content_hash


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64", "int64", "float8_e5m2"])
@pytest.mark.parametrize("shape", [(3, 5), (300, 301), (2, 70_000)])
def test_a_hash_follows_the_elements_and_their_order_but_not_the_strides(dtype, shape):
    array = np.random.default_rng(0).integers(1, 5, shape).astype(NUMPY_DTYPES[dtype])
    hashed = content_hash(array)
    assert hashed == content_hash(np.asfortranarray(array)) == content_hash(array, is_plain=True)
    assert hashed == content_hash(np.repeat(array, 2, axis=1)[:, ::2])
    assert hashed != content_hash(array[::-1])
    array[-1, -1] = 7
    assert hashed != content_hash(array)


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16", "complex128"])
def test_the_sign_of_zero_and_of_nan_does_not_count(dtype):
    def hashed(*values):
        return content_hash(np.array(values).astype(NUMPY_DTYPES[dtype]))

    assert hashed(0.0, np.nan, 1) == hashed(-0.0, -np.nan, 1) != hashed(0.0, np.inf, 1)
