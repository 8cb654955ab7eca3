import random

import numpy as np
import pytest

from tdbg.analysis.arrays import histograms, matrices, scans, surveys, tiles
from tdbg.model.dtypes import NUMPY_DTYPES
from tdbg.recording import values as value_files


def surveyed(array):
    survey = surveys.Survey(surveys.InMemory(array), scans.summary_of(array), (20, 30), 20)
    while survey.done < survey.size:
        survey.advance()
    return survey


@pytest.mark.parametrize("shape", [(), (7,), (700_001,), (3, 300_000), (900, 1, 801), (300_001, 2)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_survey_in_pieces_equals_one_of_the_whole(shape, order):
    array = np.array(np.random.default_rng(0).normal(size=shape), np.float32, order=order)
    array.flat[array.size // 3] = np.nan
    survey = surveyed(array)
    np.testing.assert_array_equal(survey.tiler.tiles().peaks, tiles.tiles(array, 20, 30).peaks)
    assert survey.binner.bins() == histograms.histogram(array, scans.summary_of(array))


def test_each_tile_of_the_map_leads_to_the_element_that_it_shows():
    array = np.random.default_rng(0).normal(size=(7, 31, 101))
    array[0, 0, :3], array[6, 30, 100] = [1e9, np.inf, np.nan], -np.inf
    survey = surveyed(array)
    for (row, column), peak in np.ndenumerate(survey.tiler.tiles().peaks):
        np.testing.assert_equal(array.flat[survey.peak(row, column)], peak)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_the_search_for_bad_elements_goes_both_ways_and_around(dtype):
    array = np.zeros((900, 1000), NUMPY_DTYPES[dtype], order="F")
    values = surveys.InMemory(array)
    assert surveys.next_bad(values, None) is None
    array.flat[[0, 2**18, 899_999]] = [np.nan, -np.inf, np.nan]
    starts = [None, 0, 5, 2**18, 899_999]
    assert [surveys.next_bad(values, at) for at in starts] == [0, 2**18, 2**18, 899_999, 0]
    before = [surveys.next_bad(values, at, backwards=True) for at in starts]
    assert before == [899_999, 899_999, 0, 0, 2**18]


@pytest.mark.parametrize(
    ("boxes", "key", "size"),
    [
        ([], np.s_[...], (20, 23)),
        (["-1", "1:4", ""], np.s_[-1, 1:4], (3, 23)),
        (["::-1", ":", "2"], np.s_[::-1, :, 2], (4, 5)),
        (["0", "0", "1:"], np.s_[0, 0, 1:], (3, 10)),
        (["1", "2", f"3::{10**30}"], np.s_[1, 2, 3], (1, 1)),
    ],
)
def test_a_matrix_has_the_elements_that_numpy_selects(boxes, key, size):
    array = np.arange(4 * 5 * 23).reshape(4, 5, 23)
    matrix, problems = matrices.of_boxes(array.shape, boxes)
    assert not any(problems)
    assert (matrix.rows, matrix.columns) == size
    assert matrix.positions(range(32), range(32)).tolist() == array[key].reshape(-1).tolist()
    assert not matrix.positions(range(32, 64), range(32)).size


@pytest.mark.parametrize("box", ["5", "-6", "1.5", "3:2", "::0", "x", "1,2", "0][0", "None,0"])
def test_a_wrong_box_is_told_what_it_takes(box):
    matrix, problems = matrices.of_boxes((2, 5), ["1", box])
    assert problems[0] == ""
    assert "from -5 to 4" in problems[1]
    assert matrix.selection.axes == (range(1, 2), range(5))


def random_shape(rng, least):
    shape = [rng.choice([1, 2, 3, 7]) for _ in range(rng.randint(1, 5))]
    while np.prod(shape) < least:
        shape[rng.randrange(len(shape))] *= rng.choice([2, 3, 5, 11])
    return tuple(shape)


def random_key(rng, size):
    if rng.random() < 0.25:
        return rng.randrange(-size, size)
    start, stop = (rng.choice([None, rng.randint(-size - 1, size + 1)]) for _ in range(2))
    key = slice(start, stop, rng.choice([None, None, -1, 3]))
    return key if range(size)[key] else slice(None)


def box_of(key):
    parts = (key.start, key.stop, key.step) if isinstance(key, slice) else (key,)
    return ":".join("" if part is None else str(part) for part in parts)


def stored(array, folder):
    value_files.write(folder / "values.safetensors", {"x": array})
    return value_files.File(folder / "values.safetensors").paged("x")


@pytest.mark.parametrize("seed", range(40))
def test_the_tiles_of_a_slice_have_each_of_its_elements_once(seed, tmp_path):
    rng = random.Random(seed)
    shape = random_shape(rng, 10_000)
    array = np.arange(np.prod(shape), dtype=np.float64).reshape(shape[::-1]).T
    values = stored(array, tmp_path) if seed % 2 else surveys.InMemory(array)
    key = tuple(random_key(rng, size) for size in shape)
    matrix, problems = matrices.of_boxes(shape, list(map(box_of, key)))
    assert not any(problems)
    grid = np.full((matrix.rows, matrix.columns), -1.0)
    for top in range(0, matrix.rows, 32):
        for left in range(0, matrix.columns, 32):
            found = values.at(matrix.positions(range(top, top + 32), range(left, left + 32)))
            grid[top : top + 32, left : left + 32].flat[: found.size] = found
    assert grid[grid >= 0].tolist() == array[key].reshape(-1).tolist()


@pytest.mark.parametrize("seed", range(24))
def test_the_map_hides_no_bad_element_and_invents_none(seed, tmp_path):
    rng = random.Random(seed)
    shape = random_shape(rng, rng.choice([20_000, 300_000]))
    dtype = NUMPY_DTYPES[rng.choice(["float16", "bfloat16", "float32", "float64", "complex64"])]
    array = np.random.default_rng(seed).normal(scale=100, size=shape).astype(dtype)
    places = {0, array.size - 1, *rng.sample(range(array.size), 9)}
    planted = {place: rng.choice([np.nan, np.inf, -np.inf]) for place in places}
    array.flat[list(planted)] = list(planted.values())
    survey = surveys.Survey(stored(array, tmp_path), scans.summary_of(array), (96, 96), 30)
    while survey.done < survey.size:
        survey.advance()
    peaks, height, width = survey.tiler.tiles()
    nan, bad = np.zeros((2, *peaks.shape), bool)
    for place, value in planted.items():
        row, column = divmod(place, survey.tiler.columns)
        tile = row // height, column // width
        bad[tile], nan[tile] = True, nan[tile] or np.isnan(value)
        assert survey.peak(*tile) in planted
    assert max(peaks.shape) <= 96
    np.testing.assert_array_equal(~np.isfinite(peaks), bad)
    np.testing.assert_array_equal(np.isnan(peaks), nan)
    assert sum(count for *_, count in survey.binner.bins()) == array.size - len(planted)
