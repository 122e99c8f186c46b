"""The rows that a feed gives for training."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import PathLike, listed
from ._features import Features
from ._progress import Progress


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """The rows that a model would get from a feed, in feed order. Each array has one entry a row."""

    rows: NDArray[np.float32]
    time_ns: NDArray[np.int64]
    symbol: NDArray[np.str_]
    mid: NDArray[np.float64]
    """In currency units. NaN for a table of ready features."""
    reset: NDArray[np.bool_]
    """True where a live model would forget the symbol's history first: no training window may span it."""
    columns: list[str]
    anomalies: dict[str, int]
    account: list[str]
    """How the input was read, and which messages, symbols and files were passed over."""

    def __len__(self) -> int:
        return len(self.rows)


def features(
    feed: PathLike | Iterable[PathLike] | None,
    recipe: Features | str,
    *,
    format: str | None = None,
    symbols: str | Iterable[str] = (),
    rename: Mapping[str, str] | None = None,
    merge: bool = False,
    ticks: int | None = None,
    seed: int = 0,
    progress: Progress = False,
) -> FeatureRows:
    """Reads files or folders, or runs the simulator with `seed` if `feed` is None.

    `recipe` may also be a recipe's JSON. `ticks` stops the feed early, and `symbols` filters it. `rename`
    maps a table's own names for its columns to attick's. Files go in the order of their times, or are
    interleaved by time with `merge`. `progress` is True, or a function of the bytes read and their total.
    A damaged file raises `ValueError`.
    """
    paths = [] if feed is None else [os.fspath(path) for path in listed(feed)]
    if feed is not None and not paths:
        raise ValueError("expected at least one path, or None for the simulator, found an empty list")
    for path in paths:
        if path != "-":
            os.stat(path)  # Raises the usual FileNotFoundError.
    text = recipe if isinstance(recipe, str) else recipe.to_json()
    columns = _native.feature_names(text)
    renames = list((rename or {}).items())
    found = _native.read_features(paths, text, format, listed(symbols), renames, merge, ticks, seed, progress)
    return FeatureRows(
        rows=found["values"].reshape(-1, len(columns)),
        time_ns=found["time_ns"],
        symbol=np.array(found["names"], dtype=np.str_)[found["slots"]],
        mid=found["mid"],
        reset=found["reset"],
        columns=columns,
        anomalies=found["anomalies"],
        account=found["account"],
    )
