"""Why the origin gave NaN or Inf, and what to change. Each module has the rules of one kind."""

from __future__ import annotations

from dataclasses import replace

from tdbg.analysis.causes import (
    counts,
    domains,
    epsilons,
    gradients,
    lookups,
    masks,
    outside,
    overflows,
)
from tdbg.analysis.origins.origin import Trail
from tdbg.analysis.origins.precision import in_float64
from tdbg.analysis.origins.scene import Cause, Scene
from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.wording import op_name
from tdbg.model.exchange import is_collective
from tdbg.model.location import user_frame
from tdbg.model.op import Stage


def find(replayer: Replayer, trail: Trail) -> tuple[Cause, Scene]:
    """The cause, and the op that it speaks of: for a derivative, that may be the forward op."""
    tensor, node = trail.origin.tensor, trail.origin.tensor.node
    is_derivative = node.stage is Stage.BACKWARD and not user_frame(node.site.stack)
    forward = node.forward if is_derivative else None
    replayer.prefetch([tensor, *tensor.sources, *(forward.inputs if forward else ())], share=0.9)
    scene = Scene(replayer, node, trail.origin)
    if is_collective(node):
        return outside.of_collective(scene, trail), scene
    if forward is None:
        return _of_op(replayer, scene, trail), scene
    differentiated = Scene(replayer, forward, trail.origin)
    if not trail.origin_at and (cause := gradients.RULES.apply(differentiated)):
        return cause, differentiated
    cause = _of_op(replayer, scene, trail)
    return replace(cause, text=f"In the gradient of {op_name(forward.op)}: {cause.text}"), scene


def unknown(op: str, outcome: str) -> Cause:
    text = f"{op_name(op)} gives {outcome}, and none of its operands passed that on."
    return Cause(text, (f"Check the operands against the domain of {op_name(op)}.",))


def _of_op(replayer: Replayer, scene: Scene, trail: Trail) -> Cause:
    if trail.origin_at:
        return masks.of_mask(scene)
    return (
        counts.of_library_spread(scene)
        or domains.of_negative_determinant(trail)
        or outside.of_origin(scene, trail)
        or domains.RULES.apply(scene)
        or counts.RULES.apply(scene)
        or epsilons.RULES.apply(scene)
        or lookups.RULES.apply(scene)
        or overflows.RULES.apply(scene)
        or counts.of_empty_input(scene)
        or overflows.of_any_op(scene, in_float64(replayer, trail.origin, with_operands=False))
        or unknown(scene.op, scene.outcome)
    )
