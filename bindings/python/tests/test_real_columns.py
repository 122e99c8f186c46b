"""Each column that comes from trades, orders or the clock equals pandas' on real recorded feeds."""

import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import attick
import plain_feeds
from plain_feeds import ADD, CANCEL, TRADE

DECAYS = ["10ms", "250ms", "1s", "30s", "5min"]
FROM_TRADES = ["trade_flow", "trade_volume", "trade_count", "last_trade"]
FROM_BOOKS = ["level_flow_imbalance", "order_flow_imbalance", "mid_return", "time_of_day"]
FROM_CHANGES = [*FROM_TRADES, *FROM_BOOKS, "add_flow", "cancel_flow", "event"]
FROM_ORDERS = [*FROM_CHANGES, "order_counts"]
# Each file's levels, the columns that it can give, and its plain reader.
FEEDS = {
    "lobster/AAPL_2012-06-21_34200000_57600000_message_10.csv": (4, FROM_CHANGES, plain_feeds.lobster),
    "lobster/aapl-hour/AAPL_2012-06-21_message_50.csv.gz": (1, FROM_CHANGES, plain_feeds.lobster),
    "databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst": (
        3,
        FROM_ORDERS,
        lambda path: plain_feeds.databento_mbo(path, 3),
    ),
    "databento/ARL.mbo.csv.gz": (5, FROM_ORDERS, lambda path: plain_feeds.databento_mbo(path, 5)),
    "databento/futures_mbp-1_2024-07-01T23-58_2024-07-02T00-02.dbn.zst": (
        1,
        [*FROM_TRADES, *FROM_BOOKS, "order_counts"],
        plain_feeds.databento_mbp_1,
    ),
    "itch/locate-13-10k.bin": (5, FROM_ORDERS, lambda path: plain_feeds.itch(path, 5)),
    "binance/spot_btcusdt_20240808.gz": (5, FROM_CHANGES, lambda path: plain_feeds.binance(path, 5, 1)),
    "binance/usdm_btcusdt_20230404.gz": (5, FROM_CHANGES, lambda path: plain_feeds.binance(path, 5, 1000)),
}


def recording(name):
    if "ATTICK_TEST_DATA" not in os.environ:
        pytest.skip("ATTICK_TEST_DATA is not set")
    return Path(os.environ["ATTICK_TEST_DATA"], name)


@functools.lru_cache(maxsize=1)
def plain_tables(name):
    return FEEDS[name][2](recording(name))


def level_flow(ticks, level):
    """Cont, Kukanov and Stoikov's, from each tick to the next. An absent level is empty and far away."""
    flow = 0
    for name, side in plain_feeds.SIDES.items():
        price = (side * ticks[f"{name}_price_{level}"]).fillna(-np.inf)
        size = ticks[f"{name}_size_{level}"].fillna(0)
        flow += side * (size * (price >= price.shift()) - size.shift() * (price <= price.shift()))
    return flow


def decayed(flows, time_ns, half_life):
    kept = 2 ** (-time_ns.diff().fillna(0).clip(lower=0) / pd.Timedelta(half_life).value)
    sums = flows.to_numpy(copy=True)
    for row, share in enumerate(kept.to_numpy()[1:], 1):
        sums[row] += share * sums[row - 1]
    return pd.DataFrame(sums, flows.index, flows.columns + f"_{half_life}")


def plain_columns(ticks, messages, levels, every):
    ticks = ticks[ticks.bid_price_1 < ticks.ask_price_1]
    rows = ticks
    if every:
        period = ticks.time_ns // pd.Timedelta(every).value
        rows = ticks[period > period.cummax().shift(fill_value=-1)]
    mid = (rows.bid_price_1 + rows.ask_price_1) / 2

    def since_previous_row(values, tick):
        sums = values.groupby(rows.index.searchsorted(tick)).sum()
        return pd.Series(sums.reindex(range(len(rows)), fill_value=0).to_numpy(float), rows.index)

    signed = messages.sign * messages["size"]
    is_trade, is_near = messages.kind == TRADE, messages.depth < levels
    by_message = {
        "trade_flow": signed * is_trade,
        "trade_volume": messages["size"] * is_trade,
        "trade_count": is_trade,
        "add_flow": signed * (is_near & (messages.kind == ADD)),
        "cancel_flow": signed * (is_near & (messages.kind == CANCEL)),
    }
    flows = pd.DataFrame(
        {name: since_previous_row(values, messages.tick) for name, values in by_message.items()}
    )
    for level in range(1, levels + 1):
        flows[f"level_flow_imbalance_{level}"] = since_previous_row(level_flow(ticks, level), ticks.index)
    flows["order_flow_imbalance"] = flows.level_flow_imbalance_1
    flows["mid_return"] = mid.diff() / mid.shift() * 1e4
    flows.iloc[0] = 0

    last_of_tick = messages.drop_duplicates("tick", keep="last").set_index("tick").reindex(rows.index)
    trades = messages[is_trade].drop_duplicates("tick", keep="last").set_index("tick")
    last_trade = trades.reindex(rows.index, method="ffill")
    others = {
        "last_trade_bps": (last_trade.price - mid) / mid * 1e4,
        "last_trade_sign": last_trade.sign,
        "event_kind": last_of_tick.kind,
        "event_sign": last_of_tick.sign,
        "event_log_size": np.log1p(last_of_tick["size"]),
        "event_bps": (last_of_tick.price - mid) / mid * 1e4,
        "time_of_day": rows.time_ns % (86_400 * 10**9) / 1e9,
    }
    counts = rows.filter(like="_count_").rename(columns=lambda name: name.replace("count", "order_count"))
    decays = [decayed(flows, rows.time_ns, half_life) for half_life in DECAYS]
    return pd.concat([rows.time_ns, flows, *decays, pd.DataFrame(others).fillna(0), counts.fillna(0)], axis=1)


@pytest.mark.parametrize("every", [None, "100ms"])
@pytest.mark.parametrize("name", FEEDS)
def test_the_columns_equal_those_of_pandas(name, every):
    levels, columns, _ = FEEDS[name]
    found = attick.features(
        recording(name), attick.Features(levels, columns=columns, decays=DECAYS, every=every)
    )
    expected = plain_columns(*plain_tables(name), levels, every)
    np.testing.assert_array_equal(found.time_ns, expected.time_ns)
    for column, values in zip(found.columns, found.rows.T, strict=True):
        assert expected[column].any(), f"the file does not test {column}"
        # Float32's rounding, and that of float64 where flows cancel.
        np.testing.assert_allclose(values, expected[column], rtol=1e-7, atol=1e-9, err_msg=column)
