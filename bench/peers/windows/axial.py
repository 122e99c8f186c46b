"""Axial-LOB (Kisiel and Gorse, 2022), written from the paper's description."""

import torch
from torch import Tensor, nn

from .order_book import CLASSES


class GatedAxialAttention(nn.Module):
    """Attention along one axis of [batch, channels, ticks, columns], with gated relative positions."""

    def __init__(self, channels: int, heads: int, length: int, along_columns: bool) -> None:
        super().__init__()
        self.heads = heads
        self.along_columns = along_columns
        self.sizes = [channels // heads // 2, channels // heads // 2, channels // heads]
        self.sides = nn.Sequential(
            nn.Conv1d(channels, 2 * channels, 1, bias=False), nn.BatchNorm1d(2 * channels)
        )
        self.score_norm = nn.BatchNorm2d(3 * heads)
        self.output_norm = nn.BatchNorm1d(2 * channels)
        self.gates = nn.Parameter(torch.tensor([0.3, 0.3, 0.5, 0.3]))
        self.relative = nn.Parameter(torch.randn(sum(self.sizes), 2 * length - 1) * self.sizes[2] ** -0.5)
        places = torch.arange(length)
        self.distances = nn.Buffer(places[:, None] - places[None, :] + length - 1, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 2, 1, 3) if self.along_columns else x.permute(0, 3, 1, 2)
        batch, lines, channels, length = x.shape
        sides = self.sides(x.reshape(batch * lines, channels, length))
        q, k, v = sides.reshape(batch * lines, self.heads, -1, length).split(self.sizes, 2)
        q_places, k_places, v_places = self.relative[:, self.distances].split(self.sizes)
        terms = [
            torch.einsum("bhci,bhcj->bhij", q, k),
            torch.einsum("bhci,cij->bhij", q, q_places) * self.gates[0],
            torch.einsum("bhci,cij->bhij", k, k_places).transpose(2, 3) * self.gates[1],
        ]
        scores = self.score_norm(torch.cat(terms, 1)).view(-1, 3, self.heads, length, length).sum(1)
        weights = scores.softmax(3)
        parts = [
            torch.einsum("bhij,bhcj->bhci", weights, v) * self.gates[2],
            torch.einsum("bhij,cij->bhci", weights, v_places) * self.gates[3],
        ]
        both = self.output_norm(torch.cat(parts, -1).view(batch * lines, 2 * channels, length))
        y = both.view(batch, lines, channels, 2, length).sum(-2)
        return y.permute(0, 2, 1, 3) if self.along_columns else y.permute(0, 2, 3, 1)


def pointwise(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1), nn.BatchNorm2d(outputs), nn.ReLU())


class AxialLob(nn.Module):
    """Takes [batch, 1, ticks, inputs]. Two blocks each attend along the columns and then along time."""

    def __init__(self, ticks: int = 40, inputs: int = 40, channels: int = 32, heads: int = 4) -> None:
        super().__init__()
        narrow = 4
        self.blocks = nn.ModuleList(
            nn.Sequential(
                pointwise(width, channels),
                GatedAxialAttention(channels, heads, inputs, along_columns=True),
                GatedAxialAttention(channels, heads, ticks, along_columns=False),
                pointwise(channels, narrow),
            )
            for width in (1, narrow)
        )
        self.shortcuts = nn.ModuleList(pointwise(1, narrow) for _ in self.blocks)
        self.pool = nn.AvgPool2d((1, 4))
        self.head = nn.Linear(narrow * ticks * (inputs // 4), CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for block, shortcut in zip(self.blocks, self.shortcuts, strict=True):
            y = block(y) + shortcut(x)
        return self.head(self.pool(y).flatten(1)).softmax(1)
