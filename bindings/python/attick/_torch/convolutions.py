"""Translations of convolution, pooling and upsampling."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import ops
from .ops import Node, Operand, Unsupported
from .rules import RULES, add, completed, mul, rule

UNIT_AXIS = {"stride": 1, "dilation": 1, "padding": [0, 0]}
POSITION_IN_POOL = "gives the position of a pool's extreme, which is not supported. Use unfold and argmax"
MOVING_KERNEL = "has a kernel that depends on the input. Write it with unfold and a product"


def with_channels_last(
    name: str, out: Tensor, x: Node, moves: Sequence[Any], *weights: Node, **fields: Any
) -> Node:
    """Runs a convolution or pool with channels last. The batch is one more axis for the kernel."""
    places = len(moves[2])
    strides, dilations = (for_each(places, sizes) for sizes in moves[:2])
    axes = [
        dict(zip(UNIT_AXIS, move, strict=True)) for move in zip(strides, dilations, moves[2], strict=True)
    ]
    batched = ops.reshape(x, (1, *x.shape)[-places - 2 :])
    batch, channels, *stops = (1, *out.shape)[-places - 2 :]
    inputs = [ops.permute(batched, [0, *range(2, places + 2), 1]), *weights]
    result = ops.node(name, inputs, (batch, *stops, channels), sweeps=[UNIT_AXIS, *axes], **fields)
    return ops.reshape(ops.permute(result, [0, places + 1, *range(1, places + 1)]), out.shape)


def for_each(places: int, sizes: Sequence[int]) -> list[int]:
    """One size may stand for all axes."""
    return list(sizes) * (places // len(sizes))


def both_sides(padding: Sequence[int], places: int) -> list[list[int]]:
    return [[size, size] for size in for_each(places, padding)]


@rule("conv1d", "conv2d")
def _conv(out: Tensor, x: Node, weight: Operand, *rest: Any) -> Node:
    bias, stride, padding, dilation, groups = completed(rest, None, [1], [0], [1], 1)
    if isinstance(weight, Node):
        raise Unsupported(MOVING_KERNEL)
    weight = ops.as_node(weight)
    places = weight.ndim - 2
    if isinstance(padding, str):
        spread = zip(weight.shape[2:], list(dilation) * places, strict=False)
        reaches = [(taps - 1) * step if padding == "same" else 0 for taps, step in spread]
        padding = [[reach // 2, reach - reach // 2] for reach in reaches]
    else:
        padding = both_sides(padding, places)
    return convolved(out, ops.as_node(x), weight, bias, (stride, dilation, padding), groups)


def convolved(out: Tensor, x: Node, weight: Node, bias: Operand | None, moves: Any, groups: int) -> Node:
    places = weight.ndim - 2
    kernel = ops.permute(weight, [*range(2, weight.ndim), 1, 0])
    kernel = ops.reshape(kernel, (1, *kernel.shape))
    result = with_channels_last("conv", out, x, moves, kernel, groups=groups)
    return result if bias is None else add(result, ops.reshape(bias, (weight.shape[0],) + (1,) * places))


@rule("conv_transpose1d", "conv_transpose2d")
def _conv_transpose(out: Tensor, x: Node, weight: Operand, *rest: Any) -> Node:
    """A plain convolution, with the kernel reversed, of the input with zeros put between its places."""
    bias, stride, padding, _, groups, dilation = completed(rest, None, [1], [0], [0], 1, [1])
    if not isinstance(weight, Tensor):
        raise Unsupported(MOVING_KERNEL)
    places = weight.ndim - 2
    paddings = []
    moves = (for_each(places, sizes) for sizes in (stride, padding, dilation))
    for axis, step, trim, spacing in zip(range(-places, 0), *moves, strict=True):
        if step > 1:
            size = x.shape[axis]
            sources = torch.full([(size - 1) * step + 1], size)
            sources[::step] = torch.arange(size)
            zeros = torch.zeros(ops.resized(x.shape, axis % x.ndim, 1))
            x = ops.gather(ops.concat([x, zeros], axis), axis, sources)
        reach = (weight.shape[axis] - 1) * spacing
        before = reach - trim
        after = out.shape[axis] + reach - x.shape[axis] - before
        x = ops.sliced(x, axis, max(-before, 0), x.shape[axis] + min(after, 0))
        paddings.append([max(before, 0), max(after, 0)])
    kernel = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1).flip(list(range(-places, 0)))
    return convolved(out, x, ops.as_node(kernel), bias, ([1], dilation, paddings), groups)


@rule("convolution")
def _convolution(out: Tensor, x: Node, weight: Operand, *rest: Any) -> Node:
    bias, stride, padding, dilation, is_transposed, extra, groups = rest
    if is_transposed:
        return _conv_transpose(out, x, weight, bias, stride, padding, extra, groups, dilation)
    return _conv(out, x, weight, bias, stride, padding, dilation, groups)


def pool(function: str, places: int) -> Any:
    def translate(out: Tensor, x: Node, kernel: Sequence[int], *rest: Any) -> Node:
        stride, padding, dilation = completed(rest[: 3 if function == "max" else 2], [], [0], [1])
        kernel, stride, dilation = (for_each(places, sizes) for sizes in (kernel, stride or kernel, dilation))
        paddings = both_sides(padding, places)
        # With ceil_mode the last stop may hang over the end.
        for axis, sides in enumerate(paddings, -places):
            covered = (out.shape[axis] - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis] + 1
            sides[1] = max(sides[1], covered - x.shape[axis] - sides[0])
        result = with_channels_last(
            "pool", out, x, (stride, dilation, paddings), function=function, kernel=[1, *kernel]
        )
        if function == "max":
            return result
        # The graph divides by the whole kernel. PyTorch's own divisor at each stop shows in its mean of ones.
        average = getattr(torch.ops.aten, f"avg_pool{places}d")
        ones = torch.ones(1, *x.shape[-places:], dtype=torch.float64)
        padded = F.pad(ones, [size for sides in reversed(paddings) for size in sides])
        factors = average(ones, kernel, *rest) / average(padded, kernel, stride)
        return result if (factors == 1).all() else mul(result, factors)

    return translate


@rule("max_pool2d_with_indices")
def _max_pool_with_indices(out: Sequence[Tensor], *args: Any) -> list[Node]:
    return [pool("max", 2)(out[0], *args), ops.unsupported(POSITION_IN_POOL, out[1].shape)]


def adaptive_pool(function: str, places: int) -> Any:
    def translate(out: Any, x: Node, _: Any) -> Any:
        shape = (out if function == "mean" else out[0]).shape
        for axis in range(-places, 0):
            size, stops = x.shape[axis], shape[axis]
            spans = [(at * size // stops, math.ceil((at + 1) * size / stops)) for at in range(stops)]
            if stops != size:
                x = ops.concat(
                    [ops.reduce(function, ops.sliced(x, axis, *span), axis, True) for span in spans], axis
                )
        return x if function == "mean" else (x, ops.unsupported(POSITION_IN_POOL, shape))

    return translate


def upsample(name: str) -> Any:
    """It is linear, so its matrix is what it makes of the identity."""
    operation = getattr(torch.ops.aten, name)
    return lambda out, x, *rest: ops.matmul(x, operation(torch.eye(x.shape[-1])[None], *rest)[0])


RULES.update({name: upsample(name) for name in ("upsample_nearest1d", "upsample_linear1d")})
RULES.update({f"adaptive_avg_pool{places}d": adaptive_pool("mean", places) for places in (1, 2)})
RULES.update({f"adaptive_max_pool{places}d": adaptive_pool("max", places) for places in (1, 2)})
RULES.update({f"avg_pool{places}d": pool("mean", places) for places in (1, 2)})
RULES.update({f"max_pool{places}d": pool("max", places) for places in (1, 2)})
