import pytest
import torch.distributed as dist

from tdbg.analysis.job import Job


@pytest.fixture
def step_of():
    """The nodes and tensors of one step of a run."""
    return lambda run, number: Job(run.folder).part.step(number)


@pytest.fixture
def lone_group(monkeypatch):
    """This process is the only rank of a job."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()
