"""`export(..., state=...)`, against the untouched cell in a Python loop."""

import copy
import json

import numpy as np
import pytest
import torch
from torch import nn

import attick
from family import plain
from parity import assert_close, header
from step_cells import CELLS, INPUTS, Cell, exponential_mean

pytestmark = pytest.mark.filterwarnings("ignore::attick.ExportWarning")
EXAMPLE = torch.zeros(1, 4, INPUTS)


def stepped(cell, state, rows):
    answers = []
    state = copy.deepcopy(state)
    with torch.no_grad():
        for row in rows:
            if isinstance(cell, nn.RNNCellBase):
                state = cell(row[None], state)
                y = state[0]
            else:
                y, state = cell(row[None], state)
            answers.append(y.flatten().double())
    return torch.stack(answers).numpy()


def export(cell, first, path, example=EXAMPLE, **options):
    return attick.export(cell, example, path, mode="stream", state=first, **{"warm_up": 50, **options})


@pytest.mark.parametrize("name", CELLS)
def test_a_cell_equals_pytorch(name, path):
    torch.manual_seed(0)
    cell, first = CELLS[name]()
    rows = torch.randn(200, INPUTS)
    want = stepped(cell, first, rows)
    assert export(cell, first, path).warm_up == 50
    np.testing.assert_array_equal(
        stepped(cell, first, rows[:3]), want[:3], "export changed what it was given"
    )

    model = attick.load(path)
    assert_close(model.stream("reference").run(rows.numpy()), want)
    stream = model.stream()
    assert_close(stream.run(rows.numpy()), want)
    stream.reset()
    spaced = []
    for row in rows.numpy():
        stream.work_ahead()
        spaced.append(stream.step(row))
    assert_close(np.stack(spaced), want)


def test_only_a_file_with_a_state_has_the_new_format(path):
    export(*exponential_mean(), path)
    assert header(path)["__metadata__"]["attick.format"] == "3"
    attick.export(nn.Linear(INPUTS, 2), torch.randn(1, 30, INPUTS), path, mode="stream")
    assert header(path)["__metadata__"]["attick.format"] == "1"


def test_select_picks_from_the_answer_and_a_batch_is_several_histories(path):
    cell = Cell(lambda m, x, total: ({"total": total, "tick": x}, total / 2 + x))
    report = export(cell, torch.ones(1, 2), path, torch.randn(3, 20, 2), select=lambda y: y["total"])
    assert next(check.ticks for check in report.checks if check.name == "the example") == 60
    answers = attick.load(path).stream().run(np.array([[1, 2], [0, 0], [0, 0]], np.float32))
    assert answers.tolist() == [[1, 1], [1.5, 2.5], [0.75, 1.25]]


def remembering(m, x, state):
    m.peak.copy_(torch.maximum(m.peak, x.max() - 10))
    return x + state + m.peak, state


ZEROS = torch.zeros(1, INPUTS)
REFUSALS = {
    "no pair": (lambda m, x, s: x + s, ZEROS, r"to return \(answer, state\), found Tensor"),
    "grows": (lambda m, x, s: (x, torch.cat([s, x])), ZEROS, r"state \[1, 40\], found state \[2, 40\]"),
    "turns complex": (lambda m, x, s: (x, s + 1j), ZEROS, r"found state complex \[1, 40\]"),
    "another nest": (lambda m, x, s: (x, s[0]), [ZEROS], r"state\[0\] \[1, 40\], found state \[1, 40\]"),
    "branch": (lambda m, x, s: (x if s.sum() > 0 else -x, x), ZEROS, "depends on the input into Python"),
    "unknown": (lambda m, x, s: (s, x.lgamma()), ZEROS, r"test_cells.py:\d+: `lgamma` is not supported"),
    "integers": (lambda m, x, s: (x, s + 1), torch.tensor(0), r"state is torch.int64.*stops at 2\^24"),
    "kept aside": (remembering, ZEROS, "`cell.peak` keeps part of one input"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_cell_is_refused_with_the_cause(name, path):
    step, first, message = REFUSALS[name]
    with pytest.raises(attick.ExportError, match=message):
        export(Cell(step, peak=nn.Buffer(torch.zeros(()))), first, path)
    assert not path.exists()


def test_the_arguments_must_fit_a_cell(path):
    cell, first = exponential_mean()
    with pytest.raises(attick.ExportError, match="Pass warm_up="):
        export(cell, first, path, warm_up=None)
    with pytest.raises(ValueError, match='expected mode="stream"'):
        attick.export(cell, EXAMPLE, path, mode="window", state=first)
    with pytest.raises(ValueError, match=r"\[1, ticks, inputs\], found shape \[1, 40\]"):
        export(cell, first, path, ZEROS)
    with pytest.raises(TypeError, match=r"found float as state\[1\]"):
        export(cell, (first, 0.0), path)


def looped(x):
    mean = torch.zeros_like(x[:, 0])
    return torch.stack([mean := 0.9 * mean + 0.1 * x[:, tick] for tick in range(x.shape[1])], 1)


SCANS = {
    "loop": looped,
    "cumsum": lambda x: x.cumsum(1),
    "logcumsumexp": lambda x: x.logcumsumexp(1),
    "cummax": lambda x: x.cummax(1).values,
}


@pytest.mark.parametrize("name", SCANS)
def test_a_refused_scan_points_to_state(name, path):
    module = plain(SCANS[name])
    with pytest.raises(attick.ExportError, match="its one step with state="):
        attick.export(module, torch.zeros(1, 8, 2), path, mode="stream")


def stored_statistics(path):
    data = path.read_bytes()
    size = int.from_bytes(data[:8], "little")
    entry = json.loads(data[8 : 8 + size]).get("attick.input_statistics")
    return entry and np.frombuffer(data[8 + size :][slice(*entry["data_offsets"])]).reshape(entry["shape"])


def test_the_file_holds_each_inputs_mean_and_deviation_over_the_real_rows(path):
    rows = np.random.default_rng(0).normal([5, -1, 0], [2, 0.1, 0], (300, 3))
    attick.export(nn.Linear(3, 1), torch.randn(1, 30, 3), path, mode="stream", check=rows)
    np.testing.assert_allclose(stored_statistics(path), np.stack([rows.mean(0), rows.std(0)], 1))
    attick.export(nn.Linear(3, 1), torch.zeros(1, 30, 3), path, mode="stream")
    assert stored_statistics(path) is None
