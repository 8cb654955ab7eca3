"""One suite for every adapter. The environment says which."""

import os
from pathlib import Path

import pytest

HERE = Path(__file__).parent
OWN = HERE / os.environ["TDBG_TEST_FRAMEWORK"]

collect_ignore = [
    path.name for path in HERE.iterdir() if path != OWN and (path / "requirements.txt").exists()
]
# Much of JAX's time goes into compiling. Without LLVM's passes, XLA still fuses and rewrites ops.
os.environ["XLA_FLAGS"] = (
    "--xla_force_host_platform_device_count=4"
    " --xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
)


def pytest_generate_tests(metafunc):
    for kind in {"faulty", "healthy", "silent"}.intersection(metafunc.fixturenames):
        metafunc.parametrize(kind, sorted(OWN.glob(f"{kind}/*.py")), ids=lambda path: path.stem)


@pytest.fixture
def framework():
    return OWN.name


@pytest.fixture
def standard():
    return OWN / "standard.py"
