"""`pytest --tdbg`. Every run of pytest loads this module, so it holds only the flag."""

from __future__ import annotations

import pytest

MARKER = "no_tdbg"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tdbg").addoption(
        "--tdbg",
        action="store_true",
        help="record each test, and fail one that makes a harmful NaN or Inf, naming its line",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}: do not record this test under --tdbg")
    if config.getoption("tdbg"):
        from tdbg.integrations.pytest_hooks import Hooks

        config.pluginmanager.register(Hooks(config), "tdbg-hooks")
