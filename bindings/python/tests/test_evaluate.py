"""attick.evaluate, against figures worked out by hand."""

import math
import sys

import numpy as np
import pytest

import attick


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


def test_overlapping_labels_do_not_pass_for_significance():
    def false_alarms(**lags):
        noises = np.random.default_rng(0).standard_normal((40, 2, 5050)).cumsum(-1)
        errors = noises[..., 50:] - noises[..., :-50]
        return sum(attick.evaluate(a, 0 * a, baseline=b, **lags).p_value < 0.05 for a, b in errors)

    assert false_alarms() <= 5 < 10 <= false_alarms(lags=5)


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
    ],
)
def test_bad_input_is_named(forecast, options, problem):
    with pytest.raises(ValueError, match=problem):
        attick.evaluate(forecast, [0, 1, 2], **options)


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.metrics", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'attick\[evaluate\]'"):
        attick.evaluate([0, 1], [0, 1], classes=2)
