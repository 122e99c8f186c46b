"""The nodes of a trace, and the graph's operations on them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

origin: ContextVar[str] = ContextVar("origin", default="the input")
"""The PyTorch operation being translated, with the user's line."""
MOVING_POSITIONS = "picks by positions that depend on the input. Use gather, or an embedding"
LAYOUTS = ("reshape", "permute", "slice", "gather")
"""The operations that only move the numbers of their first operand."""
COMPARING = ("less", "less_equal", "equal")
DECISIONS = ("floor", "round", "sign", "fmod", *COMPARING)
LONGEST_ORDERED_SUM = 64
"""The most taps of a moving mean that are added one by one."""
DECISION_DEPTH = 8
"""How many steps before a decision a mean is still looked for."""
is_window: ContextVar[bool] = ContextVar("is_window", default=False)
"""Whether the trace holds for one length only, so that an operation may treat any axis as it likes."""
is_cell: ContextVar[bool] = ContextVar("is_cell", default=False)


class Unsupported(Exception):
    """An operation has no translation. It matters only if an output depends on it."""


@contextmanager
def in_window() -> Iterator[None]:
    token = is_window.set(True)
    try:
        yield
    finally:
        is_window.reset(token)


@contextmanager
def in_cell() -> Iterator[None]:
    """One step has no time axis, so it may do all that a window may."""
    token = is_cell.set(True)
    try:
        with in_window():
            yield
    finally:
        is_cell.reset(token)


def require_window(problem: str) -> None:
    if not is_window.get():
        raise Unsupported(f'{problem}, or export with mode="window"')


@dataclass(eq=False)
class Node:
    op: dict[str, Any]
    inputs: tuple["Node", ...]
    shape: tuple[int, ...]
    data: torch.Tensor | None = None
    untruncated: "Node | None" = None
    """What a cast to integers was taken of. An embedding truncates by itself."""
    is_boolean: bool = False
    """Known only of a rule's own operands, as are the next two."""
    is_integer: bool = False
    is_complex: bool = False
    guard: str | None = None
    """The operation whose NaN stands for lost digits here. No later comparison or choice may drop it."""
    refusal: str | None = None
    """What to say if a stream cannot take this node, where the node is a detail of its rule."""
    kept: list["Node"] = field(default_factory=list)
    """For a state, its value at the next tick, once that is known. Copies of the node share the list."""
    origin: str = field(default_factory=origin.get)

    def __post_init__(self) -> None:
        self.guard = self.guard or next((x.guard for x in self.inputs if x.guard), None)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numbers(self) -> torch.Tensor:
        assert self.data is not None, "only a constant has numbers"
        return self.data


Operand = Node | torch.Tensor | float


def node(name: str, inputs: Sequence[Operand], sizes: Sequence[int], /, **fields: Any) -> Node:
    return Node({"op": name, **fields}, tuple(map(as_node, inputs)), tuple(sizes))


def unsupported(problem: str, shape: Sequence[int]) -> Node:
    return node("unsupported", [], shape, problem=problem)


def as_node(x: Operand) -> Node:
    if isinstance(x, Node):
        return x
    if isinstance(x, torch.Tensor) and x.is_complex():
        raise Unsupported("takes complex numbers, which is not supported")
    is_narrow = isinstance(x, torch.Tensor) and (x.dtype == torch.bool or x.dtype == torch.float32)
    # A copy, since the module may write to the tensor later.
    data = torch.as_tensor(x, dtype=None if isinstance(x, torch.Tensor) else torch.float64).detach()
    data = data.to(torch.float32 if is_narrow else torch.float64, copy=True)
    return Node({"op": "constant"}, (), tuple(data.shape), data)


def state(first: torch.Tensor, ticks: int) -> Node:
    """`[ticks, ...]`: `first`, and then each row of what is given to `keep`, a tick later."""
    result = node("state", [first], (ticks, *first.shape))
    result.op["next"] = id(result.kept)  # It tells states apart until a trace numbers their next values.
    return result


def keep(state: Node, after: Node) -> None:
    state.kept.append(after)


def unexpanded(x: Operand) -> Node:
    """`x` for an operation that broadcasts: a mask expanded over heads is stored once."""
    if isinstance(x, torch.Tensor):
        x = x[tuple(slice(1) if stride == 0 else slice(None) for stride in x.stride())]
    return as_node(x)


def reshape(x: Operand, shape: Sequence[int]) -> Node:
    x = as_node(x)
    if x.shape == tuple(shape):
        return x
    result = node("reshape", [x], shape, shape=list(shape))
    result.untruncated = x.untruncated and reshape(x.untruncated, shape)
    return result


