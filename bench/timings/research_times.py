"""What only Python has: tables in memory, labels, markouts and judging a forecast."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import attick
from harness import LONG, SHORT, Row, best, recording, sized
from subjects import RECIPE

SIZES = ((1, SHORT), (100, LONG))
HORIZON_NS = 100_000_000


def tables() -> Iterator[Row]:
    for symbols, ticks in SIZES:
        day = recording("parquet", symbols, ticks)
        want = attick.features(day, RECIPE)
        from_file = ("from Parquet", best(partial(attick.features, day, RECIPE), 2))
        frame = pd.read_parquet(day / "parquet")
        singles = frame.astype(dict.fromkeys(frame.select_dtypes("float").columns, "float32"))
        feeds = {"pandas": frame, "pandas in float32": singles, "Polars": pl.from_pandas(frame)}
        for title, feed in feeds.items():
            np.testing.assert_array_equal(attick.features(feed, RECIPE).rows, want.rows)
            python = best(partial(attick.features, feed, RECIPE), 2)
            yield sized(Row(f"Features from {title}", *from_file, python=python), ticks)

        copy = ("copying the rows", best(want.rows.copy))
        conversions = {"pandas": type(want).to_pandas, "Polars": pl.DataFrame, "pyarrow": pa.table}
        for title, convert in conversions.items():
            assert len(convert(want)) == len(want)
            yield sized(Row(f"Features to {title}", *copy, python=best(partial(convert, want))), ticks)


def labels_by_pandas(frame: pd.DataFrame) -> Any:
    books = frame[["symbol", "time_ns"]].assign(mid=(frame["bid_price"] + frame["ask_price"]) / 2)
    wanted = books[["symbol"]].assign(time_ns=books["time_ns"] + HORIZON_NS)
    return 1e4 * (pd.merge_asof(wanted, books, on="time_ns", by="symbol")["mid"] / books["mid"] - 1)


def judging() -> Iterator[Row]:
    horizon = f"{HORIZON_NS}ns"
    for symbols, ticks in SIZES:
        found = attick.replay(recording("dbn", symbols, ticks))
        frame = found.to_pandas()
        moves = attick.labels(found, horizon)
        known = ~np.isnan(moves + found["up"])
        np.testing.assert_allclose(moves[known], labels_by_pandas(frame)[known], atol=1e-6)
        signal = found["up"] - found["down"]
        merging = ("labels by pandas's `merge_asof`", best(partial(labels_by_pandas, frame)))
        for title, table in (("attick's table", found), ("a DataFrame", frame)):
            python = best(partial(attick.labels, table, horizon))
            yield sized(Row(f"`labels` of {title}", *merging, python=python), ticks)
        python = best(partial(attick.markouts, found, signal))
        yield sized(Row("`markouts` at three horizons", *merging, python=python), ticks)

        forecast = signal[known]
        actual = moves[known]
        ranking = (
            "pandas's rank correlation",
            best(partial(pd.Series(forecast).corr, pd.Series(actual), "spearman")),
        )
        judge = partial(attick.evaluate, horizon=horizon, time_ns=found.time_ns[known])
        python = best(partial(judge, forecast, actual, baseline=np.zeros_like(actual)))
        yield sized(Row("`evaluate` against a baseline", *ranking, python=python), ticks)
        classes = np.sign(actual).astype(np.int64)
        python = best(
            partial(judge, found.outputs[known], classes, classes=3, baseline=np.zeros_like(classes))
        )
        yield sized(Row("`evaluate` of three classes", *ranking, python=python), ticks)
