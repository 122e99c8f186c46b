"""Runs a module in its own dtype and records what it does with its input.

Under inference mode a dispatch mode sees composite operations whole. All that does not depend on the input,
Python branches on weights included, simply runs, and enters the trace as constants.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakTensorKeyDictionary

from .._native import ExportError
from . import ops
from .attributes import FROZEN
from .integers import is_integer
from .ops import Node
from .origins import is_in_distribution, located
from .reach import COMPARISONS, Reach
from .rounding import STEPS, Twins, is_inexact, shares_memory
from .translation import NO_RULE, has_rule, refused, translate

SHAPE_ONLY = {"zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones", "new_full"}
SHAPE_ONLY |= {"new_empty", "is_same_size", "result_type", "sym_size", "_assert_tensor_metadata"}
FIRST_OPERAND_ONLY = {"to", "type_as", "expand_as", "view_as", "reshape_as"}
DECIDING = COMPARISONS | STEPS | {"bucketize", "searchsorted"}
TABLE_ROUNDING = 0.01
"""A table that is further than this share of its size from its float64 twin means something else."""
BRANCHES = (
    "reads a value that depends on the input into Python, as a branch on it does, "
    "and a trace would hold only one outcome. Use tensor operations, such as torch.where"
)
VALIDATES = (
    "a distribution checks its arguments in Python, which a trace cannot hold. Pass it validate_args=False"
)
RESCALES = (
    "has max_norm, so each call rescales the rows that it looks up, in place. Rescale the table once, "
    "with weight.data.renorm_(norm_type, 0, max_norm), and set max_norm to None"
)
DATA: Any = Tensor.data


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


class Tracer(Twins):
    def __init__(self, own_dtypes: Collection[torch.dtype], ticks: int) -> None:
        super().__init__(own_dtypes)
        self.reach = Reach(ticks)
        self.first_float64: str | None = None
        """The first operation on the input that the module does in float64."""
        self.owners = WeakTensorKeyDictionary()
        self.views = WeakTensorKeyDictionary()
        self.composite: str | None = None
        """The operation that the user called, while PyTorch takes it apart."""

    def forbid_kept(self, attributes: Iterable[tuple[str, Any]]) -> bool:
        """After a call, lets no answer read what the module has kept of its input. Says if there is any."""
        names = {id(self.owner(x)): f"`{name}`" for name, x in attributes if self.traced(x)}
        kept = list(self.owners.keys())
        ops.origin.set("the module")
        for x in kept:
            what = names.get(id(x), "a tensor outside its attributes")
            problem = f"changes when it is called: {what} keeps part of one input for the next, {FROZEN}"
            self.owners[x] = ops.unsupported(problem, self.owners[x].shape)
        return bool(kept)

    def owner(self, x: Tensor) -> Tensor:
        while x in self.views:
            x = self.views[x].parent
        return x

    def traced(self, x: Any) -> bool:
        return isinstance(x, Tensor) and self.owner(x) in self.owners

    def node_of(self, x: Any) -> Any:
        """A view is translated when it is read, so that it shows earlier writes to its memory."""
        if not self.traced(x):
            return x
        if x not in self.views:
            return self.owners[x]
        view = self.views[x]
        parent = self.operand(view.parent)
        ops.origin.set(view.origin)
        found = translate(view.name, view.results, (parent, *view.args), view.kwargs)[view.place]
        is_same_numbers = x.dtype == view.parent.dtype or x.is_complex() != view.parent.is_complex()
        return (
            found if is_same_numbers else ops.unsupported("reads the bits of one dtype as another", x.shape)
        )

    def operand(self, x: Any) -> Any:
        found = self.node_of(x)
        if not isinstance(found, Node):
            return self.constant(found)
        kind = (x.dtype == torch.bool, is_integer(x), x.is_complex())
        if (found.is_boolean, found.is_integer, found.is_complex) != kind:
            return replace(found, is_boolean=kind[0], is_integer=kind[1], is_complex=kind[2])
        return found

    def operands(self, name: str, args: Any, kwargs: Any) -> Any:
        if name not in DECIDING:
            return tree_map(self.operand, (args, kwargs))
        # A threshold is the module's own to the last bit, and a plain number takes the tensor's dtype.
        dtype = next((x.dtype for x in args if is_inexact(x)), torch.get_default_dtype())

        def as_compared(x: Any) -> Any:
            if isinstance(x, float):
                return torch.tensor(x, dtype=dtype).item()
            return self.operand(x) if self.traced(x) else x

        return tree_map(as_compared, (args, kwargs))

    def constant(self, x: Any) -> Any:
        """The module's own numbers, or their twins where rounding would hide a pattern.

        A stream must find the rule behind a table of positions, which is exact only in the twin. And what
        a module computes from its weights in 16 bits, attick has in float32.
        """
        if not is_inexact(x) or x not in self.twins or x.numel() == 0:
            return x
        is_table = not ops.is_window.get() and any(size > self.reach.ticks // 2 for size in x.shape)
        if not is_table and x.element_size() > 2:
            return x
        twin = self.twins[x]
        real = x.to(twin.dtype)
        size = real.abs().nan_to_num(0.0, 0.0)
        is_near = (real == twin) | ((real - twin).abs() <= TABLE_ROUNDING * size.max())
        return twin if is_near.all() else x

    def stored(self, x: Tensor) -> Node:
        """A tensor that is about to be written to, with what it holds so far."""
        x = self.constant(x)
        return ops.as_node(torch.view_as_real(x) if x.is_complex() else x)

    def write(self, x: Tensor, new: Node) -> None:
        owner = self.owner(x)
        origin, seen = ops.origin.get(), self.node_of(x)
        ops.origin.set(origin)
        while not ops.is_same(seen, self.owners[owner]):
            if seen.op["op"] not in ("reshape", "permute", "slice"):
                new = ops.unsupported("writes through a view that cannot be followed", owner.shape)
                break
            new, seen = written_back(seen, new), seen.inputs[0]
        self.owners[owner] = new

    def run(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        operands = tree_leaves(args[:1] if name in FIRST_OPERAND_ONLY else (args, kwargs))
        traced = name not in SHAPE_ONLY and any(map(self.traced, operands))
        in_place = func._schema.is_mutable
        if not has_rule(name) and (traced or func.is_view):
            result = self.decomposed(func, name, args, kwargs)
            if result is not NotImplemented:
                return result
        origin = located(name) if traced or func.is_view else ""
        self.require_fixed_course(func, name, operands, traced)
        if traced and in_place and not self.traced(args[0]):
            self.owners[self.owner(args[0])] = self.stored(self.owner(args[0]))
        inputs = self.operands(name, args, kwargs) if traced else None
        result = func(*args, **kwargs) if traced else super().run(func, name, args, kwargs)
        self.reach.watch(name, args, kwargs, result, traced)
        if name in ("empty", "empty_like", "new_empty"):
            result.zero_()  # Whatever the memory held would look like a table of positions.
        results = tree_leaves(result)
        if traced and not all(isinstance(each, Tensor) for each in results):
            problem = VALIDATES if is_in_distribution() else f"`{self.composite or name}` {BRANCHES}"
            raise ExportError(origin.removesuffix(f"`{name}`") + problem)
        if not in_place and args and result is args[0]:
            return result
        if not in_place and args and shares_memory(results, args[0]):
            shapes = tree_map(lambda each: torch.empty(each.shape, dtype=each.dtype, device="meta"), result)
            for place, each in enumerate(results):
                self.views[each] = View(args[0], name, args[1:], kwargs, place, shapes, origin)
        elif inputs:
            ops.origin.set(origin)
            for each, new in zip(results, self.translated(name, result, inputs), strict=True):
                if in_place:
                    self.write(each, new)
                else:
                    self.owners[each] = new
        return result

    def decomposed(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        outer = self.composite
        self.composite = outer or (None if changes_operands(func) else name)
        try:
            with self:
                return func.decompose(*args, **kwargs)
        finally:
            self.composite = outer

    def require_fixed_course(self, func: Any, name: str, operands: list[Any], traced: bool) -> None:
        """Refuses at once what would make the rest of the run differ from input to input."""
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        if not traced and is_random and name.startswith(("rand", "normal", "bernoulli", "uniform")):
            raise ExportError(f"{located(name)} is random even in eval mode. Guard it with self.training")
        if traced and torch.Tag.dynamic_output_shape in func.tags:
            masks = (x for x in operands[1:] if self.traced(x) and x.dtype == torch.bool)
            if not has_rule(name) or next(masks, None) is not None:
                raise ExportError(f"{located(name)} has a shape that depends on the input. Use torch.where")
        if traced and name == "embedding_renorm":
            raise ExportError(f"{located('embedding')} {RESCALES}")
        if traced and name != "detach" and changes_operands(func):
            if self.composite:
                raise ExportError(f"{located(self.composite)} is not supported. {NO_RULE}")
            raise ExportError(
                f"{located(name)} uses out= or changes a shape in place. Assign its result instead"
            )

    def translated(self, name: str, result: Any, inputs: Any) -> list[Node]:
        results = tree_leaves(result)
        if self.is_foreign(results[0]):
            problem = (
                f"rounds to {results[0].dtype}, and attick computes in float32. "
                "Take the cast or the autocast out, or convert the whole module"
            )
            return refused(problem, results)
        if results[0].dtype == torch.float64:
            self.first_float64 = self.first_float64 or ops.origin.get()
        return translate(name, result, *inputs)


class Guard(torch.overrides.TorchFunctionMode):
    """Refuses the ways out of a tensor that no ATen operation shows, and follows `x.data = y`."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.tolist, Tensor.numpy, Tensor.__array__) and self.tracer.traced(args[0]):
            raise ExportError(f"{located(func.__name__)} {BRANCHES}")
        result = func(*args, **(kwargs or {}))
        if func == DATA.__set__ and self.tracer.traced(args[1]):
            self.tracer.owners[args[0]] = self.tracer.operand(args[1])
        return result


def changes_operands(func: Any) -> bool:
    """Whether it writes to `out=`, or changes a tensor's shape in place."""
    return torch.Tag.inplace_view in func.tags or any(argument.is_out for argument in func._schema.arguments)


def written_back(view: Node, new: Node) -> Node:
    """What the operand of `view` holds once the view holds `new`."""
    old, op = view.inputs[0], view.op
    if op["op"] == "reshape":
        return ops.reshape(new, old.shape)
    if op["op"] == "permute":
        return ops.permute(new, [op["axes"].index(axis) for axis in range(old.ndim)])
    axis, start, end = op["axis"], op["start"], op["end"]
    if op["step"] == 1:
        return ops.concat([ops.sliced(old, axis, 0, start), new, ops.sliced(old, axis, end)], axis)
    places = torch.arange(old.shape[axis])
    places[start : end : op["step"]] = old.shape[axis] + torch.arange(new.shape[axis])
    return ops.gather(ops.concat([old, new], axis), axis, places)
