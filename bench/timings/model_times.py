"""Export, load, the first tick, `step`, `run`, `verify` and `inspect`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

import attick
from harness import RUST, WORK, C, Row, Times, best, command_seconds, least, reported, seconds
from models import INPUTS, OUTPUTS
from subjects import answers, benchmarked, example_call, export, model_file, module, warm_step

PARTS = 16
CHECKED = 64
ROWS = WORK / "rows.f32"
ANSWERS = WORK / "answers.f32"
# The answers of these models are about 0.5 in size.
TOLERANCES = {"float32": 1e-4, "half": 1e-2, "int8": 1e-1}


def from_python(path: Path, precision: str, rows: np.ndarray) -> Times:
    """What the drivers do."""
    streams: list[attick.Stream] = []
    options = {"half": precision == "half", "int8": precision == "int8"}
    load = seconds(lambda: streams.append(attick.load(path).stream("cpu", **options)))
    stream = streams[0]
    parts = np.split(rows, PARTS)
    first = seconds(partial(stream.step, rows[0]))
    got = stream.run(rows)

    def steps(part: list[np.ndarray]) -> None:
        for row in part:
            stream.step(row)

    run = min(seconds(partial(stream.run, part)) for part in parts)
    step = min(seconds(partial(steps, list(part))) for part in parts)
    got.tofile(ANSWERS)
    return {"load": load, "first": first, "step": step / len(parts[0]), "run": run / len(parts[0])}


def ticks_rows(name: str, precision: str, ticks: int, turns: int) -> Iterator[Row]:
    path = model_file(name)
    rows = np.random.default_rng(8).standard_normal((ticks, INPUTS), np.float32)
    rows.tofile(ROWS)
    recent = torch.from_numpy(rows[-(attick.load(path).warm_up + CHECKED) :])
    want = answers(module(name), recent, CHECKED).numpy()
    rounds: dict[str, list[Times]] = {"rust": [], "c": [], "python": []}
    for _ in range(turns):
        for interface, driver in (("rust", RUST), ("c", C), ("python", None)):
            if driver:
                times = reported(driver, "model", path, precision, ROWS, ANSWERS)
            else:
                times = from_python(path, precision, rows)
            got = np.fromfile(ANSWERS, np.float32).reshape(-1, OUTPUTS)
            np.testing.assert_allclose(got[-CHECKED:], want, atol=TOLERANCES[precision])
            if driver:
                np.testing.assert_allclose(got[0, 0], want[-1, 0], atol=TOLERANCES[precision])
            rounds[interface].append(times)

    def of(figure: str) -> Times:
        return {interface: least(times)[figure] for interface, times in rounds.items()}

    is_exact = precision == "float32"
    options = ("--model", path) if is_exact else ("--model", path, f"--{precision}")
    title = f"`{name}`" if is_exact else f"`{name}` with `{precision}`"
    bench = benchmarked(*options)
    step = bench["back_to_back"]["p50_ns"] / 1e9
    eager = partial(answers, module(name), recent, len(recent))
    eager_tick = best(eager, 2) / len(eager())
    yield Row(f"Load {title}", "reading its file", best(path.read_bytes), **of("load"))
    if is_exact:
        launch = command_seconds("replay", "--ticks=1", *options, rounds=5)
        yield Row(f"First tick, {title}", "a warm step", of("step")["rust"], **of("first"), command=launch)
        yield Row(f"`step`, {title}", "the floor", bench["floor_ns"] / 1e9, **of("step"), command=step)
    else:
        yield Row(f"`step`, {title}", "in float32", warm_step("--model", path), **of("step"), command=step)
    yield Row(f"`run` a tick, {title}", "PyTorch", eager_tick, **of("run"), command=bench["run_ns"] / 1e9)


def models() -> Iterator[Row]:
    torch.export.export(module("narrow"), example_call("narrow"))  # The first imports much of PyTorch.
    sizes = (("narrow", 16_000, 10), ("broad", 1600, 3), ("window", 3200, 8), ("cell", 16_000, 10))
    for name, ticks, turns in sizes:
        traced = seconds(partial(torch.export.export, module(name), example_call(name)))
        yield Row(f"Export `{name}`", "one `torch.export`", traced, python=seconds(partial(export, name)))
        yield from ticks_rows(name, "float32", ticks, turns)
        path = model_file(name)
        checked = torch.zeros(attick.load(path).warm_up + 1000, INPUTS, dtype=torch.float64)
        float64 = seconds(partial(answers, module(name).double(), checked, len(checked)))
        verify = command_seconds("verify", "--model", path, rounds=1)
        yield Row(f"`verify`, `{name}`", "PyTorch in float64", float64, command=verify)
    yield from attention("narrow")


def attention(name: str) -> Iterator[Row]:
    path = model_file(name)
    model = attick.load(path)
    rows = np.random.default_rng(8).standard_normal((model.warm_up + 1000, INPUTS), np.float32)
    drawing = WORK / "heatmap.svg"
    yield Row(
        f"Attention weights, `{name}`",
        "`attick inspect` alone",
        command_seconds("inspect", path),
        python=best(partial(model.attention, rows)),
        command=command_seconds("inspect", path, "--heatmap", drawing),
    )


def precisions() -> Iterator[Row]:
    for name, ticks, turns in (("narrow", 16_000, 4), ("broad", 1600, 2)):
        for precision in ("half", "int8"):
            yield from ticks_rows(name, precision, ticks, turns)


def vast() -> Iterator[Row]:
    return ticks_rows("vast", "float32", 896, turns=2)
