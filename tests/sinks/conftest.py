import pytest

from tdbg.model.columns import Columns
from tdbg.model.layout import Layout
from tdbg.model.op import Kind, Site, Stage, Trait
from tdbg.model.summary import row_of_number
from tdbg.recording import founding
from tdbg.recording.status import Status
from tdbg.sinks.file import FileSink

SITE = Site("ones", "aten.ones.default", Kind.COMPUTE, Trait.NONE, (), "", (), ())
LAYOUT = Layout("float32", ())


def _block(step, nodes=100, serial=None):
    return Columns(
        serial=step if serial is None else serial,
        step=step,
        sites=[SITE] * nodes,
        stages=[Stage.FORWARD] * nodes,
        arguments=[(None,)] * nodes,
        input_counts=[0] * nodes,
        output_counts=[1] * nodes,
        forwards=[-1] * nodes,
        inputs=[],
        layouts=[LAYOUT] * nodes,
        buffers=list(range(nodes)),
        rows=row_of_number(step) * nodes,
        named={},
        losses=[],
        batches=[],
        notes=[],
        deliberate=[],
        earlier={},
    )


@pytest.fixture
def recording(tmp_path):
    return founding.create(tmp_path / "rec", ["train"])


def _new_sink(recording, max_disk=10**9):
    return FileSink(recording, Status("host", 1, 0, {}, max_disk, 10**6), max_disk)


@pytest.fixture
def block():
    return _block


@pytest.fixture
def new_sink():
    return _new_sink
