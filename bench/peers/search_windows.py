"""Times random window models, and fails if attick is slower than ONNX Runtime on one of them."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import attick
import timing
from compare_windows import checked_peers, prepare_torch
from windows import Window
from windows.assorted import assorted

PEER = "ONNX Runtime"
ROUNDS = 2


def times_as_fast(seed: int, folder: Path) -> float:
    """Ticks are back to back, which is attick's worst case."""
    module, ticks, inputs, layers = assorted(seed)
    window = Window(module, ticks, inputs)
    path = folder / f"{seed}.safetensors"
    if not path.exists():
        window.export(path)
    peers = checked_peers(window, path, (PEER,))
    rows = np.random.default_rng(seed).standard_normal((2 * ticks, inputs), np.float32)
    stream = attick.load(path).stream()
    stream.run(rows)
    row = timing.zeros(inputs)
    peers["attick"] = timing.Peer(rows, row, lambda: stream.step(row), row, lambda _: None)
    times = timing.in_turns(peers, ROUNDS)
    ratio = times[PEER] / times["attick"]
    print(
        f"{seed:4} {times[PEER]:8.1f} {times['attick']:8.1f} {ratio:6.2f}  {ticks}x{inputs}: {layers}",
        flush=True,
    )
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument(
        "--keep", type=Path, help="a folder in which exported models are kept for the next run"
    )
    arguments = parser.parse_args()
    prepare_torch()
    print(f"seed {'ORT µs':>8} {'attick':>8}  ratio")
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        ratios = [times_as_fast(arguments.first + at, folder) for at in range(arguments.count)]
    print(f"times as fast: {min(ratios):.2f} at the least, {np.median(ratios):.2f} at the median")
    sys.exit(min(ratios) < 1)


if __name__ == "__main__":
    main()
