"""Recurrences as researchers write them. Each entry of CELLS gives a cell and its first state."""

import math
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import attick
from cells import Mamba

INPUTS = 40
WIDTH = 12
HEADS = 3
HEAD = 8


class Cell(nn.Module):
    """`step(self, x, state)`, with any parts by name."""

    def __init__(self, step, **parts):
        super().__init__()
        self.step = step
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x, state):
        return self.step(self, x, state)


def dense(outputs, inputs=INPUTS):
    return nn.Linear(inputs, outputs)


def parameter(*shape, centre=0.0, spread=1.0):
    return nn.Parameter(centre + spread * torch.randn(shape))


def exponential_mean():
    def step(m, x, mean):
        mean = 0.9 * mean + 0.1 * x
        return m.out(x - mean), mean

    return Cell(step, out=dense(3)), torch.randn(1, INPUTS)


def lstm_layers():
    def step(m, x, state):
        y, state = m.lstm(x[None], state)
        return y[0], state

    first = torch.randn(2, 1, WIDTH), torch.randn(2, 1, WIDTH)
    return Cell(step, lstm=nn.LSTM(INPUTS, WIDTH, 2)), first


def min_gru():
    def step(m, x, h):
        z = torch.sigmoid(m.gate(x))
        h = torch.lerp(h, m.candidate(x), z)
        return m.out(h), h

    return Cell(step, gate=dense(WIDTH), candidate=dense(WIDTH), out=dense(3, WIDTH)), torch.zeros(1, WIDTH)


def mamba():
    cell = Mamba(width=16, layers=2)
    for layer in cell.layers:
        layer.dt_proj.bias.data += 2  # Steps so large that the state is most of the answer.
        layer.x_proj.weight.data *= 4
    return cell, cell.first_state()


def mamba_in_place():
    """In the manner of the published step function: rolled, with einsum, and changing its state in place."""

    def step(m, x, state):
        recent, hidden = state["conv"], state["ssm"]
        recent.copy_(torch.roll(recent, -1, -1))
        recent[:, :, -1] = m.project(x)
        u = F.silu(m.conv(recent)[..., 0])
        dt, b, c = m.choose(u).split([WIDTH, 5, 5], -1)
        dt = F.softplus(dt)
        decay = torch.exp(torch.einsum("bd,dn->bdn", dt, -m.log_rates.exp()))
        hidden.copy_(hidden * decay + u[..., None] * torch.einsum("bd,bn->bdn", dt, b))
        return torch.einsum("bdn,bn->bd", hidden, c), {"ssm": hidden, "conv": recent}

    parts = {"project": dense(WIDTH), "conv": nn.Conv1d(WIDTH, WIDTH, 4, groups=WIDTH)}
    cell = Cell(step, choose=dense(WIDTH + 10, WIDTH), log_rates=parameter(WIDTH, 5, centre=-1), **parts)
    return cell, {"conv": torch.zeros(1, WIDTH, 4), "ssm": torch.zeros(1, WIDTH, 5)}


def mamba_2():
    def step(m, x, hidden):
        u, gate, b, c, dt = m.project(x).split([HEADS * HEAD, HEADS * HEAD, 16, 16, HEADS], -1)
        u = u.view(1, HEADS, HEAD)
        dt = F.softplus(dt)
        decay = torch.exp(-dt * m.log_rates.exp())
        hidden = hidden * decay[..., None, None] + torch.einsum("bh,bn,bhp->bhpn", dt, b, u)
        y = torch.einsum("bhpn,bn->bhp", hidden, c) + m.skip[:, None] * u
        return m.norm(y.flatten(1) * F.silu(gate)), hidden

    parts = {
        "log_rates": parameter(HEADS, centre=-2),
        "skip": parameter(HEADS),
        "norm": nn.RMSNorm(HEADS * HEAD),
    }
    return Cell(step, project=dense(2 * HEADS * HEAD + 32 + HEADS), **parts), torch.zeros(1, HEADS, HEAD, 16)


def complex_parameter(*shape):
    return nn.Parameter(torch.randn(shape, dtype=torch.complex64) / math.sqrt(shape[-1]))


