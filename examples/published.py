"""What the two published experiments, recall.py and realized_volatility.py, have in common."""

from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import attick

WIDTH, BATCH, LEARNING_RATE = 32, 64, 3e-3


class WindowTransformer(nn.Module):
    """Learned positions, two post-norm blocks over the whole window, and the mean over time."""

    def __init__(self, inputs: int, ticks: int, dropout: float) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, WIDTH)
        self.positions = nn.Parameter(0.02 * torch.randn(ticks, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 64, dropout, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(self.embed(x) + self.positions).mean(1))


def trained(
    build: Callable[[], nn.Module], x: Tensor, y: Tensor, epochs: int, seed: int, weights: Path
) -> attick.Model:
    """Fits windows `x` to targets `y`, unless `weights` is left from an earlier run, and exports."""
    torch.manual_seed(seed)
    module = build()
    if weights.exists():
        print(f"using the weights in {weights}")
        module.load_state_dict(torch.load(weights))
    else:
        optimizer = torch.optim.Adam(module.parameters(), LEARNING_RATE)
        for _ in range(epochs):
            for batch in torch.randperm(len(x)).split(BATCH):
                optimizer.zero_grad()
                F.mse_loss(module(x[batch])[:, 0], y[batch]).backward()
                optimizer.step()
        weights.parent.mkdir(parents=True, exist_ok=True)
        torch.save(module.state_dict(), weights)
    exported = weights.with_suffix(".safetensors")
    attick.export(module, x[:1], exported, mode="window")
    return attick.load(exported)
