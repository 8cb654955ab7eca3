"""What an op does with its arguments, as read from its schema, and the arguments' encoding."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from tdbg.frameworks.torch import internals
from tdbg.imports import hide_frame
from tdbg.model import families
from tdbg.model.op import Kind, Trait

# What an op does with a tensor argument.
READ, PEEK, UPDATE, OVERWRITE = range(4)

_OVERWRITES_SELF = families.names("""
    copy fill zero normal uniform bernoulli random exponential cauchy geometric log_normal
    foreach_copy foreach_zero
""")
_UNMARKED_VIEWS = frozenset({"unsafe_view", "unsafe_split", "unsafe_split_with_sizes"})
_WRITES_RUNNING_STATS = families.names("""
    native_batch_norm cudnn_batch_norm miopen_batch_norm batch_norm_update_stats
    batch_norm_gather_stats batch_norm_gather_stats_with_counts
""")
# They change no element. The tensor that they leave is picked up when it is next read.
_IGNORED = frozenset({"set", "resize", "resize_as", "record_stream", "is_pinned"})
# They touch the world outside, or share a workspace that their schemas do not describe.
_NOT_REPEATABLE = families.names("""
    from_file print save assert_async assert_scalar mkldnn_rnn_layer mkldnn_rnn_layer_backward
    cudnn_rnn cudnn_rnn_backward cudnn_rnn_flatten_weight cudnn_init_dropout_state
    miopen_rnn miopen_rnn_backward
""")
_PER_TENSOR = ("foreach_", "fused_adam", "fused_sgd", "fused_adagrad", "amp_foreach_")
_NOT_POINTWISE = ("foreach_norm", "foreach_max", "foreach_powsum", "foreach_mm")
# PyTorch 2.9 has no tag for them.
_UNTAGGED_REDUCTIONS = families.names("""
    all amax amin aminmax any argmax argmin count_nonzero linalg_vector_norm logsumexp max mean min
    nansum norm prod std std_mean sum var var_mean
""")
_POINTWISE = families.CASTS | families.names("""
    clone pin_memory masked_fill native_dropout floor_divide
