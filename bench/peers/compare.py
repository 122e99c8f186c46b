"""Times attick beside the CPU peers, and rewrites the table and the chart in the docs. `make bench` runs it.

Everything is checked first. All then take turns on one core for several rounds, ticks back to back, and each
keeps its lowest median.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib import pyplot

import attick
import cpu
from models import INPUTS, OUTPUTS, SHAPES, build

ROOT = Path(__file__).resolve().parents[2]
ROUNDS = 7
ONE_CORE, FLOOR, TWO_CORES, HALF = "**attick**", "Floor", "attick, two cores", "attick, float16"
PYTHON, FUSED, INDUCTOR = "attick from Python", "ONNX Runtime, fused", "AOTInductor, hand-tuned"
RATIOS = {
    "attick's time over the floor": (ONE_CORE, FLOOR),
    "Times as fast as fused ONNX Runtime": (FUSED, ONE_CORE),
    "Times as fast as AOTInductor": (INDUCTOR, ONE_CORE),
    "The same, both from Python": (INDUCTOR, PYTHON),
    "The same, on two cores": (INDUCTOR, TWO_CORES),
    "The same, in float16": (INDUCTOR, HALF),
}
Times = dict[str, float]


def command(path: Path, cores: set[int], *options: str) -> dict:
    arguments = [
        ROOT / "target/release/attick",
        "bench",
        "--json",
        "--seconds=0.6",
        "--model",
        path,
        *options,
    ]
    pin = partial(os.sched_setaffinity, 0, cores)
    return json.loads(
        subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.PIPE, preexec_fn=pin).stdout
    )


def from_python(path: Path, x: torch.Tensor) -> cpu.Peer:
    stream, row, answer = attick.load(path).stream(), cpu.zeros(INPUTS), cpu.zeros(OUTPUTS)
    answers: list[np.ndarray | None] = []

    def store(_: int) -> None:
        answer[:] = answers.pop()

    return cpu.Peer(x.numpy(), row, lambda: answers.append(stream.step(row)), answer, store)


def measure(name: str, folder: Path, cores: list[int]) -> Times:
    model, path = build(name), folder / f"{name}.safetensors"
    x = torch.randn(model.shape.layers * model.shape.window + cpu.CHECKED, INPUTS)
    attick.export(model, x[None, :8], path, mode="stream")
    with torch.inference_mode():
        peers = {} if model.shape.gated else {peer: make(model, x) for peer, make in cpu.PEERS.items()}
        peers[PYTHON] = from_python(path, x)
        want = model(x[None])[0].numpy()
        for peer in peers.values():
            cpu.check(peer, want)

        def native(label: str, count: int, *options: str) -> Times:
            times = command(path, set(cores[-count:]), *options)
            floor = {FLOOR: times["floor_ns"] / 1e3} if label == ONE_CORE else {}
            return {label: times["back_to_back"]["p50_ns"] / 1e3} | floor

        turns: list[Callable[[], Times]] = [
            lambda: {label: cpu.median_us(peer) for label, peer in peers.items()},
            partial(native, ONE_CORE, 1),
            partial(native, TWO_CORES, 2, "--threads=2"),
            partial(native, HALF, 1, "--half"),
        ]
        os.sched_setaffinity(0, cores[-1:])
        rounds = [{label: us for turn in turns for label, us in turn().items()} for _ in range(ROUNDS)]
        os.sched_setaffinity(0, cores)
    return {label: min(times[label] for times in rounds) for label in rounds[0]}


def table(results: dict[str, Times]) -> str:
    def line(title: str, cell: Callable[..., str], *labels: str) -> str:
        cells = (
            cell(*map(times.get, labels)) if times.keys() >= {*labels} else "" for times in results.values()
        )
        return f"| {title} | {' | '.join(cells)} |"

    lines = [
        f"| p50 in µs | {' | '.join(f'`{name}`' for name in results)} |",
        "|---|" + "--:|" * len(results),
    ]
    lines += [line(label, lambda us: f"{us:.{(us < 100) + (us < 10)}f}", label) for label in results["small"]]
    lines += [line(f"*{title}*", lambda a, b: f"{a / b:.2f}", *labels) for title, labels in RATIOS.items()]
    return "\n".join(lines)


def chart(results: dict[str, Times], path: Path) -> None:
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "attick", "font.size": 9}
    compared = {name: times for name, times in results.items() if INDUCTOR in times}
    labels = ["OpenVINO", FUSED, INDUCTOR, PYTHON, ONE_CORE, FLOOR]
    colours = ["#9aa5b1"] * 3 + ["#7fb3e6", "#1769c2", "#d9dee3"]
    figure, panels = pyplot.subplots(1, len(compared), figsize=(9, 2.3), sharey=True, layout="constrained")
    for panel, (name, times) in zip(panels, compared.items(), strict=True):
        bars = panel.barh(
            [label.strip("*") for label in labels], [times[label] for label in labels], color=colours
        )
        panel.bar_label(bars, fmt="%.3g", padding=2)
        panel.set(title=f"{name}, µs a tick", xticks=[], xmargin=0.2)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    cores = sorted(os.sched_getaffinity(0))
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in SHAPES:
            results[name] = measure(name, Path(folder), cores)
            print(name, results[name], file=sys.stderr)
    print(text := table(results))
    page = ROOT / "docs/benchmarks.md"
    page.write_text(
        re.sub(
            r"^\| p50 in µs .*?\n\n", lambda _: text + "\n\n", page.read_text(), count=1, flags=re.M | re.S
        )
    )
    chart(results, ROOT / "docs/latency.svg")


if __name__ == "__main__":
    main()
