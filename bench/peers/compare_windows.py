"""Times window models on attick and on the CPU peers, and rewrites their rows of the table in docs/modes.md.

Everything is checked against PyTorch in float64 first. All then take turns on one core for several rounds,
and each keeps its lowest median.
"""

import argparse
import os
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

import attick
import cpu
import windows
from compare import ROOT, command
from window_peers import peers

NAMES = ["deeplob", "translob", "translob-flat"]
NAMES += [f"{name}-causal" for name in ("financial", "volatility", "portfolio", "fusion", "recall")]
NAMES += ["realized-volatility", "recall-20", "recall-60", "recall-120", "recall-lstm", "fusion"]
NAMES += ["financial", "volatility", "portfolio", "tlob", "mlplob"]
PAGE, CHECKED_WINDOWS = ROOT / "docs/modes.md", 8


def checked_peers(window: windows.Window, path: Path) -> dict[str, cpu.Peer]:
    rows, static = torch.randn(window.ticks + CHECKED_WINDOWS - 1, window.inputs), torch.randn(window.statics)
    want = window.answers(rows, static)
    window.export(path)
    windows.require_close(attick.load(path).stream(static=static).run(rows)[window.ticks - 1 :], want)
    found = peers(window, rows, static)
    for peer in found.values():
        got = np.empty_like(want)
        for at in range(CHECKED_WINDOWS):
            cpu.tick(peer, at)
            got[at] = peer.answer
        windows.require_close(got, want)
    return found


def measure(name: str, rounds: int) -> str:
    """The model's row of the table."""
    core = {max(os.sched_getaffinity(0))}
    with tempfile.NamedTemporaryFile() as file:
        found = checked_peers(windows.build(name), Path(file.name))
        os.sched_setaffinity(0, core)
        ours, theirs = [], []
        for _ in range(rounds):
            theirs.append([cpu.median_us(peer) for peer in found.values()])
            ours.append(command(Path(file.name), core))
    peer_times = np.min(theirs, 0).tolist()
    spaced = min(times["p50_ns"] for times in ours) / 1e3
    back_to_back = min(times["back_to_back"]["p50_ns"] for times in ours) / 1e3
    cells = [2 * ours[0][count] / 1e6 for count in ("written_multiply_adds", "multiply_adds")]
    cells += [*peer_times, back_to_back, spaced, min(peer_times) / back_to_back, min(peer_times) / spaced]
    share = max(times["run_share_of_peak"] for times in ours)
    return f"| `{name}` | {' | '.join(f'{x:.{(x < 100) + (x < 10)}f}' for x in cells)} | {share:.0%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(NAMES)}; all by default")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(windows.MODELS):
        parser.error(f"no model is named {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.backends.mha.set_fastpath_enabled(False)  # It is one operation, which no peer can translate.
    for name in arguments.models or NAMES:
        print(row := measure(name, arguments.rounds), flush=True)
        PAGE.write_text(re.sub(rf"^\| `{name}` \|.*", row, PAGE.read_text(), flags=re.M))


if __name__ == "__main__":
    main()
