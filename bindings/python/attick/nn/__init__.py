"""PyTorch blocks that stream exactly. All take and return `[batch, ticks, columns]`."""

from ._blocks import BandedAttention, Block, CausalConv, TimeAttention, Transformer
from ._functions import banded_attention, rotate_by_time
from ._recurrent import MinGRU, StateSpace
from ._scan import linear_recurrence

__all__ = [
    "BandedAttention",
    "Block",
    "CausalConv",
    "MinGRU",
    "StateSpace",
    "TimeAttention",
    "Transformer",
    "banded_attention",
    "linear_recurrence",
    "rotate_by_time",
]
