"""Whether the output that a page shows is part of the real one."""

import math
import re

_FIGURE = r"(\d+\.\d+(?:e[-+]?\d+)?)"
_TOLERANCE = 0.01  # Figures depend on the processor's rounding.


def first_missing(shown, real):
    """The first stretch of `shown` that `real` lacks, or None.

    `...` parts the stretches, which must come in order. Spaces and line breaks do not count.
    """
    real, start = " ".join(real.split()), 0
    for stretch in filter(str.strip, shown.split("...")):
        pieces = re.split(_FIGURE, " ".join(stretch.split()))
        pattern = _FIGURE.join(map(re.escape, pieces[::2]))
        # "step 1" is not found in "step 12".
        matches = re.compile(rf"(?!\B\w){pattern}(?!\B\w|\.\d)").finditer(real, start)
        found = next((each for each in matches if _are_close(pieces[1::2], each.groups())), None)
        if found is None:
            return stretch
        start = found.end()
    return None


def _are_close(shown, real):
    pairs = zip(shown, real, strict=True)
    return all(math.isclose(float(a), float(b), rel_tol=_TOLERANCE) for a, b in pairs)
