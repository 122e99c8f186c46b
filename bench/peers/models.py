"""The benchmark models, as a researcher would write them: whole sequences under a banded causal mask."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

INPUTS, OUTPUTS = 40, 3


@dataclass(frozen=True)
class Shape:
    width: int
    heads: int
    layers: int
    hidden: int
    window: int  # a tick attends to itself and the window - 1 ticks before it
    gated: bool = False  # the blocks of Myrtle's VOLLO sliding-window benchmark


SHAPES = {
    "small": Shape(32, 4, 2, 64, 64),
    "medium": Shape(128, 8, 4, 256, 128),
    "large": Shape(256, 8, 6, 1024, 512),
    "swa-1": Shape(192, 6, 1, 384, 32, gated=True),
    "swa-2": Shape(224, 6, 2, 448, 32, gated=True),
}


def rotary(positions: Tensor, head_width: int) -> tuple[Tensor, Tensor]:
    """Cosines and sines, [positions, head_width / 2]. Angles are float64: a day has 1e8 ticks."""
    rate = 10000.0 ** (-torch.arange(0, head_width, 2, dtype=torch.float64) / head_width)
    angle = positions.double()[:, None] * rate
    return angle.cos(), angle.sin()


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, dim=-1)
    return torch.cat([low * cos - high * sin, low * sin + high * cos], dim=-1)


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.qkv = nn.Linear(shape.width, 3 * shape.width)
        self.out = nn.Linear(shape.width, shape.width)
        self.norm1 = nn.LayerNorm(shape.width)
        self.up = nn.Linear(shape.width, shape.hidden)
        self.down = nn.Linear(shape.hidden, shape.width)
        self.norm2 = nn.LayerNorm(shape.width)

    def finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = self.norm1(x + self.out(attended))
        return self.norm2(x + self.down(F.relu(self.up(x))))

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor) -> Tensor:
        batch, ticks, _ = x.shape
        q, k, v = self.qkv(x).view(batch, ticks, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(rotate(q, cos, sin), rotate(k, cos, sin), v, mask)
        return self.finish(x, attended.transpose(1, 2).flatten(2))


class GatedBlock(nn.Module):
    """Pre-norm RMSNorm, heads of 32 whatever the width, SwiGLU, and no positions."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.norm1 = nn.RMSNorm(shape.width, eps=1e-6)
        self.qkv = nn.Linear(shape.width, 3 * 32 * shape.heads)
        self.out = nn.Linear(32 * shape.heads, shape.width)
        self.norm2 = nn.RMSNorm(shape.width, eps=1e-6)
        self.up = nn.Linear(shape.width, 2 * shape.hidden)
        self.down = nn.Linear(shape.hidden, shape.width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, 32)).permute(2, 0, 3, 1, 4)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2))
        gate, value = self.up(self.norm2(x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * value)


class Stream(nn.Module):
    """[batch, ticks, INPUTS] to [batch, ticks, OUTPUTS]."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embed = nn.Linear(INPUTS, shape.width)
        block = GatedBlock if shape.gated else Block
        self.blocks = nn.ModuleList(block(shape) for _ in range(shape.layers))
        self.head = nn.Linear(shape.width, OUTPUTS)

    def forward(self, x: Tensor) -> Tensor:
        at = torch.arange(x.shape[1])
        age = at[:, None] - at[None, :]
        mask = (age >= 0) & (age < self.shape.window)
        cos, sin = (t.to(x.dtype) for t in rotary(at, self.shape.width // self.shape.heads))
        x = self.embed(x)
        for block in self.blocks:
            x = block(x, mask) if self.shape.gated else block(x, cos, sin, mask)
        return self.head(x)


def build(name: str, seed: int = 0) -> Stream:
    torch.manual_seed(seed)
    return Stream(SHAPES[name]).eval().requires_grad_(False)
