"""Whether a table's rows are still in the feed's order, which looking ahead depends on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# A sequence that falls across a pause this long is that of the next recording.
BETWEEN_RECORDINGS_NS = 60 * 10**9
# Late stamps are a feed's exception. A shuffle steps back as often as forward, and by far more than this.
LATEST_STAMP_NS = 10**9
FEWEST_STEPS_FORWARD_PER_STEP_BACK = 3

Flags = NDArray[np.bool_]
Numbers = NDArray[np.int64]


def recording_starts(sequences: Numbers, times: Numbers, starts: Flags) -> Flags:
    """Where the sequence begins again, as in several days' tables put end to end. Any other fall is refused.

    The rows are grouped by symbol, and `starts` marks each symbol's first row and each reset.
    """
    falls = np.zeros(len(starts), np.bool_)
    falls[1:] = (sequences[1:] <= sequences[:-1]) & ~starts[1:]
    for row in np.flatnonzero(falls):
        if sequences[row] != 0 and times[row] - times[row - 1] < BETWEEN_RECORDINGS_NS:
            raise ValueError(
                f"expected each symbol's rows in the feed's order, found the sequence {sequences[row]} after "
                f'{sequences[row - 1]}. Sort them, with frame.sort_index() or frame.sort_values("sequence"), '
                "and keep several recordings one after another"
            )
    return falls


def check_times(times: Numbers, starts: Flags, marks_resets: bool) -> None:
    """For rows with no sequence, grouped as above. With no marked resets, a long step back is a new day."""
    steps = np.diff(times)[~starts[1:]]
    back = np.count_nonzero(steps < 0)
    forward = np.count_nonzero(steps > 0)
    is_often = back > forward or (back > 1 and back * FEWEST_STEPS_FORWARD_PER_STEP_BACK > forward)
    if is_often or (marks_resets and (steps < -LATEST_STAMP_NS).any()):
        raise ValueError(
            f"expected each symbol's rows in the feed's order, found that time_ns goes back at {back} of "
            f'{len(steps)} steps. Sort them, with frame.sort_values("time_ns", kind="stable"), '
            "or keep the sequence column if this is the feed's order"
        )


def check_baskets(streams: NDArray[Any], symbols: NDArray[Any], times: Numbers, resets: Flags) -> None:
    """A basket's reset reaches the other members by its place in the table, which sorting by symbol loses."""
    if not resets.any():
        return
    _, firsts = np.unique(symbols, return_index=True)
    lasts = len(symbols) - 1 - np.unique(symbols[::-1], return_index=True)[1]
    in_turn = np.lexsort((firsts, streams[firsts]))
    ended = lasts[in_turn[:-1]]
    begun = firsts[in_turn[1:]]
    shares_resets = (streams[ended] == streams[begun]) & np.isin(streams[begun], streams[resets])
    if (shares_resets & (ended < begun) & (times[ended] > times[begun])).any():
        raise ValueError(
            "expected a basket's rows in the feed's order, found one member's after another's. "
            'Sort them, with frame.sort_index() or frame.sort_values(["time_ns", "sequence"])'
        )
