"""attick.Engine, driven as a backtester would, against attick.replay."""

import struct
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import attick

CASES = Path(__file__).parents[3] / "market/tests/cases"
FIELDS = ["symbol", "sequence", "time_ns", "status", "bid_price", "ask_size"]


class Same(torch.nn.Module):
    def forward(self, rows):
        return rows * 1


def echo(recipe, path):
    """A model whose answer is its row."""
    attick.export(Same(), torch.zeros(1, 8, recipe.width), path, mode="stream", features=recipe)
    return attick.load(path)


def quote(engine, symbol, time_ns, bid, ask, bid_size=1, ask_size=1):
    engine.on_event(symbol, time_ns, "clear", last=False)
    engine.on_event(symbol, time_ns, "level", side="bid", price=bid, size=bid_size, last=False)
    engine.on_event(symbol, time_ns, "level", side="ask", price=ask, size=ask_size)


def assert_polls(engine, want):
    got = list(iter(engine.poll, None))
    assert len(got) == len(want) > 0
    for name in FIELDS:
        np.testing.assert_array_equal([getattr(each, name) for each in got], want[name], name)
    no_answer = np.full(len(engine.output_names), np.nan)
    outputs = [no_answer if each.outputs is None else each.outputs for each in got]
    np.testing.assert_array_equal(outputs, want.outputs)


def test_events_give_what_a_replay_of_the_same_books_gives():
    books = attick.book(None, levels=1, ticks=300)
    engine = attick.Engine()
    engine.add_symbol("SIM")
    for row in books.to_pandas().itertuples():
        quote(engine, row.symbol, row.time_ns, row.bid_price, row.ask_price, row.bid_size, row.ask_size)
    assert engine.newest("SIM").sequence == 299
    assert_polls(engine, attick.replay(books))


def test_orders_trades_and_extras_reach_the_row(path):
    engine = attick.Engine(
        echo(attick.Features(1, columns=["spread", "trade_flow"], extra=["position"]), path)
    )
    symbol = engine.add_symbol("A")
    engine.set_extra(symbol, 0, "position", -3)
    engine.on_event(symbol, 1, "clear", last=False)
    engine.on_event(symbol, 1, "add", order_id=1, side="bid", price=99, size=10, last=False)
    engine.on_event(symbol, 1, "add", order_id=2, side="ask", price=101, size=10)
    engine.on_event(symbol, 2, "fill", order_id=2, size=4)
    engine.on_event(symbol, 3, "trade", side="ask", price=100, size=7)
    engine.on_event(symbol, 4, "delete", order_id=1)
    got = list(iter(engine.poll, None))
    assert [each.outputs.tolist() for each in got[:3]] == [[200, 0, -3], [200, 4, -3], [200, -7, -3]]
    assert (got[2].ask_size, got[3].status, got[3].outputs) == (6, "one_sided", None)
    with pytest.raises(ValueError, match="position"):
        engine.set_extra(symbol, 5, "postion", 1)


@pytest.mark.parametrize(
    ("format", "name"), [("itch", "itch/same_with_lengths.itch"), ("dbn", "databento/f_mbp.dbn")]
)
def test_bytes_in_any_pieces_give_what_a_replay_of_their_file_gives(format, name):
    want = attick.replay(CASES / name)
    engine = attick.Engine()
    for symbol in dict.fromkeys(want.symbol.tolist()):
        engine.add_symbol(symbol)
    decoder = engine.decoder(format)
    data = (CASES / name).read_bytes()
    for start in range(0, len(data), 7):
        engine.on_bytes(decoder, data[start : start + 7])
    engine.end_bytes(decoder)
    assert_polls(engine, want)
    assert decoder.missing is None


def test_large_prices_are_those_of_a_table(path):
    model = echo(attick.Features(1, columns=["spread"]), path)
    bids = [round(98_765_432.1 + 0.07 * step, 2) for step in range(200)]
    asks = [round(bid + 0.01, 2) for bid in bids]
    day = pd.DataFrame({"time_ns": range(200), "bid": bids, "bid_size": 1, "ask": asks, "ask_size": 1})
    want = attick.replay(day, model)
    engine = attick.Engine(model)
    engine.add_symbol("table")
    for time_ns, (bid, ask) in enumerate(zip(bids, asks, strict=True)):
        engine.on_event("table", time_ns, "clear", last=False)
        engine.on_event("table", time_ns, "level", side="bid", price=bid, size=1, last=False)
        engine.on_event("table", time_ns, "level", side="ask", price=ask, size=1)
        got = engine.poll()
        assert (got.bid_price, got.ask_price, got.outputs[0]) == (bid, ask, want.outputs[time_ns, 0])


