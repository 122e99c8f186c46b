"""All of the rules together: one operation's translation, and the list of them that the docs show."""

import textwrap
from typing import Any

from torch.utils._pytree import tree_leaves

from . import convolutions, layers, ops, ordering, recurrence  # noqa: F401  They add their rules.
from .complexes import COMPLEX_RULES, is_complex
from .discrete import cast, in_dtype
from .integers import exactly
from .ops import Node, Unsupported
from .rules import RULES

LINE_WIDTH = 120
NO_RULE = "Write it with the operations listed in docs/operations.md"
SCANS = {"cumprod", "cummax", "cummin", "logcumsumexp"}
SCAN = "For a scan over time, export its one step with state=, or use attick.nn.linear_recurrence"


def has_rule(name: str) -> bool:
    return name in RULES or name in COMPLEX_RULES


def translate(name: str, result: Any, args: Any, kwargs: Any) -> list[Node]:
    """A node for each tensor of `result`. One that cannot be made is refused only if an output needs it."""
    results = tree_leaves(result)
    on_complex = any(map(is_complex, [*tree_leaves(args), *results]))
    rules = COMPLEX_RULES if on_complex else RULES
    if name not in rules:
        problem = f"is not supported{' on complex numbers' * on_complex}. "
        return refused(problem + (SCAN if name in SCANS else NO_RULE), results)
    try:
        if name in ("sum", "cumsum", "prod") and kwargs.get("dtype") and not on_complex:
            args = (cast(result, args[0]), *args[1:])  # PyTorch converts the terms, not the total.
        found = tree_leaves(exactly(name, rules[name], result, args, kwargs))
        return [in_dtype(name, each, node) for each, node in zip(results, found, strict=True)]
    except Unsupported as refusal:
        return refused(str(refusal), results)
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        # A rule knows the common forms of an operation, and ATen has many more.
        shapes = ", ".join(str([*x.shape]) for x in tree_leaves(args) if hasattr(x, "shape"))
        problem = f"is supported, but not in this form, on shapes {shapes}. Try it without optional arguments"
        return refused(problem, results)


def refused(problem: str, results: list[Any]) -> list[Node]:
    return [
        ops.unsupported(problem, (*each.shape, 2) if each.is_complex() else each.shape) for each in results
    ]


def listing() -> str:
    """The end of docs/operations.md."""

    def listed(names: Any) -> str:
        ordered = sorted(names, key=lambda name: (name.lstrip("_"), name))
        return textwrap.fill(", ".join(f"`{name}`" for name in ordered), LINE_WIDTH)

    return f"## On real numbers\n\n{listed(RULES)}\n\n## On complex numbers\n\n{listed(COMPLEX_RULES)}\n"
