"""Times what a gateway meets, sparse ticks and an opening on many symbols, and rewrites that table."""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import attick
import ours
import pages
import runtimes
import timing
from models import INPUTS, Stream, build
from timing import Peer, Times
from transformer_peers import fused

SYMBOLS = 500
WARM = "A warm tick"
COLD = "Sparse ticks"
KEPT_WARM = "Sparse ticks, kept warm"
IN_TURN = "An opening, one symbol at a time"
BATCHED = "An opening, batched"
PEER = "An opening, ONNX Runtime, fused and batched"
RATIOS: pages.Ratios = {
    "A sparse tick, kept warm, over a warm one": ([KEPT_WARM], WARM),
    "A batch, times as fast as one at a time": ([IN_TURN], BATCHED),
    "A batch, times as fast as the peer's": ([PEER], BATCHED),
}


def batched_peer(model: Stream, x: Tensor) -> Peer:
    """One symbol is taken through all the ticks but the last, and its cache is then given to every symbol."""
    want = model(x[None])[0].numpy()
    single = fused(runtimes.onnxruntime, model, x)
    timing.check(single, want[:-1])
    batched = fused(runtimes.onnxruntime, model, x, SYMBOLS)
    assert batched.cache is not None and single.cache is not None
    np.copyto(batched.cache, single.cache)
    timing.tick(batched, len(x) - 1)
    timing.require_close(batched.answer, want[-1])
    return batched


def measure(name: str, rounds: int) -> Times:
    model = build(name)
    x = torch.randn(model.shape.layers * model.shape.window + 2 * timing.CHECKED_TICKS, INPUTS)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        attick.export(model, x[None, :8], path, mode="stream")

        def from_rust() -> Times:
            sparse = ours.bench(path, load="sparse", seconds=1.5)["sparse"]
            opening = ours.bench(path, f"--symbols={SYMBOLS}", load="opening")["opening"]
            found = {
                WARM: sparse["warm"],
                COLD: sparse["cold"],
                KEPT_WARM: sparse["kept_warm"],
                IN_TURN: opening["one_at_a_time"],
                BATCHED: opening["batched"],
            }
            return {label: times["p50_ns"] / 1e3 for label, times in found.items()}

        times = timing.in_turns({PEER: batched_peer(model, x)}, rounds, from_rust)
    return {label: times[label] for label in [WARM, COLD, KEPT_WARM, IN_TURN, BATCHED, PEER]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    results = {name: measure(name, rounds) for name in ["small", "medium"]}
    # The table of transformers has the warm tick.
    pages.replace_table("benchmarks.md", pages.table("Loads, p50 in µs", results, RATIOS, hidden=[WARM]))


if __name__ == "__main__":
    main()
