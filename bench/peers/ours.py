"""attick as the benchmarks call it: from Python, like a peer, and through `attick bench`."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import attick
from timing import Peer, zeros

ROOT = Path(__file__).resolve().parents[2]


def from_python(path: Path, rows: np.ndarray, **options: Any) -> Peer:
    """Ticks are spaced: like a peer's update of its cache, the work ahead of the next is not charged."""
    model = attick.load(path)
    stream = model.stream(**options)
    row = zeros(model.inputs)
    answer = zeros(model.outputs)
    answers: list[np.ndarray | None] = []

    def store(_: int) -> None:
        answer[:] = answers.pop()
        stream.work_ahead()

    return Peer(rows, row, lambda: answers.append(stream.step(row)), answer, store)


def bench(
    path: Path, *options: str, load: str = "warm", threads: int = 1, seconds: float = 0.3
) -> dict[str, Any]:
    cores = sorted(os.sched_getaffinity(0))[-threads:]
    command = [str(ROOT / "target/release/attick"), "bench", "--json", f"--model={path}"]
    command += [f"--load={load}", f"--seconds={seconds}", f"--threads={threads}", *options]
    pin = partial(os.sched_setaffinity, 0, cores)
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, preexec_fn=pin).stdout)
