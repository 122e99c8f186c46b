"""Finds the finite numbers with which a module masks its attention scores.

A graph may take such a fill as -inf. That is the module's meaning only until the scores grow as large.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torch import Tensor

from .._native import MILDEST_MASK
from .ops import LAYOUTS, Node

MILDEST = MILDEST_MASK
"""The smallest fill in common use. A stream must take it as hidden, or the module would see the future."""
STRONG = 1e7
"""A fill of -1e9, even once the scores are scaled down. A window takes it as hidden, to skip that work."""
ENDLESS = 1e30
"""As `torch.finfo(dtype).min` is. Scores would overflow about as soon as they outweighed it."""
MOST_READ = 2**20
"""Of a mask with more numbers, only the first and last rows are read."""


@dataclass(frozen=True)
class Fill:
    origin: str
    size: float

    def __str__(self) -> str:
        return f"{self.origin} has its mask filled with {-self.size:g}"


def mildest_fill(weighings: Iterable[Node], at_least: float) -> Fill | None:
    """Among the masks of `weighings`, which are softmax and attention nodes."""
    fills = [
        Fill(node.origin, size)
        for node in weighings
        for scores in (node.inputs[3:] if node.op["op"] == "attention" else node.inputs)
        for numbers, scale in fixed_terms(scores)
        for size in smallest_size(numbers, scale, at_least)
    ]
    return min(fills, key=lambda fill: fill.size, default=None)


def fixed_terms(scores: Node) -> Iterator[tuple[Tensor, float]]:
    """The constants that are added to `scores` or put in their place, each with its later scaling."""
    pending = [(scores, 1.0)]
    seen = set()
    while pending:
        x, scale = pending.pop()
        if x in seen:
            continue
        seen.add(x)
        kind = x.op["function"] if x.op["op"] == "binary" else x.op["op"]
        if x.data is not None:
            yield x.data, scale
        elif kind in LAYOUTS:
            pending.append((x.inputs[0], scale))
        elif kind in ("add", "sub", "where"):
            pending += [(term, scale) for term in x.inputs[-2:]]
        elif kind in ("mul", "div"):
            scaled, by = x.inputs[::-1] if kind == "mul" and x.inputs[0].data is not None else x.inputs
            if by.data is not None and by.data.numel() == 1 and (factor := abs(by.data.item())):
                pending.append((scaled, scale * factor if kind == "mul" else scale / factor))


def smallest_size(numbers: Tensor, scale: float, at_least: float) -> list[float]:
    """That of the fills among `numbers`, if there are any."""
    if numbers.numel() > MOST_READ and numbers.ndim > 1:
        numbers = numbers[..., [0, -1], :]
    sizes = numbers.double().abs() * scale
    sizes = sizes[(sizes >= at_least) & (sizes < ENDLESS)]
    return [sizes.min().item()] if len(sizes) > 0 else []
