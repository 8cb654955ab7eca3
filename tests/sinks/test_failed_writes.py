"""Real writes fail, by a limit on the size of files, which needs no privilege."""

import contextlib
import resource
import shutil

import pytest

from tdbg import notices
from tdbg.recording import digests, folder
from tdbg.recording.part import Part
from tdbg.sinks.ledger import Ledger

# No gradient reaches `cut`, which makes a finding that stores its evidence while writes fail.
TRAINING = """
    import resource, torch
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    cut, head = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
    model = torch.nn.ModuleList([cut, head])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    try:
        for step in range(60):
            if step in (1, 40):
                resource.setrlimit(resource.RLIMIT_FSIZE, limits if step > 1 else (0, limits[1]))
            scale = torch.tensor(50.0 - step).sqrt()  # origin
            optimizer.zero_grad()
            (head(cut(torch.randn(4, 2)).detach()).square().sum() * scale / 99).backward()
            optimizer.step()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
"""


@contextlib.contextmanager
def no_room():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def said():
    """Not by standard error, which may be a file too."""
    audience, lines = notices.Audience(), []
    audience.hear = lines.append
    with notices.heard_by(audience):
        yield lines


@pytest.mark.parametrize("options", [{}, {"steps": "10:12", "hash": True}])
def test_a_run_outlasts_them_with_one_warning_and_gets_its_origin(record_script, said, options):
    run = record_script(TRAINING, max_memory="1MB", **options)
    assert (run.origin.step, run.origin.line) == (51, run.line_marked("origin"))
    assert [line for line in said if "stored" in line or "stopped" in line] == [
        "steps are checked, but not stored while writing fails (File too large)."
    ]
    report = run.recording.run("report --full").data
    assert not report["damage"] and report["findings"][0]["kind"] == "no_gradient"
    assert "# origin" in run.text


def test_at_the_end_or_with_the_folder_gone_there_is_nothing_to_wait_for(
    recording, new_sink, block
):
    ended, homeless = new_sink(recording), new_sink(recording)
    for sink in (ended, homeless):
        sink.open()
        sink.add_block(block(0), [])
    ended.status.ending = "finished"
    with pytest.raises(OSError, match="File too large"), no_room():
        ended.flush()
    assert all(Part(path).status.ending == "running" for path in folder.parts(recording))
    shutil.rmtree(recording)
    with pytest.raises(FileNotFoundError):
        homeless.flush()


def test_no_digest_is_lost_or_the_run_would_seem_to_differ(tmp_path):
    made = [digests.BlockDigest(0, step, 1, 2, 3, 4, {"weight": 5}) for step in range(300)]
    found = []
    for name, trouble in [("sound", contextlib.nullcontext), ("troubled", no_room)]:
        (path := tmp_path / name).mkdir()
        ledger = Ledger(path, 40_000)
        with contextlib.suppress(OSError), trouble():
            ledger.add(made[:-1])
        ledger.add(made[-1:])
        found.append(digests.read(path, pytest.fail))
    assert found[0].rows.tolist() == found[1].rows.tolist() and found[1].names == ["weight"]
