"""Translations of ATen's layers: products, norms, attention, convolution and pooling."""

import math
import string
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import ops
from .ops import Node, Operand, Unsupported, binary, unary
from .rules import add, completed, mul, rule

LARGEST_FOLDED_MEAN = 16
"""In standard deviations. Folding a larger mean into a batch norm's shift would cancel the input's digits."""


@rule("linear")
def _linear(out: Any, x: Operand, weight: Operand, bias: Operand | None = None) -> Node:
    weight = ops.as_node(weight)
    return add(ops.matmul(x, ops.transpose(weight) if weight.ndim == 2 else weight), bias)


@rule("_weight_int8pack_mm")
def _int8_linear(out: Tensor, x: Node, weight: Tensor, scales: Tensor) -> Node:
    return mul(_linear(out, x, weight), scales)


@rule("matmul", "mm", "bmm")
def _matmul(out: Tensor, a: Operand, b: Operand) -> Node:
    return ops.matmul(a, b)


@rule("addmm", "baddbmm")
def _addmm(out: Tensor, bias: Operand, a: Operand, b: Operand, beta: float = 1, alpha: float = 1) -> Node:
    product = mul(ops.matmul(a, b), alpha)
    return add(product, mul(ops.unexpanded(bias), beta)) if beta else product


@rule("einsum")
def _einsum(out: Tensor, equation: str, operands: Sequence[Operand], **_: Any) -> Node:
    """Products of two, from the left. PyTorch's own decomposition would merge the time axis with others."""
    sides, arrow, result = equation.replace(" ", "").partition("->")
    xs = [ops.as_node(x) for x in operands]
    spare = [x.ndim - len(term.replace("...", "")) for x, term in zip(xs, sides.split(","), strict=True)]
    dots = string.digits[: max(spare)]
    terms = [
        term.replace("...", dots[len(dots) - n :]) for term, n in zip(sides.split(","), spare, strict=True)
    ]
    once = sorted(label for label in sides if label.isalpha() and sides.count(label) == 1)
    result = result.replace("...", dots) if arrow else dots + "".join(once)
    if any(len(set(term)) < len(term) for term in terms):
        raise Unsupported("takes a diagonal. Use torch.diagonal first")
    while len(xs) > 2:
        wanted = result + "".join(terms[2:])
        joined = "".join(label for label in dict.fromkeys(terms[0] + terms[1]) if label in wanted)
        xs[:2] = [contracted(xs[:2], terms[:2], joined)]
        terms[:2] = [joined]
    return contracted(xs, terms, result)


def contracted(xs: list[Node], terms: list[str], result: str) -> Node:
    """An einsum of one or two operands, in which each label is one character."""
    sizes_by_label: dict[str, int] = {}
    for term, x in zip(terms, xs, strict=True):
        for label, size in zip(term, x.shape, strict=True):
            sizes_by_label[label] = max(size, sizes_by_label.get(label, 1))
    for at, term in enumerate(terms):
        if lone := [axis for axis, label in enumerate(term) if ("".join(terms) + result).count(label) == 1]:
            xs[at] = ops.reduce("sum", xs[at], lone)
            terms[at] = "".join(label for axis, label in enumerate(term) if axis not in lone)
    if len(xs) == 1:
        return ops.permute(xs[0], [terms[0].index(label) for label in result])

    def own(at: int) -> list[str]:
        free = [label for label in terms[at] if label not in terms[1 - at]]
        return free if xs[at].data is not None else free[-1:]

    def arranged(at: int, groups: Sequence[Sequence[str]]) -> Node:
        sizes = dict(zip(terms[at], xs[at].shape, strict=True))
        axes = [terms[at].index(label) for group in groups for label in group if label in sizes]
        shape = [math.prod(sizes.get(label, 1) for label in group) for group in groups]
        return ops.reshape(ops.permute(xs[at], axes), shape)

    rows, columns, inner = own(0), own(1), [label for label in terms[0] if label not in result]
    batch = [label for label in result if label not in rows + columns]
    product = ops.matmul(arranged(0, [*batch, rows, inner]), arranged(1, [*batch, inner, columns]))
    order = batch + rows + columns
    product = ops.reshape(product, [sizes_by_label[label] for label in order])
    return ops.permute(product, [order.index(label) for label in result])


