"""Every member of the stream family exports unchanged and equals PyTorch."""

import numpy as np
import pytest
import torch

import attick
import family
import models
from parity import assert_close, float64_answer, graph, header


def random_rows(ticks, inputs=family.INPUTS):
    rows = np.random.default_rng(5).standard_normal((ticks, inputs), dtype=np.float32)
    rows[:, 0] = np.arange(ticks) * 7 % 5
    return rows


@pytest.mark.parametrize("name", family.NAMES)
def test_every_device_equals_pytorch(name, path):
    family.write(name, path)
    rows = random_rows({"stored-tables": 100, "windows-differ": 700}.get(name, 150))
    want, model = float64_answer(family.build(name), rows), attick.load(path)
    assert_close(model.stream("reference").run(rows), want)
    assert_close(model.stream().run(rows), want)
    for threads in (1, 2):
        stream = model.stream(threads=threads)
        assert_close(np.array([stream.step(row) for row in rows[:100]]), want[:100])


@pytest.mark.parametrize(("name", "parameters"), [("swa-1", 371), ("swa-2", 951)])
def test_the_sliding_window_benchmarks_export(name, parameters, path):
    module, rows = family.sharpened(models.build(name)), random_rows(100, models.INPUTS)
    assert round(sum(x.numel() for x in module.blocks.parameters()) / 1000) == parameters
    attick.export(module, torch.from_numpy(rows)[None], path, mode="stream")
    assert_close(attick.load(path).stream().run(rows), float64_answer(module, rows))


@pytest.mark.parametrize("name", ["grouped-by-hand", "grouped-einsum"])
def test_repeated_keys_are_cached_once(name, path):
    family.write(name, path)
    nodes = graph(path)
    query, key, value = (nodes[at] for at in next(n for n in nodes if n["op"] == "attention")["inputs"])
    shapes = [nodes[query["inputs"][0]]["shape"], nodes[key["inputs"][0]]["shape"], value["shape"]]
    assert shapes == [[-1, 4, 6], [-1, 2, 6], [-1, 2, 6]]


@pytest.mark.parametrize(("name", "centered"), [("layer-norm-by-hand", True), ("rms-norm-by-hand", False)])
def test_a_written_out_norm_becomes_one_operation(name, centered, path):
    family.write(name, path)
    assert [node.get("centered") for node in graph(path) if node["op"] in ("norm", "reduce")] == [centered]


@pytest.mark.parametrize(("dtype", "stored"), [(torch.float16, "F16"), (torch.bfloat16, "BF16")])
def test_half_weights_keep_their_precision(dtype, stored, path):
    module, rows = family.build("fused").to(dtype), random_rows(50)
    family.export(module, path)
    assert {x["dtype"] for x in header(path).values() if len(x.get("shape", ())) == 2} == {stored}
    assert_close(attick.load(path).stream().run(rows), float64_answer(module, rows))


def test_channels_may_come_before_time(path):
    conv, rows = torch.nn.Conv1d(family.INPUTS, 2, 3), random_rows(40)
    module = torch.nn.Sequential(torch.nn.ConstantPad1d((2, 0), 0), conv)
    report = attick.export(module, torch.zeros(1, family.INPUTS, 9), path, mode="stream", time_axis=2)
    assert report.warm_up == 3
    assert_close(attick.load(path).stream().run(rows), float64_answer(family.along_time(module), rows))


def test_a_module_that_needs_positive_input_is_checked_within_its_examples_range(path):
    module, rows = family.plain(torch.log), np.abs(random_rows(40)) + 1
    attick.export(module, torch.from_numpy(rows)[None], path, mode="stream")
    assert_close(attick.load(path).stream().run(rows), np.log(rows.astype(np.float64)))
