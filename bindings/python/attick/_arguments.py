"""Arguments that several functions take alike, gathered for the native module."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeGuard, runtime_checkable

from numpy.typing import ArrayLike

from ._rows import as_rows

PathLike = str | os.PathLike[str]
Device = Literal["cpu", "cuda", "reference"]
Statics = ArrayLike | Mapping[str | None, ArrayLike] | None
"""A window model's static inputs: for all symbols, or by symbol, where None stands for the rest."""


@runtime_checkable
class ArrowTable(Protocol):
    """A table of pandas, polars, PyArrow, DuckDB or attick itself."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Feed = PathLike | Iterable[PathLike] | ArrowTable | None
"""Files or folders, a table, or None for the simulator."""


@dataclass(frozen=True)
class FeedArguments:
    paths: list[str]
    table: ArrowTable | None
    format: str | None
    symbols: list[str]
    renames: list[tuple[str, str]]
    merge: bool
    ticks: int | None
    seed: int
    extra: str | ArrowTable | None


@dataclass(frozen=True)
class EngineArguments:
    device: Device
    threads: int
    half: bool
    int8: bool
    statics: list[tuple[str | None, list[float]]]
    max_symbols: int | None


def feed_arguments(
    feed: Feed,
    format: str | None,
    symbols: str | Iterable[str],
    rename: Mapping[str, str] | None,
    merge: bool,
    ticks: int | None,
    seed: int = 0,
    extra: PathLike | ArrowTable | None = None,
) -> FeedArguments:
    table = feed if is_table(feed) else None
    paths = [] if feed is None or table is not None else _paths(feed)
    if extra is not None and not is_table(extra):
        (extra,) = _paths([extra])
    renames = list((rename or {}).items())
    return FeedArguments(paths, table, format, listed(symbols), renames, merge, ticks, seed, extra)


def engine_arguments(
    device: Device, threads: int, half: bool, int8: bool, static: Statics, max_symbols: int | None
) -> EngineArguments:
    by_symbol = {} if static is None else static if isinstance(static, Mapping) else {None: static}
    statics = [(symbol, as_rows(values, None).ravel().tolist()) for symbol, values in by_symbol.items()]
    return EngineArguments(device, threads, half, int8, statics, max_symbols)


def is_table(value: object) -> TypeGuard[ArrowTable]:
    """A single column offers Arrow's stream too, but it may be a list of paths."""
    is_column = len(getattr(value, "shape", ())) == 1
    return isinstance(value, ArrowTable) and not is_column


def listed(one_or_many: Any) -> list[Any]:
    return [one_or_many] if isinstance(one_or_many, str | os.PathLike) else list(one_or_many)


def _paths(feed: Any) -> list[str]:
    if isinstance(feed, Mapping) or hasattr(type(feed), "columns"):
        raise TypeError(f"expected paths, or a table with __arrow_c_stream__, found {type(feed).__name__}")
    given = listed(feed)
    if any(is_table(each) or hasattr(type(each), "columns") for each in given):
        raise TypeError(
            "expected paths or one table, found a list with a table in it. Concatenate the tables and sort "
            'them by time, as with pandas.concat(tables).sort_values("time_ns", kind="stable")'
        )
    if not (paths := [os.fspath(path) for path in given]):
        raise ValueError("expected at least one path, found an empty list")
    return paths
