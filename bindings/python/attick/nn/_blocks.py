"""Layers whose answer at a tick depends on a fixed number of earlier ticks, and on no later one."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._features import TIME_BITS
from ._functions import banded_attention, rotate_by_position, rotate_by_time

PERIODS_NS = (1e5, 1e11)


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int, band: int, key_heads: int | None = None) -> None:
        super().__init__()
        key_heads = heads if key_heads is None else key_heads
        if min(heads, key_heads, band) < 1 or width < 2 * heads or width % heads or heads % key_heads:
            raise ValueError(
                "expected a band of at least 1, heads that divide the width into 2 columns or more each, and "
                f"key heads that divide the heads, found {band=}, {width=}, {heads=} and {key_heads=}"
            )
        self.band, self.head_width, self.counts = band, width // heads, [heads, key_heads, key_heads]
        self.project = nn.Linear(width, sum(self.counts) * self.head_width)
        self.out = nn.Linear(width, width)

    def _heads(self, x: Tensor) -> tuple[Tensor, ...]:
        return self.project(x).unflatten(-1, (-1, self.head_width)).transpose(-3, -2).split(self.counts, -3)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
        return self.out(banded_attention(query, key, value, self.band, bias).transpose(-3, -2).flatten(-2))


class BandedAttention(_Attention):
    """Self-attention over the last `band` ticks, counting the current one, with RoPE by tick."""

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self._heads(x)
        return self._attend(rotate_by_position(query), rotate_by_position(key), value)


class TimeAttention(_Attention):
    """Self-attention over the last `band` ticks, with queries and keys turned by the time between them.

    A head's pairs of columns turn with periods spaced geometrically over the range `periods_ns`. A learned
    bias by age keeps the order of ticks that share a timestamp.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        band: int,
        key_heads: int | None = None,
        periods_ns: tuple[float, float] = PERIODS_NS,
    ) -> None:
        super().__init__(width, heads, band, key_heads)
        shortest, longest = periods_ns
        # Whole numbers, so that every machine turns by the same steps whatever its last bit of a power.
        spaced = np.geomspace(longest, shortest, self.head_width // 2)
        self.periods_ns = [round(float(f"{period:.6g}")) for period in spaced]
        slopes = 2.0 ** (-8 * torch.arange(1, heads + 1) / heads)
        self.by_age = nn.Parameter(-slopes[:, None] * torch.arange(band))

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        """`time` is `[batch, ticks, 3]`, as for `rotate_by_time`."""
        query, key, value = self._heads(x)
        query, key = (rotate_by_time(side, time, self.periods_ns) for side in (query, key))
        return self._attend(query, key, value, self.by_age)


class CausalConv(nn.Conv1d):
    """A convolution along time whose last tap is the current tick."""

    def __init__(self, inputs: int, outputs: int, taps: int, dilation: int = 1, groups: int = 1) -> None:
        super().__init__(inputs, outputs, taps, dilation=dilation, groups=groups)

    def forward(self, x: Tensor) -> Tensor:
        reach = (self.kernel_size[0] - 1) * self.dilation[0]
        return super().forward(F.pad(x.transpose(-1, -2), (reach, 0))).transpose(-1, -2)


class Block(nn.Module):
    """A pre-norm residual block: `mixer`, which is any of the layers here, then a GELU feed-forward."""

    def __init__(self, mixer: nn.Module, width: int, hidden: int | None = None, dropout: float = 0.0) -> None:
        super().__init__()
        hidden = 2 * width if hidden is None else hidden
        self.norm, self.mixer, self.dropout = nn.LayerNorm(width), mixer, nn.Dropout(dropout)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)
        )

    def forward(self, x: Tensor, *time: Tensor) -> Tensor:
        x = x + self.dropout(self.mixer(self.norm(x), *time))
        return x + self.dropout(self.feed_forward(x))


class Transformer(nn.Module):
    """A linear layer, `layers` blocks of banded attention, a norm and a linear layer.

    With `time_aware`, the last three of the `inputs` are the time: end the recipe's columns with "time".
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        width: int = 32,
        heads: int = 4,
        layers: int = 2,
        band: int = 64,
        hidden: int | None = None,
        dropout: float = 0.0,
        time_aware: bool = False,
        periods_ns: tuple[float, float] = PERIODS_NS,
    ) -> None:
        super().__init__()

        def attention() -> nn.Module:
            if time_aware:
                return TimeAttention(width, heads, band, periods_ns=periods_ns)
            return BandedAttention(width, heads, band)

        self.time_aware = time_aware
        self.warm_up = layers * (band - 1) + 1
        """The ticks that an answer sees. A training sequence's first rows see fewer than they will live."""
        self.embed = nn.Linear(inputs - len(TIME_BITS) * time_aware, width)
        self.blocks = nn.ModuleList(Block(attention(), width, hidden, dropout) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, outputs))

    def forward(self, x: Tensor) -> Tensor:
        x, *time = x.tensor_split([-len(TIME_BITS)], -1) if self.time_aware else [x]
        x = self.embed(x)
        for block in self.blocks:
            x = block(x, *time)
        return self.head(x)
