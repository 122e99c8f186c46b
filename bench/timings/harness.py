"""Running and timing the four interfaces, and the rows of the table."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
COMMAND, RUST, C = (TARGET / "release" / name for name in ("attick", "timings-rust", "timings-c"))
WORK = TARGET / "timings"
CORES = sorted(os.sched_getaffinity(0))
ROUNDS = 3
# The ticks of a short input and of a long one.
SHORT = 1000
LONG = 300_000
Times = dict[str, float]


@dataclass
class Row:
    """Times are in seconds; None where an interface has no such feature."""

    what: str
    beside: str
    beside_seconds: float
    rust: float | None = None
    c: float | None = None
    python: float | None = None
    command: float | None = None

    def per(self, count: int) -> "Row":
        """The times for one of `count` things, such as ticks."""
        times = (self.rust, self.c, self.python, self.command)
        shares = (None if time is None else time / count for time in times)
        return Row(self.what, self.beside, self.beside_seconds / count, *shares)


def sized(row: Row, ticks: int) -> Row:
    """A short input is timed whole, since its start counts, and a long one by the tick."""
    row.what += ", a short input" if ticks == SHORT else ", a tick"
    return row if ticks == SHORT else row.per(ticks)


def of_symbols(count: int) -> str:
    return f"{count:,} symbol{'s' * (count > 1)}"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best(work: Callable[[], object], rounds: int = ROUNDS) -> float:
    return min(seconds(work) for _ in range(rounds))


def least(rounds: list[Times]) -> Times:
    return {name: min(times[name] for times in rounds) for name in rounds[0]}


def output(*arguments: object) -> str:
    return subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.PIPE, text=True).stdout


def reported(*arguments: object) -> Any:
    return json.loads(output(*arguments))


@contextmanager
def every_core() -> Iterator[None]:
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES)
    try:
        yield
    finally:
        os.sched_setaffinity(0, pinned)


def command_seconds(*arguments: object, rounds: int = ROUNDS) -> float:
    """The whole process, which may use every core. What it says of its input is not shown."""

    def run() -> None:
        command = list(map(str, (COMMAND, *arguments)))
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        assert done.returncode == 0, done.stderr

    with every_core():
        return best(run, rounds)


def recording(format: str, symbols: int, ticks: int) -> Path:
    """A simulated day, written the first time."""
    path = WORK / f"{format}-{symbols}-{ticks}"
    if not path.exists():
        output(RUST, "record", format, symbols, ticks, path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path
