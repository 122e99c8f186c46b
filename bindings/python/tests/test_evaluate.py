"""attick.evaluate, against figures worked out by hand."""

import math
import sys

import numpy as np
import pandas as pd
import pytest

import attick
from attick import _evaluate


def test_a_forecast_of_numbers():
    forecast = np.arange(20.0)
    judged = attick.evaluate(forecast[:, None], 2 * forecast + 1)
    assert (judged.rmse, judged.slope, judged.intercept) == pytest.approx((math.sqrt(143.5), 2, 1))
    assert judged.calibration.tolist() == [(at + 0.5, 2 * at + 2, 2) for at in range(0, 20, 2)]
    assert judged.diebold_mariano is None
    assert attick.evaluate(1e-20 * forecast, 3e-20 * forecast).slope == pytest.approx(3)


def test_a_constant_forecast_has_no_slope_and_does_not_differ_from_itself():
    judged = attick.evaluate([1, 1, 1], [0, 1, 5], baseline=[1, 1, 1])
    assert math.isnan(judged.slope) and math.isnan(judged.diebold_mariano)
    assert judged.calibration.tolist() == [(1, 2, 3)]


def test_diebold_mariano_is_newey_west_and_negative_for_the_better_forecast():
    actual, better, worse = np.random.default_rng(0).standard_normal((3, 200)) * [[1], [0.5], [1]]
    excess = (better - actual) ** 2 - (worse - actual) ** 2
    centered = excess - excess.mean()
    lagged = sum(2 * (1 - lag / 6) * centered[lag:] @ centered[:-lag] for lag in range(1, 6))
    want = excess.sum() / math.sqrt(centered @ centered + lagged)
    judged = attick.evaluate(better, actual, baseline=worse, lags=5)
    assert judged.diebold_mariano == pytest.approx(want) and want < -2 and judged.p_value < 0.05


def test_rank_correlation_is_that_of_pandas_with_ties():
    actual, noise = np.random.default_rng(0).integers(-3, 4, (2, 500))
    want = pd.Series(np.exp(actual + noise)).rank().corr(pd.Series(actual).rank())
    assert attick.evaluate(np.exp(actual + noise), actual).rank_correlation == pytest.approx(want)
    assert math.isnan(attick.evaluate(np.ones(500), actual).rank_correlation)


def test_a_horizon_in_time_is_the_most_ticks_that_it_spans():
    actual, ours, theirs = np.random.default_rng(0).standard_normal((3, 600))
    times = np.arange(600) * 1_000_000
    times[100:130] = times[100]
    judged = attick.evaluate(ours, actual, baseline=theirs, horizon="5ms", time_ns=times)
    assert judged.p_value == attick.evaluate(ours, actual, baseline=theirs, horizon=34).p_value
    assert judged.p_value != attick.evaluate(ours, actual, baseline=theirs, horizon=5).p_value
    with pytest.raises(TypeError, match="time_ns="):
        attick.evaluate(ours, actual, horizon="5ms")


def ahead(random, ticks, horizon):
    """A random walk's move over the next `horizon` ticks, with a variance of 1."""
    walk = random.standard_normal(ticks + horizon).cumsum()
    return (walk[horizon:] - walk[:-horizon]) / math.sqrt(horizon)


def two_forecasts(random, kind, ticks, horizon, *, second_noise=1.0):
    """The actual and two noisy forecasts of it, which are equally good unless the second's noise differs."""
    signal, surprise, first, second = (ahead(random, ticks, horizon) for _ in range(4))
    if kind == "jittery":  # Noise from tick to tick hides the slow dependence from a look at short lags.
        first, second = 0.3 * np.array([first, second]) + random.standard_normal((2, ticks))
    series = signal + surprise, signal + first, signal + second_noise * second
    return [np.digitize(each, [-0.5, 0.5]) - 1 for each in series] if kind == "classes" else series


@pytest.fixture
def share_significant(monkeypatch):
    # The other statistics take most of the time, and have their own tests.
    monkeypatch.setattr(_evaluate, "_mincer_zarnowitz", lambda *_: (0, 0))
    monkeypatch.setattr(_evaluate, "_rank_correlation", lambda *_: 0)
    monkeypatch.setattr(_evaluate, "_deciles", lambda *_: None)
    monkeypatch.setattr(_evaluate, "_class_scores", lambda *_: [None] * 4)

    def share(kind, ticks, true_horizon, trials, second_noise=1.0, **options):
        random = np.random.default_rng(0)
        found = 0
        for _ in range(trials):
            actual, first, second = two_forecasts(
                random, kind, ticks, true_horizon, second_noise=second_noise
            )
            classes = 3 if kind == "classes" else None
            found += (
                attick.evaluate(first, actual, baseline=second, classes=classes, **options).p_value < 0.05
            )
        return found / trials

    return share


@pytest.mark.parametrize("kind", ["numbers", "jittery", "classes"])
@pytest.mark.parametrize(("horizon", "ticks"), [(1, 500), (50, 2000), (1000, 5000), (1000, 15_000)])
def test_noise_is_not_called_significant(share_significant, kind, horizon, ticks):
    assert share_significant(kind, ticks, horizon, 300, horizon=horizon) < 0.1
    assert share_significant(kind, ticks, horizon, 300) < 0.1


