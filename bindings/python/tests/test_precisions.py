"""What `export` says of `half` and `int8`."""

import numpy as np
import pytest
import torch

import attick


def test_the_report_gives_what_each_precision_costs_on_the_users_rows(tmp_path):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(7, 64, bias=False), torch.nn.Tanh(), torch.nn.Linear(64, 64), torch.nn.ReLU()]
    module = torch.nn.Sequential(*layers, torch.nn.Linear(64, 20, bias=False))
    rows = np.random.default_rng(0).standard_normal((2000, 7), np.float32)
    path = tmp_path / "model.safetensors"
    report = attick.export(module, torch.randn(1, 8, 7), path, mode="stream", check=rows)

    want = module(torch.from_numpy(rows)).detach().numpy()
    half, int8 = report.roundings
    for rounding in half, int8:
        got = attick.load(path).stream(**{rounding.precision: True}).run(rows)
        error = (abs(got - want) / np.sqrt((want**2).mean(0))).max()
        assert rounding.rows == "the check rows"
        assert rounding.error == pytest.approx(error, rel=0.1)
        assert rounding.largest_changes == pytest.approx((got.argmax(1) != want.argmax(1)).mean(), abs=1e-3)
        assert str(rounding) in str(report)
    assert half.error < 1e-3 < int8.error < 0.2
    assert 0 < int8.largest_changes < 0.05


def test_a_window_runs_in_both_precisions(tmp_path):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(7, 45), torch.nn.Tanh(), torch.nn.Linear(45, 50), torch.nn.Tanh()]
    module = torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(9 * 50, 5, bias=False))
    rows = np.random.default_rng(0).standard_normal((100, 7), np.float32)
    path = tmp_path / "model.safetensors"
    half, int8 = attick.export(module, torch.randn(1, 9, 7), path, mode="window", check=rows).roundings
    assert 0 < half.error < 1e-3 < int8.error < 0.2
