"""The peers' runtimes, each set up for the lowest latency on one thread and called below its wrappers."""

# ruff: noqa: E402
import hashlib
import io
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

# These libraries send telemetry unless stopped before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["NNCF_CI"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
os.environ["ORT_GQA_DISABLE_FLASH_ATTENTION"] = "1"  # The plain kernel is faster for a single query.

import numpy as np
import onnx
import onnxruntime as ort
import openvino as ov
import torch
from torch import Tensor, nn

CACHE = Path.home() / ".cache/attick/peers"
INDUCTOR = {
    "cpp.threads": 1,
    "cpp.vec_isa_ok": True,  # Inductor's own probe can fail, and it then emits scalar code in silence.
    "cpp.enable_floating_point_contract_flag": "fast",  # Allows fused multiply-adds.
    "aot_inductor.allow_stack_allocation": True,
}

Buffers = dict[str, np.ndarray]
# Takes an ONNX graph, its inputs and its outputs, and gives a call that fills the outputs.
Runtime = Callable[[bytes, Buffers, Buffers], Callable[[], object]]


def to_onnx(module: nn.Module, example: tuple[Any, ...], inputs: Buffers, outputs: Buffers) -> bytes:
    file: Any = io.BytesIO()
    # The tracing exporter starts sooner, and its graph runs as fast.
    torch.onnx.export(module, example, file, input_names=[*inputs], output_names=[*outputs], dynamo=False)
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


def onnxruntime_int8(graph: bytes, inputs: Buffers, outputs: Buffers) -> Callable[[], object]:
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        # Without VNNI its products of 8-bit numbers saturate, unless the weights keep to 7 bits.
        quantize_dynamic(
            onnx.load_from_string(graph),
            file.name,
            per_channel=True,
            reduce_range=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
        return onnxruntime(Path(file.name).read_bytes(), inputs, outputs)


def openvino(
    graph: bytes, inputs: Buffers, outputs: Buffers, change: Callable[[Any], Any] = lambda model: model
) -> Callable[[], object]:
    core = ov.Core()
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,  # The benchmark pins it.
    }
    request = core.compile_model(change(core.read_model(graph)), "CPU", config).create_infer_request()
    for name, array in (inputs | outputs).items():
        request.set_tensor(name, ov.Tensor(array, shared_memory=True))
    # Below the Python wrapper, as the inputs are already bound.
    return partial(ov._pyopenvino.InferRequest.infer, request, {}, True, False)


def openvino_int8(graph: bytes, inputs: Buffers, outputs: Buffers) -> Callable[[], object]:
    import nncf

    nncf.disable_logging()
    return openvino(graph, inputs, outputs, nncf.compress_weights)


def inductor(
    module: nn.Module, arguments: tuple[Any, ...], settings: dict[str, Any] = INDUCTOR
) -> Callable[[list[Tensor]], list[Tensor]]:
    """A compile takes many times as long as the timing, so it is kept."""
    program = torch.export.export(module, arguments)
    shapes = [tuple(x.shape) for x in torch.utils._pytree.tree_leaves(arguments)]
    capability = torch.backends.cpu.get_cpu_capability()
    key = hashlib.sha256(f"{torch.__version__} {capability} {settings} {shapes}".encode())
    key.update(program.graph_module.code.encode())
    for weights in module.state_dict().values():
        key.update(weights.numpy().tobytes())
    path = CACHE / f"{key.hexdigest()[:16]}.pt2"
    if not path.exists():
        print("compiling with AOTInductor", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_stem(f"{path.stem}~")
        torch._inductor.aoti_compile_and_package(
            program, package_path=str(unfinished), inductor_configs=dict(settings)
        )
        unfinished.replace(path)
    return torch._inductor.aoti_load_package(str(path), run_single_threaded=True).loader.run
