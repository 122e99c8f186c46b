"""Long-range recall, a transformer against an LSTM: python examples/recall.py

Each tick of a sequence is a uniform value and a mark, which is 1 at one tick. The target is the marked value.
PyTorch trains the networks, and the engine makes every test prediction.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import attick
from published import WIDTH, WindowTransformer, trained

TRAINING, TEST, EPOCHS, SEEDS = 3000, 1000, 30, 3
PUBLISHED = {20: (0.0045, 0.0138), 60: (0.0123, 0.1470), 120: (0.0064, 0.2882)}


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(2, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0][:, -1])


def sequences(ticks: int, seed: int) -> tuple[Tensor, Tensor]:
    random = torch.Generator().manual_seed(seed)
    values = torch.rand(TRAINING + TEST, ticks, generator=random)
    marks = F.one_hot(torch.randint(ticks, [len(values)], generator=random), ticks)
    return torch.stack([values, marks], -1), (values * marks).sum(1)


def test_error(build: Callable[[], nn.Module], ticks: int, seed: int, weights: Path) -> float:
    x, y = sequences(ticks, seed)
    stream = trained(build, x[:TRAINING], y[:TRAINING], EPOCHS, seed, weights).stream()
    forecast = []
    for sequence in x[TRAINING:].numpy():
        stream.reset()
        forecast.append(stream.run(sequence)[-1])
    return attick.evaluate(forecast, y[TRAINING:]).rmse


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ticks", type=int, nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keeps the weights, and reuses them")
    options = parser.parse_args()

    with TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        for ticks in options.ticks:
            networks: dict[str, Callable[[], nn.Module]]
            networks = {"transformer": partial(WindowTransformer, 2, ticks, dropout=0.0), "lstm": Lstm}
            means = []
            for (name, build), published in zip(networks.items(), PUBLISHED[ticks], strict=True):
                files = [folder / f"recall-{name}-{ticks}-{seed}.pt" for seed in range(SEEDS)]
                errors = [test_error(build, ticks, seed, file) for seed, file in enumerate(files)]
                means.append(np.mean(errors))
                each = ", ".join(f"{error:.4f}" for error in errors)
                print(f"T = {ticks}: {name} RMSE {means[-1]:.4f} ({each}); published {published:.4f}")
            print(f"T = {ticks}: the LSTM's error is {means[1] / means[0]:.1f} times the transformer's")


if __name__ == "__main__":
    main()
