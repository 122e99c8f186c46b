"""The models that are timed. No kernel was tuned on any of them."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import attick
from harness import COMMAND, WORK, reported
from models import INPUTS, OUTPUTS, Shape, Stream

WINDOW = 36
EXAMPLE = torch.zeros(1, WINDOW, INPUTS)
RECIPE = attick.Features(levels=10)
TRANSFORMERS = {
    "narrow": Shape(24, 3, 2, 56, 40),
    "broad": Shape(160, 5, 5, 400, 300),
    "vast": Shape(320, 5, 4, 1120, 200),
}
CELL_WIDTH = 72
# Its gates halve the state at each tick or so, which leaves nothing of it after this many.
CELL_WARM_UP = 100


class Encoder(nn.Module):
    """A window model, in which every tick attends to every other."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(INPUTS, 24)
        self.head = nn.Linear(24, OUTPUTS)
        self.layer = nn.TransformerEncoderLayer(24, 3, 56, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layer(self.embed(x)).mean(1))


class GatedCell(nn.Module):
    """A step cell with one gate, and a product between its old state and its new."""

    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Linear(INPUTS + CELL_WIDTH, CELL_WIDTH)
        self.candidate = nn.Linear(INPUTS + CELL_WIDTH, CELL_WIDTH)
        self.head = nn.Linear(CELL_WIDTH, OUTPUTS)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        gate = self.gate(torch.cat([x, state], -1)).sigmoid()
        state = (1 - gate) * state + gate * self.candidate(torch.cat([x, gate * state], -1)).tanh()
        return self.head(state), state


def module(name: str) -> nn.Module:
    torch.manual_seed(0)
    network = {"window": Encoder, "cell": GatedCell}.get(name, lambda: Stream(TRANSFORMERS[name]))()
    return network.eval().requires_grad_(False)


def example_call(name: str) -> tuple[Tensor, ...]:
    return (EXAMPLE[:, 0], torch.zeros(1, CELL_WIDTH)) if name == "cell" else (EXAMPLE,)


def answers(network: nn.Module, rows: Tensor, count: int) -> Tensor:
    """PyTorch's answers to the last `count` rows."""
    if isinstance(network, Encoder):
        return network(rows.unfold(0, WINDOW, 1).mT[-count:])
    if isinstance(network, GatedCell):
        state = rows.new_zeros(1, CELL_WIDTH)
        found = []
        for row in rows:
            answer, state = network(row[None], state)
            found.append(answer)
        return torch.cat(found[-count:])
    return network(rows[None])[0, -count:]


def export(name: str) -> Path:
    path = WORK / f"{name}.safetensors"
    settings: dict[str, Any] = {"mode": "window" if name == "window" else "stream", "features": RECIPE}
    if name == "cell":
        settings |= {"state": torch.zeros(1, CELL_WIDTH), "warm_up": CELL_WARM_UP}
    attick.export(module(name), EXAMPLE, path, **settings)
    return path


def model_file(name: str) -> Path:
    path = WORK / f"{name}.safetensors"
    return path if path.exists() else export(name)


def benchmarked(*options: object) -> Any:
    return reported(COMMAND, "bench", "--json", "--load=warm", "--seconds=0.4", *options)


def warm_step(*options: object) -> float:
    return float(benchmarked(*options)["back_to_back"]["p50_ns"]) / 1e9
