"""Tomorrow's S&P 500 volatility, a transformer against HAR: python examples/realized_volatility.py FILE.csv

The file has a row a day: `date` (as 2000-01-31), `rv`, the realized variance, and `ret`, the log return.
The series is log(100 * sqrt(rv)); each day is forecast from the 22 before it, and the last fifth of the days
is the test. PyTorch trains the transformer, and the engine makes every test prediction.
"""

import argparse
import csv
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from arch import arch_model
from numpy.typing import NDArray
from sklearn.linear_model import LinearRegression

import attick
from published import WindowTransformer, trained

DAYS, EPOCHS, LAGS = 22, 40, 5
PUBLISHED = {
    "HAR": 0.3473,
    "AR(1)": 0.3916,
    "random walk": 0.4206,
    "transformer": 0.3531,
    "GARCH(1,1)-t": 0.4568,
    "GARCH less its mean error": 0.3764,
}

Series = NDArray[np.float64]


def read(path: Path) -> tuple[Series, Series]:
    """The log volatility and the return, both in percent."""
    table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", dtype=str, index_col=False)
    table = table.dropna(how="all").rename(columns=lambda name: name.strip().lower())
    if not {"date", "rv", "ret"} <= set(table):
        raise ValueError(f"expected date, rv and ret in the first line, found {list(table)}")
    dates = pd.to_datetime(table.date, format="ISO8601", errors="coerce")
    if len(odd := table.date[dates.isna() | dates.duplicated()]):
        raise ValueError(f"expected a date of its own in each row, as 2000-01-31, found {odd.iloc[0]}")
    table = table[["rv", "ret"]].astype(float).set_index(dates).sort_index()
    if len(table) < 10 * DAYS:
        raise ValueError(f"expected at least {10 * DAYS} days, found {len(table)}")
    if len(bad := table[~(np.isfinite(table).all(axis=1) & (table.rv > 0))]):
        raise ValueError(f"expected a positive rv and a ret every day, found\n{bad.head()}")
    return np.log(100 * np.sqrt(table.rv.to_numpy())), 100 * table.ret.to_numpy()


def windows(series: Series) -> Series:
    """The days before each of `series[DAYS:]`."""
    return np.lib.stride_tricks.sliding_window_view(series[:-1], DAYS)


def regression(series: Series, test: int, spans: list[int]) -> Series:
    means = np.stack([windows(series)[:, -span:].mean(1) for span in spans], 1)
    return LinearRegression().fit(means[:-test], series[DAYS:-test]).predict(means[-test:])


def garch(returns: Series, test: int) -> Series:
    first = len(returns) - test
    fitted = arch_model(returns, dist="t").fit(last_obs=first, disp="off")
    return np.log(np.asarray(fitted.forecast(start=first - 1).variance)[:-1, 0]) / 2


def transformer(series: Series, test: int, seed: int, folder: Path) -> Series:
    mean, std = series[:-test].mean(), series[:-test].std()
    scaled = (series - mean) / std
    x, y = torch.tensor(windows(scaled)[:-test, :, None]).float(), torch.tensor(scaled[DAYS:-test]).float()
    build = partial(WindowTransformer, 1, DAYS, dropout=0.1)
    model = trained(build, x, y, EPOCHS, seed, folder / f"volatility-{seed}.pt")
    return model.stream().run(scaled[:-1, None])[-test:, 0] * std + mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keeps the weights, and reuses them")
    options = parser.parse_args()
    try:
        series, returns = read(options.file)
    except (OSError, ValueError, csv.Error) as error:
        parser.exit(1, f"{options.file}: {error}\n")

    test = len(windows(series)) - int(0.8 * len(windows(series)))
    actual, from_returns = series[-test:], garch(returns, test)
    with TemporaryDirectory() as scratch:
        forecasts = [
            har := regression(series, test, [1, 5, DAYS]),
            regression(series, test, [1]),
            series[-test - 1 : -1],
            transformer(series, test, options.seed, options.keep or Path(scratch)),
            from_returns,
            from_returns - (from_returns - actual).mean(),
        ]
    print(f"{f'{test} test days':26}   RMSE  published  slope  Diebold-Mariano against HAR")
    for (name, published), forecast in zip(PUBLISHED.items(), forecasts, strict=True):
        judged = attick.evaluate(forecast, actual, baseline=har, lags=LAGS)
        against = "" if forecast is har else f"{judged.diebold_mariano:+.2f}"
        print(f"{name:26} {judged.rmse:.4f}     {published:.4f}  {judged.slope:.3f}  {against}")


if __name__ == "__main__":
    main()
