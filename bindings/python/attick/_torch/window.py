"""Traces a window model, at its example's length, and chooses the input on which to check it."""

import json

import torch
from torch import Tensor

from .._native import Draft
from . import values as v
from .subject import Subject

CHECKED_WINDOWS = range(32, 130)
"""As many as the window has ticks, so that every ring wraps, but within these bounds: each is a whole run."""


def find_window(subject: Subject) -> Draft:
    ticks, statics = len(subject.rows), sum(x.numel() for x in subject.statics)
    x = subject.input(subject.rows)
    inputs = x.numel() // ticks
    v.origin.set("the input")
    shape = [ticks, inputs + statics]
    source = v.node("input", [], shape, shape=shape, time_axis=0)
    rows = v.reshape(v.sliced(source, 1, 0, inputs), subject.rows.shape)
    axes = list(range(1, x.ndim))
    axes.insert(subject.time_axis, 0)
    arguments, newest, start = [(x, v.permute(rows, axes))], v.sliced(source, 0, ticks - 1), inputs
    for static in subject.statics:
        end = start + static.numel()
        arguments.append((static, v.reshape(v.sliced(newest, 1, start, end), static.shape)))
        start = end
    with v.in_window():
        trace = subject.record(source, arguments)
    subject.require_one_meaning(ticks)
    return Draft.window(json.dumps(trace.nodes), trace.constants, trace.outputs, statics)


def check_window(subject: Subject, draft: Draft) -> tuple[Tensor, Tensor]:
    """Rows with their static columns, and PyTorch's answer to each whole window of them."""
    window, inputs = len(subject.rows), subject.rows[0].numel()
    windows = min(max(window + 1, CHECKED_WINDOWS.start), CHECKED_WINDOWS.stop)

    def answer(rows: Tensor) -> Tensor:
        rows[1:, inputs:] = rows[0, inputs:]
        ticks, statics = rows[:, :inputs], rows[0, inputs:]
        answers = (subject.answer(ticks[at : at + window], statics=statics) for at in range(windows))
        return torch.stack([torch.cat([y.double().flatten() for y in outputs]) for outputs in answers])

    return subject.answered_rows(draft.random_rows(window + windows - 1), answer)
