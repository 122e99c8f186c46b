"""Judges forecasts against what happened. The statistics come from statsmodels, scikit-learn and arch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._extras import needs_extra

DECILE = np.dtype([("forecast", np.float64), ("actual", np.float64), ("count", np.int64)])


@dataclass(frozen=True, eq=False)
class _Judged:
    count: int
    diebold_mariano: float | None
    """The mean loss less the baseline's, in standard errors: below zero, the forecast is the better.

    None without a baseline, and NaN if the difference in loss never varies.
    """
    p_value: float | None
    """The two-sided chance of so large a statistic if the two were equally good."""

    def _against_baseline(self) -> str:
        if self.diebold_mariano is None:
            return ""
        return f", Diebold-Mariano {self.diebold_mariano:+.2f} (p = {self.p_value:.2g})"


@dataclass(frozen=True, eq=False)
class Evaluation(_Judged):
    """How good a forecast of a number is. Its loss is the squared error."""

    rmse: float
    slope: float
    """Of the actual on the forecast (Mincer-Zarnowitz): 1 if unbiased, NaN for a constant forecast."""
    intercept: float
    calibration: NDArray[np.void]
    """The mean `forecast`, mean `actual` and `count` in each decile of the forecast. Ties are not split."""

    def __str__(self) -> str:
        return f"RMSE {self.rmse:.4g}, slope {self.slope:.3f}{self._against_baseline()}"


@dataclass(frozen=True, eq=False)
class ClassEvaluation(_Judged):
    """How good a choice among classes is. Its loss is 1 for a wrong choice."""

    classes: list[str]
    accuracy: float
    f1: float
    """The plain mean of `f1_by_class`, over the classes that occurred or were chosen."""
    f1_by_class: NDArray[np.float64]
    confusion: NDArray[np.int64]
    """Counts, with a row for each actual class and a column for each chosen one."""

    def __str__(self) -> str:
        return f"accuracy {self.accuracy:.1%}, macro F1 {self.f1:.3f}{self._against_baseline()}"


@overload
def evaluate(
    forecast: ArrayLike, actual: ArrayLike, *, baseline: ArrayLike | None = None, lags: int | None = None
) -> Evaluation: ...
@overload
def evaluate(
    forecast: ArrayLike,
    actual: ArrayLike,
    *,
    classes: Sequence[str] | int,
    baseline: ArrayLike | None = None,
    lags: int | None = None,
) -> ClassEvaluation: ...
def evaluate(
    forecast: ArrayLike,
    actual: ArrayLike,
    *,
    classes: Sequence[str] | int | None = None,
    baseline: ArrayLike | None = None,
    lags: int | None = None,
) -> Evaluation | ClassEvaluation:
    """Judges `forecast` against `actual` and any `baseline`. Each has an entry a tick, in order.

    With `classes`, their names or number, `actual` holds class numbers from 0, and each forecast is a class
    number or a row of scores. `lags` is the Newey-West bandwidth of the Diebold-Mariano test. By default it
    is estimated from the losses, since labels that overlap make them dependent.
    """
    if isinstance(classes, str):
        raise TypeError(f"expected a list of classes or their number, found {classes!r}")
    names = None if classes is None else [*map(str, range(classes) if isinstance(classes, int) else classes)]
    truth, ours = _series("actual", actual, names), _series("forecast", forecast, names)
    theirs = None if baseline is None else _series("baseline", baseline, names)
    for name, series in [("forecast", ours), ("baseline", theirs)]:
        if series is not None and len(series) != len(truth):
            raise ValueError(f"expected a {name} for each of {len(truth)} actuals, found {len(series)}")
    if lags is not None and not 0 <= lags < len(truth):
        raise ValueError(f"expected lags from 0 to {len(truth) - 1}, found {lags}")

    def loss(series: NDArray[Any]) -> NDArray[np.float64]:
        return (series - truth) ** 2 if names is None else (series != truth).astype(np.float64)

    with needs_extra("attick.evaluate", "evaluate"):
        statistic, p_value = None, None
        if theirs is not None:
            statistic, p_value = _diebold_mariano(loss(ours) - loss(theirs), lags)
        common = len(truth), statistic, p_value
        if names is not None:
            accuracy, f1, by_class, confusion = _class_scores(ours, truth, len(names))
            return ClassEvaluation(*common, names, accuracy, f1, by_class, confusion)
        rmse = math.sqrt(loss(ours).mean())
        return Evaluation(*common, rmse, *_mincer_zarnowitz(ours, truth), _deciles(ours, truth))


def _series(name: str, values: ArrayLike, classes: list[str] | None) -> NDArray[Any]:
    series = np.asarray(values, dtype=np.float64)
    widths = [1] if classes is None else [1, len(classes)]
    if series.ndim not in (1, 2) or len(series) < 2 or series[0].size not in widths:
        wanted = "one number (or pass classes=)" if classes is None else f"a class or {widths[1]} scores"
        raise ValueError(f"{name}: expected {wanted} for 2 ticks or more, found shape {[*series.shape]}")
    series = series.reshape(len(series), -1)
    if len(bad := np.flatnonzero(~np.isfinite(series).all(1))):
        raise ValueError(
            f"{name}: expected finite numbers, found {len(bad)} rows without, rows {bad[0]} to {bad[-1]}. "
            "Leave out the ticks that have no answer or no label"
        )
    if classes is None:
        return series[:, 0]
    if series.shape[1] > 1:
        return series.argmax(1)
    if len(bad := np.flatnonzero(~np.isin(series, range(len(classes))))):
        raise ValueError(
            f"{name}: expected classes from 0 to {len(classes) - 1}, "
            f"found {series[bad[0], 0]:g} in row {bad[0]}"
        )
    return series[:, 0].astype(np.int64)


def _diebold_mariano(excess_loss: NDArray[np.float64], lags: int | None) -> tuple[float, float]:
    from arch.covariance.kernel import Bartlett

    if np.ptp(excess_loss) == 0:
        return math.nan, math.nan
    variance = np.asarray(Bartlett(excess_loss, bandwidth=lags).cov.long_run).item()
    statistic = float(excess_loss.mean() / np.sqrt(variance / len(excess_loss)))
    return statistic, math.erfc(abs(statistic) / math.sqrt(2))


def _mincer_zarnowitz(forecast: NDArray[np.float64], actual: NDArray[np.float64]) -> tuple[float, float]:
    from statsmodels.regression.linear_model import OLS

    if np.ptp(forecast) == 0:
        return math.nan, math.nan
    # Standardised, or the solver would take forecasts of 1e-16, or near a large price, for constant.
    mean, std = forecast.mean(), forecast.std()
    slope, level = (
        OLS(actual, np.column_stack([(forecast - mean) / std, np.ones_like(forecast)])).fit().params
    )
    return float(slope / std), float(level - slope / std * mean)


def _deciles(forecast: NDArray[np.float64], actual: NDArray[np.float64]) -> NDArray[np.void]:
    decile = np.searchsorted(np.quantile(forecast, np.arange(1, 10) / 10), forecast)
    groups = (decile == each for each in np.unique(decile))
    return np.array([(forecast[own].mean(), actual[own].mean(), own.sum()) for own in groups], DECILE)


def _class_scores(
    chosen: NDArray[np.int64], actual: NDArray[np.int64], classes: int
) -> tuple[float, float, NDArray[np.float64], NDArray[np.int64]]:
    from sklearn.metrics import accuracy_score, confusion_matrix, f1_score

    labels = np.arange(classes)
    f1 = f1_score(actual, chosen, labels=labels, average=None, zero_division=np.nan)
    confusion = confusion_matrix(actual, chosen, labels=labels)
    return float(accuracy_score(actual, chosen)), float(np.nanmean(f1)), f1, confusion
