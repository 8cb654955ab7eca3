"""Why an op gave NaN or Inf, where the dump has no values of its operands."""

from __future__ import annotations

from typing import NamedTuple

from tdbg.analysis import wording
from tdbg.analysis.dumped.walk import DumpedTrail, reads_state
from tdbg.analysis.origins.scene import Cause
from tdbg.model.graph import Tensor
from tdbg.recording.dumped.run_graph import UNKNOWN_OP


class _Domain(NamedTuple):
    """`outside` names the counts of the operand that break the op."""

    operand: int
    noun: str
    outside: tuple[str, ...]
    reason: str
    advice: str


_ABOVE_0 = "Keep the input above 0, as with `.clamp(min=1e-12)`."
_DIVISOR = "Keep the divisor away from 0, with a clamp or a small epsilon."
_DOMAINS = {
    "log": _Domain(0, "input", ("negative", "zero"), "is NaN below 0, and -Inf at 0", _ABOVE_0),
    "sqrt": _Domain(0, "input", ("negative",), "is NaN below 0", _ABOVE_0),
    "rsqrt": _Domain(0, "input", ("negative", "zero"), "is NaN below 0, and Inf at 0", _ABOVE_0),
    "div": _Domain(1, "divisor", ("zero",), "is not finite where the divisor is 0", _DIVISOR),
    "reciprocal": _Domain(0, "input", ("zero",), "is Inf at 0", _DIVISOR),
    "sqrt_grad": _Domain(
        0, "root", ("zero",), "divides by the root", "Add an epsilon inside the root."
    ),
    "pow": _Domain(
        0,
        "base",
        ("negative", "zero"),
        "has no fractional power below 0, no negative one at 0, and can overflow",
        "Clamp the base at a small positive number.",
    ),
    "exp": _Domain(
        0, "input", (), "overflows for a large input", "Subtract the maximum first, or clamp."
    ),
}
_WORDS = {"negative": "negative", "zero": "0"}


def cause(trail: DumpedTrail, value: str) -> Cause:
    tensor, node = trail.origin.tensor, trail.origin.tensor.node
    if trail.origin_at:
        text = f"{node.op} takes in an Inf that looks like a mask, and gives {value}."
        return Cause(
            text, ("Leave an element of each row unmasked, or mask with a finite number.",)
        )
    if node.op == UNKNOWN_OP:
        text = f"This is the first dump that has {value}. Without a graph, its op is not known."
        return Cause(text, ("Look at the op of that name, and at its inputs.",))
    if node.is_from_outside or reads_state(tensor):
        text = f"{tensor.name} held {value} before any dumped op computed with it."
        return Cause(text, ("Check the data, the checkpoint or the code that it comes from.",))
    domain = _DOMAINS.get(node.meaning)
    if domain and (counted := _counted(tensor, domain)):
        return Cause(f"{node.op} {domain.reason}; {counted}.", (domain.advice,))
    text = f"{node.op} gives {value} from finite inputs."
    if trail.unknown:
        text = f"{node.op} is the first op that is known to give {value}."
    if domain is None:
        return Cause(text, (f"Check the operands against the domain of {node.op}.",))
    return Cause(f"{text} It {domain.reason}.", (domain.advice,))


def _counted(tensor: Tensor, domain: _Domain) -> str:
    operands = tensor.node.inputs[domain.operand :]
    if not operands or (health := operands[0].health) is None or not health.count:
        return ""
    return ", and ".join(
        f"{wording.share(count, health.count, domain.noun)} {_WORDS[kind]}"
        for kind in domain.outside
        if (count := getattr(health, kind))
    )
