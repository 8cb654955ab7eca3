"""Findings about non-finite values that did no harm."""

from __future__ import annotations

from tdbg.analysis import wording
from tdbg.analysis.origins import origin
from tdbg.analysis.replaying.replay import Replayer
from tdbg.model.graph import Tensor
from tdbg.model.outcome import Clue, Concern, Finding
from tdbg.recording.part import Part

KINDS = ("skipped_batch", "nonfinite_evaluation")


def finding(part: Part, replayer: Replayer, concern: Concern, tensor: Tensor) -> Finding:
    born = origin.trace(part, replayer, tensor).origin.tensor.node
    frame, step = born.location, tensor.node.block.step
    where = f"It was born in {born.name}, at {wording.place(frame)}."
    file, line = (frame.file, frame.line) if frame else (None, None)
    rest = file, line, [Clue(frame, born.name)] if frame else [], [tensor.name], step
    if concern.kind == "skipped_batch":
        message = f"The program left out a batch whose loss was not finite. {where}"
        advice = "That does no harm, but the model never learns from such batches."
        return Finding(concern.kind, "info", step, tensor.name, message, advice, *rest)
    message = f"The model gave NaN in an evaluation. {where}"
    advice = "Training is not affected, but check the evaluation's data and what depends on it."
    return Finding(concern.kind, "warning", step, tensor.name, message, advice, *rest)
