"""The example from feed to gateway, cut short."""

import runpy
import sys

import numpy as np

import attick
from parity import assert_close, float64_answer


def test_the_example_judges_the_replay_and_keeps_the_test_ticks_out_of_training(path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", "--ticks=2000", "--steps=2", f"--out={path}"])
    example = runpy.run_module("feed_to_gateway")
    train, test, found = example["train"], example["test"], example["found"]
    last_tick_of_a_label = example["starts"].max() + example["SEQUENCE"] - 1 + example["HORIZON"]
    assert last_tick_of_a_label == train.max() + example["HORIZON"] < test.min()
    rows = attick.features(None, attick.load(path).recipe, ticks=2000).rows
    np.testing.assert_allclose(rows[train, :-3].mean(0), 0, atol=1e-4)
    assert len(rows) == len(found)
    assert_close(example["chances"], float64_answer(example["served"], rows))
    assert capsys.readouterr().out.count("Diebold-Mariano") == 2
