"""What makes a sketch readable: names for its tensors, and the source lines of its ops."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tdbg.analysis import wording
from tdbg.analysis.origins import facts, places
from tdbg.analysis.repro.cut import base_of, is_arrangement
from tdbg.analysis.repro.variables import Variables, telling_frame
from tdbg.model import families
from tdbg.model.graph import Node, Tensor
from tdbg.model.layout import Index
from tdbg.model.location import Frame, user_frame
from tdbg.model.op import Kind, Stage, Trait
from tdbg.model.sketch import Fault, Name, Raising, Remark, Sketch, operands_of
from tdbg.recording.part import Part

_NOUNS = {
    "add": "total",
    "sum": "total",
    "sub": "difference",
    "rsub": "difference",
    "mul": "product",
    "mm": "product",
    "bmm": "product",
    "addmm": "linear",
    "div": "ratio",
    "sqrt": "root",
    "pow": "power",
    "neg": "negated",
    "abs": "magnitude",
    "max": "highest",
    "amax": "highest",
    "min": "lowest",
    "amin": "lowest",
    "clamp": "clamped",
    "clamp_min": "clamped",
    "where": "chosen",
    "masked_fill": "masked",
    "index": "selected",
    "cat": "joined",
    "stack": "stacked",
    "to_copy": "cast",
    "linalg_vector_norm": "norm",
    "bernoulli": "keep",
    "zeros_like": "zeros",
    "ones_like": "ones",
    "compiled_region": "compiled",
    "external_write": "written",
    "tensor": "x",
    "lift_fresh": "x",
    "reread": "x",
    "scalar_tensor": "fill",
}
_PLAIN_PARAMETERS = ("target", "exponent", "query", "key", "value")
_WEIGHTS = ("weight", "bias")


class Labeller:
    def __init__(self, part: Part) -> None:
        self._sources = part.sources
        self._variables = Variables(part.sources)

    def labelled(self, sketch: Sketch) -> Sketch:
        nodes = [tensor.node for tensor in sketch.computed]
        nodes += [sketch.goal.node] if isinstance(sketch.goal, Raising) else []
        names = {tensor: self._name(tensor, sketch) for tensor in (*sketch.given, *sketch.computed)}
        if backward := sketch.backward:
            root = names[sketch.same.get(backward.root, backward.root)]
            names[backward.gradient] = Name(f"grad_{root.text}", True)
        files = {frame.file for node in nodes if (frame := node.location)}
        home = files.pop() if len(files) == 1 else ""
        remarks = {t: _remark(t, array.shape, home) for t, array in sketch.given.items()}
        captions = {node: self._caption(node) for node in nodes}
        return replace(sketch, names=names, remarks=remarks, captions=captions)

    def _name(self, tensor: Tensor, sketch: Sketch) -> Name:
        alike = [tensor, *(copy for copy, first in sketch.same.items() if first is tensor)]
        is_given = tensor in sketch.given
        own = (self._variables.assigned(t) for t in alike)
        if not tensor.own_name and (name := next(filter(None, own), None)):
            return Name(name, True)
        users = [t.node for t in sketch.computed if not set(operands_of(t)).isdisjoint(alike)]
        forms = [tensor, *_earlier_forms(tensor)]
        written = [t for t in forms[1:] if t.buffer == tensor.buffer and not is_arrangement(tensor)]
        guesses = [
            _weight_name(forms),
            *(self._variables.passed(t, user) for t in alike for user in users),
            *(self._variables.assigned(t) for t in (forms if is_given else written)),
            *(self._variables.indexed(t) for t in forms if is_given),
            *(self._variables.passed(t, tensor.node) for t in written[:1]),
            _role(alike, sketch),
        ]
        return Name(next(filter(None, guesses), None) or _noun(tensor), False)

    def _caption(self, node: Node) -> str:
        frame, own = telling_frame(node), node.location
        if node.kind is Kind.REREAD and node.inputs:
            return self._caption(node.inputs[-1].node)
        if frame is None:
            return ""
        place = wording.place(own) + ("" if frame == own else f", in {wording.place(frame)}")
        if node.stage is Stage.BACKWARD and not user_frame(node.site.stack):
            place = f"The gradient of {place}"
        text = self._text(frame) or (self._text(own) if own else "")
        return f"{place}: {text}" if text else place

    def _text(self, frame: Frame) -> str:
        source = self._sources.get(frame.file)
        lines = source.lines[frame.line - 1 : max(frame.line, frame.end_line)] if source else []
        return " ".join(line.strip() for line in lines).replace("( ", "(").replace(" )", ")")


def _earlier_forms(tensor: Tensor) -> Iterator[Tensor]:
    """The same data before views, casts and writes in place."""
    while sources := tensor.sources:
        is_moved = is_arrangement(tensor) or tensor.node.meaning in families.CASTS
        overwritten = (source for source in sources if source.buffer == tensor.buffer)
        if (earlier := sources[0] if is_moved else next(overwritten, None)) is None:
            return
        yield (tensor := earlier)


def _weight_name(forms: list[Tensor]) -> str | None:
    """Such as "head_weight", or "exp_avg" for that weight's state."""
    name = next((tensor.own_name for tensor in forms if tensor.own_name), None)
    if name is None:
        return None
    *path, last = name.split(".")
    layer = path[-2:] if path and path[-1].isdigit() else path[-1:]
    return "_".join([*layer, last]) if last in _WEIGHTS else last


def _role(alike: list[Tensor], sketch: Sketch) -> str | None:
    """The plain word for its part in the op at fault, if there is one."""
    goal = sketch.goal
    result = goal.tensor if isinstance(goal, Fault) else None
    if sketch.backward:
        result = next(t for t in sketch.computed if sketch.backward.leaf in t.node.inputs)
    if result is None or result.node.site.traits & Trait.PER_TENSOR:
        return None
    for parameter, value in result.node.operands():
        word = facts.role(result.node.op, parameter)
        is_plain = word not in (parameter, "input") or word in _PLAIN_PARAMETERS
        if is_plain and any(value is tensor for tensor in alike):
            return word
    return None


def _noun(tensor: Tensor) -> str:
    base = base_of(tensor)
    node, op = base.node, wording.op_name(base.node.op)
    if tensor.layout.dtype == "bool":
        return "mask"
    if node.stage is Stage.BACKWARD and not user_frame(node.site.stack):
        return "grad"
    if node.stage is Stage.LOADING:
        return "batch"
    return _NOUNS.get(op, op)


def _remark(tensor: Tensor, shape: Index, home: str) -> Remark:
    """Lines of the file `home`, which the captions name, go by their numbers alone."""
    base, frame = base_of(tensor), places.made_at(base_of(tensor))
    spread = f", {wording.value_range(tensor.summary)}" if tensor.summary else ""
    is_whole = shape == tensor.layout.shape
    content = f"{tensor.layout}{spread}" if is_whole else f"a part of {tensor.layout}"
    if base.own_name or frame is None:
        return Remark(content, base.own_name or "")
    verb = "drawn at" if base.node.site.traits & Trait.RANDOM else "from"
    place = f"line {frame.line}" if frame.file == home else wording.place(frame)
    return Remark(content, f"{verb} {place}")
