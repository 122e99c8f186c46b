"""A whole feed as a table: of books, of a model's rows, or of its predictions."""

import os
from collections.abc import Iterable, Mapping

from . import _native
from ._arguments import (
    ArrowTable,
    Device,
    Feed,
    FeedArguments,
    PathLike,
    Statics,
    engine_arguments,
    feed_arguments,
)
from ._features import Features
from ._progress import Progress
from ._results import FeatureRows, Predictions, TickTable


def book(
    feed: Feed,
    levels: int | None = 10,
    *,
    format: str | None = None,
    symbols: str | Iterable[str] = (),
    rename: Mapping[str, str] | None = None,
    merge: bool = False,
    ticks: int | None = None,
    seed: int = 0,
    progress: Progress = False,
) -> TickTable:
    """The rebuilt book after every tick, with NaN where it is not `levels` deep.

    `feed` is files or folders, any Arrow table such as a DataFrame, or None for the simulator with `seed`.
    `ticks` stops it early, and `symbols` filters it. `rename` maps a table's own names for its columns to
    attick's. Files go in the order of their times, or are interleaved by time with `merge`. `progress` is
    True, or a function of the bytes read and their total. A damaged file raises `ValueError`.

    With `levels=None` there are as many as the feed records, or 10 of a full book.
    """
    arguments = _existing(feed_arguments(feed, format, symbols, rename, merge, ticks, seed))
    return TickTable(_native.read_books(arguments, levels, progress))


def features(
    feed: Feed,
    recipe: Features | str,
    *,
    format: str | None = None,
    symbols: str | Iterable[str] = (),
    rename: Mapping[str, str] | None = None,
    merge: bool = False,
    ticks: int | None = None,
    seed: int = 0,
    extra: PathLike | ArrowTable | None = None,
    progress: Progress = False,
) -> FeatureRows:
    """The rows that a model with this recipe, or a recipe's JSON, would get. `feed` is read as by `book`.

    `extra` is a file or a table with the recipe's extra columns, which is joined by time.
    """
    arguments = _existing(feed_arguments(feed, format, symbols, rename, merge, ticks, seed, extra))
    text = recipe if isinstance(recipe, str) else recipe.to_json()
    parts, values = _native.read_features(arguments, text, progress)
    return FeatureRows(parts, _native.feature_names(text), values)


def replay(
    feed: Feed,
    model: _native.Model | PathLike | None = None,
    *,
    device: Device = "cpu",
    threads: int = 1,
    half: bool = False,
    int8: bool = False,
    static: Statics = None,
    max_symbols: int | None = None,
    format: str | None = None,
    symbols: str | Iterable[str] = (),
    rename: Mapping[str, str] | None = None,
    merge: bool = False,
    ticks: int | None = None,
    seed: int = 0,
    extra: PathLike | ArrowTable | None = None,
    progress: Progress = False,
) -> Predictions:
    """A prediction for every tick, from the engine that a gateway links. `feed` is read as by `features`.

    With no `model`, the embedded one runs. `static` holds a window model's static inputs, for all symbols or
    in a dictionary by symbol, where the key None stands for the rest.
    """
    arguments = _existing(feed_arguments(feed, format, symbols, rename, merge, ticks, seed, extra))
    engine = engine_arguments(device, threads, half, int8, static, max_symbols)
    loaded = _native.as_model(model)
    return Predictions(_native.read_predictions(arguments, loaded, engine, progress), loaded.output_names)


def _existing(arguments: FeedArguments) -> FeedArguments:
    """Raises the usual FileNotFoundError."""
    for path in [*arguments.paths, arguments.extra]:
        if isinstance(path, str) and path != "-":
            os.stat(path)
    return arguments
