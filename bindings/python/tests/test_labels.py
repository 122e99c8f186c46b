"""attick.labels and attick.markouts, against plain pandas and against figures worked out by hand."""

import os
import subprocess
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import attick

NAN = np.nan


def ticks(times_ms, mids, **columns):
    """One symbol with a spread of 2."""
    mids = np.array(mids, float)
    usual = {"symbol": "A", "time_ns": np.array(times_ms) * 10**6, "status": "ok", "reset": False}
    return pd.DataFrame(usual | {"bid_price": mids - 1, "ask_price": mids + 1} | columns)


def later(table, ahead):
    """Each row's book that much later, by pandas alone."""
    makes_row = ~table["status"].isin(["crossed", "one_sided", "halted", "gap", "invalid"])
    next_resets = table["reset"].astype(float).where(makes_row).groupby(table["symbol"]).bfill() == 1
    table = table.assign(session=(table["reset"] | next_resets).groupby(table["symbol"]).cumsum())
    keys = ["symbol", "session"]
    table["time_ns"] = table.groupby(keys)["time_ns"].cummax()
    is_sound = ~table["status"].isin(["crossed", "one_sided", "halted", "gap"])
    books = table[[*keys, "time_ns"]].join(table[["bid_price", "ask_price"]].where(is_sound))
    if ahead == 0:
        return books
    wanted = table[keys].assign(time_ns=table["time_ns"] + ahead).reset_index()
    sides = (each.sort_values("time_ns", kind="stable") for each in (wanted, books))
    found = pd.merge_asof(*sides, on="time_ns", by=keys).set_index("index").sort_index()
    return found[["bid_price", "ask_price"]].where(
        found["time_ns"] <= table.groupby(keys)["time_ns"].transform("max")
    )


def mid(books):
    return (books["bid_price"] + books["ask_price"]) / 2


@pytest.fixture(scope="module", params=["made up", "lobster/aapl-hour"])
def table(request):
    if request.param != "made up":
        if "ATTICK_TEST_DATA" not in os.environ:
            pytest.skip("ATTICK_TEST_DATA is not set")
        return attick.book(Path(os.environ["ATTICK_TEST_DATA"], request.param), 1, ticks=20_000).to_pandas()
    random = np.random.default_rng(0)
    count = 6000
    times_ms = random.choice([0, 0, 1, 30, 200], count).cumsum() - random.choice(
        [0, 50], count, p=[0.98, 0.02]
    )
    return ticks(
        times_ms,
        1000 + random.integers(-2, 3, count).cumsum(),
        symbol=random.choice(["A", "B", "C"], count),
        status=random.choice(["ok", "partial", "crossed", "halted"], count, p=[0.8, 0.1, 0.05, 0.05]),
        reset=random.random(count) < 0.01,
    )


@pytest.mark.parametrize("horizon_ms", [1, 200, 3000])
def test_labels_equal_pandas(table, horizon_ms):
    now = mid(later(table, 0))
    want = 1e4 * (mid(later(table, horizon_ms * 10**6)) / now - 1)
    assert 0.3 < want.notna().mean() < 1
    np.testing.assert_allclose(attick.labels(table, f"{horizon_ms}ms"), want, atol=1e-9)


@pytest.mark.parametrize("latency_ms", [0, 30])
def test_markouts_equal_pandas(table, latency_ms):
    signal = pd.Series(np.random.default_rng(1).standard_normal(len(table)))
    got = attick.markouts(
        table, signal, ["200ms", "1s"], threshold=0.5, fee_bps=0.1, latency=f"{latency_ms}ms"
    )
    assert got["horizon_ns"].tolist() == [2 * 10**8, 10**9]
    entry = later(table, latency_ms * 10**6)
    for row in got.to_pandas().itertuples():
        leaving = later(table, latency_ms * 10**6 + row.horizon_ns)
        bought, sold = leaving["bid_price"] - entry["ask_price"], entry["bid_price"] - leaving["ask_price"]
        profit = (1e4 * bought.where(signal > 0, sold) / mid(entry) - 0.2)[signal.abs() > 0.5].dropna()
        markout = (1e4 * np.sign(signal) * (mid(leaving) / mid(entry) - 1))[profit.index]
        assert row.trades == len(profit) > 1000
        want = markout.mean(), (markout - profit - 0.2).mean(), profit.mean(), (profit > 0).mean()
        assert (row.markout_bps, row.spread_bps, row.profit_bps, row.hit_rate) == pytest.approx(want)


def test_a_label_takes_the_last_mid_in_its_horizon_and_never_passes_a_reset():
    table = ticks([0, 5, 10, 10, 11, 12, 30], [100, 90, 80, 110, 70, 200, 100])
    np.testing.assert_allclose(
        attick.labels(table, "10ms"), [1000, 1e4 * 110 / 90, 15000, 1e4 * 90 / 110, 1e4 * 130 / 70, 0, NAN]
    )
    table.loc[5, "reset"] = True
    np.testing.assert_allclose(attick.labels(table, timedelta(milliseconds=10)), [1000, *[NAN] * 4, 0, NAN])
    np.testing.assert_allclose(attick.labels(table, 3), [1000, -1e4 * 20 / 90, *[NAN] * 5])
    assert attick.labels(ticks([0, 1], [-100, -99]), 1)[0] == 100


