import numpy as np
import pytest
import xxhash

from tdbg.model.dtypes import NUMPY_DTYPES
from tdbg.summaries.hashing import content_hash

PLAIN = {"may_have_nan": False, "may_have_zero": False}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64", "int64", "float8_e5m2"])
@pytest.mark.parametrize("shape", [(3, 5), (300, 301), (2, 70_000)])
def test_a_hash_follows_the_elements_and_their_order_but_not_the_strides(dtype, shape):
    array = np.random.default_rng(0).integers(1, 5, shape).astype(NUMPY_DTYPES[dtype])
    hashed = content_hash(array)
    assert hashed == content_hash(np.asfortranarray(array)) == content_hash(array, **PLAIN)
    assert hashed == content_hash(np.repeat(array, 2, axis=1)[:, ::2])
    assert hashed != content_hash(array[::-1])
    array[-1, -1] = 7
    assert hashed != content_hash(array)


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16", "complex128"])
def test_the_sign_of_zero_and_of_nan_does_not_count(dtype):
    def hashed(*values, **known):
        return content_hash(np.array(values).astype(NUMPY_DTYPES[dtype]), **known)

    assert hashed(0.0, -2, **PLAIN) == hashed(-0.0, -2, may_have_nan=False) == hashed(0.0, -2)
    assert hashed(0.0, np.nan, 1) == hashed(-0.0, -np.nan, 1) != hashed(0.0, np.inf, 1)


def test_the_hash_is_that_of_the_format():
    array = np.arange(6, dtype="<f4").reshape(2, 3)
    assert content_hash(array.T) == xxhash.xxh3_64_intdigest(array.T.tobytes())
