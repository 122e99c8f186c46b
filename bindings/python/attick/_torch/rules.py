"""Translations of ATen's layout and arithmetic. Operations without one are decomposed by PyTorch.

A rule takes the real result, for its shape and dtype, and then the operation's own arguments.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from . import ops
from .ops import Node, Operand, Unsupported, binary, unary

RULES: dict[str, Callable[..., Any]] = {}
ALL_TICKS = "takes in all ticks, later ones too. For a moving statistic, pad the start of time and use unfold"
WRAPS = (
    "wraps one end of time round to the other, which a stream cannot do even if those ticks are masked "
    "afterwards. For a lag of k ticks, pad the start of time by k and drop the last k"
)
SWALLOWING = 1e9
"""The common fill of a mask. Adding less than 32 to it changes nothing in float32."""
UNARY = ["abs", "sqrt", "rsqrt", "exp", "log", "log1p", "log2", "log10", "sin", "cos", "atan", "asinh"]
UNARY += ["tanh", "erf", "sigmoid", "relu", "silu"]


def rule(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def completed(given: Sequence[Any], *defaults: Any) -> list[Any]:
    """ATen leaves out trailing arguments that have their default values."""
    return [*given, *defaults[len(given) :]]


def mul(a: Operand, b: Operand) -> Node:
    return binary("mul", a, b)


def add(a: Operand, b: Operand | None) -> Node:
    return ops.as_node(a) if b is None else binary("add", a, b)


@rule("view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze")
def _reshape(out: Tensor, x: Node, *_: Any) -> Node:
    return ops.reshape(x, out.shape)


@rule("dropout", "feature_dropout", "alpha_dropout")
def _dropout(out: Tensor, x: Node, p: float, train: bool) -> Node:
    if train and p > 0:
        raise Unsupported("is random even in eval mode. Pass training=self.training")
    return x


@rule("select")
def _select(out: Tensor, x: Node, dim: int, index: int) -> Node:
    index %= x.shape[dim]
    return ops.reshape(ops.sliced(x, dim, index, index + 1), out.shape)


@rule("split", "split_with_sizes", "unsafe_split", "chunk", "tensor_split")
def _split(out: Sequence[Tensor], x: Node, _: Any, dim: int = 0) -> list[Node]:
    ends = itertools.accumulate((part.shape[dim] for part in out), initial=0)
    return [ops.sliced(x, dim, start, end) for start, end in itertools.pairwise(ends)]


@rule("stack")
def _stack(out: Tensor, parts: Sequence[Operand], dim: int = 0) -> Node:
    return ops.concat([ops.reshape(part, ops.resized(out.shape, dim % out.ndim, 1)) for part in parts], dim)


@rule("index")
def _index(out: Tensor, x: Node | Tensor, indices: Sequence[Any]) -> Node:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    axis, index = given[0]
    if len(given) > 1 or (isinstance(index, Tensor) and index.dtype == torch.bool and index.ndim > 1):
        return picked(torch.ops.aten.index, x, indices)
    if isinstance(index, Tensor) and index.dtype == torch.bool:
        index = index.nonzero()[:, 0]
    if isinstance(index, Node) and not is_input_column(index.untruncated or index):
        index = ops.where(binary("less", index, 0), add(index, x.shape[axis]), index)
    return ops.gather(x, axis, index)


def is_input_column(x: Node) -> bool:
    """As an index, such a column is a category: a row in which it is negative or too large is refused."""
    while x.op["op"] in ops.LAYOUTS:
        x = x.inputs[0]
    return x.op["op"] == "input"


def numbered(x: Operand) -> Tensor:
    shape = torch.Size(ops.as_node(x).shape)
    return torch.arange(shape.numel()).view(shape)


def picked(operation: Callable[..., Tensor], x: Operand, *arguments: Any) -> Node:
    """An operation that only picks elements is what it makes of their numbers."""
    if any(isinstance(each, Node) for each in tree_leaves(arguments)):
        raise Unsupported(ops.MOVING_POSITIONS)
    ops.require_window("picks single elements. Index one axis at a time")
    numbers = numbered(x)
    return ops.gather(ops.reshape(x, [numbers.numel()]), 0, operation(numbers, *arguments))


@rule("index_put")
def _index_put(out: Tensor, x: Operand, indices: Sequence[Any], new: Operand, adds: bool = False) -> Node:
    x, new, mask = ops.as_node(x), ops.as_node(new), indices[-1]
    by_mask = getattr(mask, "is_boolean", False) or getattr(mask, "dtype", None) == torch.bool
    if by_mask and all(each is None for each in indices[:-1]) and set(new.shape) <= {1} and not adds:
        mask = ops.reshape(mask, (*mask.shape, *[1] * x.ndim)[: x.ndim - len(indices) + 1])
        return ops.where(mask, ops.reshape(new, ()), x)
    if adds or any(isinstance(each, Node) for each in indices):
        raise Unsupported("accumulates, or writes to places that depend on the input. Use torch.where")
    ops.require_window("writes to single elements. Assign to slices")
    old, fresh = numbered(x), numbered(new)
    both = ops.concat([ops.reshape(x, [old.numel()]), ops.reshape(new, [fresh.numel()])], 0)
    return ops.gather(both, 0, torch.ops.aten.index_put(old, indices, fresh + old.numel()))


@rule("one_hot")
def _one_hot(out: Tensor, indices: Node, classes: int = -1) -> Node:
    if classes < 0:
        raise Unsupported("takes its width from the input. Pass num_classes")
    return ops.gather(torch.eye(classes), 0, indices)


@rule("repeat_interleave")
def _repeat_interleave(out: Tensor, x: Node, repeats: int | Tensor, dim: int | None = None, **_: Any) -> Node:
    if dim is None or isinstance(repeats, Node):
        raise Unsupported("needs a dim, and repeats that do not depend on the input")
    return ops.gather(x, dim, torch.arange(x.shape[dim]).repeat_interleave(repeats))


@rule("flip")
def _flip(out: Tensor, x: Node, dims: Sequence[int]) -> Node:
    for dim in dims:
        x = ops.gather(x, dim, torch.arange(x.shape[dim]).flip(0))
    return x


@rule("roll")
def _roll(out: Tensor, x: Node, shifts: Sequence[int], dims: Sequence[int] = ()) -> Node:
    if not dims:
        raise Unsupported("rolls the flattened tensor. Pass dims")
    for shift, dim in zip(shifts, dims, strict=True):
        x = ops.gather(x, dim, torch.arange(x.shape[dim]) - shift)
        x.refusal = WRAPS
    return x


@rule("unfold")
def _unfold(out: Tensor, x: Node, dim: int, size: int, step: int) -> Node:
    dim %= x.ndim
    windows = ops.gather(x, dim, torch.arange(x.shape[dim]).unfold(0, size, step))
    return ops.permute(windows, [axis for axis in range(out.ndim) if axis != dim + 1] + [dim + 1])


@rule("pad")
def _pad(out: Tensor, x: Node, pad: Sequence[int], mode: str = "constant", fill: float | None = None) -> Node:
    for axis, before, after in zip(range(x.ndim - 1, -1, -1), pad[::2], pad[1::2], strict=False):
        if mode != "constant":
            places = torch.arange(x.shape[axis], dtype=torch.float64)[None]
            places = torch.nn.functional.pad(places, (before, after), mode)[0].long()
            x = ops.gather(x, axis, places) if before or after else x
            continue
        x = ops.sliced(x, axis, max(-before, 0), x.shape[axis] + min(after, 0))
        edges = [
            torch.full(ops.resized(x.shape, axis, max(size, 0)), fill or 0.0) for size in (before, after)
        ]
        x = ops.concat([edges[0], x, edges[1]], axis)
    return x


def _shifted(function: str, out: Tensor, x: Operand, by: Operand) -> Node:
    """In float32 a huge term replaces a score. That shows where a mask hides a whole row with one."""
    if ops.is_window.get() and out.dtype != torch.float64 and isinstance(by, Tensor) and by.ndim > 1:
        is_huge = by.isfinite() & (by.abs() >= SWALLOWING)
        if is_huge.all(-1).any() and len(fills := by[is_huge].unique()) == 1:
            rest = by.masked_fill(is_huge, 0)
            fill = fills.item() if function == "add" else -fills.item()
            return ops.where(is_huge, fill, binary(function, x, rest) if rest.any() else x)
    return binary(function, x, by)


@rule("pow")
def _pow(out: Tensor, x: Operand, power: Operand) -> Node:
    if isinstance(power, int | float):
        if power in (2, 3):
            return mul(x, x) if power == 2 else mul(mul(x, x), x)
        if abs(power) == 0.5:
            return unary("sqrt" if power > 0 else "rsqrt", x)
    return binary("pow", x, power)


@rule("clamp", "clamp_min")
def _clamp(out: Tensor, x: Node, low: Operand | None = None, high: Operand | None = None) -> Node:
    x = x if low is None else binary("max", x, low)
    return x if high is None else binary("min", x, high)


@rule("elu")
def _elu(out: Tensor, x: Node, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Node:
    if alpha == input_scale == 1:
        return mul(unary("elu", x), scale)
    below = mul(unary("elu", mul(binary("min", x, 0), input_scale)), alpha)
    return mul(add(unary("relu", x), below), scale)


@rule("softplus")
def _softplus(out: Tensor, x: Node, beta: float = 1, threshold: float = 20) -> Node:
    smooth = binary("div", unary("softplus", mul(x, beta)), beta)
    # From PyTorch's default threshold on, the two sides differ by less than float32 can show.
    return smooth if threshold >= 20 else ops.where(binary("less", threshold, mul(x, beta)), x, smooth)


def _centered(x: Node, dims: Sequence[int]) -> Node:
    """`x - mean(x)` from distances to the first element, which keep the digits of prices and sum to zero
    on a constant row."""
    first = x
    for dim in sorted(dim % x.ndim for dim in dims):
        if first.shape[dim] > 1:
            first = ops.sliced(first, dim, 0, 1)
            first.refusal = ALL_TICKS
    distances = binary("sub", x, first)
    return binary("sub", distances, ops.reduce("mean", distances, dims, True))


def _axes_of_mean(mean: Operand, x: Operand) -> list[int]:
    """The axes over which `mean` is the mean of `x`, kept or broadcast back into place. Else none."""
    if not (isinstance(mean, Node) and isinstance(x, Node)):
        return []
    shape = (1,) * (x.ndim - mean.ndim) + mean.shape
    while mean.op["op"] == "reshape":
        mean = mean.inputs[0]
    is_in_place = mean.shape == shape
    axes = []
    while mean.op["op"] == "reduce" and mean.op["function"] == "mean":
        axes.append(mean.op["axis"])
        mean = mean.inputs[0]
    return axes if is_in_place and ops.is_same(mean, x) else []


@rule("sub")
def _sub(out: Tensor, a: Operand, b: Operand, alpha: float = 1) -> Node:
    if alpha == 1 and (axes := _axes_of_mean(b, a)):
        ops.origin.set(ops.as_node(b).origin)
        return _centered(ops.as_node(a), axes)
    return _shifted("sub", out, a, b if alpha == 1 else mul(b, alpha))


@rule("var")
def _var(out: Tensor, x: Node, *args: Any, correction: float | None = None, keepdim: bool = False) -> Node:
    if args and isinstance(args[0], bool):
        args = (None, *args)
    dims, unbiased, keepdim = completed(args, None, True, keepdim)
    centered = _centered(x, [dims] if isinstance(dims, int) else dims or range(x.ndim))
    variance = ops.reduce("mean", mul(centered, centered), dims, keepdim)
    count, lost = torch.Size(x.shape).numel() // out.numel(), unbiased if correction is None else correction
    return mul(variance, count / (count - lost)) if lost else variance


@rule("cumsum")
def _cumsum(out: Tensor, x: Node, dim: int, **_: Any) -> Node:
    ones = torch.ones(x.shape[dim], x.shape[dim]).triu()
    return ops.transpose(ops.matmul(ops.transpose(x, dim, -1), ones), dim, -1)


def _triangle(operation: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda out, x, *offset: ops.where(operation(torch.ones(x.shape[-2:]), *offset), x, 0)


@rule("nan_to_num")
def _nan_to_num(out: Tensor, x: Node, nan: float, high: float, low: float) -> Node:
    largest = torch.finfo(torch.float32).max
    x = ops.where(binary("equal", x, torch.inf), min(high, largest), x)
    x = ops.where(binary("equal", x, -torch.inf), max(low, -largest), x)
    return ops.where(binary("equal", x, x), x, nan)


@rule("logit")
def _logit(out: Tensor, x: Node, margin: float | None = None) -> Node:
    if margin is not None:
        x = _clamp(out, x, margin, 1 - torch.tensor(margin, dtype=out.dtype))
    return unary("log", binary("div", x, binary("sub", 1, x)))


@rule("lerp")
def _lerp(out: Tensor, start: Operand, end: Operand, weight: Operand) -> Node:
    """From the nearer end, so that weights of 0 and 1 give the ends exactly."""
    way = binary("sub", end, start)
    from_start = add(start, mul(way, weight))
    from_end = add(end, mul(way, binary("sub", weight, 1) if isinstance(weight, Node) else weight - 1))
    if isinstance(weight, int | float):
        return from_start if abs(weight) < 0.5 else from_end
    return ops.where(binary("less", unary("abs", weight), 0.5), from_start, from_end)


@rule("prod")
def _prod(out: Tensor, x: Node, dim: int | None = None, *_: Any, **__: Any) -> Node:
    """Multiplies one half by the other until one number is left."""
    if dim is None:
        x, dim = ops.reshape(x, [math.prod(x.shape)]), 0
    while (half := x.shape[dim] // 2) > 0:
        pairs = mul(ops.sliced(x, dim, 0, half), ops.sliced(x, dim, half, 2 * half))
        x = ops.concat([pairs, ops.sliced(x, dim, 2 * half)], dim)
    return ops.reshape(x, out.shape)


def _with_mean(spread: Callable[..., Node]) -> Callable[..., Any]:
    def translate(out: Sequence[Tensor], x: Node, *args: Any, **options: Any) -> list[Node]:
        dims = args[0] if args and not isinstance(args[0], bool) else None
        return [spread(out[0], x, *args, **options), ops.reshape(ops.reduce("mean", x, dims), out[1].shape)]

    return translate


for name in UNARY:
    RULES[name] = lambda out, x, name=name: unary(name, x)
for name in ["clone", "contiguous", "detach", "alias"]:
    RULES[name] = lambda out, x, **_: x
RULES |= {
    "permute": lambda out, x, dims: ops.permute(x, dims),
    "transpose": lambda out, x, first, second: ops.transpose(x, first, second),
    "t": lambda out, x: ops.permute(x, range(x.ndim)[::-1]),
    "slice": lambda out, x, dim=0, *bounds: ops.sliced(x, dim, *bounds),
    "unbind": lambda out, x, dim=0: [_select(part, x, dim, index) for index, part in enumerate(out)],
    "cat": lambda out, parts, dim=0: ops.concat(parts, dim),
    "expand": lambda out, x, *_, **__: ops.expand(x, out.shape),
    "repeat": lambda out, x, _: ops.expand(x, out.shape),
    "zero": lambda out, _: ops.as_node(out),
    "index_select": lambda out, x, dim, index: ops.reshape(ops.gather(x, dim, index), out.shape),
    "embedding": lambda out, table, indices, *_: ops.gather(table, 0, indices),
    "add": lambda out, a, b, alpha=1: _shifted("add", out, a, b) if alpha == 1 else add(a, mul(b, alpha)),
    "rsub": lambda out, a, b, alpha=1: binary("sub", b, mul(a, alpha)),
    "mul": lambda out, a, b: mul(a, b),
    "addcmul": lambda out, x, a, b, value=1: add(x, mul(mul(a, value), b)),
    "constant_pad_nd": lambda out, x, pad, fill=0: _pad(out, x, pad, "constant", fill),
    "neg": lambda out, x: mul(x, -1),
    "reciprocal": lambda out, x: binary("div", 1, x),
    "expm1": lambda out, x: mul(unary("tanh", mul(x, 0.5)), add(unary("exp", x), 1)),
    "maximum": lambda out, a, b: binary("max", a, b),
    "minimum": lambda out, a, b: binary("min", a, b),
    "lt": lambda out, a, b: binary("less", a, b),
    "le": lambda out, a, b: binary("less_equal", a, b),
    "gt": lambda out, a, b: binary("less", b, a),
    "ge": lambda out, a, b: binary("less_equal", b, a),
    "eq": lambda out, a, b: binary("equal", a, b),
    "ne": lambda out, a, b: binary("equal", binary("equal", a, b), 0),
    "where": lambda out, condition, a, b: ops.where(condition, a, b),
    "masked_fill": lambda out, x, mask, fill: ops.where(mask, fill, x),
    "clamp_max": lambda out, x, high: binary("min", x, high),
    "hardtanh": lambda out, x, low=-1, high=1: _clamp(out, x, low, high),
    "leaky_relu": lambda out, x, slope=0.01: unary({"leaky_relu": slope}, x),
    "_prelu_kernel": lambda out, x, slope: add(unary("relu", x), mul(binary("min", x, 0), slope)),
    "gelu": lambda out, x, approximate="none": unary("gelu_tanh" if approximate == "tanh" else "gelu", x),
    "mish": lambda out, x: mul(x, unary("tanh", unary("softplus", x))),
    "log_sigmoid": lambda out, x: mul(unary("softplus", mul(x, -1)), -1),
    "glu": lambda out, x, dim=-1: mul(
        ops.sliced(x, dim, 0, out.shape[dim]), unary("sigmoid", ops.sliced(x, dim, out.shape[dim]))
    ),
    "sum": lambda out, x, dims=None, keepdim=False, **_: ops.reduce("sum", x, dims, keepdim),
    "mean": lambda out, x, dims=None, keepdim=False, **_: ops.reduce("mean", x, dims, keepdim),
    "std": lambda *args, **kwargs: unary("sqrt", _var(*args, **kwargs)),
    "var_mean": _with_mean(_var),
    "std_mean": _with_mean(lambda *args, **kwargs: RULES["std"](*args, **kwargs)),
    "tril": _triangle(torch.tril),
    "triu": _triangle(torch.triu),
    "diagonal": lambda out, *args: picked(torch.diagonal, *args),
    "isnan": lambda out, x: binary("equal", binary("equal", x, x), 0),
    "hardsigmoid": lambda out, x: _clamp(out, add(mul(x, 1 / 6), 0.5), 0, 1),
    "hardswish": lambda out, x: mul(x, RULES["hardsigmoid"](out, x)),
}
