"""Flows, extras and baskets from Python: the rows for training are the engine's, bit for bit."""

import json
import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import attick
from parity import assert_close
from test_real_columns import FROM_ORDERS, recording
from windows.transformers import Portfolio

ASSETS = ["ES", "NQ", "YM", "RTY", "ZN"]
SECOND_NS = 10**9
OPEN_NS = 1_700_000_000 * SECOND_NS


class Echo(nn.Module):
    def forward(self, x):
        return -x


def assert_the_engine_makes_the_same_rows(feed, recipe, path, **reading):
    attick.export(Echo(), torch.zeros(1, 4, recipe.width), path, mode="stream", features=recipe)
    found = attick.features(feed, recipe, **reading)
    replayed = attick.replay(feed, path, **reading)
    answered = ~np.isnan(replayed.outputs[:, 0])
    assert 100 < len(found) < len(replayed)
    for name in ("symbol", "sequence", "time_ns", "bid_price", "ask_size", "reset"):
        np.testing.assert_array_equal(replayed[name][answered], found[name], err_msg=name)
    np.testing.assert_array_equal(-replayed.outputs[answered], found.rows)
    return found


@pytest.mark.parametrize("feed", [None, "itch/locate-13-10k.bin"])
def test_the_engine_makes_the_same_rows_of_every_new_column(feed, path):
    recipe = attick.Features(
        3,
        columns=FROM_ORDERS,
        decays=["10ms", "1s"],
        every="1ms",
        reset_after="25ms",
        half_life=50,
        warm_up=0,
    )
    found = assert_the_engine_makes_the_same_rows(feed and recording(feed), recipe, path, ticks=5000)
    assert found.reset.any()


@pytest.fixture(scope="module")
def assets(tmp_path_factory):
    """A file for each asset, which only its name tells, and all of their books in one table."""
    folder = tmp_path_factory.mktemp("assets")
    random = np.random.default_rng(0)
    times = OPEN_NS + random.permutation(200_000)[:3000].reshape(len(ASSETS), -1) * 1_000_000
    books = []
    for asset, time_ns in zip(ASSETS, np.sort(times), strict=True):
        bid = random.integers(500, 5000) + random.integers(-1, 2, len(time_ns)).cumsum()
        book = pd.DataFrame({"time_ns": time_ns, "bid": bid, "bid_size": 3, "ask": bid + 1, "ask_size": 4})
        book.to_csv(folder / f"{asset}_2023-11-14.csv", index=False)
        books.append(book.assign(symbol=asset))
    return folder, pd.concat(books).sort_values("time_ns", ignore_index=True)


def test_a_basket_from_separate_files_is_what_pandas_joins(assets, path):
    folder, books = assets
    recipe = attick.Features(1, columns=["mid_return"], basket=ASSETS, every="1s")
    found = assert_the_engine_makes_the_same_rows(folder, recipe, path)

    own_mids = books.assign(mid=books.bid + 0.5).pivot(index="time_ns", columns="symbol", values="mid")[
        ASSETS
    ]
    mids = own_mids.ffill().dropna()
    mids = mids[~(mids.index // SECOND_NS).duplicated()]
    ticks_so_far = own_mids.notna().cumsum().loc[mids.index]
    np.testing.assert_array_equal(found.time_ns, mids.index)
    np.testing.assert_allclose(found.rows[:, :5], (mids.diff() / mids.shift() * 1e4).fillna(0), rtol=1e-7)
    np.testing.assert_array_equal(found.rows[:, 5:], ticks_so_far.diff() != 0)
    assert set(found.stream) == {0} and set(found.symbol) == set(ASSETS)


def test_the_simulator_stands_in_for_any_basket_and_extras():
    found = attick.features(None, attick.Features(1, basket=["ES", "SIM"], extra=["held"]), ticks=300)
    assert len(found) > 250 and set(found.symbol) == {"ES", "SIM"} and not found["ES_held"].any()


def test_a_basket_that_lacks_a_member_is_refused(assets):
    folder, _ = assets
    with pytest.raises(ValueError, match='"CL"'):
        attick.features(folder, attick.Features(1, basket=["ES", "CL"]))
    with pytest.raises(ValueError, match='basket.*"NQ"'):
        attick.features(folder, attick.Features(1, basket=["ES", "NQ"]), symbols="ES")


def test_the_portfolio_transformer_runs_from_a_raw_feed(assets, path):
    class FromBasket(nn.Module):
        def __init__(self):
            super().__init__()
            self.portfolio = Portfolio(ticks=20, assets=5, width=128, heads=8, vector=True)

        def forward(self, x):
            return self.portfolio(x[..., :5] / 10)

    folder, _ = assets
    torch.manual_seed(0)
    module = FromBasket().eval()
    recipe = attick.Features(1, columns=["mid_return"], basket=ASSETS, every="1s")
    rows = attick.features(folder, recipe, ticks=600).rows
    attick.export(module, torch.from_numpy(rows[None, :20]), path, mode="window", features=recipe)
    replayed = attick.replay(folder, path, ticks=600)
    windows = torch.from_numpy(rows).double().unfold(0, 20, 1).mT
    assert len(windows) > 10
    assert_close(replayed.outputs[replayed.status == "ok"], module.double()(windows).detach().numpy())


def test_extras_are_joined_as_of_each_tick(assets, path):
    _, books = assets
    random = np.random.default_rng(1)
    held = books.sample(200, random_state=0).sort_values("time_ns")[["time_ns", "symbol"]]
    held["position"] = random.integers(-9, 9, len(held))
    recipe = attick.Features(1, columns=["spread"], extra=["position"])
    found = assert_the_engine_makes_the_same_rows(books, recipe, path, extra=held)
    joined = pd.merge_asof(books, held, on="time_ns", by="symbol").dropna()
    np.testing.assert_array_equal(found.time_ns, joined.time_ns)
    np.testing.assert_array_equal(found["position"], joined.position)


def test_a_feed_without_trades_is_refused_unless_any_will_do(assets):
    _, books = assets
    with pytest.raises(ValueError, match="trades"):
        attick.features(books, attick.Features(1, columns=["trade_flow"]))
    found = attick.features(books, attick.Features(1, columns=["trade_flow"], any_feed=True))
    assert len(found) == len(books) and not found.rows.any()


def test_a_recipe_stores_only_the_fields_that_it_uses_and_pickles():
    assert json.loads(attick.Features(2, every=3).to_json()).keys() == {"levels", "columns", "sampling"}
    recipe = attick.Features(
        1, columns="trade_flow", decays="1s", basket="ES", extra="held", reset_after="1h"
    )
    assert recipe.names == ["ES_trade_flow", "ES_trade_flow_1s", "ES_held", "ES_ticked"]
    assert pickle.loads(pickle.dumps(recipe)) == recipe


@pytest.mark.parametrize("time", [timedelta(seconds=1), np.timedelta64(5, "ns"), 0.1, "soon", "", 0])
@pytest.mark.parametrize("field", ["every", "reset_after", "decays"])
def test_a_time_that_is_not_text_with_a_unit_is_refused(field, time):
    with pytest.raises(ValueError, match="feature recipe"):
        attick.Features(1, columns=["trade_flow"], **{field: [time] if field == "decays" else time})
