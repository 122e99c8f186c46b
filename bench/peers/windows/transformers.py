"""Transformers and an LSTM over the last T ticks, as their authors wrote them: with no thought of a cache."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

Mask = Literal["causal", "sparse", "padding"] | None


def sinusoids(places: int, width: int) -> Tensor:
    angle = torch.arange(places)[:, None] * torch.exp(torch.arange(0, width, 2) * (-math.log(1e4) / width))
    return torch.stack([angle.sin(), angle.cos()], -1).flatten(1)


def visible(mask: Mask, x: Tensor) -> Tensor | None:
    """Which of the rows of `x` each may attend to. A row of zeros is padding."""
    at = torch.arange(x.shape[1], device=x.device)
    if mask == "causal":
        return at[:, None] >= at
    if mask == "sparse":
        return ((at[:, None] - at).abs() <= 2) | (at % 10 == 0) | (at[:, None] % 10 == 0)
    return (x != 0).any(-1)[:, None, None, :] if mask == "padding" else None


class Attention(nn.Module):
    """With `over_time`, keys and values are first projected to fewer rows, as in Linformer."""

    def __init__(self, width: int, heads: int, over_time: nn.Linear | None = None) -> None:
        super().__init__()
        self.heads, self.over_time = heads, over_time
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        batch, rows, width = x.shape
        q, k, v = (
            layer(x).view(batch, rows, self.heads, -1).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        if self.over_time is not None:
            k, v = self.over_time(k.mT).mT, self.over_time(v.mT).mT
        scores = q @ k.transpose(-2, -1) / math.sqrt(width // self.heads)
        if mask is not None:
            scores = scores.masked_fill(mask == 0, -1e9)
        weights = scores.softmax(-1)
        return self.out((weights @ v).transpose(1, 2).contiguous().view(batch, rows, width)), weights


class Block(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, over_time: nn.Linear | None = None) -> None:
        super().__init__()
        self.attention = Attention(width, heads, over_time)
        self.feed_forward = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        self.norm1, self.norm2, self.dropout = nn.LayerNorm(width), nn.LayerNorm(width), nn.Dropout(0.1)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        attended, _ = self.attention(x, mask)
        x = self.norm1(x + self.dropout(attended))
        return self.norm2(x + self.dropout(self.feed_forward(x)))


class Financial(nn.Module):
    """Answers from the mean over time or, as the volatility transformer does, from the last row."""

    def __init__(
        self,
        ticks: int,
        inputs: int,
        width: int,
        heads: int,
        blocks: int,
        last_row: bool = False,
        mask: Mask = None,
        linformer: bool = False,
    ) -> None:
        super().__init__()
        self.last_row, self.mask = last_row, mask
        self.embed, self.head = nn.Linear(inputs, width), nn.Linear(width, 1)
        self.positions = nn.Buffer(sinusoids(5 * ticks, width), persistent=False)
        self.blocks = nn.ModuleList(
            Block(width, heads, 2 * width, nn.Linear(ticks, ticks // 4, bias=False) if linformer else None)
            for _ in range(blocks)
        )

    def forward(self, x: Tensor) -> Tensor:
        mask = visible(self.mask, x)
        x = self.embed(x) + self.positions[: x.shape[1]]
        for block in self.blocks:
            x = block(x, mask)
        return self.head(x[:, -1] if self.last_row else x.mean(1))


class Portfolio(nn.Module):
    """Each return is a token. Gives an assets x assets matrix or, with `vector`, one weight an asset."""

    def __init__(
        self, ticks: int, assets: int, width: int, heads: int, vector: bool = False, mask: Mask = None
    ) -> None:
        super().__init__()
        self.mask = mask
        self.embed, self.head = nn.Linear(1, width), nn.Linear(width, 1 if vector else assets)
        self.positions = nn.Buffer(sinusoids(ticks * assets, width), persistent=False)
        self.blocks = nn.ModuleList(Block(width, heads, 2 * width) for _ in range(3))

    def forward(self, returns: Tensor) -> Tensor:
        batch, ticks, assets = returns.shape
        x = self.embed(returns.unsqueeze(-1)).view(batch, ticks * assets, -1) + self.positions
        mask = visible(self.mask, returns.reshape(batch, -1, 1))
        for block in self.blocks:
            x = block(x, mask)
        return self.head(x.view(batch, ticks, assets, -1).mean(1)).squeeze(-1).softmax(-1)


class TemporalFusion(nn.Module):
    def __init__(self, inputs: int, statics: int, width: int, mask: Mask = None) -> None:
        super().__init__()
        self.mask = mask
        self.embed, self.embed_static = nn.Linear(inputs, width), nn.Linear(statics, width)
        self.lstm = nn.LSTM(width, width, 2, batch_first=True, dropout=0.1)
        self.attention, self.norm, self.head = Attention(width, 4), nn.LayerNorm(width), nn.Linear(width, 1)

    def forward(self, x: Tensor, static: Tensor) -> Tensor:
        states, _ = self.lstm(self.embed(x) + self.embed_static(static).unsqueeze(1))
        attended, _ = self.attention(states, visible(self.mask, x))
        return self.head(self.norm(states + attended)[:, -5:])


class Encoder(nn.Module):
    """The recall and realized-volatility transformer."""

    def __init__(self, ticks: int, inputs: int, width: int = 32, mask: Mask = None) -> None:
        super().__init__()
        self.mask = mask
        self.embed, self.head = nn.Linear(inputs, width), nn.Linear(width, 1)
        self.positions = nn.Parameter(torch.randn(1, ticks, width) * 0.5)
        layer = nn.TransformerEncoderLayer(width, 4, 2 * width, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, x: Tensor) -> Tensor:
        masks = {}
        if (seen := visible(self.mask, x)) is not None:
            masks = {"src_key_padding_mask": ~seen[:, 0, 0]} if self.mask == "padding" else {"mask": ~seen}
        return self.head(self.encoder(self.embed(x) + self.positions, **masks).mean(1)).squeeze(-1)


class RecallLstm(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(2, width, batch_first=True), nn.Linear(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0][:, -1]).squeeze(-1)
