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

from . import values as v
from .values import Operand, Unsupported, Value, binary, unary

RULES: dict[str, Callable[..., Any]] = {}
UNARY = ["abs", "sign", "floor", "sqrt", "rsqrt", "exp", "log", "log1p", "sin", "cos", "tanh", "erf"]
UNARY += ["sigmoid", "relu", "silu"]
COMPLEX = {"mul", "view_as_real"}
"""The rules that take complex values, which a trace holds as a last axis of two."""
POSITION_OF_EXTREME = "gives the position of an extreme, which is not supported"


def rule(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def completed(given: Sequence[Any], *defaults: Any) -> list[Any]:
    """ATen leaves out trailing arguments that have their default values."""
    return [*given, *defaults[len(given) :]]


def mul(a: Operand, b: Operand) -> Value:
    return binary("mul", a, b)


def add(a: Operand, b: Operand | None) -> Value:
    return v.value(a) if b is None else binary("add", a, b)


def truncated(x: Value) -> Value:
    whole = mul(unary("sign", x), unary("floor", unary("abs", x)))
    whole.untruncated = x
    return whole


@rule("view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze")
def _reshape(out: Tensor, x: Value, *_: Any) -> Value:
    return v.reshape(x, out.shape)


@rule("to", "_to_copy", "type_as")
def _cast(out: Tensor, x: Value, *_: Any, **__: Any) -> Value:
    if out.dtype == torch.bool:
        return binary("less", 0, unary("abs", x))
    return x if out.is_floating_point() else truncated(x.untruncated or x)


@rule("dropout", "feature_dropout", "alpha_dropout")
def _dropout(out: Tensor, x: Value, p: float, train: bool) -> Value:
    if train and p > 0:
        raise Unsupported("is random even in eval mode. Pass training=self.training")
    return x


@rule("select")
def _select(out: Tensor, x: Value, dim: int, index: int) -> Value:
    index %= x.shape[dim]
    return v.reshape(v.sliced(x, dim, index, index + 1), out.shape)


@rule("split", "split_with_sizes", "unsafe_split", "chunk", "tensor_split")
def _split(out: Sequence[Tensor], x: Value, _: Any, dim: int = 0) -> list[Value]:
    ends = itertools.accumulate((part.shape[dim] for part in out), initial=0)
    return [v.sliced(x, dim, start, end) for start, end in itertools.pairwise(ends)]


@rule("stack")
def _stack(out: Tensor, parts: Sequence[Operand], dim: int = 0) -> Value:
    return v.concat([v.reshape(part, v.resized(out.shape, dim % out.ndim, 1)) for part in parts], dim)


@rule("index")
def _index(out: Tensor, x: Operand, indices: Sequence[Any]) -> Value:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    axis, index = given[0]
    if len(given) > 1 or (isinstance(index, Tensor) and index.dtype == torch.bool and index.ndim > 1):
        return picked(torch.ops.aten.index, x, indices)
    if isinstance(index, Tensor) and index.dtype == torch.bool:
        index = index.nonzero()[:, 0]
    return v.gather(x, axis, index)


def numbered(x: Operand) -> Tensor:
    shape = torch.Size(v.value(x).shape)
    return torch.arange(shape.numel()).view(shape)


def picked(operation: Callable[..., Tensor], x: Operand, *arguments: Any) -> Value:
    """An operation that only picks elements is what it makes of their numbers."""
    if any(isinstance(each, Value) for each in tree_leaves(arguments)):
        raise Unsupported(v.MOVING_POSITIONS)
    v.require_window("picks single elements. Index one axis at a time")
    numbers = numbered(x)
    return v.gather(v.reshape(x, [numbers.numel()]), 0, operation(numbers, *arguments))


@rule("index_put")
def _index_put(out: Tensor, x: Operand, indices: Sequence[Any], new: Operand, adds: bool = False) -> Value:
    x, new, mask = v.value(x), v.value(new), indices[-1]
    by_mask = getattr(mask, "is_boolean", False) or getattr(mask, "dtype", None) == torch.bool
    if by_mask and all(each is None for each in indices[:-1]) and set(new.shape) <= {1} and not adds:
        mask = v.reshape(mask, (*mask.shape, *[1] * x.ndim)[: x.ndim - len(indices) + 1])
        return v.where(mask, v.reshape(new, ()), x)
    if adds or any(isinstance(each, Value) for each in indices):
        raise Unsupported("accumulates, or writes to places that depend on the input. Use torch.where")
    v.require_window("writes to single elements. Assign to slices")
    old, fresh = numbered(x), numbered(new)
    both = v.concat([v.reshape(x, [old.numel()]), v.reshape(new, [fresh.numel()])], 0)
    return v.gather(both, 0, torch.ops.aten.index_put(old, indices, fresh + old.numel()))


@rule("one_hot")
def _one_hot(out: Tensor, indices: Value, classes: int = -1) -> Value:
    if classes < 0:
        raise Unsupported("takes its width from the input. Pass num_classes")
    return v.gather(torch.eye(classes), 0, indices)


@rule("repeat_interleave")
def _repeat_interleave(
    out: Tensor, x: Value, repeats: int | Tensor, dim: int | None = None, **_: Any
) -> Value:
    if dim is None or isinstance(repeats, Value):
        raise Unsupported("needs a dim, and repeats that do not depend on the input")
    return v.gather(x, dim, torch.arange(x.shape[dim]).repeat_interleave(repeats))


@rule("flip")
def _flip(out: Tensor, x: Value, dims: Sequence[int]) -> Value:
    for dim in dims:
        x = v.gather(x, dim, torch.arange(x.shape[dim]).flip(0))
    return x


@rule("roll")
def _roll(out: Tensor, x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> Value:
    if not dims:
        raise Unsupported("rolls the flattened tensor. Pass dims")
    for shift, dim in zip(shifts, dims, strict=True):
        x = v.gather(x, dim, torch.arange(x.shape[dim]) - shift)
    return x


@rule("unfold")
def _unfold(out: Tensor, x: Value, dim: int, size: int, step: int) -> Value:
    dim %= x.ndim
    windows = v.gather(x, dim, torch.arange(x.shape[dim]).unfold(0, size, step))
    return v.permute(windows, [axis for axis in range(out.ndim) if axis != dim + 1] + [dim + 1])


@rule("pad")
def _pad(
    out: Tensor, x: Value, pad: Sequence[int], mode: str = "constant", fill: float | None = None
) -> Value:
    if mode != "constant" and any(pad):
        v.require_window(f'pads in mode "{mode}". A stream starts from zeros: pad with those')
    for axis, before, after in zip(range(x.ndim - 1, -1, -1), pad[::2], pad[1::2], strict=False):
        if mode != "constant":
            places = torch.arange(float(x.shape[axis]))[None]
            places = torch.nn.functional.pad(places, (before, after), mode)[0].long()
            x = v.gather(x, axis, places) if before or after else x
            continue
        x = v.sliced(x, axis, max(-before, 0), x.shape[axis] + min(after, 0))
        edges = [torch.full(v.resized(x.shape, axis, max(size, 0)), fill or 0.0) for size in (before, after)]
        x = v.concat([edges[0], x, edges[1]], axis)
    return x


@rule("mul")
def _mul(out: Tensor, a: Operand, b: Operand) -> Value:
    if not out.is_complex():
        return mul(a, b)
    x, table = (a, b) if isinstance(a, Value) else (b, a)
    if not (isinstance(x, Value) and isinstance(table, Tensor) and table.is_complex() and x.ndim > out.ndim):
        raise Unsupported("multiplies complex numbers other than by a fixed table, as RoPE does")
    real, imaginary = v.sliced(x, -1, 0, 1), v.sliced(x, -1, 1, 2)
    cos, sin = table.real[..., None], table.imag[..., None]
    parts = [binary("sub", mul(real, cos), mul(imaginary, sin)), add(mul(real, sin), mul(imaginary, cos))]
    return v.concat(parts, -1)


@rule("div")
def _div(out: Tensor, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    ratio = binary("div", a, b)
    return {None: ratio, "floor": unary("floor", ratio), "trunc": truncated(ratio)}[rounding_mode]


@rule("pow")
def _pow(out: Tensor, x: Operand, power: Operand) -> Value:
    if isinstance(power, int | float):
        if power in (2, 3):
            return mul(x, x) if power == 2 else mul(mul(x, x), x)
        if abs(power) == 0.5:
            return unary("sqrt" if power > 0 else "rsqrt", x)
    return binary("pow", x, power)


@rule("clamp", "clamp_min")
def _clamp(out: Tensor, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    x = x if low is None else binary("max", x, low)
    return x if high is None else binary("min", x, high)


@rule("elu")
def _elu(out: Tensor, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    if alpha == input_scale == 1:
        return mul(unary("elu", x), scale)
    below = mul(unary("elu", mul(binary("min", x, 0), input_scale)), alpha)
    return mul(add(unary("relu", x), below), scale)


@rule("softplus")
def _softplus(out: Tensor, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    smooth = binary("div", unary("softplus", mul(x, beta)), beta)
    # From PyTorch's default threshold on, the two sides differ by less than float32 can show.
    return smooth if threshold >= 20 else v.where(binary("less", threshold, mul(x, beta)), x, smooth)


@rule("var")
def _var(out: Tensor, x: Value, *args: Any, correction: float | None = None, keepdim: bool = False) -> Value:
    if args and isinstance(args[0], bool):
        args = (None, *args)
    dims, unbiased, keepdim = completed(args, None, True, keepdim)
    centered = binary("sub", x, v.reduce("mean", x, dims, True))
    variance = v.reduce("mean", mul(centered, centered), dims, keepdim)
    count, lost = torch.Size(x.shape).numel() // out.numel(), unbiased if correction is None else correction
    return mul(variance, count / (count - lost)) if lost else variance


@rule("cumsum")
def _cumsum(out: Tensor, x: Value, dim: int, **_: Any) -> Value:
    ones = torch.ones(x.shape[dim], x.shape[dim]).triu()
    return v.transpose(v.matmul(v.transpose(x, dim, -1), ones), dim, -1)


def _logical(function: Callable[..., Value]) -> Callable[..., Any]:
    def translate(out: Tensor, *operands: Operand) -> Value:
        if out.dtype != torch.bool:
            raise Unsupported("works on the bits of integers, which is not supported")
        return function(*(binary("less", 0, unary("abs", x)) for x in operands))

    return translate


def _quantifier(function: str) -> Callable[..., Any]:
    return lambda out, x, dims=None, keepdim=False: v.reduce(
        function, binary("less", 0, unary("abs", x)), dims, keepdim
    )


def _triangle(operation: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda out, x, *offset: v.where(operation(torch.ones(x.shape[-2:]), *offset), x, 0)


@rule("nan_to_num")
def _nan_to_num(out: Tensor, x: Value, *given: float | None) -> Value:
    largest = torch.finfo(torch.float32).max
    nan, high, low = completed(given, None, None, None)
    for infinity, fill in (torch.inf, high), (-torch.inf, low):
        x = v.where(
            binary("equal", x, infinity), math.copysign(largest, infinity) if fill is None else fill, x
        )
    return v.where(binary("equal", x, x), x, nan or 0.0)


def _with_mean(spread: Callable[..., Value]) -> Callable[..., Any]:
    def translate(out: Sequence[Tensor], x: Value, *args: Any, **options: Any) -> list[Value]:
        dims = args[0] if args and not isinstance(args[0], bool) else None
        return [spread(out[0], x, *args, **options), v.reshape(v.reduce("mean", x, dims), out[1].shape)]

    return translate


def _extreme(function: str) -> Callable[..., Any]:
    def translate(out: Any, x: Value, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, Value | Tensor):
            return binary(function, x, dim)
        result = v.reduce(function, x, dim, keepdim)
        if isinstance(out, Tensor):
            return result
        return result, v.unsupported(POSITION_OF_EXTREME, result.shape)

    return translate


for name in UNARY:
    RULES[name] = lambda out, x, name=name: unary(name, x)
for name in ["clone", "contiguous", "detach", "alias", "view_as_complex", "view_as_real"]:
    RULES[name] = lambda out, x, **_: x
RULES |= {
    "permute": lambda out, x, dims: v.permute(x, dims),
    "transpose": lambda out, x, first, second: v.transpose(x, first, second),
    "t": lambda out, x: v.permute(x, range(x.ndim)[::-1]),
    "slice": lambda out, x, dim=0, *bounds: v.sliced(x, dim, *bounds),
    "unbind": lambda out, x, dim=0: [_select(part, x, dim, index) for index, part in enumerate(out)],
    "cat": lambda out, parts, dim=0: v.concat(parts, dim),
    "expand": lambda out, x, *_, **__: v.expand(x, out.shape),
    "repeat": lambda out, x, _: v.expand(x, out.shape),
    "copy": lambda out, _, source, *__: v.expand(source, out.shape),
    "fill": lambda out, _, fill: v.expand(fill, out.shape),
    "zero": lambda out, _: v.value(out),
    "index_select": lambda out, x, dim, index: v.reshape(v.gather(x, dim, index), out.shape),
    "embedding": lambda out, table, indices, *_: v.gather(table, 0, indices),
    "add": lambda out, a, b, alpha=1: add(a, b if alpha == 1 else mul(b, alpha)),
    "sub": lambda out, a, b, alpha=1: binary("sub", a, b if alpha == 1 else mul(b, alpha)),
    "rsub": lambda out, a, b, alpha=1: binary("sub", b, mul(a, alpha)),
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
    **dict.fromkeys(["logical_not", "bitwise_not"], _logical(lambda x: binary("equal", x, 0))),
    **dict.fromkeys(["logical_and", "bitwise_and"], _logical(mul)),
    **dict.fromkeys(["logical_or", "bitwise_or"], _logical(lambda a, b: binary("max", a, b))),
    "where": lambda out, condition, a, b: v.where(condition, a, b),
    "masked_fill": lambda out, x, mask, fill: v.where(mask, fill, x),
    "clamp_max": lambda out, x, high: binary("min", x, high),
    "hardtanh": lambda out, x, low=-1, high=1: _clamp(out, x, low, high),
    "leaky_relu": lambda out, x, slope=0.01: unary({"leaky_relu": slope}, x),
    "_prelu_kernel": lambda out, x, slope: add(unary("relu", x), mul(binary("min", x, 0), slope)),
    "gelu": lambda out, x, approximate="none": unary("gelu_tanh" if approximate == "tanh" else "gelu", x),
    "mish": lambda out, x: mul(x, unary("tanh", unary("softplus", x))),
    "log_sigmoid": lambda out, x: mul(unary("softplus", mul(x, -1)), -1),
    "glu": lambda out, x, dim=-1: mul(
        v.sliced(x, dim, 0, out.shape[dim]), unary("sigmoid", v.sliced(x, dim, out.shape[dim]))
    ),
    "sum": lambda out, x, dims=None, keepdim=False, **_: v.reduce("sum", x, dims, keepdim),
    "mean": lambda out, x, dims=None, keepdim=False, **_: v.reduce("mean", x, dims, keepdim),
    "std": lambda *args, **kwargs: unary("sqrt", _var(*args, **kwargs)),
    "var_mean": _with_mean(_var),
    "std_mean": _with_mean(lambda *args, **kwargs: RULES["std"](*args, **kwargs)),
    "any": _quantifier("max"),
    "all": _quantifier("min"),
    "tril": _triangle(torch.tril),
    "triu": _triangle(torch.triu),
    "gather": lambda out, *args, **_: picked(torch.gather, *args),
    "diagonal": lambda out, *args: picked(torch.diagonal, *args),
    "isnan": lambda out, x: binary("equal", binary("equal", x, x), 0),
    "hardsigmoid": lambda out, x: _clamp(out, add(mul(x, 1 / 6), 0.5), 0, 1),
    "hardswish": lambda out, x: mul(x, RULES["hardsigmoid"](out, x)),
    **dict.fromkeys(["max", "amax"], _extreme("max")),
    **dict.fromkeys(["min", "amin"], _extreme("min")),
}
