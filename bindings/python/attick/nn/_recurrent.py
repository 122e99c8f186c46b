"""Layers that remember every tick in a state of fixed size, and still train on all ticks at once."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._features import TIME_BITS
from ._blocks import CausalConv
from ._functions import require_time
from ._scan import linear_recurrence

HALF_LIVES_NS = (1e6, 1e11)
STEPS = (1e-3, 1e-1)
"""The range of a new state-space block's steps, as in Mamba (Gu and Dao, 2023)."""
WIDTH_PER_RANK = 16
"""The steps are computed through a layer this many times narrower than the block."""


class _Fading(nn.Module):
    """Gives the logarithm of what is left of each column's state after the time since the last tick."""

    def __init__(self, columns: int, half_lives_ns: tuple[float, float]) -> None:
        super().__init__()
        shortest, longest = half_lives_ns
        if not 0 < shortest <= longest < math.inf:
            raise ValueError(f"expected half-lives in ns, the shortest first, found {half_lives_ns}")
        self.log_half_lives_ns = nn.Parameter(torch.linspace(math.log(shortest), math.log(longest), columns))

    def forward(self, time: Tensor) -> Tensor:
        require_time(time)
        # Piece by piece the differences are exact, however large the time is. The first tick's is the time
        # itself, which only fades a state of zeros.
        high, middle, low = (time - F.pad(time, (0, 0, 1, 0))[..., :-1, :]).split(1, -1)
        elapsed_ns = (high * 2 ** TIME_BITS[1] + middle) * 2 ** TIME_BITS[2] + low
        return elapsed_ns.clamp(min=0) * (-math.log(2) * torch.exp(-self.log_half_lives_ns))


def _log_fading(fading: _Fading | None, time: Tensor | None) -> Tensor | None:
    if fading is None and time is not None:
        raise ValueError("expected no time, since the layer was made without time_aware=True")
    if fading is not None and time is None:
        raise ValueError("expected a time of [batch, ticks, 3], since the layer is time_aware, found none")
    return None if fading is None else fading(time)


class MinGRU(nn.Module):
    """`h = (1 - z) * h + z * candidate`, where the gate and the candidate come from the tick alone.

    With `time_aware`, `h` also fades between ticks. Each column has a learned half-life, and they start
    spaced geometrically over the range `half_lives_ns`.
    """

    def __init__(
        self,
        width: int,
        expansion: int = 1,
        *,
        time_aware: bool = False,
        half_lives_ns: tuple[float, float] = HALF_LIVES_NS,
    ) -> None:
        super().__init__()
        if min(width, expansion) < 1:
            raise ValueError(f"expected sizes of at least 1, found {width=} and {expansion=}")
        columns = expansion * width
        self.project = nn.Linear(width, 2 * columns)
        self.fading = _Fading(columns, half_lives_ns) if time_aware else None
        self.out = nn.Linear(columns, width)

    def forward(self, x: Tensor, time: Tensor | None = None) -> Tensor:
        """`time` is `[batch, ticks, 3]`, as for `rotate_by_time`."""
        logit, candidate = self.project(x).chunk(2, -1)
        gate = logit.sigmoid()
        decay = 1 - gate
        if (faded := _log_fading(self.fading, time)) is not None:
            decay = decay * faded.exp()
        return self.out(linear_recurrence(decay, gate * candidate))


class StateSpace(nn.Module):
    """A selective state-space layer, as in Mamba: each of `expansion * width` channels keeps `states`
    numbers, and each tick chooses how fast they decay, what is written to them and how they are read.

    A convolution of `taps` ticks comes first. `time_aware` is as in `MinGRU`, with a half-life a channel.
    """

    def __init__(
        self,
        width: int,
        states: int = 16,
        expansion: int = 2,
        taps: int = 4,
        *,
        time_aware: bool = False,
        half_lives_ns: tuple[float, float] = HALF_LIVES_NS,
    ) -> None:
        super().__init__()
        if min(width, states, expansion, taps) < 1:
            raise ValueError(
                f"expected sizes of at least 1, found {width=}, {states=}, {expansion=} and {taps=}"
            )
        channels = expansion * width
        rank = math.ceil(width / WIDTH_PER_RANK)
        self.sizes = [rank, states, states]
        self.project = nn.Linear(width, 2 * channels)
        self.conv = CausalConv(channels, channels, taps, groups=channels)
        self.choose = nn.Linear(channels, sum(self.sizes), bias=False)
        self.step = nn.Linear(rank, channels)
        first_steps = torch.empty(channels).uniform_(*map(math.log, STEPS)).exp()
        self.step.bias = nn.Parameter(first_steps.expm1().log())  # The inverse of softplus.
        self.log_rates = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(channels, 1))
        self.skip = nn.Parameter(torch.ones(channels))
        self.fading = _Fading(channels, half_lives_ns) if time_aware else None
        self.out = nn.Linear(channels, width)

    def forward(self, x: Tensor, time: Tensor | None = None) -> Tensor:
        """`time` is `[batch, ticks, 3]`, as for `rotate_by_time`."""
        x, gate = self.project(x).chunk(2, -1)
        x = F.silu(self.conv(x))
        narrow, write, read = self.choose(x).split(self.sizes, -1)
        step = F.softplus(self.step(narrow))
        log_decay = step[..., None] * -self.log_rates.exp()
        if (faded := _log_fading(self.fading, time)) is not None:
            log_decay = log_decay + faded[..., None]
        written = (step * x)[..., None] * write[..., None, :]
        state = linear_recurrence(log_decay.exp().flatten(-2), written.flatten(-2))
        y = (state.unflatten(-1, self.log_rates.shape) * read[..., None, :]).sum(-1)
        return self.out((y + self.skip * x) * F.silu(gate))
