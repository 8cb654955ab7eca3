"""Each spelling of an op gives what the op gave."""

import numpy as np
import pytest
import torch

from tdbg.analysis.job import Job
from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.repro.labels import Labeller
from tdbg.frameworks.torch import repro
from tdbg.frameworks.torch.buffers import to_numpy
from tdbg.model.op import Trait
from tdbg.model.quoting import identifier
from tdbg.model.sketch import Fault, Name, Sketch, operands_of

_MANY_OPS = """
    a, b, mask = h.detach().abs() + 0.5, x[:, :3] - 1, x[:, :3] > 1
    rows, image = torch.tensor([2, 0, 1, 1, 0, 2, 2, 1]), x.reshape(1, 2, 4, 4)
    unit = a / (a + 1)
    for name in UNARY.split():
        getattr(torch, name)(unit)
    for name in REDUCING.split():
        getattr(a, name)(1), getattr(a, name)(0, keepdim=True)
    for name in "gelu hardtanh leaky_relu mish silu softplus".split():
        getattr(F, name)(b)
    for name in "atan2 hypot logaddexp maximum minimum xlogy fmod remainder".split():
        getattr(torch, name)(b, a)
    a + b, a - -2, 1 - a, a * b, a / b, a**2, a**b, torch.pow(-2, rows), -a, a @ b.T, a @ b[0]
    a == b, a != 1, a < b, a <= 1, a > b, a >= 1, mask & mask, mask | mask, ~mask
    a.add(b, alpha=2), a.sub(b, alpha=2), torch.rsub(a, b, alpha=2), a.div(b, rounding_mode="floor")
    a.addcmul(a, b, value=2), a.addcdiv(b, a), a.lerp(b, 0.3), a.clamp(0.6, 1), a.clamp(max=1)
    a.max(), a.var(0, correction=0), a.std(), a.norm(1, dim=1), torch.var_mean(a, 0)
    (a + 1).acosh(), a[:1, :1].view(()), a.round(decimals=1)
    a.cumsum(1), a.cumprod(0), a.sort(descending=True), a.topk(2), a.flip(0), a.tril(), a.triu(1)
    a.t(), a.transpose(0, 1), a[None].squeeze(0), a.permute(1, 0), a[0].expand(2, 3), a.repeat(2, 1)
    a[1], a[:, -1], a[1:5:2], a[:, :-1], a[rows], a[:, rows], a[mask], a.view(-1)
    a.split(3), a.unbind(1), a.diagonal(), torch.cat([a, b], 1), torch.stack([a, b]), a[0].dot(b[0])
    a.gather(1, rows[:, None]), a.index_select(0, rows), a.index_add(0, rows, b)
    a.scatter(1, rows[:, None], 2.0), a.scatter_add(1, rows[:, None], b), a.masked_select(mask)
    a.masked_fill(mask, -float("inf")), torch.where(mask, a, b), a.nan_to_num(), a * 1j
    a.half(), a.double(), a.long(), a.to(torch.int8), torch.empty(2, 8, 3).copy_(a.half())
    a.softmax(0), a.log_softmax(1), F.gelu(b, approximate="tanh"), F.softplus(b, 2, 3)
    F.mse_loss(a, b, reduction="sum"), F.binary_cross_entropy(unit, unit, reduction="none")
    F.binary_cross_entropy_with_logits(b, unit), F.nll_loss(a, rows, a[0], ignore_index=1)
    F.conv2d(image, image[..., :2, :2], stride=(1, 2), padding=1), F.layer_norm(a, [3], b[0])
    F.conv_transpose2d(image, image.transpose(0, 1))
    F.batch_norm(a, b[0] * 1, a[0] * 1, training=True)
    torch.baddbmm(a[None, :3], a.T[None], b[None], beta=2), torch.bmm(a.T[None], b[None])
    a.clone().mul_(b), a.half().div_(b), a.clone().index_put_((rows,), b[0]), a.clone().relu_()
    torch.add(a, b, out=torch.empty(8, 3)), torch._foreach_norm([a, b]), torch._foreach_sqrt([a, a])
    torch._foreach_addcdiv_([a.clone(), b.clone()], [b, a], [a, a], [0.5, 2.0])
    torch._foreach_maximum([a, b], [b, a]), torch._foreach_max([a, b])
    y = h.log() if step == 3 else h
"""
_NAMES = """
    UNARY = '''abs acos asin asinh atan atanh ceil cos cosh digamma erf erfinv exp exp2 expm1 floor
        isnan lgamma log log10 log1p log2 logical_not logit reciprocal relu rsqrt sigmoid sign sin
        sinh sqrt tan tanh'''
    REDUCING = "all amax amin any argmax argmin logsumexp max mean min nansum prod std sum var"
"""


@pytest.mark.parametrize("is_literal", [False, True], ids=["ordinary", "aten"])
def test_each_op_alone_gives_its_recorded_result(is_literal, train, execute):
    part = Job(train(_MANY_OPS, _NAMES).folder).part
    replayer, labeller = Replayer(part, part.status), Labeller(part)
    nodes = [n for n in part.step(3).nodes() if n.inputs and not n.site.traits & Trait.SHAPE_ONLY]
    outputs = [tensor for node in nodes if repro.can_spell(node) for tensor in node.outputs]
    assert len(outputs) > 250
    replayer.prefetch(outputs)
    for tensor in outputs:
        given = {source: replayer.hold(source) for source in operands_of(tensor)}
        goal = Fault(tensor, (0,) * len(tensor.layout.shape), is_nan=True)
        sketch = labeller.labelled(Sketch(given, [tensor], goal, is_literal=is_literal))
        sketch.names[tensor] = Name("checked", True)
        script = repro.write(sketch)
        result = execute(script)[1]["checked"]
        assert result.dtype == getattr(torch, tensor.layout.dtype), script.code
        np.testing.assert_allclose(
            to_numpy(result), replayer.hold(tensor), 1e-5, strict=True, err_msg=script.code
        )


def test_operators_keep_their_order(train, reproduce):
    body = """
        a, b = x[:, :3], h.detach()
        y = (((-a) ** 2 - (b - a)) / (a * -(b + 1)) * (step - 2)).log() if step == 2 else h
    """
    run = train(body)
    shown = reproduce(run)
    assert "((-a) ** 2 - (b - a)) / (a * -(b + 1)) * 0" in shown.code, shown.text


@pytest.mark.parametrize("text", ["", "0.attn", "lambda", "é", "a b\n", "x" * 99, "__import__"])
def test_any_text_gives_a_plain_name(text):
    name = identifier(text)
    compile(f"{name} = 1", "script", "exec")
    assert name.isascii() and name.isidentifier() and not name.startswith("_")
