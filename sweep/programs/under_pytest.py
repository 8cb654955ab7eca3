"""Runs the tests that einops ships, on PyTorch. Its result is the outcome of each test."""

import hashlib
import os
import sys

import pytest
import torch
from common import FAULT, forward

os.environ["EINOPS_TEST_BACKENDS"] = "numpy,torch"


class Plugin:
    outcomes = hashlib.sha256()

    def pytest_collection_modifyitems(self, items):
        for item in items:
            # Its product really overflows, and it calls backward on that.
            if item.originalname == "test_reduce_imperative":
                item.add_marker(pytest.mark.no_tdbg)

    @pytest.fixture(autouse=True)
    def planted_fault(self, request):
        def spoil(module, _, output):
            return forward(output) if isinstance(module, torch.nn.Conv2d) else None

        if FAULT and request.node.name == "test_torch_layer":
            request.addfinalizer(torch.nn.modules.module.register_module_forward_hook(spoil).remove)

    def pytest_runtest_logreport(self, report):
        self.outcomes.update(f"{report.location[2]} {report.outcome}".encode())


# Those spend minutes in the compiler.
options = ["-q", "-p", "no:cacheprovider", "-k", "not torch_compile", *sys.argv[1:]]
status = pytest.main(["--pyargs", "einops.tests", *options], [Plugin()])
print(f"\nresult: {Plugin.outcomes.hexdigest()}")
sys.exit(status)
