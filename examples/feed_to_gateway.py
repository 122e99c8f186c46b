"""From a recorded feed to a model that a gateway can load: python examples/feed_to_gateway.py [FEED...]

The model says whether the mid will be down, flat or up a second later. It trains on the first 70% of one
symbol's ticks, and is judged on what a replay makes of the rest. With no feed, the simulator runs.
"""

import argparse
import dataclasses
import sys

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression

import attick
from attick.nn import Transformer

CLASSES = ["down", "flat", "up"]
SEQUENCE = 256
BATCH = 16
DECAYS = ["10ms", "100ms", "1s", "10s"]
FROM_BOOK = ["imbalance", "levels", "order_flow_imbalance", "mid_return", "time_gap"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("feeds", nargs="*", metavar="FEED")
parser.add_argument("--symbol", help="by default the first in the feed")
parser.add_argument("--ticks", type=int, default=300_000, help="the most to read")
parser.add_argument("--horizon", default="1s")
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", default="model.safetensors")
options = parser.parse_args()
feed = options.feeds or None

# A first look shows the symbol, and whether the feed has trades, and adds and cancels.
probe = attick.Features(levels=1, columns=["trade_count", "add_flow"], any_feed=True)
symbols = [options.symbol] if options.symbol else attick.features(feed, probe, ticks=options.ticks).symbol[:1]
reading = {"symbols": list(symbols), "ticks": options.ticks}
has_trades, has_changes = (column.any() for column in attick.features(feed, probe, **reading).rows.T)
columns = [
    *FROM_BOOK,
    *(["trade_flow", "trade_count", "last_trade"] if has_trades else []),
    *(["add_flow", "cancel_flow"] if has_changes else []),
    *(["event"] if has_trades and has_changes else []),
    "time",
]

# Features, and labels that look ahead. A label that would pass a reset is NaN.
recipe = attick.Features(levels=1, columns=columns, decays=DECAYS)
found = attick.features(feed, recipe, **reading)
moves = attick.labels(found, options.horizon)
labels = np.sign(np.nan_to_num(moves)).astype(np.int64) + 1
labelled = np.flatnonzero(~np.isnan(moves))

# A split in time. Labelled alone, the training part shows which of its labels would need a test tick.
split = len(found) * 7 // 10
train = np.flatnonzero(~np.isnan(attick.labels(found.to_pandas()[:split], options.horizon)))
test = labelled[labelled >= split]
starts = train[: 1 - SEQUENCE][train[SEQUENCE - 1 :] - train[: 1 - SEQUENCE] == SEQUENCE - 1]
if len(starts) < SEQUENCE or len(test) < SEQUENCE or len(set(labels[train])) < 2:
    sys.exit(f"expected at least {5 * SEQUENCE} unbroken ticks with a moving mid, found {len(found)} in all")

# Scaling from the training part alone. It goes into the recipe, so the gateway applies the same.
mean = found.rows[train].mean(0, dtype=float)
std = found.rows[train].std(0, dtype=float)
recipe = dataclasses.replace(recipe, mean=mean, std=np.where(std > 0, std, 1))
rows = torch.from_numpy(attick.features(feed, recipe, **reading).rows)

torch.manual_seed(options.seed)
model = Transformer(recipe.width, len(CLASSES), width=32, layers=2, band=32, dropout=0.1, time_aware=True)
optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.1)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=options.steps)
warm = slice(model.warm_up - 1, None)
for _ in range(options.steps):
    batch = starts[torch.randint(len(starts), [BATCH, 1])] + np.arange(SEQUENCE)
    scores = model(rows[batch])[:, warm]
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(scores.mT, torch.from_numpy(labels[batch])[:, warm]).backward()
    optimizer.step()
    schedule.step()

served = torch.nn.Sequential(model, torch.nn.Softmax(-1))
attick.export(
    served, rows[None, :SEQUENCE], options.out, mode="stream", features=recipe, output_names=CLASSES
)

# The replay runs the gateway's own path from raw events. Of its ticks, those that became rows have answers.
chances = attick.replay(feed, options.out, **reading).outputs[found.sequence]
signal = chances[:, CLASSES.index("up")] - chances[:, CLASSES.index("down")]

imbalance = found.rows[:, :1]
majority = np.full(len(test), np.bincount(labels[train]).argmax())
logistic = LogisticRegression().fit(imbalance[train], labels[train]).predict(imbalance[test])
ahead = {"classes": CLASSES, "horizon": options.horizon, "time_ns": found.time_ns[test]}
print(f"\n{symbols[0]}: {len(train):,} training ticks, {len(test):,} test ticks; the model is {options.out}")
for name, baseline in {"the majority class": majority, "logistic regression on imbalance": logistic}.items():
    print(f"{name}: {attick.evaluate(baseline, labels[test], **ahead)}")
    judged = attick.evaluate(chances[test], labels[test], baseline=baseline, **ahead)
    print(f"    the model against it: {judged}")
print(pd.DataFrame(judged.confusion, [f"was {name}" for name in CLASSES], CLASSES))
print(
    f"rank correlation with the mid's move: {attick.evaluate(signal[test], moves[test]).rank_correlation:.3f}"
)
