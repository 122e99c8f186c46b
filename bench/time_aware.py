"""What the blocks of attick.nn cost: python bench/time_aware.py [COMMAND]

Times a tick of the same transformer with RoPE by tick and with time-aware attention, in alternating rounds of
`attick bench`, and then a training step at several lengths. COMMAND is a release build of `attick`.
"""

import json
import statistics
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import torch.nn.functional as F

import attick
from attick.nn import Transformer, banded_attention

ROUNDS = 5
SHAPES: dict[str, dict[str, Any]] = {
    "one layer": {"width": 16, "heads": 2, "layers": 1, "hidden": 32, "band": 16},
    "small": {"width": 32, "heads": 4, "layers": 2, "hidden": 64, "band": 64},
    "medium": {"width": 128, "heads": 8, "layers": 4, "hidden": 256, "band": 128},
}


def exported(path: Path, shape: dict[str, Any], time_aware: bool) -> Path:
    inputs = 43 if time_aware else 40
    module = Transformer(inputs, 3, time_aware=time_aware, **shape)
    attick.export(module, torch.zeros(1, 8, inputs), path, mode="stream")
    return path


def tick_us(command: str, model: Path) -> float:
    arguments = [command, "bench", "--json", "--seconds=0.3", f"--model={model}"]
    return json.loads(subprocess.check_output(arguments))["p50_ns"] / 1e3


def training_ms(ticks: int, is_banded: bool, band: int = 64) -> float:
    x = torch.randn(1, 4, ticks, 8, requires_grad=True)
    if is_banded:
        attend = partial(banded_attention, band=band)
    else:
        mask = torch.ones(ticks, ticks, dtype=torch.bool).tril().triu(1 - band)
        attend = partial(F.scaled_dot_product_attention, attn_mask=mask)
    return 1e3 * min(timeit.repeat(lambda: attend(x, x, x).sum().backward(), number=1, repeat=3))


def main() -> None:
    command = sys.argv[1] if sys.argv[1:] else "target/release/attick"
    torch.set_num_threads(1)
    with TemporaryDirectory() as folder:
        for name, shape in SHAPES.items():
            models = [exported(Path(folder, str(aware)), shape, aware) for aware in (False, True)]
            rounds = [[tick_us(command, model) for model in models] for _ in range(ROUNDS)]
            by_tick, by_time = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name}: {by_tick:.2f} µs by tick, {by_time:.2f} µs by time, {by_time / by_tick - 1:+.1%}")
    for ticks in (512, 2048, 8192):
        banded, masked = training_ms(ticks, True), training_ms(ticks, False)
        print(f"training on {ticks} ticks: {banded:.1f} ms banded, {masked:.1f} ms with a full mask")


if __name__ == "__main__":
    main()
