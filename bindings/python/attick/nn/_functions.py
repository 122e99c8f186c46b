"""Banded attention and rotations, on `[..., heads, ticks, width]`.

The first two are registered with PyTorch as operations, so that the exporter sees each whole: it could follow
neither the chunks of one nor the 64-bit integers of the other. The export's check runs the code here.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import torch
import torch.nn.functional as F
from torch import Tensor

from .._features import TIME_BITS
from .._torch import ops
from .._torch.layers import attention
from .._torch.rules import rule

SHORTEST_CHUNK = 16
LONGEST_CHUNK = 256
"""Past this band the masks of all chunks together would outgrow the rest, so chunks take turns."""


def banded_attention(
    query: Tensor, key: Tensor, value: Tensor, band: int, bias: Tensor | None = None
) -> Tensor:
    """Scaled dot-product attention of each tick over itself and the `band - 1` before it.

    Time and memory grow as ticks x band. Keys and values may have fewer heads, each shared by neighbouring
    query heads. `bias` is `[heads, band]`, by age.
    """
    if band < 1:
        raise ValueError(f"expected a band of at least 1 tick, found {band}")
    shapes = [[*x.shape] for x in (query, key, value)]
    if min(map(len, shapes)) < 3 or key.shape[-2] != query.shape[-2] or query.shape[-3] % key.shape[-3]:
        raise ValueError(
            f"expected [..., heads, ticks, width], with key heads that divide the heads, found {shapes}"
        )
    if bias is not None and bias.shape != (query.shape[-3], band):
        raise ValueError(f"expected a bias of shape {[query.shape[-3], band]}, found {[*bias.shape]}")
    return torch.ops.attick.banded_attention(query, key, value, band, bias)


def rotate_by_time(x: Tensor, time: Tensor, periods_ns: Sequence[float]) -> Tensor:
    """Turns columns `2i` and `2i + 1` of each head by one circle every `periods_ns[i]`.

    Turn both the query and the key, and their product depends only on the time between them. `time` is
    `[..., ticks, 3]`: the recipe's "time" columns, or `attick.time_columns`, unscaled.
    """
    if x.ndim < 3 or time.shape[-2:] != (x.shape[-2], len(TIME_BITS)):
        raise ValueError(
            f"expected [..., heads, ticks, width] and a time of [..., ticks, 3], "
            f"found {[*x.shape]} and {[*time.shape]}"
        )
    require_time(time)
    if not 0 < 2 * len(periods_ns) <= x.shape[-1] or not all(2 < period <= 2**64 for period in periods_ns):
        raise ValueError(
            f"expected 1 to {x.shape[-1] // 2} periods from over 2 to 2^64 ns, found {periods_ns}"
        )
    steps = [round(2**64 / Fraction(float(period))) for period in periods_ns]
    return torch.ops.attick.rotate_by_time(x, time, steps)


def require_time(time: Tensor) -> None:
    if time.ndim < 2 or time.shape[-1] != len(TIME_BITS):
        raise ValueError(f"expected a time of [..., ticks, 3], found {[*time.shape]}")
    if time.dtype in (torch.float16, torch.bfloat16):
        raise TypeError(f"expected the time in float32, found {time.dtype}, which has lost its nanoseconds")


def rotate_by_position(x: Tensor) -> Tensor:
    """RoPE on neighbouring columns."""
    pairs = x.shape[-1] // 2
    rates = 1e4 ** -(torch.arange(pairs, dtype=torch.float64) / pairs)
    return _rotate(x, (torch.arange(x.shape[-2])[:, None] * rates % math.tau).float().to(x.device))


def _rotate(x: Tensor, angles: Tensor) -> Tensor:
    turned = 2 * angles.shape[-1]
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    first, second = x[..., 0:turned:2], x[..., 1:turned:2]
    pairs = torch.stack([first * cos - second * sin, first * sin + second * cos], -1).flatten(-2)
    return pairs if turned == x.shape[-1] else torch.cat([pairs, x[..., turned:]], -1)


def _rotate_by_time(x: Tensor, time: Tensor, steps: list[int]) -> Tensor:
    high, middle, low = time.long().unbind(-1)
    nanoseconds = ((high << TIME_BITS[1] | middle) << TIME_BITS[2]) | low
    # The product wraps at a whole circle, so the phase is exact however large the time is.
    phases = nanoseconds[..., None, :, None] * torch.tensor(steps, device=x.device)
    return _rotate(x, phases.to(torch.promote_types(x.dtype, torch.float32)) * (math.tau / 2**64))


def _band_mask(ages: Tensor, band: int, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    """`[heads or 1, *ages.shape]`, to add to the scores."""
    by_age = torch.zeros(1, band, dtype=dtype, device=ages.device) if bias is None else bias.to(dtype)
    return by_age[:, ages.clamp(0, band - 1)].masked_fill((ages < 0) | (ages >= band), -math.inf)


def _banded_attention(query: Tensor, key: Tensor, value: Tensor, band: int, bias: Tensor | None) -> Tensor:
    """Cuts the queries into chunks, each of which meets its own keys and the `band - 1` before them."""
    if band > LONGEST_CHUNK:
        return _chunk_by_chunk(query, key, value, band, bias)
    heads, ticks = query.shape[-3:-1]
    chunk = max(1, min(ticks, max(band, SHORTEST_CHUNK)))
    chunks = -(-ticks // chunk)
    before, after = band - 1 if chunks > 1 else 0, chunks * chunk - ticks

    def chunked(x: Tensor, before: int) -> Tensor:
        x = F.pad(x.repeat_interleave(heads // x.shape[-3], -3), (0, 0, before, after))
        x = x.unfold(-2, before + chunk, chunk).transpose(-1, -2)
        return x.reshape(-1, heads * chunks, *x.shape[-2:])

    seen = torch.arange(-before, chunk, device=query.device)
    mask = _band_mask(seen[before:, None] - seen, band, bias, query.dtype)
    is_padding = torch.arange(chunks, device=query.device)[:, None, None] * chunk + seen < 0
    mask = torch.where(is_padding, -math.inf, mask.expand(heads, -1, -1)[:, None]).flatten(0, 1)
    sides = chunked(query, 0), chunked(key, before), chunked(value, before)
    attended = F.scaled_dot_product_attention(*sides, mask[None])
    return attended.reshape(*query.shape[:-2], -1, value.shape[-1])[..., :ticks, :].contiguous()


def _chunk_by_chunk(query: Tensor, key: Tensor, value: Tensor, band: int, bias: Tensor | None) -> Tensor:
    heads, ticks = query.shape[-3:-1]
    sides = [x.repeat_interleave(heads // x.shape[-3], -3) for x in (query, key, value)]
    queries, keys, values = (x.reshape(-1, *x.shape[-3:]) for x in sides)
    before = min(band, max(ticks, 1)) - 1
    seen = torch.arange(-before, LONGEST_CHUNK, device=query.device)
    mask = _band_mask(seen[before:, None] - seen, band, bias, query.dtype)
    chunks = []
    for start in range(0, max(ticks, 1), LONGEST_CHUNK):
        end = min(start + LONGEST_CHUNK, ticks)
        oldest = max(start - before, 0)
        own_mask = mask[None, :, : end - start, oldest - start + before : end - start + before]
        sides = [queries[:, :, start:end], keys[:, :, oldest:end], values[:, :, oldest:end]]
        chunks.append(F.scaled_dot_product_attention(sides[0], sides[1], sides[2], own_mask))
    return torch.cat(chunks, -2).reshape(*query.shape[:-1], value.shape[-1])


_library = torch.library.Library("attick", "DEF")
_library.define("banded_attention(Tensor query, Tensor key, Tensor value, int band, Tensor? bias) -> Tensor")
_library.define("rotate_by_time(Tensor x, Tensor time, int[] steps) -> Tensor")
_library.impl("banded_attention", _banded_attention, "CompositeImplicitAutograd")
_library.impl("rotate_by_time", _rotate_by_time, "CompositeImplicitAutograd")


@rule("banded_attention")
def _export_attention(
    out: Tensor,
    query: ops.Operand,
    key: ops.Operand,
    value: ops.Operand,
    band: int,
    bias: Tensor | ops.Node | None,
) -> ops.Node:
    if isinstance(bias, ops.Node):
        raise ops.Unsupported("takes a bias that depends on the input. Make it a parameter or a buffer")
    if not ops.is_window.get():
        return attention(out, query, key, value, bias, band=band, enable_gqa=True)
    at = torch.arange(out.shape[-2])
    mask = _band_mask(at[:, None] - at, band, bias, out.dtype)
    return attention(out, query, key, value, mask, enable_gqa=True)


@rule("rotate_by_time")
def _export_rotation(out: Tensor, x: ops.Operand, time: ops.Operand, steps: list[int]) -> ops.Node:
    (ticks, width), time = out.shape[-2:], ops.as_node(time)
    if math.prod(time.shape[:-2]) > 1:
        raise ops.Unsupported("takes several times a tick. Give all heads the same one")
    heads = ops.transpose(ops.reshape(x, (out.shape[:-2].numel(), ticks, width)), 0, 1)
    turned = ops.node(
        "time_rope", [heads, ops.reshape(time, time.shape[-2:])], heads.shape, steps=list(steps)
    )
    return ops.reshape(ops.transpose(turned, 0, 1), out.shape)
