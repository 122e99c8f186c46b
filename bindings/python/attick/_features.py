"""Feature recipes."""

import json
import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import listed

TIME_BITS = (16, 24, 24)
"""The bits of a time's nanoseconds in each of its three columns. Float32 holds any 24 exactly."""
LISTS = ("columns", "decays", "basket", "extra")
LEFT_OUT_IF_UNUSED = ("decays", "reset_after", "basket", "extra", "any_feed")
"""An earlier release refuses a recipe that has any of these fields, and reads all others."""


@dataclass(frozen=True)
class Features:
    """How books become a model's rows. `Features(levels=n)` gives 4n columns in `attick book` order.

    `columns` is any of these, in the order wanted:

    - from the book: "levels", "raw_levels", "spread", "imbalance", "microprice" and "order_counts";
    - flows since the previous row: "order_flow_imbalance", "level_flow_imbalance", "mid_return",
      "trade_flow", "trade_volume", "trade_count", "add_flow" and "cancel_flow";
    - the latest messages: "last_trade" and "event";
    - from the clock: "time_gap", "time_of_day" and "time", which is three columns for time-aware attention
      that are never scaled.

    `decays` are half-lives such as "10ms". Each flow is followed by its decayed sum for each of them. `extra`
    names the gateway's own numbers, which follow the columns. With a `basket` of symbols, a row holds each
    member's values in turn, and then a flag for each that says whether it has ticked since the previous row.

    To scale them, give either `mean` and `std`, with one value a column, or the `half_life` in rows of a
    moving estimate, whose `warm_up` is as many rows unless given. To thin the ticks, give either `every`
    (each n-th, or the first in each period such as "100ms") or `changes` (those that change the top n
    levels). After a silence of `reset_after`, the features and the model start afresh.

    A feed that lacks the trades, or the adds and cancels, that a column needs is refused. With `any_feed`,
    such columns are 0 instead.
    """

    levels: int
    _: KW_ONLY
    columns: Sequence[str] = ("levels",)
    mean: ArrayLike | None = None
    std: ArrayLike | None = None
    half_life: float | None = None
    warm_up: int | None = None
    every: int | str | None = None
    changes: int | None = None
    decays: Sequence[str] = ()
    reset_after: str | None = None
    basket: Sequence[str] = ()
    extra: Sequence[str] = ()
    any_feed: bool = False

    def __post_init__(self) -> None:
        if (self.mean is None) != (self.std is None):
            raise ValueError("feature recipe: expected both `mean` and `std`, found one")
        if self.mean is not None and self.half_life is not None:
            raise ValueError("feature recipe: expected `mean` and `std` or `half_life`, found both")
        if self.warm_up is not None and self.half_life is None:
            raise ValueError("feature recipe: expected a `half_life` with `warm_up`, found none")
        if self.every is not None and self.changes is not None:
            raise ValueError("feature recipe: expected `every` or `changes`, found both")
        # Copies, so that a later change to the caller's array or list cannot change the recipe.
        for name in LISTS:
            object.__setattr__(self, name, tuple(listed(getattr(self, name))))
        for name in ("mean", "std", "half_life"):
            if getattr(self, name) is not None:
                values = np.asarray(getattr(self, name), dtype=np.float64)
                if not np.isfinite(values).all():
                    raise ValueError(f"feature recipe: expected a finite `{name}`, found {values}")
                copy = values.item() if name == "half_life" else tuple(values.ravel().tolist())
                object.__setattr__(self, name, copy)
        _native.feature_names(self.to_json())

    @property
    def names(self) -> list[str]:
        """The name of each value in a row."""
        return _native.feature_names(self.to_json())

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return len(self.names)

    def to_json(self) -> str:
        """The recipe as a model file stores it."""
        recipe: dict[str, Any] = {"levels": self.levels, "columns": self.columns}
        if self.mean is not None:
            recipe["scaling"] = {"fixed": {"mean": self.mean, "std": self.std}}
        if self.half_life is not None:
            warm_up = round(self.half_life) if self.warm_up is None else self.warm_up
            recipe["scaling"] = {"moving": {"half_life": self.half_life, "warm_up": warm_up}}
        if self.every is not None:
            recipe["sampling"] = {"every": self.every}
        if self.changes is not None:
            recipe["sampling"] = {"changes": self.changes}
        for name in LEFT_OUT_IF_UNUSED:
            value = getattr(self, name)
            if value is not None and value is not False and not (isinstance(value, tuple) and not value):
                recipe[name] = value
        return json.dumps(recipe, default=plain_number)


def plain_number(value: Any) -> int:
    """For NumPy's integers, which JSON does not know."""
    if isinstance(value, timedelta | np.timedelta64):
        raise ValueError(f'feature recipe: expected a time as text, such as "10ms", found {value!r}')
    return operator.index(value)


def time_columns(time_ns: ArrayLike) -> NDArray[np.float32]:
    """The recipe's "time" columns, as a new last axis, for a model of plain vectors.

    Takes integer nanoseconds, or NumPy datetimes of any unit.
    """
    times = np.asarray(time_ns)
    if times.dtype.kind in "mM":
        if np.isnat(times).any():
            raise ValueError("expected a time for every tick, found NaT")
        times = times.astype(f"{times.dtype.kind}8[ns]")
    elif times.dtype.kind not in "iu":
        raise TypeError(f"expected integer nanoseconds or datetimes, found {times.dtype}")
    shifts = [sum(TIME_BITS[piece + 1 :]) for piece in range(len(TIME_BITS))]
    pieces = times.astype(np.int64)[..., None] >> shifts & [2**bits - 1 for bits in TIME_BITS]
    return pieces.astype(np.float32)