""")
# By a word in the op's name, once that has no underscores. The first that fits counts.
_COLLECTIVES = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    **{word: word for word in ("broadcast", "barrier", "reduce", "gather", "scatter")},
    **{word: word for word in ("send", "recv")},
}
# They only mark that a collective's data is on its way, or has come.
_WAITS = ("wait_tensor", "wrap_tensor_autograd")
# Each is a few of PyTorch's own ops, which unlike it can be replayed.
_OF_FSDP = ("fsdp::all_gather_copy_in", "fsdp::split_with_sizes_copy", "fsdp::chunk_cat")
_COPIES = families.CASTS | {"foreach_copy"}
# Under any dispatch mode, these take another path that gives other bits, unless called whole.
CHANGED_BY_MODES = ("svdvals", "eigvalsh", "cond", "lstsq", "matrix_norm", "norm")
CONSTANT_TYPES = (torch.dtype, torch.layout, torch.memory_format)


class OpSpec:
    def __init__(self, func: Any) -> None:
        self.func = func
        if not hasattr(func, "_schema"):  # a higher-order op, such as `torch.cond`
            self.is_ignored, self.is_composite = True, False
            return
        schema = func._schema
        namespace, _, name = schema.name.partition("::")
        # Under a mode, `reshape` calls the second in place of the first.
        self.op = op = "view" if name == "_reshape_alias" else name.strip("_")
        if namespace == "c10d" and op in ("gather", "scatter"):  # Rules know those as indexing.
            self.op = op = f"c10d_{op}"
        self.may_lag = op in _COPIES and internals.has_accelerator()
        self.call = _with_arrival(func._op) if self.may_lag else func._op
        self.target = f"{schema.name}.{schema.overload_name or 'default'}"
        self.parameters = tuple(a.name for a in schema.arguments if not a.kwarg_only)
        self.is_ignored = namespace in ("profiler", "prim") or op.startswith("sym_")
        self.is_ignored |= namespace == "aten" and op in _IGNORED
        self.is_composite = not self.is_ignored and internals.is_composite(func)
        self.is_composite &= op.removeprefix("linalg_") not in CHANGED_BY_MODES
        self.is_composite |= schema.name in _OF_FSDP
        self.collective = _collective(namespace, op)
        self.is_ignored |= "c10d" in namespace and op in _WAITS
        # A collective returns before its data arrives, so that is read at its next use.
        self.is_pending = "c10d" in namespace
        self.is_import = op in families.IMPORTS
        self.is_indexed = op in families.GATHERS or op in families.SCATTERS
        self.kind = _kind(func, op)
        self.may_become_subclass = (
            self.is_import or self.kind is Kind.ALLOCATE or op in ("detach", "alias", "to_copy")
        )
        self.traits = _traits(func, namespace, op)
        self.is_random = bool(self.traits & Trait.RANDOM)
        self.is_impure = bool(self.traits & Trait.IMPURE)
        self.role_of = {a.name: self._role(a) for a in schema.arguments}
        self.roles = tuple(self.role_of[name] for name in self.parameters)
        self.writes = any(role >= UPDATE for role in self.role_of.values())
        self.changes_backward = op in ("prod", "cumprod", "linalg_eig") or self.target.endswith(
            ("masked_fill.Tensor", "masked_fill_.Tensor")
        )
        # Replay needs nothing but its inputs, and the log nothing but its tensors.
        self.is_routine = not (self.is_random or self.is_impure or self.changes_backward)
        self.may_reach_beyond = op == "as_strided"  # the elements of its input
        self.is_copy = self.target == "aten::copy_.default"
        # It also reads them all, and writes at most the first.
        self.is_ordinary = (
            self.is_routine
            and self.kind is not Kind.ALLOCATE
            and not (self.is_indexed or self.may_reach_beyond)
            and all(role < UPDATE for role in list(self.role_of.values())[1:])
            and OVERWRITE not in self.roles
        )

    def is_written(self, argument: str) -> bool:
        return self.role_of[argument] >= UPDATE

    def is_read(self, argument: str) -> bool:
        return self.role_of[argument] != OVERWRITE

    def _role(self, argument: Any) -> int:
        if self.kind is Kind.VIEW or self.is_import:
            return PEEK
        if self.collective and "Tensor" in str(argument.type):
            return self._role_in_collective(argument)
        if argument.alias_info is not None and argument.alias_info.is_write:
            overwrites = argument.name == "self" and self.op in _OVERWRITES_SELF
            return OVERWRITE if overwrites or argument.is_out else UPDATE
        if self.op in _WRITES_RUNNING_STATS and argument.name.startswith("running_"):
            return UPDATE
        return PEEK if self.traits & Trait.SHAPE_ONLY else READ

    def _role_in_collective(self, argument: Any) -> int:
        """The schemas of `c10d` mark no write."""
        if self.collective == "barrier":
            return PEEK
        if self.collective == "recv" or argument.name.startswith("out"):
            return OVERWRITE
        is_marked = argument.alias_info is not None and argument.alias_info.is_write
        is_in_place = self.target.startswith("c10d::") and argument.name == "tensors"
        return UPDATE if is_marked or (is_in_place and self.collective != "send") else READ


class Region:
    """Stands for an op where a node is none: a compiled region, or a loader's batch."""

    target, kind, traits, parameters = "", Kind.OPAQUE, Trait.IMPURE, ()

    def __init__(self, op: str) -> None:
        self.op = op


