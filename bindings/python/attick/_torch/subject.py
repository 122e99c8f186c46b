"""The module being exported: private float64 copies of it, run on rows of any length."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from .. import _native
from . import values as v
from .tracer import Float64, Guard, Tracer, widened


class ModuleFailed(_native.ExportError):
    """The module itself raised an error, perhaps because its tables are too short for this length."""


class Subject:
    def __init__(
        self, module: nn.Module, example: Any, time_axis: int, select: Callable[[Any], Any] | None
    ) -> None:
        if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule):
            raise TypeError(f"expected a plain torch.nn.Module, found {type(module).__name__}")
        given = example if isinstance(example, tuple) else (example,)
        example, *statics = (torch.as_tensor(x).detach().cpu() for x in given)
        self.statics: list[Tensor] = [widened(x) for x in statics]
        self.select = select
        if not -example.ndim <= time_axis < example.ndim or example.numel() == 0:
            raise ValueError(
                f"expected an example with ticks on axis {time_axis}, found shape {[*example.shape]}"
            )
        self.time_axis = time_axis % example.ndim
        if self.time_axis > 0 and example.ndim > 2 and example.shape[0] != 1:
            raise ValueError(f"expected an example with batch size 1, found shape {[*example.shape]}")
        self.module = getattr(module, "_orig_mod", module)  # What torch.compile wrapped.
        self.rows = widened(example.movedim(self.time_axis, 0))
        dtypes = {parameter.dtype for parameter in module.parameters()}
        self.precisions = [*(dtypes & {torch.float16, torch.bfloat16}), torch.float32]
        self.epsilon = torch.finfo(torch.float64 if dtypes == {torch.float64} else torch.float32).eps

    def input(self, rows: Tensor) -> Tensor:
        shaped = rows.to(self.rows.dtype).reshape(len(rows), *self.rows.shape[1:])
        return shaped.movedim(0, self.time_axis).clone(memory_format=torch.contiguous_format)

    def repeated_example(self, ticks: int) -> Tensor:
        return self.rows[torch.arange(ticks) % len(self.rows)]

    def trace(self, ticks: int) -> v.Trace:
        x = self.input(self.repeated_example(ticks))
        v.origin.set("the input")
        source = v.node("input", [], x.shape, shape=list(x.shape), time_axis=self.time_axis)
        return self.record(source, [(x, source)])

    def record(self, source: v.Value, arguments: Sequence[tuple[Tensor, v.Value]]) -> v.Trace:
        """Runs the module on tensors that each stand for a value made from `source`."""
        with float64(fast_path=False):
            # Copies made here, since only inference tensors show composite operations whole.
            arguments = [(x.clone(), value) for x, value in arguments]
            tracer = Tracer(self.epsilon, arguments)
            outputs = self.call_module([x for x, _ in arguments], tracer, Guard(tracer))
            v.origin.set("the module")
            return v.Trace(source, [v.value(tracer.value(y)) for y in outputs], self.precisions)

    def answer(self, rows: Tensor, fast_path: bool = False, statics: Tensor | None = None) -> list[Tensor]:
        """`statics` holds the numbers of all static inputs, which are otherwise the example's."""
        with float64(fast_path):
            parts = self.statics if statics is None else statics.split([x.numel() for x in self.statics])
            rest = [
                part.to(x.dtype).reshape(x.shape).clone() for part, x in zip(parts, self.statics, strict=True)
            ]
            return self.call_module([self.input(rows), *rest], Float64(self.epsilon))

    def answered_rows(self, normal: list[float], answer: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """Rows, static columns included, with their finite `answer`.

        The rows are stored in the file, so they are random and never the example's own: `normal` or, if the
        module cannot take any number, as a logarithm cannot, ones within the range of each of its columns.
        """
        parts = [self.rows.reshape(len(self.rows), -1)]
        parts += [x.reshape(1, -1).expand(len(self.rows), -1) for x in self.statics]
        example = torch.cat([part.double() for part in parts], 1)
        free = torch.tensor(normal, dtype=torch.float32).view(-1, example.shape[1])
        shares = torch.rand(free.shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
        in_range = torch.lerp(example.amin(0), example.amax(0), shares)
        in_range = torch.where((example == example.round()).all(0), in_range.round(), in_range).float()
        is_float = torch.cat([torch.full(part.shape[1:], part.is_floating_point()) for part in parts])
        for rows in torch.where(is_float, free, in_range), in_range:
            try:
                if (answers := answer(rows)).isfinite().all():
                    return rows, answers
            except ModuleFailed:
                continue
        raise _native.ExportError(
            "the module has no finite answer on random rows, nor on rows within the example's range. "
            "Check its weights, and pass real rows as the example"
        )

    def require_one_meaning(self, ticks: int) -> None:
        """PyTorch's attention layers take another path in inference, which reads masks differently."""
        layers = any(isinstance(part, nn.MultiheadAttention) for part in self.module.modules())
        if not (layers and torch.backends.mha.get_fastpath_enabled()):
            return
        rows = self.repeated_example(ticks)
        # Any mask gives the same answer on equal rows. Noise below 1 leaves categories as they are.
        rows = rows + torch.rand(rows.shape, generator=torch.Generator().manual_seed(0)) / 2
        trained, served = (
            torch.cat([y.flatten() for y in self.answer(rows, fast_path)]) for fast_path in (False, True)
        )
        if trained.isfinite().all() and (difference := _native.difference(served.tolist(), trained.tolist())):
            raise _native.ExportError(
                f"the module disagrees with itself {difference}: PyTorch's attention layers read its mask "
                "one way in training and another under no_grad. With a band, do not pass is_causal=True, "
                "which drops it in training. With a float bias, call "
                "torch.backends.mha.set_fastpath_enabled(False)"
            )

    def call_module(self, arguments: Sequence[Tensor], *modes: Any) -> list[Tensor]:
        module = self.copy()
        try:
            with ExitStack() as stack:
                for mode in modes:
                    stack.enter_context(mode)
                result = module(*arguments)
                result = self.select(result) if self.select else result
        except _native.ExportError:
            raise
        except Exception as error:
            shapes = " and ".join(str([*x.shape]) for x in arguments)
            raise ModuleFailed(f"the module fails on an input of shape {shapes}: {error}") from error
        if dataclasses.is_dataclass(result):
            result = vars(result)
        outputs = [y for y in tree_leaves(result) if y is not None]
        if not outputs or not all(isinstance(y, Tensor) and not y.is_complex() for y in outputs):
            raise _native.ExportError(
                f"expected the module to return real tensors, found {type(result).__name__}"
            )
        return outputs

    def copy(self) -> nn.Module:
        """A new one for each run, so that no state carries over. It also serves what deepcopy refuses."""
        copies: dict[int, Any] = {}
        with torch.inference_mode(False):
            for part in self.module.modules():
                for x in [*part.parameters(False), *part.buffers(False), *vars(part).values()]:
                    if isinstance(x, Tensor):
                        wide = widened(x.detach().cpu()).clone()
                        copies[id(x)] = nn.Parameter(wide, False) if isinstance(x, nn.Parameter) else wide
            return copy.deepcopy(self.module, copies).eval()


@contextmanager
def float64(fast_path: bool) -> Iterator[None]:
    before = torch.get_default_dtype(), torch.backends.mha.get_fastpath_enabled()
    torch.set_default_dtype(torch.float64)
    torch.backends.mha.set_fastpath_enabled(fast_path)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_default_dtype(before[0])
        torch.backends.mha.set_fastpath_enabled(before[1])
