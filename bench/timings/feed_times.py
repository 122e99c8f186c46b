"""Each reader, the books, and the feature columns."""

import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow
from pyarrow import csv, parquet

import attick
from harness import (
    LONG,
    RUST,
    SHORT,
    WORK,
    Row,
    best,
    command_seconds,
    least,
    recording,
    reported,
    sized,
)
from subjects import RECIPE, model_file, warm_step

READERS = {
    "itch": "ITCH",
    "dbn": "DBN mbo",
    "pcap": "pcap, both lines",
    "databento-csv": "Databento mbo CSV",
    "tardis": "Tardis CSV",
    "lobster": "LOBSTER",
    "csv": "Plain CSV",
    "parquet": "Parquet",
    "binance": "Binance JSON",
}
FLOWS = ["trade_flow", "trade_volume", "add_flow", "cancel_flow", "level_flow_imbalance", "mid_return"]
DECAYS = ["5ms", "250ms", "30s"]
# Each with the symbols of its feed.
RECIPES = {
    "Flows with decays": (attick.Features(7, columns=[*FLOWS, "last_trade", "event"], decays=DECAYS), 100),
    "Moving scaling": (attick.Features(7, columns=["levels", "order_counts"], half_life=300), 100),
    "A row every 50 ms": (attick.Features(7, columns=FLOWS, every="50ms"), 100),
    "A basket of four": (
        attick.Features(2, columns=["levels", "mid_return"], basket=["SIM", "SIM1", "SIM2", "SIM3"]),
        4,
    ),
}


def feature_times(feed: Path, recipe: attick.Features) -> dict[str, float]:
    rust = least([reported(RUST, "features", feed, recipe.to_json()) for _ in range(3)])
    assert rust["rows"] == len(attick.features(feed, recipe)) > 0
    return {
        "rust": rust["seconds"],
        "python": best(partial(attick.features, feed, recipe), 2),
        "command": command_seconds("features", feed, "--recipe", recipe.to_json(), rounds=2),
    }


def book_times(feed: Path) -> tuple[int, dict[str, float]]:
    """The ticks too. Python and the command also give ten levels a side."""
    rust = least([reported(RUST, "books", feed) for _ in range(5)])
    assert rust["rows"] == len(attick.book(feed, 1))
    return int(rust["rows"]), {
        "rust": rust["seconds"],
        "python": best(partial(attick.book, feed, 10), 2),
        "command": command_seconds("book", feed, "--levels=10", rounds=2),
    }


def beside_reader(format: str, files: list[Path]) -> tuple[str, float]:
    pyarrow.set_cpu_count(1)
    if format == "parquet":
        name, read = "pyarrow, to a table", parquet.read_table
    elif format in ("databento-csv", "tardis", "lobster", "csv"):
        name, read = "pyarrow, to a table", csv.read_csv
    else:
        name, read = "reading the bytes", Path.read_bytes
    return name, sum(best(partial(read, file)) for file in files)


def readers() -> Iterator[Row]:
    for format, title in READERS.items():
        for symbols, ticks in ((1, SHORT), (1 if format == "lobster" else 100, LONG)):
            day = recording(format, symbols, ticks)
            beside, seconds = beside_reader(format, list(day.iterdir()))
            yield sized(Row(f"Read {title}", beside, seconds, **feature_times(day, RECIPE)), ticks)


def books() -> Iterator[Row]:
    for format in ("itch", "csv", "parquet"):
        for symbols, ticks in ((1, SHORT), (100, LONG)):
            day = recording(format, symbols, ticks)
            beside, seconds = beside_reader(format, list(day.iterdir()))
            yield sized(Row(f"Books from {READERS[format]}", beside, seconds, **book_times(day)[1]), ticks)


def columns() -> Iterator[Row]:
    for title, (recipe, symbols) in RECIPES.items():
        day = recording("itch", symbols, LONG)
        bare = least([reported(RUST, "books", day) for _ in range(3)])["seconds"]
        what = f"{title}, {recipe.width} columns"
        yield sized(Row(what, "the books alone", bare, **feature_times(day, recipe)), LONG)


def real_feeds() -> Iterator[Row]:
    if "ATTICK_TEST_DATA" not in os.environ:
        print("skipped the real feeds: ATTICK_TEST_DATA is not set")
        return
    data = Path(os.environ["ATTICK_TEST_DATA"])
    for title, name in (("USD-M", "usdm_btcusdt_20230404.gz"), ("spot", "spot_btcusdt_20240808.gz")):
        day = data / "binance" / name
        unzip = best(partial(subprocess.run, ["gzip", "-dc", day], stdout=subprocess.DEVNULL, check=True), 5)
        ticks, times = book_times(day)
        yield Row(f"Books from recorded Binance {title}, a tick", "`gzip -dc`", unzip, **times).per(ticks)

    day = data / "databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst"
    table = WORK / "ES.parquet"
    attick.book(day, 10).to_pandas().filter(regex=r"time_ns|_\d+$").to_parquet(table)
    ticks, times = book_times(table)
    beside, seconds = beside_reader("parquet", [table])
    yield Row("Books from recorded ES in pandas's Parquet, a tick", beside, seconds, **times).per(ticks)

    for name in ("narrow", "broad"):
        model = model_file(name)
        python = best(partial(attick.replay, day, model), 2) / ticks
        command = command_seconds("replay", day, "--model", model, "--out", WORK / "es.csv", rounds=1) / ticks
        step = warm_step("--model", model)
        yield Row(
            f"Replay recorded ES, a tick, `{name}`", "a warm step", step, python=python, command=command
        )
