"""Runs a module in float64 and records what it does with its input.

Under inference mode a dispatch mode sees composite operations whole. All that does not depend on the input,
Python branches on weights included, simply runs, and enters the trace as constants.
"""

import inspect
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakTensorKeyDictionary

from .._native import ExportError
from . import layers, recurrence  # noqa: F401  They add their rules.
from . import values as v
from .rules import COMPLEX, RULES
from .values import Unsupported, Value

WIDER = {
    **dict.fromkeys([torch.float16, torch.bfloat16, torch.float32], torch.float64),
    torch.complex64: torch.complex128,
}
LIBRARIES = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(os.path.dirname(__file__)) + os.sep)
SHAPE_ONLY = {"zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones", "new_full"}
SHAPE_ONLY |= {"new_empty", "is_same_size", "result_type"}
FIRST_OPERAND_ONLY = {"to", "type_as", "expand_as", "view_as", "reshape_as"}
BRANCHES = (
    "reads a value that depends on the input into Python, as a branch on it does, "
    "and a trace would hold only one outcome. Use tensor operations, such as torch.where"
)


def widened(x: Any) -> Any:
    if isinstance(x, Tensor):
        return x.to(WIDER[x.dtype]) if x.dtype in WIDER else x
    return WIDER.get(x, x) if isinstance(x, torch.dtype) else x


def located(name: str) -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(LIBRARIES):
        if frame.f_code.co_name == "call_module":
            return f"`{name}`"
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}: `{name}`" if frame else f"`{name}`"


