"""The stream family, in its common spellings. `python family.py FOLDER` writes its model files."""

import math
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import attick
from weights import sharpened

INPUTS, WIDTH = 7, 12


class Net(nn.Module):
    """A module made of a function and the parts that it uses."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def ages(ticks):
    return torch.arange(ticks)[:, None] - torch.arange(ticks)


def band(ticks, window):
    return (ages(ticks) >= 0) & (ages(ticks) < window)


def angles(ticks, width, start=0):
    rates = 1.0 / 10000 ** (torch.arange(0, width, 2).float() / width)
    return torch.outer(torch.arange(start, start + ticks, dtype=torch.float32), rates)


def rope_halves(x, start=0):
    angle = angles(*x.shape[-2:], start).repeat(1, 2)
    low, high = x.chunk(2, -1)
    return x * angle.cos() + torch.cat([-high, low], -1) * angle.sin()


def rope_pairs(x):
    angle, even, odd = angles(*x.shape[-2:]), x[..., 0::2], x[..., 1::2]
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2)


def rope_assigned(x):
    angle, y = angles(*x.shape[-2:]), torch.empty_like(x)
    y[..., 0::2] = x[..., 0::2] * angle.cos() - x[..., 1::2] * angle.sin()
    y[..., 1::2] = x[..., 0::2] * angle.sin() + x[..., 1::2] * angle.cos()
    return y


def rope_complex(x):
    angle = angles(*x.shape[-2:])
    pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2).contiguous())
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angle), angle)).flatten(-2).type_as(x)


def rope_part(x):
    return torch.cat([rope_halves(x[..., :4]), x[..., 4:]], -1)


def fused(m, q, k, v):
    return F.scaled_dot_product_attention(q, k, v, band(q.shape[2], m.window), enable_gqa=True)


def by_hand(m, q, k, v):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])
    return scores.masked_fill(band(q.shape[2], m.window) == 0, -1e9).softmax(-1) @ v


def by_einsum(m, q, k, v):
    scores = torch.einsum("bhgqd,bhkd->bhgqk", q.unflatten(1, (k.shape[1], -1)) * 0.4, k)
    scores.masked_fill_(~band(q.shape[2], m.window), -math.inf)
    weights = F.softmax(scores, -1, dtype=torch.float32).to(v.dtype)
    return torch.einsum("...gqk,...kd->...gqd", weights, v).flatten(1, 2)


def alibi(m, q, k, v, distance=ages):
    slopes = 2.0 ** -torch.arange(1, q.shape[1] + 1)[:, None, None]
    bias = torch.where(band(q.shape[2], m.window), -slopes * distance(q.shape[2]), -math.inf)
    return F.scaled_dot_product_attention(q, k, v, bias)


def learned_bias(m, q, k, v):
    age = ages(q.shape[2])
    scores = q @ k.mT * m.temperature + m.by_age(age.clamp(0, m.window - 1)).permute(2, 0, 1)
    return torch.where(band(q.shape[2], m.window) & (age % 3 != 1), scores, -math.inf).softmax(-1) @ v


def stored_tables(m, q, k, v):
    ticks = q.shape[2]
    q, k = (x * m.cos[:ticks] + torch.cat([-x[..., 3:], x[..., :3]], -1) * m.sin[:ticks] for x in (q, k))
    return (q @ k.mT + m.mask[:ticks, :ticks]).softmax(-1) @ v


def attention(attend=fused, rope=lambda x: x, heads=4, key_heads=4, size=6, window=9):
    def forward(m, x):
        q, k, v = (layer(x).unflatten(-1, (-1, size)).transpose(1, 2) for layer in m.qkv)
        return x + m.out(attend(m, rope(q), rope(k), v).transpose(1, 2).flatten(2))

    angle = angles(100, size - size % 2).repeat(1, 2)
    return Net(
        forward,
        qkv=nn.ModuleList(nn.Linear(WIDTH, count * size) for count in (heads, key_heads, key_heads)),
        out=nn.Linear(heads * size, WIDTH),
        window=window,
        by_age=nn.Embedding(window, heads),
        temperature=nn.Parameter(torch.ones(heads, 1, 1)),
        cos=angle.cos(),
        sin=angle.sin(),
        mask=band(100, window).float().log(),
    )


def encoder(causal=False, **options):
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 20, batch_first=True, **options)
    layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    return Net(lambda m, x: m.layers(x, ~band(x.shape[1], 11), is_causal=causal), layers=layers)


def multihead(need_weights):
    def forward(m, x):
        x = x.transpose(0, 1)
        return m.attend(x, x, x, attn_mask=~band(len(x), 8), need_weights=need_weights)[0].transpose(0, 1)

    return Net(forward, attend=nn.MultiheadAttention(WIDTH, 4, dropout=0.2))


def gained(function):
    return Net(lambda m, x: function(x, m.gain), gain=nn.Parameter(torch.ones(WIDTH)))


def plain(function):
    return Net(lambda m, x: function(x))


def along_time(*layers):
    return nn.Sequential(plain(lambda x: x.mT), *layers, plain(lambda x: x.mT))


def recurrent(kind, **options):
    return Net(lambda m, x: m.cell(x)[0], cell=kind(WIDTH, WIDTH, 2, batch_first=True, **options))


def layer_norm(x, gain):
    return gain * (x - x.mean(-1, keepdim=True)) / torch.sqrt(x.var(-1, unbiased=False, keepdim=True) + 1e-5)


def mean_so_far(x):
    weights = band(x.shape[1], 10).to(x.dtype)
    return (weights / weights.sum(1, keepdim=True)) @ x


def in_place(x):
    x = x.clone()
    early = x[..., :4]
    x[..., 2:6] *= 3
    x[..., 0] = 1
    return x.relu_() + early.repeat(1, 1, 3)


def categorical(m, x):
    y = m.linear(x[..., 1:]) + m.table(x[..., 0].long())
    return {"direction": m.direction(y).softmax(-1), "size": m.size(y).squeeze(-1)}


BODIES = {
    "fused": attention,
    "head-5": lambda: attention(by_hand, size=5),
    "grouped-by-hand": lambda: attention(by_hand, rope_pairs, key_heads=2),
    "grouped-fused": lambda: attention(fused, rope_halves, key_heads=1),
    "grouped-einsum": lambda: attention(by_einsum, rope_complex, key_heads=2),
    "rope-assigned": lambda: attention(rope=rope_assigned),
    "rope-part-of-15": lambda: attention(rope=rope_part, size=15),
    "rope-from-1": lambda: attention(rope=lambda x: rope_halves(x, 1)),
    "alibi": lambda: attention(alibi),
    "alibi-by-key": lambda: attention(lambda *args: alibi(*args, lambda ticks: -torch.arange(ticks))),
    "learned-bias": lambda: attention(learned_bias),
    "stored-tables": lambda: attention(stored_tables),
    "windows-differ": lambda: nn.Sequential(attention(window=1), attention(by_hand, window=300)),
    "encoder": encoder,
    "encoder-pre-norm": lambda: encoder(norm_first=True, activation="gelu"),
    "multihead": lambda: multihead(False),
    "multihead-weights": lambda: multihead(True),
    "activations": lambda: nn.Sequential(
        nn.GELU("tanh"), nn.RMSNorm(WIDTH), nn.SiLU(), nn.Dropout(), nn.Linear(WIDTH, 2 * WIDTH), nn.GLU()
    ),
    "layer-norm-by-hand": lambda: gained(layer_norm),
    "rms-norm-by-hand": lambda: gained(lambda x, g: x * torch.rsqrt(x.pow(2).mean(-1, True) + 1e-6) * g),
    "conv-padded": lambda: along_time(
        nn.ConstantPad1d((8, 0), 0), nn.Conv1d(WIDTH, WIDTH, 3, dilation=4, groups=3), nn.BatchNorm1d(WIDTH)
    ),
    "conv-trimmed": lambda: along_time(
        nn.utils.parametrizations.weight_norm(nn.Conv1d(WIDTH, WIDTH, 4, padding=6, dilation=2)),
        nn.LeakyReLU(),
        plain(lambda x: x[..., :-6].contiguous()),
    ),
    "lstm": lambda: recurrent(nn.LSTM),
    "gru": lambda: recurrent(nn.GRU),
    "mean-pooled": lambda: along_time(plain(lambda x: x - F.avg_pool1d(F.pad(x, (9, 0)), 10, 1))),
    "mean-unfolded": lambda: plain(lambda x: F.pad(x, (0, 0, 4, 0)).unfold(1, 5, 1).mean(-1)),
    "mean-so-far": lambda: plain(mean_so_far),
    "difference": lambda: plain(lambda x: torch.cat([torch.zeros_like(x[:, :1]), x[:, 1:] - x[:, :-1]], 1)),
    "thresholds": lambda: plain(lambda x: x * (~(x > 1) & (x > -1)).float() + x.cumsum(-1)),
    "conv-2d": lambda: Net(
        lambda m, x: m.conv(F.pad(x[:, None], (1, 1, 2, 0))).sum(1), conv=nn.Conv2d(1, 2, 3)
    ),
    "moving-maximum": lambda: along_time(nn.ConstantPad1d((2, 0), 0), nn.MaxPool1d(3, 1)),
    "accumulated": lambda: plain(lambda x: torch.ones_like(x).add_(x).mul_(x)),
    "in-place": lambda: plain(in_place),
    "branch-on-weight": lambda: gained(lambda x, gain: x.tanh() if gain[0] > 0 else x),
}
NAMES = [*BODIES, "categorical"]


def around(body):
    return sharpened(nn.Sequential(nn.Linear(INPUTS, WIDTH), body, nn.Linear(WIDTH, 3)))


def build(name):
    torch.manual_seed(0)
    if name in BODIES:
        return around(BODIES[name]())
    heads = {"direction": nn.Linear(WIDTH, 3), "size": nn.Linear(WIDTH, 1)}
    return sharpened(
        Net(categorical, linear=nn.Linear(INPUTS - 1, WIDTH), table=nn.Embedding(5, WIDTH), **heads)
    )


def export(module, path, **options):
    return attick.export(module, torch.zeros(1, 16, INPUTS), path, mode="stream", **options)


def write(name, path):
    return export(build(name), path, warm_up=50 if name in ("lstm", "gru") else None)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        print(write(name, folder / f"{name}.safetensors"))
