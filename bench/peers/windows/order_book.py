"""Published classifiers of the next move of an order book's mid, written from their papers' descriptions."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .transformers import Block, sinusoids, visible

CLASSES = 3


class DeepLob(nn.Module):
    """Zhang, Zohren and Roberts (2019). Takes [batch, 1, ticks, 4 * levels]."""

    def __init__(self, levels: int = 10, channels: int = 32) -> None:
        super().__init__()

        def unit(conv: nn.Conv2d, activation: type[nn.Module] = nn.LeakyReLU) -> nn.Module:
            return nn.Sequential(conv, activation(), nn.BatchNorm2d(conv.out_channels))

        def group(inputs: int, columns: int, activation: type[nn.Module]) -> nn.Module:
            across = nn.Conv2d(inputs, channels, (1, columns), stride=(1, columns))
            along = [nn.Conv2d(channels, channels, (4, 1)) for _ in range(2)]
            return nn.Sequential(*(unit(conv, activation) for conv in [across, *along]))

        def branch(inputs: int, ticks: int) -> nn.Module:
            return unit(nn.Conv2d(inputs, wide, (ticks, 1), padding="same"))

        wide = 2 * channels
        self.trunk = nn.Sequential(
            group(1, 2, nn.LeakyReLU), group(channels, 2, nn.Tanh), group(channels, levels, nn.LeakyReLU)
        )
        self.inception = nn.ModuleList(
            [
                nn.Sequential(branch(channels, 1), branch(wide, 3)),
                nn.Sequential(branch(channels, 1), branch(wide, 5)),
                nn.Sequential(nn.MaxPool2d((3, 1), stride=1, padding=(1, 0)), branch(channels, 1)),
            ]
        )
        self.lstm, self.head = nn.LSTM(3 * wide, wide, batch_first=True), nn.Linear(wide, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = self.trunk(x)
        x = torch.cat([branch(x) for branch in self.inception], 1).permute(0, 2, 1, 3).flatten(2)
        zeros = x.new_zeros(1, len(x), self.lstm.hidden_size)
        states, _ = self.lstm(x, (zeros, zeros))
        return self.head(states[:, -1]).softmax(1)


class TransLob(nn.Module):
    """Wallbridge (2020). Its head reads the last row or, if `flat`, all of them."""

    def __init__(self, ticks: int, inputs: int, flat: bool = False) -> None:
        super().__init__()
        self.flat = flat
        self.convs = nn.ModuleList(nn.Conv1d(14 if at else inputs, 14, 2, dilation=2**at) for at in range(5))
        self.norm = nn.LayerNorm(14)
        self.blocks = nn.ModuleList(Block(15, 3, 60) for _ in range(2))
        self.head = nn.Sequential(
            nn.Linear(15 * ticks if flat else 15, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, CLASSES)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x.transpose(1, 2)
        for at, conv in enumerate(self.convs):
            x = conv(F.pad(x, (2**at, 0))).relu()
        x = self.norm(x.transpose(1, 2))
        ramp = torch.linspace(-1, 1, x.shape[1], dtype=x.dtype, device=x.device)
        x = torch.cat([x, ramp[:, None].expand(len(x), -1, 1)], 2)
        for block in self.blocks:
            x = block(x, visible("causal", x))
        return self.head(x.flatten(1) if self.flat else x[:, -1]).softmax(-1)


class BilinearNorm(nn.Module):
    """A learned mix of z-scores over time and over columns."""

    def __init__(self, ticks: int, inputs: int) -> None:
        super().__init__()
        self.gains = nn.ParameterList([torch.ones(inputs), torch.ones(ticks, 1)])
        self.shifts = nn.ParameterList([torch.zeros(inputs), torch.zeros(ticks, 1)])
        self.shares = nn.Parameter(torch.tensor([0.5, 0.5]))

    def forward(self, x: Tensor) -> Tensor:
        mixed = torch.zeros_like(x)
        for at, (gain, shift) in enumerate(zip(self.gains, self.shifts, strict=True)):
            deviation = x.std(at + 1, keepdim=True)
            deviation[deviation < 1e-4] = 1
            score = (x - x.mean(at + 1, keepdim=True)) / deviation
            mixed = mixed + self.share(at) * (gain * score + shift)
        return mixed

    def share(self, at: int) -> Tensor | float:
        return 0.01 if self.shares[at] < 0 else self.shares[at]


class Mlp(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(inputs, hidden), nn.Linear(hidden, outputs)
        self.norm = nn.LayerNorm(outputs)

    def forward(self, x: Tensor) -> Tensor:
        y = self.down(F.gelu(self.up(x)))
        return F.gelu(self.norm(x + y if x.shape == y.shape else y))


class TlobLayer(nn.Module):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.sides = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.attention = nn.MultiheadAttention(width, 1, batch_first=True)
        self.out, self.norm = nn.Linear(width, width), nn.LayerNorm(width)
        self.mlp = Mlp(width, 4 * width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        attended, _ = self.attention(*(side(x) for side in self.sides), average_attn_weights=False)
        y = self.mlp(self.norm(x + self.out(attended)))
        return x + y if x.shape == y.shape else y


class Tlob(nn.Module):
    """Berti and Kasneci (2025): TLOB or, without `attention`, MLPLOB. Time and columns take turns."""

    def __init__(self, ticks: int, inputs: int, width: int, pairs: int, attention: bool) -> None:
        super().__init__()
        self.norm, self.embed = BilinearNorm(ticks, inputs), nn.Linear(inputs, width)
        self.positions = nn.Buffer(sinusoids(ticks, width), persistent=False) if attention else None
        sizes = [(size, size) for size in [width, ticks] * (pairs - 1)]
        sizes += [(width, width // 4), (ticks, ticks // 4)]
        self.layers = nn.ModuleList(
            TlobLayer(size, outputs)
            if attention
            else Mlp(size, (4 if size == outputs else 2) * size, outputs)
            for size, outputs in sizes
        )
        self.head, size = nn.Sequential(), (width // 4) * (ticks // 4)
        while size > 128:
            self.head.extend([nn.Linear(size, size // 4), nn.GELU()])
            size //= 4
        self.head.append(nn.Linear(size, CLASSES))

    def forward(self, x: Tensor) -> Tensor:
        x = self.embed(self.norm(x))
        x = F.gelu(x) if self.positions is None else x + self.positions
        for layer in self.layers:
            x = layer(x).permute(0, 2, 1)
        return self.head(x.reshape(len(x), -1))
