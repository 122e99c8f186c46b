"""Attention weights from the reference, against those that PyTorch's own layers return."""

import copy
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from torch import nn

import attick

WIDTH, HEADS, BANDS, WINDOW = 8, 2, (5, 9), 12
ROWS = np.random.default_rng(0).standard_normal((40, WIDTH), np.float32)


class Layers(nn.Module):
    def __init__(self, first=None, returns_weights=False):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.returns_weights = first, returns_weights
        self.layers = nn.ModuleList(nn.MultiheadAttention(WIDTH, HEADS, batch_first=True) for _ in BANDS)
        for layer in self.layers:
            layer.in_proj_weight.data *= 2

    def attend(self, x):
        x = self.first(x)[0] if self.first else x
        age, found = torch.arange(x.shape[1])[:, None] - torch.arange(x.shape[1]), []
        for layer, band in zip(self.layers, BANDS, strict=True):
            change, weights = layer(x, x, x, attn_mask=(age < 0) | (age >= band), average_attn_weights=False)
            x = x + change
            found.append(weights[0])
        return x, found

    def forward(self, x, static=0):
        x, weights = self.attend(x + static)
        return (x, weights[0]) if self.returns_weights else x

    def weights(self, rows):
        found = copy.deepcopy(self).double().attend(torch.from_numpy(rows).double()[None])[1]
        return [weights.detach().numpy() for weights in found]


def exported(module, path, mode, *statics, **options):
    attick.export(module, (torch.zeros(1, WINDOW, WIDTH), *statics), path, mode=mode, **options)
    return attick.load(path)


def assert_weights(got, want):
    assert [layer.shape for layer in got] == [layer.shape for layer in want]
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)
        np.testing.assert_allclose(ours.sum(-1), 1, rtol=0, atol=1e-14)
        assert ((ours == 0) == (theirs == 0)).all()


def last_rows(weights, tick):
    return [layer[:, tick, : tick + 1][:, -band:] for layer, band in zip(weights, BANDS, strict=True)]


def test_a_stream_gives_pytorchs_weights_at_every_tick(path):
    model, want = exported(Layers(), path, "stream"), Layers().weights(ROWS)
    assert_weights(model.attention(ROWS), want)
    for layer, band in zip(model.attention(ROWS), BANDS, strict=True):
        assert not np.triu(layer, 1).any() and not np.tril(layer, -band).any()
    stream = model.stream()
    stream.run(ROWS[::-1])
    stream.reset()
    with pytest.raises(ValueError, match="1 tick.* found 0"):
        stream.attention()
    for tick, row in enumerate(ROWS):
        [stream.step, stream.skip, lambda row: stream.run([row])][tick % 3](row)
        with pytest.raises(ValueError, match="finite"):
            stream.step(row * np.nan)
        assert_weights(stream.attention(), last_rows(want, tick))


@pytest.mark.parametrize("returns_weights", [False, True])
def test_a_window_gives_pytorchs_weights(path, returns_weights):
    model = exported(Layers(returns_weights=returns_weights), path, "window", torch.zeros(1, 1))
    stream, want = model.stream(static=[0.5]), Layers().weights(ROWS[-WINDOW:].astype(float) + 0.5)
    stream.run(ROWS[:7])
    with pytest.raises(ValueError, match="12 tick.* found 7"):
        stream.attention()
    stream.run(ROWS[7:])
    assert_weights(stream.attention(), want)
    assert_weights(model.attention(ROWS, static=[0.5]), want)


def test_after_a_recurrent_layer_only_the_reference_keeps_enough_rows(path):
    module = Layers(nn.GRU(WIDTH, WIDTH, batch_first=True))
    model = exported(module, path, "stream", warm_up=20)
    with pytest.raises(ValueError, match='device="reference"'):
        model.stream().attention()
    stream = model.stream("reference")
    stream.run(ROWS)
    assert_weights(stream.attention(), last_rows(module.weights(ROWS), len(ROWS) - 1))


def test_a_model_without_attention_has_no_layers_and_a_huge_request_is_refused(path):
    assert exported(nn.Sequential(nn.Softmax(-1)), path, "stream").attention(ROWS) == []
    with pytest.raises(ValueError, match="ask for fewer ticks"):
        exported(Layers(), path, "stream").attention(np.zeros((10_000, WIDTH)))


def test_entropy_is_in_nats():
    assert attick.entropy([[0, 1, 0], [0.5, 0, 0.5]]).tolist() == pytest.approx([0, np.log(2)])


@pytest.mark.parametrize("mode", ["stream", "window"])
def test_inspect_draws_the_weights_that_are_not_zero(path, mode):
    recipe, picture = attick.Features(2), path.with_suffix(".svg")
    model = exported(Layers(), path, mode, features=recipe)
    want = model.attention(attick.features(None, recipe, ticks=200).rows[:30])[1][0]

    def inspect(*arguments):
        command = ["attick", "inspect", path, *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    printed = inspect("--heatmap", picture, "--ticks=30", "--layer=1", "--head=0").stdout.split()
    entropy = attick.entropy(want)
    assert printed[-4:] == ["1", "0", f"{entropy[-1]:.3f}", f"{entropy.mean():.3f}"]
    drawn = np.zeros(want.shape, bool)
    for shade in ElementTree.parse(picture).iterfind(".//{*}path"):
        for key, query, run in np.int64(re.findall(r"M(\d+) (\d+)h(\d+)", shade.get("d"))):
            drawn[query, key : key + run] = True
    assert (drawn == (want > 0)).all()
    assert "--layer: expected 0 to 1, found 2" in inspect("--heatmap", picture, "--layer=2").stderr
    assert "--heatmap" in inspect("--ticks=30").stderr
    assert f"mode      {mode}" in inspect().stdout
