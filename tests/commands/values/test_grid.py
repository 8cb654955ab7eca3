"""Slices, cuts and `@`, on random cases; and that a large tensor is formatted only where shown."""

import random
import re
import tracemalloc

import numpy as np
import pytest

from tdbg.analysis.arrays import digits
from tdbg.commands.progress import Cancelled, Progress
from tdbg.errors import UsageError

SHAPES = {"a": (700,), "b": (23, 41), "c": (5, 1, 7, 13), "d": (2, 3, 2, 3, 2, 4), "e": (60, 1)}


def random_key(rng, shape):
    def end(size):
        return rng.choice([None, None, None, rng.randint(-size - 2, size + 2)])

    key = [
        rng.randrange(-size, size)
        if rng.random() < 0.25
        else slice(end(size), end(size), rng.choice([None, None, 1, 2, 3, -1, -2]))
        for size in shape
    ]
    if rng.random() < 0.3:
        start = rng.randint(0, len(key))
        key[start : rng.randint(start, len(key))] = [...]
    if rng.random() < 0.1:
        key.insert(rng.randint(0, len(key)), None)
    return tuple(key)


def spelled(key):
    def word(item):
        if isinstance(item, slice):
            return ":".join("" if n is None else str(n) for n in (item.start, item.stop, item.step))
        return "..." if item is ... else str(item)

    return f"[{', '.join(map(word, key))}]"


def read_grid(lines):
    """Each element's text by its index, as a person would read them off the labels."""
    lines = lines[lines.index("") :]
    rows = [re.fullmatch(r"\[([-\d, :]+)\](.*)", line) for line in lines]
    first = next(at for at, row in enumerate(rows) if row)
    titles = lines[first - 1].split() if lines[first - 1].startswith(" ") else []
    for row in filter(None, rows):
        label, texts = row[1].replace(" ", "").split(","), row[2].replace(">", " ").split()
        for title, text in zip(titles or ["+0"], texts, strict=False):
            if text != "…":
                yield label, title, text


def index_of(label, title, along):
    if ":" in label:
        return tuple(int(title if word == ":" else word) for word in label)
    return tuple(int(word) + int(title) * (at == along) for at, word in enumerate(label))


@pytest.fixture
def numbered(record_arrays):
    """Each element is a quarter of its own position."""
    arrays = {n: (np.arange(np.prod(s)).reshape(s) / 4).astype("f4") for n, s in SHAPES.items()}
    return record_arrays(**arrays), arrays


def test_slices_are_numpys(numbered):
    run, arrays = numbered
    rng = random.Random(0)
    for _ in range(400):
        name = rng.choice(list(arrays))
        key = random_key(rng, arrays[name].shape)
        data, expected = run.data(f"pt {name}{spelled(key)} -a"), arrays[name][key]
        assert (data["shape"], data["values"]) == (list(expected.shape), expected.tolist()), key


def test_labels_and_locate_give_original_indices_whole_or_cut(numbered, screen):
    run, arrays = numbered
    rng = random.Random(1)
    for _ in range(300):
        name = rng.choice(list(arrays))
        array, key = arrays[name], random_key(rng, arrays[name].shape)
        chosen = [np.unravel_index(int(x * 4), array.shape) for x in np.ravel(array[key])]
        chosen = [tuple(map(int, index)) for index in chosen]
        if not chosen:
            continue
        most = run.shell.cursor.settings.print_threshold = rng.choice([1, 2, 7, 50, 2000])
        width = rng.randint(50, 200)
        shown = screen(run, f"pt {name}{spelled(key)}", width)
        assert max(map(len, shown.lines)) <= width
        along = max((at for at in range(array.ndim) if len({i[at] for i in chosen}) > 1), default=0)
        read = {index_of(label, title, along): s for label, title, s in read_grid(shown.lines)}
        assert all(float(text) == array[index] for index, text in read.items())
        assert list(read) == [index for index in chosen if index in read]
        if len(chosen) <= most:
            assert len(read) == len(chosen)
        else:
            assert len(read) <= most and chosen[0] in read and (most < 7 or chosen[-1] in read)
        for index in rng.sample(chosen, min(len(chosen), 8)) + list(read)[-2:]:
            if index in read:
                assert shown.element(*index) == read[index]
            else:
                with pytest.raises(UsageError, match="is cut away"):
                    shown.element(*index)