class Float64(TorchDispatchMode):
    """Keeps a module in float64 even where it asks for less, as `x.float()` does."""

    def __init__(self, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping the compiler means importing it, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        written = args[:1] if func._schema.is_mutable else ()
        args, kwargs = tree_map(widened, (args[len(written) :], kwargs or {}))
        args = (*written, *args)
        # RMSNorm's default epsilon follows the dtype, and the module was trained with that of its own.
        if name == "rms_norm" and (len(args) < 4 or args[3] is None):
            args = (*(*args, None)[:3], self.epsilon)
        return self.run(func, name, args, kwargs)

    def run(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        return func(*args, **kwargs)


@dataclass
class View:
    """How a tensor came from another with which it shares memory."""

    parent: Tensor
    name: str
    args: Any
    kwargs: Any
    place: int
    results: Any
    origin: str


class Tracer(Float64):
    def __init__(self, epsilon: float, arguments: Sequence[tuple[Tensor, Value]]) -> None:
        super().__init__(epsilon)
        self.owners = WeakTensorKeyDictionary()
        for x, source in arguments:
            self.owners[x] = source
        self.views = WeakTensorKeyDictionary()

    def owner(self, x: Tensor) -> Tensor:
        while x in self.views:
            x = self.views[x].parent
        return x

    def traced(self, x: Any) -> bool:
        return isinstance(x, Tensor) and self.owner(x) in self.owners

    def value(self, x: Any) -> Any:
        """A view is translated when it is read, so that it shows earlier writes to its memory."""
        if not self.traced(x):
            return x
        if x not in self.views:
            return self.owners[x]
        view = self.views[x]
        v.origin.set(view.origin)
        return translate(view.name, view.results, (self.value(view.parent), *view.args), view.kwargs)[
            view.place
        ]

    def operand(self, x: Any) -> Any:
        found = self.value(x)
        if isinstance(found, Value) and found.is_boolean != (x.dtype == torch.bool):
            return replace(found, is_boolean=not found.is_boolean)
        return found

    def write(self, x: Tensor, new: Value) -> None:
        owner = self.owner(x)
        origin, seen = v.origin.get(), self.value(x)
        v.origin.set(origin)
        while seen is not self.owners[owner]:
            if seen.op["op"] not in ("reshape", "permute", "slice"):
                new = v.unsupported("writes through a view that cannot be followed", owner.shape)
                break
            new, seen = written_back(seen, new), seen.inputs[0]
        self.owners[owner] = new

    def run(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        operands = tree_leaves(args[:1] if name in FIRST_OPERAND_ONLY else (args, kwargs))
        traced = name not in SHAPE_ONLY and any(map(self.traced, operands))
        in_place = func._schema.is_mutable
        name = name.removesuffix("_") if in_place and not name.endswith("__") else name
        if name not in RULES and (traced or func.is_view):
            with self:
                result = func.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result
        origin = located(name) if traced or func.is_view else ""
        if (
            not traced
            and torch.Tag.nondeterministic_seeded in func.tags
            and name.startswith(("rand", "normal"))
        ):
            raise ExportError(f"{located(name)} is random even in eval mode. Guard it with self.training")
        if traced and torch.Tag.dynamic_output_shape in func.tags:
            masks = (x for x in operands[1:] if self.traced(x) and x.dtype == torch.bool)
            if name not in RULES or next(masks, None) is not None:
                raise ExportError(f"{origin} has a shape that depends on the input. Use torch.where")
        if traced and in_place and not self.traced(args[0]):
            self.owners[self.owner(args[0])] = v.value(self.owner(args[0]))
        inputs = tree_map(self.operand, (args, kwargs)) if traced else None
        result = func(*args, **kwargs)
        if name in ("empty", "empty_like", "new_empty"):
            result.zero_()  # Whatever the memory held would look like a table of positions.
        results = list(result) if isinstance(result, list | tuple) else [result]
        if traced and not all(isinstance(each, Tensor) for each in results):
            raise ExportError(f"{origin} {BRANCHES}")
        if not in_place and args and result is args[0]:
            return result
        if not in_place and args and shares_memory(results, args[0]):
            shapes = tree_map(lambda each: each.to("meta"), result)
            for place, each in enumerate(results):
                self.views[each] = View(args[0], name, args[1:], kwargs, place, shapes, origin)
        elif inputs:
            v.origin.set(origin)
            if name not in COMPLEX and any(self.traced(x) and x.is_complex() for x in operands):
                name = f"{name} on complex numbers"
            if "out" in kwargs or torch.Tag.inplace_view in func.tags:
                raise ExportError(
                    f"{origin} uses out= or changes a shape in place. Assign its result instead"
                )
            for each, new in zip(results, translate(name, result, *inputs), strict=True):
                if in_place:
                    self.write(each, new)
                else:
                    self.owners[each] = new
        return result


class Guard(torch.overrides.TorchFunctionMode):
    """Refuses the ways out of a tensor that no ATen operation shows."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.tolist, Tensor.numpy, Tensor.__array__) and self.tracer.traced(args[0]):
            raise ExportError(f"{located(func.__name__)} {BRANCHES}")
        return func(*args, **(kwargs or {}))


def shares_memory(results: list[Any], x: Any) -> bool:
    if not all(isinstance(each, Tensor) for each in [x, *results]):
        return False
    start = x.untyped_storage().data_ptr()
    return start != 0 and all(each.untyped_storage().data_ptr() == start for each in results)


def translate(name: str, result: Any, args: Any, kwargs: Any) -> list[Value]:
    try:
        if name not in RULES:
            raise Unsupported("is not supported. Write it with the operations listed in docs/models.md")
        found = RULES[name](result, *args, **kwargs)
        return [found] if isinstance(found, Value) else list(found)
    except Unsupported as problem:
        results = result if isinstance(result, list | tuple) else [result]
        return [v.unsupported(str(problem), each.shape) for each in results]


def written_back(view: Value, new: Value) -> Value:
    """What the operand of `view` holds once the view holds `new`."""
    old, op = view.inputs[0], view.op
    if op["op"] == "reshape":
        return v.reshape(new, old.shape)
    if op["op"] == "permute":
        return v.permute(new, [op["axes"].index(axis) for axis in range(old.ndim)])
    axis, start, end = op["axis"], op["start"], op["end"]
    if op["step"] == 1:
        return v.concat([v.sliced(old, axis, 0, start), new, v.sliced(old, axis, end)], axis)
    places = torch.arange(old.shape[axis])
    places[start : end : op["step"]] = old.shape[axis] + torch.arange(new.shape[axis])
    return v.gather(v.concat([old, new], axis), axis, places)
