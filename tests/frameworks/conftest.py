import pytest

from tdbg.analysis.job import Job


@pytest.fixture
def step_of():
    """The nodes and tensors of one step of a run."""
    return lambda run, number: Job(run.folder).part.step(number)
