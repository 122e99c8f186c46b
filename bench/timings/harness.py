"""Running and timing the four interfaces, and the rows of the table."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

import attick
from models import INPUTS, OUTPUTS, SHAPES, Shape, Stream

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
COMMAND, RUST, C = (TARGET / "release" / name for name in ("attick", "timings-rust", "timings-c"))
WORK = TARGET / "timings"
CORES = sorted(os.sched_getaffinity(0))
ROUNDS = 3
WINDOW = 36
EXAMPLE = torch.zeros(1, WINDOW, INPUTS)
RECIPE = attick.Features(levels=10)
# No kernel was tuned on the first two.
MODELS = {"narrow": Shape(24, 3, 2, 56, 40), "broad": Shape(160, 5, 5, 400, 300)} | SHAPES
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


def command_seconds(*arguments: object, rounds: int = ROUNDS) -> float:
    """The whole process, which may use every core."""
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES)
    run = partial(subprocess.run, [COMMAND, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    taken = best(run, rounds)
    os.sched_setaffinity(0, pinned)
    return taken


class Encoder(torch.nn.Module):
    """A window model, in which every tick attends to every other."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = torch.nn.Linear(INPUTS, 24), torch.nn.Linear(24, OUTPUTS)
        self.layer = torch.nn.TransformerEncoderLayer(24, 3, 56, batch_first=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.layer(self.embed(x)).mean(1))


def module(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    return (Encoder() if name == "window" else Stream(MODELS[name])).eval().requires_grad_(False)


def answers(network: torch.nn.Module, rows: torch.Tensor, count: int) -> torch.Tensor:
    """PyTorch's answers to the last `count` rows."""
    if isinstance(network, Encoder):
        return network(rows.unfold(0, WINDOW, 1).mT[-count:])
    return network(rows[None])[0, -count:]


def export(name: str) -> Path:
    path = WORK / f"{name}.safetensors"
    attick.export(
        module(name), EXAMPLE, path, mode="window" if name == "window" else "stream", features=RECIPE
    )
    return path


def model_file(name: str) -> Path:
    path = WORK / f"{name}.safetensors"
    return path if path.exists() else export(name)


def recording(format: str, symbols: int, ticks: int) -> Path:
    """A simulated day, written the first time."""
    path = WORK / f"{format}-{symbols}-{ticks}"
    if not path.exists():
        output(RUST, "record", format, symbols, ticks, path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path
