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
from ._row_order import check_baskets, check_times, recording_starts
from ._rows import column_names
from ._table import Names, names_of

Duration = str | timedelta | np.timedelta64
"""Such as "100ms" or "1s"."""
Rows = NDArray[np.int64]

NOWHERE = -1
# At these ticks the best bid and ask are not prices that one could have traded at.
UNSOUND = ("crossed", "one_sided", "halted", "gap")
# `attick book` writes this after the status of a tick at which its symbol starts afresh.
RESET_MARK = "+reset"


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


def has_status(status: Names, wanted: tuple[str, ...]) -> NDArray[np.bool_]:
    codes, names = status
    return np.isin(names, wanted)[codes] if names else np.zeros(0, np.bool_)


class Sessions:
    """The sessions and prices of a table that has the columns of `attick.book`, `features` or `replay`."""

    def __init__(self, table: Any, reset_after: Duration | None = None) -> None:
        present = column_names(table) or []
        needed = ["symbol", "time_ns", "status", "bid_price", "ask_price"]
        if missing := [name for name in needed if name not in present]:
            raise ValueError(
                f"expected a table from attick.book, features or replay, or from --quotes, found no {missing}"
            )
        status = names_of(table, "status")
        is_unsound = has_status(status, UNSOUND)
        self.bid = np.where(is_unsound, np.nan, np.asarray(table["bid_price"], np.float64))
        self.ask = np.where(is_unsound, np.nan, np.asarray(table["ask_price"], np.float64))
        self.mid = (self.bid + self.ask) / 2
        if len(self.mid) and np.isnan(self.mid).all():
            raise ValueError("expected a bid and an ask at some tick, found none: ready rows carry no prices")

        symbols, self._names = names_of(table, "symbol")
        times = whole_times(table["time_ns"])
        self._order = np.argsort(symbols, kind="stable")
        self._times = times[self._order]
        self._symbols = symbols[self._order]
        self._sequences = (
            np.asarray(table["sequence"], np.int64)[self._order] if "sequence" in present else None
        )
        starts = _changes(self._symbols)
        if "reset" in present:
            streams = np.asarray(table["stream"]) if "stream" in present else symbols
            resets = np.asarray(table["reset"], np.bool_)
            check_baskets(streams, symbols, times, resets)
            starts |= _changes(_resets_so_far(streams, resets)[self._order])
            makes_no_row = is_unsound | has_status(status, ("invalid",))
            # A symbol outside a basket has the basket's stream, but is only ever skipped. A member's skipped
            # tick is sound, and shows that the session went on.
            is_row = resets | ~(makes_no_row | has_status(status, ("skipped",)))
            makes_no_row |= np.bincount(symbols, is_row)[symbols] == 0
            starts |= _awaits_reset(streams, resets, makes_no_row)[self._order]
        # Only a row's own mark excuses it: in a shuffled basket, most steps pass some member's reset.
        is_marked = _changes(self._symbols) | resets[self._order] if "reset" in present else starts
        if self._sequences is None:
            check_times(self._times, starts, marks_resets="reset" in present)
        else:
            starts |= recording_starts(self._sequences, self._times, is_marked)
        if reset_after is not None:
            if (silence_ns := duration_ns(reset_after, "reset_after")) == 0:
                raise ValueError(f"expected a reset_after above zero, found {reset_after!r}")
            starts[1:] |= np.diff(self._times) >= silence_ns
        # A gap that never ends is followed by no reset.
        starts |= has_status(status, ("gap",))[self._order]
        if "reset" not in present:
            # Nothing marks the resets, so anything that may be one counts.
            marked = [name for name in status.names if name.endswith(RESET_MARK)]
            starts |= has_status(status, ("warming", *marked))[self._order]
            starts[1:] |= self._times[1:] < self._times[:-1]
        self._bounds = np.append(np.flatnonzero(starts), len(starts))

    def join(self, rows: "Sessions") -> Rows:
        """The row of this book for each of `rows`, some of its ticks. Their resets become its own."""
        places = self._places_of(rows)
        starts = np.zeros(len(self._order), np.bool_)
        starts[self._bounds[:-1]] = True
        for row in rows._bounds[1:-1].tolist():
            if rows._symbols[row - 1] != rows._symbols[row]:
                continue
            before, after = places[row - 1 : row + 1]
            # The reset fell among the ticks that were thinned out. Unless the book has it too, its
            # cause is a silence.
            if not starts[before + 1 : after + 1].any():
                starts[before + 1 + np.diff(self._times[before : after + 1]).argmax()] = True
        self._bounds = np.append(np.flatnonzero(starts), len(starts))
        found = np.empty_like(places)
        found[rows._order] = self._order[places]
        return found

    def _places_of(self, rows: "Sessions") -> Rows:
        """Joins on symbol and sequence, with both tables grouped by symbol."""
        if self._sequences is None or rows._sequences is None:
            raise ValueError("expected a sequence column in the rows and in the book, found one without")
        codes = {name: code for code, name in enumerate(self._names)}
        symbols = np.array([codes.get(name, NOWHERE) for name in rows._names], np.int64)[rows._symbols]
        span = max(self._sequences.max(initial=0), rows._sequences.max(initial=0)) + 1
        keys = self._symbols.astype(np.int64) * span + self._sequences
        wanted = symbols * span + rows._sequences
        falls = (np.diff(wanted) <= 0) & (np.diff(symbols) == 0)
        if (np.diff(keys) <= 0).any() or falls.any():
            raise ValueError("expected rows and a book of one recording, found a sequence that begins again")
        places = np.searchsorted(keys, wanted)
        if not np.isin(wanted, keys).all() or (self._times[places] != rows._times).any():
            raise ValueError(
                "expected every row's symbol, sequence and time in the book, found a row that it lacks. "
                "Read both from the same feed, with the same settings"
            )
        return places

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


def _awaits_reset(
    streams: NDArray[Any], resets: NDArray[np.bool_], makes_no_row: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """The ticks that lie between a stream's last row and its reset.

    A reset is marked on the first row after the break. The ticks just before that row, such as a one-sided
    book at the open, may be past the break too, and must not make the session before it seem to go on.
    """
    awaits = np.zeros(len(streams), np.bool_)
    if not (resets.any() and makes_no_row.any()):
        return awaits
    order = np.argsort(streams, kind="stable")
    # The last place stands for "none", so that every tick has a next row.
    row_places = np.where(makes_no_row[order], len(order) - 1, np.arange(len(order)))
    next_rows = order[np.minimum.accumulate(row_places[::-1])[::-1]]
    awaits[order] = makes_no_row[order] & resets[next_rows] & (streams[next_rows] == streams[order])
    return awaits
