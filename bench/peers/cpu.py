"""One tick of a benchmark model through the best CPU peers, each on one thread and with a cache."""

# ruff: noqa: E402
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

# Both libraries send telemetry unless stopped before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
os.environ["ORT_GQA_DISABLE_FLASH_ATTENTION"] = "1"  # the plain kernel is faster for a single query

import numpy as np
import onnxruntime as ort
import openvino as ov
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from models import INPUTS, OUTPUTS, rotary, rotate
from step import Step

CHECKED, ROUND_SECONDS, ROUND_TICKS = 32, 0.2, 100
INDUCTOR = {
    "cpp.threads": 1,
    "cpp.vec_isa_ok": True,  # Inductor's own probe can fail, and it then emits scalar code in silence
    "cpp.enable_floating_point_contract_flag": "fast",  # FMA
    "aot_inductor.allow_stack_allocation": True,
}
Buffers = dict[str, np.ndarray]


class Peer(NamedTuple):
    rows: np.ndarray  # the input of each tick
    row: np.ndarray  # where `run` reads it
    run: Callable[[], object]
    answer: np.ndarray  # valid after `store`
    store: Callable[[int], None]  # moves the tick's keys and values into the rings


def zeros(*shape: int) -> np.ndarray:
    return torch.zeros(shape).numpy()  # aligned to a cache line, unlike NumPy's own


def export(
    module: nn.Module, example: tuple[Any, ...], inputs: Buffers, outputs: Buffers, **how: Any
) -> bytes:
    file: Any = io.BytesIO()
    torch.onnx.export(
        module, example, file, input_names=[*inputs], output_names=[*outputs], verbose=False, **how
    )
    return file.getvalue()


def onnxruntime(graph: bytes, inputs: Buffers, outputs: Buffers) -> Callable[[], object]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    runtime = ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    binding = runtime.io_binding()
    for bind, buffers in (binding.bind_input, inputs), (binding.bind_output, outputs):
        for name, array in buffers.items():
            bind(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
    # Below the Python wrapper, whose checks can cost more than the small model does.
    return partial(runtime._sess.run_with_iobinding, binding._iobinding, ort.RunOptions())


def openvino(graph: bytes, inputs: Buffers, outputs: Buffers) -> Callable[[], object]:
    core = ov.Core()
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,  # left to taskset
    }
    request = core.compile_model(core.read_model(graph), "CPU", config).create_infer_request()
    for name, array in (inputs | outputs).items():
        request.set_tensor(name, ov.Tensor(array, shared_memory=True))
    # Below the Python wrapper, as the inputs are already bound.
    return partial(ov._pyopenvino.InferRequest.infer, request, {}, True, False)


def stepped(engine: Callable[..., Callable[[], object]] | None, model: Any, x: Tensor) -> Peer:
    """`Step`, exported as it stands to `engine`, or run by eager PyTorch if there is none."""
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

    # The tracing exporter starts sooner, and its graph runs as fast.
    run = engine(export(step, example, inputs, outputs, dynamo=False), inputs, outputs) if engine else eager
    return Peer(rows, row, run, y[0], store)


