"""Says what differs at a fork, and how sure that is."""

from __future__ import annotations

import os
from typing import NamedTuple

from tdbg.analysis import wording
from tdbg.analysis.diff import agreement, arguments, lines, loop
from tdbg.analysis.diff.agreement import ALIKE, SAME, UNKNOWN, Judge
from tdbg.analysis.diff.alignment import Alignment
from tdbg.analysis.diff.parting import Cause, Certainty, Parting
from tdbg.analysis.diff.results import Pair, Results
from tdbg.analysis.diff.walk import Fork, Walk, input_pairs
from tdbg.analysis.replaying.replay import draws_numbers
from tdbg.model import families
from tdbg.model.exchange import is_collective
from tdbg.model.graph import LEARNING_RATE, Node, Tensor
from tdbg.model.op import Kind, Stage
from tdbg.recording.part import Part

_DISCRETE_DRAWS = ("perm", "bernoulli", "dropout", "randint", "multinomial", "shuffle")
_REGIONS = (families.COMPILED, families.CUDA_GRAPH, families.GRAPH_RUN)
_ADD_IN_ANY_ORDER = families.SCATTERS | {"embedding_dense_backward", "scatter_reduce"}
_BY_HASH = "The hashes of its inputs agree, and those of its output differ."
_BY_SUMMARY = (
    "The summaries of its inputs agree, and those of its output differ. Summaries miss a change "
    "of order, and may miss one in the last bits."
)


class _Reading(NamedTuple):
    kind: Cause
    message: str
    is_inferred: bool = False


