"""Models, recipes and streams go to other processes."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import attick
from attick.nn import Transformer

ROWS = np.random.default_rng(0).standard_normal((40, 4), np.float32)


class Scaled(torch.nn.Module):
    def forward(self, window, scale):
        return window.mean(1) * scale


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("pickle") / "model.safetensors"
    module = Transformer(4, 2, width=8, heads=2, layers=1, band=8)
    attick.export(module, torch.zeros(1, 16, 4), path, mode="stream", metadata={"seed": 3})
    loaded = attick.load(path)
    path.unlink()
    return loaded


def again(value):
    return pickle.loads(pickle.dumps(value))


def test_a_model_needs_no_file_and_keeps_its_version(model):
    assert (again(model).version, again(again(model)).metadata) == (model.version, {"seed": 3})
    demo = attick.load(Path(__file__).parents[3] / "engine/demo.safetensors")
    assert again(demo).version == demo.version


def test_a_recipe_is_the_same():
    recipe = attick.Features(2, columns=["levels", "spread"], half_life=50, every=2)
    assert again(recipe) == recipe and again(recipe).to_json() == recipe.to_json()


@pytest.mark.parametrize("settings", [{}, {"half": True}, {"int8": True}])
def test_a_stream_goes_on_where_it_was(model, settings):
    stream = model.stream(**settings)
    stream.run(ROWS[:20])
    others = [again(stream), copy.deepcopy(stream)]
    want = stream.run(ROWS[20:23])
    for other in others:
        assert other.position == 20
        np.testing.assert_array_equal(other.run(ROWS[20:23]), want)
        np.testing.assert_array_equal(other.attention(), stream.attention())


def test_a_window_keeps_its_static_inputs_in_another_process(path):
    attick.export(Scaled(), (torch.ones(1, 5, 4), torch.ones(1, 1)), path, mode="window")
    stream = attick.load(path).stream(static=[3])
    stream.run(ROWS[:3])
    script = "import pickle, sys; s, rows = pickle.load(sys.stdin.buffer); print(s.run(rows)[-1, 0])"
    given = pickle.dumps((stream, ROWS[3:5]))
    printed = subprocess.run([sys.executable, "-c", script], input=given, capture_output=True, check=True)
    assert float(printed.stdout) == pytest.approx(3 * ROWS[:5, 0].mean(), rel=1e-5)


def test_the_reference_has_no_state_to_pickle(model):
    with pytest.raises(ValueError, match="use the cpu or cuda device"):
        pickle.dumps(model.stream("reference"))
