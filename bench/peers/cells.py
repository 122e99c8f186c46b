"""The benchmark's step cell, as a researcher would write it: Mamba (Gu and Dao, 2023), one tick at a time."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import INPUTS, OUTPUTS

LayerState = tuple[Tensor, Tensor]
"""The convolution's last ticks, `[1, inner, taps - 1]`, and the state space's `[1, inner, states]`."""


class MambaLayer(nn.Module):
    def __init__(self, width: int, expansion: int, states: int, taps: int) -> None:
        super().__init__()
        inner = expansion * width
        self.sizes = [math.ceil(width / 16), states, states]
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.in_proj = nn.Linear(width, 2 * inner, bias=False)
        self.conv1d = nn.Conv1d(inner, inner, taps, groups=inner)
        self.x_proj = nn.Linear(inner, sum(self.sizes), bias=False)
        self.dt_proj = nn.Linear(self.sizes[0], inner)
        steps = torch.empty(inner).uniform_(math.log(1e-3), math.log(1e-1)).exp()
        self.dt_proj.bias = nn.Parameter(steps.expm1().log())
        self.A_log = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner))
        self.out_proj = nn.Linear(inner, width, bias=False)

    def first_state(self) -> LayerState:
        inner, _, taps = self.conv1d.weight.shape
        return torch.zeros(1, inner, taps - 1), torch.zeros(1, *self.A_log.shape)

    def forward(self, x: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        recent, hidden = state
        u, gate = self.in_proj(self.norm(x)).chunk(2, -1)
        taps = torch.cat([recent, u[..., None]], -1)
        assert self.conv1d.bias is not None
        u = F.silu((taps * self.conv1d.weight[:, 0]).sum(-1) + self.conv1d.bias)
        narrow, b, c = self.x_proj(u).split(self.sizes, -1)
        dt = F.softplus(self.dt_proj(narrow))
        hidden = torch.exp(dt[..., None] * -self.A_log.exp()) * hidden + (dt * u)[..., None] * b[:, None]
        y = (hidden * c[:, None]).sum(-1) + self.D * u
        return x + self.out_proj(y * F.silu(gate)), (taps[..., 1:], hidden)


class Mamba(nn.Module):
    """With its defaults, the `mamba` shape."""

    def __init__(
        self, width: int = 128, layers: int = 4, expansion: int = 2, states: int = 16, taps: int = 4
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(INPUTS, width)
        self.layers = nn.ModuleList(MambaLayer(width, expansion, states, taps) for _ in range(layers))
        self.norm_f = nn.RMSNorm(width, eps=1e-5)
        self.head = nn.Linear(width, OUTPUTS)

    def first_state(self) -> list[LayerState]:
        return [layer.first_state() for layer in self.layers if isinstance(layer, MambaLayer)]

    def forward(self, x: Tensor, state: list[LayerState]) -> tuple[Tensor, list[LayerState]]:
        x = self.embed(x)
        after = []
        for layer, own in zip(self.layers, state, strict=True):
            x, own = layer(x, own)
            after.append(own)
        return self.head(self.norm_f(x)), after
