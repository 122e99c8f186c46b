"""Translations of ATen's layers: products, norms, attention, convolution and pooling."""

import math
import string
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import values as v
from .rules import POSITION_OF_EXTREME, RULES, add, completed, mul, rule
from .values import Operand, Unsupported, Value, binary, unary

UNIT_SWEEP = {"stride": 1, "dilation": 1, "padding": [0, 0]}


@rule("linear")
def _linear(out: Any, x: Operand, weight: Operand, bias: Operand | None = None) -> Value:
    weight = v.value(weight)
    return add(v.matmul(x, v.transpose(weight) if weight.ndim == 2 else weight), bias)


@rule("matmul", "mm", "bmm")
def _matmul(out: Tensor, a: Operand, b: Operand) -> Value:
    return v.matmul(a, b)


@rule("addmm", "baddbmm")
def _addmm(out: Tensor, bias: Operand, a: Operand, b: Operand, beta: float = 1, alpha: float = 1) -> Value:
    product = mul(v.matmul(a, b), alpha)
    return add(product, mul(v.unexpanded(bias), beta)) if beta else product


@rule("einsum")
def _einsum(out: Tensor, equation: str, operands: Sequence[Operand], **_: Any) -> Value:
    """One product. PyTorch's own decomposition would merge the time axis with others."""
    sides, arrow, result = equation.replace(" ", "").partition("->")
    xs = [v.value(x) for x in operands]
    spare = [x.ndim - len(term.replace("...", "")) for x, term in zip(xs, sides.split(","), strict=True)]
    dots = string.digits[: max(spare)]
    terms = [
        term.replace("...", dots[len(dots) - n :]) for term, n in zip(sides.split(","), spare, strict=True)
    ]
    once = sorted(label for label in sides if label.isalpha() and sides.count(label) == 1)
    result = result.replace("...", dots) if arrow else dots + "".join(once)
    if len(xs) > 2 or any(len(set(term)) < len(term) for term in terms):
        raise Unsupported("has over two operands, or a diagonal. Write it as products of two")
    for at, term in enumerate(terms):
        if lone := [axis for axis, label in enumerate(term) if ("".join(terms) + result).count(label) == 1]:
            xs[at] = v.reduce("sum", xs[at], lone)
            terms[at] = "".join(label for axis, label in enumerate(term) if axis not in lone)
    if len(xs) == 1:
        return v.permute(xs[0], [terms[0].index(label) for label in result])

    def own(at: int) -> list[str]:
        free = [label for label in terms[at] if label not in terms[1 - at]]
        return free if xs[at].data is not None else free[-1:]

    def arranged(at: int, groups: Sequence[Sequence[str]]) -> Value:
        sizes = dict(zip(terms[at], xs[at].shape, strict=True))
        axes = [terms[at].index(label) for group in groups for label in group if label in sizes]
        shape = [math.prod(sizes.get(label, 1) for label in group) for group in groups]
        return v.reshape(v.permute(xs[at], axes), shape)

    rows, columns, inner = own(0), own(1), [label for label in terms[0] if label not in result]
    batch = [label for label in result if label not in rows + columns]
    product = v.matmul(arranged(0, [*batch, rows, inner]), arranged(1, [*batch, inner, columns]))
    order = batch + rows + columns
    product = v.reshape(product, [out.shape[result.index(label)] for label in order])
    return v.permute(product, [order.index(label) for label in result])


@rule("softmax", "_softmax")
def _softmax(out: Tensor, x: Value, dim: int, *_: Any) -> Value:
    x = v.transpose(x, dim, -1)
    return v.transpose(v.node("softmax", [x], x.shape), dim, -1)


@rule("log_softmax")
def _log_softmax(out: Tensor, x: Value, dim: int, *_: Any) -> Value:
    x = binary("sub", x, v.reduce("max", x, dim, True))
    return binary("sub", x, unary("log", v.reduce("sum", unary("exp", x), dim, True)))


@rule("logsumexp")
def _logsumexp(out: Tensor, x: Value, dims: Sequence[int], *_: Any) -> Value:
    peak = v.reduce("max", x, dims, True)
    total = v.reduce("sum", unary("exp", binary("sub", x, peak)), dims, True)
    return v.reshape(add(unary("log", total), peak), out.shape)


@rule("linalg_vector_norm", "norm")
def _vector_norm(
    out: Tensor, x: Value, order: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any
) -> Value:
    if order not in (1, 2):
        raise Unsupported(f"takes a norm of order {order}. Orders 1 and 2 are supported")
    total = v.reduce("sum", mul(x, x) if order == 2 else unary("abs", x), dim, keepdim)
    return unary("sqrt", total) if order == 2 else total


