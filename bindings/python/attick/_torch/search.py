"""Chooses the lengths at which to trace a stream, and the length of its longest check."""

from dataclasses import dataclass

from .._native import ExportError, ImportedStream, Refusal
from . import ops
from .candidate import Candidate
from .consistency import require_one_meaning
from .fills import MILDEST, Fill, mildest_fill
from .reach import Reach
from .subject import ModuleFailed, Subject

FIRST_TICKS = 263
LAST_TICKS = 2111
"""Masks grow with the square of the length, so past this the search goes only to a band that is named."""
MOST_MARGIN = 512
"""A pattern counts as repeating once it has gone on for its own length again, or for this many ticks."""
MOST_DENSE_TICKS = 12_000
"""The longest run of a module that has a number for each pair of ticks, at 576 MB a float32 tensor."""
MOST_TICKS = 2**21
FAR_TICKS = 20_000
"""The longest check of a cheap module, unless it names a longer lag."""
FAR_MULTIPLICATIONS = 2**32
FAR_NUMBERS = 2**24
"""In any one tensor."""


@dataclass
class Traced:
    imported: ImportedStream
    origins: list[str]
    ticks: int
    first_float64: str | None
    stated_band: int
    """The longest band of `attick.nn`, which a trace need not show."""
    hidden_fill: Fill | None
    guard: str | None


class Endless(ExportError):
    """A refusal that a longer trace may overcome."""


def ticks_to_show(reach: int) -> int:
    return reach + min(reach, MOST_MARGIN) + 1


def refused(refusal: Refusal, origins: list[str], own_words: dict[int, str]) -> ExportError:
    node, problem, try_longer = refusal.args
    return (Endless if try_longer else ExportError)(f"{origins[node]} {own_words.get(node, problem)}")


