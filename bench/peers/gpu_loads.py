"""PyTorch on a GPU, host to host, under the loads of `bench/benches/gpu/goals.rs`.

Each load is compiled and replayed as a CUDA graph, and is checked against the plain module on the CPU first.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from gpu import captured
from models import INPUTS, SHAPES, build, rotary
from step import Step

LSTMS = {"lstm-tiny": (128, 2), "lstm-small": (256, 3)}  # width and layers
LSTM_OUTPUTS = 32
SYMBOLS = 500
RUN_ROWS = 1 << 15
# A run goes in separate pieces of this many rows, since the mask grows with the square. That flatters
# PyTorch, whose pieces do not see the ticks before them.
PIECE_ROWS = 256
TIMED_CALLS = 300

# A function of the rows and the state, which it updates in place, and then those arguments.
Load = tuple[Callable[..., Tensor], list[Tensor]]


def lstm(width: int, layers: int, device: str) -> Load:
    torch.manual_seed(0)
    products = [nn.Linear(2 * width, 4 * width).to(device) for _ in range(layers)]
    head = nn.Linear(width, LSTM_OUTPUTS).to(device)

    def tick(x: Tensor, outputs: Tensor, memories: Tensor) -> Tensor:
        for layer, product in enumerate(products):
            admit, forget, candidate, emit = product(torch.cat([x, outputs[layer]])).chunk(4)
            memories[layer] = forget.sigmoid() * memories[layer] + admit.sigmoid() * candidate.tanh()
            x = emit.sigmoid() * memories[layer].tanh()
            outputs[layer] = x
        return torch.as_tensor(head(x))

    return tick, [torch.randn(size).to(device) for size in [(width,), (layers, width), (layers, width)]]


def backlog(device: str) -> Load:
    shape = SHAPES["medium"]
    head_width = shape.width // shape.heads
    step = Step(build("medium")).to(device)
    cos, sin = (turn[0].float().to(device) for turn in rotary(torch.tensor([shape.window]), head_width))

    def one(x: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        return tuple(step(x, cos, sin, list(keys), list(values)))

    def tick(x: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        answers, new_keys, new_values = torch.vmap(one)(x, keys, values)
        keys[..., :1, :] = new_keys
        values[..., :1, :] = new_values
        return torch.as_tensor(answers)

    rings = (SYMBOLS, shape.layers, shape.heads, shape.window - 1, head_width)
    return tick, [torch.randn(size).to(device) for size in [(SYMBOLS, 1, INPUTS), rings, rings]]


def run(device: str) -> Load:
    model = build("medium").to(device)

    def whole(x: Tensor) -> Tensor:
        with torch.device(device):
            return torch.as_tensor(model(x))

    return whole, [torch.randn(RUN_ROWS // PIECE_ROWS, PIECE_ROWS, INPUTS).to(device)]


def measure(name: str, load: Callable[[str], Load]) -> str:
    plain, arguments = load("cpu")
    host_in = arguments[0].pin_memory()
    want = plain(*arguments)
    host_out = torch.empty_like(want).pin_memory()
    function, (rows, *state) = load("cuda")
    compiled = torch.compile(function, dynamic=False)

    def call() -> None:
        rows.copy_(host_in, non_blocking=True)
        host_out.copy_(compiled(rows, *state), non_blocking=True)

    call()
    torch.cuda.synchronize()
    error = float((host_out - want).abs().max())
    if not error < 1e-3:
        raise SystemExit(f"{name}: expected errors under 1e-3, found {error:.1e}")
    replay = captured(call)
    last = host_out.numpy().reshape(-1)[-1:]
    times_ns = []
    for _ in range(TIMED_CALLS):
        last[0] = np.inf
        start = time.perf_counter_ns()
        replay()
        while last[0] == np.inf:
            pass
        times_ns.append(time.perf_counter_ns() - start)
        torch.cuda.synchronize()
    p50, p99 = np.percentile(times_ns, [50, 99]) / 1e3
    return f"{name:50} p50 {p50:9.1f} µs  p99 {p99:9.1f} µs  worst error {error:.1e}"


LOADS: dict[str, Callable[[str], Load]] = {
    **{f"{name}, spaced ticks": partial(lstm, *shape) for name, shape in LSTMS.items()},
    f"medium, one tick on each of {SYMBOLS} symbols": backlog,
    f"medium, a run of {RUN_ROWS} rows": run,
}


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("expected a GPU that PyTorch can use, found none")
    with torch.no_grad():
        for name, load in LOADS.items():
            print(measure(name, load), flush=True)


if __name__ == "__main__":
    main()