def fused_graph(model: Any, inputs: Buffers, outputs: Buffers) -> bytes:
    """One tick, written by hand in ONNX Runtime's fused operators: ten nodes a layer."""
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
    lengths = np.array([window - 1], np.int32), np.array(window, np.int32)

    x = op("Gemm", "x", model.embed.weight.T, model.embed.bias)
    for i, block in enumerate(model.blocks):
        qkv = op(
            "Reshape", op("Gemm", x, block.qkv.weight[order].T, block.qkv.bias[order]), np.array([1, 1, -1])
        )
        qkv = op(
            "com.microsoft.RotaryEmbedding",
            qkv,
            np.array([[0]]),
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
        x = add_norm(x, op("Reshape", attended, np.array([1, -1])), block.out, block.norm1)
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


def fused(model: Any, x: Tensor) -> Peer:
    """Past and present share a buffer. Attention writes its last row, and the rest is the ring."""
    shape = model.shape
    width, head_width = shape.width, shape.width // shape.heads
    angles = (t.float().tile(2 * shape.heads) for t in rotary(torch.arange(len(x)), head_width))
    rows = torch.cat([x, *angles], 1).numpy()
    row, y = zeros(rows.shape[1]), zeros(1, OUTPUTS)
    rings = zeros(2, shape.layers, 1, shape.heads, shape.window, head_width)
    pasts = {
        f"{kind}{i}": past for kind, layers in zip("kv", rings, strict=True) for i, past in enumerate(layers)
    }
    inputs = {"x": row[None, :INPUTS], "cos": row[None, INPUTS:-width], "sin": row[None, -width:]} | pasts
    outputs = {"y": y} | {f"new_{name}": past for name, past in pasts.items()}

    def store(t: int) -> None:
        rings[..., t % (shape.window - 1), :] = rings[..., -1, :]

    return Peer(rows, row, onnxruntime(fused_graph(model, inputs, outputs), inputs, outputs), y[0], store)


class Sums(nn.Module):
    """`Step` in elementwise products and sums alone, which Inductor compiles to one C++ function.

    keys, values: [layers, heads, head_width, window - 1]. Returns the answer, then the new rows.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, row: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        def linear(layer: nn.Linear, x: Tensor) -> Tensor:
            # The four quarters fuse into one loop with four accumulators and four streams of reads.
            return torch.cat([(quarter * x).sum(-1) for quarter in layer.weight.chunk(4)]) + layer.bias

        def norm(layer: nn.LayerNorm, x: Tensor) -> Tensor:
            x = x - x.mean()
            return x * ((x * x).mean() + layer.eps).rsqrt() * layer.weight + layer.bias

        head_width, new = keys.shape[2], []
        x, cos, sin = row.split([INPUTS, head_width // 2, head_width // 2])
        x = linear(self.model.embed, x)
        for block, past_k, past_v in zip(self.model.blocks, keys, values, strict=True):
            qkv = linear(block.qkv, x).view(3, block.heads, -1)
            (q, k), v = rotate(qkv[:2], cos, sin), qkv[2]
            q = q * head_width**-0.5
            past, own = (q[..., None] * past_k).sum(1), (q * k).sum(-1, keepdim=True)
            peak = past.amax(-1, keepdim=True).maximum(own)
            past, own = (past - peak).exp(), (own - peak).exp()
            attended = ((past[:, None] * past_v).sum(-1) + own * v) / (past.sum(-1, keepdim=True) + own)
            x = norm(block.norm1, x + linear(block.out, attended.flatten()))
            x = norm(block.norm2, x + linear(block.down, linear(block.up, x).relu()))
            new += [k.flatten(), v.flatten()]
        return torch.cat([linear(self.model.head, x), *new])


def inductor(model: Any, x: Tensor) -> Peer:
    shape = model.shape
    head_width, ring = shape.width // shape.heads, shape.window - 1
    rows = torch.cat([x, *(t.float() for t in rotary(torch.arange(len(x)), head_width))], 1).numpy()
    args = [
        torch.zeros(rows.shape[1]),
        *(torch.zeros(shape.layers, shape.heads, head_width, ring) for _ in "kv"),
    ]
    row, keys, values = (t.numpy() for t in args)
    with tempfile.NamedTemporaryFile(suffix=".pt2") as file:
        program = torch.export.export(Sums(model), tuple(args))
        torch._inductor.aoti_compile_and_package(
            program, package_path=file.name, inductor_configs=dict(INDUCTOR)
        )
        compiled = torch._inductor.aoti_load_package(file.name, run_single_threaded=True).loader.run
    y = zeros(OUTPUTS)
    results: list[Tensor] = []

    def store(t: int) -> None:
        result = results.pop().numpy()
        y[:], new = result[:OUTPUTS], result[OUTPUTS:].reshape(shape.layers, 2, shape.heads, -1)
        keys[..., t % ring], values[..., t % ring] = new[:, 0], new[:, 1]

    return Peer(rows, row, lambda: results.extend(compiled(args)), y, store)


PEERS: dict[str, Callable[[Any, Tensor], Peer]] = {
    "PyTorch eager": partial(stepped, None),
    "OpenVINO": partial(stepped, openvino),
    "ONNX Runtime, fused": fused,
    "AOTInductor, hand-tuned": inductor,
}


def tick(peer: Peer, t: int) -> int:
    """Nanoseconds from input to answer: the ring update is not charged."""
    row, source, run = peer.row, peer.rows[t % len(peer.rows)], peer.run
    start = time.perf_counter_ns()
    row[:] = source
    run()
    nanos = time.perf_counter_ns() - start
    peer.store(t)
    return nanos


def check(peer: Peer, want: np.ndarray) -> None:
    """The last answers must be right: by then the zeros in the cold rings have aged out."""
    got = np.empty_like(want)
    for t in range(len(got)):
        tick(peer, t)
        got[t] = peer.answer
    np.testing.assert_allclose(got[-CHECKED:], want[-CHECKED:], atol=1e-4, equal_nan=False)


def median_us(peer: Peer) -> float:
    nanos: list[int] = []
    end = time.perf_counter() + ROUND_SECONDS
    while len(nanos) < ROUND_TICKS or time.perf_counter() < end:
        nanos.append(tick(peer, len(nanos)))
    return float(np.median(nanos)) / 1e3
