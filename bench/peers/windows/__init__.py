"""The window models that the tests and the benchmarks share. Each maps the last T ticks to one answer."""

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import attick
from weights import sharpened

from .axial import AxialLob, GatedAxialAttention
from .hlob import Hlob
from .order_book import DeepLob, Tlob, TlobLayer, TransLob
from .transformers import Encoder, Financial, Portfolio, RecallLstm, TemporalFusion


@dataclass
class Window:
    module: nn.Module
    ticks: int
    inputs: int
    statics: int = 0
    time_axis: int = 1

    def arguments(self, rows: Tensor, static: Tensor) -> tuple[Tensor, ...]:
        """What the module takes for `[ticks, inputs]` rows."""
        x = rows[(None,) * self.time_axis]
        return (x, static[None]) if self.statics else (x,)

    def answers(self, rows: Tensor, static: Tensor) -> np.ndarray:
        """PyTorch's float64 answer to each whole window of `rows`."""
        module, starts = copy.deepcopy(self.module).double(), range(len(rows) - self.ticks + 1)
        windows = (self.arguments(rows[at : at + self.ticks].double(), static.double()) for at in starts)
        with torch.no_grad():
            return torch.stack([module(*arguments).flatten() for arguments in windows]).numpy()

    def without_branches(self, arguments: tuple[Tensor, ...]) -> torch.fx.GraphModule:
        """The module with its Python branches decided, since no compiler or CUDA graph takes them."""
        from torch.fx.experimental.proxy_tensor import make_fx  # Slow to import, and only peers need it.

        module = self.module.to(arguments[0].device)
        traced = make_fx(module, pre_dispatch=True, _error_on_data_dependent_ops=False)(*arguments)
        for node in traced.graph.find_nodes(op="call_function", target=torch.ops.aten.is_nonzero.default):
            traced.graph.erase_node(node)
        traced.graph.eliminate_dead_code()
        traced.recompile()
        return traced

    def export(self, path: str | os.PathLike[str], **options: Any) -> attick.ExportReport:
        example = self.arguments(torch.zeros(self.ticks, self.inputs), torch.zeros(self.statics))
        return attick.export(self.module, example, path, mode="window", time_axis=self.time_axis, **options)


def require_close(got: np.ndarray, want: np.ndarray) -> None:
    """Wide enough for every peer's own arithmetic. `export` has held attick to its tolerance."""
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-3 * np.sqrt(np.mean(want**2)), equal_nan=False)


def financial(small: bool, **variant: Any) -> Window:
    ticks, inputs, width = (12, 5, 12) if small else (100, 40, 64)
    return Window(Financial(ticks, inputs, width, 4, 2, **variant), ticks, inputs)


def volatility(small: bool, **variant: Any) -> Window:
    ticks, inputs, width, heads, blocks = (12, 5, 10, 2, 2) if small else (100, 20, 128, 8, 4)
    return Window(Financial(ticks, inputs, width, heads, blocks, last_row=True, **variant), ticks, inputs)


def portfolio(small: bool, **variant: Any) -> Window:
    ticks, assets, width, heads = (4, 3, 8, 2) if small else (20, 5, 128, 8)
    return Window(Portfolio(ticks, assets, width, heads, **variant), ticks, assets)


def fusion(small: bool, **variant: Any) -> Window:
    ticks, inputs, statics, width = (9, 3, 2, 8) if small else (100, 20, 10, 64)
    return Window(TemporalFusion(inputs, statics, width, **variant), ticks, inputs, statics)


def encoder(small: bool, ticks: int, inputs: int = 2, **variant: Any) -> Window:
    ticks, width = (ticks // 5, 8) if small else (ticks, 32)
    return Window(Encoder(ticks, inputs, width, **variant), ticks, inputs)


def recall_lstm(small: bool) -> Window:
    return Window(RecallLstm(6), 10, 2) if small else Window(RecallLstm(), 60, 2)


def deeplob(small: bool) -> Window:
    ticks, levels, channels = (26, 2, 3) if small else (100, 10, 32)
    return Window(DeepLob(levels, channels), ticks, 4 * levels, time_axis=2)


def hlob(small: bool) -> Window:
    if small:
        return Window(Hlob(8, (2, 3, 3), 3), 12, 8, time_axis=2)
    return Window(Hlob(), 100, 40, time_axis=2)


def axial_lob(small: bool) -> Window:
    ticks, inputs, channels, heads = (5, 4, 8, 2) if small else (40, 40, 32, 4)
    return Window(AxialLob(ticks, inputs, channels, heads), ticks, inputs, time_axis=2)


def translob(small: bool, flat: bool = False) -> Window:
    ticks, inputs = (36, 4) if small else (100, 40)
    return Window(TransLob(ticks, inputs, flat), ticks, inputs)


def tlob(small: bool, ticks: int, pairs: int, attention: bool) -> Window:
    ticks, inputs, width, pairs = (16, 6, 12, 2) if small else (ticks, 40, 40, pairs)
    return Window(Tlob(ticks, inputs, width, pairs, attention), ticks, inputs)


MODELS: dict[str, Callable[[bool], Window]] = {
    "financial": financial,
    "volatility": volatility,
    "portfolio": portfolio,
    "portfolio-vector": partial(portfolio, vector=True),
    "fusion": fusion,
    "realized-volatility": partial(encoder, ticks=22, inputs=1),
    **{f"recall-{ticks}": partial(encoder, ticks=ticks) for ticks in (20, 60, 120)},
    "recall-lstm": recall_lstm,
    "deeplob": deeplob,
    "hlob": hlob,
    "axial-lob": axial_lob,
    "translob": translob,
    "translob-flat": partial(translob, flat=True),
    "tlob": partial(tlob, ticks=128, pairs=4, attention=True),
    "mlplob": partial(tlob, ticks=384, pairs=3, attention=False),
    "financial-causal": partial(financial, mask="causal"),
    "volatility-causal": partial(volatility, mask="causal"),
    "portfolio-causal": partial(portfolio, mask="causal"),
    "fusion-causal": partial(fusion, mask="causal"),
    "recall-causal": partial(encoder, ticks=120, mask="causal"),
    "financial-padding": partial(financial, mask="padding"),
    "recall-padding": partial(encoder, ticks=60, mask="padding"),
    "volatility-sparse": partial(volatility, mask="sparse"),
    "recall-sparse": partial(encoder, ticks=60, mask="sparse"),
    "financial-linformer": partial(financial, linformer=True),
}


def build(name: str, small: bool = False) -> Window:
    """At its published size or, if `small`, at one that an emulated GPU can run."""
    torch.manual_seed(0)
    window = MODELS[name](small)
    sharpened(window.module).eval().requires_grad_(False)
    # TLOB projects its queries and keys twice. Sharpened both times, its attention is all but a hard choice,
    # and PyTorch's own float32 is then 2e-4 from its float64. So is Axial-LOB's, four layers deep.
    for layer in window.module.modules():
        if isinstance(layer, TlobLayer):
            layer.sides[0].get_parameter("weight").div_(8)
        elif isinstance(layer, GatedAxialAttention):
            layer.sides[0].get_parameter("weight").div_(3)
    return window