def lru():
    def step(m, x, h):
        rate = torch.exp(-m.nu.exp() + 1j * m.theta.exp())
        h = rate * h + torch.sqrt(1 - rate.abs() ** 2) * (x.to(torch.complex64) @ m.b.T)
        return (h @ m.c.T).real, h

    parts = {"b": complex_parameter(WIDTH, INPUTS), "c": complex_parameter(3, WIDTH)}
    cell = Cell(step, nu=parameter(WIDTH, centre=-3), theta=parameter(WIDTH), **parts)
    return cell, torch.randn(1, WIDTH, dtype=torch.complex64)


def s4d():
    def step(m, x, h):
        u = m.project(x)
        a = torch.complex(-m.log_real.exp(), m.imaginary)
        decay = torch.exp(a * m.log_dt.exp()[:, None])
        h = decay * h + (decay - 1) / a * u[..., None]
        return 2 * torch.einsum("dn,bdn->bd", m.c, h).real + u, h

    parts = {"log_real": parameter(WIDTH, 6), "imaginary": parameter(WIDTH, 6, spread=5)}
    cell = Cell(
        step, project=dense(WIDTH), log_dt=parameter(WIDTH, centre=-2), c=complex_parameter(WIDTH, 6), **parts
    )
    return cell, torch.zeros(1, WIDTH, 6, dtype=torch.complex64)


def heads(m, x, count=3):
    return m.project(x).view(1, count, HEADS, HEAD).unbind(1)


def linear_attention():
    def step(m, x, state):
        q, k, v = heads(m, x)
        q, k = F.elu(q) + 1, F.elu(k) + 1
        total = state[0] + k[..., None] @ v[..., None, :]
        keys = state[1] + k
        return (q[..., None, :] @ total)[..., 0, :] / (q * keys).sum(-1, keepdim=True), (total, keys)

    first = torch.zeros(1, HEADS, HEAD, HEAD), torch.zeros(1, HEADS, HEAD)
    return Cell(step, project=dense(3 * HEADS * HEAD)), first


def retention():
    def step(m, x, state):
        q, k, v = heads(m, x)
        decay = 1 - 2.0 ** -(3 + torch.arange(HEADS))
        total = decay[:, None, None] * state + torch.einsum("bhk,bhv->bhkv", k / math.sqrt(HEAD), v)
        return m.norm(torch.einsum("bhk,bhkv->bhv", q, total).flatten(1)), total

    cell = Cell(step, project=dense(3 * HEADS * HEAD), norm=nn.GroupNorm(HEADS, HEADS * HEAD, eps=0.1))
    return cell, torch.zeros(1, HEADS, HEAD, HEAD)


def rwkv_4():
    def step(m, x, state):
        last, above, below, peak = state
        r, k, v = m.project(x * m.mix + last * (1 - m.mix)).chunk(3, -1)
        top = torch.maximum(peak, m.bonus + k)
        old, new = torch.exp(peak - top), torch.exp(m.bonus + k - top)
        y = torch.sigmoid(r) * (old * above + new * v) / (old * below + new)
        faded = peak - m.decay.exp()
        peak = torch.maximum(faded, k)
        old, new = torch.exp(faded - peak), torch.exp(k - peak)
        return y, [x, old * above + new * v, old * below + new, peak]

    parts = {"mix": parameter(INPUTS, centre=0.5, spread=0.2), "decay": parameter(WIDTH, centre=-2)}
    zeros = torch.zeros(1, WIDTH)
    first = [torch.zeros(1, INPUTS), zeros, zeros, torch.full((1, WIDTH), -1e38)]
    return Cell(step, project=dense(3 * WIDTH), bonus=parameter(WIDTH), **parts), first


def rwkv_7():
    def step(m, x, total):
        r, w, k, v, a = heads(m, x, 5)
        unit = F.normalize(k, dim=-1)
        removed = total @ (unit[..., None] @ (unit * a.sigmoid())[..., None, :])
        total = total * torch.exp(-0.6 * w.sigmoid())[..., None, :] - removed + v[..., None] @ k[..., None, :]
        return total @ r[..., None], total

    return Cell(step, project=dense(5 * HEADS * HEAD)), torch.zeros(1, HEADS, HEAD, HEAD)


