"""Times window models on attick and on the CPU peers, and rewrites their rows in docs/benchmarks.md.

Everything is checked against PyTorch in float64 first. All then take turns on one core for several rounds,
and each keeps its lowest median.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

import attick
import ours
import pages
import timing
import window_peers
import windows
from timing import Peer, Times

NAMES = ["deeplob", "hlob", "translob", "translob-flat"]
NAMES += [f"{name}-causal" for name in ("financial", "volatility", "portfolio", "fusion", "recall")]
NAMES += ["realized-volatility", "recall-20", "recall-60", "recall-120", "recall-lstm", "fusion"]
NAMES += ["financial", "volatility", "portfolio", "tlob", "mlplob", "axial-lob"]
CHECKED_WINDOWS = 8


def checked_peers(window: windows.Window, path: Path, names: tuple[str, ...]) -> dict[str, Peer]:
    """Also checks attick's model at `path`."""
    rows = torch.randn(window.ticks + CHECKED_WINDOWS - 1, window.inputs)
    static = torch.randn(window.statics)
    want = window.answers(rows, static)
    windows.require_close(attick.load(path).stream(static=static).run(rows)[window.ticks - 1 :], want)
    found = window_peers.peers(window, rows, static, names)
    for peer in found.values():
        got = np.empty_like(want)
        for at in range(CHECKED_WINDOWS):
            timing.tick(peer, at)
            got[at] = peer.answer
        windows.require_close(got, want)
    return found


def measure(name: str, rounds: int) -> str:
    """The model's row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        window = windows.build(name)
        window.export(path)

        def from_rust() -> Times:
            one = ours.bench(path)
            two = ours.bench(path, threads=2)
            return {
                "written": 2 * one["written_multiply_adds"] / 1e6,
                "done": 2 * one["multiply_adds"] / 1e6,
                "back to back": one["back_to_back"]["p50_ns"] / 1e3,
                "spaced": one["p50_ns"] / 1e3,
                "two cores": two["back_to_back"]["p50_ns"] / 1e3,
                "run": one["run_ns"] / 1e3,
            }

        times = timing.in_turns(checked_peers(window, path, window_peers.ALL), rounds, from_rust)
    best = min(times[peer] for peer in window_peers.ALL)
    ticks = ["back to back", "spaced", "two cores"]
    cells = [times[label] for label in ["written", "done", *window_peers.ALL, *ticks, "run"]]
    cells += [best / times[label] for label in ticks]
    return pages.line([f"`{name}`", *map(pages.figure, cells)])


def prepare_torch() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.backends.mha.set_fastpath_enabled(False)  # It is one operation, which no peer can translate.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(NAMES)}; all by default")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(NAMES):
        parser.error(f"no model is named {', '.join(unknown)}")
    prepare_torch()
    for name in arguments.models or NAMES:
        pages.replace_row("benchmarks.md", measure(name, arguments.rounds))


if __name__ == "__main__":
    main()