class Explainer:
    def __init__(self, judge: Judge, walk: Walk, alignment: Alignment, results: Results) -> None:
        self._judge, self._walk = judge, walk
        self._alignment, self._results, self._names = alignment, results, results.names
        self._a, self._b = judge.a, judge.b

    def explain(self, fork: Fork) -> Parting:
        reading = self._read(fork)
        if reading is None:
            fork, reading = self._look_behind(fork)
        node, step = fork.b, self._b.step.number
        # Where B's ops just end sooner, its node is the last that it has, and says little.
        telling = fork.a if fork.shape == "removed" and fork.is_last else node
        may_be_initial = telling.stage is Stage.SETUP and reading.kind not in ("dtype", "unknown")
        if may_be_initial and (weight := self._weight_made_by(node)):
            reading = reading._replace(
                kind="initial_weights", message=f"{weight} starts from other values. {reading[1]}"
            )
        phase, is_code = telling.phase, reading.kind == "code" and fork.shape != "op"
        may_slip = is_code or (reading.kind == "argument" and node.stage is Stage.BACKWARD)
        if may_slip and (slip := loop.find(fork, self._judge, self._alignment, self._names)):
            fork, phase, reading = slip.fork, slip.phase, _Reading("code", slip.message)
        else:
            fork = lines.at_edited_line(fork, self._alignment)
            if reading.kind in ("code", "argument"):
                scope = loop.only_buffers(self._judge, self._results)
                reading = reading._replace(message=reading.message + scope)
        certainty, basis = self._certainty(fork, reading)
        is_unread = not fork.is_seen or reading.kind == "unknown"
        is_final = certainty == "exact" or fork.shape == "weight"
        hint = "" if is_final else f"--hash{f' --steps {step}' * is_unread}"
        return Parting(step, phase, *reading[:2], certainty, basis, fork, hint=hint)

    def _read(self, fork: Fork) -> _Reading | None:
        """None if nothing sets the two nodes apart but their outputs."""
        shape, a, b, x, y, *_ = fork
        if a.op in _REGIONS or b.op in _REGIONS:
            return _Reading("unknown", "They part in compiled code, which is one node here.", True)
        if shape == "cast":
            made = [n.outputs[0].layout.dtype for n in (b, a) if n.meaning in families.CASTS]
            if x.layout.dtype == y.layout.dtype and made:
                return _Reading("dtype", f"Only one run takes this value through {made[0]}.")
            return _dtypes(x, y)
        if shape == "weight":
            return self._gathered(x, y)
        if shape != "op":
            return self._other_code(fork)
        if x.layout.dtype != y.layout.dtype:
            return _dtypes(x, y)
        if is_collective(b):
            return self._from_other_ranks(b)
        if changes := arguments.changes(a, b):
            return self._arguments(fork, changes)
        if b.is_from_outside or b.kind is Kind.OPAQUE:
            return self._from_outside(fork)
        if len(a.inputs) != len(b.inputs):
            counts = f"{len(a.inputs)} tensors in A and {len(b.inputs)} in B"
            return _Reading("data" if b.phase == "input" else "code", f"{b.op} reads {counts}.")
        if _is_random(b):
            return _Reading("random_state", _other_numbers(b))
        if x.layout.shape != y.layout.shape:
            return _Reading("data", f"Its result is {x.layout} in A and {y.layout} in B.")
        return None

    def _gathered(self, x: Tensor, y: Tensor) -> _Reading:
        name = y.own_name or x.own_name
        if x.layout.dtype != y.layout.dtype:
            return _dtypes(x, y)
        if not self._b.step.number:
            return _Reading("initial_weights", f"{name} starts from other values.")
        cause: Cause = "rounding" if agreement.is_rounding(x, y) else "unknown"
        message = f"{name} differs as the step begins, so an earlier gradient or update did."
        return _Reading(cause, message, True)

    def _from_other_ranks(self, node: Node) -> _Reading:
        sizes = self._a.part.status.world_size, self._b.part.status.world_size
        message = (
            f"It arrives by {node.kwargs['collective']}, and nothing differs here before that."
        )
        if sizes[0] != sizes[1]:
            message += " The ranks are {} in A and {} in B.".format(*sizes)
        else:
            message += " Another rank gave other values, or they were added in another order."
        return _Reading("unknown", message, True)

    def _other_code(self, fork: Fork) -> _Reading:
        shape, a, b, x, y, *_ = fork
        if shape == "replaced" and b.is_from_outside and a.is_from_outside:
            return self._from_outside(fork)
        if shape in ("added", "removed") and _writes_data(b if shape == "added" else a):
            return _Reading(
                "data", f"Only {'B' if shape == 'added' else 'A'} writes values in here."
            )
        letter, lone = ("A", a) if shape == "removed" else ("B", b)
        if lone.stage is Stage.RECOMPUTE and shape != "rewired":
            return _Reading(
                "random_state" if _is_random(lone) else "code",
                f"{letter} runs {lone.op} a second time, for checkpointing, and gets other values.",
            )
        message = {
            "added": self._lone_op(b, "BA") or f"B runs {b.op} here, and A does not.",
            "removed": self._lone_op(a, "AB") or f"A runs {a.op}, and B goes on without it.",
            "replaced": f"A runs {a.op} here, and B runs {b.op}.",
            "rewired": f"{b.op} reads {x.name} in A, and {y.name} in B.",
        }[shape]
        if shape == "replaced" and a.op == b.op:
            message = f"Both run {b.op} here, but on values that other code has made."
        name, idle = (x.own_name, self._a) if shape == "added" else (y.own_name, self._b)
        is_unchanged = name and not name.endswith(".grad") and name not in idle.flow.last_writes
        if shape in ("added", "removed") and is_unchanged:
            message += f" So only {'B' if shape == 'added' else 'A'} changes {name}."
        ours, theirs = len(self._a.flow.losses), len(self._b.flow.losses)
        if ours and theirs and ours != theirs:
            message += f" The backward passes before this update are {ours} in A and {theirs} in B."
        is_reordered = self._judge(x, y) is not ALIKE and agreement.is_rounding(x, y)
        if shape == "replaced" and is_reordered:
            return _Reading("rounding", f"{message} The results differ by rounding only.")
        return _Reading("code", message)

    def _lone_op(self, node: Node, letters: str) -> str:
        """Of an op that only the first of these runs has, if its name would say too little."""
        stack = node.site.stack
        call = next((f for f in stack if f.is_user and f.function != "forward"), None)
        if call and node.site.scope and node in self._alignment.side_passes:
            return (
                f"Only {letters[0]} makes this call of the model, from "
                f"{os.path.basename(call.file)}:{call.line}. It leads to no loss, but writes "
                "buffers, as an evaluation in training mode does."
            )
        if "dropout" in node.meaning or any("dropout" in frame.function for frame in stack):
            return "{} applies dropout here, and {} does not, as in eval mode.".format(*letters)
        return ""

    def _arguments(self, fork: Fork, changes: list[arguments.Change]) -> _Reading:
        node = fork.b
        clauses = [f"{name} is {_short(a)} in A and {_short(b)} in B" for name, a, b in changes]
        message = f"In {node.op}, {'; '.join(clauses[:3])}."
        picks = node.kind is Kind.VIEW or node.meaning in families.GATHERS
        if node.stage is Stage.LOADING and picks:
            return _Reading("data", f"The batch holds other samples. {message}")
        if node.stage is Stage.OPTIMIZER:
            message += other_rates(self._a.part, self._b.part, self._b.step.number)
        return _Reading("argument", message)

    def _from_outside(self, fork: Fork) -> _Reading:
        _, _, node, x, y, *_ = fork
        step = self._b.step.number
        if y.own_name and node.kind is Kind.LEAF:
            if not step:
                return _Reading("initial_weights", f"{y.own_name} starts from other values.")
            message = f"{y.own_name} differs as the step begins, and no kept op shows why."
            return _Reading("unknown", message, True)
        if node.kind is Kind.OPAQUE or node.stage is Stage.BACKWARD:
            return _Reading("data", "Code that tdbg cannot see into wrote other values here.")
        if x.layout.shape != y.layout.shape:
            return _Reading("data", f"The data is {x.layout} in A and {y.layout} in B.")
        if not y.layout.shape and x.summary and y.summary:
            numbers = f"{x.summary.mean:.9g} in A and {y.summary.mean:.9g} in B"
            return _Reading("argument", f"A number that the program passes in is {numbers}.")
        if y.layout.count > 2 and agreement.fingerprint(x) == agreement.fingerprint(y):
            message = "The data differs, but has the same range: it may be in another order."
            return _Reading("data", message)
        return _Reading("data", "The data that comes in here differs.")

    def _look_behind(self, fork: Fork) -> tuple[Fork, _Reading]:
        """The same op has given other results, so it rounds, or its inputs only look the same."""
        inputs = input_pairs(fork.x, fork.y)
        agreements = {self._judge(*pair) for pair in inputs}
        op, reason = fork.b.op, self._why_rounding(fork)
        if not self._judge.tolerance.is_exact and any(x.summary != y.summary for x, y in inputs):
            message = f"The inputs of {op} differ within the tolerance, and its result beyond it."
            return fork, _Reading("rounding", message)
        is_small = agreement.is_rounding(fork.x, fork.y)
        if agreements <= {SAME} or (reason and is_small):
            if is_small or reason:
                reason = reason or "its kernel may add in any order"
                return fork, _Reading("rounding", f"{op} rounds otherwise: {reason}.")
            message = f"{op} gives other results on the same inputs, by more than rounding."
            return fork, _Reading("code", message)
        moved, sources = self._walk.behind_summaries(fork)
        if moved is not None and (reading := self._read(moved)) is not None:
            return moved, reading._replace(is_inferred=not moved.is_seen)
        unread = [pair for pair in sources if self._judge(*pair) is UNKNOWN]
        if UNKNOWN in agreements and not (unread and _only_picks(fork.b)):
            message = f"{op} is the first op that is seen to differ, but its inputs went unread."
            return fork, _Reading("unknown", message, True)
        if (suspect := _suspect(unread or sources)) is None:
            return fork, _Reading("rounding" if is_small else "unknown", f"{op} differs.", True)
        x, y = suspect
        proof = f"Its summary does not show that, but {fork.b.name} differs, which it leads to."
        if _is_random(y.node):
            reading = _Reading("random_state", f"{_other_numbers(y.node)} {proof}", True)
        else:
            what = "differs" if unread else "seems to be in another order"
            reading = _Reading("data", f"The data that comes in here {what}. {proof}", True)
        return Fork("op", x.node, y.node, x, y), reading

    def _why_rounding(self, fork: Fork) -> str:
        one, other = self._a.part.status, self._b.part.status
        devices = fork.x.layout.device, fork.y.layout.device
        versions = [status.versions.get(status.framework, "") for status in (one, other)]
        if devices[0] != devices[1]:
            return "it runs on {} in A and on {} in B".format(*devices)
        if versions[0] != versions[1]:
            return f"{one.framework} is {versions[0]} in A and {versions[1]} in B"
        if one.threads != other.threads:
            return f"the number of threads is {one.threads} in A and {other.threads} in B"
        if any(x.layout.strides != y.layout.strides for x, y in input_pairs(fork.x, fork.y)):
            return "its inputs are laid out otherwise in memory"
        if one.host != other.host:
            return "the runs were on different machines"
        if "cpu" not in devices[0].lower() or fork.b.meaning in _ADD_IN_ANY_ORDER:
            return "its kernel may add in any order"
        return ""

    def _weight_made_by(self, node: Node) -> str | None:
        if node.stage is not Stage.SETUP or node.kind is Kind.LEAF:
            return None
        made = {node}
        for later in node.block.nodes[node.position :]:
            if later.stage is Stage.SETUP and any(t.node in made for t in later.inputs):
                made.add(later)
        named = {name: t for block in self._b.step.blocks for name, t in block.named.items()}
        weights = [name for name in named if f"{name}.grad" in named] or list(named)
        found = next((name for name in weights if named[name].node in made), None)
        # Data that the weights were fitted to is still data.
        later_nodes = (n for n in node.block.nodes if n.stage is not Stage.SETUP)
        buffers = {tensor.buffer for tensor in named.values()}
        is_data = any(
            t.node in made and t.buffer not in buffers for n in later_nodes for t in n.inputs
        )
        return None if is_data else found

    def _certainty(self, fork: Fork, reading: _Reading) -> tuple[Certainty, str]:
        if reading.is_inferred or not fork.is_seen:
            return "unsure", "This is inferred from what came after, as no record shows it."
        judge = self._judge
        if not judge.tolerance.is_exact:
            return "likely", "A tolerance is held against summaries, or values where they are kept."
        if judge.a.is_hashed and judge.b.is_hashed:
            is_plain = fork.shape == "op" and fork.b.inputs
            return "exact", _BY_HASH if is_plain else "Both runs have hashes of their tensors."
        if judge.is_by_bits(fork.x, fork.y):
            return "likely", "Its kept values differ. What came before agrees by its summaries."
        if fork.shape == "op" and fork.b.inputs:
            return "likely", _BY_SUMMARY
        return "likely", "What came before agrees by its summaries, which miss a change of order."