def order_packet(sequence):
    """One ITCH order for AAPL, whose id is its sequence number and which comes two seconds after the last."""
    side, price = (b"B", 100) if sequence % 2 else (b"S", 200)
    time = (sequence * 2 * 10**9).to_bytes(6, "big")
    message = struct.pack(">cHH6sQcI8sI", b"A", 1, 0, time, sequence, side, 10, b"AAPL    ", price)
    return struct.pack(">10sQHH", b"SESSION001", sequence, 1, len(message)) + message


def test_lost_packets_are_asked_for_or_given_up():
    engine = attick.Engine()
    engine.add_symbol("AAPL")
    decoder = engine.decoder("mold")
    decoder.recover_from(1)
    decoder.set_patience_ns(10**12)
    for sequence in (2, 3, 4):
        engine.on_bytes(decoder, order_packet(sequence))
    assert (decoder.missing, decoder.request) == ((1, 2), struct.pack(">10sQH", b"SESSION001", 1, 1))
    engine.on_bytes(decoder, order_packet(1))
    engine.on_bytes(decoder, order_packet(6))
    assert (decoder.next_sequence, engine.newest("AAPL").status) == (5, "warming")
    engine.give_up(decoder)
    assert (decoder.next_sequence, engine.newest("AAPL").status) == (7, "gap")


def test_a_broken_connection_is_a_gap():
    engine = attick.Engine()
    engine.add_symbol("AAPL")
    decoder = engine.decoder("itch")
    engine.on_bytes(decoder, order_packet(1)[20:])
    assert engine.newest("AAPL").status == "one_sided"
    engine.disconnect(decoder)
    assert engine.newest("AAPL").status == "gap"


def test_a_basket_and_extra_columns_work_in_replay_the_tables_and_the_command(path, tmp_path):
    recipe = attick.Features(1, columns=["spread"], basket=["A", "B"], extra=["position"])
    model = echo(recipe, path)
    books = {"A": ([1, 3, 5], [101, 102, 103]), "B": ([2, 4], [104, 105])}
    for symbol, (times, asks) in books.items():
        day = {"symbol": symbol, "time_ns": times, "ask": asks, "ask_size": 1, "bid": 100, "bid_size": 1}
        pd.DataFrame(day).to_csv(tmp_path / f"{symbol}.csv", index=False)
    feeds = [tmp_path / "A.csv", tmp_path / "B.csv"]
    extra = pd.DataFrame({"time_ns": [0, 0, 4], "symbol": ["A", "B", "A"], "position": [1, 2, 7]})
    extra.to_csv(tmp_path / "extra.csv", index=False)

    rows = attick.features(feeds, recipe, merge=True, extra=extra)
    assert (rows.symbol.tolist(), rows.sequence.tolist(), rows.stream.tolist()) == (
        list("BABA"),
        [0, 1, 1, 2],
        [0] * 4,
    )
    positions = [name for name in rows.columns if "position" in name]
    # A member's part of the row is that of its own last tick, so A's change at 4 shows at its tick at 5.
    assert [rows[name].tolist() for name in positions] == [[1, 1, 1, 7], [2] * 4]
    predictions = attick.replay(feeds, model, merge=True, extra=tmp_path / "extra.csv")
    assert predictions.status[0] == "one_sided"
    np.testing.assert_array_equal(predictions.outputs[1:], rows.rows)

    command = ["attick", "replay", *feeds, "--merge", "--extra", tmp_path / "extra.csv", "--model", path]
    subprocess.run([*command, "--out", tmp_path / "out.parquet"], check=True)
    np.testing.assert_array_equal(
        pd.read_parquet(tmp_path / "out.parquet")[model.output_names], predictions.outputs
    )


def test_predictions_are_never_lost_in_silence():
    engine = attick.Engine(capacity=16)
    engine.add_symbol("A")
    for time_ns in range(40):
        quote(engine, "A", time_ns, 0.1 + 0.2, 0.4)
    with pytest.raises(RuntimeError, match="overwritten"):
        engine.poll()
    left = list(iter(engine.poll, None))
    assert (left[-1].sequence, left[-1].bid_price) == (39, 0.3)


@pytest.mark.parametrize(
    ("kind", "keywords", "message"),
    [
        ("quote", {}, "one of the kinds"),
        ("level", {"price": 1, "size": 1}, "side="),
        ("level", {"side": "buy", "price": 1, "size": 1}, '"bid" or "ask"'),
        ("level", {"side": "bid", "price": np.nan, "size": 1}, "a price between"),
        ("level", {"side": "bid", "price": 1, "size": -1}, "size"),
    ],
)
def test_an_unclear_event_is_refused(kind, keywords, message):
    engine = attick.Engine()
    symbol = engine.add_symbol("A")
    with pytest.raises(ValueError, match=message):
        engine.on_event(symbol, 0, kind, **keywords)
    with pytest.raises(KeyError, match="add_symbol"):
        engine.on_event("B", 0, "clear")
