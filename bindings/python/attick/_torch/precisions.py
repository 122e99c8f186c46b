"""What `half` and `int8` would cost a model that has been approved."""

import torch

from .._native import Draft
from .._report import Rounding
from .samples import Sample
from .subject import Subject


def roundings(draft: Draft, subject: Subject, samples: list[Sample]) -> list[Rounding]:
    """Measured on the last of `samples` that has an answer, for each precision that the weights fit."""
    for sample in reversed(samples):
        statics = subject.static_numbers if sample.statics is None else sample.statics
        histories = [torch.cat([run, statics.expand(len(run), -1)], 1) for run in sample.runs if len(run)]
        flat = [rows.float().flatten().numpy() for rows in histories]
        costs = {precision: draft.rounding_cost(flat, precision) for precision in ("half", "int8")}
        if found := [Rounding(precision, sample.name, *cost) for precision, cost in costs.items() if cost]:
            return found
    return []
