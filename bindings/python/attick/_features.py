"""Feature recipes."""

import json
import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import listed

TIME_BITS = (16, 24, 24)
"""The bits of a time's nanoseconds in each of its three columns. Float32 holds any 24 exactly."""


@dataclass(frozen=True)
class Features:
    """How books become a model's rows. `Features(levels=n)` gives 4n columns in `attick book` order.

    `columns` is any of "levels", "raw_levels", "spread", "imbalance", "microprice",
    "order_flow_imbalance", "mid_return", "time_gap" and "time", in the order wanted. "time" is three columns
    for time-aware attention, which are never scaled.

    To scale them, give either `mean` and `std`, with one value a column, or the `half_life` in rows of a
    moving estimate, whose `warm_up` is as many rows unless given. To thin the ticks, give either `every`
    (each n-th) or `changes` (those that change the top n levels).
    """

    levels: int
    _: KW_ONLY
    columns: Sequence[str] = ("levels",)
    mean: ArrayLike | None = None
    std: ArrayLike | None = None
    half_life: float | None = None
    warm_up: int | None = None
    every: int | None = None
    changes: int | None = None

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
        object.__setattr__(self, "columns", tuple(listed(self.columns)))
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
        return json.dumps(recipe, default=operator.index)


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
