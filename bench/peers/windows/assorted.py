"""Seeded window models that nothing was tuned on: random stacks of the layers that people use."""

import random
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Every layer takes and gives [1, rows, columns].
Function = Callable[..., Tensor]


class Layer(nn.Module):
    """`function(x, *parts)`."""

    def __init__(self, function: Function, *parts: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.parts = nn.ModuleList(parts)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *self.parts)


class Layers:
    """Each public method makes a layer for `rows` by `columns`, with sizes of its own choosing."""

    def __init__(self, choices: random.Random, rows: int, columns: int) -> None:
        self._pick = choices.choice
        self._rows = rows
        self._columns = columns
        self._width = self._pick([8, 12, 24, 32, 50, 64, 96])
        self._activation = self._pick([nn.ReLU, nn.GELU, nn.Tanh, nn.SiLU, nn.LeakyReLU, nn.ELU])()

    def _along_time(self, *parts: nn.Module) -> Layer:
        return Layer(lambda x, part: part(x.transpose(1, 2)).transpose(1, 2), nn.Sequential(*parts))

    def dense(self) -> nn.Module:
        return nn.Sequential(nn.Linear(self._columns, self._width), self._activation)

    def gated(self) -> nn.Module:
        return Layer(lambda x, up: F.glu(up(x)), nn.Linear(self._columns, 2 * self._width))

    def convolution(self) -> nn.Module:
        taps = self._pick([2, 3, 5, 7])
        stride = self._pick([1, 1, 2])
        dilation = self._pick([1, 2, 4])
        conv = nn.Conv1d(self._columns, self._width, taps, stride, taps // 2 * dilation, dilation)
        return self._along_time(conv, nn.BatchNorm1d(self._width), self._activation)

    def depthwise(self) -> nn.Module:
        taps = self._pick([3, 7, 15])
        each = self._pick([1, 2])
        conv = nn.Conv1d(self._columns, each * self._columns, taps, padding="same", groups=self._columns)
        return self._along_time(conv, self._activation)

    def image(self) -> nn.Module:
        channels = self._pick([4, 8, 16])
        body = nn.Sequential(
            nn.Conv2d(1, channels, self._pick([(3, 3), (1, 3), (5, 1)]), padding="same"),
            self._activation,
            nn.Conv2d(
                channels,
                channels,
                3,
                self._pick([(1, 1), (2, 2), (1, 2)]),
                1,
                groups=self._pick([1, 4, channels]),
            ),
            nn.BatchNorm2d(channels),
            self._pick([nn.MaxPool2d, nn.AvgPool2d])(3, (1, 2), 1),
            nn.Conv2d(channels, 2, 1),
        )
        return Layer(lambda x, body: body(x[:, None]).transpose(1, 2).flatten(2), body)

    def pool(self) -> nn.Module:
        taps = self._pick([2, 3, 9, 25])
        return self._along_time(self._pick([nn.MaxPool1d, nn.AvgPool1d])(taps, self._pick([1, 2]), taps // 2))

    def norm(self) -> nn.Module:
        over_time = [self._along_time(nn.GroupNorm(groups, self._columns)) for groups in (1, self._columns)]
        return self._pick(
            [nn.LayerNorm(self._columns), nn.LayerNorm([self._rows, self._columns]), *over_time]
        )

    def z_score(self) -> nn.Module:
        axis = self._pick([1, 2])
        return Layer(lambda x: (x - x.mean(axis, keepdim=True)) / (x.std(axis, keepdim=True) + 0.1))

    def encoder(self) -> nn.Module:
        heads = self._pick([1, 2, 4])
        block = nn.TransformerEncoderLayer(self._width // 4 * 4, heads, 2 * self._width, batch_first=True)
        return nn.Sequential(nn.Linear(self._columns, self._width // 4 * 4), block)

    def linear_attention(self) -> nn.Module:
        def attend(x: Tensor, sides: nn.Module) -> Tensor:
            q, k, v = sides(x).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
            return (q.softmax(-1) @ (k.softmax(-2).transpose(-1, -2) @ v)).transpose(1, 2).flatten(2)

        return Layer(attend, nn.Linear(self._columns, 3 * self._width))

    def recurrent(self) -> nn.Module:
        both_ways = self._pick([False, True])
        cell = self._pick([nn.LSTM, nn.GRU])(
            self._columns, self._width, batch_first=True, bidirectional=both_ways
        )
        return Layer(lambda x, cell: cell(x)[0], cell)

    def time_mixer(self) -> nn.Module:
        return self._along_time(nn.Linear(self._rows, self._width), self._activation)

    def squeeze_and_excite(self) -> nn.Module:
        gate = nn.Sequential(
            nn.Linear(self._columns, 8), nn.ReLU(), nn.Linear(8, self._columns), nn.Sigmoid()
        )
        return Layer(lambda x, gate: x * gate(x.mean(1, keepdim=True)), gate)

    def picked_columns(self) -> nn.Module:
        columns = [self._pick(range(self._columns)) for _ in range(self._width)]
        return Layer(lambda x: x[:, :, columns])

    def differences(self) -> nn.Module:
        return Layer(lambda x: torch.cat([x, F.pad(x[:, 1:] - x[:, :-1], (0, 0, 1, 0)), x - x[:, -1:]], 2))

    def pairs_of_columns(self) -> nn.Module:
        def products(x: Tensor, narrow: nn.Module) -> Tensor:
            y = narrow(x)
            return (y[..., None] * y[..., None, :]).flatten(2).tanh()

        return Layer(products, nn.Linear(self._columns, self._pick([4, 6, 10])))

    def covariance(self) -> nn.Module:
        return Layer(lambda x: (x.transpose(1, 2) @ x / self._rows).tanh())

    def patches(self) -> nn.Module:
        size = min(self._rows, self._pick([4, 8]))
        return Layer(
            lambda x, embed: embed(x.unfold(1, size, max(size // 2, 1))).flatten(2), nn.Linear(size, 3)
        )


KINDS = [name for name in vars(Layers) if not name.startswith("_")]
HEADS: dict[str, Function] = {
    "last": lambda x: x[:, -1],
    "mean": lambda x: x.mean(1),
    "max": lambda x: x.amax(1),
    "flat": lambda x: x.flatten(1),
}
FEWEST_ROWS = 4
MOST_COLUMNS = 200


def assorted(seed: int) -> tuple[nn.Module, int, int, str]:
    """A module, its ticks, its inputs, and the names of its layers."""
    choices = random.Random(seed)
    torch.manual_seed(seed)
    ticks = choices.choice([16, 30, 50, 64, 100, 200])
    inputs = choices.choice([5, 12, 20, 40, 64])
    x = torch.zeros(1, ticks, inputs)
    module = nn.Sequential()
    names = []
    for _ in range(choices.randint(2, 5)):
        _, rows, columns = x.shape
        names.append(choices.choice(KINDS) if rows >= FEWEST_ROWS and columns <= MOST_COLUMNS else "dense")
        module.append(getattr(Layers(choices, rows, columns), names[-1])().eval())
        x = module[-1](x)
    names.append(choices.choice(list(HEADS)))
    head = HEADS[names[-1]]
    module.extend([Layer(head), nn.Linear(head(x).shape[1], 3)])
    return module.eval().requires_grad_(False), ticks, inputs, ", ".join(names)