@rule("softmax", "_softmax")
def _softmax(out: Tensor, x: Node, dim: int, *_: Any) -> Node:
    x = ops.transpose(x, dim, -1)
    return ops.transpose(ops.node("softmax", [x], x.shape), dim, -1)


@rule("log_softmax", "_log_softmax")
def _log_softmax(out: Tensor, x: Node, dim: int, *_: Any) -> Node:
    x = binary("sub", x, ops.reduce("max", x, dim, True))
    return binary("sub", x, unary("log", ops.reduce("sum", unary("exp", x), dim, True)))


@rule("logsumexp")
def _logsumexp(out: Tensor, x: Node, dims: Sequence[int], *_: Any) -> Node:
    peak = ops.reduce("max", x, dims, True)
    total = ops.reduce("sum", unary("exp", binary("sub", x, peak)), dims, True)
    return ops.reshape(add(unary("log", total), peak), out.shape)


@rule("linalg_vector_norm", "norm")
def _vector_norm(
    out: Tensor, x: Node, order: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any
) -> Node:
    if order not in (1, 2):
        raise Unsupported(f"takes a norm of order {order}. Orders 1 and 2 are supported")
    total = ops.reduce("sum", mul(x, x) if order == 2 else unary("abs", x), dim, keepdim)
    return unary("sqrt", total) if order == 2 else total


def affine(x: Node, gain: Operand | None, shift: Operand | None) -> Node:
    return add(x if gain is None else mul(x, gain), shift)


def by_channel(x: Node, *vectors: Operand | None) -> list[Any]:
    return [
        None if each is None else ops.reshape(each, (x.shape[1],) + (1,) * (x.ndim - 2)) for each in vectors
    ]


@rule("layer_norm")
def _layer_norm(
    out: Tensor, x: Node, shape: Any, gain: Any = None, shift: Any = None, epsilon: float = 1e-5, *_: Any
) -> Node:
    return affine(ops.norm(x, len(shape), True, epsilon), gain, shift)


@rule("rms_norm")
def _rms_norm(out: Tensor, x: Node, shape: Any, gain: Operand | None, epsilon: float) -> Node:
    return affine(ops.norm(x, len(shape), False, epsilon), gain, None)


@rule("group_norm")
def _group_norm(
    out: Tensor, x: Node, groups: int, gain: Any = None, shift: Any = None, epsilon: float = 1e-5, *_: Any
) -> Node:
    grouped = ops.reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    return affine(
        ops.reshape(ops.norm(grouped, x.ndim - 1, True, epsilon), x.shape), *by_channel(x, gain, shift)
    )


@rule("batch_norm")
def _batch_norm(out: Tensor, x: Node, gain: Any, shift: Any, mean: Any, variance: Any, *rest: Any) -> Node:
    training, _, epsilon, _ = rest
    if training:
        ops.require_window("takes its statistics from all ticks, later ones too. Keep running statistics")
        normed = ops.transpose(ops.norm(ops.transpose(x, 0, 1), x.ndim - 1, True, epsilon), 0, 1)
        return affine(normed, *by_channel(x, gain, shift))
    deviation = (variance.double() + epsilon).sqrt()
    scale = (1 if gain is None else gain) / deviation
    if (mean.abs() > LARGEST_FOLDED_MEAN * deviation).any():
        return affine(binary("sub", x, *by_channel(x, mean)), *by_channel(x, scale, shift))
    return affine(x, *by_channel(x, scale, (0 if shift is None else shift) - mean * scale))


@rule("native_layer_norm")
def _native_layer_norm(out: Sequence[Tensor], *args: Any) -> list[Node]:
    return with_statistics(out, _layer_norm(out[0], *args))


@rule("_native_batch_norm_legit_no_training")
def _native_batch_norm(out: Sequence[Tensor], *args: Any) -> list[Node]:
    x, gain, shift, mean, variance, momentum, epsilon = args
    return with_statistics(
        out, _batch_norm(out[0], x, gain, shift, mean, variance, False, momentum, epsilon, False)
    )


