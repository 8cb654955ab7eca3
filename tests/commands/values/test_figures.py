"""Histograms and heat maps."""

import math
import random

import numpy as np
import pytest

from tdbg.analysis.arrays import scans, tiles

PAGES = [{}, {"has_color": False}, {"encoding": "ascii"}, {"encoding": "ascii", "has_color": False}]


def bins_of(run, line):
    return [(b["low"], b["high"], b["count"]) for b in run.data(f"{line} -H")["histogram"]]


def map_rows(shown):
    return [line.partition("] ")[2] for line in shown.lines if line.startswith("[")]


def test_histogram_counts_equal_numpys(record_arrays):
    x = np.random.default_rng(0).standard_normal(600_000)
    x[:6] = [np.nan, np.nan, np.nan, np.inf, np.inf, -np.inf]
    run = record_arrays(x=x)
    lows, highs, counts = zip(*bins_of(run, "pt x"), strict=True)
    assert list(counts) == np.histogram(x[6:], [*lows, highs[-1]])[0].tolist()
    assert sum(counts) == x.size - 6 and counts[0] and counts[-1]
    rows = [line.split() for line in run.output("pt x -H").splitlines()]
    assert [row[:2] for row in (rows[4], rows[-2], rows[-1])] == [
        ["-Inf", "1"],
        ["+Inf", "2"],
        ["NaN", "3"],
    ]
    assert rows[-1][-1] == "▏", "a rare value still gets a bar"


def test_an_element_falls_in_the_bin_that_its_text_says(demo):
    bins = bins_of(demo, "eval np.float32([0.1, 0.7, 0.7, 1.9])")
    assert [each for each in bins if each[2]] == [(0.1, 0.2, 1), (0.7, 0.8, 2), (1.9, 2, 1)]
    assert bins_of(demo, "eval np.array([3, 5, 5])") == [(3, 3, 1), (4, 4, 0), (5, 5, 2)]


@pytest.mark.parametrize(
    ("values", "finite"),
    [
        ("np.zeros(5)", 5),
        ("np.full(4, np.nan)", 0),
        ("np.array([-1.7e308, 0, 1.7e308])", 3),
        ("np.array([5e-324, 1e-323])", 2),
        ("np.array([1, 1 + 2**-52])", 2),
        ("np.float16([-65504, 65504, np.inf])", 2),
        ("np.array([-2**63, 2**63 - 1])", 2),
        ("np.array([True, False, True])", 3),
        ("np.array([3 + 4j, complex(np.inf, np.nan), 1j])", 2),
    ],
)
@pytest.mark.filterwarnings("error")
def test_figures_of_extreme_values(demo, screen, values, finite):
    assert sum(count for _, _, count in bins_of(demo, f"eval {values}")) == finite
    for page in PAGES:
        assert max(map(len, screen(demo, f"eval {values} -H -m -s", **page).lines)) <= 80


def test_each_tile_has_its_worst_element(monkeypatch):
    monkeypatch.setattr(scans, "_PIECE", 37)
    rng = random.Random(0)
    for seed in range(150):
        shape = [rng.choice([1, 2, 3, 7, 12, 50]) for _ in range(rng.randint(0, 3))]
        array = np.random.default_rng(seed).standard_normal(shape).T
        for bad in (np.nan, np.inf, -np.inf)[: seed % 4]:
            array[tuple(map(rng.randrange, array.shape))] = bad
        found = tiles.tiles(array, rows := rng.randint(1, 9), rng.randint(1, 20))
        peaks, height, width = found.narrowed(columns := rng.randint(1, 9))
        assert peaks.shape[0] <= rows and peaks.shape[1] <= columns
        matrix = array.reshape(-1, np.atleast_1d(array.squeeze()).shape[-1])
        assert peaks.shape == (-(-len(matrix) // height), -(-matrix.shape[1] // width))
        for (row, column), peak in np.ndenumerate(peaks):
            tile = matrix[row * height :][:height, column * width :][:, :width]
            np.testing.assert_equal(abs(peak), np.abs(tile).max())
            assert math.isnan(peak) or peak in tile


@pytest.mark.parametrize("shape", [(400_000,), (500, 800), (4, 5, 100, 200), (200_000, 2, 1)])
def test_heat_map_hides_no_bad_element(record_arrays, screen, shape):
    x = np.random.default_rng(0).standard_normal(400_000, np.float32)
    x[[1001, 200_003, 399_999]] = np.nan, np.inf, -np.inf
    run = record_arrays(x=x.reshape(shape))
    for page in PAGES:
        for width in (60, 200):
            shown = screen(run, "pt x -m", width, **page)
            cells = "".join(map_rows(shown))
            assert 0 <= cells.index("N") < cells.index("I") < cells.index("i")
            assert all(entry in " ".join(shown.lines) for entry in ("N NaN", "I Inf", "i -Inf"))
            assert max(map(len, shown.lines)) <= width
            assert any(p.color for p in shown.phrases) == page.get("has_color", True)


def test_heat_map_grows_lighter_or_denser_with_the_value(demo, screen):
    for values in ("np.arange(17.0)", "np.arange(-8.0, 9)"):
        row = next(
            r for r in screen(demo, f"eval {values} -m").document if r and r[0].text == "[:] "
        )
        channels = [list(bytes.fromhex(phrase.color[1:])) for phrase in row[1:]]
        lightness = np.array(channels) @ [0.2126, 0.7152, 0.0722]
        assert len(lightness) == 17 and (np.diff(lightness) > 0).all()
    (row,) = map_rows(screen(demo, "eval np.arange(5) -m", has_color=False))
    assert row[::4] == "·░▒▓█"
