"""examples/backtest.py, against attick.replay of the same books and against its own fills.

hftbacktest holds NumPy back, so `make test-backtest` runs this in an environment of its own.
"""

import contextlib
import io
import re
import runpy
import sys
from pathlib import Path

import numpy as np

import attick

TICKS = 3000
EXAMPLE = Path(__file__).parents[1] / "examples/backtest.py"
NativeEngine = attick.Engine
polled = []


class WatchedEngine:
    def __init__(self, *arguments):
        self.engine = NativeEngine(*arguments)

    def __getattr__(self, name):
        return getattr(self.engine, name)

    def poll(self):
        prediction = self.engine.poll()
        polled.extend([prediction] if prediction else [])
        return prediction


def run_example(*options):
    """Its ticks, trades, profit and fees."""
    polled.clear()
    sys.argv = [str(EXAMPLE), f"--ticks={TICKS}", *options]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    return [float(number.replace(",", "")) for number in re.findall(r"[-+]?\d[\d,.]*", printed.getvalue())]


attick.Engine = WatchedEngine
ticks, trades, profit, fees = run_example("--fee-bps=0", "--latency-ns=0")
books = attick.book(None, levels=1, ticks=TICKS)
# The backtest ends with the last book, which nobody can then trade on.
assert ticks == len(polled) == TICKS - 1, ticks
want = attick.replay(books, ticks=TICKS - 1)
for name in ("time_ns", "status", "bid_price", "bid_size", "ask_price", "ask_size"):
    np.testing.assert_array_equal([getattr(each, name) for each in polled], want[name], name)
np.testing.assert_array_equal([each.outputs for each in polled], want.outputs)

# With no latency, each change of side is one trade at its own tick's quote.
signal = want["up"] - want["down"]
position = 0
cash = 0.0
changes = 0
for row in np.flatnonzero((want.status == "ok") & (np.abs(signal) > 0.2)):
    if missing := np.sign(signal[row]) - position:
        cash -= missing * want["ask_price" if missing > 0 else "bid_price"][row]
        position += missing
        changes += 1
final_mid = (books["bid_price"][-1] + books["ask_price"][-1]) / 2
assert trades == changes > 5, (trades, changes)
assert abs(profit - (cash + position * final_mid)) < 0.0051 and fees == 0, (profit, cash, position)
print(f"the backtest's {len(polled):,} predictions and {changes} trades are right")
