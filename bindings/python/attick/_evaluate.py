"""Judges forecasts against what happened. The statistics come from SciPy, statsmodels and scikit-learn."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._extras import needs_extra
from ._horizons import Duration, duration_ns, is_count, whole_times
from ._significance import diebold_mariano, newey_west

DECILE = np.dtype([("forecast", np.float64), ("actual", np.float64), ("count", np.int64)])
# The labels of down, (flat,) and up, by the number of classes.
SIGNS = {2: [-1, 1], 3: [-1, 0, 1]}

Classes = Sequence[str] | Sequence[int] | int


@dataclass(frozen=True, eq=False)
class _Judged:
    count: int
    diebold_mariano: float | None
    """The mean loss less the baseline's, in standard errors: below zero, the forecast is the better.

    None without a baseline, and NaN if the difference in loss never varies or the ticks are too few.
    """
    p_value: float | None
    """The two-sided chance of so large a statistic if the two were equally good. None and NaN as above."""

    def _against_baseline(self) -> str:
        if self.diebold_mariano is None:
            return ""
        if math.isnan(self.diebold_mariano):
            return ", no Diebold-Mariano test: too few independent ticks"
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
    rank_correlation: float
    """Spearman's, between the forecast and the actual. NaN if either is constant."""

    def __str__(self) -> str:
        fit = f"RMSE {self.rmse:.4g}, slope {self.slope:.3f}, rank correlation {self.rank_correlation:.3f}"
        return fit + self._against_baseline()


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
    forecast: ArrayLike,
    actual: ArrayLike,
    *,
    baseline: ArrayLike | None = None,
    horizon: int | Duration | None = None,
    time_ns: ArrayLike | None = None,
    lags: int | None = None,
) -> Evaluation: ...
@overload
def evaluate(
    forecast: ArrayLike,
    actual: ArrayLike,
    *,
    classes: Classes,
    baseline: ArrayLike | None = None,
    horizon: int | Duration | None = None,
    time_ns: ArrayLike | None = None,
    lags: int | None = None,
) -> ClassEvaluation: ...
def evaluate(
    forecast: ArrayLike,
    actual: ArrayLike,
    *,
    classes: Classes | None = None,
    baseline: ArrayLike | None = None,
    horizon: int | Duration | None = None,
    time_ns: ArrayLike | None = None,
    lags: int | None = None,
) -> Evaluation | ClassEvaluation:
    """Judges `forecast` against `actual` and any `baseline`. Each has an entry a tick, in order.

    With `classes`, their names or number, the labels are numbers from 0, or else -1, 0 and 1; or `classes`
    lists the labels themselves. A forecast is then a label, or a row of scores in the order of the classes.

    `horizon` is how many ticks ahead each actual looks, or a time such as "1s" beside each tick's `time_ns`.
    Without it the test estimates that, and is more cautious. `lags` asks for the textbook test instead, with
    this Newey-West bandwidth.
    """
    if isinstance(classes, str):
        raise TypeError(f"expected a list of classes or their number, found {classes!r}")
    count = None if classes is None else int(classes) if isinstance(classes, int) else len(classes)
    given = {"actual": actual, "forecast": forecast} | ({} if baseline is None else {"baseline": baseline})
    tables = {name: _table(name, values, count) for name, values in given.items()}
    ticks = len(tables["actual"])
    for name, table in tables.items():
        if len(table) != ticks:
            raise ValueError(f"expected a {name} for each of {ticks} actuals, found {len(table)}")
    ticks_ahead = None if horizon is None else _ticks_ahead(horizon, time_ns, ticks)
    _check_test_options(ticks_ahead, lags, ticks)

    if classes is None:
        series = {name: table[:, 0] for name, table in tables.items()}
    else:
        names, labels = _names_and_labels(classes, [*tables.values()])
        series = {name: _class_numbers(name, table, labels) for name, table in tables.items()}
    truth = series.pop("actual")
    ours = series["forecast"]
    # The loss is the square of the error, also where that is 1 for a wrong class.
    errors = [each - truth if classes is None else 1.0 * (each != truth) for each in series.values()]

    with needs_extra("attick.evaluate", "evaluate"):
        test: tuple[float | None, float | None] = None, None
        if baseline is not None:
            excess = errors[0] ** 2 - errors[1] ** 2
            test = diebold_mariano(excess, ticks_ahead, errors) if lags is None else newey_west(excess, lags)
        if classes is not None:
            accuracy, f1, by_class, confusion = _class_scores(ours, truth, len(names))
            return ClassEvaluation(ticks, *test, names, accuracy, f1, by_class, confusion)
        rmse = math.sqrt(np.mean(errors[0] ** 2))
        fit = _mincer_zarnowitz(ours, truth)
        return Evaluation(ticks, *test, rmse, *fit, _deciles(ours, truth), _rank_correlation(ours, truth))


