"""The CPU time of one test with and without `pytest --tdbg`, by what the test does."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

BODIES = {
    "no op": "pass",
    "a forward pass": "model(torch.ones(8, 16))",
    "an update": "model(torch.ones(8, 16)).sum().backward(); optimizer.step()",
}
HEAD = """\
import statistics, time, pytest, torch

model = torch.nn.Linear(16, 16)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)

@pytest.fixture(scope="class")
def starts():
    yield (times := [])
    print("seconds:", statistics.median(b - a for a, b in zip(times, times[1:])))
"""
TEST = """
class Test{number}:
    @pytest.mark.parametrize("repeat", range(20))
    def test(self, starts, repeat):
        starts.append(time.process_time())
        {body}
"""


def milliseconds(project, *options):
    command = [sys.executable, "-m", "pytest", "-s", "-p", "tdbg.integrations.pytest_plugin"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    printed = subprocess.check_output([*command, *options], cwd=project, env=environment, text=True)
    return [1000 * float(seconds) for seconds in re.findall(r"seconds: (\S+)", printed)]


def main():
    with tempfile.TemporaryDirectory() as project:
        tests = (TEST.format(number=n, body=body) for n, body in enumerate(BODIES.values()))
        Path(project, "test_cost.py").write_text(HEAD + "".join(tests))
        rows = zip(BODIES, milliseconds(project), milliseconds(project, "--tdbg"), strict=True)
        for name, plain, recorded in rows:
            print(f"{name:<16}{plain:6.1f} ms plain {recorded:6.1f} ms recorded")


if __name__ == "__main__":
    main()
