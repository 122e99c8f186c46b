"""The module being exported, and the ways to call it. It is only ever run as a copy, in its own dtype."""

import copy
import dataclasses
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from .. import _native
from . import ops
from .attributes import attributes
from .flex import PlainAttention
from .origins import LIBRARIES
from .progress import Progress
from .rounding import Watcher
from .trace import Trace
from .tracer import Guard, Tracer


class ModuleFailed(_native.ExportError):
    """The untouched module raised an error, perhaps because its tables are too short for this length."""


class Subject:
    """Rows are `[ticks, numbers]` in float64 here. Only a call gives them the example's shape and dtype."""

    def __init__(
        self, module: Any, example: Any, time_axis: int | None, select: Callable[[Any], Any] | None
    ) -> None:
        self.module = plain_module(module)
        self.select = select
        self.progress = Progress()
        given = example if isinstance(example, tuple) else (example,)
        example, *statics = (torch.as_tensor(x).detach().cpu() for x in given)
        self.time_axis = checked_time_axis([*example.shape], time_axis)
        self.has_batch = self.time_axis > 0 and example.ndim > 2
        self.example_batch = len(example) if self.has_batch else 1
        members = example.split(1) if self.has_batch else [example]
        self.tick_shape = members[0].movedim(self.time_axis, 0).shape[1:]
        self.example_members = [self.as_rows(member) for member in members]
        self.rows = self.example_members[0]
        self.statics = [x[:1] if x.shape[:1] == (self.example_batch,) else x for x in statics]
        self.batched_statics = [x.shape[:1] == (self.example_batch,) for x in statics]
        self.dtype = example.dtype
        self.batch = 1
        self.may_have_state = True
        self.untouched = self.copy()

    def as_rows(self, x: Tensor) -> Tensor:
        """One input of the example's layout."""
        return x.movedim(self.time_axis, 0).reshape(x.shape[self.time_axis], -1).double()

    @property
    def weight_dtypes(self) -> list[torch.dtype]:
        tensors = [*self.module.parameters(), *self.module.buffers()]
        return list(dict.fromkeys(x.dtype for x in tensors if x.is_floating_point()))

    @property
    def own_dtypes(self) -> set[torch.dtype]:
        return {self.dtype, *self.weight_dtypes}

    @property
    def stored_dtypes(self) -> list[torch.dtype]:
        """Those that a trace's constant may have. It takes the first that holds it exactly."""
        halves = [dtype for dtype in self.weight_dtypes if dtype in (torch.float16, torch.bfloat16)]
        return [*halves, torch.float32]

    @property
    def static_numbers(self) -> Tensor:
        return torch.cat([torch.zeros(0).double(), *(x.flatten().double() for x in self.statics)])

    def find_call(self, lengths: Sequence[int]) -> int:
        """Settles on a dtype and a batch that the module takes, and says at which of `lengths`."""
        dtypes = [self.dtype, *self.weight_dtypes] if self.dtype.is_floating_point else [self.dtype]
        batches = [2, self.example_batch] if self.example_batch > 1 else [1, 2][: 1 + self.has_batch]
        failures = []
        for batch in dict.fromkeys(batches):
            for dtype in dict.fromkeys(dtypes):
                self.batch, self.dtype = batch, dtype
                for ticks in dict.fromkeys(lengths):
                    try:
                        self.answer(self.repeated_example(ticks), module=self.copy())
                        return ticks
                    except ModuleFailed as failure:
                        failures.append(failure)
        raise failures[len(set(lengths)) - 1]

    def repeated_example(self, ticks: int) -> Tensor:
        return self.rows[torch.arange(ticks) % len(self.rows)]

    def noisy_example(self, ticks: int, seed: int) -> Tensor:
        """Rows that differ from each other. Noise below 1 leaves categories as they are."""
        rows = self.repeated_example(ticks)
        return rows + torch.rand(rows.shape, generator=torch.Generator().manual_seed(seed)) / 2

    def arguments(self, rows: Tensor, statics: Tensor | None = None) -> list[Tensor]:
        """`statics` holds the numbers of all static inputs, which are otherwise the example's."""
        # The other members of a batch get other rows, which shows a module that mixes them.
        members = [rows if member == 0 else rows.flip(0).roll(member, 0) for member in range(self.batch)]
        shaped = [x.reshape(len(rows), *self.tick_shape).movedim(0, self.time_axis) for x in members]
        arguments = [torch.cat(shaped).to(self.dtype).contiguous()]
        numbers = self.static_numbers if statics is None else statics
        parts = numbers.split([x.numel() for x in self.statics])
        for part, x, is_batched in zip(parts, self.statics, self.batched_statics, strict=True):
            dtype = self.dtype if x.is_floating_point() and self.dtype.is_floating_point else x.dtype
            arguments.append(
                torch.cat([part.to(dtype).view(x.shape)] * self.batch)
                if is_batched
                else part.to(dtype, copy=True).view(x.shape)
            )
        return arguments

    def answer(
        self, rows: Tensor, statics: Tensor | None = None, module: nn.Module | None = None
    ) -> list[Tensor]:
        """What the user gets: nothing watches or changes this call."""
        with torch.no_grad():
            return self.call_module(module or self.untouched, self.arguments(rows, statics))

    def watched_answer(
        self,
        watcher: Watcher,
        rows: Tensor,
        statics: Tensor | None = None,
        module: nn.Module | None = None,
        fast_path: bool = False,
    ) -> list[Tensor]:
        """What `watcher` reads off the outputs. Any function mode turns PyTorch's fast path off."""
        module = module or self.copy()
        modes = [watcher] if fast_path else [watcher, PlainAttention()]
        with watchable(fast_path):
            outputs = self.call_watched(module, self.arguments(rows, statics), *modes)
            return [watcher.reading(y) for y in outputs]

    def record(self, rows: Tensor, source: ops.Node, nodes: Sequence[ops.Node]) -> tuple[Trace, Tracer]:
        """Runs the module on `rows`, where each argument stands for one of `nodes`, made from `source`."""
        self.progress.step(f"tracing {len(rows)} ticks")
        module = self.copy()
        with watchable(fast_path=False):
            tracer = Tracer(self.own_dtypes, len(rows))
            trace = self.traced_call(module, tracer, rows, source, nodes)
            if self.may_have_state and tracer.forbid_kept(attributes(module)):
                # A second call shows whether an answer reads what the first has left behind.
                self.traced_call(module, tracer, rows, source, nodes)
            self.may_have_state = False
            return trace, tracer

    def traced_call(
        self, module: nn.Module, tracer: Tracer, rows: Tensor, source: ops.Node, nodes: Sequence[ops.Node]
    ) -> Trace:
        # Made under inference mode, since only its tensors show composite operations whole.
        arguments = self.arguments(rows)
        for x, node in zip(arguments, nodes, strict=True):
            tracer.owners[x] = ops.expand(node, x.shape)
        outputs = self.call_watched(module, arguments, tracer, Guard(tracer), PlainAttention())
        ops.origin.set("the module")
        results = [ops.as_node(tracer.operand(y)) for y in outputs]
        return Trace(source, results, self.stored_dtypes)

    def call_watched(self, module: nn.Module, arguments: Sequence[Tensor], *modes: Any) -> list[Tensor]:
        with torch.inference_mode(False):
            originals = [x.clone() for x in arguments]
        try:
            return self.call_module(module, arguments, *modes)
        except ModuleFailed as failure:
            with torch.inference_mode(False), torch.no_grad():
                self.call_module(self.copy(), originals)
            raise _native.ExportError(
                f"the module runs, but attick's tracer cannot follow it{failed_at(failure.__cause__)}. "
                "Write that step with plain tensor operations"
            ) from failure.__cause__

    def call_module(self, module: nn.Module, arguments: Sequence[Tensor], *modes: Any) -> list[Tensor]:
        try:
            with uncompiled(), ExitStack() as stack:
                for mode in modes:
                    stack.enter_context(mode)
                result = module(*arguments)
                result = self.select(result) if self.select else result
                return [
                    y[:1] if self.batch > 1 and y.shape[:1] == (self.batch,) else y
                    for y in tensors_of(result)
                ]
        except _native.ExportError:
            raise
        except Exception as error:
            shapes = " and ".join(str([*x.shape]) for x in arguments)
            problem = f"the module fails on an input of shape {shapes} in {self.dtype}: {error}"
            raise ModuleFailed(problem) from error

    def copy(self) -> nn.Module:
        """A new one on the CPU, in eval mode. It also serves the tensors that deepcopy refuses."""
        copies: dict[int, Any] = {}
        with torch.inference_mode(False):
            for part in self.module.modules():
                for x in [*part.parameters(False), *part.buffers(False), *vars(part).values()]:
                    if isinstance(x, Tensor):
                        own = x.detach().cpu().clone()
                        copies[id(x)] = nn.Parameter(own, False) if isinstance(x, nn.Parameter) else own
            try:
                module = copy.deepcopy(self.module, copies)
            except Exception as error:
                raise _native.ExportError(
                    f"export works on a copy of the module, and copy.deepcopy fails: {error}. "
                    "Take that attribute off the module first"
                ) from error
        with suppress(NotImplementedError):  # An exported program keeps the mode that it was exported in.
            module.eval()
        return module