def stabilised_gates(log_input, forget, peak):
    faded = F.logsigmoid(forget + 3) + peak
    peak = torch.maximum(faded, log_input)
    return torch.exp(log_input - peak), torch.exp(faded - peak), peak


def m_lstm():
    def step(m, x, state):
        memory, keys, peak = state
        q, k, v = heads(m, x)
        i, f, peak = stabilised_gates(*m.gates(x)[..., None].chunk(2, 1), peak)
        memory = f[..., None] * memory + i[..., None] * (v[..., None] * k[..., None, :])
        keys = f * keys + i * k
        size = torch.maximum((keys * q).sum(-1, keepdim=True).abs(), torch.exp(-peak))
        return (memory @ q[..., None])[..., 0] / size, (memory, keys, peak)

    first = torch.zeros(1, HEADS, HEAD, HEAD), torch.zeros(1, HEADS, HEAD), torch.zeros(1, HEADS, 1)
    return Cell(step, project=dense(3 * HEADS * HEAD), gates=dense(2 * HEADS)), first


def s_lstm():
    def step(m, x, state):
        h, memory, total, peak = state
        own = torch.einsum("bhi,hgio->bgho", h.view(1, HEADS, HEAD), m.recurrent).flatten(2)
        z, i, f, o = (m.project(x).view(1, 4, -1) + own).unbind(1)
        i, f, peak = stabilised_gates(i, f, peak)
        memory = f * memory + i * torch.tanh(z)
        total = f * total + i
        h = torch.sigmoid(o) * memory / total
        return h, (h, memory, total, peak)

    zeros = torch.zeros(1, HEADS * HEAD)
    cell = Cell(step, project=dense(4 * HEADS * HEAD), recurrent=parameter(HEADS, 4, HEAD, HEAD, spread=0.3))
    return cell, (zeros, zeros, zeros, torch.full_like(zeros, -math.inf))


def attention_over_kept_ticks():
    def step(m, x, kept):
        q, k, v = (side[:, :, None] for side in heads(m, x))
        kept = [torch.cat([old[:, :, 1:], new], 2) for old, new in zip(kept, (k, v), strict=True)]
        return F.scaled_dot_product_attention(3 * q, *kept), kept

    return Cell(step, project=dense(3 * HEADS * HEAD)), [torch.randn(1, HEADS, 5, HEAD) for _ in range(2)]


def latch():
    """Truth values, a count, and a state that is set to a constant."""

    def step(m, x, state):
        is_on, has_started, ticks = state
        is_on = (is_on | (x[:, :4] > 1)) & ~(x[:, 4:8] > 0.5)
        y = torch.where(is_on, x[:, 8:12], ticks) + has_started
        return y, (is_on, torch.ones(1), (ticks + 1) % 7)

    return Cell(step), (torch.zeros(1, 4, dtype=torch.bool), torch.zeros(1), torch.zeros(()))


CELLS = {
    "rnn cell": lambda: (nn.RNNCell(INPUTS, WIDTH), torch.randn(1, WIDTH)),
    "gru cell": lambda: (nn.GRUCell(INPUTS, WIDTH), torch.randn(1, WIDTH)),
    "lstm cell": lambda: (nn.LSTMCell(INPUTS, WIDTH), (torch.randn(1, WIDTH), torch.randn(1, WIDTH))),
} | {
    make.__name__.replace("_", " "): make
    for make in (
        *(exponential_mean, lstm_layers, min_gru, mamba, mamba_in_place, mamba_2, lru, s4d, linear_attention),
        *(retention, rwkv_4, rwkv_7, m_lstm, s_lstm, attention_over_kept_ticks, latch),
    )
}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in CELLS.items():
        torch.manual_seed(0)
        cell, first = make()
        path = folder / f"the cell {name}.safetensors"
        attick.export(cell, torch.zeros(1, 4, INPUTS), path, mode="stream", state=first, warm_up=20)