class Search:
    def __init__(self, subject: Subject) -> None:
        if subject.statics:
            raise ExportError(
                "a stream takes one input. Add static values to each tick's row, "
                'or export with mode="window"'
            )
        self.subject = subject
        self.longest: int | None = None
        """The longest input that the module takes, once it has failed on a longer one."""
        self.reach = Reach(0)
        """What the first trace showed."""

    @property
    def most_ticks(self) -> int:
        affordable = MOST_DENSE_TICKS if self.reach.is_dense else MOST_TICKS
        return self.longest or max(affordable, len(self.subject.rows))

    def trace(self, ticks: int, is_second: bool = False) -> Traced:
        rows = self.subject.repeated_example(ticks)
        shape = [*self.subject.tick_shape]
        shape.insert(self.subject.time_axis, ticks)
        ops.origin.set("the input")
        source = ops.node("input", [], shape, shape=shape, time_axis=self.subject.time_axis)
        trace, tracer = self.subject.record(rows, source, [source])
        if self.reach.ticks == 0:
            self.reach = tracer.reach
        self.reach.is_dense |= any(node["op"] == "attention" and not node["band"] for node in trace.nodes)
        if ticks < self.named_ticks and not is_second:
            raise Endless("the module names a lag that is longer than the trace")
        if ticks <= LAST_TICKS:
            require_one_meaning(self.subject, ticks)
        stated_band = max(node.get("band") or 0 for node in trace.nodes)
        over_time = (x for x in trace.weighings if x.op["op"] == "attention" or x.shape[-1] == ticks)
        fill = mildest_fill(over_time, MILDEST)
        try:
            return Traced(
                trace.import_stream(),
                trace.origins,
                ticks,
                tracer.first_float64,
                stated_band,
                fill,
                trace.guard,
            )
        except Refusal as refusal:
            raise refused(refusal, trace.origins, trace.refusals) from None

    def runs(self, ticks: int) -> bool:
        self.subject.progress.step(f"trying the module on {ticks} ticks")
        try:
            self.subject.answer(self.subject.repeated_example(ticks), module=self.subject.copy())
        except ModuleFailed:
            return False
        return True

    def find_longest(self, runs: int, fails: int) -> int:
        while fails - runs > 1:
            middle = (runs + fails) // 2
            runs, fails = (middle, fails) if self.runs(middle) else (runs, middle)
        self.longest = runs
        return runs

    @property
    def named_ticks(self) -> int:
        """The length that shows every lag which the module names, as far as it can be run."""
        lengths = [ticks_to_show(lag + 1) for lag in self.reach.hidden_lags if lag < self.most_ticks]
        return min(max(lengths, default=0), self.most_ticks)

    def longer_than(self, ticks: int) -> int | None:
        """The next length at which to look for the end of a band."""
        if ticks < self.named_ticks:
            return self.named_ticks
        limit = max(LAST_TICKS, len(self.subject.rows))
        return min(2 * ticks + 1, limit) if ticks < limit and self.longest is None else None

    def settle(self, ticks: int) -> Traced:
        """Traces at `ticks` or more, until the trace is long enough to show that its pattern repeats."""
        runs = len(self.subject.rows)
        while True:
            try:
                found = self.trace(ticks)
            except ModuleFailed:
                if self.longest is not None:
                    raise
                ticks = self.find_longest(runs, ticks)
                continue
            except Endless as refusal:
                runs = ticks
                if (longer := self.longer_than(ticks)) is None:
                    raise ExportError(str(refusal)) from None
                ticks = longer
                continue
            runs = ticks
            reach = found.imported.reach
            needed = ticks_to_show(reach)
            if ticks >= needed:
                return found
            sees = f"{found.origins[found.imported.farthest]} sees {reach} ticks"
            if self.longest is not None:
                raise ExportError(
                    f"{sees}, but the module takes at most {self.longest}, too few to show that the pattern "
                    f"repeats. Build its masks and tables for at least {needed} ticks"
                )
            if ticks > max(LAST_TICKS, len(self.subject.rows), self.named_ticks):
                raise ExportError(
                    f"{sees} of {ticks}, and more of a longer input. Give it a fixed window or, "
                    "for a scan, export its one step with state="
                )
            ticks = needed

    def candidate(self, ticks: int) -> Candidate:
        """The graph of a trace of `ticks` or more, if one of another length gives the same."""
        found = self.settle(ticks)
        shorter = max(ticks_to_show(found.imported.reach), found.ticks * 2 // 3)
        try:
            found.imported.confirm(self.trace(min(shorter, found.ticks - 1), is_second=True).imported)
        except Refusal as refusal:
            raise ExportError(str(refused(refusal, found.origins, {}))) from None
        except ModuleFailed:
            # A module built for one length has nothing that could change with it.
            self.longest = found.ticks
        candidate = Candidate(
            found.imported.draft(), found.ticks, found.first_float64, found.imported.time_axes
        )
        candidate.stored_ticks = min(max(found.ticks, ticks_to_show(found.stated_band)), self.most_ticks)
        candidate.is_dense = self.reach.is_dense
        candidate.far_ticks = self.far_ticks(candidate)
        candidate.hidden_fill = found.hidden_fill
        candidate.guard = found.guard
        return candidate

    def far_ticks(self, candidate: Candidate) -> int:
        """Past every lag that the module names, and beyond that as far as is cheap."""
        weights = sum(x.numel() for x in self.subject.module.parameters())
        # Each tick of the reach is taken to cost as much as the widest row does.
        multiplications = weights + candidate.draft.reach * self.reach.widest
        cheap = min(FAR_TICKS, FAR_MULTIPLICATIONS // multiplications, FAR_NUMBERS // self.reach.widest)
        far = max(LAST_TICKS, candidate.stored_ticks, self.named_ticks, 0 if self.reach.is_dense else cheap)
        for lag, origin in self.reach.hidden_lags.items():
            if self.longest is None and lag >= self.most_ticks:
                raise ExportError(
                    f"{origin} names a distance of {lag} ticks, and export can check this module on "
                    f"{self.most_ticks} at most. Pass an example that is longer than that distance"
                )
        far = min(far, self.most_ticks)
        if far > candidate.ticks and not self.runs(far):
            far = self.find_longest(candidate.ticks, far)
            candidate.stored_ticks = min(candidate.stored_ticks, far)
        return far
