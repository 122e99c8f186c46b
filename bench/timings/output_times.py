"""A replay's start, each thing that it can write, and scoring many files."""

import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial

from pyarrow import csv, parquet

import attick
from harness import (
    CORES,
    LONG,
    SHORT,
    WORK,
    Row,
    best,
    command_seconds,
    every_core,
    least,
    of_symbols,
    output,
    recording,
    seconds,
    sized,
)

OUTPUTS = {
    "": (),
    "To CSV": ("--out", WORK / "out.csv"),
    "To Parquet": ("--out", WORK / "out.parquet"),
    "To Parquet with quotes": ("--out", WORK / "quotes.parquet", "--quotes"),
    "Report": ("--report", WORK / "report.html"),
    "Shared ring": ("--publish", WORK / "ring"),
}
SCORES = WORK / "scores"


def start() -> Iterator[Row]:
    job = ("replay", recording("dbn", 1, SHORT), "--ticks=1")
    script = (sys.executable, "-c", "import sys, attick_command; sys.exit(attick_command.main())")
    yield Row(
        "A whole replay of one tick",
        "`attick --version`",
        command_seconds("--version"),
        python=best(partial(output, *script, *job), 10),
        command=command_seconds(*job, rounds=10),
    )


def outputs() -> Iterator[Row]:
    for symbols, ticks, turns in ((1, SHORT, 10), (1, LONG, 3), (5000, LONG, 2)):
        day = recording("dbn", symbols, ticks)
        replay = partial(command_seconds, "replay", day, rounds=1)
        times = least([{title: replay(*options) for title, options in OUTPUTS.items()} for _ in range(turns)])
        rows = parquet.read_table(WORK / "out.parquet").num_rows
        assert rows == csv.read_csv(WORK / "out.csv").num_rows == len(attick.replay(day)) >= ticks
        bare = ("writing nothing", times.pop(""))
        for title, time in times.items():
            yield sized(Row(f"{title}, {of_symbols(symbols)}", *bare, command=time), ticks)
        python = best(partial(attick.replay, day), 2)
        yield sized(Row(f"To a table in memory, {of_symbols(symbols)}", *bare, python=python), ticks)


def fresh_seconds(scoring: Callable[[], object]) -> float:
    shutil.rmtree(SCORES, ignore_errors=True)
    return seconds(scoring)


def jobs() -> Iterator[Row]:
    days = [recording(format, 1, LONG) for format in ("itch", "dbn")]
    count = min(2, len(CORES))
    command = partial(command_seconds, "replay", *days, "--out", SCORES, "--jobs", rounds=1)
    score = partial(attick.score, days, None, SCORES, jobs=count)
    with every_core():
        one, two, python = (
            min(fresh_seconds(scoring) for _ in range(3))
            for scoring in (partial(command, 1), partial(command, count), score)
        )
        yield Row("Two jobs on two files, a tick", "one job", one, python=python, command=two).per(2 * LONG)
        assert all(scored.skipped for scored in score())
        what = "The same again, with nothing to do, a tick"
        read = sum(best(file.read_bytes) for day in days for file in day.iterdir())
        yield Row(what, "reading the bytes", read, python=best(score), command=command(count)).per(2 * LONG)