def test_too_few_lags_would_call_noise_significant(share_significant):
    assert share_significant("numbers", 2000, 50, 40, lags=5) > 0.25


@pytest.mark.parametrize("kind", ["numbers", "classes"])
@pytest.mark.parametrize(("horizon", "ticks"), [(1, 500), (50, 10_000), (1000, 200_000)])
def test_a_real_difference_is_found(share_significant, kind, horizon, ticks):
    assert share_significant(kind, ticks, horizon, 10, second_noise=10, horizon=horizon) >= 0.8
    assert share_significant(kind, ticks, horizon, 10, second_noise=10) >= 0.8


def test_the_statistic_is_the_mean_over_the_slowest_cosines():
    from scipy import fft, stats

    actual, better, worse = two_forecasts(np.random.default_rng(0), "numbers", 5000, 50, second_noise=2)
    excess = (better - actual) ** 2 - (worse - actual) ** 2
    want = excess.mean() / math.sqrt(np.mean(fft.dct(excess, norm="ortho")[1:26] ** 2) / 5000)
    judged = attick.evaluate(better, actual, baseline=worse, horizon=100)
    assert judged.diebold_mariano == pytest.approx(want, rel=0.01) and want < -2
    assert judged.p_value == pytest.approx(2 * stats.t.cdf(judged.diebold_mariano, 25))


def test_too_few_ticks_for_the_horizon_give_no_p_value():
    actual, first, second = two_forecasts(np.random.default_rng(0), "numbers", 1000, 500)
    for options in ({"horizon": 500}, {}):
        judged = attick.evaluate(first, actual, baseline=second, **options)
        assert math.isnan(judged.p_value) and "too few independent ticks" in str(judged)


def test_labels_of_minus_one_zero_and_one():
    actual, chosen = np.array([[0, 0, 1, 2, 2, 1], [0, 1, 1, 2, 0, 0]])
    right = attick.evaluate(chosen, actual, classes=3).confusion.tolist()
    for classes in (3, ["down", "flat", "up"], [-1, 0, 1]):
        for forecast in (chosen - 1, np.eye(3)[chosen]):
            assert attick.evaluate(forecast, actual - 1, classes=classes).confusion.tolist() == right
    assert attick.evaluate(chosen - 1, actual - 1, classes=3).classes == ["-1", "0", "1"]
    assert attick.evaluate([-1, 1, 1], [-1, -1, 1], classes=2).confusion.tolist() == [[1, 1], [0, 1]]
    # Listed labels keep their order, and need not all occur.
    assert attick.evaluate(np.eye(3)[[0, 1]], [1, 0], classes=[1, 0, -1]).accuracy == 1
    with pytest.raises(ValueError, match="every forecast alike"):
        attick.evaluate(chosen, actual - 1, classes=3)


def test_classes_from_scores_or_numbers():
    actual, chosen = [0, 0, 0, 1, 1, 2], [0, 0, 1, 1, 0, 0]
    for forecast in (chosen, np.eye(4)[chosen]):
        judged = attick.evaluate(forecast, actual, classes=4, baseline=actual, lags=0)
        assert judged.confusion.tolist() == [[2, 1, 0, 0], [1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
        np.testing.assert_allclose(judged.f1_by_class, [4 / 7, 1 / 2, 0, np.nan])
        assert (judged.accuracy, judged.f1, judged.diebold_mariano) == pytest.approx((0.5, 5 / 14, 6**0.5))


@pytest.mark.parametrize(
    ("forecast", "options", "problem"),
    [
        ([np.nan, 1, 2], {}, "forecast: expected finite numbers, found 1 rows without, rows 0 to 0"),
        ([1, 2], {}, "a forecast for each of 3 actuals, found 2"),
        ([], {}, "2 ticks or more"),
        (np.eye(3), {}, "pass classes="),
        ([0, -1, 2], {"classes": 3}, "classes from 0 to 2, found -1 in row 1"),
        ([0, 1, 2], {"baseline": [0, 1, 1], "lags": 3}, "lags from 0 to 2"),
        ([0, 1, 2], {"horizon": 0}, "a horizon of 1 tick or more"),
        ([0, 1, 2], {"horizon": 1, "lags": 1}, "found both"),
        ([0, 1, 2], {"classes": [0, 1, 1]}, "whole numbers that differ"),
    ],
)
def test_bad_input_is_named(forecast, options, problem):
    with pytest.raises(ValueError, match=problem):
        attick.evaluate(forecast, [0, 1, 2], **options)


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.metrics", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'attick\[evaluate\]'"):
        attick.evaluate([0, 1], [0, 1], classes=2)


def test_three_scores_with_labels_that_fit_two_orders_are_refused():
    scores, actual = np.eye(3)[[1, 2, 2, 1]], [0, 1, 1, 0]
    with pytest.raises(ValueError, match="which score is whose"):
        attick.evaluate(scores, actual, classes=["down", "flat", "up"])
    assert attick.evaluate(scores, actual, classes=[-1, 0, 1]).accuracy == 1
