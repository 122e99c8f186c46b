"""An engine as a gateway runs it: events, bytes, several models, checkpoints, the journal and the ring."""

import os
import re
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import attick
from harness import (
    ROOT,
    RUST,
    WORK,
    C,
    Row,
    Times,
    best,
    command_seconds,
    every_core,
    least,
    of_symbols,
    recording,
    reported,
    seconds,
)
from models import INPUTS
from subjects import model_file, warm_step

TICKS = 200_000
WIRE_FORMATS = {"itch": "ITCH", "mold": "MoldUDP64", "dbn": "DBN", "binance": "Binance"}
JOURNAL = WORK / "day.journal"
CHECKPOINT = WORK / "day.checkpoint"
RING = WORK / "ring"
# C's AttickEvent.
EVENT = struct.Struct("<qQQqdIBBBx")
Calls = list[Callable[[], object]]


def from_drivers(
    symbols: int,
    format: str = "events",
    models: int = 1,
    journal: Path | str = "",
    checkpoint: Path | str = "",
) -> tuple[Times, Times]:
    """The least times from Rust and from C, whose last answers must be the same."""
    job = (
        "engine",
        model_file("narrow"),
        symbols,
        format,
        inputs(format, symbols),
        models,
        journal,
        checkpoint,
    )

    def run(driver: Path) -> Any:
        JOURNAL.unlink(missing_ok=True)
        return reported(driver, *job)

    rust, c = (least([run(driver) for _ in range(2)]) for driver in (RUST, C))
    assert_same_answer(c, rust)
    return rust, c


def inputs(format: str, symbols: int) -> Path:
    return recording(format if format == "events" else f"wire-{format}", symbols, TICKS)


def assert_same_answer(got: Times, want: Times) -> None:
    assert (got["sequence"], np.float32(got["answer"])) == (want["sequence"], np.float32(want["answer"]))


def event_calls(engine: attick.Engine, data: bytes) -> Calls:
    header = (ROOT / "bindings/c/include/attick.h").read_text()
    kinds = {int(code): name.lower() for name, code in re.findall(r"ATTICK_KIND_(\w+) = (\d+)", header)}
    calls: Calls = []
    for time_ns, order_id, new_order_id, price, size, symbol, kind, side, more in EVENT.iter_unpack(data):
        fields: dict[str, Any] = {"side": ("bid", "ask")[side], "price": price / 1e9, "size": size}
        fields |= {"order_id": order_id, "new_order_id": new_order_id, "last": not more}
        calls.append(partial(engine.on_event, symbol, time_ns, kinds[kind], **fields))
    return calls


def byte_calls(engine: attick.Engine, format: Any, data: bytes) -> Calls:
    decoder = engine.decoder(format)
    calls: Calls = []
    end = 0
    while end < len(data):
        start = end + 4
        end = start + int.from_bytes(data[end:start], "little")
        calls.append(partial(engine.on_bytes, decoder, data[start:end]))
    return calls


def call_all(calls: Calls) -> None:
    for call in calls:
        call()


def started_engine(symbols: int) -> attick.Engine:
    engine = attick.Engine(model_file("narrow"), max_symbols=symbols)
    for symbol in range(symbols):
        engine.add_symbol(f"SIM{symbol or ''}")
    return engine


