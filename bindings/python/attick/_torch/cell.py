"""A step cell: a module that takes one tick and a state, and returns an answer and the next state.

It is judged as any stream is, by the untouched module. Here that means a Python loop over the ticks.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import keystr, tree_leaves, tree_leaves_with_path, tree_map_only

from .._native import ExportError, Refusal
from . import ops
from .candidate import Candidate
from .flex import PlainAttention
from .search import refused
from .subject import Subject, plain_module, tensors_of
from .trace import Trace
from .tracer import Guard, Tracer

SHORT_TICKS = 128
"""Of each made-up sample, and of the stored check. Every tick is a call in Python."""
LONG_TICKS = range(1024, 20_000)
"""The longest check is twice the warm-up, within these bounds, so that a slow decay has run its course."""


class Stepper(nn.Module):
    """Holds a cell and its first state, so that they are copied together."""

    def __init__(self, cell: nn.Module, first: Any, select: Callable[[Any], Any] | None) -> None:
        super().__init__()
        self.cell = cell
        self.first = tree_map_only(Tensor, lambda x: x.detach().cpu().clone(), first)
        self.outline = outline(first)
        self.select = select

    def forward(self, x: Tensor, *state: Tensor) -> list[Tensor]:
        """The answers to `[1, ticks, ...]`, with the ticks first.

        Given the tensors of a state, it takes one tick of `[1, ...]` instead, and returns the answer's
        tensors and then the next state's.
        """
        if state:
            given = iter(state)
            answer, after = self.step(x, tree_map_only(Tensor, lambda _: next(given), self.first))
            by_name = tensors_by_name(after)
            return [*answer, *(as_real(by_name[name]) for name in tensors_by_name(self.first))]
        if len(x) != 1:
            raise ValueError(f"expected a cell to take a batch of 1, found {len(x)}")
        current = self.fresh_state()
        answers = []
        for tick in x.unbind(1):
            answer, current = self.step(tick, current)
            # A cell may return a part of its state, and then change that in place.
            answers.append([y.clone() for y in answer])
        return [torch.stack(rows) for rows in zip(*answers, strict=True)]

    def fresh_state(self) -> Any:
        return tree_map_only(Tensor, Tensor.clone, self.first)

    def step(self, x: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        result = self.cell(x, state)
        if isinstance(self.cell, nn.RNNCellBase):
            result = tree_leaves(result)[0], result  # PyTorch's own cells return only their state.
        if not isinstance(result, tuple | list) or len(result) != 2:
            found = f"{len(result)} items" if isinstance(result, tuple | list) else type(result).__name__
            raise ExportError(f"expected the cell to return (answer, state), found {found}")
        answer, after = result
        if (found := outline(after)) != self.outline:
            raise ExportError(
                f"expected the cell to return a state like the one that it was given, {self.outline}, "
                f"found {found}. A state keeps its shapes from tick to tick"
            )
        return tensors_of(self.select(answer) if self.select else answer), after


class CellSubject(Subject):
    def __init__(self, cell: Any, example: Any, first: Any, select: Callable[[Any], Any] | None) -> None:
        require_state(first)
        if isinstance(example, tuple) and len(example) > 1:
            raise ExportError("a cell takes one input and its state. Add static values to each tick's row")
        shape = [*torch.as_tensor(example[0] if isinstance(example, tuple) else example).shape]
        if len(shape) < 3:
            raise ValueError(f"expected a cell's example to be [1, ticks, inputs], found shape {shape}")
        self.stepper = Stepper(plain_module(cell), first, select)
        super().__init__(self.stepper, example, 1, None)
        self.example_batch = 1  # The members of a larger example are histories of their own.

    def traced_call(
        self, module: nn.Module, tracer: Tracer, rows: Tensor, source: ops.Node, nodes: Sequence[ops.Node]
    ) -> Trace:
        x = self.arguments(rows)[0][:, 0].clone()
        tracer.owners[x] = ops.reshape(source, x.shape)
        tensors = [part.clone() for part in tensors_by_name(self.stepper.first).values()]
        ops.origin.set("the state")
        states = [ops.state(as_real(part), ticks=1) for part in tensors]
        for part, state in zip(tensors, states, strict=True):
            tracer.owners[part] = ops.reshape(state, state.shape[1:])
        outputs = self.call_watched(module, [x, *tensors], tracer, Guard(tracer), PlainAttention())
        ops.origin.set("the module")
        results = [ops.as_node(tracer.operand(y)) for y in outputs]
        for state, after in zip(states, results[-len(states) :], strict=True):
            ops.keep(state, ops.reshape(after, state.shape))
        return Trace(source, results[: -len(states)], self.stored_dtypes)


def find_cell(subject: Subject, warm_up: int) -> Candidate:
    shape = [1, *subject.tick_shape]
    ops.origin.set("the input")
    source = ops.node("input", [], shape, shape=shape, time_axis=0)
    with ops.in_cell():
        trace, tracer = subject.record(subject.rows[:1], source, [source])
    subject.progress.step("planning the cell")
    try:
        imported = trace.import_cell()
    except Refusal as refusal:
        raise refused(refusal, trace.origins, {}) from None
    return Candidate(
        imported.draft(),
        SHORT_TICKS,
        tracer.first_float64,
        imported.time_axes,
        stored_ticks=SHORT_TICKS,
        far_ticks=min(max(2 * warm_up, LONG_TICKS.start), LONG_TICKS.stop),
        guard=trace.guard,
    )


def as_real(x: Tensor) -> Tensor:
    return torch.view_as_real(x) if x.is_complex() else x


def tensors_by_name(state: Any) -> dict[str, Tensor]:
    """With names such as `state[0]['h']`."""
    return {f"state{keystr(path)}": x for path, x in tree_leaves_with_path(state) if x is not None}


def outline(state: Any) -> str:
    """What must stay the same in a state: its nest, its shapes, and its kinds of number."""

    def described(x: Any) -> str:
        if not isinstance(x, Tensor):
            return type(x).__name__
        kind = "" if x.is_floating_point() else "complex " if x.is_complex() else f"{x.dtype} "
        return f"{kind}{[*x.shape]}"

    return ", ".join(f"{name} {described(x)}" for name, x in sorted(tensors_by_name(state).items()))


def require_state(first: Any) -> None:
    parts = tensors_by_name(first)
    if not parts:
        raise ValueError(f"expected a state with a tensor in it, found {first!r}")
    for name, x in parts.items():
        if not isinstance(x, Tensor):
            raise TypeError(
                f"expected a state of tensors, in tuples, lists or dicts, found {type(x).__name__} as {name}"
            )
        if x.numel() == 0:
            raise ValueError(
                f"expected numbers in {name}, found shape {[*x.shape]}. A state cannot grow: "
                "start it at its full size"
            )
        if not (x.is_floating_point() or x.is_complex() or x.dtype == torch.bool):
            raise ExportError(
                f"{name} is {x.dtype}, and attick keeps a state in float32, in which a count stops at 2^24. "
                "Keep it in float32 too, and bound it with clamp or a remainder"
            )
