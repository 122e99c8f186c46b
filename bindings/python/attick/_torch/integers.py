"""Keeps integer arithmetic from giving a wrong number in float32, which holds whole numbers only up to 2^24.

The rule is that an integer below 2^24 is exact, and a larger one is as near as any float32 result. So a
notional of price times size may be large, if it only goes on as a real number. A step that needs the digits
which were lost, such as a remainder, gives NaN instead. A step that can be shown not to gets no guard.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from . import ops
from .discrete import MAY_OVERFLOW, NARROW_INTEGERS
from .ops import Node, Operand, binary, unary
from .reach import COMPARISONS
from .rounding import CASTS
from .rounding import LARGEST_EXACT_INTEGER as EXACT

NEEDING_ALL_DIGITS = {"remainder", "fmod", "argmax", "argmin", "bucketize", "searchsorted"}
SUMS = {"sum", "cumsum", "matmul", "mm", "bmm"}
MOST_CANCELLED = 64
"""A sum that is this much smaller than its rounded terms is still good to 1e-5."""
NEAREST_COMPARED = 2**-18
"""Of their size. Rounded integers that are nearer than this may be in either order."""
DEEPEST = 16
"""How many steps back a range is followed."""
ANY = (-math.inf, math.inf)

Range = tuple[float, float]


def is_integer(x: Any) -> bool:
    if isinstance(x, Tensor):
        return not (x.is_floating_point() or x.is_complex() or x.dtype == torch.bool)
    return x.is_integer if isinstance(x, Node) else isinstance(x, int)


def range_of(x: Node, known: dict[Node, Range], depth: int = DEEPEST) -> Range:
    """The lowest and highest that `x` can be, whatever the input."""
    if x not in known:
        low, high = ANY if depth == 0 else derived_range(x, lambda each: range_of(each, known, depth - 1))
        known[x] = (low, high) if low <= high else ANY
    return known[x]


def derived_range(x: Node, of: Callable[[Node], Range]) -> Range:
    if x.data is not None:
        return (x.data.min().item(), x.data.max().item()) if x.data.numel() else ANY
    if x.untruncated:
        low, high = of(x.untruncated)
        return min(low, 0), max(high, 0)
    kind = x.op["op"]
    function = x.op.get("function")
    if function in (*ops.COMPARING, "sign", "tanh", "sigmoid") or kind == "softmax":
        return -1, 1
    if kind in ops.LAYOUTS or kind == "reduce" and function != "sum" or function in ("floor", "round"):
        low, high = of(x.inputs[0])
        return (low - 1, high + 1) if kind == "unary" else (low, high)
    if kind == "reduce":
        low, high = of(x.inputs[0])
        count = x.inputs[0].shape[x.op["axis"]]
        return low * count, high * count
    if kind in ("concat", "where"):
        lows, highs = zip(*map(of, x.inputs[kind == "where" :]), strict=True)
        return min(lows), max(highs)
    if function == "abs":
        return 0, max(map(abs, of(x.inputs[0])))
    return combined_range(str(function), *map(of, x.inputs)) if kind == "binary" else ANY


def combined_range(function: str, a: Range, b: Range) -> Range:
    match function:
        case "add":
            return a[0] + b[0], a[1] + b[1]
        case "sub":
            return a[0] - b[1], a[1] - b[0]
        case "min":
            return min(a[0], b[0]), min(a[1], b[1])
        case "max":
            return max(a[0], b[0]), max(a[1], b[1])
        case "mul":
            size = max(map(abs, a)) * max(map(abs, b))
            return -size, size
        case "fmod":
            size = max(map(abs, b))
            return -size, size
    return ANY


def largest(x: Operand) -> float:
    return max(map(abs, range_of(ops.as_node(x), {})))


def may_be_rounded(x: Operand) -> bool:
    """A cast of a float32 is exact at any size, and so is an input."""
    x = ops.as_node(x)
    while x.op["op"] in ops.LAYOUTS and not x.untruncated:
        x = x.inputs[0]
    if x.op["op"] == "concat":
        return any(map(may_be_rounded, x.inputs))
    return not x.untruncated and x.op["op"] != "input" and largest(x) >= EXACT


def size(x: Operand) -> Node:
    return unary("abs", x)


def is_below(x: Operand, limit: float) -> Node:
    return binary("less", size(x), limit)


def either(*truths: Node) -> Node:
    return reduce(lambda a, b: binary("max", a, b), truths)


def below(x: Node, limit: float) -> Node:
    return ops.guarded(x, is_below(x, limit)) if largest(x) >= limit else x


def exactly(name: str, rule: Callable[..., Any], out: Any, args: Any, kwargs: Any) -> Any:
    """`rule(out, *args, **kwargs)`, with NaN wherever float32 could give a wrong result on integers."""
    operands = [x for x in args[: 1 if name in ("sum", "cumsum") else 2] if isinstance(x, Operand | int)]
    if not isinstance(out, Tensor) or not any(isinstance(x, Node) and x.is_integer for x in operands):
        return rule(out, *args, **kwargs)
    if name in NEEDING_ALL_DIGITS and not out.is_floating_point():
        args = [below(ops.as_node(x), EXACT) if is_tensor(x) and may_be_rounded(x) else x for x in args]
    result = rule(out, *args, **kwargs)
    if name in COMPARISONS and all(map(is_integer, operands)):
        return compared(result, *operands)
    if not is_integer(out):
        return result
    if name in ("floor_divide", "div"):
        return divided(result, *operands)
    if name in ("add", "sub", "rsub") and (any(map(may_be_rounded, operands)) or kwargs.get("alpha", 1) != 1):
        second = binary("mul", size(operands[1]), abs(kwargs.get("alpha", 1)))
        result = summed(result, binary("add", size(operands[0]), second))
    elif name in SUMS:
        result = summed(result, rule(out, *map(size, operands), *args[len(operands) :], **kwargs))
    return unwrapped(name, out.dtype, operands, result)


def is_tensor(x: Any) -> bool:
    return isinstance(x, Node | Tensor)


def compared(result: Node, a: Operand, b: Operand) -> Node:
    if min(largest(a), largest(b)) < EXACT / 2 or not (may_be_rounded(a) or may_be_rounded(b)):
        return result
    is_apart = binary("less", binary("mul", size(a), NEAREST_COMPARED), size(binary("sub", a, b)))
    return ops.guarded(result, either(is_below(a, EXACT), is_apart))


def divided(quotient: Node, a: Operand, b: Operand) -> Node:
    if largest(a) < EXACT:
        return quotient
    is_right = [is_below(a, EXACT), binary("less", EXACT, size(quotient))]
    if not (may_be_rounded(a) or may_be_rounded(b)):
        is_right.append(is_below(quotient, EXACT / 4))  # Its two roundings come to less than a half.
    return ops.guarded(quotient, either(*is_right))


def summed(total: Node, sizes: Node) -> Node:
    """`sizes` is the same sum of the terms' sizes."""
    if largest(sizes) < EXACT:
        return total
    least = binary("max", binary("mul", sizes, 1 / MOST_CANCELLED), EXACT)
    return ops.guarded(total, either(binary("less", sizes, EXACT), binary("less_equal", least, size(total))))


def unwrapped(name: str, dtype: torch.dtype, operands: list[Any], result: Node) -> Node:
    """PyTorch wraps a result that leaves its dtype. The graph does so only for narrow ones, and exactly."""
    if name not in MAY_OVERFLOW | {"prod"}:
        return result
    if dtype in NARROW_INTEGERS:
        return below(result, EXACT / 2)
    if name in CASTS and not may_be_rounded(result):
        return result  # A guard would hide from the plan that an input column is a category.
    is_scaled = name == "mul" and min(map(largest, operands)) < EXACT
    if dtype == torch.int64 and (is_scaled or name not in ("mul", "pow", "prod")):
        return result  # No price or size is within 2^24 of the end of int64.
    return below(result, torch.iinfo(dtype).max + 1.0)
