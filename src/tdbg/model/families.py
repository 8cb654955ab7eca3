"""Families of ops, by name, where the framework's own traits do not say enough."""

from __future__ import annotations

from tdbg.model.op import Site, Trait


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Nodes that stand for more than one op.
COMPILED = "compiled_region"
OPENED = "opened_region"  # reads what the ops of a compiled region gave when they ran one by one
CUDA_GRAPH = "cuda_graph"
BATCH = "next_batch"
INJECTION = "inject"
EXTERNAL_WRITE = "external_write"
GRAPH_RUN = "graph_run"  # reads the feeds of a static graph, and names them and its fetches
FETCH = "fetch"  # reads one of those fetches
PSEUDO_OPS = names("tensor reread").union(
    (COMPILED, OPENED, BATCH, EXTERNAL_WRITE, CUDA_GRAPH, GRAPH_RUN, FETCH)
)

REDUCTIONS = ("none", "mean", "sum")  # A loss's `reduction` is a position in these.
MEAN, SUM = REDUCTIONS.index("mean"), REDUCTIONS.index("sum")

UNSCALE = "amp_foreach_non_finite_check_and_unscale"  # a loss scaler's look at the gradients

# Bring a value that Python holds into the framework.
IMPORTS = names("lift_fresh lift_fresh_copy")
# Hand a value to Python.
READBACKS = names(f"""
    local_scalar_dense is_nonzero equal allclose assert_async linalg_check_errors {FETCH}
""")
# Write a number given as an argument.
FILLS = names("""
    full full_like new_full fill scalar_tensor masked_fill index_fill constant_pad_nd scatter
    threshold where nan_to_num
""")
CASTS = names("to_copy copy")
# Pick elements by index, and read no others.
GATHERS = names("index unsafe_index index_select embedding gather take masked_select")
# Write elements by index, and leave the others.
SCATTERS = names("index_put index_put_impl index_copy index_add index_fill scatter scatter_add put")
REORDERS = GATHERS | names("sort topk flip roll repeat_interleave")
# Move elements without changing them. `move` is any such op that PyTorch lacks, or has as a view.
MOVES = (
    CASTS
    | REORDERS
    | names("""
        clone cat stack repeat where masked_fill masked_scatter constant_pad_nd triu tril
        index_put index_put_impl index_copy scatter select_backward slice_backward fill
        select_scatter slice_scatter move
    """)
)
ADD_TO_PRODUCTS = names("addmm baddbmm addbmm addmv")  # their first input, element by element
PRODUCTS = names("mm bmm addmm baddbmm addbmm mv addmv dot vdot convolution")
SOFTMAXES = names("softmax log_softmax safe_softmax masked_softmax")
# Are meant to remove masked elements, and fail only where a whole row is masked.
EXPECT_MASKS = SOFTMAXES | names("max amax min amin logsumexp scatter_reduce index_reduce")
COMPARISONS = names("eq ne lt le gt ge isclose isin isnan isinf")
# Deal with NaN on purpose.
NAN_AWARE = names("isnan nan_to_num nansum nanmedian fmax fmin")

_POOLING_WORDS = ("pool", "loss", "norm", "attention", "median", "_reduce")


def is_loss(op: str) -> bool:
    return ("loss" in op or "cross_entropy" in op) and "backward" not in op


def combines_elements(site: Site) -> bool:
    """Whether one output element depends on many elements of one input."""
    if site.traits & Trait.POINTWISE:
        return False
    return (
        bool(site.traits & Trait.REDUCTION)
        or site.meaning in PRODUCTS
        or any(word in site.meaning for word in _POOLING_WORDS)
    )