@pytest.mark.parametrize("shape", [(5000,), (70, 90), (9, 8, 70), (3000, 2)])
def test_first_bad_is_shown_wherever_it_is(demo, screen, shape):
    rng, size = random.Random(2), int(np.prod(shape))
    for position in [0, size - 1, *rng.sample(range(size), 10)]:
        values = f"np.where(np.arange({size}) == {position}, np.nan, np.arange({size}) / 7)"
        shown = screen(demo, f"eval {values}.reshape{shape} -b", rng.randint(50, 200))
        assert shown.element(*np.unravel_index(position, shape)) == "NaN"
        assert ">NaN" in shown.lines[shown.document.focus]


def test_locate_says_what_is_wrong(numbered, screen):
    shown = screen(numbered[0], "pt b[::2, 5:]")
    assert shown.element(-1, -1) == str((23 * 41 - 1) / 4)
    for index, cause in [((1, 5), "outside the slice"), ((0, 41), "out of range"), ((0,), "2 num")]:
        with pytest.raises(UsageError, match=cause):
            shown.element(*index)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "int64"])
@pytest.mark.parametrize("precision", [0, 1, 3])
def test_foreseen_columns_hold_any_element(demo, screen, dtype, precision):
    demo.shell.cursor.settings.precision = precision
    patterns = f"np.frombuffer(np.random.default_rng(0).bytes(5000 * 8), '{dtype}')"
    for values in (patterns, f"np.linspace(-9.9999, 0, 5000).astype('{dtype}')"):
        shown = screen(demo, f"eval {values} -a", 120)
        assert max(map(len, shown.lines)) <= 120
        texts = digits.texts(shown.view.data["values"], precision)
        assert [text for _, _, text in read_grid(shown.lines)] == texts
        assert [shown.element(at) for at in range(0, len(texts), 37)] == texts[::37]


def test_points_line_up(demo, screen):
    lines = screen(demo, "eval np.array([[1.5, -20.25], [-300.125, 0.5], [4.75, 6.5]])").lines
    assert len({tuple(m.start() for m in re.finditer(r"\.", line)) for line in lines[-3:]}) == 1


@pytest.fixture
def large(record_arrays):
    x = np.random.default_rng(0).standard_normal((2000, 2000), np.float32)
    x[1999, 1000] = np.nan
    run = record_arrays(x=x)
    run.shell.run("pt x")
    return run, x


def test_only_what_is_shown_is_formatted(large, screen, monkeypatch):
    run, x = large
    formatted, texts = [], digits.texts
    monkeypatch.setattr(digits, "texts", lambda row, *a: formatted.extend(row) or texts(row, *a))
    assert len(screen(run, "pt x").lines) < 24
    assert 0 < len(formatted) < 1000
    formatted.clear()
    shown = screen(run, "pt x -a")
    assert len(shown.document) > 100_000 and not formatted
    assert np.float32(shown.element(1234, 567)) == x[1234, 567]
    assert 0 < len(formatted) < 20


def test_passes_need_no_copy_of_the_tensor(large, screen, tmp_path):
    run, x = large
    tracemalloc.start()
    try:
        shown = screen(run, f"pt x[::-1, 1:] -a -s -b -H -m -r [0,1] -w {tmp_path}/x.npy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 4
    part, data = x[::-1, 1:], shown.view.data
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), part)
    assert data["highlighted"] == np.count_nonzero((part >= 0) & (part <= 1))
    wide = part.astype(np.float64)
    expected = {"nan": 1, "min": np.nanmin(wide), "mean": np.nanmean(wide), "std": np.nanstd(wide)}
    assert {name: data["summary"][name] for name in expected} == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("options", "task"),
    [("-H", "histogram"), ("-m", "heat map"), ("-r [0,1]", "counting"), ("", "finding")],
)
def test_a_pass_can_be_cancelled_midway(large, options, task):
    class Impatient(Progress):
        def report(self, doing, done=0, total=0):
            if task in doing and 0 < done < total:
                self.cancel()
            super().report(doing, done, total)

    with pytest.raises(Cancelled):
        large[0].shell.run(f"pt x {options}", Impatient())
