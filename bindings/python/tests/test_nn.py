"""The blocks of attick.nn, against attention written out in full and against the engine."""

import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import attick
from attick.nn import BandedAttention, Block, CausalConv, Transformer, banded_attention, rotate_by_time
from parity import assert_close, float64_answer

EPOCH_NS = 1_799_055_000_123_456_789
NIGHT_NS = 63_000 * 10**9


def uneven_times(ticks, start):
    """A third of the ticks share a timestamp with the one before, and a night passes half way."""
    random = np.random.default_rng(0)
    gaps = (10 ** random.uniform(0, 10, ticks)).astype(np.int64) * (random.random(ticks) > 1 / 3)
    gaps[ticks // 2] = NIGHT_NS
    return start + gaps.cumsum()


def timed_rows(times):
    values = np.random.default_rng(1).standard_normal((len(times), 4), np.float32)
    return np.hstack([values, attick.time_columns(times)])


def sharp(build):
    torch.manual_seed(0)
    module = build()
    for name, parameter in module.named_parameters():
        parameter.data = parameter.data * (4 if "project" in name else 1) + 0.1 * torch.randn_like(parameter)
    return module


def time_aware():
    return sharp(lambda: Transformer(7, 2, width=20, heads=2, band=9, time_aware=True, periods_ns=(50, 1e12)))


@pytest.mark.parametrize(("ticks", "band"), [(1, 1), (5, 9), (40, 1), (40, 7), (60, 20), (61, 20)])
def test_chunks_give_the_values_and_gradients_of_a_full_mask(ticks, band):
    torch.manual_seed(0)
    shapes = (2, 4, ticks, 5), (2, 2, ticks, 5), (2, 2, ticks, 3), (4, band)
    query, key, value, bias = leaves = [torch.randn(shape).double().requires_grad_() for shape in shapes]
    age = torch.arange(ticks)[:, None] - torch.arange(ticks)
    scores = query @ key.repeat_interleave(2, 1).mT / math.sqrt(5) + bias[:, age % band]
    want = scores.masked_fill((age < 0) | (age >= band), -math.inf).softmax(-1) @ value.repeat_interleave(
        2, 1
    )
    got = banded_attention(query, key, value, band, bias)
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), leaves) for y in (got, want)))


def test_training_arithmetic_is_linear_in_length():
    def operations(ticks):
        x = torch.ones(1, 2, ticks, 8, requires_grad=True)
        with FlopCounterMode(display=False) as counter:
            banded_attention(x, x, x, 32, torch.zeros(2, 32, requires_grad=True)).sum().backward()
        return counter.get_total_flops()

    assert operations(1024) == 8 * operations(128) > 0


@pytest.mark.parametrize("start", [0, -EPOCH_NS, EPOCH_NS])
def test_turned_products_follow_the_elapsed_time(start):
    times, period = uneven_times(30, start), 3 * 10**9
    along_x = torch.tensor([1.0, 0.0]).double().expand(1, 30, 2)
    turned = rotate_by_time(along_x, torch.from_numpy(attick.time_columns(times)), [period])[0]
    want = [[math.cos(math.tau * (Fraction(int(a - b), period) % 1)) for b in times] for a in times]
    # A step is within 2^-65 of a circle of its period's, which over a night is 1.1e-5 radians.
    np.testing.assert_allclose(turned @ turned.T, want, rtol=0, atol=1.1e-5)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_time_aware_attention_equals_pytorch_on_any_date(path, device):
    module, times = time_aware(), uneven_times(120, 0)
    attick.export(module, torch.zeros(1, 8, 7), path, mode="stream")
    model, want = attick.load(path), float64_answer(module, timed_rows(times))
    assert model.warm_up == module.warm_up
    for start in [0, 34_200 * 10**9, EPOCH_NS, -EPOCH_NS]:
        rows, stream = timed_rows(times + start), model.stream(device)
        assert_close(float64_answer(module, rows), want)
        assert_close(np.vstack([*map(stream.step, rows[:50]), stream.run(rows[50:])]), want)
    assert np.abs(model.stream(device).run(timed_rows(2 * times)) - want).max() > 0.1


def test_the_recipe_gives_the_same_time_columns_and_must_put_them_where_the_model_reads(path):
    recipe = attick.Features(1, columns=["levels", "time"], half_life=20)
    found = attick.features(None, recipe, ticks=200)
    np.testing.assert_array_equal(found.rows[:, 4:], attick.time_columns(found.time_ns))
    misplaced = attick.Features(1, columns=["time", "levels"])
    with pytest.raises(attick.ExportError, match="time from column 4 on, which .* is ask_log_size_1"):
        attick.export(time_aware(), torch.zeros(1, 8, 7), path, mode="stream", features=misplaced)
    attick.export(time_aware(), torch.zeros(1, 8, 7), path, mode="stream", features=recipe)
    with pytest.raises(ValueError, match="column 6: expected .* a piece of time"):
        attick.load(path).stream().step([0] * 6 + [EPOCH_NS])


def test_time_columns_take_only_exact_times():
    second = attick.time_columns(np.datetime64(1, "s"))
    assert second.tolist() == attick.time_columns(10**9).tolist() == [0, *divmod(10**9, 2**24)]
    with pytest.raises(TypeError, match="float64"):
        attick.time_columns([1.8e18])
    with pytest.raises(ValueError, match="NaT"):
        attick.time_columns(np.datetime64("NaT"))


class Turning(nn.Module):
    def __init__(self, attend):
        super().__init__()
        self.attend = attend

    def forward(self, x):
        return self.attend(x[:, None, :, :4], x[..., 4:])[:, 0]


@pytest.mark.parametrize(
    ("attend", "problem"),
    [
        (lambda x, t: rotate_by_time(x, t, [99]), "depend on the date"),
        (lambda x, t: banded_attention(rotate_by_time(x, t, [99]), x, x, 4), "depend on the date"),
        (lambda x, t: banded_attention(*[rotate_by_time(x, t, [99])] * 3, 4), "depend on the date"),
        (lambda x, t: banded_attention(*[rotate_by_time(x, t / 2, [99])] * 2, x, 4), "before any scaling"),
    ],
)
def test_a_time_that_is_not_relative_or_not_exact_is_refused(path, attend, problem):
    with pytest.raises(attick.ExportError, match=f"test_nn.py:.*`rotate_by_time` .*{problem}"):
        attick.export(Turning(attend), torch.zeros(1, 8, 7), path, mode="stream")


def test_window_mode_refuses_time_aware_attention(path):
    with pytest.raises(attick.ExportError, match="time-aware attention cannot be used in window mode"):
        attick.export(time_aware(), torch.zeros(1, 8, 7), path, mode="window")


def test_the_other_blocks_stream(path):
    def build():
        mixers = CausalConv(15, 15, 3, dilation=2, groups=3), BandedAttention(15, 3, 21, key_heads=1)
        return nn.Sequential(nn.Linear(4, 15), *(Block(mixer, 15, dropout=0.5) for mixer in mixers))

    module, rows = sharp(build), timed_rows(uneven_times(90, 0))[:, :4]
    assert attick.export(module, torch.zeros(1, 8, 4), path, mode="stream").warm_up == 25
    assert_close(attick.load(path).stream().run(rows), float64_answer(module, rows))


def test_pytorch_is_imported_only_with_the_blocks():
    code = "import attick, sys; assert 'torch' not in sys.modules; attick.nn.Transformer(4, 1)"
    subprocess.run([sys.executable, "-c", code], check=True)