def python_tick(symbols: int, format: str, want: Times) -> float:
    """What the drivers do."""
    engine = started_engine(symbols)
    data = inputs(format, symbols).read_bytes()
    calls = event_calls(engine, data) if format == "events" else byte_calls(engine, format, data)

    def ticks() -> int:
        return sum(newest.sequence + 1 for symbol in range(symbols) if (newest := engine.newest(symbol)))

    call_all(calls[: len(calls) // 2])
    early_ticks = ticks()
    taken = seconds(partial(call_all, calls[len(calls) // 2 :]))
    newest = engine.newest(0)
    assert newest and newest.outputs is not None
    assert_same_answer({"sequence": newest.sequence, "answer": newest.outputs[0]}, want)
    return taken / (ticks() - early_ticks)


def engines() -> Iterator[Row]:
    path = model_file("narrow")
    step = warm_step("--model", path)
    for symbols in (1, 5000):
        rust, c = from_drivers(symbols)
        simulated = (f"--ticks={TICKS}", f"--simulated-symbols={symbols}")
        replay = command_seconds("replay", *simulated, "--model", path, rounds=2) / TICKS
        python = python_tick(symbols, "events", rust)
        what = f"Event to prediction, {of_symbols(symbols)}"
        yield Row(what, "a warm step", step, rust["tick"], c["tick"], python, replay)
        three_rust, three_c = from_drivers(symbols, models=3)
        assert_same_answer(three_rust, rust)
        what = f"The same for three models, {of_symbols(symbols)}"
        yield Row(what, "one model", rust["tick"], three_rust["tick"], three_c["tick"])

    engine = started_engine(1)
    rows = np.random.default_rng(8).standard_normal((TICKS // 10, INPUTS), np.float32)
    calls: Calls = [partial(engine.on_row, 0, 0, row) for row in rows]
    python = best(partial(call_all, calls)) / len(calls)
    yield Row("A ready row to its prediction", "a warm step", step, python=python)


def decoders() -> Iterator[Row]:
    symbols = 100
    events = from_drivers(symbols)[0]["tick"]
    for format, title in WIRE_FORMATS.items():
        rust, c = from_drivers(symbols, format)
        python = python_tick(symbols, format, rust)
        yield Row(f"{title} bytes to prediction", "from events", events, rust["tick"], c["tick"], python)


def write_and_sync(data: bytes) -> None:
    with open(WORK / "copy", "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def restarts() -> Iterator[Row]:
    for symbols in (1, 5000):
        with every_core():
            rust, c = from_drivers(symbols, checkpoint=CHECKPOINT)
        size = of_symbols(symbols)
        load = best(partial(attick.load, model_file("narrow")))
        python = best(partial(started_engine, symbols))
        written = best(partial(write_and_sync, CHECKPOINT.read_bytes()))
        yield Row(f"Start an engine, {size}", "loading the model", load, rust["start"], c["start"], python)
        yield Row(f"Begin a swap, {size}", "starting the engine", rust["start"], rust["swap"], c["swap"])
        yield Row(f"Checkpoint, {size}", "writing its bytes", written, rust["checkpoint"], c["checkpoint"])
        yield Row(f"Resume, {size}", "starting the engine", rust["start"], rust["resume"], c["resume"])


def journals() -> Iterator[Row]:
    path = model_file("narrow")
    for symbols, format in ((1, "events"), (1000, "mold")):
        # The journal's writer needs a core of its own.
        with every_core():
            bare = from_drivers(symbols, format)[0]["tick"]
            rust, c = from_drivers(symbols, format, journal=JOURNAL)
        size = f"{of_symbols(symbols)} from {WIRE_FORMATS.get(format, format)}"
        yield Row(f"A tick with a journal, {size}", "with none", bare, rust["tick"], c["tick"])
        replayed = least([reported(RUST, "journal", path, JOURNAL) for _ in range(2)])
        ticks = int(replayed["same"])
        assert ticks >= TICKS
        verify = command_seconds("verify", JOURNAL, "--model", path, rounds=2)
        written = command_seconds("replay", JOURNAL, "--model", path, "--out", WORK / "day.parquet", rounds=2)
        live = ("the live tick", bare * ticks)
        yield Row(f"Recover a tick, {size}", *live, rust["recover"], c["recover"]).per(ticks)
        yield Row(f"Verify a journal's tick, {size}", *live, replayed["seconds"], command=verify).per(ticks)
        yield Row(f"A journal's tick to Parquet, {size}", *live, command=written).per(ticks)


def rings() -> Iterator[Row]:
    for symbols in (1, 5000):
        simulated = ("--ticks=60000", f"--simulated-symbols={symbols}")
        command_seconds("replay", *simulated, "--publish", RING, rounds=1)
        rust, c = (least([reported(driver, "ring", RING) for _ in range(3)]) for driver in (RUST, C))
        count = len(list(attick.Subscriber(RING, from_start=True)))
        assert rust["count"] == c["count"] == count > 0
        bare = ("`attick --version`", command_seconds("--version"))
        size = of_symbols(symbols)
        yield Row(f"Status, {size}", *bare, rust["status"], command=command_seconds("status", RING))
        yield Row(
            f"Status for Prometheus, {size}", *bare, command=command_seconds("status", RING, "--prometheus")
        )
        python = best(lambda: sum(1 for _ in attick.Subscriber(RING, from_start=True)))
        tail = command_seconds("tail", RING, "--from-start")
        read = ("reading the ring's bytes", best(RING.read_bytes))
        yield Row(f"Take a prediction, {size}", *read, rust["seconds"], c["seconds"], python, tail).per(count)
