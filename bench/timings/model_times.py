"""Export, load, the first tick, `step`, `run`, `verify`, and events through an engine."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

import attick
from harness import (
    COMMAND,
    EXAMPLE,
    RUST,
    WORK,
    C,
    Row,
    Times,
    answers,
    best,
    command_seconds,
    export,
    least,
    model_file,
    module,
    recording,
    reported,
    seconds,
)
from models import INPUTS, OUTPUTS

PARTS = 16
CHECKED = 64
ROWS, ANSWERS = WORK / "rows.f32", WORK / "answers.f32"


def from_python(path: Path, rows: np.ndarray) -> Times:
    """What the drivers do."""
    streams: list[attick.Stream] = []
    load = seconds(lambda: streams.append(attick.load(path).stream()))
    stream, parts = streams[0], np.split(rows, PARTS)
    first = seconds(partial(stream.step, rows[0]))
    got = stream.run(rows)

    def steps(part: list[np.ndarray]) -> None:
        for row in part:
            stream.step(row)

    run = min(seconds(partial(stream.run, part)) for part in parts)
    step = min(seconds(partial(steps, list(part))) for part in parts)
    got.tofile(ANSWERS)
    return {"load": load, "first": first, "step": step / len(parts[0]), "run": run / len(parts[0])}


def ticks_rows(name: str, path: Path, ticks: int, turns: int) -> Iterator[Row]:
    rows = np.random.default_rng(8).standard_normal((ticks, INPUTS), np.float32)
    rows.tofile(ROWS)
    recent = torch.from_numpy(rows[-(attick.load(path).warm_up + CHECKED) :])
    want = answers(module(name), recent, CHECKED).numpy()
    rounds: dict[str, list[Times]] = {"rust": [], "c": [], "python": []}
    for _ in range(turns):
        for interface, driver in (("rust", RUST), ("c", C), ("python", None)):
            times = reported(driver, "model", path, ROWS, ANSWERS) if driver else from_python(path, rows)
            got = np.fromfile(ANSWERS, np.float32).reshape(-1, OUTPUTS)
            np.testing.assert_allclose(got[-CHECKED:], want, atol=1e-4)
            if driver:
                np.testing.assert_allclose(got[0, 0], want[-1, 0], atol=1e-4)
            rounds[interface].append(times)

    def of(figure: str) -> Times:
        return {interface: least(times)[figure] for interface, times in rounds.items()}

    bench = reported(COMMAND, "bench", "--json", "--seconds=0.6", "--model", path)
    eager = best(partial(answers, module(name), recent, len(recent))) / len(
        answers(module(name), recent, len(recent))
    )
    launch = command_seconds("replay", "--ticks=1", "--model", path, rounds=5)
    yield Row(f"Load `{name}`", "reading its file", best(path.read_bytes), **of("load"))
    yield Row(f"First tick, `{name}`", "a warm step", of("step")["rust"], **of("first"), command=launch)
    step, run = bench["back_to_back"]["p50_ns"] / 1e9, bench["run_ns"] / 1e9
    yield Row(f"`step`, `{name}`", "the floor", bench["floor_ns"] / 1e9, **of("step"), command=step)
    yield Row(f"`run` a tick, `{name}`", "PyTorch, many at once", eager, **of("run"), command=run)


def models() -> Iterator[Row]:
    torch.export.export(module("narrow"), (EXAMPLE,))  # The first imports much of PyTorch.
    for name, ticks, turns in (("narrow", 16_000, 30), ("broad", 1600, 5), ("window", 3200, 15)):
        path = WORK / f"{name}.safetensors"
        traced = seconds(partial(torch.export.export, module(name), (EXAMPLE,)))
        yield Row(f"Export `{name}`", "one `torch.export`", traced, python=seconds(partial(export, name)))
        yield from ticks_rows(name, path, ticks, turns)
        checked = torch.zeros(attick.load(path).warm_up + 1000, INPUTS, dtype=torch.float64)
        float64 = seconds(partial(answers, module(name).double(), checked, len(checked)))
        verify = command_seconds("verify", "--model", path, rounds=1)
        yield Row(f"`verify`, `{name}`", "PyTorch in float64", float64, command=verify)


def large() -> Iterator[Row]:
    return ticks_rows("large", model_file("large"), 3200, turns=3)


def engines() -> Iterator[Row]:
    path, ticks = model_file("narrow"), 600_000
    step = (
        reported(COMMAND, "bench", "--json", "--seconds=0.6", "--model", path)["back_to_back"]["p50_ns"] / 1e9
    )
    for symbols in (1, 5000):
        jobs = ((RUST, ticks), (C, recording("events", symbols, ticks)))
        rounds = [[reported(driver, "events", path, symbols, day) for driver, day in jobs] for _ in range(3)]
        assert all(times["answers"] == ticks for both in rounds for times in both)
        rust, c = (least([*times])["tick"] for times in zip(*rounds, strict=True))
        replay = command_seconds(
            "replay", f"--ticks={ticks}", f"--simulated-symbols={symbols}", "--model", path
        )
        what = f"Event to prediction, {symbols:,} symbol{'s' * (symbols > 1)}"
        yield Row(what, "a warm step", step, rust, c, command=replay / ticks)
    for orders in (3000, 100_000):
        growth = least([reported(RUST, "growth", orders) for _ in range(5)])
        assert growth["orders"] == orders
        yield Row(
            f"The slowest event as a book grows to {orders:,} orders",
            "the mean",
            growth["mean"],
            growth["worst"],
        )
