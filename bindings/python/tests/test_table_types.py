"""Typed columns mean the same in memory, in Parquet and in CSV, whichever library wrote them."""

import base64
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import attick

UNITS = ["s", "ms", "us", "ns"]
DAY_S = 86_400
BOOK = {"ask": 2.0, "ask_size": 1.0, "bid": 1.0, "bid_size": 1.0}
SPREAD = attick.Features(1, columns=["spread"])
WITH_EXTRA = attick.Features(1, columns=["spread"], extra=["position"])

# Each type, with seconds that it can hold.
TIMES = [
    *((pa.duration(unit), [0, 1, 34_200]) for unit in UNITS),
    *((pa.timestamp(unit, zone), [0, 1, 1_700_000_000]) for unit in UNITS for zone in (None, "Asia/Tokyo")),
    *((pa.time32(unit), [0, 1, 34_200]) for unit in UNITS[:2]),
    *((pa.time64(unit), [0, 1, 34_200]) for unit in UNITS[2:]),
    (pa.date32(), [0, DAY_S, 19_724 * DAY_S]),
    (pa.date64(), [0, DAY_S, 19_724 * DAY_S]),
]


def integers_of(kind):
    return pa.int32() if kind.bit_width == 32 else pa.int64()


def typed(kind, seconds):
    unit = {pa.date32(): "D", pa.date64(): "ms"}.get(kind) or kind.unit
    counts = np.array(seconds, "m8[s]").astype(f"m8[{unit}]").astype(np.int64)
    return pa.array(counts, integers_of(kind)).view(kind)


def books(**columns):
    rows = len(next(iter(columns.values())))
    return pa.table({name: [value] * rows for name, value in BOOK.items()} | columns)


def write_with_schema(table, path, schema_bytes):
    with pq.ParquetWriter(path, table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(schema_bytes)})


def write_bare(table, path):
    """As Arrow's Rust library stores times in seconds and date64: as integers, with no Parquet type."""
    columns = [
        column.combine_chunks().view(integers_of(column.type))
        if pa.types.is_temporal(column.type)
        else column
        for column in table.columns
    ]
    write_with_schema(pa.table(columns, names=table.column_names), path, table.schema.serialize())