def permute(x: Operand, axes: Sequence[int]) -> Node:
    x = as_node(x)
    axes = [axis % x.ndim for axis in axes]
    return x if axes == sorted(axes) else node("permute", [x], [x.shape[axis] for axis in axes], axes=axes)


def transpose(x: Operand, first: int = -2, second: int = -1) -> Node:
    x = as_node(x)
    axes = list(range(x.ndim))
    axes[first], axes[second] = axes[second], axes[first]
    return permute(x, axes)


def resized(shape: Sequence[int], axis: int, *sizes: int) -> tuple[int, ...]:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def sliced(x: Operand, axis: int, start: int | None = None, end: int | None = None, step: int = 1) -> Node:
    x = as_node(x)
    axis %= x.ndim
    kept = range(x.shape[axis])[start:end:step]
    if len(kept) == x.shape[axis]:
        return x
    shape = resized(x.shape, axis, len(kept))
    return node("slice", [x], shape, axis=axis, start=kept.start, end=kept.stop, step=step)


def concat(operands: Sequence[Operand], axis: int) -> Node:
    parts = [part for part in map(as_node, operands) if 0 not in part.shape]
    axis %= parts[0].ndim
    if not is_window.get() and (repeated := first_repeated(parts, axis)):
        return repeated
    shape = resized(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return parts[0] if len(parts) == 1 else node("concat", parts, shape, axis=axis)


def first_repeated(parts: Sequence[Node], axis: int) -> Node | None:
    """`cat([x[:1], x[:1], x])` as one gather, which is the form in which a stream knows such padding."""
    *padding, rest = parts
    starts = rest.op == {**rest.op, "op": "slice", "axis": axis, "start": 0, "step": 1}
    for whole in (rest, *rest.inputs[: int(starts)]):
        if padding and whole.shape[axis] > 1 and all(is_first(part, whole, axis) for part in padding):
            repeats = sum(part.shape[axis] for part in padding)
            return gather(whole, axis, torch.arange(-repeats, rest.shape[axis]).clamp(min=0))
    return None


def is_first(part: Node, whole: Node, axis: int) -> bool:
    """Whether `part` is the first row of `whole` along `axis`, once or many times."""
    while part.op["op"] == "reshape" or part.op == {"op": "gather", "axis": axis}:
        if part.op["op"] == "gather" and part.inputs[0].shape != resized(whole.shape, axis, 1):
            return False
        part = part.inputs[0]
    if part.op == {"op": "slice", "axis": axis, "start": 0, "end": 1, "step": 1}:
        return is_same(part.inputs[0], whole)
    # A function of the first row is the first row of that function, as in `prepend=x[:, :1].log()`.
    if part.op != whole.op or part.ndim != whole.ndim or part.op["op"] not in ("unary", "binary", "slice"):
        return False
    return part.op.get("axis") != axis and all(
        torch.equal(a.data, b.data) if a.data is not None and b.data is not None else is_first(a, b, axis)
        for a, b in zip(part.inputs, whole.inputs, strict=True)
    )


def is_same(a: Node, b: Node) -> bool:
    """A view is translated anew each time that it is read, so one tensor can be two nodes."""
    if a is b or (a.op == b.op and a.inputs is b.inputs and a.data is b.data):
        return True
    is_view = a.op["op"] in ("reshape", "permute", "slice")
    return is_view and a.op == b.op and is_same(a.inputs[0], b.inputs[0])


def gather(table: Operand, axis: int, indices: Operand) -> Node:
    if isinstance(table, Node) and isinstance(indices, Node):
        raise Unsupported(MOVING_POSITIONS)
    table = as_node(table)
    axis %= table.ndim
    if isinstance(indices, torch.Tensor):
        indices = indices % table.shape[axis]
    indices = as_node(indices)
    shape = resized(table.shape, axis, *indices.shape)
    return node("gather", [table, indices.untruncated or indices], shape, axis=axis)


def expand(x: Operand, shape: Sequence[int]) -> Node:
    x = as_node(x)
    x = reshape(x, (1,) * (len(shape) - x.ndim) + x.shape)
    for axis, size in enumerate(shape):
        if x.shape[axis] != size:
            x = gather(x, axis, torch.arange(size))
    return x


def dividing(x: Node, depth: int = DECISION_DEPTH) -> Node:
    """`x` with its means as a sum over a count, as in PyTorch. The graph's own mean multiplies by a rounded
    reciprocal, so that of equal whole numbers may not be equal to them."""
    kind = x.op["op"]
    if kind in ("reduce", "pool") and x.op["function"] == "mean":
        count = math.prod(x.op["kernel"]) if kind == "pool" else x.inputs[0].shape[x.op["axis"]]
        return binary("div", ordered_sum(x) or replace(x, op={**x.op, "function": "sum"}), count)
    if depth == 0 or kind not in ("reshape", "permute", "slice", "unary", "binary"):
        return x
    inputs = tuple(dividing(each, depth - 1) for each in x.inputs)
    return x if inputs == x.inputs else replace(x, inputs=inputs)


def ordered_sum(pool: Node) -> Node | None:
    """A stream's moving sum, tap by tap as PyTorch adds it. A still price is a last bit from its own mean,
    and the order decides to which side. Only a sum over repeated padding needs this: the graph takes any
    other as a convolution, which has that order."""
    if is_window.get() or pool.op["op"] != "pool" or not 2 < max(pool.op["kernel"]) <= LONGEST_ORDERED_SUM:
        return None
    padded = pool.inputs[0]
    while padded.op["op"] in ("reshape", "permute", "slice"):
        padded = padded.inputs[0]
    taps = max(pool.op["kernel"])
    is_plain = all(along["stride"] == 1 and along["padding"] == [0, 0] for along in pool.op["sweeps"])
    if padded.op["op"] != "gather" or not is_plain or taps < math.prod(pool.op["kernel"]):
        return None
    axis = pool.op["kernel"].index(taps)
    total, *terms = (sliced(pool.inputs[0], axis, tap, tap + pool.shape[axis]) for tap in range(taps))
    for term in terms:
        total = binary("add", total, term)
    return total


def unary(function: Any, x: Operand) -> Node:
    x = dividing(as_node(x)) if function in DECISIONS else as_node(x)
    return node("unary", [x], x.shape, function=function)


def broadcasting(name: str, operands: Sequence[Operand], **fields: Any) -> Node:
    shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in operands))
    result = node(name, [unexpanded(x) for x in operands], (), **fields)
    result.shape = np.broadcast_shapes(*(x.shape for x in result.inputs))
    return expand(result, shape)


