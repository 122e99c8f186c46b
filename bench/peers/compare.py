"""Times the transformers on attick and on the CPU peers, and rewrites their table and chart in the docs.

Everything is checked against PyTorch first. All then take turns on one core.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import torch
from matplotlib import pyplot
from torch import Tensor

import attick
import ours
import pages
import timing
from models import INPUTS, SHAPES, Stream, build
from timing import Times
from training import trained
from transformer_peers import FLOAT32, INT8

EXACT = "**attick**"
HALF = "**attick**, `half`"
EIGHT_BITS = "**attick**, `int8`"
NATIVE = "attick from Rust"
TWO_CORES = "attick from Rust, two cores"
FLOOR = "Floor, float32"
RATIOS: pages.Ratios = {
    "Times as fast as the best float32 peer": (FLOAT32, EXACT),
    "The same, `half`": (FLOAT32, HALF),
    "The same, `int8`": (FLOAT32, EIGHT_BITS),
    "`int8`, times as fast as the best 8-bit peer": (INT8, EIGHT_BITS),
    "Time from Rust over the floor": ([NATIVE], FLOOR),
}


def measure(model: Stream, x: Tensor, has_peers: bool, rounds: int) -> Times:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        attick.export(model, x[None, :8], path, mode="stream")
        want = model(x[None])[0].numpy()
        peers = {}

        def add(label: str, peer: timing.Peer, error: float) -> None:
            timing.check(peer, want, error)
            peers[label] = peer

        for makers, error in [(FLOAT32, timing.FLOAT32_ERROR), (INT8, timing.INT8_ERROR)] * has_peers:
            for label, make in makers.items():
                add(label, make(model, x), error)
        add(EXACT, ours.from_python(path, x.numpy()), timing.FLOAT32_ERROR)
        add(HALF, ours.from_python(path, x.numpy(), half=True), timing.HALF_ERROR)
        add(EIGHT_BITS, ours.from_python(path, x.numpy(), int8=True), timing.INT8_ERROR)

        def from_rust() -> Times:
            one, two = (ours.bench(path, threads=threads) for threads in (1, 2))
            return {NATIVE: one["p50_ns"] / 1e3, FLOOR: one["floor_ns"] / 1e3, TWO_CORES: two["p50_ns"] / 1e3}

        return timing.in_turns(peers, rounds, from_rust)


def chart(results: dict[str, Times], path: Path) -> None:
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "attick", "font.size": 9}
    compared = {name: times for name, times in results.items() if times.keys() >= FLOAT32.keys()}
    peers = [*list(FLOAT32)[1:], *INT8]
    labels = [*peers, EXACT, HALF, EIGHT_BITS]
    colours = ["#9aa5b1"] * len(peers) + ["#1769c2", "#7fb3e6", "#7fb3e6"]
    plain = [label.replace("*", "").replace("`", "") for label in labels]
    figure, panels = pyplot.subplots(1, len(compared), figsize=(9, 2.7), sharey=True, layout="constrained")
    for panel, (name, times) in zip(panels, compared.items(), strict=True):
        bars = panel.barh(plain, [times[label] for label in labels], color=colours)
        panel.bar_label(bars, fmt=pages.figure, padding=2)
        panel.set(title=f"{name}, µs a tick", xticks=[], xmargin=0.2)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    results = {}
    for name, shape in SHAPES.items():
        model = build(name)
        x = torch.randn(shape.layers * shape.window + timing.CHECKED_TICKS, INPUTS)
        results[name] = measure(model, x, not shape.gated, rounds)
    results["medium-trained"] = measure(*trained("medium"), has_peers=False, rounds=rounds)
    pages.replace_table("benchmarks.md", pages.table("Transformers, p50 in µs", results, RATIOS))
    chart(results, ours.ROOT / "docs/latency.svg")


if __name__ == "__main__":
    main()
