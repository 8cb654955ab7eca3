"""The options that `pt`, `pf`, `eval` and `compare` share, on how to show an array."""

from __future__ import annotations

from dataclasses import dataclass

from tdbg.analysis.arrays import ranges
from tdbg.analysis.arrays.ranges import Range
from tdbg.commands.arguments import paths
from tdbg.commands.command import Argument

DISPLAY = [
    Argument("-a", "--all", help="print every element, also above the setting `print_threshold`"),
    Argument(
        "-r",
        "--ranges",
        value="RANGES",
        parse=ranges.parse,
        help="highlight and count the elements in `[LOW, HIGH]`, or in a list of such; "
        "the ends belong to it, and may be inf",
    ),
    Argument(
        "-s",
        "--numeric_summary",
        help="count the elements by sign, and give the min, max, mean and std of the finite ones",
    ),
    Argument("-b", "--first_bad", help="go to the first NaN or, if there is none, the first Inf"),
    Argument("-H", "--histogram", help="draw how the values are distributed"),
    Argument("-m", "--heat_map", help="draw where the large and the non-finite values are"),
    Argument(
        "-w",
        "--write_path",
        value="FILE",
        complete=paths,
        help="save the values for `numpy.load`; bfloat16 and float8 are widened to float32",
    ),
]


@dataclass(frozen=True)
class Options:
    """The values of `DISPLAY`."""

    all: bool = False
    ranges: list[Range] | None = None
    numeric_summary: bool = False
    first_bad: bool = False
    histogram: bool = False
    heat_map: bool = False
    write_path: str | None = None
    glance: int | None = None  # the most elements to show, where they are not the main thing

    @property
    def wants_elements(self) -> bool:
        """A figure takes their place, unless an option is about them."""
        has_figure = self.histogram or self.heat_map
        return not has_figure or self.all or self.first_bad or self.ranges is not None

    @property
    def kept_words(self) -> list[str]:
        """What a link to more of the same elements repeats."""
        listed = ["-r", f"[{', '.join(map(str, self.ranges))}]"] if self.ranges else []
        return listed + ["-s"] * self.numeric_summary
