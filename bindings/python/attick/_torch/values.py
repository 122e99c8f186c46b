"""The nodes of a trace, and the graph's operations on them."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from .. import _native

origin: ContextVar[str] = ContextVar("origin", default="the input")
"""The PyTorch operation being translated, with the user's line."""
MOVING_POSITIONS = "picks by positions that depend on the input. Only an embedding's indices may"
is_window: ContextVar[bool] = ContextVar("is_window", default=False)


class Unsupported(Exception):
    """An operation has no translation. It matters only if an output depends on it."""


@contextmanager
def in_window() -> Iterator[None]:
    token = is_window.set(True)
    try:
        yield
    finally:
        is_window.reset(token)


def require_window(problem: str) -> None:
    if not is_window.get():
        raise Unsupported(f'{problem}, or export with mode="window"')


@dataclass(eq=False)
class Value:
    op: dict[str, Any]
    inputs: tuple["Value", ...]
    shape: tuple[int, ...]
    data: torch.Tensor | None = None
    untruncated: "Value | None" = None
    """What a cast to integers was taken of. An embedding truncates by itself."""
    is_boolean: bool = False
    """Known only of a rule's own operands."""
    origin: str = field(default_factory=origin.get)

    @property
    def ndim(self) -> int:
        return len(self.shape)


Operand = Value | torch.Tensor | float


def node(name: str, inputs: Sequence[Operand], sizes: Sequence[int], /, **fields: Any) -> Value:
    return Value({"op": name, **fields}, tuple(map(value, inputs)), tuple(sizes))


def unsupported(problem: str, shape: Sequence[int]) -> Value:
    return node("unsupported", [], shape, problem=problem)


def value(x: Operand) -> Value:
    if isinstance(x, Value):
        return x
    if isinstance(x, torch.Tensor) and x.is_complex():
        raise Unsupported("takes complex numbers, which are supported only in a product, as in RoPE")
    # A copy, since the module may write to the tensor later.
    data = torch.as_tensor(x, dtype=torch.float64).detach().clone()
    return Value({"op": "constant"}, (), tuple(data.shape), data)


def unexpanded(x: Operand) -> Value:
    """`x` for an operation that broadcasts: a mask expanded over heads is stored once."""
    if isinstance(x, torch.Tensor):
        x = x[tuple(slice(1) if stride == 0 else slice(None) for stride in x.stride())]
    return value(x)


def reshape(x: Operand, shape: Sequence[int]) -> Value:
    x = value(x)
    if x.shape == tuple(shape):
        return x
    result = node("reshape", [x], shape, shape=list(shape))
    result.untruncated = x.untruncated and reshape(x.untruncated, shape)
    return result


def permute(x: Operand, axes: Sequence[int]) -> Value:
    x = value(x)
    axes = [axis % x.ndim for axis in axes]
    return x if axes == sorted(axes) else node("permute", [x], [x.shape[axis] for axis in axes], axes=axes)


def transpose(x: Operand, first: int = -2, second: int = -1) -> Value:
    x = value(x)
    axes = list(range(x.ndim))
    axes[first], axes[second] = axes[second], axes[first]
    return permute(x, axes)


def resized(shape: Sequence[int], axis: int, *sizes: int) -> tuple[int, ...]:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def sliced(x: Operand, axis: int, start: int | None = None, end: int | None = None, step: int = 1) -> Value:
    x = value(x)
    axis %= x.ndim
    kept = range(x.shape[axis])[start:end:step]
    if len(kept) == x.shape[axis]:
        return x
    shape = resized(x.shape, axis, len(kept))
    return node("slice", [x], shape, axis=axis, start=kept.start, end=kept.stop, step=step)


