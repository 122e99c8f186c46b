"""PyTorch blocks that stream exactly. All take and return `[batch, ticks, columns]`."""

from ._blocks import BandedAttention, Block, CausalConv, TimeAttention, Transformer
from ._functions import banded_attention, rotate_by_time

__all__ = [
    "BandedAttention",
    "Block",
    "CausalConv",
    "TimeAttention",
    "Transformer",
    "banded_attention",
    "rotate_by_time",
]
