"""Freeing a long chain of autograd nodes takes no more stack than it does unrecorded."""

import subprocess
import sys

SOURCE = """
import sys, threading, torch, tdbg
from tdbg.frameworks.torch import deep_graphs

deep_graphs._SAFE_NODES = 1000
with tdbg.record(sys.argv[1]):
    chain = [torch.nn.Linear(1, 1)(torch.ones(1))]
    for _ in range(4000):
        chain[0] = chain[0].neg()
    chain[0].sum().backward()
threading.stack_size(256 * 1024)  # which 1,300 nodes would fill
threading.Thread(target=chain.clear).start()
"""


def test_a_deep_graph_is_freed_on_a_small_stack(tmp_path):
    done = subprocess.run([sys.executable, "-c", SOURCE, tmp_path / "r"], capture_output=True)
    assert done.returncode == 0, done.stderr