def binary(function: str, a: Operand, b: Operand) -> Node:
    if function in DECISIONS:
        a, b = (dividing(x) if isinstance(x, Node) else x for x in (a, b))
    result = broadcasting("binary", [a, b], function=function)
    return keeping_guards(result, a, b) if function in COMPARING else result


def where(condition: Operand, chosen: Operand, otherwise: Operand) -> Node:
    return keeping_guards(broadcasting("where", [condition, chosen, otherwise]), condition)


def guarded(x: Node, is_right: Node) -> Node:
    """`x` where `is_right` is 1. Where it is 0 this is 0 / 0, which is NaN."""
    result = binary("div", binary("mul", x, is_right), is_right)
    result.guard = result.guard or origin.get()
    return result


def keeping_guards(decision: Node, *operands: Operand) -> Node:
    for x in operands:
        if isinstance(x, Node) and x.guard:
            decision = guarded(decision, broadcasting("binary", [x, x], function="equal"))
    return decision


def reduce(function: str, x: Node, axes: int | Sequence[int] | None, keep: bool = False) -> Node:
    listed = [axes] if isinstance(axes, int) else axes or range(x.ndim)
    reduced = {axis % x.ndim for axis in listed}
    for axis in sorted(reduced):
        x = node("reduce", [x], resized(x.shape, axis, 1), function=function, axis=axis)
    return x if keep else reshape(x, [size for axis, size in enumerate(x.shape) if axis not in reduced])


def matmul(left: Operand, right: Operand) -> Node:
    a, b = as_node(left), as_node(right)
    if b.ndim == 1:
        product = matmul(a, reshape(b, (*b.shape, 1)))
        return reshape(product, product.shape[:-1])
    if a.ndim == 1:
        product = matmul(reshape(a, (1, *a.shape)), b)
        return reshape(product, (*product.shape[:-2], b.shape[-1]))
    return node(
        "matmul", [a, b], (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    )


def norm(x: Node, axes: int, centered: bool, epsilon: float) -> Node:
    """Over the last `axes` axes together."""
    flat = reshape(x, (*x.shape[:-axes], math.prod(x.shape[-axes:])))
    return reshape(node("norm", [flat], flat.shape, centered=centered, epsilon=epsilon), x.shape)