def test_a_baskets_reset_holds_for_every_member():
    table = ticks(range(6), [100] * 6, symbol=list("ABABAB"), stream=0, reset=np.arange(6) == 2)
    np.testing.assert_array_equal(attick.labels(table, 1), [NAN, NAN, 0, 0, NAN, NAN])


def test_a_gap_that_never_ends_still_ends_a_horizon():
    table = ticks([0, 100, 600_000], [100, 110, 110], status=["ok", "ok", "gap"])
    np.testing.assert_allclose(attick.labels(table, "100ms"), [1000, NAN, NAN])


@pytest.mark.parametrize(("skipped", "want"), [("outsider", NAN), ("B", 0)])
def test_only_a_members_skipped_tick_shows_that_its_basket_went_on(skipped, want):
    table = ticks(
        [0, 0, 100, 600_000, 600_005, 600_010],
        [50, 100, 110, 200, 50, 80],
        symbol=["B", "A", "A", "A", skipped, "B"],
        status=["ok", "ok", "ok", "one_sided", "skipped", "ok"],
        stream=0,
        reset=np.arange(6) == 5,
    )
    np.testing.assert_allclose(attick.labels(table, "100ms")[1:3], [1000, want])


def test_a_file_of_predictions_is_cut_wherever_a_reset_may_be():
    statuses = ["ok", "ok", "gap", "ok", "ok", "warming", "ok", "ok"]
    table = ticks([0, 1, 2, 3, 4, 5, 6, 0], [100] * 8, status=statuses).drop(columns="reset")
    np.testing.assert_array_equal(attick.labels(table, 1), [0, NAN, NAN, 0, NAN, 0, NAN, NAN])


def test_a_trade_pays_the_spread_twice_and_a_latency_costs_it_the_move():
    table = ticks([0, 1, 100], [100, 110, 110])
    at_once = attick.markouts(table, [1, 0, NAN], "10ms", fee_bps=5)
    assert [at_once[name][0] for name in at_once.column_names] == [10**7, 1, 1000, 200, 790, 1]
    late = attick.markouts(table, [1, 0, NAN], "10ms", latency="1ms")
    assert (late["markout_bps"][0], late["hit_rate"][0]) == (0, 0)
    assert attick.markouts(table.assign(status="warming"), [1, 1, 1], "10ms")["trades"][0] == 0


def test_our_own_tables_and_their_frames_get_the_same_labels():
    predictions = attick.replay(None, ticks=3000)
    want = attick.labels(predictions, "10ms")
    assert np.isfinite(want).mean() > 0.9
    for table in (attick.book(None, 1, ticks=3000), predictions.to_pandas(), pl.DataFrame(predictions)):
        np.testing.assert_array_equal(attick.labels(table, "10ms"), want)


@pytest.mark.parametrize("dropped", [[], ["reset"], ["sequence"], ["sequence", "reset"]])
def test_reordered_rows_are_refused(dropped):
    table = ticks(range(50), range(100, 150), sequence=range(50)).drop(columns=dropped)
    for reordered in (table[::-1], table.sample(frac=1, random_state=0)):
        with pytest.raises(ValueError, match="feed's order.*Sort them"):
            attick.labels(reordered, 3)
        with pytest.raises(ValueError, match="feed's order.*Sort them"):
            attick.markouts(reordered, np.ones(50), "1ms")


def test_a_basket_with_resets_is_refused_when_sorted_by_symbol():
    table = ticks(range(6), [100] * 6, symbol=list("ABABAB"), stream=0, reset=np.arange(6) == 2)
    with pytest.raises(ValueError, match="one member's after another's"):
        attick.labels(table.sort_values(["symbol", "time_ns"]), 1)


@pytest.mark.parametrize(
    ("times_ms", "columns"),
    [
        ([9000, 9001, 0, 1], {"sequence": range(4), "reset": [False, False, True, False]}),
        ([9000, 9001, 0, 1], {"reset": [False, False, True, False]}),
        ([0, 1, 0, 1], {"sequence": [0, 1, 0, 1]}),
        ([0, 1, 10**8, 10**8 + 1], {"sequence": [5, 9, 3, 4]}),
    ],
)
def test_a_new_day_or_recording_ends_a_horizon(times_ms, columns):
    table = ticks(times_ms, [100, 101, 200, 204], **columns)
    np.testing.assert_array_equal(attick.labels(table, 1), [100, NAN, 200, NAN])


def test_a_series_is_aligned_by_its_index():
    table = ticks([0, 1, 2], [100, 110, 99])
    signal = pd.Series([1, -1, 0])
    for frame in (table, pl.DataFrame(table.to_dict("list"))):
        got = attick.markouts(frame, signal.sort_values(), "1ms")
        assert (got["trades"][0], got["markout_bps"][0]) == (2, 1000)
    for index in ([1, 2, 3], [0, 0, 1]):
        with pytest.raises(ValueError, match="index of the table"):
            attick.markouts(table, signal.set_axis(index), "1ms")


