"""A benchmark model with trained weights, whose activations are not those of random ones."""

import torch
import torch.nn.functional as F
from torch import Tensor

import attick
from models import INPUTS, Stream, build

TICKS = 20_000
HORIZON_TICKS = 20
SEQUENCE_TICKS = 512
STEPS = 150
TIMED_TICKS = 1000


def trained(name: str) -> tuple[Stream, Tensor]:
    """Learns whether the mid of a simulated book falls, stays or rises. Also returns unseen rows."""
    found = attick.features(None, attick.Features(levels=INPUTS // 4), ticks=TICKS)
    rows = torch.tensor(found.rows)
    rows = (rows - rows.mean(0)) / rows.std(0).clamp(min=1e-6)
    mid = torch.tensor(found.mid)
    moves = (mid[HORIZON_TICKS:] - mid[:-HORIZON_TICKS]).sign().long() + 1
    model = build(name).requires_grad_(True)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    for start in torch.randint(len(moves) - TIMED_TICKS - SEQUENCE_TICKS, [STEPS]).tolist():
        ticks = slice(start, start + SEQUENCE_TICKS)
        optimizer.zero_grad()
        F.cross_entropy(model(rows[None, ticks])[0], moves[ticks]).backward()
        optimizer.step()
    return model.requires_grad_(False), rows[-TIMED_TICKS:]
