"""A model inside hftbacktest: python examples/backtest.py [FEED.npz] [--model FILE]

hftbacktest owns the loop, the orders and their latency. attick.Engine gets each top of the book and each
trade as the backtest sees it, and answers as it would in a gateway. The strategy holds one lot on the side
that the model favours, and crosses the spread to get there. With no feed, attick's simulator makes the books.
"""

import argparse
from typing import Any, Literal

import hftbacktest as hft
import numpy as np
from hftbacktest.types import event_dtype
from numpy.typing import NDArray

import attick

ASSET = 0
END_OF_DATA = 1
NEW_FEED = 2
SECOND_NS = 10**9


def simulated_events(ticks: int) -> NDArray[np.void]:
    """For each tick and side, an event that removes the last best level and one that sets the new."""
    books = attick.book(None, levels=1, ticks=ticks)
    events = np.zeros((len(books), 2, 2), event_dtype)
    events["exch_ts"] = events["local_ts"] = books.time_ns[:, None, None]
    for at, (side, flag) in enumerate({"bid": hft.BUY_EVENT, "ask": hft.SELL_EVENT}.items()):
        events["ev"][:, :, at] = hft.DEPTH_EVENT | hft.EXCH_EVENT | hft.LOCAL_EVENT | flag
        events["px"][1:, 0, at] = books[f"{side}_price"][:-1]
        events["px"][:, 1, at] = books[f"{side}_price"]
        events["qty"][:, 1, at] = books[f"{side}_size"]
    return events[events["px"] > 0]


def hand_over(backtest: Any, engine: attick.Engine, symbol: int) -> None:
    """Gives the engine the trades since the last call and then the top of the book, as one tick."""
    now = backtest.current_timestamp
    for trade in backtest.last_trades(ASSET):
        aggressor: Literal["bid", "ask"] = "bid" if trade["ev"] & hft.BUY_EVENT else "ask"
        engine.on_event(
            symbol, now, "trade", side=aggressor, price=trade["px"], size=trade["qty"], last=False
        )
    backtest.clear_last_trades(ASSET)
    depth = backtest.depth(ASSET)
    engine.on_event(symbol, now, "clear", last=False)
    if not np.isnan(depth.best_bid):
        engine.on_event(
            symbol, now, "level", side="bid", price=depth.best_bid, size=depth.best_bid_qty, last=False
        )
    if not np.isnan(depth.best_ask):
        engine.on_event(
            symbol, now, "level", side="ask", price=depth.best_ask, size=depth.best_ask_qty, last=False
        )
    engine.on_event(symbol, now, "nothing")


def trade_towards(backtest: Any, position: float, order_id: int) -> None:
    """Sends a market order for the difference, unless one is still on its way."""
    backtest.clear_inactive_orders(ASSET)
    missing = position - backtest.position(ASSET)
    depth = backtest.depth(ASSET)
    if len(backtest.orders(ASSET)) > 0 or abs(missing) < depth.lot_size / 2:
        return
    submit = backtest.submit_buy_order if missing > 0 else backtest.submit_sell_order
    price = depth.best_ask if missing > 0 else depth.best_bid
    submit(ASSET, order_id, price, abs(missing), hft.GTC, hft.MARKET, False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("feed", nargs="?", help="in hftbacktest's own format")
    parser.add_argument(
        "--model", help='of one level, with outputs "down" and "up"; by default the embedded one'
    )
    parser.add_argument("--ticks", type=int, default=20_000, help="of the simulator")
    parser.add_argument("--tick-size", type=float, default=0.01)
    parser.add_argument("--lot-size", type=float, default=1.0)
    parser.add_argument("--latency-ns", type=int, default=100_000, help="of an order, each way")
    parser.add_argument("--fee-bps", type=float, default=0.1)
    parser.add_argument("--threshold", type=float, default=0.2, help='of "up" less "down"')
    options = parser.parse_args()

    # The backtest reads an array where it lies, so this name must outlive it.
    events = options.feed or simulated_events(options.ticks)
    asset = (
        hft.BacktestAsset()
        .data([events])
        .linear_asset(1.0)
        .constant_order_latency(options.latency_ns, options.latency_ns)
        .risk_adverse_queue_model()
        .no_partial_fill_exchange()
        .trading_value_fee_model(0.0, options.fee_bps / 1e4)
        .tick_size(options.tick_size)
        .lot_size(options.lot_size)
        .last_trades_capacity(1000)
    )
    backtest = hft.HashMapMarketDepthBacktest([asset])
    engine = attick.Engine(options.model)
    symbol = engine.add_symbol("asset")
    down, up = (engine.output_names.index(name) for name in ("down", "up"))

    ticks = 0
    while (outcome := backtest.wait_next_feed(False, SECOND_NS)) != END_OF_DATA:
        if outcome > NEW_FEED:
            raise RuntimeError(f"hftbacktest failed with the code {outcome}")
        if outcome == NEW_FEED:
            hand_over(backtest, engine, symbol)
        while prediction := engine.poll():
            ticks += 1
            if prediction.status == "ok" and prediction.outputs is not None:
                signal = prediction.outputs[up] - prediction.outputs[down]
                if abs(signal) > options.threshold:
                    trade_towards(backtest, float(np.sign(signal)) * options.lot_size, order_id=ticks)

    state = backtest.state_values(ASSET)
    depth = backtest.depth(ASSET)
    profit = state.balance + state.position * (depth.best_bid + depth.best_ask) / 2 - state.fee
    print(f"{ticks:,} ticks, {state.num_trades:,} trades, {profit:+.2f} after {state.fee:.2f} of fees")
    backtest.close()


if __name__ == "__main__":
    main()
