"""The example from feed to gateway, cut short, and the script that sets it beside baselines."""

import runpy
import sys
from pathlib import Path

import numpy as np

import attick
from parity import assert_close, float64_answer

TICKS = 2000
HORIZON_NS = 50_000_000
SHORT = ["example", f"--ticks={TICKS}", "--steps=2", f"--horizon={HORIZON_NS}ns"]


def test_the_example_judges_the_replay_and_keeps_the_test_ticks_out_of_training(path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [*SHORT, f"--out={path}"])
    example = runpy.run_module("feed_to_gateway")
    train, test, found = example["train"], example["test"], example["found"]
    assert example["starts"].max() + example["SEQUENCE"] - 1 == train.max()
    assert found.time_ns[train.max()] + HORIZON_NS < found.time_ns[test.min()]
    assert {"trade_flow_1s", "cancel_flow", "event_kind"} <= set(found.columns)
    rows = attick.features(None, attick.load(path).recipe, ticks=TICKS).rows
    np.testing.assert_allclose(rows[train, :-3].mean(0), 0, atol=1e-4)
    assert len(rows) == len(found)
    assert_close(example["chances"], float64_answer(example["served"], rows))
    assert capsys.readouterr().out.count("Diebold-Mariano") == 2


def test_a_table_of_books_has_no_trades_and_the_baselines_get_the_same_rows(path, monkeypatch, capsys):
    books = attick.book(None, levels=1, ticks=TICKS).to_pandas()
    books.filter(regex="time_ns|_1$").to_csv(path.with_name("books.csv"), index=False)
    monkeypatch.setattr(sys, "argv", [*SHORT, str(path.with_name("books.csv")), f"--out={path}"])
    runpy.run_path(str(Path(__file__).parents[3] / "bench/baselines.py"), run_name="__main__")
    names = attick.load(path).input_names
    assert "mid_return_1s" in names and not any(name.startswith(("trade", "add", "event")) for name in names)
    table = capsys.readouterr().out.splitlines()[-4:]
    assert [line[:5] for line in table[1:]] == ["the e", "ridge", "boost"] and "NaN" not in "".join(table)
