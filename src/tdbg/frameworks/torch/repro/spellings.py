"""The ordinary ways to write an op, where they give exactly what the op gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from tdbg.frameworks.torch.repro.calls import Call
from tdbg.frameworks.torch.repro.code import DEVICE, Code, Level, code, dtype_of, listed, subscript
from tdbg.model.families import REDUCTIONS, names
from tdbg.model.graph import Tensor
from tdbg.model.op import Trait

_Spelling = Callable[[str, list[Any], dict[str, Any], Call], Code | None]

_OPERATORS = {
    "add": ("+", Level.SUM),
    "sub": ("-", Level.SUM),
    "mul": ("*", Level.PRODUCT),
    "div": ("/", Level.PRODUCT),
    "mm": ("@", Level.PRODUCT),
    "bmm": ("@", Level.PRODUCT),
    "mv": ("@", Level.PRODUCT),
    "pow": ("**", Level.POWER),
    "bitwise_and": ("&", Level.AND),
    "bitwise_or": ("|", Level.OR),
    "eq": ("==", Level.COMPARISON),
    "ne": ("!=", Level.COMPARISON),
    "lt": ("<", Level.COMPARISON),
    "le": ("<=", Level.COMPARISON),
    "gt": (">", Level.COMPARISON),
    "ge": (">=", Level.COMPARISON),
}
_SIGNS = {"neg": "-", "bitwise_not": "~"}
_METHODS = names("""
    abs acos acosh add addcdiv addcmul all amax amin any argmax argmin asin asinh atan atanh ceil
    clamp clamp_max clamp_min cos cosh cumprod cumsum diagonal digamma div dot erf erfinv exp exp2
    expand expm1 flip floor fmod gather index_add index_select isinf isnan lerp lgamma log log10
    log1p log2 logical_and logical_not logical_or logit logsumexp masked_fill masked_select max
    mean min nan_to_num nansum permute prod reciprocal relu remainder repeat round rsqrt scatter
    scatter_add sigmoid sign sin sinh sort split sqrt squeeze std sub sum t tan tanh topk
    transpose tril triu unbind unsqueeze var
""")
_FUNCTIONS = {
    **{
        op: f"torch.{op}"
        for op in names("""
            addmm atan2 baddbmm cat hypot logaddexp maximum minimum stack std_mean var_mean where
            xlogy
        """)
    },
    **{op: f"F.{op}" for op in names("gelu hardtanh leaky_relu mish silu softplus")},
    "linalg_vector_norm": "torch.linalg.vector_norm",
}
_CASTS = {
    "float16": "half",
    "bfloat16": "bfloat16",
    "float32": "float",
    "float64": "double",
    "int64": "long",
    "bool": "bool",
}
FIRST_OUTPUT_ONLY = ("nll_loss_forward",)  # in their ordinary spelling
_TO_THE_END = 2**62


def ordinary(call: Call, needed: list[Tensor]) -> Code | None:
    """The op's result as an expression that changes no operand, or None if it has no such form."""
    op, (positional, named) = call.spec.op, call.split()
    if op in FIRST_OUTPUT_ONLY and any(tensor.slot for tensor in needed):
        return None
    if call.written and op != "copy" and not _is_same_out_of_place(call):
        return None
    if call.spec.traits & Trait.PER_TENSOR:
        op, positional, named = _of_one_tensor(op, positional, named)
    for spelling in (_SPECIAL.get(op), _operator, _method, _function):
        if spelling and positional and (result := spelling(op, positional, named, call)):
            return result
    return None


def _is_same_out_of_place(call: Call) -> bool:
    """Out of place, an operand of a wider type would widen the result."""
    dtype = call.result.dtype if call.result else ""
    types = [dtype_of(t.layout.dtype) for t in call.inputs if t.layout.shape]
    widens = any(torch.promote_types(other, dtype_of(dtype)) != dtype_of(dtype) for other in types)
    return call.written == ["self"] and not widens


def _of_one_tensor(
    op: str, positional: list[Any], named: dict[str, Any]
) -> tuple[str, list[Any], dict[str, Any]]:
    op = op.removeprefix("foreach_")
    positional = [value[0] if isinstance(value, list) and value else value for value in positional]
    if op in ("addcdiv", "addcmul") and positional[3:]:
        return op, positional[:3], {"value": positional[3]}
    return "linalg_vector_norm" if op == "norm" else op, positional, named


def _operator(op: str, positional: list[Any], named: dict[str, Any], call: Call) -> Code | None:
    if op in _SIGNS:
        return Code(_SIGNS[op] + code(positional[0]).at_least(Level.POWER), Level.SIGN)
    if op == "rsub":
        op, positional = "sub", positional[::-1]
    if op not in _OPERATORS or named:
        return None
    (sign, level), (left, right) = _OPERATORS[op], map(code, positional)
    groups_left = level not in (Level.POWER, Level.COMPARISON)
    first, second = left.at_least(level + (not groups_left)), right.at_least(level + 1)
    return Code(f"{first} {sign} {second}", level)


