"""A benchmark model as a peer has to run it: one tick at a time, over a cache that the caller keeps."""

from typing import Any

import torch
from torch import Tensor, nn

from models import Stream, rotate


def summed(layer: nn.Linear, x: Tensor) -> Tensor:
    """`layer(x)` for one row, in the form that Inductor compiles best.

    The four quarters fuse into one loop with four accumulators and four streams of reads.
    """
    y = torch.cat([(quarter * x).sum(-1) for quarter in layer.weight.chunk(4)])
    return y if layer.bias is None else y + layer.bias


class Step(nn.Module):
    """One tick of a warm `Stream` of ungated blocks. The caller stores the returned rows in its rings.

    keys, values: one [heads, window - 1, head_width] ring a layer.
    """

    def __init__(self, model: Stream) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, x: Tensor, cos: Tensor, sin: Tensor, keys: list[Tensor], values: list[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        x = self.model.embed(x)
        new_keys, new_values = [], []
        blocks: list[Any] = list(self.model.blocks)
        for block, past_k, past_v in zip(blocks, keys, values, strict=True):
            qkv = block.qkv(x).view(3, block.heads, 1, -1)
            q, k = rotate(qkv[:2], cos, sin)
            q = q * q.shape[-1] ** -0.5
            scores = torch.cat([q @ past_k.transpose(1, 2), (q * k).sum(-1, keepdim=True)], -1)
            weights = scores.softmax(-1)
            attended = weights[..., :-1] @ past_v + weights[..., -1:] * qkv[2]
            x = block.finish(x, attended.view(1, -1))
            new_keys.append(k)
            new_values.append(qkv[2])
        return self.model.head(x), torch.stack(new_keys), torch.stack(new_values)
