"""What happened after each tick, and what trading on a signal would have earned."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._horizons import Duration, Rows, Sessions, at, basis_points, duration_ns, has_status, is_count
from ._results import Predictions
from ._table import Table, names_of

# A trade that leaves at its entry's price must not count as a hit through rounding.
ROUNDING_BPS = 1e-9


def labels(
    rows: Any, horizon: Duration | int = "1s", *, book: Any = None, reset_after: Duration | None = None
) -> NDArray[np.float64]:
    """For each row, the move of its symbol's mid over the `horizon`, in basis points.

    `rows` is a table from `book`, `features` or `replay`, or a DataFrame of one in the same order. `horizon`
    is a time, or a count of the symbol's rows. The label is NaN where the horizon passes a reset or the
    symbol's last row, and where the book at either end is crossed, one-sided, halted or in a gap.

    For rows that a recipe has thinned, `book` is `attick.book(feed, 1)`. The prices and a count then come
    from its ticks, and the resets of both tables hold. A symbol's silence of `reset_after` is a reset too,
    for a table that does not mark those of its recipe, such as a book on its own.
    """
    sessions, own = _sessions_and_rows(rows, book, reset_after)
    if is_count(horizon):
        later = sessions.rows_ahead(_positive(int(horizon)))
    else:
        later = sessions.time_ahead(_positive(duration_ns(horizon, "horizon")))
    return basis_points(at(sessions.mid, later) - sessions.mid, sessions.mid)[own]


def markouts(
    predictions: Any,
    signal: str | ArrayLike | None = None,
    horizons: Duration | Iterable[Duration] = ("100ms", "1s", "10s"),
    *,
    threshold: float = 0.0,
    fee_bps: float = 0.0,
    latency: Duration = "0ns",
    book: Any = None,
    reset_after: Duration | None = None,
) -> Table:
    """What one unit traded on every signal would have earned, with a row for each horizon.

    `predictions`, `book` and `reset_after` are as for `labels`. `signal` is a column's name or a number a
    row, by default the model's only output. A pandas Series is aligned by its index. Above `threshold` it
    buys, and below minus that it sells, unless it is warming.

    A trade enters at the book as it stands `latency` after its tick, and leaves the horizon after that. It
    crosses the spread and pays `fee_bps` both times. The means are in basis points of the entry's mid:

    - `trades`: those that have a sound book at both ends, and pass no reset
    - `markout_bps`: from mid to mid, in the trade's direction
    - `spread_bps`: the two half spreads
    - `profit_bps`: the markout less the spread and both fees
    - `hit_rate`: the share of trades whose profit is above zero
    """
    if not (0 <= threshold < math.inf and math.isfinite(fee_bps)):
        raise ValueError(
            f"expected a finite fee and a threshold of 0 or more, found {fee_bps} and {threshold}"
        )
    given = [horizons] if isinstance(horizons, str) or not isinstance(horizons, Iterable) else horizons
    if not (horizons_ns := [_positive(duration_ns(horizon, "horizon")) for horizon in given]):
        raise ValueError("expected at least one horizon, found none")
    latency_ns = duration_ns(latency, "latency")
    sessions, own = _sessions_and_rows(predictions, book, reset_after)
    values = _signal(predictions, signal, len(own))
    trades = (np.abs(values) > threshold) & ~has_status(names_of(predictions, "status"), ("warming",))
    side = np.sign(values[trades])
    half_spread = (sessions.ask - sessions.bid) / 2

    entries = sessions.time_ahead(latency_ns)[own[trades]]
    entry_mid = at(sessions.mid, entries)
    figures = []
    for horizon_ns in horizons_ns:
        exits = sessions.time_ahead(latency_ns + horizon_ns)[own[trades]]
        markout = basis_points(side * (at(sessions.mid, exits) - entry_mid), entry_mid)
        spread = basis_points(at(half_spread, entries) + at(half_spread, exits), entry_mid)
        is_known = ~np.isnan(markout)
        figures.append(_figures(horizon_ns, markout[is_known], spread[is_known], fee_bps))
    return Table({name: np.array([row[name] for row in figures]) for name in figures[0]})


def _sessions_and_rows(rows: Any, book: Any, reset_after: Duration | None) -> tuple[Sessions, Rows]:
    """The sessions that give the prices, and where each of `rows` is in them."""
    if book is None:
        sessions = Sessions(rows, reset_after)
        return sessions, np.arange(len(sessions.mid))
    sessions = Sessions(book, reset_after)
    return sessions, sessions.join(Sessions(rows))


def _figures(
    horizon_ns: int, markout: NDArray[np.float64], spread: NDArray[np.float64], fee_bps: float
) -> dict[str, float]:
    profit = markout - spread - 2 * fee_bps
    each = {
        "markout_bps": markout,
        "spread_bps": spread,
        "profit_bps": profit,
        "hit_rate": profit > ROUNDING_BPS,
    }
    means = {name: float(values.mean()) if len(values) else math.nan for name, values in each.items()}
    return {"horizon_ns": horizon_ns, "trades": len(profit), **means}


def _signal(table: Any, signal: str | ArrayLike | None, rows: int) -> NDArray[np.float64]:
    if signal is None:
        outputs = table.output_names if isinstance(table, Predictions) else []
        if len(outputs) != 1:
            raise ValueError(
                f"expected a model with one output, found {outputs or 'no model'}. "
                'Pass a signal whose sign is the side to trade, such as table["up"] - table["down"]'
            )
        signal = outputs[0]
    values = np.asarray(table[signal] if isinstance(signal, str) else signal, np.float64)
    if values.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"expected a signal for each of {rows} rows, found shape {[*values.shape]}")
    return values.ravel()[_signal_order(table, signal, rows)]


def _signal_order(table: Any, signal: Any, rows: int) -> Rows | slice:
    """Where each row's value is in a signal from pandas. A table with no index has its rows' numbers."""
    if not hasattr(signal, "iloc"):
        return slice(None)
    index = signal.index
    has_index = hasattr(table, "iloc")
    if index.equals(table.index) if has_index else index.is_monotonic_increasing:
        return slice(None)
    if index.is_unique:
        order: Rows = index.get_indexer(table.index if has_index else np.arange(rows))
        if np.array_equal(np.sort(order), np.arange(rows)):
            return order
    raise ValueError(
        "expected a signal with the index of the table, found another. "
        "Pass signal.to_numpy() if it is in the order of the rows"
    )


def _positive(horizon: int) -> int:
    if horizon < 1:
        raise ValueError(f"expected a horizon above zero, found {horizon}")
    return horizon
