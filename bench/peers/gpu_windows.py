"""Host-to-host latency of a window model on a GPU: attick beside PyTorch in a CUDA graph, plain and compiled.

Each is checked against PyTorch in float64 before its time is printed. Ticks are back to back.
"""

import argparse
import tempfile
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

import attick
import windows
from gpu import captured

CHECKED_TICKS, TIMED_TICKS = 16, 1000
Step = Callable[[np.ndarray], np.ndarray | None]


def in_pytorch(name: str, compiled: bool) -> Step:
    """The window stays on the card, so that a tick sends one row. Moving it along is not charged."""
    window = windows.build(name)
    rows, static = torch.zeros(window.ticks, window.inputs).cuda(), torch.zeros(0)
    forward: Callable[..., Tensor] = window.without_branches(window.arguments(rows, static))
    if compiled:
        forward = torch.compile(forward, mode="max-autotune-no-cudagraphs", dynamic=False)
    host_in = torch.zeros(window.inputs).pin_memory()
    host_out = forward(*window.arguments(rows, static)).flatten().cpu().pin_memory()

    def tick() -> None:
        rows[-1].copy_(host_in, non_blocking=True)
        host_out.copy_(forward(*window.arguments(rows, static)).flatten(), non_blocking=True)
        rows.copy_(rows.roll(-1, 0))

    for _ in range(3):
        tick()
    replay, row_in, row_out = captured(tick), host_in.numpy(), host_out.numpy()

    def step(row: np.ndarray) -> np.ndarray:
        row_in[:], row_out[-1] = row, np.inf
        replay()
        while row_out[-1] == np.inf:
            pass
        return row_out

    return step


def in_attick(name: str) -> Step:
    with tempfile.NamedTemporaryFile() as file:
        windows.build(name).export(file.name)
        return attick.load(file.name).stream("cuda").step


def median_us(step: Step, rows: np.ndarray, want: np.ndarray, wait: Callable[[], None]) -> float:
    filling, got, times_ns = len(rows) - TIMED_TICKS, [], []
    for row in rows:
        wait()
        start = time.perf_counter_ns()
        answer = step(row)
        times_ns.append(time.perf_counter_ns() - start)
        got.append(None if answer is None else answer.copy())
    windows.require_close(np.array(got[filling:][:CHECKED_TICKS]), want)
    return float(np.median(times_ns[filling:])) / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=["volatility", "tlob"], default=["volatility", "tlob"])
    names = parser.parse_args().models
    if not torch.cuda.is_available():
        raise SystemExit("expected a GPU that PyTorch can use, found none")
    torch.set_grad_enabled(False)
    for name in names:
        window = windows.build(name)
        rows = torch.randn(window.ticks - 1 + TIMED_TICKS, window.inputs)
        want = window.answers(rows[: window.ticks - 1 + CHECKED_TICKS], torch.zeros(0))
        ours = median_us(in_attick(name), rows.numpy(), want, lambda: None)
        print(f"{name:12}{'attick':10}p50 {ours:8.1f} µs", flush=True)
        for peer in ("graph", "compiled"):
            theirs = median_us(
                in_pytorch(name, peer == "compiled"), rows.numpy(), want, torch.cuda.synchronize
            )
            print(f"{name:12}{peer:10}p50 {theirs:8.1f} µs, {theirs / ours:.2f} times attick's", flush=True)


if __name__ == "__main__":
    main()
