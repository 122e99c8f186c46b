"""A window model through each CPU peer, on one thread. Every answer is a run on the whole window."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import cpu
from windows import Window

CACHE = Path.home() / ".cache/attick/peers"
INDUCTOR = cpu.INDUCTOR | {"freezing": True, "aot_inductor.allow_stack_allocation": False}


def cached_path(module: torch.fx.GraphModule, arguments: tuple[Tensor, ...]) -> Path:
    key = hashlib.sha256(f"{torch.__version__} {INDUCTOR} {arguments[0].shape} {module.code}".encode())
    for weights in module.state_dict().values():
        key.update(weights.numpy().tobytes())
    return CACHE / f"{key.hexdigest()[:16]}.pt2"


def inductor(window: Window, arguments: tuple[Tensor, ...]) -> Callable[..., list[Tensor]]:
    """A compile takes many times as long as the timing, so it is kept."""
    module = window.without_branches(arguments)
    path = cached_path(module, arguments)
    if not path.exists():
        print("compiling with AOTInductor", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        program, unfinished = torch.export.export(module, arguments), path.with_stem(f"{path.stem}~")
        torch._inductor.aoti_compile_and_package(
            program, package_path=str(unfinished), inductor_configs=dict(INDUCTOR)
        )
        unfinished.replace(path)
    return torch._inductor.aoti_load_package(str(path), run_single_threaded=True).loader.run


def peers(window: Window, rows: Tensor, static: Tensor) -> dict[str, cpu.Peer]:
    """Tick t of each peer answers the window that starts at row t."""
    arguments = tuple(x.clone() for x in window.arguments(rows[: window.ticks], static))
    windows = rows.unfold(0, window.ticks, 1).mT.contiguous().numpy()
    inputs = {name: x.numpy() for name, x in zip(["x", "static"], arguments, strict=False)}
    row, y = inputs["x"].reshape(windows.shape[1:]), cpu.zeros(*window.module(*arguments).shape)
    graph = cpu.export(window.module, arguments, inputs, {"y": y}, dynamo=False)
    compiled, given = inductor(window, arguments), list(arguments)
    results: list[Tensor] = []

    def store(_: int) -> None:
        y[:] = results.pop().numpy()

    def peer(run: Callable[[], object], store: Callable[[int], None] = lambda _: None) -> cpu.Peer:
        return cpu.Peer(windows, row, run, np.reshape(y, -1), store)

    return {
        "ONNX Runtime": peer(cpu.onnxruntime(graph, inputs, {"y": y})),
        "OpenVINO": peer(cpu.openvino(graph, inputs, {"y": y})),
        "AOTInductor": peer(lambda: results.extend(compiled(given)), store),
    }
