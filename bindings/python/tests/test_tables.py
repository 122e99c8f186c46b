"""attick.book, attick.features and attick.replay: tables in, tables out."""

import decimal
import gc
import pickle
import subprocess
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import attick

TICKS = 1500
KEYS = ["symbol", "sequence"]
QUOTES = ["bid_price", "bid_size", "ask_price", "ask_size"]
RECIPE = attick.Features(2, columns=["levels", "mid_return"], every=3)


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Two symbols, one of which has a crossed book and an empty side, and then a gap."""
    path = tmp_path_factory.mktemp("tables") / "day.csv"
    with path.open("w") as file:
        command = ["attick", "book", "--levels=2", f"--ticks={TICKS}", "--simulated-symbols=2"]
        subprocess.run(command, stdout=file, check=True)
    table = pd.read_csv(path)
    crossed, one_sided, gap = table.index[table["symbol"] == "SIM"][[100, 200, 300]]
    table.loc[crossed, "bid_price_1"] = table.loc[crossed, "ask_price_1"]
    table.loc[one_sided, table.columns.str.startswith("bid")] = np.nan
    table.loc[gap, "status"] = "gap"
    table.to_csv(path, index=False)
    return path


def assert_same(got, want):
    assert got.column_names == want.column_names
    for name in want.column_names:
        np.testing.assert_array_equal(got[name], want[name], name)


def test_replay_is_the_commands_file(day, tmp_path):
    subprocess.run(["attick", "replay", day, "--quotes", "--out", tmp_path / "out.parquet"], check=True)
    want = pl.read_parquet(tmp_path / "out.parquet")
    predictions = attick.replay(day)
    assert pl.DataFrame(predictions).select(want.columns).equals(want)
    assert {"crossed", "one_sided", "gap", "ok"} <= set(predictions.status)
    assert want["up"].null_count() == np.isnan(predictions.outputs[:, 2]).sum() > 0


def test_book_is_the_commands_csv(day):
    printed = subprocess.run(["attick", "book", day], capture_output=True, check=True).stdout
    want = pl.read_csv(printed, infer_schema_length=None)
    got = attick.book(day, levels=2)
    for name in want.columns:
        np.testing.assert_array_equal(got[name], want[name].to_numpy(), name)
    assert np.isnan(attick.book(day)["ask_price_10"]).all()


@pytest.mark.parametrize("frame", [attick.Table.to_pandas, pl.DataFrame])
def test_the_three_tables_join_on_symbol_and_sequence(day, frame):
    rows = attick.features(day, RECIPE)
    assert TICKS // 4 < len(rows) < TICKS // 2
    for other in (attick.book(day, 1), attick.replay(day)):
        left, right = frame(rows), frame(other)
        both = (
            left.join(right, on=KEYS)
            if frame is pl.DataFrame
            else left.merge(right, on=KEYS, suffixes=["", "_right"])
        )
        assert len(both) == len(rows)
        for name in ["time_ns", *QUOTES]:
            np.testing.assert_array_equal(both[name], both[f"{name}_right"])


def test_replay_marks_the_resets_of_its_rows(day, path):
    attick.export(
        torch.nn.Linear(RECIPE.width, 1),
        torch.zeros(1, 8, RECIPE.width),
        path,
        mode="stream",
        features=RECIPE,
    )
    rows, predictions = attick.features(day, RECIPE), attick.replay(day, path)
    answered = ~np.isnan(predictions.outputs[:, 0])
    assert rows.reset.sum() == predictions.reset.sum() == 1
    np.testing.assert_array_equal(predictions.reset[answered], rows.reset)


def test_pandas_polars_and_arrow_share_the_numbers(day):
    for table, name in [
        (attick.replay(day), "up"),
        (attick.book(day, 2), "ask_price_2"),
        (attick.features(day, RECIPE), "mid_return"),
    ]:
        address = table.to_pandas()[name].to_numpy().ctypes.data
        assert pa.table(table)[name].chunk(0).buffers()[1].address == address
        assert pl.DataFrame(table)[name].to_arrow().buffers()[1].address == address
        np.testing.assert_array_equal(pd.DataFrame.from_arrow(table)[name], table[name])
        assert np.shares_memory(table.to_pandas()["time_ns"], table.time_ns)


def test_lent_numbers_live_as_long_as_their_reader_and_no_longer(day):
    table = attick.book(day, 1)
    want, lent, frame = table.time_ns.copy(), weakref.ref(table.time_ns), pa.table(table)
    del table
    gc.collect()
    assert lent() is not None and (frame["time_ns"].to_numpy() == want).all()
    del frame
    assert lent() is None


def in_pieces(path):
    table = pa.table(pd.read_csv(path))
    return pa.concat_tables([table.slice(0, 0), table.slice(0, 7), table.slice(7, 300), table.slice(307)])


def with_decimals(path):
    table = pd.read_csv(path, dtype={"ask_price_1": str})
    return table.assign(ask_price_1=table["ask_price_1"].map(decimal.Decimal))


FRAMES = {
    "pandas": pd.read_csv,
    "polars": lambda path: pl.read_csv(path, infer_schema_length=None),
    "pieces": in_pieces,
    "categories": lambda path: pd.read_csv(path, dtype={"symbol": "category", "status": "category"}),
    "polars categories": lambda path: FRAMES["polars"](path).cast({"symbol": pl.Categorical}),
    "a time index": lambda path: (table := pd.read_csv(path)).set_index(
        pd.to_datetime(table.pop("time_ns"), utc=True).rename("time")
    ),
    "float32": lambda path: pd.read_csv(path, dtype={"ask_price_1": "float32", "ask_size_1": "uint64"}),
    "decimals": with_decimals,
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_reads_as_its_file(day, name):
    assert_same(attick.book(FRAMES[name](day), 2), attick.book(day, 2))


def test_every_call_takes_a_frame_and_our_own_book(day):
    frame = pd.read_csv(day).rename(columns={"symbol": "whatnot"})
    assert_same(attick.replay(frame, rename={"whatnot": "symbol"}), attick.replay(day))
    assert_same(attick.features(attick.book(day, 2), RECIPE), attick.features(day, RECIPE))
    assert_same(attick.book(pd.Series([str(day)])), attick.book(day))


def test_what_is_no_feed_is_refused(day):
    with pytest.raises(TypeError, match="__arrow_c_stream__"):
        attick.book(pl.scan_csv(day))
    with pytest.raises(ValueError, match="row 2.*ask_size"):
        attick.book(pd.DataFrame({"ask": [2, 2], "ask_size": ["1", "many"], "bid": 1, "bid_size": 1}))
    with pytest.raises(ValueError, match="1 to 131072 levels"):
        attick.book(day, 0)
    with pytest.raises(FileNotFoundError):
        attick.replay(day, "absent.safetensors")


def test_an_output_with_the_name_of_a_column_is_refused(path):
    attick.export(
        torch.nn.Linear(4, 1), torch.zeros(1, 8, 4), path, mode="stream", output_names=["bid_price"]
    )
    with pytest.raises(ValueError, match="bid_price"):
        attick.replay(None, path, ticks=5)


def test_tables_pickle_and_print(day):
    for table in (
        attick.book(day),
        attick.features(day, RECIPE),
        attick.replay(day),
        attick.book(None, ticks=0),
    ):
        copy = pickle.loads(pickle.dumps(table))
        assert_same(copy, table)
        assert copy.account == table.account and len(pl.DataFrame(copy)) == len(table)
        assert f"{len(table):,} rows" in repr(table) and "time_ns" in repr(table)


def test_messages_name_pythons_rename_and_following_them_works():
    books = {"ask_price_1": 101.0, "ask_size_1": 1.0, "bid_price_1": 100.0, "bid_size_1": 1.0}
    frame = pd.DataFrame({"time_ns": [1, 2], "status": "auction"} | books)
    with pytest.raises(ValueError, match='pass over the column with rename={"status": ""}'):
        attick.book(frame)
    table = attick.book(frame, rename={"status": "", "it's = gone": ""})
    assert len(table) == 2
    assert """rename={"it's = gone": ""} matches no column""" in table.account
    with pytest.raises(ValueError, match="rename= gives such names") as refusal:
        attick.book(frame[["time_ns"]])
    assert "--" not in str(refusal.value)
