"""The rows on which a file is judged: the user's own, and made-up ones that reach what those may miss."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .candidate import Candidate
from .subject import ModuleFailed, Subject

SHORT_TICKS = 600
"""The most ticks of a made-up sample that need not reach far."""
MADE_UP_WINDOWS = 16
"""Each window is a whole run of the module, so only some of a made-up sample's are checked."""
WHOLE_SPREAD = 100
PRICE_LEVEL = 50_000.0
PRICE_TICK = 0.5


@dataclass
class Sample:
    name: str
    runs: list[Tensor]
    """Each is one history, as `[ticks, inputs]` in float64."""
    is_made_up: bool = True
    statics: Tensor | None = None
    """In place of the example's."""
    has_own_scale: bool = False
    """Whether it is so unlike the typical rows that the module's rounding on those says nothing of it."""
    is_simulated: bool = False


def varies(rows: Tensor) -> bool:
    return bool((rows != rows[0]).any())


class SampleMaker:
    """Makes up rows, with their static columns last."""

    def __init__(self, subject: Subject, candidate: Candidate, given: list[Sample]) -> None:
        self.subject = subject
        self.candidate = candidate
        self.generator = torch.Generator().manual_seed(0)
        self.inputs = subject.rows.shape[1]
        real = [run for sample in given if not sample.is_made_up for run in sample.runs]
        self.has_real_rows = bool(real)
        pool = torch.cat(real) if real else subject.rows
        self.pool = torch.cat([pool, subject.static_numbers.expand(len(pool), -1)], 1)
        kinds = [torch.full([self.inputs], subject.dtype.is_floating_point)]
        self.is_float = torch.cat(
            kinds + [torch.full([x.numel()], x.is_floating_point()) for x in subject.statics]
        )
        self.is_free = self.is_float.clone()
        """The columns that may take any number."""
        self.is_free[candidate.draft.category_columns] = False
        self.is_free[self.inputs :] = False
        self.needs_example = not self.has_real_rows and not self.answers_random_rows()
        """Whether the module takes only numbers like the example's, as a logarithm does."""

    def answers_random_rows(self) -> bool:
        rows = self.random(self.candidate.ticks)
        try:
            outputs = self.subject.answer(rows[:, : self.inputs], rows[0, self.inputs :])
        except ModuleFailed:
            return False
        return all(y.isfinite().all() for y in outputs)

    def chance(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, dtype=torch.float64)

    def picks(self, among: int, *shape: int) -> Tensor:
        return torch.randint(among, shape, generator=self.generator)

    def random(self, ticks: int) -> Tensor:
        """Of unit variance, with every category of an embedding."""
        rows = torch.from_numpy(self.candidate.draft.random_rows(ticks)).double().view(ticks, -1)
        is_drawn = self.is_float.clone()
        is_drawn[self.candidate.draft.category_columns] = True
        return torch.where(is_drawn, rows, self.in_range(ticks))

    def in_range(self, ticks: int) -> Tensor:
        """Random, within the range of each column of the user's rows."""
        rows = torch.lerp(self.pool.amin(0), self.pool.amax(0), self.chance(ticks, self.pool.shape[1]))
        return torch.where((self.pool == self.pool.round()).all(0), rows.round(), rows).float().double()

    def whole(self, ticks: int) -> Tensor:
        """Positive and far apart, so that their logarithms are finite, and their sums exact."""
        rows = self.random(ticks)
        return torch.where(self.is_free, 1 + (WHOLE_SPREAD * rows.abs()).round(), rows)

    def typical(self, ticks: int) -> Tensor:
        if self.has_real_rows:
            return self.pool[self.picks(len(self.pool), ticks)]
        rows = self.random(ticks)
        return torch.where(self.is_free, self.pool[0] + rows.abs(), rows) if self.needs_example else rows

    def still(self, ticks: int) -> Tensor:
        """Rows that stand for a tick or two, and once for longer than most models see."""
        moves = self.chance(ticks) < 0.5
        moves[ticks // 2 : ticks * 9 // 10] = False
        return self.typical(ticks + 1)[moves.cumsum(0)]

    def with_ties(self, ticks: int) -> Tensor:
        """Whole numbers, and columns that equal one other or all others."""
        rows = self.typical(ticks)
        free = self.is_free.nonzero()[:, 0]
        if len(free) > 0:
            own = rows[:, free]
            own = torch.where(self.chance(ticks, 1) < 0.5, own.round(), own)
            other = own.gather(1, self.picks(len(free), ticks, 1))
            rows[:, free] = torch.where(self.chance(*own.shape) < self.chance(ticks, 1) * 1.1, other, own)
        return rows

    def with_zeros(self, ticks: int) -> Tensor:
        """As absent levels and padding give them."""
        rows = self.typical(ticks)
        is_zero = (self.chance(*rows.shape) < 0.2) | (self.chance(ticks, 1) < 0.1)
        is_zero[: ticks // 3] = False  # A module with no answer to zeros may never recover from them.
        return rows.masked_fill(is_zero & self.is_free, 0.0)

    def prices(self, ticks: int) -> Tensor:
        walk = PRICE_LEVEL + PRICE_TICK * (self.picks(3, ticks, len(self.is_free)) - 1).cumsum(0)
        return torch.where(self.is_free, walk, self.random(ticks))

    def sample(self, name: str, rows: Tensor) -> Sample:
        return Sample(name, [rows[:, : self.inputs]], statics=rows[0, self.inputs :])

    def samples(self) -> Iterator[Sample]:
        """The first is typical of what the module will meet, and for a stream the longest."""
        if self.candidate.is_window:
            short = longest = 3 * self.candidate.ticks + MADE_UP_WINDOWS
        else:
            short, longest = min(self.candidate.ticks, SHORT_TICKS), self.candidate.far_ticks
        yield self.sample(
            "the real rows, shuffled" if self.has_real_rows else "random rows", self.typical(longest)
        )
        if self.has_real_rows:
            yield self.sample("random rows", self.random(short))
        yield self.sample("still prices", self.still(short))
        yield self.sample("rows with ties", self.with_ties(short))
        yield self.sample("rows with zeros", self.with_zeros(short))
        if not self.candidate.is_window and not self.candidate.is_dense:
            # A lag may show only on such rows, as one does whose result is compared with zero.
            rows = self.with_ties(longest)
            rows = torch.where(self.chance(longest, 1) < 0.8, rows, self.with_zeros(longest))
            yield self.sample("a long run with ties and zeros", rows)
        # A module asks for float64 where it needs the digits, and small random numbers never do.
        if self.candidate.first_float64 and self.subject.dtype == torch.float32 and not self.has_real_rows:
            yield replace(self.sample("rows like raw prices", self.prices(short)), has_own_scale=True)