def other_rates(a: Part, b: Part, step: int) -> str:
    """A sentence to append, if the learning rates differ."""
    one, other = (part.history.series(LEARNING_RATE).get(step) for part in (a, b))
    if one is None or other is None or one == other:
        return ""
    return f" The learning rate is {one.mean:.9g} in A and {other.mean:.9g} in B."


def _dtypes(x: Tensor, y: Tensor) -> _Reading:
    return _Reading("dtype", f"This value is {x.layout.dtype} in A and {y.layout.dtype} in B.")


def _is_random(node: Node) -> bool:
    return draws_numbers(node) or node.op.lower().startswith(("random", "threefry", "statelessr"))


def _other_numbers(node: Node) -> str:
    return (
        f"{wording.op_name(node.op)} draws other numbers: the seed differs, or one run has drawn "
        "more before."
    )


def _writes_data(node: Node) -> bool:
    is_given = node.meaning in families.IMPORTS or node.kind is Kind.OPAQUE
    return is_given and node.stage in (Stage.SETUP, Stage.LOADING)


def _only_picks(node: Node) -> bool:
    return node.only_rearranges or node.meaning in families.MOVES


def _suspect(sources: list[Pair]) -> Pair | None:
    """Draws of real numbers that have equal summaries are equal, and so are weights."""
    draws = [p for p in sources if any(word in p[1].node.op.lower() for word in _DISCRETE_DRAWS)]
    data = [p for p in sources if p[1].node.is_from_outside and not p[1].own_name]
    data.sort(key=lambda pair: -pair[1].layout.count)
    return next(
        iter([pair for pair in draws if pair[1].node.stage is not Stage.SETUP] or data or draws),
        None,
    )


def _short(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."
