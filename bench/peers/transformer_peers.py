"""One tick of a benchmark transformer through the best CPU peers, each on one thread and with a cache."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

import runtimes
from models import INPUTS, OUTPUTS, rotary, rotate
from runtimes import Buffers, Runtime
from step import Step, summed
from timing import Peer, zeros


def stepped(runtime: Runtime | None, model: Any, x: Tensor) -> Peer:
    """`Step`, exported as it stands to `runtime`, or run by eager PyTorch if there is none."""
    shape = model.shape
    half, ring = shape.width // shape.heads // 2, shape.window - 1
    rows = torch.cat([x, *(t.float() for t in rotary(torch.arange(len(x)), 2 * half))], 1).numpy()
    row, y = zeros(rows.shape[1]), zeros(1, OUTPUTS)
    rings, new = (zeros(2, shape.layers, shape.heads, n, 2 * half) for n in (ring, 1))
    inputs = {"x": row[None, :INPUTS], "cos": row[INPUTS:-half], "sin": row[-half:]}
    inputs |= {
        f"{kind}{i}": past for kind, layers in zip("kv", rings, strict=True) for i, past in enumerate(layers)
    }
    outputs = {"y": y, "new_k": new[0], "new_v": new[1]}
    step, tensors = Step(model).eval(), [torch.from_numpy(array) for array in inputs.values()]
    example = (*tensors[:3], tensors[3 : 3 + shape.layers], tensors[3 + shape.layers :])

    def eager() -> None:
        y[:], new[0], new[1] = (t.numpy() for t in step(*example))

    def store(t: int) -> None:
        rings[..., t % ring, :] = new[..., 0, :]

    run = runtime(runtimes.to_onnx(step, example, inputs, outputs), inputs, outputs) if runtime else eager
    return Peer(rows, row, run, y[0], store)


def fused_graph(model: Any, inputs: Buffers, outputs: Buffers) -> bytes:
    """One tick of each symbol, written by hand in ONNX Runtime's fused operators: ten nodes a layer."""
    symbols = len(inputs["x"])
    width, heads, window = model.shape.width, model.shape.heads, model.shape.window
    nodes: list[Any] = []
    constants = []

    def op(kind: str, *args: str | Tensor | np.ndarray, out: list[str] | None = None, **attrs: Any) -> str:
        names = [arg if isinstance(arg, str) else f"c{len(nodes)}_{i}" for i, arg in enumerate(args)]
        for name, arg in zip(names, args, strict=True):
            if not isinstance(arg, str):
                constants.append(numpy_helper.from_array(np.asarray(arg), name))
        domain, _, kind = kind.rpartition(".")
        nodes.append(helper.make_node(kind, names, out or [f"n{len(nodes)}"], domain=domain, **attrs))
        return nodes[-1].output[0]

    def add_norm(x: str, branch: str, linear: nn.Linear, norm: nn.LayerNorm) -> str:
        args = op("MatMul", branch, linear.weight.T), x, norm.weight, norm.bias, linear.bias
        return op("com.microsoft.SkipLayerNormalization", *args, epsilon=norm.eps)

    # With each rotary pair side by side, one node rotates every query and key of the packed QKV.
    order = torch.arange(3 * width)
    order[: 2 * width] = order[: 2 * width].view(2 * heads, 2, -1).mT.flatten()
    lengths = np.full(symbols, window - 1, np.int32), np.array(window, np.int32)

    x = op("Gemm", "x", model.embed.weight.T, model.embed.bias)
    for i, block in enumerate(model.blocks):
        qkv = op(
            "Reshape",
            op("Gemm", x, block.qkv.weight[order].T, block.qkv.bias[order]),
            np.array([symbols, 1, -1]),
        )
        qkv = op(
            "com.microsoft.RotaryEmbedding",
            qkv,
            np.zeros((symbols, 1), np.int64),
            "cos",
            "sin",
            interleaved=1,
            num_heads=1,
            rotary_embedding_dim=2 * width,
        )
        attended = op(
            "com.microsoft.GroupQueryAttention",
            qkv,
            "",
            "",
            f"k{i}",
            f"v{i}",
            *lengths,
            out=[f"attended{i}", f"new_k{i}", f"new_v{i}"],
            num_heads=heads,
            kv_num_heads=heads,
        )
        x = add_norm(x, op("Reshape", attended, np.array([symbols, -1])), block.out, block.norm1)
        x = add_norm(x, op("Relu", op("Gemm", x, block.up.weight.T, block.up.bias)), block.down, block.norm2)
    op("Gemm", x, model.head.weight.T, model.head.bias, out=["y"])

    sources, sinks = (
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape)
            for name, array in buffers.items()
        ]
        for buffers in (inputs, outputs)
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "tick", sources, sinks, constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def fused(runtime: Runtime, model: Any, x: Tensor, symbols: int = 1) -> Peer:
    """Past and present share a buffer. Attention writes its last row, and the rest is the ring.

    Every symbol gets the same tick, and has a cache of its own. The answer is the last symbol's.
    """
    shape = model.shape
    head_width = shape.width // shape.heads
    angles = [t.float().tile(2 * shape.heads) for t in rotary(torch.arange(len(x)), head_width)]
    rows = torch.cat([x.tile(symbols), *angles], 1).numpy()
    row = zeros(rows.shape[1])
    y = zeros(symbols, OUTPUTS)
    rings = zeros(2, shape.layers, symbols, shape.heads, shape.window, head_width)
    pasts = {
        f"{kind}{i}": past for kind, layers in zip("kv", rings, strict=True) for i, past in enumerate(layers)
    }
    ticks, cos, sin = np.split(row, [-2 * shape.width, -shape.width])
    inputs = {"x": ticks.reshape(symbols, INPUTS), "cos": cos[None], "sin": sin[None]} | pasts
    outputs = {"y": y} | {f"new_{name}": past for name, past in pasts.items()}

    def store(t: int) -> None:
        rings[..., t % (shape.window - 1), :] = rings[..., -1, :]

    return Peer(rows, row, runtime(fused_graph(model, inputs, outputs), inputs, outputs), y[-1], store, rings)


