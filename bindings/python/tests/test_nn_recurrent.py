"""The recurrent blocks of attick.nn, against a loop over the ticks and against the engine."""

import numpy as np
import pytest
import torch
from torch import nn

import attick
from attick.nn import BandedAttention, Block, MinGRU, StateSpace, TimeAttention, linear_recurrence
from parity import assert_close, float64_answer, graph
from test_nn import EPOCH_NS, uneven_times
from untouched import assert_exports_equal

WIDTH = 8


@pytest.mark.parametrize("ticks", [0, 1, 2, 3, 7, 16, 45])
def test_the_scan_and_its_gradients_are_those_of_a_loop(ticks):
    torch.manual_seed(ticks)
    decay = (torch.rand(2, ticks, 3, dtype=torch.float64) * 1.4 - 0.2).clamp(min=0).requires_grad_()
    added = torch.randn(2, ticks, 3, dtype=torch.float64, requires_grad=True)
    rows = [torch.zeros(2, 3)]
    for tick in range(ticks):
        rows.append(decay[:, tick] * rows[-1] + added[:, tick])
    want = torch.stack(rows, 1)[:, 1:].double()
    got = linear_recurrence(decay, added)
    torch.testing.assert_close(got, want)
    if ticks > 1:
        gradients = (torch.autograd.grad(y.sin().sum(), (decay, added)) for y in (got, want))
        torch.testing.assert_close(*gradients)


class Mixed(nn.Module):
    """Both recurrent layers, with attention between them. The time, if any, is the last three columns."""

    def __init__(self, time_aware):
        super().__init__()
        attention = (TimeAttention if time_aware else BandedAttention)(WIDTH, 2, 6)
        mixers = (
            StateSpace(WIDTH, 4, time_aware=time_aware),
            attention,
            MinGRU(WIDTH, 2, time_aware=time_aware),
        )
        mixers[0].step.bias.data += 3  # Steps so large that the state is much of the answer.
        mixers[0].choose.weight.data *= 5
        self.blocks = nn.ModuleList(Block(mixer, WIDTH) for mixer in mixers)

    def forward(self, x):
        x, *time = x.split(WIDTH, -1)
        for block in self.blocks:
            x = block(x, *time)
        return x


def with_times(rows, times):
    return np.hstack([rows, attick.time_columns(times)]).astype(np.float32)


@pytest.mark.parametrize("time_aware", [False, True])
def test_the_blocks_mix_with_attention_and_export_as_they_are(time_aware, path):
    torch.manual_seed(0)
    module = Mixed(time_aware)
    rows = torch.randn(400, WIDTH).numpy()
    if time_aware:
        rows = with_times(rows, uneven_times(400, EPOCH_NS))
    attick.export(module, torch.from_numpy(rows[None, :50]), path, mode="stream", warm_up=100)
    assert sum(node["op"] == "state" for node in graph(path)) == 2
    for device in ("cpu", "reference"):
        assert_close(attick.load(path).stream(device).run(rows), float64_answer(module, rows))


def test_the_blocks_also_export_as_a_window(path):
    torch.manual_seed(0)
    assert_exports_equal(Mixed(False), torch.randn(30, WIDTH), path, window=9)


def test_a_state_fades_by_half_in_its_half_life():
    layer = MinGRU(1, time_aware=True, half_lives_ns=(1e9, 1e9))
    with torch.no_grad():
        # An input of 1 opens the gate and writes 1. An input of 0 shuts it.
        layer.project.weight.copy_(torch.tensor([[200.0], [1.0]]))
        layer.project.bias.copy_(torch.tensor([-100.0, 0.0]))
        layer.out = nn.Identity()
        time = torch.from_numpy(attick.time_columns(EPOCH_NS + np.array([0, 0, 10**9, 3 * 10**9])))
        got = layer(torch.tensor([[[1.0], [0.0], [0.0], [0.0]]]), time[None])
    torch.testing.assert_close(got.flatten(), torch.tensor([1, 1, 0.5, 0.125]))


@pytest.mark.parametrize("layer", [MinGRU, StateSpace])
def test_every_parameter_gets_a_finite_gradient(layer):
    torch.manual_seed(0)
    module = layer(WIDTH, time_aware=True)
    time = torch.from_numpy(attick.time_columns(uneven_times(60, EPOCH_NS)))
    module(torch.randn(2, 60, WIDTH), time.expand(2, -1, -1)).square().mean().backward()
    for name, parameter in module.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name


def test_a_time_is_neither_passed_over_nor_left_out():
    x = torch.zeros(1, 5, WIDTH)
    with pytest.raises(ValueError, match="made without time_aware"):
        MinGRU(WIDTH)(x, torch.zeros(1, 5, 3))
    with pytest.raises(ValueError, match="is time_aware, found none"):
        StateSpace(WIDTH, time_aware=True)(x)
