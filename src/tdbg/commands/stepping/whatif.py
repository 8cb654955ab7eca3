"""`whatif`: is the harm gone after one change?"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from tdbg.analysis.changing import whatif
from tdbg.analysis.changing.branch import Branch, injection
from tdbg.analysis.changing.stepper import target_of
from tdbg.analysis.changing.widening import Widening, with_derivatives
from tdbg.analysis.index import enclosing
from tdbg.analysis.origins import precision
from tdbg.analysis.verdict import Verdict
from tdbg.commands import cells, groups, words
from tdbg.commands.arguments import PLACE
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.stepping.answers import answer_view
from tdbg.commands.suggest import hint
from tdbg.commands.values import expressions
from tdbg.commands.views import View
from tdbg.errors import UsageError
from tdbg.model.dtypes import FLOATS, ITEMSIZES
from tdbg.model.graph import Node
from tdbg.model.injection import fitted

_WIDE_TYPES = ("float32", "float64")
_TYPE = re.compile(r"(?:in\s+)?(?:np\.|torch\.)?(b?float\d\w*|double|half)")
_WHOLE_STEP = "*"
_PASSES = ("gradients", "optimizer")


def _targets(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return [*cursor.index.scopes, *cursor.index.tensor_names]


@command(
    "whatif",
    group=groups.STEPPING,
    arguments=[
        Argument(
            "name",
            value="TARGET",
            complete=_targets,
            help="a tensor to replace; or ops to widen: a node, a scope, `gradients`, "
            "`optimizer`, several with commas, or `*` for the whole step",
        ),
        Argument(
            "change",
            value="CHANGE",
            count="text",
            complete=lambda cursor, before, word: _WIDE_TYPES,
            help="float32, float64, or an expression as for `inject`",
        ),
        *PLACE,
    ],
    examples=[
        ("whatif standardize/std_1:0 `standardize/std_1:0` + 1e-5", "would an epsilon help?"),
        ("whatif standardize float64", "is it a matter of precision?"),
    ],
)
def what_if(cursor: Cursor, name: str, change: str) -> View:
    """Replay the step with a tensor replaced, or with ops in a wider type: is the harm gone?

    It checks the losses, the gradients, the updated weights and state, and the tensor that did the
    harm. If one is still not finite, it says where that is born now.

    An op in a wider type takes its backward ops with it. Values stay wide between such ops, and are
    rounded to the recorded type where another op reads them. Random ops keep their recorded draws.

    It starts from the recording, not from the stepper's overrides, and leaves the stepper as it is.
    """
    cursor.require_ops("whatif")
    if match := _TYPE.fullmatch(change):
        branch, question = _widened(cursor, name, "float64" if match[1] == "double" else match[1])
    else:
        branch, question = _replaced(cursor, name, re.sub(r"^=\s*", "", change))
    part, step, replayer = cursor.part, cursor.index.step, cursor.values.replayer
    verdict = cursor.verdict
    born = verdict.origin.tensor if verdict and verdict.recorded_step == step.number else ""
    try:
        with cursor.progress.interruptible(False):
            outcome = whatif.judge(part, replayer, step, branch, part.harm, born)
            return answer_view(cursor, question, branch, outcome)
    finally:
        replayer.forget(branch.variants())


def suggested_whatif(cursor: Cursor, verdict: Verdict) -> tuple[str, str] | None:
    """The question that fits a verdict, as a command and its purpose."""
    step = verdict.recorded_step
    tensor = cursor.index_of(step).step.tensors.get(verdict.origin.tensor)
    if cursor.part.has_only_dumps or not verdict.path or verdict.path[-1].step != step:
        return None
    if tensor is None or tensor.summary is None or tensor.layout.dtype not in FLOATS:
        return None
    remark = next((text for text in verdict.remarks if text.startswith(precision.HELPS)), "")
    is_narrow = ITEMSIZES[tensor.layout.dtype] < ITEMSIZES["float32"]
    if remark or (is_narrow and tensor.summary.inf and not tensor.node.is_from_outside):
        is_enough = precision.OP_ALONE in remark and remark.endswith(precision.GONE)
        target = tensor.node.name if is_enough else _WHOLE_STEP
        change = "float32" if is_narrow else "float64"
        purpose = f"would {change} help?"
    elif "`" not in tensor.name:
        target, purpose = tensor.name, "is the harm gone without it?"
        change = f"np.nan_to_num(`{tensor.name}`{',posinf=0,neginf=0' * bool(tensor.summary.inf)})"
    else:
        return None
    dashes = " --" * target.startswith("-")
    return f"whatif{cursor.links_in(step).suffix}{dashes} {words.quote(target)} {change}", purpose


def _replaced(cursor: Cursor, name: str, expression: str) -> tuple[Branch, str]:
    if cursor.find_tensor(name) is None and name in (*cursor.index.scopes, _WHOLE_STEP):
        raise UsageError(f"{name} is no tensor, so it can only be computed in float32 or float64.")
    tensor = cursor.tensor(name)
    target = target_of(tensor)
    values = fitted(expressions.evaluate(cursor, expression).result, *target)
    branch = Branch(cursor.index.nodes, {tensor: injection(tensor, values)})
    return branch, f"With {tensor.name} replaced by {expression}"


def _widened(cursor: Cursor, name: str, dtype: str) -> tuple[Branch, str]:
    if dtype not in _WIDE_TYPES:
        raise UsageError(f"ops can be computed in {' or '.join(_WIDE_TYPES)}, not in {dtype}.")
    nodes = cursor.index.nodes
    named = _nodes_of(cursor, name) or [
        node
        for each in name.split(",")
        for node in _nodes_of(cursor, each) or _refuse(cursor, each)
    ]
    widening = Widening(with_derivatives(named, nodes), dtype)
    subject = "the whole step" if name == _WHOLE_STEP else name
    if not widening.region:
        raise UsageError(
            f"nothing in {subject} can be widened to {dtype}. That takes an op which computes in "
            "a narrower floating-point type, and is not random."
        )
    count = cells.counted(len(widening.region), "op")
    return Branch(nodes, {}, widening), f"With {subject} in {dtype} ({count})"


def _nodes_of(cursor: Cursor, name: str) -> list[Node]:
    index = cursor.index
    if name in index.scopes:
        scopes = {scope for scope in index.scopes if name in enclosing(scope)}
        return [node for node in index.nodes if node.site.scope in scopes]
    if name in index.nodes_by_name or cursor.find_tensor(name) is not None:
        return [cursor.node(name)]
    if name in _PASSES:
        return [node for node in index.nodes if node.name.startswith(f"{name}/")]
    return index.nodes if name == _WHOLE_STEP else []


def _refuse(cursor: Cursor, name: str) -> list[Node]:
    index = cursor.index
    near = hint(name, [*index.scopes, *index.nodes_by_name], "`tree` lists the scopes.")
    raise UsageError(f"step {index.number} has no node or scope {name!r}.{near}")