def plain_module(module: Any) -> nn.Module:
    if isinstance(module, torch.export.ExportedProgram):
        if operation := next(filter(is_training, module.graph.nodes), None):
            raise _native.ExportError(
                f"the ExportedProgram runs `{operation.name}` as in training, and eval() cannot change a "
                "program. Call eval() on the module before torch.export.export, or pass the module itself"
            )
        return module.module()
    if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise TypeError(
            f"expected a plain torch.nn.Module or an ExportedProgram, found {type(module).__name__}"
        )
    if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
        raise _native.ExportError(
            "the module has lazy layers with no weights yet. Call it once, or load them"
        )
    return getattr(module, "_orig_mod", module)  # What torch.compile wrapped.


def is_training(node: torch.fx.Node) -> bool:
    """Whether a program's operation drops numbers at random, or updates running statistics."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    names = (argument.name for argument in node.target._schema.arguments)
    given = dict(zip(names, node.args, strict=False)) | dict(node.kwargs)
    has_effect = given.get("p") or given.get("dropout") or given.get("running_mean") is not None
    return bool((given.get("train") or given.get("training")) and has_effect)


def checked_time_axis(shape: list[int], given: int | None) -> int:
    axis = 1 if given is None else given
    if not -len(shape) <= axis < len(shape) or 0 in shape:
        raise ValueError(f"expected an example with ticks on axis {axis}, found shape {shape}")
    long_axes = [at for at, size in enumerate(shape) if at > 1 and size > 1]
    if given is None and shape[1] == 1 and len(long_axes) > 1:
        raise _native.ExportError(
            f"the example of shape {shape} has one tick on axis 1. If its ticks are the "
            f"{shape[long_axes[0]]}, pass time_axis={long_axes[0]}; if it is one tick, pass time_axis=1"
        )
    return axis % len(shape)


def tensors_of(result: Any) -> list[Tensor]:
    fields = vars(result) if dataclasses.is_dataclass(result) else result
    outputs = [y for y in tree_leaves(fields) if y is not None]
    if not outputs or not all(isinstance(y, Tensor) and not y.is_complex() for y in outputs):
        raise _native.ExportError(
            f"expected the module to return real tensors, found {type(result).__name__}"
        )
    return outputs


def failed_at(error: BaseException | None) -> str:
    """The last line of the user's code on the way to an error."""
    frames = traceback.extract_tb(error.__traceback__) if error else []
    theirs = [frame for frame in frames if not frame.filename.startswith(LIBRARIES)]
    return f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""


@contextmanager
def uncompiled() -> Iterator[None]:
    """Parts under torch.compile run as written. Asking for that would import the slow compiler."""
    if "torch._dynamo" in sys.modules or "torch.nn.attention.flex_attention" in sys.modules:
        with torch.compiler.set_stance("force_eager"):
            yield
    else:
        yield


@contextmanager
def watchable(fast_path: bool) -> Iterator[None]:
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(fast_path)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)
