"""Ways to see a command's output as a screen would, and to record given arrays."""

import numpy as np
import pytest

from tdbg.ui.layout import Document
from tdbg.ui.text import Page, plain


class Screen:
    def __init__(self, run, line, width=80, **page):
        self.view = run.shell.run(line)
        self.document = Document(self.view.parts, Page(width, **page))

    @property
    def lines(self):
        return [plain(line).rstrip() for line in self.document]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def phrases(self):
        return [phrase for line in self.document for phrase in line]

    def element(self, *index):
        """The text that `@` finds."""
        spot = self.document.locate(index)
        return plain(self.document[spot.line])[spot.start : spot.stop]

    def link(self, start):
        """The command of the link, in the text or the menu, whose text begins so."""
        links = [phrase for phrase in self.phrases + self.view.menu if phrase.command]
        return next(link.command for link in links if link.text.startswith(start))


@pytest.fixture
def screen():
    return Screen


@pytest.fixture
def record_arrays(record_script, tmp_path):
    """Records a model that holds each array as a buffer, under its keyword's name."""

    def record(**arrays):
        np.savez(tmp_path / "arrays.npz", **arrays)
        return record_script(f"""
            import numpy as np, torch
            model = torch.nn.Linear(2, 1)
            for name, array in np.load({str(tmp_path / "arrays.npz")!r}).items():
                model.register_buffer(name, torch.from_numpy(array))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for step in range(2):
                loss = model(torch.ones(2)).sum()
                copies = [buffer.clone() for buffer in model.buffers()]
                loss.backward()
                optimizer.step()
        """)

    return record