class Sums(nn.Module):
    """`Step` in elementwise products and sums alone, which Inductor compiles to one C++ function.

    keys, values: [layers, heads, head_width, window - 1]. Returns the answer, then the new rows.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, row: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        def norm(layer: nn.LayerNorm, x: Tensor) -> Tensor:
            x = x - x.mean()
            return x * ((x * x).mean() + layer.eps).rsqrt() * layer.weight + layer.bias

        head_width, new = keys.shape[2], []
        x, cos, sin = row.split([INPUTS, head_width // 2, head_width // 2])
        x = summed(self.model.embed, x)
        for block, past_k, past_v in zip(self.model.blocks, keys, values, strict=True):
            qkv = summed(block.qkv, x).view(3, block.heads, -1)
            (q, k), v = rotate(qkv[:2], cos, sin), qkv[2]
            q = q * head_width**-0.5
            past, own = (q[..., None] * past_k).sum(1), (q * k).sum(-1, keepdim=True)
            peak = past.amax(-1, keepdim=True).maximum(own)
            past, own = (past - peak).exp(), (own - peak).exp()
            attended = ((past[:, None] * past_v).sum(-1) + own * v) / (past.sum(-1, keepdim=True) + own)
            x = norm(block.norm1, x + summed(block.out, attended.flatten()))
            x = norm(block.norm2, x + summed(block.down, summed(block.up, x).relu()))
            new += [k.flatten(), v.flatten()]
        return torch.cat([summed(self.model.head, x), *new])


def inductor(model: Any, x: Tensor) -> Peer:
    shape = model.shape
    head_width, ring = shape.width // shape.heads, shape.window - 1
    rows = torch.cat([x, *(t.float() for t in rotary(torch.arange(len(x)), head_width))], 1).numpy()
    args = [
        torch.zeros(rows.shape[1]),
        *(torch.zeros(shape.layers, shape.heads, head_width, ring) for _ in "kv"),
    ]
    row, keys, values = (t.numpy() for t in args)
    compiled = runtimes.inductor(Sums(model), tuple(args))
    y = zeros(OUTPUTS)
    results: list[Tensor] = []

    def store(t: int) -> None:
        result = results.pop().numpy()
        y[:], new = result[:OUTPUTS], result[OUTPUTS:].reshape(shape.layers, 2, shape.heads, -1)
        keys[..., t % ring], values[..., t % ring] = new[:, 0], new[:, 1]

    return Peer(rows, row, lambda: results.extend(compiled(args)), y, store)


FLOAT32: dict[str, Callable[[Any, Tensor], Peer]] = {
    "PyTorch eager": partial(stepped, None),
    "OpenVINO": partial(stepped, runtimes.openvino),
    "ONNX Runtime, fused": partial(fused, runtimes.onnxruntime),
    "AOTInductor, hand-tuned": inductor,
}
INT8: dict[str, Callable[[Any, Tensor], Peer]] = {
    "OpenVINO, 8 bits": partial(stepped, runtimes.openvino_int8),
    "ONNX Runtime, fused, 8 bits": partial(fused, runtimes.onnxruntime_int8),
}
