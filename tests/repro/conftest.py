import contextlib
import io
import re
import runpy
import warnings
from dataclasses import dataclass

import pytest

from tdbg.analysis.job import Job
from tdbg.analysis.repro.reproduce import Reproducer
from tdbg.analysis.repro.trial import Trial
from tdbg.recording import segment


@dataclass
class Shown:
    text: str
    data: bytes
    output: str
    variables: dict
    shortfall: str

    @property
    def code(self):
        """Without comments, which quote the program."""
        return re.sub(r" *#.*", "", self.text)

    @property
    def header(self):
        return " ".join(self.text.partition("\n\n")[0].replace("#", " ").split())


@pytest.fixture
def execute(tmp_path):
    """Runs a script in this process, which saves an import of PyTorch. Gives output and globals."""

    def run(script):
        path, output = tmp_path / "in_process.py", io.StringIO()
        path.write_text(script.code, encoding="utf-8")
        path.with_suffix(".pt").write_bytes(script.data)
        with contextlib.redirect_stdout(output), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            variables = runpy.run_path(str(path))
        return output.getvalue(), variables

    return run


@pytest.fixture
def reproduce(execute):
    """The reproduction of a run. A script that raises fails the test."""

    def trial(script, _):
        output, _ = execute(script)
        return Trial(output, "" if re.search(script.expected, output, re.M) else "another result")

    def best(run):
        script, result, _ = Reproducer(Job(run.folder)).best(trial)
        return Shown(script.code, script.data, *execute(script), result.shortfall)

    return best


@pytest.fixture
def forge():
    """Replaces a piece of the JSON in a recording's ops, sources and verdict."""

    def replace(run, old, new):
        found = 0
        for pattern in ("ops-*.seg", "sources-*.seg", "verdict.seg"):
            for path in run.folder.glob(f"parts/*/{pattern}"):
                header, sections = segment.read(path)
                for at, section in enumerate(sections):
                    with contextlib.suppress(Exception):  # Summaries are not deflated.
                        text = segment.inflate(section)
                        found += text.count(old.encode())
                        sections[at] = segment.deflate(text.replace(old.encode(), new.encode()))
                segment.write(path, header, sections)
        assert found, old

    return replace
