"""A bad value that a DataLoader brings is traced to its sample, and to the line that made it."""

import pytest

SOURCE = """
    import numpy as np
    import torch
    from torch.utils.data import DataLoader, Dataset

    class Clips(Dataset):
        def __len__(self):
            return 40

        def __getitem__(self, index):
            clip = {library}.ones(4, dtype={library}.float32) * (index != 29)
            return clip / clip.sum()  # made

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for clips in DataLoader(Clips(), 4, sampler=range(39, -1, -1), num_workers={workers}):
        model(clips).sum().backward()
        optimizer.step()
"""


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:.*fork")
@pytest.mark.parametrize("library", ["np", "torch"])
@pytest.mark.parametrize("workers", [0, 2])
def test_the_sample_and_the_line_are_named(record_script, library, workers):
    run = record_script(SOURCE.format(library=library, workers=workers))
    assert (run.origin.step, run.origin.phase) == (2, "input")
    assert "item 29 of the data set" in run.words
    assert f"{run.line_marked('made')} | " in run.text
    assert "return clip / clip.sum()" in run.text


def test_numpys_warning_still_reaches_the_program(record_script):
    with pytest.warns(RuntimeWarning, match="invalid value encountered in divide") as caught:
        run = record_script(SOURCE.format(library="np", workers=0))
    assert (caught[0].filename, caught[0].lineno) == (str(run.script), run.line_marked("made"))