def affine(x: Value, gain: Operand | None, shift: Operand | None) -> Value:
    return add(x if gain is None else mul(x, gain), shift)


def by_channel(x: Value, *vectors: Operand | None) -> list[Any]:
    return [
        None if each is None else v.reshape(each, (x.shape[1],) + (1,) * (x.ndim - 2)) for each in vectors
    ]


@rule("layer_norm")
def _layer_norm(
    out: Tensor, x: Value, shape: Any, gain: Any = None, shift: Any = None, epsilon: float = 1e-5, *_: Any
) -> Value:
    return affine(v.norm(x, len(shape), True, epsilon), gain, shift)


@rule("rms_norm")
def _rms_norm(out: Tensor, x: Value, shape: Any, gain: Operand | None, epsilon: float) -> Value:
    return affine(v.norm(x, len(shape), False, epsilon), gain, None)


@rule("group_norm")
def _group_norm(
    out: Tensor, x: Value, groups: int, gain: Any = None, shift: Any = None, epsilon: float = 1e-5, *_: Any
) -> Value:
    grouped = v.reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    return affine(v.reshape(v.norm(grouped, x.ndim - 1, True, epsilon), x.shape), *by_channel(x, gain, shift))


@rule("batch_norm")
def _batch_norm(out: Tensor, x: Value, gain: Any, shift: Any, mean: Any, variance: Any, *rest: Any) -> Value:
    training, _, epsilon, _ = rest
    if training:
        v.require_window("takes its statistics from all ticks, later ones too. Keep running statistics")
        normed = v.transpose(v.norm(v.transpose(x, 0, 1), x.ndim - 1, True, epsilon), 0, 1)
        return affine(normed, *by_channel(x, gain, shift))
    scale = (1 if gain is None else gain) / (variance + epsilon).sqrt()
    return affine(x, *by_channel(x, scale, (0 if shift is None else shift) - mean * scale))


@rule("instance_norm")
def _instance_norm(
    out: Tensor, x: Value, gain: Any, shift: Any, mean: Any, variance: Any, *rest: Any
) -> Value:
    own_statistics, _, epsilon, _ = rest
    if not own_statistics:
        return _batch_norm(out, x, gain, shift, mean, variance, *rest)
    return affine(v.norm(x, x.ndim - 2, True, epsilon), *by_channel(x, gain, shift))