def test_a_silence_ends_a_horizon_with_a_separate_book_and_with_no_reset_column():
    times_ms = np.array([0, 40, 100, 140, 180, 600_000, 600_040, 600_100, 600_190])
    mids = np.array([100, 101, 110, 111, 112, 200, 204, 220, 230.0])
    prices = {"bid_price_1": mids - 1, "bid_size_1": 1.0, "ask_price_1": mids + 1, "ask_size_1": 1.0}
    feed = pd.DataFrame({"time_ns": 1704205800 * 10**9 + times_ms * 10**6, "symbol": "A"} | prices)
    rows = attick.features(feed, attick.Features(1, every="100ms", reset_after="5min"))
    book = attick.book(feed, 1)
    assert rows["sequence"].tolist() == [0, 2, 5, 7]
    np.testing.assert_allclose(attick.labels(rows, "50ms", book=book), [100, 1e4 / 110, 200, 0])
    want = [100, NAN, 200, 1e4 / 22]
    np.testing.assert_allclose(attick.labels(rows, "90ms", book=book), want)
    got = attick.markouts(rows, np.ones(4), "90ms", book=book)
    assert (got["trades"][0], got["markout_bps"][0]) == pytest.approx((3, np.nanmean(want)))

    quotes = book.to_pandas().drop(columns="reset")
    for table in (book, quotes):
        np.testing.assert_allclose(attick.labels(table, "90ms", reset_after="5min")[rows["sequence"]], want)
        assert attick.markouts(table, np.ones(9), "90ms", reset_after="5min")["trades"][0] == 5
    with pytest.raises(ValueError, match="a row that it lacks"):
        attick.labels(rows, book=quotes[:4])


@pytest.mark.parametrize("basket", [[], ["A", "B"]])
def test_no_file_of_predictions_lets_a_label_cross_a_silent_break(basket, path):
    """A model with no memory is never `warming`, and after the break A's first tick is one-sided."""
    times_ms = np.array([0, 10, 100, 110, 600_000, 600_010, 600_020, 600_110, 600_120])
    mids = np.array([100, 50, 110, 55, 200, 80, 200, 88, 220.0])
    prices = {"bid_price_1": mids - 1, "bid_size_1": 1.0, "ask_price_1": mids + 1, "ask_size_1": 1.0}
    feed = pd.DataFrame({"time_ns": 1704205800 * 10**9 + times_ms * 10**6, "symbol": [*"ABABABABA"]} | prices)
    feed.loc[4, "ask_size_1"] = 0
    feed.to_csv(day := path.with_name("day.csv"), index=False)
    recipe = attick.Features(1, columns=["spread"], reset_after="5min", basket=basket)
    width = len(attick.features(day, recipe).columns)
    module = torch.nn.Linear(width, 1).eval()
    attick.export(module, torch.zeros(1, 8, width), path, mode="stream", features=recipe)

    tables = [attick.replay(day, path)]
    for name, read in (("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)):
        out = path.with_name(name)
        subprocess.run(["attick", "replay", day, "--model", path, "--quotes", "--out", out], check=True)
        tables.append(read(out))
    # A basket is one-sided until both members have a book.
    first, after_break = (NAN, NAN) if basket else (1000, 1000)
    for table in tables:
        want = [first, 1000, NAN, NAN, NAN, after_break, 1000, NAN, NAN]
        np.testing.assert_allclose(attick.labels(table, "100ms"), want)


def test_a_status_that_marks_a_reset_ends_a_horizon():
    table = ticks([0, 1, 2], [100, 110, 99], status=["ok", "ok", "ok+reset"]).drop(columns="reset")
    np.testing.assert_allclose(attick.labels(table, 1), [1000, NAN, NAN])


def test_a_list_of_tables_is_refused_with_the_way_out():
    table = ticks([0, 1], [100, 101])
    with pytest.raises(TypeError, match="Concatenate the tables and sort them by time"):
        attick.features([table, table], attick.Features(1, basket=["A", "B"]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda table: attick.labels(table, 1.5), "a time such as"),
        (lambda table: attick.labels(table, 0), "above zero"),
        (lambda table: attick.labels(table, "soon"), "soon"),
        (lambda table: attick.labels(table.drop(columns="bid_price")), "--quotes"),
        (lambda table: attick.labels(table.assign(bid_price=NAN)), "no prices"),
        (lambda table: attick.labels(table.astype({"time_ns": float})), "whole nanoseconds"),
        (lambda table: attick.markouts(table), "Pass a signal"),
        (lambda table: attick.markouts(table, [1]), "each of 2 rows"),
        (lambda table: attick.markouts(table, [1, 1], latency=5), "as the latency"),
        (lambda table: attick.markouts(table, [1, 1], latency=timedelta(-1)), "0 or more"),
    ],
)
def test_what_is_unclear_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(ticks([0, 1], [100, 101]))
