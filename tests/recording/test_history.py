import math

from tdbg.model.summary import row_of_number
from tdbg.recording import history
from tdbg.recording.history import StepRows


def grown(steps, names, value, size):
    """A history that was thinned again and again while it grew."""
    whole = history.merge([])
    for start in range(0, steps, 100):
        new = [
            StepRows(step, names, row_of_number(value(step)) * len(names))
            for step in range(start, start + 100)
        ]
        whole = history.thin(history.merge([whole, history.of_steps(new)]), size)
    return whole


def test_thinning_keeps_the_extremes_the_first_nan_and_the_latest_steps():
    odd = {123: -50.0, 4567: 99.0, 7000: math.nan, 7001: math.nan}
    thinned = grown(10_000, ("loss", "w"), lambda step: odd.get(step, math.sin(step)), 30_000)
    assert thinned.size <= 30_000
    for name in ("loss", "w"):
        assert {123, 4567, 7000, *range(9950, 10_000)} <= thinned.series(name).keys()


def test_thinning_holds_its_size_with_more_tensors_than_room():
    names = ("loss", *(f"layers.{n}.weight" for n in range(500)))
    thinned = grown(300, names, lambda step: 99.0 if step == 7 else 1.0, 30_000)
    assert thinned.size <= 30_000
    assert thinned.series("loss")[7].max == 99
