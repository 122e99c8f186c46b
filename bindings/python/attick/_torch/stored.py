"""Chooses the input and the answer that go into the file, for `attick verify`."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .._native import Draft, ExportError
from .history import History
from .judge import CANCELLING, RESOLUTION, Judge, root_mean_square
from .rounding import Twins
from .samples import SampleMaker
from .subject import ModuleFailed


def with_stored_check(judge: Judge, maker: SampleMaker, statistics: list[tuple[float, float]]) -> Draft:
    """The rows are random, and never the user's own, since a model file gets passed around."""
    subject, candidate = judge.subject, judge.candidate
    subject.progress.step("making the check that is stored in the file")
    problems = []
    for make in maker.random, maker.in_range, maker.whole:
        rows = make(candidate.stored_ticks)
        places = torch.arange(len(rows) - (candidate.ticks - 1 if candidate.is_window else 0))
        history = History(subject, candidate, rows[:, : maker.inputs], rows[0, maker.inputs :], places)
        try:
            for answer in finite_answers(history):
                try:
                    return candidate.draft.with_check(
                        history.file_rows().flatten().numpy(), answer.flatten().numpy(), statistics
                    )
                except ExportError as problem:
                    problems.append(problem)
        except ModuleFailed:
            continue
    if problems:
        raise ExportError(f"{problems[0]}. `attick verify` could hold no device to this module. {CANCELLING}")
    raise ExportError(
        "the module has no finite answer on random rows, nor on rows within the example's range. "
        "Check its weights, and pass real rows as the example"
    )


def finite_answers(history: History) -> Iterator[Tensor]:
    """The module's own answer, or else that with its rounding taken out.

    A device is held to a fixed tolerance of the stored answer. Rounding in the answer would use that up, and
    in 16 bits it is many times more.
    """
    own = history.module_answers()
    if not own.isfinite().all():
        return
    is_near = ((history.file_answers() - own).abs() <= 2 * RESOLUTION * root_mean_square(own)).all()
    if is_near:
        yield own
    unrounded = history.module_answers(watcher=Twins(history.subject.own_dtypes))
    if unrounded.isfinite().all():
        yield unrounded
    if not is_near:
        yield own