WRITERS = {
    "pyarrow": pq.write_table,
    "pyarrow, format 1.0": lambda table, path: pq.write_table(table, path, version="1.0"),
    "pandas": lambda table, path: table.to_pandas().to_parquet(path),
    "polars": lambda table, path: pl.DataFrame(table).write_parquet(path),
    "bare integers": write_bare,
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "table.parquet"


def in_memory_and_saved(table, file, write=pq.write_table):
    write(table, file)
    return table, file


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(("kind", "seconds"), TIMES, ids=[str(kind) for kind, _ in TIMES])
def test_a_typed_time_keeps_its_unit_under_any_name(kind, seconds, writer, file):
    for name in ("time", "time_ns", "time_s"):
        for feed in in_memory_and_saved(books(**{name: typed(kind, seconds)}), file, WRITERS[writer]):
            assert attick.book(feed).time_ns.tolist() == [second * 10**9 for second in seconds]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("unit", UNITS)
def test_extra_columns_and_ready_rows_keep_it_too(unit, writer, file):
    time = typed(pa.duration(unit), [0, 2])
    for extra in in_memory_and_saved(pa.table({"time": time, "position": [5, 7]}), file, WRITERS[writer]):
        assert attick.features(books(time_s=[1, 2, 3]), WITH_EXTRA, extra=extra)["position"].tolist() == [
            5,
            7,
            7,
        ]
    for rows in in_memory_and_saved(pa.table({"time": time, "spread": [5, 7]}), file, WRITERS[writer]):
        assert attick.features(rows, SPREAD).time_ns.tolist() == [0, 2 * 10**9]


def test_a_duration_is_no_input_since_its_count_depends_on_its_unit(file):
    durations = typed(pa.duration("us"), [1])
    for rows in in_memory_and_saved(pa.table({"spread": durations}), file):
        with pytest.raises(ValueError, match='expected a number, found "1000000000ns"'):
            attick.features(rows, SPREAD)
    for extra in in_memory_and_saved(pa.table({"time_s": [0], "position": durations}), file):
        with pytest.raises(ValueError, match='expected a number, found "1000000000ns"'):
            attick.features(books(time_s=[1]), WITH_EXTRA, extra=extra)


def test_a_duration_is_found_after_nested_columns_in_a_struct_and_in_an_index(file):
    time = typed(pa.duration("ms"), [0, 1])
    nested = {"lists": [[1], [2, 3]], "pair": pa.StructArray.from_arrays([[1, 1], time], ["count", "at"])}
    for table, rename in [
        (books(**nested, time=time), {"pair.count": "", "pair.at": ""}),
        (books(**nested), {"pair.count": "", "pair.at": "time"}),
        (books(time=time.dictionary_encode()), {}),
        (pa.table(books(time=time).to_pandas().set_index("time").rename_axis(None)), {}),
    ]:
        pq.write_table(table, file)
        assert attick.book(file, rename=rename).time_ns.tolist() == [0, 10**9]


def test_a_stored_schema_is_refused_only_where_it_leaves_a_unit_in_doubt(file):
    schema = books(time=typed(pa.duration("us"), [0])).schema.serialize().to_pybytes()
    for table, stored in [(books(time=[0, 1]), schema[:40]), (books(ts=[0, 1]), schema)]:
        write_with_schema(table, file, stored)
        with pytest.raises(ValueError, match="ARROW:schema.*are times, and in what unit"):
            attick.book(file)
    for table, stored in [
        (books(time=[0.0, 1.0]), schema[:40]),
        (books(volume=[3, 4], time=[0, 10**6]), schema),
    ]:
        write_with_schema(table, file, stored)
        assert attick.book(file).time_ns.tolist() == [0, 10**9]


@pytest.mark.parametrize("name", ["time", "date"])
def test_periods_are_refused_and_the_advice_works(name, file):
    periods = pd.period_range("2024-01-02", periods=2, freq="D")
    for feed in in_memory_and_saved(pd.DataFrame({name: periods} | BOOK), file, pd.DataFrame.to_parquet):
        with pytest.raises(ValueError, match="pandas period.*to_timestamp"):
            attick.book(feed)
    times = periods.to_timestamp().as_unit("ns")
    assert attick.book(pd.DataFrame({name: times} | BOOK)).time_ns.tolist() == times.asi8.tolist()


def test_raw_bytes_are_refused_in_a_file_as_in_memory(file):
    for feed in in_memory_and_saved(books(ask=[b"2"]), file):
        with pytest.raises(ValueError, match="raw bytes"):
            attick.book(feed)


@pytest.mark.parametrize(
    "texts",
    [["09:30:00", "09:30:00.000001"], ["-1ns", "0s", "23:59:59.999999999"], ["0D", "2D"], ["1D", "36h"]],
)
def test_a_timedelta_in_csv_is_the_one_in_memory(texts, tmp_path):
    times = pd.to_timedelta(texts).as_unit("ns")
    frame = pd.DataFrame({"time": times} | BOOK)
    frame.to_csv(tmp_path / "table.csv", index=False)
    for feed in (frame, tmp_path / "table.csv"):
        assert attick.book(feed).time_ns.tolist() == times.asi8.tolist()


@pytest.mark.parametrize(
    "kind",
    [pa.decimal64(18, 10), pa.decimal128(38, 10), pa.decimal256(76, 10), pa.decimal256(76, 40)],
    ids=str,
)
def test_decimals_are_read_and_shown_as_they_are_written(kind, file):
    texts = ["585.33", "-37.63", "0", "0.000000001"]
    for feed in in_memory_and_saved(books(ask=pa.array(map(Decimal, texts), kind)), file):
        assert attick.book(feed)["ask_price"].tolist() == list(map(float, texts))
    for feed in in_memory_and_saved(books(ask=pa.array([Decimal("-0.0000000012")], kind)), file):
        with pytest.raises(ValueError, match="round the prices, or rescale") as refusal:
            attick.book(feed)
        assert re.search(r'found "-0\.00000000120*\b', str(refusal.value))


def test_a_large_price_is_the_float_of_its_text():
    billionths = np.random.default_rng(0).integers(2**53, 2**63, 500) >> np.arange(500) % 11
    asks = [str(Decimal(int(count)).scaleb(-9)) for count in billionths]
    table = books(ask=asks)
    assert attick.book(table)["ask_price_1"].tolist() == list(map(float, asks))
    rows = attick.features(table, SPREAD)
    assert rows["ask_price"].tolist() == list(map(float, asks))
    assert rows["mid"].tolist() == [float((Decimal(ask) + 1) / 2) for ask in asks]


def test_the_account_counts_the_ticks_with_no_row():
    rows = attick.features(
        books(time_s=[1, 2, 3]), WITH_EXTRA, extra=pa.table({"time_s": [3], "position": [1]})
    )
    assert len(rows) == 1
    assert any(line.startswith("passed over 2 ticks with the status invalid") for line in rows.account)
