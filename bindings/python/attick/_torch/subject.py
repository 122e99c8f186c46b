"""The module being exported: private float64 copies of it, run on rows of any length."""

import copy
import dataclasses
from collections.abc import Iterator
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
    def __init__(self, module: nn.Module, example: Any, time_axis: int) -> None:
        if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule):
            raise TypeError(f"expected a plain torch.nn.Module, found {type(module).__name__}")
        if isinstance(example, tuple):
            if len(example) != 1:
                raise _native.ExportError("a stream takes one input. Add static values to each tick's row")
            (example,) = example
        example = torch.as_tensor(example).detach().cpu()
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
        with float64(fast_path=False):
            x = self.input(self.repeated_example(ticks))
            v.origin.set("the input")
            source = v.node("input", [], x.shape, shape=list(x.shape), time_axis=self.time_axis)
            tracer = Tracer(self.epsilon, x, source)
            outputs = self.call_module(x, tracer, Guard(tracer))
            v.origin.set("the module")
            return v.Trace(source, [v.value(tracer.value(y)) for y in outputs], self.precisions)

    def answer(self, rows: Tensor, fast_path: bool = False) -> list[Tensor]:
        with float64(fast_path):
            return self.call_module(self.input(rows), Float64(self.epsilon))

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

    def call_module(self, x: Tensor, *modes: Any) -> list[Tensor]:
        module = self.copy()
        try:
            with ExitStack() as stack:
                for mode in modes:
                    stack.enter_context(mode)
                result = module(x)
        except _native.ExportError:
            raise
        except Exception as error:
            raise ModuleFailed(f"the module fails on an input of shape {[*x.shape]}: {error}") from error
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