@rule("scaled_dot_product_attention")
def _attention(
    out: Tensor, query: Operand, key: Operand, value: Operand, *rest: Any, **options: Any
) -> Value:
    mask, dropout, causal = completed(rest, None, 0.0, False)
    if dropout:
        raise Unsupported("is random even in eval mode. Pass dropout_p=0 unless self.training")
    sides = [v.value(x) for x in (query, key, value)]
    rows, seen, heads = sides[0].shape[-2], sides[1].shape[-2], out.shape[:-2]
    scale = sides[0].shape[-1] ** -0.5 if options.get("scale") is None else options["scale"]
    for at, x in enumerate(sides):
        if options.get("enable_gqa") and x.shape[-3] != heads[-1]:
            x = v.gather(x, -3, torch.arange(heads[-1]) // (heads[-1] // x.shape[-3]))
        x = v.expand(x, (*heads, *x.shape[-2:]))
        sides[at] = v.transpose(v.reshape(x, (heads.numel(), *x.shape[-2:])), 0, 1)
    if isinstance(mask, Tensor):
        mask = mask[tuple(slice(1) if stride == 0 else slice(None) for stride in mask.stride())]
        mask = torch.where(mask, 0.0, -math.inf) if mask.dtype == torch.bool else mask
    elif mask is not None and mask.is_boolean:
        mask = v.where(mask, 0.0, -math.inf)
    if causal:
        future = torch.full((rows, seen), -math.inf).triu(1)
        mask = future if mask is None else add(mask, future) if isinstance(mask, Value) else mask + future
    # PyTorch answers a query that may see nothing with zeros, where a softmax gives NaN.
    sees = None
    if v.is_window.get() and mask is not None and (isinstance(mask, Value) or mask.isinf().all(-1).any()):
        sees = binary("less", -math.inf, v.reduce("max", v.value(mask), -1, True))
        mask = v.where(sees, mask, 0.0)
    if mask is not None:
        last = (1, 1, *mask.shape)[-2:]
        if math.prod(mask.shape[:-2]) > 1:
            sides.append(v.reshape(v.expand(mask, (*heads, *last)), (heads.numel(), *last)))
        else:
            sides.append(v.reshape(mask, last))
    attended = v.node("attention", sides, (rows, heads.numel(), out.shape[-1]), scale=scale, band=None)
    attended = v.reshape(v.transpose(attended, 0, 1), out.shape)
    return attended if sees is None else mul(attended, sees)


def swept(name: str, out: Tensor, x: Value, moves: Sequence[Any], *weights: Value, **fields: Any) -> Value:
    """Runs a convolution or pool with channels last. The batch is one more axis to sweep."""
    places = len(moves[2])
    strides, dilations = (list(sizes) * (places // len(sizes)) for sizes in moves[:2])
    sweeps = [
        dict(zip(UNIT_SWEEP, sweep, strict=True)) for sweep in zip(strides, dilations, moves[2], strict=True)
    ]
    batched = v.reshape(x, (1, *x.shape)[-places - 2 :])
    batch, channels, *stops = (1, *out.shape)[-places - 2 :]
    inputs = [v.permute(batched, [0, *range(2, places + 2), 1]), *weights]
    result = v.node(name, inputs, (batch, *stops, channels), sweeps=[UNIT_SWEEP, *sweeps], **fields)
    return v.reshape(v.permute(result, [0, places + 1, *range(1, places + 1)]), out.shape)


def both_sides(padding: Sequence[int], places: int) -> list[list[int]]:
    return [[size, size] for size in list(padding) * (places // len(padding))]


@rule("conv1d", "conv2d")
def _conv(out: Tensor, x: Value, weight: Operand, *rest: Any) -> Value:
    bias, stride, padding, dilation, groups = completed(rest, None, [1], [0], [1], 1)
    if isinstance(weight, Value):
        raise Unsupported("has a kernel that depends on the input. Write it with unfold and a product")
    weight = v.value(weight)
    places = weight.ndim - 2
    if isinstance(padding, str):
        spread = zip(weight.shape[2:], list(dilation) * places, strict=False)
        reaches = [(taps - 1) * step if padding == "same" else 0 for taps, step in spread]
        padding = [[reach // 2, reach - reach // 2] for reach in reaches]
    else:
        padding = both_sides(padding, places)
    kernel = v.permute(weight, [*range(2, weight.ndim), 1, 0])
    kernel = v.reshape(kernel, (1, *kernel.shape))
    result = swept("conv", out, v.value(x), (stride, dilation, padding), kernel, groups=groups)
    return result if bias is None else add(result, v.reshape(bias, (weight.shape[0],) + (1,) * places))


def pool(function: str, places: int) -> Any:
    def translate(out: Tensor, x: Value, kernel: Sequence[int], *rest: Any) -> Value:
        kernel = list(kernel) * (places // len(kernel))
        if function == "max":
            stride, padding, dilation, rounds_up = completed(rest, [], [0], [1], False)
            counts_padding, divisor = True, None
        else:
            stride, padding, rounds_up, counts_padding, divisor = completed(rest, [], [0], False, True, None)
            dilation = [1]
        if rounds_up or divisor:
            raise Unsupported("uses ceil_mode or divisor_override, which are not supported")
        moves = (stride or kernel, dilation, both_sides(padding, places))
        result = swept("pool", out, x, moves, function=function, kernel=[1, *kernel])
        if counts_padding:
            return result
        average = getattr(torch.nn.functional, f"avg_pool{places}d")
        return binary("div", result, average(torch.ones(1, *x.shape[-places:]), kernel, moves[0], padding))

    return translate


def adaptive_pool(function: str, places: int) -> Any:
    def translate(out: Any, x: Value, _: Any) -> Any:
        shape = (out if function == "mean" else out[0]).shape
        for axis in range(-places, 0):
            size, stops = x.shape[axis], shape[axis]
            spans = [(at * size // stops, math.ceil((at + 1) * size / stops)) for at in range(stops)]
            if stops != size:
                x = v.concat(
                    [v.reduce(function, v.sliced(x, axis, *span), axis, True) for span in spans], axis
                )
        return x if function == "mean" else (x, v.unsupported(POSITION_OF_EXTREME, shape))

    return translate


def upsample(name: str) -> Any:
    """It is linear, so its matrix is what it makes of the identity."""
    operation = getattr(torch.ops.aten, name)
    return lambda out, x, *rest: v.matmul(x, operation(torch.eye(x.shape[-1])[None], *rest)[0])


RULES.update({name: upsample(name) for name in ("upsample_nearest1d", "upsample_linear1d")})
RULES.update({f"adaptive_avg_pool{places}d": adaptive_pool("mean", places) for places in (1, 2)})
RULES.update({f"adaptive_max_pool{places}d": adaptive_pool("max", places) for places in (1, 2)})
RULES.update({f"avg_pool{places}d": pool("mean", places) for places in (1, 2)})
RULES.update({f"max_pool{places}d": pool("max", places) for places in (1, 2)})
