"""A window model through each CPU peer, on one thread. Every answer is a run on the whole window."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

import runtimes
from timing import Peer, zeros
from windows import Window

INDUCTOR = runtimes.INDUCTOR | {"freezing": True, "aot_inductor.allow_stack_allocation": False}
RUNTIMES: dict[str, runtimes.Runtime] = {"ONNX Runtime": runtimes.onnxruntime, "OpenVINO": runtimes.openvino}
ALL = (*RUNTIMES, "AOTInductor")


def peers(window: Window, rows: Tensor, static: Tensor, names: tuple[str, ...] = ALL) -> dict[str, Peer]:
    """Tick t of each peer answers the window that starts at row t."""
    arguments = tuple(x.clone() for x in window.arguments(rows[: window.ticks], static))
    windows = rows.unfold(0, window.ticks, 1).mT.contiguous().numpy()
    inputs = {name: x.numpy() for name, x in zip(["x", "static"], arguments, strict=False)}
    row = inputs["x"].reshape(windows.shape[1:])
    y = zeros(*window.module(*arguments).shape)
    graph = runtimes.to_onnx(window.module, arguments, inputs, {"y": y})

    def peer(run: Callable[[], object], store: Callable[[int], None] = lambda _: None) -> Peer:
        return Peer(windows, row, run, np.reshape(y, -1), store)

    def inductor() -> Peer:
        compiled = runtimes.inductor(window.without_branches(arguments), arguments, INDUCTOR)
        given = list(arguments)
        results: list[Tensor] = []

        def store(_: int) -> None:
            y[:] = results.pop().numpy()

        return peer(lambda: results.extend(compiled(given)), store)

    return {
        name: peer(RUNTIMES[name](graph, inputs, {"y": y})) if name in RUNTIMES else inductor()
        for name in names
    }
