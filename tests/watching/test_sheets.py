"""The summaries of the step before, as checks get them."""

import dataclasses

import numpy as np

from tdbg.watching.recheck import columns_of
from tdbg.watching.sheets import Sheets


def test_a_block_that_was_taken_for_the_next_steps_still_gives_previous_values(train):
    part = train("y = h * step").shell.cursor.part
    first, second = (columns_of(part.step(step).blocks[-1]) for step in (1, 2))
    nameless = dataclasses.replace(first, named={})
    sheets = Sheets(())

    def opened(block):
        return sheets.open(block, lambda ref: None, None)

    sheets.close(opened(nameless))
    opened(dataclasses.replace(first, step=2)).previous_rows(np.array([0]))
    sheets.close(late := opened(first))
    weight = np.array([second.named["weight"]])
    assert opened(second).previous_rows(weight) == late.rows[first.named["weight"]]
