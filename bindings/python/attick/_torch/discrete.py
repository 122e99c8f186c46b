"""Translations of operations with jumps: casts, rounding, remainders, integers and truth values."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import ops
from .ops import Node, Operand, Unsupported, binary, unary
from .rules import RULES, add, mul, rule

NARROW_INTEGERS = (torch.uint8, torch.int8, torch.int16)
MAY_OVERFLOW = {
    "to",
    "_to_copy",
    "type_as",
    "copy",
    "add",
    "sub",
    "rsub",
    "mul",
    "neg",
    "abs",
    "pow",
    "matmul",
}


def is_true(x: Operand) -> Node:
    """As PyTorch has it, NaN is true."""
    if isinstance(x, Node) and x.is_boolean:
        return x
    return binary("equal", binary("equal", x, 0), 0)


def truncated(x: Node) -> Node:
    whole = mul(unary("sign", x), unary("floor", unary("abs", x)))
    whole.untruncated = x
    return whole


def in_dtype(name: str, out: Tensor, x: Node) -> Node:
    """What a rule's exact result becomes in the dtype that PyTorch gives it."""
    if out.dtype == torch.bool and name == "add":
        return is_true(x)
    if out.dtype in NARROW_INTEGERS and name in MAY_OVERFLOW:
        limits = torch.iinfo(out.dtype)
        count = limits.max - limits.min + 1
        turns = unary("floor", mul(add(x, -limits.min), 1 / count))
        return binary("sub", x, mul(turns, count))
    return x


@rule("to", "_to_copy", "type_as")
def cast(out: Tensor, x: Operand, *_: Any, **__: Any) -> Node:
    if out.dtype == torch.bool:
        return is_true(x)
    x = ops.as_node(x)
    is_kept = out.is_floating_point() or x.is_boolean or x.is_integer
    return x if is_kept else truncated(x.untruncated or x)


def crosses_zero(rest: Node, divisor: Operand) -> Node:
    """1 where a remainder with the dividend's sign has the other sign than its divisor."""
    sign = unary("sign", divisor) if isinstance(divisor, Node) else ops.as_node(divisor).numbers().sign()
    return binary("less", mul(rest, sign), 0)


@rule("remainder")
def _remainder(out: Tensor, a: Operand, b: Operand) -> Node:
    rest = binary("fmod", a, b)
    return ops.where(crosses_zero(rest, b), add(rest, b), rest)


@rule("floor_divide")
def _floor_divide(out: Tensor, a: Operand, b: Operand) -> Node:
    """From the exact remainder, as in Python. The floor of a rounded quotient can be one too many."""
    rest = binary("fmod", a, b)
    return binary("sub", unary("round", binary("div", binary("sub", a, rest), b)), crosses_zero(rest, b))


@rule("div")
def _div(out: Tensor, a: Operand, b: Operand, rounding_mode: str | None = None) -> Node:
    if rounding_mode == "floor":
        return _floor_divide(out, a, b)
    return truncated(binary("div", a, b)) if rounding_mode else binary("div", a, b)


@rule("round")
def _round(out: Tensor, x: Node, decimals: int = 0) -> Node:
    if decimals == 0:
        return unary("round", x)
    there, back = ("mul", "div") if decimals > 0 else ("div", "mul")
    power = 10.0 ** abs(decimals)
    return binary(back, unary("round", binary(there, x, power)), power)


@rule("bucketize")
def _bucketize(out: Tensor, x: Node, boundaries: Operand, right: bool = False, **_: Any) -> Node:
    if ops.as_node(boundaries).ndim != 1:
        raise Unsupported("has boundaries on several axes. Give it one list of them")
    is_past = binary("less_equal" if right else "less", boundaries, ops.reshape(x, (*x.shape, 1)))
    return ops.reduce("sum", is_past, -1)


@rule("searchsorted")
def _searchsorted(out: Tensor, boundaries: Operand, x: Node, **options: Any) -> Node:
    return _bucketize(out, ops.as_node(x), boundaries, options.get("right") or options.get("side") == "right")


def _logical(function: Callable[..., Node]) -> Callable[..., Any]:
    def translate(out: Tensor, *operands: Operand) -> Node:
        if out.dtype != torch.bool:
            raise Unsupported("works on the bits of integers, which is not supported")
        return function(*map(is_true, operands))

    return translate


def _quantifier(function: str) -> Callable[..., Any]:
    return lambda out, x, dims=None, keepdim=False: ops.reduce(function, is_true(x), dims, keepdim)


RULES |= {
    "copy": lambda out, _, source, *__: ops.expand(cast(out, source), out.shape),
    "fill": lambda out, _, fill: ops.expand(cast(out, fill), out.shape),
    # PyTorch's sign of NaN is 0.
    "sign": lambda out, x: binary("sub", binary("less", 0, x), binary("less", x, 0)),
    "floor": lambda out, x: unary("floor", x),
    "ceil": lambda out, x: mul(unary("floor", mul(x, -1)), -1),
    "trunc": lambda out, x: truncated(x),
    "frac": lambda out, x: binary("fmod", x, 1),
    "fmod": lambda out, a, b: binary("fmod", a, b),
    "any": _quantifier("max"),
    "all": _quantifier("min"),
    **dict.fromkeys(["logical_not", "bitwise_not"], _logical(lambda x: binary("equal", x, 0))),
    **dict.fromkeys(["logical_and", "bitwise_and"], _logical(mul)),
    **dict.fromkeys(["logical_or", "bitwise_or"], _logical(lambda a, b: binary("max", a, b))),
    **dict.fromkeys(["logical_xor", "bitwise_xor"], _logical(lambda a, b: unary("abs", binary("sub", a, b)))),
}
