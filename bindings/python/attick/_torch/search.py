"""Chooses the lengths at which to trace, and the input on which to check."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .._native import ExportError, Lifted, Refusal
from .subject import ModuleFailed, Subject

FIRST_TICKS = 263
LAST_TICKS = 2111
"""Masks grow with the square of the length, so only a longer example takes the search past this."""


@dataclass
class Found:
    lifted: Lifted
    origins: list[str]
    ticks: int


class Endless(ExportError):
    """A refusal that a longer trace may lift."""


def refused(refusal: Refusal, origins: list[str]) -> ExportError:
    node, problem, try_longer = refusal.args
    return (Endless if try_longer else ExportError)(f"{origins[node]} {problem}")


def lift(subject: Subject, ticks: int) -> Found:
    trace = subject.trace(ticks)
    subject.require_one_meaning(ticks)
    try:
        return Found(trace.lift(), trace.origins, ticks)
    except Refusal as refusal:
        raise refused(refusal, trace.origins) from None


def longest_run(subject: Subject, fails: int) -> int:
    """The longest input that the module takes, given a length at which it fails."""
    runs = len(subject.rows)
    subject.answer(subject.rows)
    while fails - runs > 1:
        middle = (runs + fails) // 2
        try:
            subject.answer(subject.repeated_example(middle))
            runs = middle
        except ModuleFailed:
            fails = middle
    return runs


def find_stream(subject: Subject) -> Found:
    """Traces at over twice the module's reach, and at another length, which must give the same graph."""
    if subject.statics:
        raise ExportError(
            'a stream takes one input. Add static values to each tick\'s row, or export with mode="window"'
        )
    ticks, limit = FIRST_TICKS, max(LAST_TICKS, len(subject.rows))
    longest = None
    while True:
        try:
            found = lift(subject, ticks)
        except ModuleFailed:
            if longest is not None:
                raise
            ticks = longest = longest_run(subject, ticks)
            continue
        except Endless as refusal:
            if longest is not None or ticks >= limit:
                raise ExportError(str(refusal)) from None
            ticks = min(2 * ticks + 1, limit)
            continue
        reach = found.lifted.reach
        if ticks > 2 * reach:
            break
        sees = f"{found.origins[found.lifted.farthest]} sees {reach} ticks"
        if longest is not None:
            raise ExportError(
                f"{sees}, but the module takes at most {longest}, too few to show that the pattern repeats. "
                f"Build its masks and tables for at least {2 * reach + 1} ticks"
            )
        if ticks > limit:
            raise ExportError(f"{sees} of {ticks}, and more of a longer input. Give it a fixed window")
        ticks = 2 * reach + 1

    shorter = max(2 * reach + 1, ticks * 2 // 3)
    try:
        found.lifted.confirm(lift(subject, shorter if shorter < ticks else ticks - 1).lifted)
    except Refusal as refusal:
        raise ExportError(str(refused(refusal, found.origins))) from None
    except ModuleFailed:
        # A module built for one length has nothing that could change with it.
        if longest is None:
            raise
    return found


def check_input(subject: Subject, found: Found) -> tuple[Tensor, Tensor]:
    """Rows that wrap every ring, and PyTorch's answer as `[ticks, outputs]`."""

    def answer(rows: Tensor) -> Tensor:
        outputs = zip(subject.answer(rows), found.lifted.time_axes, strict=True)
        return torch.cat([y.double().movedim(axis, 0).reshape(found.ticks, -1) for y, axis in outputs], 1)

    return subject.answered_rows(found.lifted.draft().random_rows(found.ticks), answer)
