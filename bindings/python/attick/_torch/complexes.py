"""Translations of operations on complex numbers, which a trace holds as a last axis of two.

Each is made of the real rules: a layout or a sum works on both parts alike, and a product is four products.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from . import ops
from .ops import Node, Operand, Unsupported, binary, unary
from .rules import RULES, add, completed, mul

COMPLEX_RULES: dict[str, Callable[..., Any]] = {}
PART_BY_PART = ["view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "permute"]
PART_BY_PART += ["transpose", "t", "slice", "select", "split", "split_with_sizes", "chunk", "unbind", "cat"]
PART_BY_PART += ["stack", "expand", "repeat", "flip", "roll", "pad", "index_select", "sum", "mean", "cumsum"]
PART_BY_PART += ["neg", "clone", "contiguous", "detach", "alias", "copy"]


def is_complex(x: Any) -> bool:
    return (
        x.is_complex() if isinstance(x, Tensor) else isinstance(x, complex) or getattr(x, "is_complex", False)
    )


def parts(x: Any) -> tuple[Any, Any]:
    """The real and the imaginary part, which is None for a real number."""
    if not is_complex(x):
        return x, None
    if isinstance(x, Node):
        real, imaginary = (ops.reshape(ops.sliced(x, -1, at, at + 1), x.shape[:-1]) for at in (0, 1))
        return real, imaginary
    x = x.resolve_conj() if isinstance(x, Tensor) else x
    return x.real, x.imag


def joined(out: Tensor, real: Operand, imaginary: Operand | None) -> Node:
    both = (ops.expand(part, out.shape) for part in (real, 0.0 if imaginary is None else imaginary))
    return ops.concat([ops.reshape(part, (*out.shape, 1)) for part in both], -1)


def real_like(out: Any) -> Any:
    return tree_map(lambda each: torch.empty(each.shape, device="meta"), out)


def _part_by_part(name: str) -> Callable[..., Any]:
    def imaginary(x: Any) -> Any:
        holds_numbers = isinstance(x, Node) or (isinstance(x, Tensor) and x.is_floating_point())
        return parts(x)[1] if is_complex(x) else torch.zeros(x.shape) if holds_numbers else x

    def translate(out: Any, *args: Any, **options: Any) -> list[Node]:
        sides = tree_map(lambda x: parts(x)[0], args), tree_map(imaginary, args)
        results = (tree_leaves(RULES[name](real_like(out), *side, **options)) for side in sides)
        return [joined(*each) for each in zip(tree_leaves(out), *results, strict=True)]

    return translate


def product(out: Tensor, multiply: Callable[..., Node], a: Any, b: Any) -> Node:
    (a_real, a_imaginary), (b_real, b_imaginary) = parts(a), parts(b)
    real = multiply(a_real, b_real)
    if a_imaginary is None:
        return joined(out, real, multiply(a_real, b_imaginary))
    if b_imaginary is None:
        return joined(out, real, multiply(a_imaginary, b_real))
    real = binary("sub", real, multiply(a_imaginary, b_imaginary))
    return joined(out, real, add(multiply(a_real, b_imaginary), multiply(a_imaginary, b_real)))


def _sum(function: str) -> Callable[..., Any]:
    def translate(out: Tensor, a: Any, b: Any, alpha: float = 1) -> Node:
        sides = zip(parts(a), parts(b), strict=True)
        pairs = ([0.0 if part is None else part for part in pair] for pair in sides)
        return joined(out, *(RULES[function](out, *pair, alpha=alpha) for pair in pairs))

    return translate


def _linear(out: Tensor, x: Any, weight: Any, bias: Any = None) -> Node:
    result = product(out, lambda a, b: RULES["linear"](out, a, b), x, weight)
    return result if bias is None else add(result, torch.view_as_real(bias))


def _einsum(out: Tensor, equation: str, operands: Any, **_: Any) -> Node:
    if len(operands) != 2:
        raise Unsupported("has other than two complex operands. Write it as products of two")
    return product(out, lambda a, b: RULES["einsum"](out, equation, [a, b]), *operands)


def _div(out: Tensor, a: Any, b: Any) -> Node:
    real, imaginary = parts(b)
    if imaginary is None:
        return product(out, lambda part, by: binary("div", part, by), a, b)
    square = add(mul(real, real), mul(imaginary, imaginary))
    inverse = joined(out, binary("div", real, square), binary("div", mul(imaginary, -1), square))
    inverse.is_complex = True
    return product(out, mul, a, inverse)


def _polar(out: Tensor, length: Operand, angle: Operand) -> Node:
    return joined(out, mul(length, unary("cos", angle)), mul(length, unary("sin", angle)))


def _cast(out: Tensor, x: Node, *_: Any, **__: Any) -> Node:
    return joined(out, *parts(x)) if out.is_complex() else RULES["to"](out, parts(x)[0])


def _transform(name: str) -> Callable[..., Any]:
    """A Fourier transform is linear, so its matrices are what it makes of the identity."""

    def translate(out: Tensor, x: Node, *rest: Any) -> Node:
        size, dim, norm = completed(rest, None, -1, None)
        results: list[Any] = [None, None]
        for part, unit in zip(parts(x), (1, 1j), strict=True):
            if part is None:
                continue
            identity = unit * torch.eye(part.shape[dim], dtype=torch.float64)
            for at, matrix in enumerate(parts(getattr(torch.ops.aten, name)(identity, size, -1, norm))):
                if matrix is not None:
                    term = ops.transpose(ops.matmul(ops.transpose(part, dim, -1), matrix), dim, -1)
                    results[at] = add(term, results[at])
        return joined(out, *results) if out.is_complex() else results[0]

    return translate


COMPLEX_RULES |= {name: _part_by_part(name) for name in PART_BY_PART}
COMPLEX_RULES |= {name: _transform(name) for name in ("fft_fft", "fft_ifft", "fft_rfft", "fft_irfft")}
COMPLEX_RULES |= {
    **dict.fromkeys(["view_as_complex", "view_as_real"], lambda out, x: x),
    **dict.fromkeys(["to", "_to_copy", "type_as"], _cast),
    **dict.fromkeys(["matmul", "mm", "bmm"], lambda out, a, b: product(out, ops.matmul, a, b)),
    **{name: _sum(name) for name in ("add", "sub", "rsub")},
    "mul": lambda out, a, b: product(out, mul, a, b),
    "div": _div,
    "linear": _linear,
    "einsum": _einsum,
    "complex": joined,
    "polar": _polar,
    "real": lambda out, x: parts(x)[0],
    "imag": lambda out, x: parts(x)[1],
    "_conj": lambda out, x: mul(x, torch.tensor([1.0, -1.0])),
    "abs": lambda out, x: unary("sqrt", ops.reduce("sum", mul(x, x), -1)),
    "exp": lambda out, x: _polar(out, unary("exp", parts(x)[0]), parts(x)[1]),
}
