"""PyTorch's own answer and the tolerance, written apart from the exporter's."""

import copy
import json

import numpy as np
import torch


def float64_answer(module, rows):
    module = copy.deepcopy(module).double().eval()
    with torch.no_grad():
        result = module(torch.from_numpy(rows).double()[None])
    outputs = result.values() if isinstance(result, dict) else [result]
    return np.hstack([y[0].reshape(len(rows), -1).numpy() for y in outputs])


def assert_close(got, want):
    assert got.shape == want.shape
    allowed = 1e-4 * np.sqrt((want**2).mean(0)) + 1e-6
    assert (np.abs(got - want).max(0) <= allowed).all(), (np.abs(got - want).max(0), allowed)


def header(path):
    data = path.read_bytes()
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])


def graph(path):
    return json.loads(header(path)["__metadata__"]["attick.model"])["graph"]
