"""What a module holds, by name."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from torch import nn

DEEPEST_ATTRIBUTE = 3
"""How far into lists and dicts the search goes."""
MODULE_BOOKKEEPING = set(vars(nn.Module()))
FROZEN = (
    "and a file would freeze that. Write it as a cell, whose forward(x, state) returns (y, state), "
    "and export that with state="
)


def attributes(module: nn.Module) -> Iterator[tuple[str, Any]]:
    for prefix, part in module.named_modules():
        own = {name: x for name, x in vars(part).items() if name not in MODULE_BOOKKEEPING}
        own |= dict(part.named_buffers(recurse=False)) | dict(part.named_parameters(recurse=False))
        for name, x in own.items():
            yield from leaves(f"{prefix}.{name}".lstrip("."), x, DEEPEST_ATTRIBUTE)


def leaves(name: str, x: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > 0 and isinstance(x, dict | list | tuple | deque):
        for key, item in x.items() if isinstance(x, dict) else enumerate(x):
            yield from leaves(f"{name}[{key!r}]", item, depth - 1)
    else:
        yield name, x