def _method(op: str, positional: list[Any], named: dict[str, Any], call: Call) -> Code | None:
    if op not in _METHODS or not isinstance(positional[0], Code):
        return None
    rest = positional[1:]
    if call.spec.traits & Trait.REDUCTION and list(call.arguments)[1:2] == ["dim"] and rest:
        rest, named = rest[1:], {"dim": rest[0]} | named
    if op in ("expand", "permute", "repeat") and rest[0]:
        rest = rest[0]
    return Code(f"{positional[0].atom}.{op}({listed(rest, **_plain(named))})")


def _function(op: str, positional: list[Any], named: dict[str, Any], call: Call) -> Code | None:
    if op not in _FUNCTIONS:
        return None
    return Code(f"{_FUNCTIONS[op]}({listed(positional, **_plain(named))})")


def _plain(named: dict[str, Any]) -> dict[str, Any]:
    named = {name: value for name, value in named.items() if (name, value) != ("correction", 1)}
    dim = named.get("dim")
    return named | {"dim": dim[0]} if isinstance(dim, list) and len(dim) == 1 else named


def _reshape(op: str, positional: list[Any], named: dict[str, Any], call: Call) -> Code | None:
    """Not `view`, since loaded data need not have the strides that the program's had."""
    tensor, shape = positional
    if not isinstance(shape, list):
        return None
    return Code(f"{tensor.atom}.reshape({listed(shape or [[]])})")


def _cast(op: str, positional: list[Any], named: dict[str, Any], call: Call) -> Code | None:
    if call.result is None:
        return None
    source, result = call.inputs[-1].layout, call.result
    text = positional[-1].atom
    if source.dtype != result.dtype:
        method = _CASTS.get(result.dtype)
        text += f".{method}()" if method else f".to({dtype_of(result.dtype)})"
    if source.device != result.device:
        text += ".cpu()" if result.device == "cpu" else f".to({DEVICE})"
    if source.shape != result.shape:
        text += f".expand({listed(result.shape)})"
    return Code(text)


def _softmax(op: str, positional: list[Any], named: dict[str, Any], call: Call) -> Code | None:
    tensor, dim, widens = positional
    return Code(
        f"F.{op}({listed([tensor], dim=dim, **{'dtype': torch.float32} if widens else {})})"
    )


def _linear(op: str, positional: list[Any], named: dict[str, Any], call: Call) -> Code | None:
    bias, batch, weight = positional
    if named or not weight.text.endswith(".t()") or weight.level is not Level.ATOM:
        return None
    return Code(f"F.linear({listed([batch, Code(weight.text.removesuffix('.t()')), bias])})")


def _loss(op: str, positional: list[Any], named: dict[str, Any], call: Call) -> Code | None:
    if "reduction" in named:
        named = named | {"reduction": REDUCTIONS[named["reduction"]]}
    return Code(f"F.{op}({listed(positional, **named)})")


def _nll_loss(op: str, positional: list[Any], named: dict[str, Any], call: Call) -> Code | None:
    scores, target, weight, reduction, ignored = positional
    options = {"weight": weight, "ignore_index": ignored, "reduction": REDUCTIONS[reduction]}
    usual = {"weight": None, "ignore_index": -100, "reduction": "mean"}
    return Code(f"F.nll_loss({listed([scores, target], **_unusual(options, usual))})")


def _convolution(op: str, positional: list[Any], named: dict[str, Any], call: Call) -> Code | None:
    batch, weight, bias, stride, padding, dilation, is_transposed, _, groups = positional
    rank = len(call.inputs[1].layout.shape) - 2
    if is_transposed or rank not in (1, 2, 3):
        return None
    sizes = {"stride": stride, "padding": padding, "dilation": dilation}
    options = {name: size[0] if len(set(size)) == 1 else size for name, size in sizes.items()}
    usual = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
    changed = _unusual(options | {"groups": groups}, usual)
    return Code(f"F.conv{rank}d({listed([batch, weight, bias], **changed)})")


def _unusual(options: dict[str, Any], usual: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value != usual[name]}


def _subscript(op: str, positional: list[Any], named: dict[str, Any], call: Call) -> Code | None:
    given, everything = call.arguments, slice(None)
    if op == "index":
        selection = [everything if index is None else index for index in given["indices"]]
    else:
        end = given.get("end")
        end = None if end is None or end >= _TO_THE_END else end
        part = (
            given["index"] if op == "select" else slice(given.get("start"), end, given.get("step"))
        )
        selection = [*[everything] * (given.get("dim", 0) % len(call.inputs[0].layout.shape)), part]
    return Code(positional[0].atom + subscript(selection))


_SPECIAL: dict[str, _Spelling] = {
    "view": _reshape,
    "unsafe_view": _reshape,
    "to_copy": _cast,
    "copy": _cast,
    "softmax": _softmax,
    "log_softmax": _softmax,
    "addmm": _linear,
    "mse_loss": _loss,
    "binary_cross_entropy": _loss,
    "binary_cross_entropy_with_logits": _loss,
    "nll_loss_forward": _nll_loss,
    "convolution": _convolution,
    "index": _subscript,
    "select": _subscript,
    "slice": _subscript,
}
