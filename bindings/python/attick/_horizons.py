"""Looking ahead in a table of ticks, without ever passing a reset.

A *session* is one symbol's rows between two resets. The state of the book at some time is that of the
session's last row at or before it, which a binary search finds.
"""

import numbers
from datetime import timedelta
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._rows import column_names
from ._table import names_of

Duration = str | timedelta | np.timedelta64
"""Such as "100ms" or "1s"."""
Rows = NDArray[np.int64]

NOWHERE = -1
# At these ticks the best bid and ask are not prices that one could have traded at.
UNSOUND = ("crossed", "one_sided", "halted", "gap")


def duration_ns(duration: object, what: str) -> int:
    if isinstance(duration, str):
        return _native.duration_ns(duration)
    if not isinstance(duration, timedelta | np.timedelta64):
        raise TypeError(f'expected a time such as "100ms" as the {what}, found {duration!r}')
    # A Timedelta of pandas has nanoseconds that NumPy's own conversion would drop.
    exact = np.timedelta64(getattr(duration, "asm8", duration))
    if np.datetime_data(exact.dtype)[0] == "generic" or not exact >= np.timedelta64(0):
        raise ValueError(f"expected a {what} of 0 or more, with a unit, found {duration!r}")
    return int(exact // np.timedelta64(1, "ns"))


def is_count(horizon: object) -> TypeGuard[int]:
    return isinstance(horizon, numbers.Integral) and not isinstance(horizon, np.timedelta64)


def whole_times(values: Any) -> NDArray[np.int64]:
    times = np.asarray(values)
    if times.dtype.kind not in "iu":
        raise TypeError(f"expected whole nanoseconds in time_ns, found {times.dtype}")
    return times.astype(np.int64, copy=False)


def has_status(table: Any, statuses: tuple[str, ...]) -> NDArray[np.bool_]:
    codes, names = names_of(table, "status")
    return np.isin(names, statuses)[codes] if names else np.zeros(0, np.bool_)


class Sessions:
    """The sessions and prices of a table that has the columns of `attick.book`, `features` or `replay`."""

    def __init__(self, table: Any) -> None:
        present = column_names(table) or []
        needed = ["symbol", "time_ns", "status", "bid_price", "ask_price"]
        if missing := [name for name in needed if name not in present]:
            raise ValueError(
                f"expected a table from attick.book, features or replay, or from --quotes, found no {missing}"
            )
        is_unsound = has_status(table, UNSOUND)
        self.bid = np.where(is_unsound, np.nan, np.asarray(table["bid_price"], np.float64))
        self.ask = np.where(is_unsound, np.nan, np.asarray(table["ask_price"], np.float64))
        self.mid = (self.bid + self.ask) / 2
        if len(self.mid) and np.isnan(self.mid).all():
            raise ValueError("expected a bid and an ask at some tick, found none: ready rows carry no prices")

        symbols = names_of(table, "symbol").codes
        self._order = np.argsort(symbols, kind="stable")
        self._times = whole_times(table["time_ns"])[self._order]
        starts = _changes(symbols[self._order])
        if "reset" in present:
            streams = np.asarray(table["stream"]) if "stream" in present else symbols
            starts |= _changes(_resets_so_far(streams, np.asarray(table["reset"], np.bool_))[self._order])
        else:
            # A file of predictions does not mark resets, so anything that may be one counts.
            starts |= has_status(table, ("gap", "warming"))[self._order]
            starts[1:] |= self._times[1:] < self._times[:-1]
        self._bounds = np.append(np.flatnonzero(starts), len(starts))

    def rows_ahead(self, count: int) -> Rows:
        """For each row, the row of its session that is `count` later, or `NOWHERE`."""
        ends = np.repeat(self._bounds[1:], np.diff(self._bounds))
        found = np.arange(len(ends)) + min(count, len(ends))
        return self._in_table_order(np.where(found < ends, found, NOWHERE))

    def time_ahead(self, ahead_ns: int) -> Rows:
        """For each row, the last of its session at or before that much later. It is `NOWHERE` if the session
        ends before then, since nobody knows what the prices were."""
        if ahead_ns == 0:
            return np.arange(len(self._order))
        found = np.full(len(self._order), NOWHERE)
        starts, ends = self._bounds[:-1], self._bounds[1:]
        is_long = ends - starts > 1
        for start, end in zip(starts[is_long].tolist(), ends[is_long].tolist(), strict=True):
            # A tick that is stamped before the one ahead of it was still known only after it.
            times = np.maximum.accumulate(self._times[start:end])
            if ahead_ns <= int(times[-1]) - int(times[0]):
                known = np.searchsorted(times, times[-1] - ahead_ns, "right")
                found[start : start + known] = (
                    start + np.searchsorted(times, times[:known] + ahead_ns, "right") - 1
                )
        return self._in_table_order(found)

    def _in_table_order(self, found: Rows) -> Rows:
        rows = np.empty_like(found)
        rows[self._order] = np.where(found == NOWHERE, NOWHERE, self._order[found])
        return rows


def at(prices: NDArray[np.float64], rows: Rows) -> NDArray[np.float64]:
    return np.where(rows == NOWHERE, np.nan, prices[rows])


def basis_points(change: NDArray[np.float64], mid: NDArray[np.float64]) -> NDArray[np.float64]:
    """A price that rises is positive also below zero. Nothing is a share of a mid of zero."""
    return 1e4 * change / np.where(mid == 0, np.nan, np.abs(mid))


def _changes(values: NDArray[Any]) -> NDArray[np.bool_]:
    changes = np.ones(len(values), np.bool_)
    changes[1:] = values[1:] != values[:-1]
    return changes


def _resets_so_far(streams: NDArray[Any], resets: NDArray[np.bool_]) -> Rows:
    """A number that changes, among the rows of one stream, at each of its resets. A basket's reset is marked
    on one member's row, and holds for all."""
    order = np.argsort(streams, kind="stable")
    counts = np.empty(len(order), np.int64)
    counts[order] = np.cumsum(resets[order])
    return counts