def concat(operands: Sequence[Operand], axis: int) -> Value:
    parts = [part for part in map(value, operands) if 0 not in part.shape]
    axis %= parts[0].ndim
    shape = resized(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return parts[0] if len(parts) == 1 else node("concat", parts, shape, axis=axis)


def gather(table: Operand, axis: int, indices: Operand) -> Value:
    if isinstance(table, Value) and isinstance(indices, Value):
        raise Unsupported(MOVING_POSITIONS)
    table = value(table)
    axis %= table.ndim
    if isinstance(indices, torch.Tensor):
        indices = indices % table.shape[axis]
    indices = value(indices)
    shape = resized(table.shape, axis, *indices.shape)
    return node("gather", [table, indices.untruncated or indices], shape, axis=axis)


def expand(x: Operand, shape: Sequence[int]) -> Value:
    x = value(x)
    x = reshape(x, (1,) * (len(shape) - x.ndim) + x.shape)
    for axis, size in enumerate(shape):
        if x.shape[axis] != size:
            x = gather(x, axis, torch.arange(size))
    return x


def unary(function: Any, x: Operand) -> Value:
    x = value(x)
    return node("unary", [x], x.shape, function=function)


def broadcasting(name: str, operands: Sequence[Operand], **fields: Any) -> Value:
    shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in operands))
    result = node(name, [unexpanded(x) for x in operands], (), **fields)
    result.shape = np.broadcast_shapes(*(x.shape for x in result.inputs))
    return expand(result, shape)


def binary(function: str, a: Operand, b: Operand) -> Value:
    return broadcasting("binary", [a, b], function=function)


def where(condition: Operand, chosen: Operand, otherwise: Operand) -> Value:
    return broadcasting("where", [condition, chosen, otherwise])


def reduce(function: str, x: Value, axes: int | Sequence[int] | None, keep: bool = False) -> Value:
    listed = [axes] if isinstance(axes, int) else axes or range(x.ndim)
    reduced = {axis % x.ndim for axis in listed}
    for axis in sorted(reduced):
        x = node("reduce", [x], resized(x.shape, axis, 1), function=function, axis=axis)
    return x if keep else reshape(x, [size for axis, size in enumerate(x.shape) if axis not in reduced])


def matmul(left: Operand, right: Operand) -> Value:
    a, b = value(left), value(right)
    if b.ndim == 1:
        product = matmul(a, reshape(b, (*b.shape, 1)))
        return reshape(product, product.shape[:-1])
    if a.ndim == 1:
        product = matmul(reshape(a, (1, *a.shape)), b)
        return reshape(product, (*product.shape[:-2], b.shape[-1]))
    return node(
        "matmul", [a, b], (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    )


def norm(x: Value, axes: int, centered: bool, epsilon: float) -> Value:
    """Over the last `axes` axes together."""
    flat = reshape(x, (*x.shape[:-axes], math.prod(x.shape[-axes:])))
    return reshape(node("norm", [flat], flat.shape, centered=centered, epsilon=epsilon), x.shape)


class Trace:
    """The nodes that `outputs` need, in order, each distinct one once."""

    def __init__(self, source: Value, outputs: Sequence[Value], precisions: Sequence[torch.dtype]) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.origins: list[str] = []
        self.constants: list[tuple[str, list[int], str, Any]] = []
        self._known: dict[Any, int] = {}
        self._precisions = precisions
        numbers: dict[Value, int] = {}
        pending = [*reversed(outputs), source]
        while pending:
            missing = [x for x in pending[-1].inputs if x not in numbers]
            if missing:
                pending.extend(reversed(missing))
            elif (x := pending.pop()) not in numbers:
                numbers[x] = self._add(x, [numbers[operand] for operand in x.inputs])
        self.outputs = [numbers[x] for x in outputs]

    def _add(self, x: Value, inputs: list[int]) -> int:
        if x.op["op"] == "unsupported":
            raise _native.ExportError(f"{x.origin} {x.op['problem']}")
        entry = {**x.op, "inputs": inputs}
        key: Any = json.dumps(entry)
        if x.data is not None:
            exact = (dtype for dtype in self._precisions if torch.equal(x.data.to(dtype).double(), x.data))
            data = x.data.to(next(exact, torch.float64)).contiguous()
            key = (list(x.shape), str(data.dtype), data.view(-1).view(torch.uint8).numpy().tobytes())
            stored = (f"constant.{len(self.nodes)}", key[0], key[1], np.frombuffer(key[2], np.uint8))
            entry["name"], key = stored[0], (x.shape, *key[1:])
            if key not in self._known:
                self.constants.append(stored)
        if key not in self._known:
            self._known[key] = len(self.nodes)
            self.nodes.append(entry)
            self.origins.append(x.origin)
        return self._known[key]

    def lift(self) -> _native.Lifted:
        return _native.Lifted(json.dumps(self.nodes), self.constants, self.outputs)