def wait_for_arrival(args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
    """A `non_blocking` copy to the host returns before the data that we are about to read."""
    if kwargs.get("non_blocking") or args[-1] is True:
        targets = list(tensors_in(args[0] if result is None else result))
        for source in tensors_in(args) if any(t.is_cpu for t in targets) else ():
            internals.wait_for_stream(source.device)


def _with_arrival(copy: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            result = copy(*args, **kwargs)
            wait_for_arrival(args, kwargs, result)
        except Exception as error:
            hide_frame(error)
            raise
        return result

    return call


def _collective(namespace: str, op: str) -> str:
    if "c10d" not in namespace and namespace != "_dtensor":
        return ""
    return next((kind for word, kind in _COLLECTIVES.items() if word in op.replace("_", "")), "")


def _kind(func: Any, op: str) -> Kind:
    if op.startswith(("empty", "new_empty")):
        return Kind.ALLOCATE
    if op in families.IMPORTS:
        return Kind.COMPUTE
    is_view = func.is_view or op in _UNMARKED_VIEWS or torch.Tag.inplace_view in func.tags
    return Kind.VIEW if is_view else Kind.COMPUTE


def _traits(func: Any, namespace: str, op: str) -> Trait:
    tags = {tag.name for tag in func.tags}
    per_tensor = op.startswith(_PER_TENSOR)
    is_pointwise = "pointwise" in tags or op in _POINTWISE or _has_pointwise_twin(namespace, op)
    is_reduction = "reduction" in tags or (
        not hasattr(torch.Tag, "reduction") and op in _UNTAGGED_REDUCTIONS and not is_pointwise
    )
    tests = {
        Trait.POINTWISE: not op.startswith(_NOT_POINTWISE) if per_tensor else is_pointwise,
        Trait.REDUCTION: is_reduction or op.startswith(_NOT_POINTWISE),
        Trait.RANDOM: "nondeterministic_seeded" in tags,
        Trait.SHAPE_ONLY: op.endswith("_like") or op.startswith("new_"),
        Trait.PER_TENSOR: per_tensor,
        Trait.IMPURE: namespace != "aten" or op in _NOT_REPEATABLE or op in families.IMPORTS,
    }
    return Trait(sum(trait for trait, holds in tests.items() if holds))


def _has_pointwise_twin(namespace: str, op: str) -> bool:
    """PyTorch leaves the tag off some in-place ops and some derivatives."""
    if namespace != "aten" or op in ("max", "min"):
        return False
    packet = getattr(torch.ops.aten, op.removesuffix("_backward"), None)
    overloads = [getattr(packet, name) for name in packet.overloads()] if packet else []
    return any(torch.Tag.pointwise in overload.tags for overload in overloads)


_specs: dict[int, OpSpec] = {}
known_spec = _specs.get


def spec_of(func: Any) -> OpSpec:
    """Keyed by `id`, since an op's own hash is slow. The spec keeps the op alive."""
    if id(func) not in _specs:
        _specs[id(func)] = OpSpec(func)
    return _specs[id(func)]


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def outputs_of(result: Any, written: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """An op's outputs by slot: what it returns, then what else it writes."""
    returned = list(tensors_in(result))
    ids = set(map(id, returned))
    return returned + [tensor for tensor in written if id(tensor) not in ids]


def encode_constant(value: Any) -> Any:
    """An argument that is neither a tensor nor a plain number, as JSON."""
    if isinstance(value, (*CONSTANT_TYPES, torch.device)):
        return _encode_named(value)
    if isinstance(value, str):
        return f"$str:{value}" if value.startswith("$") else value
    if isinstance(value, complex):
        return f"$complex:{value}"
    return f"$object:{type(value).__name__}"


@functools.cache
def _encode_named(value: Any) -> str:
    return f"${type(value).__name__}:{str(value).removeprefix('torch.')}"


def decode_constant(text: str) -> Any:
    """Raises ValueError for what cannot be made again from a recording."""
    kind, _, name = text.partition(":")
    if not kind.startswith("$"):
        return text
    if kind in ("$str", "$complex"):
        return name if kind == "$str" else complex(name)
    if kind == "$device":
        return torch.device(name)
    if isinstance(constant := vars(torch).get(name), CONSTANT_TYPES):
        return constant
    raise ValueError(f"its argument of type {name} was not recorded")
