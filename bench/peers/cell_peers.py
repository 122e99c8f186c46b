"""One tick of a model with carried state through each CPU peer. Copying the new state back is not charged."""

import ctypes
import os
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import runtimes
from recurrent import Step
from timing import Peer, zeros


def through_onnx(runtime: runtimes.Runtime, step: Step, x: Tensor) -> Peer:
    example = (x[:1], *step.first_state)
    inputs = {f"in{at}": tensor.clone().numpy() for at, tensor in enumerate(example)}
    outputs = {f"out{at}": zeros(*tensor.shape) for at, tensor in enumerate(step(*example))}
    row, *state = inputs.values()
    y, *new_state = outputs.values()

    def store(_: int) -> None:
        for old, new in zip(state, new_state, strict=True):
            old[:] = new

    run = runtime(runtimes.to_onnx(step.eval(), example, inputs, outputs), inputs, outputs)
    return Peer(x.numpy(), row[0], run, y[0], store)


def through_inductor(step: Step, x: Tensor) -> Peer:
    """Freezing lets it work out beforehand whatever follows from the weights alone."""
    arguments = [tensor.clone() for tensor in (x[:1], *step.first_state)]
    compiled = runtimes.inductor(step, tuple(arguments), runtimes.INDUCTOR | {"freezing": True})
    y = zeros(step(*arguments)[0].numel())
    results: list[list[Tensor]] = []

    def store(_: int) -> None:
        answer, *new_state = results.pop()
        y[:] = answer.numpy()
        for old, new in zip(arguments[1:], new_state, strict=True):
            old.copy_(new)

    return Peer(x.numpy(), arguments[0].numpy()[0], lambda: results.append(compiled(arguments)), y, store)


def through_mamba_rs(model: Any, x: Tensor) -> Peer:
    """The crate has no head, so that is applied afterwards and not charged."""
    target = runtimes.CACHE / "mamba_rs"
    build = ["cargo", "build", "--quiet", "--release", "--ignore-rust-version", f"--target-dir={target}"]
    native = os.environ | {"RUSTFLAGS": "-C target-cpu=native"}
    subprocess.run(build, cwd=Path(__file__).with_name("mamba_rs"), env=native, check=True)
    library = ctypes.PyDLL(str(target / "release/libmamba_peer.so"))
    size, pointer = ctypes.c_size_t, ctypes.c_void_p
    library.mamba_new.argtypes = [size, size, size, pointer, size, pointer, pointer]
    library.mamba_new.restype = pointer

    tensors = [model.embed.weight.T, model.embed.bias]
    for layer in model.layers:
        tensors += [layer.norm.weight, layer.in_proj.weight.T, layer.conv1d.weight, layer.conv1d.bias]
        tensors += [layer.x_proj.weight.T, layer.dt_proj.weight.T, layer.dt_proj.bias]
        tensors += [layer.A_log, layer.D, layer.out_proj.weight.T]
    numbers = np.concatenate([tensor.flatten().numpy() for tensor in [*tensors, model.norm_f.weight]])
    width, inputs = model.embed.weight.shape
    row = zeros(inputs)
    hidden = zeros(width)
    y = zeros(model.head.out_features)
    step = library.mamba_new(
        inputs,
        width,
        len(model.layers),
        numbers.ctypes.data,
        len(numbers),
        row.ctypes.data,
        hidden.ctypes.data,
    )

    def store(_: int) -> None:
        y[:] = model.head(torch.from_numpy(hidden)).numpy()

    return Peer(x.numpy(), row, partial(library.mamba_step, pointer(step)), y, store)
