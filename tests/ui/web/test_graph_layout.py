"""Where a graph's boxes and edges go, with the layout library and where it cannot be installed."""

import itertools
import random
import sys

import pytest
from packaging.requirements import Requirement

from tdbg.ui.web.graph import geometry, layout, stacking

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def random_parents(rng):
    """Each box comes after the one that holds it, and the first holds all."""
    parents, holders = [None], [0]
    for at in range(1, rng.choice([2, 10, 40, 120])):
        if at - 1 not in holders and holders[1:] and rng.random() < 0.3:
            del holders[rng.randrange(1, len(holders)) :]
        parents.append(holders[-1])
        holders += [at] * (rng.random() < 0.25)
    return parents


def grown(rectangle, by):
    x, y, width, height = rectangle
    return x - by, y - by, x + width + by, y + height + by


def holds(outer, inner):
    (left, top, right, bottom), (x, y, far_x, far_y) = outer, inner
    return left <= x and top <= y and far_x <= right and far_y <= bottom


def overlap(one, other):
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


@pytest.mark.parametrize("lay_out", [layout.lay_out, stacking.stack], ids=["library", "stacked"])
@pytest.mark.parametrize("seed", range(25))
def test_boxes_nest_and_edges_join_them_without_passing_through_others(seed, lay_out):
    rng = random.Random(seed)
    parents = random_parents(rng)
    boxes = tuple(geometry.Box(rng.randrange(60, 300, 2), 26, parent) for parent in parents)
    ends = [at for at in range(len(parents)) if at not in parents]
    pairs = {(end, rng.choice(ends[at + 1 : at + 5])) for at, end in enumerate(ends[:-1])}
    edges = tuple(geometry.Edge(*pair, 1) for pair in sorted(pairs))

    placed, routes = lay_out(boxes, edges)

    assert placed[0][:2] == (0, 0)
    for box, rectangle in zip(boxes[1:], placed[1:], strict=True):
        assert rectangle.width >= box.width and rectangle.height >= box.height
        assert holds(grown(placed[box.parent], -1), grown(rectangle, 0))
        assert rectangle.y >= placed[box.parent].y + geometry.HEADER + geometry.PADDING - 1
    assert {placed[end].height for end in ends} == {26}
    for one, other in itertools.combinations(range(len(boxes)), 2):
        if parents[one] == parents[other]:
            assert not overlap(grown(placed[one], 0), grown(placed[other], 0))
    insides = [grown(placed[end], -1) for end in ends]
    for edge, route in zip(edges, routes, strict=True):
        assert holds(grown(placed[edge.source], 1), route[0] * 2)
        assert holds(grown(placed[edge.target], 1), route[-1] * 2)
        for (x, y), (to_x, to_y) in itertools.pairwise(route):
            line = min(x, to_x), min(y, to_y), max(x, to_x), max(y, to_y)
            assert not any(overlap(line, inside) for inside in insides)


@pytest.mark.parametrize(
    ("system", "machine", "python", "has_wheel"),
    [
        ("linux", "x86_64", "CPython", True),
        ("darwin", "arm64", "CPython", True),
        ("linux", "ppc64le", "CPython", False),
        ("win32", "ARM64", "CPython", False),
        ("linux", "x86_64", "PyPy", False),
    ],
)
def test_the_layout_library_is_required_only_where_it_has_a_wheel(
    pytestconfig, system, machine, python, has_wheel
):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    (marker,) = [
        r.marker for r in map(Requirement, project["dependencies"]) if r.name == "graphlay"
    ]
    platform = {"sys_platform": system, "platform_machine": machine}
    assert marker.evaluate(platform | {"platform_python_implementation": python}) == has_wheel
