"""HLOB (Briola, Bartolucci and Aste, 2024), written from the paper's description."""

import torch
from torch import Tensor, nn

from .order_book import CLASSES


class Branch(nn.Module):
    """Reads groups of `corners` (price, size) pairs: a graph's edges, triangles or tetrahedra."""

    def __init__(self, inputs: int, groups: int, corners: int, channels: int) -> None:
        super().__init__()
        # The paper finds the groups in the data. Any choice costs the same.
        pairs = torch.cat([torch.randperm(inputs // 2)[:corners] for _ in range(groups)])
        self.columns = torch.stack([2 * pairs, 2 * pairs + 1], 1).flatten().tolist()
        convolutions = [
            nn.Conv2d(1, channels, (1, 2), stride=(1, 2)),
            nn.Conv2d(channels, channels, (1, corners), stride=(1, corners)),
            nn.Conv2d(channels, channels, (4, 1)),
            nn.Conv2d(channels, channels, (4, 1)),
            nn.Conv2d(channels, channels, (1, groups)),
        ]
        self.layers = nn.Sequential(*(nn.Sequential(each, nn.ReLU()) for each in convolutions))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x[:, :, :, self.columns])


class Hlob(nn.Module):
    """Takes [batch, 1, ticks, inputs]. `groups` counts the tetrahedra, the triangles and the edges."""

    def __init__(self, inputs: int = 40, groups: tuple[int, ...] = (17, 52, 54), channels: int = 32) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            Branch(inputs, count, corners, channels) for count, corners in zip(groups, (4, 3, 2), strict=True)
        )
        self.lstm = nn.LSTM(3 * channels, channels, batch_first=True)
        self.head = nn.Linear(channels, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.cat([branch(x) for branch in self.branches], 1).permute(0, 2, 1, 3).flatten(2)
        states, _ = self.lstm(x)
        return self.head(states[:, -1])
