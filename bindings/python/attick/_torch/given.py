"""Turns what the user gave to check on into samples: the example, `check=`, and the recipe."""

from typing import Any

import numpy as np
import torch

from .._native import ExportError
from .._reading import features
from .._results import FeatureRows
from .samples import Sample, varies
from .subject import Subject

FEED_TICKS = 20_000
SIMULATED_TICKS = 2_000
SIMULATED_WINDOWS = 64
FEWEST_FOR_STATISTICS = 16
"""The mean of fewer rows says little of a column, and too much of the rows themselves."""


def given_samples(
    subject: Subject, feed: list[Any] | None, check: Any, recipe: str | None, is_window: bool
) -> list[Sample]:
    samples = [Sample("the example", subject.example_members, is_made_up=not varies(subject.rows))]
    if feed and recipe:
        subject.progress.step("reading the feed")
        found = features(feed, recipe, ticks=FEED_TICKS)
        samples.append(Sample(f"the feed's first {len(found)} rows", histories(found), is_made_up=False))
    elif check is not None:
        runs = histories(check) if isinstance(check, FeatureRows) else arrays(subject, check)
        samples.append(Sample("the check rows", runs, is_made_up=False))
    if recipe is not None:
        samples += simulated(subject, recipe, is_window)
    for sample in samples:
        require_rows(sample, subject.rows.shape[1])
    return samples


def input_statistics(given: list[Sample]) -> list[tuple[float, float]]:
    """Each column's mean and standard deviation over `check=`, or else over an example that varies."""
    own = [sample for sample in given if not sample.is_made_up and not sample.is_simulated]
    rows = torch.cat(own[-1].runs) if own else torch.zeros(0)
    if len(rows) < FEWEST_FOR_STATISTICS:
        return []
    return list(zip(rows.mean(0).tolist(), rows.std(0, correction=0).tolist(), strict=True))


def simulated(subject: Subject, recipe: str, is_window: bool) -> list[Sample]:
    runs = histories(features(None, recipe, ticks=SIMULATED_TICKS))
    if not runs:
        return []  # The recipe thins the ticks to none.
    rows = max(runs, key=len)
    if rows.shape[1] != (inputs := subject.rows.shape[1]):
        raise ExportError(f"expected {inputs} columns from the feature recipe, found {rows.shape[1]}")
    if is_window:
        rows = rows[torch.arange(-len(subject.rows) - SIMULATED_WINDOWS + 1, 0) % len(rows)]
    return [Sample("the simulator's rows", [rows], is_made_up=False, is_simulated=True)]


def histories(found: FeatureRows) -> list[torch.Tensor]:
    """Each symbol's rows, or a basket's, cut where a live model would forget its history."""
    runs = []
    for stream in dict.fromkeys(found.stream.tolist()):
        own = found.stream == stream
        runs += np.split(found.rows[own], np.flatnonzero(found.reset[own]))
    return [torch.tensor(run, dtype=torch.float64) for run in runs if len(run) > 0]


def arrays(subject: Subject, check: Any) -> list[torch.Tensor]:
    """`[ticks, inputs]`, or inputs in the example's layout."""
    try:
        is_tensor = isinstance(check, torch.Tensor)
        x = check.detach().cpu() if is_tensor else torch.tensor(np.array(check, np.float64))
    except (TypeError, ValueError):
        raise TypeError(
            "expected check= to be one array or tensor of numbers, a DataFrame or a feed's paths, found "
            f"{type(check).__name__}. Of a DataLoader or a list of batches, pass one batch's inputs"
        ) from None
    if x.ndim == 2 and x.shape[1] == subject.rows.shape[1]:
        return [x.double()]
    if x.ndim == len(subject.tick_shape) + 1 and x.numel() > 0:
        return [subject.as_rows(member) for member in (x.split(1) if subject.has_batch else [x])]
    raise ValueError(
        f"expected check= of shape [ticks, {subject.rows.shape[1]}] or laid out as the example, "
        f"found {[*x.shape]}"
    )


def require_rows(sample: Sample, inputs: int) -> None:
    if not sum(map(len, sample.runs)):
        raise ValueError(f"expected rows to check on, found none in {sample.name}")
    for run in sample.runs:
        if run.shape[1] != inputs:
            raise ValueError(f"expected {inputs} numbers a tick in {sample.name}, found {run.shape[1]}")
        if len(places := (~run.float().isfinite()).nonzero()) > 0:
            tick, column = places[0].tolist()
            raise ValueError(
                f"expected finite numbers in {sample.name}, as a model takes no others, "
                f"found {run[tick, column]} at tick {tick}, column {column}"
            )
