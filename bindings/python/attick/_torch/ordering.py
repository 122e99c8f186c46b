"""Translations of operations that order numbers, or that pick and place by positions which the input decides.

The graph has no moving addresses, so each of these compares every candidate with every place. That costs
the square of an axis, and suits the few experts, classes or levels for which they are used.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import ops
from .ops import Node, Operand, Unsupported, binary
from .rules import RULES, add, picked, rule

LONGEST_ORDERED = 128


def require_few(count: int) -> None:
    if count > LONGEST_ORDERED:
        raise Unsupported(
            f"orders or picks among {count} numbers, and up to {LONGEST_ORDERED} are supported. "
            "In a stream they must be the columns of a tick, or a few ticks taken by unfold"
        )


def column(x: Operand) -> Node:
    """`[..., n]` as `[..., n, 1]`."""
    x = ops.as_node(x)
    return ops.reshape(x, (*x.shape, 1))


def row(x: Operand) -> Node:
    """`[..., n]` as `[..., 1, n]`."""
    x = ops.as_node(x)
    return ops.reshape(x, (*x.shape[:-1], 1, x.shape[-1]))


def last(x: Node, dim: int | None) -> Node:
    """`x` with `dim` as its last axis, or flattened if there is none."""
    return ops.reshape(x, [torch.Size(x.shape).numel()]) if dim is None else ops.transpose(x, dim, -1)


def restored(x: Node, dim: int | None, out: Tensor) -> Node:
    return ops.reshape(x if dim is None else ops.transpose(x, dim, -1), out.shape)


def ranked(out: Any, x: Node, dim: int | None, ranks: Sequence[int], descending: bool = False) -> Any:
    """The numbers at some places of the sorted order, and their indices. Equal ones keep their order."""
    x = last(x, dim)
    count = x.shape[-1]
    require_few(count)
    sides = (column(x), row(x)) if descending else (row(x), column(x))
    is_earlier = torch.ones(count, count).tril(-1)
    goes_before = ops.where(is_earlier, binary("less_equal", *sides), binary("less", *sides))
    is_chosen = binary("equal", row(ops.reduce("sum", goes_before, -1)), torch.tensor(ranks)[:, None])
    values, indices = (
        ops.reduce("sum", ops.where(is_chosen, each, 0), -1) for each in (row(x), torch.arange(count))
    )
    # NaN has no rank. PyTorch counts it as the largest, and here it spoils the whole row.
    peak = ops.reduce("max", x, -1, True)
    values = ops.where(binary("equal", peak, peak), values, peak)
    if isinstance(out, Tensor):
        return restored(values, dim, out)
    return [restored(values, dim, out[0]), restored(indices, dim, out[1])]


@rule("topk")
def _topk(out: Any, x: Node, k: int, dim: int = -1, largest: bool = True, *_: Any) -> Any:
    return ranked(out, x, dim, range(k), largest)


@rule("sort")
def _sort(out: Any, x: Node, dim: int = -1, descending: bool = False, **_: Any) -> Any:
    return ranked(out, x, dim, range(x.shape[dim]), descending)


@rule("kthvalue")
def _kthvalue(out: Any, x: Node, k: int, dim: int = -1, *_: Any) -> Any:
    return ranked(out, x, dim, [k - 1])


@rule("median")
def _median(out: Any, x: Node, dim: int | None = None, *_: Any) -> Any:
    """Of two middle numbers PyTorch takes the lower."""
    return ranked(out, x, dim, [(last(x, dim).shape[-1] - 1) // 2])


def _position(function: str) -> Callable[..., Any]:
    def translate(out: Tensor, x: Node, dim: int | None = None, *_: Any) -> Node:
        """The first of equal extremes, or the first NaN."""
        x = last(x, dim)
        count = x.shape[-1]
        is_extreme = binary("equal", x, ops.reduce(function, x, -1, True))
        is_passed_over = binary("less", is_extreme, binary("equal", x, x))
        places = ops.where(is_passed_over, count, torch.arange(count))
        return restored(ops.reduce("min", places, -1, True), dim, out)

    return translate


def _extreme(function: str) -> Callable[..., Any]:
    def translate(out: Any, x: Node, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, Node | Tensor):
            return binary(function, x, dim)
        result = ops.reduce(function, x, dim, keepdim)
        return result if isinstance(out, Tensor) else (result, _position(function)(out[1], x, dim))

    return translate


def trimmed(x: Operand, shape: Sequence[int], spared: int | None = None) -> Node:
    """`gather` and `scatter` read only as much of an operand as their indices cover."""
    x = ops.as_node(x)
    for axis, size in enumerate(shape):
        x = x if axis == spared else ops.sliced(x, axis, 0, size)
    return x


@rule("gather")
def _gather(out: Tensor, x: Operand, dim: int, index: Operand, **_: Any) -> Node:
    if not isinstance(index, Node):
        return picked(torch.gather, x, dim, index)
    x = last(trimmed(x, index.shape, dim % index.ndim), dim)
    require_few(x.shape[-1])
    is_chosen = binary("equal", column(last(index, dim)), torch.arange(x.shape[-1]))
    return restored(ops.reduce("sum", ops.where(is_chosen, row(x), 0), -1), dim, out)


def _scatter(adds: bool) -> Callable[..., Any]:
    def translate(out: Tensor, x: Operand, dim: int, index: Operand, new: Operand, **options: Any) -> Node:
        x, index = ops.as_node(x), ops.as_node(index)
        if options or ops.resized(index.shape, dim % x.ndim) != ops.resized(x.shape, dim % x.ndim):
            raise Unsupported("reduces, or leaves rows out. Give it an index for every row, and no reduce=")
        require_few(index.shape[dim])
        new = ops.expand(new, index.shape) if isinstance(new, int | float) else trimmed(new, index.shape)
        x, index, new = (last(each, dim) for each in (x, index, new))
        for at in range(index.shape[-1]):
            is_here = binary("equal", ops.sliced(index, -1, at, at + 1), torch.arange(x.shape[-1]))
            written = ops.sliced(new, -1, at, at + 1)
            x = ops.where(is_here, add(x, written) if adds else written, x)
        return restored(x, dim, out)

    return translate


RULES |= {
    "argmax": _position("max"),
    "argmin": _position("min"),
    "scatter": _scatter(adds=False),
    "scatter_add": _scatter(adds=True),
    **dict.fromkeys(["max", "amax"], _extreme("max")),
    **dict.fromkeys(["min", "amin"], _extreme("min")),
}