def with_statistics(out: Sequence[Tensor], result: Node) -> list[Node]:
    """The forms of a norm in an exported program also return what its backward pass needs."""
    return [
        result,
        *(ops.unsupported("has its saved statistics used. Compute them", y.shape) for y in out[1:]),
    ]


@rule("instance_norm")
def _instance_norm(out: Tensor, x: Node, gain: Any, shift: Any, mean: Any, variance: Any, *rest: Any) -> Node:
    own_statistics, _, epsilon, _ = rest
    if not own_statistics:
        return _batch_norm(out, x, gain, shift, mean, variance, *rest)
    return affine(ops.norm(x, x.ndim - 2, True, epsilon), *by_channel(x, gain, shift))


@rule("scaled_dot_product_attention")
def attention(out: Tensor, query: Operand, key: Operand, value: Operand, *rest: Any, **options: Any) -> Node:
    """With a `band`, which only `attick.nn` gives, the mask is a bias by age: `[heads, band]`."""
    band = options.get("band")
    mask, dropout, causal = completed(rest, None, 0.0, False)
    if dropout:
        raise Unsupported("is random even in eval mode. Pass dropout_p=0 unless self.training")
    sides = [ops.as_node(x) for x in (query, key, value)]
    rows, seen, heads = sides[0].shape[-2], sides[1].shape[-2], out.shape[:-2]
    scale = sides[0].shape[-1] ** -0.5 if options.get("scale") is None else options["scale"]
    for at, x in enumerate(sides):
        if options.get("enable_gqa") and x.shape[-3] != heads[-1]:
            x = ops.gather(x, -3, torch.arange(heads[-1]) // (heads[-1] // x.shape[-3]))
        x = ops.expand(x, (*heads, *x.shape[-2:]))
        sides[at] = ops.transpose(ops.reshape(x, (heads.numel(), *x.shape[-2:])), 0, 1)
    if isinstance(mask, Tensor):
        mask = mask[tuple(slice(1) if stride == 0 else slice(None) for stride in mask.stride())]
        mask = torch.where(mask, 0.0, -math.inf) if mask.dtype == torch.bool else mask
    elif mask is not None and mask.is_boolean:
        mask = ops.where(mask, 0.0, -math.inf)
    if causal:
        future = torch.full((rows, seen), -math.inf).triu(1)
        mask = future if mask is None else add(mask, future) if isinstance(mask, Node) else mask + future
    # PyTorch answers a query that may see nothing with zeros, where a softmax gives NaN.
    sees = None
    if ops.is_window.get() and mask is not None and (isinstance(mask, Node) or mask.isinf().all(-1).any()):
        sees = binary("less", -math.inf, ops.reduce("max", ops.as_node(mask), -1, True))
        mask = ops.where(sees, mask, 0.0)
    if mask is not None and band:
        sides.append(ops.reshape(ops.expand(mask, (*heads, band)), (heads.numel(), band)))
    elif mask is not None:
        last = (1, 1, *mask.shape)[-2:]
        if math.prod(mask.shape[:-2]) > 1:
            sides.append(ops.reshape(ops.expand(mask, (*heads, *last)), (heads.numel(), *last)))
        else:
            sides.append(ops.reshape(mask, last))
    if ops.is_cell.get():
        attended = written_out(sides, scale)
    else:
        attended = ops.node("attention", sides, (rows, heads.numel(), out.shape[-1]), scale=scale, band=band)
    attended = ops.reshape(ops.transpose(attended, 0, 1), out.shape)
    return attended if sees is None else mul(attended, sees)


def written_out(sides: Sequence[Node], scale: float) -> Node:
    """The graph's attention as products and a softmax, for a cell, in which it does not run along time."""
    query, key, value = (ops.transpose(x, 0, 1) for x in sides[:3])
    scores = mul(ops.matmul(query, ops.transpose(key)), scale)
    scores = add(scores, sides[3] if len(sides) > 3 else None)
    return ops.transpose(ops.matmul(ops.node("softmax", [scores], scores.shape), value), 0, 1)
