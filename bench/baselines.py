"""The example's model beside ridge regression and boosted trees: python bench/baselines.py [FEED...]

It runs examples/feed_to_gateway.py with the same arguments, and fits both baselines to the mid's move on the
example's own training rows. All three are judged on its test rows. Each trades one unit wherever its signal
is as strong as in the top tenth of its training rows, crossing the spread in and out.
"""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import attick

TRADED_SHARE = 0.1
FEE_BPS = 0.05
LATENCY = "1ms"


def main() -> None:
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/feed_to_gateway.py"))
    found, moves, train, test = (example[name] for name in ("found", "moves", "train", "test"))
    # The pieces of the time only turn the model's attention. As features they would date each row.
    is_feature = [name not in ("time_high", "time_middle", "time_low") for name in found.columns]
    rows = example["rows"].numpy()[:, is_feature]
    baselines = {
        "ridge": Ridge(alpha=0.1 * len(train)),
        # Early stopping would hold out rows at random, whose labels overlap those of their neighbours.
        "boosted trees": HistGradientBoostingRegressor(
            learning_rate=0.05, max_depth=4, min_samples_leaf=200, early_stopping=False, random_state=0
        ),
    }
    signals = {"the example": example["signal"]}
    signals |= {name: each.fit(rows[train], moves[train]).predict(rows) for name, each in baselines.items()}

    figures = {}
    for name, signal in signals.items():
        in_test = np.zeros(len(signal))
        in_test[test] = signal[test]
        threshold = float(np.quantile(np.abs(signal[train]), 1 - TRADED_SHARE))
        horizon = example["options"].horizon
        trades = attick.markouts(
            found, in_test, horizon, threshold=threshold, fee_bps=FEE_BPS, latency=LATENCY
        )
        figures[name] = {"rank_correlation": attick.evaluate(signal[test], moves[test]).rank_correlation}
        figures[name] |= {
            part: trades[part][0] for part in ("trades", "markout_bps", "spread_bps", "profit_bps")
        }
    print(f"\n{pd.DataFrame.from_dict(figures, orient='index').round(3)}")


if __name__ == "__main__":
    main()
