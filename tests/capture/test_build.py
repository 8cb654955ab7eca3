from pathlib import Path

import pytest

from tdbg.capture import _copying, _lock, clock, keeper, log
from tdbg.frameworks.torch import _express, calls, makers
from tdbg.frameworks.torch.native import _logger
from tdbg.model import layout


@pytest.mark.parametrize(
    "module",
    [layout, clock, log, keeper, _copying, _lock, calls, makers, _express, _logger],
    ids=lambda module: module.__name__,
)
def test_the_compiled_modules_are_built_from_the_present_sources(module):
    """A compiled module hides its source, so an edit has no effect until it is built again."""
    built = Path(module.__file__)
    assert built.suffix in (".so", ".pyd")
    stem = built.name.partition(".")[0]
    sources = [path for path in built.parent.glob(f"{stem}.p[xy]*") if path.suffix != ".pyi"]
    sources += built.parent.glob(f"{stem.strip('_')}/*.pxi")
    assert all(source.stat().st_mtime <= built.stat().st_mtime + 1 for source in sources), (
        "run `pip install -e .` again"
    )
