"""Traces a window model, at its example's length."""

import json
from functools import partial

from .._native import Draft, ExportError
from . import ops
from .candidate import Candidate
from .consistency import require_one_meaning
from .fills import MILDEST, mildest_fill
from .subject import Subject

STORED_WINDOWS = range(32, 130)
"""As many as the window has ticks, so that every ring wraps, but within these bounds: each is a whole run."""


def find_window(subject: Subject, mask_size: float) -> Candidate:
    """A mask of `-mask_size` or below is taken as -inf."""
    ticks, inputs = subject.rows.shape
    statics = len(subject.static_numbers)
    ops.origin.set("the input")
    shape = [ticks, inputs + statics]
    source = ops.node("input", [], shape, shape=shape, time_axis=0)
    rows = ops.reshape(ops.sliced(source, 1, 0, inputs), (ticks, *subject.tick_shape))
    axes = list(range(1, rows.ndim))
    axes.insert(subject.time_axis, 0)
    nodes = [ops.permute(rows, axes)]
    newest = ops.sliced(source, 0, ticks - 1)
    start = inputs
    for static in subject.statics:
        end = start + static.numel()
        nodes.append(ops.reshape(ops.sliced(newest, 1, start, end), static.shape))
        start = end
    with ops.in_window():
        trace, tracer = subject.record(subject.rows, source, nodes)
    require_one_meaning(subject, ticks)
    subject.progress.step("planning the window")
    plan = partial(Draft.window, json.dumps(trace.nodes), trace.constants, trace.outputs, statics)
    try:
        draft = plan(mask_size)
    except ExportError:
        # To keep a fill, the plan must store each score, and a long window may have no room for them.
        if mildest_fill(trace.weighings, MILDEST) == mildest_fill(trace.weighings, mask_size):
            raise
        mask_size = MILDEST
        draft = plan(mask_size)
    windows = min(max(ticks + 1, STORED_WINDOWS.start), STORED_WINDOWS.stop)
    candidate = Candidate(draft, ticks, tracer.first_float64, stored_ticks=ticks + windows - 1)
    candidate.hidden_fill = mildest_fill(trace.weighings, mask_size)
    candidate.guard = trace.guard
    return candidate
