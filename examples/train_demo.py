"""Trains the demonstration model that is embedded in attick: python examples/train_demo.py

It reads the top of the book and predicts whether the mid will be down, flat or up HORIZON ticks later.
The ticks come from attick's simulator and the labels from that rule, so it says nothing of real markets.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import attick

CLASSES = ["down", "flat", "up"]
HORIZON = 50
WIDTH = 32
HEADS = 4
WINDOW = 32
SEQUENCE = 96
BATCH = 32
# A moving scale lets the same weights read instruments of any price and size.
RECIPE = attick.Features(
    levels=1,
    columns=["spread", "imbalance", "microprice", "mid_return", "time_gap", "trade_flow"],
    decays=["10ms", "100ms"],
    any_feed=True,
    half_life=500,
    warm_up=50,
)
# A feed with no trades gives zeros in these columns, so some training sequences have them too.
FROM_TRADES = torch.tensor([name.startswith("trade_") for name in RECIPE.names])
SHARE_WITHOUT_TRADES = 0.25


class Demo(nn.Module):
    """One pre-norm attention block with a learned bias by age."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(RECIPE.width, WIDTH)
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.by_age = nn.Parameter(-torch.arange(WINDOW) / 2.0 ** torch.arange(1, HEADS + 1)[:, None])
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mix = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH)
        )
        self.head = nn.Linear(WIDTH, len(CLASSES))

    def forward(self, x: Tensor) -> Tensor:
        at = torch.arange(x.shape[1])
        age = at[:, None] - at
        bias = self.by_age[:, age.clamp(0, WINDOW - 1)].masked_fill((age < 0) | (age >= WINDOW), -torch.inf)
        x = self.embed(x.clamp(-5, 5))
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, bias).transpose(1, 2).flatten(2))
        return self.head(x + self.mix(x))


def labelled(seed: int, ticks: int) -> tuple[Tensor, Tensor]:
    found = attick.features(None, RECIPE, ticks=ticks, seed=seed)
    labels = np.sign(found.mid[HORIZON:] - found.mid[:-HORIZON]).astype(np.int64) + 1
    return torch.from_numpy(found.rows[:-HORIZON]), torch.from_numpy(labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "engine/demo.safetensors")
    parser.add_argument("--steps", type=int, default=600)
    options = parser.parse_args()

    torch.manual_seed(0)
    rows, labels = labelled(seed=1, ticks=1_000_000)
    model = Demo()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=options.steps)
    for _ in range(options.steps):
        batch = torch.randint(len(rows) - SEQUENCE, (BATCH, 1)) + torch.arange(SEQUENCE)
        hidden = FROM_TRADES & (torch.rand(BATCH, 1, 1) < SHARE_WITHOUT_TRADES)
        optimizer.zero_grad()
        F.cross_entropy(model(rows[batch].masked_fill(hidden, 0)).transpose(1, 2), labels[batch]).backward()
        optimizer.step()
        schedule.step()

    served = nn.Sequential(model, nn.Softmax(-1))
    example = rows[None, :SEQUENCE]
    print(attick.export(served, example, options.out, mode="stream", features=RECIPE, output_names=CLASSES))
    rows, labels = labelled(seed=2, ticks=300_000)
    majority = labels.bincount().max() / len(labels)
    print(f"of {len(labels):,} held-out ticks, the majority class is {majority:.1%}")
    for name, inputs in {"with trades": rows, "without": rows.masked_fill(FROM_TRADES, 0)}.items():
        predicted = attick.load(options.out).stream().run(inputs.numpy()).argmax(1)
        print(f"accuracy {name}: {(predicted == labels.numpy()).mean():.1%}")


if __name__ == "__main__":
    main()
