"""An export from start to end: trace the module, judge the graph by it, and choose the stored check."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .._native import Draft, ExportError
from .._report import Checked, Rounding
from .candidate import Candidate
from .cell import CellSubject, find_cell
from .consistency import require_no_state
from .fills import ENDLESS, STRONG
from .given import given_samples, input_statistics
from .judge import FRAGILE_FLOOR, TOLERANCE, Judge, Mismatch
from .precisions import roundings
from .samples import Sample, SampleMaker
from .search import FIRST_TICKS, Search, ticks_to_show
from .stored import with_stored_check
from .subject import Subject
from .window import find_window

TRIAL_STEPS = 8
"""Enough to see that a cell runs, and that it keeps nothing outside its state."""


@dataclass
class Approved:
    draft: Draft
    checks: list[Checked]
    roundings: list[Rounding]
    warnings: list[str]
    notes: list[str]


def approve(
    subject: Subject,
    is_window: bool,
    feed: list[Any] | None,
    check: Any,
    recipe: str | None,
    describe: Callable[[Draft], Draft],
    warm_up: int | None,
) -> Approved:
    """`describe` adds the names and the recipe to a graph, and refuses those that do not fit it."""
    given = given_samples(subject, feed, check, recipe, is_window)
    # The user's generator is left as it was, even by a module that draws from it.
    with torch.random.fork_rng(devices=[]):
        if isinstance(subject, CellSubject):
            return judged_cell(subject, warm_up, given, describe)
        ticks = subject.find_call([len(subject.rows)] if is_window else [FIRST_TICKS, len(subject.rows)])
        require_no_state(subject, ticks)
        if is_window:
            return judged_window(subject, given, describe)
        search = Search(subject)
        ticks = FIRST_TICKS
        while True:
            candidate = search.candidate(ticks)
            try:
                return judged(subject, candidate, given, describe)
            except Mismatch as mismatch:
                # What starts only after the trace's last tick is a lag that a longer trace will show.
                ticks = min(ticks_to_show(mismatch.first_tick + 1), search.most_ticks)
                if mismatch.first_tick < candidate.ticks or ticks <= candidate.ticks:
                    raise ExportError(str(mismatch)) from None


def judged_cell(
    subject: CellSubject, warm_up: int | None, given: list[Sample], describe: Callable[[Draft], Draft]
) -> Approved:
    require_no_state(subject, subject.find_call([TRIAL_STEPS]))
    try:
        return judged(subject, find_cell(subject, warm_up or 0), given, describe)
    except Mismatch as mismatch:
        raise ExportError(str(mismatch)) from None


def judged_window(subject: Subject, given: list[Sample], describe: Callable[[Draft], Draft]) -> Approved:
    """A strong fill is taken as hidden, unless the checks show scores that outweigh it."""
    for mask_size in STRONG, ENDLESS:
        candidate = find_window(subject, mask_size)
        try:
            return judged(subject, candidate, given, describe)
        except Mismatch as mismatch:
            problem = str(mismatch)
        if not candidate.hidden_fill:
            break
    raise ExportError(problem)


def judged(
    subject: Subject, candidate: Candidate, given: list[Sample], describe: Callable[[Draft], Draft]
) -> Approved:
    candidate.draft = describe(candidate.draft)
    judge = Judge(subject, candidate)
    maker = SampleMaker(subject, candidate, given)
    typical, *others = maker.samples()
    for sample in typical, *given, *others:
        judge.check(sample)
    draft = with_stored_check(judge, maker, input_statistics(given))
    own = [sample for sample in given if not sample.is_made_up and not sample.is_simulated]
    costs = roundings(draft, subject, [typical, *own])
    return Approved(draft, judge.checks, costs, [*doubts(judge, maker), *judge.warnings], limits(candidate))


def limits(candidate: Candidate) -> list[str]:
    """Where the file stops being the module, on inputs that are larger than any it was checked on."""
    found = []
    if fill := candidate.hidden_fill:
        found.append(
            f"{fill}, which the file takes as hidden. That is the module's meaning while scores stay well "
            f"within {fill.size:g}; a fill of -inf holds at any size"
        )
    if candidate.guard:
        found.append(
            f"{candidate.guard} works on integers, which float32 holds up to 2^24. "
            "Where it needs the digits of a larger one, the answer is NaN"
        )
    return found


def doubts(judge: Judge, maker: SampleMaker) -> list[str]:
    """What the user should know of a file that has passed."""
    found = []
    if rough := next((check for check in judge.checks if check.rounding > TOLERANCE), None):
        dtype = str(judge.subject.dtype).removeprefix("torch.")
        found.append(
            f"{dtype} itself is the trouble: on {rough.name} the module's own rounding is "
            f"{rough.rounding:.1e} of an output's RMS, and the file is {rough.error:.1e} from it"
        )
    if judge.gauge.fragile_floor:
        found.append(f"{judge.gauge.fragile_floor} {FRAGILE_FLOOR}")
    fill = judge.candidate.hidden_fill
    if fill and fill.size < STRONG and not maker.has_real_rows:
        found.append(
            f"{fill}, which the file takes as hidden. Large scores would outweigh it: "
            "pass real rows as check=, or fill with -inf"
        )
    return found