def _ticks_ahead(horizon: int | Duration, time_ns: ArrayLike | None, ticks: int) -> int:
    """For a horizon in time, the most ticks that it spans."""
    if is_count(horizon):
        return horizon
    if time_ns is None:
        raise TypeError(f"expected a horizon in whole ticks, or a time with time_ns=, found {horizon!r}")
    times = whole_times(time_ns)
    if times.shape != (ticks,):
        raise ValueError(f"expected a time for each of {ticks} actuals, found shape {[*times.shape]}")
    # Time that goes back, as on a new day, counts as none.
    elapsed = np.diff(times, prepend=times[0]).clip(0).cumsum(dtype=np.float64)
    last_seen = np.searchsorted(elapsed, elapsed + duration_ns(horizon, "horizon"), "right") - 1
    return max(int((last_seen - np.arange(ticks)).max()), 1)


def _check_test_options(horizon: int | None, lags: int | None, ticks: int) -> None:
    if horizon is not None and lags is not None:
        raise ValueError("expected horizon= or lags=, found both")
    if horizon is not None and horizon < 1:
        raise ValueError(f"expected a horizon of 1 tick or more, found {horizon}")
    if lags is not None and not 0 <= lags < ticks:
        raise ValueError(f"expected lags from 0 to {ticks - 1}, found {lags}")


def _table(name: str, values: ArrayLike, classes: int | None) -> NDArray[Any]:
    """A row a tick, of one number or of a score for each class."""
    table = np.asarray(values, dtype=np.float64)
    if table.ndim not in (1, 2) or len(table) < 2 or table[0].size not in (1, classes):
        wanted = "one number (or pass classes=)" if classes is None else f"a class or {classes} scores"
        raise ValueError(f"{name}: expected {wanted} for 2 ticks or more, found shape {[*table.shape]}")
    table = table.reshape(len(table), -1)
    if len(bad := np.flatnonzero(~np.isfinite(table).all(1))):
        raise ValueError(
            f"{name}: expected finite numbers, found {len(bad)} rows without, rows {bad[0]} to {bad[-1]}. "
            "Leave out the ticks that have no answer or no label"
        )
    return table


def _names_and_labels(classes: Classes, tables: list[NDArray[Any]]) -> tuple[list[str], list[int]]:
    """Each class's name, and the number that stands for it in all of the `tables`."""
    if not isinstance(classes, int) and all(isinstance(each, numbers.Real) for each in classes):
        labels = [int(each) for each in classes]
        if len(set(labels)) < len(labels) or labels != list(classes):
            raise ValueError(f"classes: expected names, or whole numbers that differ, found {classes}")
        return [*map(str, labels)], labels
    count = classes if isinstance(classes, int) else len(classes)
    signs = SIGNS.get(count, [])
    labelled = [table for table in tables if table.shape[1] == 1]
    is_signed = any((each == -1).any() for each in labelled) and all(
        np.isin(each, signs).all() for each in labelled
    )
    has_scores = len(labelled) < len(tables)
    if count == 3 and has_scores and all(np.isin(each, (0, 1)).all() for each in labelled):
        raise ValueError(
            "classes: the labels are all 0 or 1, which leaves open which score is whose. "
            "Give classes=[-1, 0, 1] or classes=[0, 1, 2]"
        )
    labels = signs if is_signed else [*range(count)]
    return [*map(str, labels if isinstance(classes, int) else classes)], labels


def _class_numbers(name: str, table: NDArray[Any], labels: list[int]) -> NDArray[Any]:
    """Each tick's class, counted from 0."""
    if table.shape[1] > 1:
        return table.argmax(1)
    if len(bad := np.flatnonzero(~np.isin(table, labels))):
        wanted = f"from 0 to {len(labels) - 1}" if labels == [*range(len(labels))] else f"among {labels}"
        raise ValueError(
            f"{name}: expected classes {wanted}, found {table[bad[0], 0]:g} in row {bad[0]}. "
            "Label the actuals and every forecast alike, and list other labels as in classes=[-1, 0, 1]"
        )
    order = np.argsort(labels)
    return order[np.searchsorted(labels, table[:, 0], sorter=order)]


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


def _rank_correlation(forecast: NDArray[np.float64], actual: NDArray[np.float64]) -> float:
    from scipy.stats import spearmanr

    if np.ptp(forecast) == 0 or np.ptp(actual) == 0:
        return math.nan
    return float(spearmanr(forecast, actual).statistic)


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
