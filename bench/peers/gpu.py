"""Host-to-host latency of one tick through PyTorch on a GPU: eager, in a CUDA graph, and compiled in one.

Each peer is checked against the whole-sequence model before its time is printed.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
import torch._inductor.config
from torch import Tensor

from models import INPUTS, OUTPUTS, SHAPES, build, rotary
from step import Step

PEERS = {"eager": 300, "graph": 3000, "compiled": 3000}  # and the ticks that each is timed on
CHECKED_TICKS = 32


def captured(tick: Callable[[], None]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tick()
    return graph.replay


def measure(name: str, peer: str) -> str:
    shape = SHAPES[name]
    head_width, ring = shape.width // shape.heads, shape.window - 1
    settled = shape.layers * shape.window  # from here on, the zeros in the cold rings have aged out
    ticks = settled + PEERS[peer]
    x = torch.randn(ticks, INPUTS)
    want = build(name)(x[None, : settled + CHECKED_TICKS])[0, settled:].numpy()
    rows = torch.cat([x, *(turn.float() for turn in rotary(torch.arange(ticks), head_width))], 1).numpy()

    step = Step(build(name)).cuda()
    keys, values = (torch.zeros(shape.layers, shape.heads, ring, head_width).cuda() for _ in range(2))
    slot = torch.zeros(1, dtype=torch.long).cuda()
    host_in, host_out = torch.zeros(rows.shape[1]).pin_memory(), torch.zeros(1, OUTPUTS).pin_memory()
    device_in = host_in.cuda()

    def predict(row: Tensor) -> tuple[Tensor, ...]:
        features, cos, sin = row.split([INPUTS, head_width // 2, head_width // 2])
        return step(features[None], cos, sin, list(keys), list(values))

    forward: Callable[[Tensor], tuple[Tensor, ...]] = predict
    if peer == "compiled":
        forward = torch.compile(predict, mode="max-autotune-no-cudagraphs", dynamic=False)

    def tick() -> None:
        device_in.copy_(host_in, non_blocking=True)
        y, k, v = forward(device_in)
        host_out.copy_(y, non_blocking=True)
        keys.index_copy_(2, slot, k)
        values.index_copy_(2, slot, v)
        slot.copy_((slot + 1) % ring)

    for _ in range(3):
        tick()
    run = tick if peer == "eager" else captured(tick)
    torch.cuda.synchronize()

    # The clock stops when the answer lands in host memory: the ring's update is not charged.
    row_in, row_out = host_in.numpy(), host_out.numpy()[0]
    got, times_ns = np.empty((ticks, OUTPUTS), np.float32), np.empty(ticks)
    for at in range(ticks):
        row_out[-1] = np.inf
        start = time.perf_counter_ns()
        row_in[:] = rows[at]
        run()
        while row_out[-1] == np.inf:
            pass
        times_ns[at] = time.perf_counter_ns() - start
        torch.cuda.synchronize()
        got[at] = row_out
    error = np.abs(got[settled : settled + CHECKED_TICKS] - want).max()
    if not error < 1e-3:
        raise SystemExit(f"{name}, {peer}: expected errors under 1e-3, found {error:.1e}")
    p50, p99 = np.percentile(times_ns[settled:], [50, 99]) / 1e3
    return f"p50 {p50:8.1f} µs  p99 {p99:8.1f} µs  worst error {error:.1e}"


def main() -> None:
    names = [name for name, shape in SHAPES.items() if not shape.gated]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("expected a GPU that PyTorch can use, found none")
    torch._inductor.config.coordinate_descent_tuning = True  # lets Inductor fuse matrix-vector products
    with torch.no_grad():
        for peer in arguments.peers:
            for name in arguments.models:
                print(f"{name:8}{peer:10}{measure(name, peer)}", flush=True)


if __name__ == "__main__":
    main()
