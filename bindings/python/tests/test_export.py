"""The arguments of `export`, what it will replace, its messages, and long work."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import attick
import attick.nn
from attick._torch import progress
from attick._torch.rules import RULES
from family import plain
from parity import assert_close
from untouched import assert_exports_equal, export, file_answers, module_answers

ZEROS = torch.zeros(8, 2)
FRAME = pd.DataFrame({"spread": [1.0, 2, 4], "imbalance": [0.5, -0.5, 0]})


def test_names_and_metadata_are_stored(path):
    metadata = {"trained": "2026-05-01", "loss": np.float32(0.5), "folds": [1, 2]}
    export(nn.Linear(2, 1), ZEROS, path, input_names=["a", "b"], metadata=metadata)
    model = attick.load(path)
    assert (model.input_names, model.metadata) == (["a", "b"], metadata)


def test_a_dataframe_gives_its_names_as_example_or_check(path):
    module = nn.Linear(2, 1)
    assert attick.export(module, FRAME, path, mode="window").warm_up == 3
    assert attick.load(path).input_names == ["spread", "imbalance"]
    export(module, ZEROS, path, check=FRAME[["imbalance", "spread"]])
    assert attick.load(path).input_names == ["imbalance", "spread"]


def test_check_rows_are_matched_by_name(path):
    module = plain(lambda x: x[..., :1].log())  # Finite on every spread, and on one imbalance.
    report = attick.export(module, FRAME, path, mode="stream", check=FRAME[["imbalance", "spread"]])
    assert {each.name: each.answers for each in report.checks}["the check rows"] == 3
    with pytest.raises(ValueError, match="imbalance"):
        attick.export(module, FRAME, path, mode="stream", check=FRAME.rename(columns={"imbalance": "other"}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_names": ["a"]}, "expected 2 input names, found 1"),
        ({"input_names": ["a", "a"]}, "distinct input names"),
        ({"metadata": {"model": object()}}, "metadata that JSON can hold.*found object"),
        ({"metadata": {"loss": np.nan}}, "metadata that JSON can hold"),
        ({"check": "day.csv"}, "expected features="),
        ({"check": np.zeros((5, 3))}, r"expected check= of shape \[ticks, 2\]"),
        ({"check": np.zeros((0, 2))}, "found none in the check rows"),
        ({"check": [[1, np.nan]]}, "found nan at tick 0, column 1"),
    ],
)
def test_bad_arguments(options, message, path):
    with pytest.raises(ValueError, match=message):
        export(nn.Linear(2, 1), ZEROS, path, **options)
    assert not path.exists()


def write_safetensors(path):
    header = json.dumps({"weight": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(8))


@pytest.mark.parametrize("write", [write_safetensors, lambda path: torch.save({"weight": ZEROS}, path)])
def test_a_checkpoint_is_refused_before_the_module_runs(write, path):
    write(path)
    checkpoint, calls = path.read_bytes(), []
    module = plain(lambda x: calls.append(x.shape) or x * 2)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        export(module, ZEROS, path)
    assert (path.read_bytes(), calls) == (checkpoint, [])
    export(module, ZEROS, path, overwrite=True)
    assert export(nn.Linear(2, 1), ZEROS, path).version == attick.load(path).version


def test_the_feed_to_check_on_is_never_replaced(path):
    path.write_text("a feed")
    with pytest.raises(ValueError, match="is the feed to check on"):
        export(
            nn.Linear(4, 1), torch.zeros(8, 4), path, features=attick.Features(1), check=path, overwrite=True
        )
    assert path.read_text() == "a feed"


@pytest.mark.parametrize("mode", ["stream", "window"])
def test_an_example_with_a_channel_suggests_its_time_axis(mode, path):
    module, example = nn.Conv2d(1, 1, (1, 40)), torch.zeros(1, 1, 100, 40)
    with pytest.raises(attick.ExportError, match="pass time_axis=2"):
        attick.export(module, example, path, mode=mode)
    assert attick.export(module, example, path, mode=mode, time_axis=2).inputs == 40


def test_a_module_that_insists_on_its_dtype_is_not_blamed(path):
    def forward(x):
        assert x.dtype == torch.get_default_dtype() == torch.float32
        return x.tanh()

    assert_exports_equal(plain(forward), torch.randn(20, 2), path)


def test_a_module_that_only_the_tracer_fails_on_is_not_blamed(path):
    module = plain(lambda x: x * (x._version + 1))  # Tensors have no version under inference mode.
    with pytest.raises(
        attick.ExportError, match=r"the module runs, but attick's tracer .* at .*test_export.py:\d+"
    ):
        export(module, ZEROS, path)


def test_a_failing_module_is_quoted_on_its_example(path):
    with pytest.raises(
        attick.ExportError, match=r"fails on an input of shape \[1, 8, 2\].*cannot be multiplied"
    ):
        export(nn.Linear(3, 1), ZEROS, path)


def test_a_lazy_module_is_told_to_run_once(path):
    with pytest.raises(attick.ExportError, match="Call it once"):
        export(nn.LazyLinear(1), ZEROS, path)


def test_a_fault_in_a_rule_does_not_leak(path, monkeypatch):
    monkeypatch.setitem(RULES, "tanh", lambda out, x: {}["missing"])
    with pytest.raises(
        attick.ExportError, match=r"test_export.py:\d+: `tanh` is supported, but not in this form"
    ):
        export(plain(lambda x: x.tanh()), ZEROS, path)


def test_a_band_of_5000(path):
    torch.manual_seed(0)
    module, rows = attick.nn.BandedAttention(2, 1, 5000).eval(), torch.randn(5100, 2)
    assert export(module, ZEROS, path).warm_up == 5000
    assert_close(file_answers(path, rows), module_answers(module, rows))


@pytest.mark.parametrize("ticks", [100, 700])
def test_a_long_band_equals_its_mask(ticks):
    query, key, value, bias = *torch.randn(3, 2, 2, ticks, 4), torch.randn(2, 300)
    age = torch.arange(ticks)[:, None] - torch.arange(ticks)
    mask = bias[:, age.clamp(0, 299)].masked_fill((age < 0) | (age >= 300), -torch.inf)
    want = nn.functional.scaled_dot_product_attention(query, key, value, mask)
    torch.testing.assert_close(attick.nn.banded_attention(query, key, value, 300, bias), want)


def test_long_work_shows_progress(path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    export(nn.Linear(2, 1), ZEROS, path)
    lines = capsys.readouterr().err
    assert "attick.export: tracing 263 ticks" in lines and "checking on rows with ties" in lines


def test_ctrl_c_stops_native_work():
    script = """
import os, signal, threading, numpy, torch, attick.nn
from attick._torch.search import Search
from attick._torch.subject import Subject

module = attick.nn.BandedAttention(64, 1, 100_000)
draft = Search(Subject(module, torch.zeros(1, 8, 64), None, None)).trace(20).imported.draft()
rows = numpy.ones(64 * 200_000, numpy.float32)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
draft.answers(rows, "reference")
"""
    # Left alone, the call would take hours.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ended = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120, env=environment
    )
    assert f"line {len(script.splitlines())}," in ended.stderr and ended.stderr.endswith(
        "KeyboardInterrupt\n"
    )


def test_ctrl_c_inside_the_module_writes_nothing(path):
    def forward(x):
        if x.is_inference():
            raise KeyboardInterrupt
        return x

    with pytest.raises(KeyboardInterrupt):
        export(plain(forward), ZEROS, path)
    assert not list(path.parent.iterdir())
    assert torch.get_default_dtype() == torch.float32 and torch.backends.mha.get_fastpath_enabled()
