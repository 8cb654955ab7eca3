"""Single kernels that divide by a statistic plus an `epsilon`, where that is 0."""

from __future__ import annotations

from tdbg.analysis.causes.rules import Rules
from tdbg.analysis.origins.scene import Cause, Scene

RULES = Rules()


def _has_none(scene: Scene) -> bool:
    return scene.arguments.get("epsilon") == 0 and abs(scene[0].extreme) < 1e15


@RULES.of("adam adamw adamax adagrad adadelta lamb nadam radam rmsprop")
def _update(scene: Scene) -> Cause | None:
    if not _has_none(scene):
        return None
    return Cause(
        f"{scene.title} divides by the size of the gradients so far, which is 0 for some elements, "
        "and its epsilon is 0.",
        ("Give the optimizer an `epsilon` above 0: a weight with no gradient yet needs it.",),
        asks_float64=False,
    )


@RULES.of("layer_norm group_norm instance_norm rms_norm batch_norm running_norm")
def _normalisation(scene: Scene) -> Cause | None:
    if not _has_none(scene):
        return None
    return Cause(
        f"{scene.title} divides by a spread of 0, and its epsilon is 0.",
        ("Give it an `epsilon` above 0, or keep constant rows out of it.",),
        scene[0],
        asks_float64=False,
    )
