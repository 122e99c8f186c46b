"""Many recordings through one model: the job of `attick replay --jobs`, on threads or on Ray."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from . import _native
from ._arguments import (
    Device,
    EngineArguments,
    FeedArguments,
    PathLike,
    Statics,
    engine_arguments,
    feed_arguments,
    is_table,
)
from ._progress import Progress, Report, reporter

Outcome = tuple[bool, str]
"""Whether a recording was skipped, and its counts as JSON."""
Task = tuple[list[Path], Path, int]
"""A recording's files, the path of its result, and the size of the files."""
Submit = Callable[[list[Path], Path], Future[Outcome]]

PROGRESS_EVERY_SECONDS = 0.1
# After Ctrl-C, how long the threads are given to remove their drafts before the call returns.
CLEAN_UP_SECONDS = 0.5


@dataclass(frozen=True)
class Scored:
    """One recording's result."""

    inputs: list[Path]
    out: Path
    skipped: bool
    """An earlier run had made it from the same bytes, with the same model version and settings."""
    statuses: dict[str, int]
    anomalies: dict[str, int]
    account: list[str]
    """How the recording was read, and what of it was passed over."""


@dataclass(frozen=True)
class _Settings:
    feed: FeedArguments
    engine: EngineArguments
    quotes: bool
    overwrite: bool
    input_names: list[str] = field(default_factory=list)


class ScoreError(RuntimeError):
    """Some recordings failed. The others are finished, and a rerun skips them."""

    def __init__(self, scored: list[Scored], failed: dict[Path, BaseException]) -> None:
        super().__init__(scored, failed)
        self.scored, self.failed = scored, failed

    def __str__(self) -> str:
        # repr spells out any escape code in a name.
        causes = "".join(f"\n{repr(path.name)[1:-1]}: {error}" for path, error in self.failed.items())
        return f"{len(self.failed)} of {len(self.failed) + len(self.scored)} recordings failed:{causes}"


def score(
    feeds: PathLike | Iterable[PathLike],
    model: _native.Model | PathLike | None,
    folder: PathLike,
    *,
    jobs: int | None = None,
    device: Device = "cpu",
    threads: int = 1,
    half: bool = False,
    int8: bool = False,
    static: Statics = None,
    format: str | None = None,
    symbols: str | Iterable[str] = (),
    rename: Mapping[str, str] | None = None,
    merge: bool = False,
    ticks: int | None = None,
    extra: PathLike | None = None,
    max_symbols: int | None = None,
    quotes: bool = False,
    out_format: Literal["parquet", "csv"] = "parquet",
    overwrite: bool = False,
    progress: Progress = False,
) -> list[Scored]:
    """Writes a file of predictions into `folder` for each recording in `feeds`, from a fresh state.

    After `ray.init` each recording is a Ray task, and all nodes must see the same paths. Otherwise `jobs`
    threads of this process take them, by default one a core. A result appears whole or not at all, and one
    that is up to date is skipped. If any recording fails, the rest are finished and `ScoreError` is raised.

    The settings are those of `replay`. With `merge`, each of `feeds` is a folder whose files are interleaved
    as one recording. `quotes` adds the best bid and ask to each row, and the columns `stream` and `reset`.

    A file in the way that is no earlier result is replaced only with `overwrite`, and an input never is.
    A warning names the files of a folder that are left out. `progress` is True for a line on standard error,
    or a function that takes the bytes done and their total.
    """
    ray = sys.modules.get("ray")
    is_on_ray = ray is not None and ray.is_initialized()
    if jobs is not None and (is_on_ray or jobs < 1):
        raise ValueError(f"expected jobs of at least 1, and none on Ray, found {jobs}")
    if threads > 1 and not is_on_ray and jobs not in (None, 1):
        raise ValueError(f"expected one job with threads, as their helpers would share cores, found {jobs}")
    if out_format not in ("parquet", "csv"):
        raise ValueError(f'expected "parquet" or "csv" as the out_format, found {out_format!r}')
    if feeds is None or is_table(feeds) or is_table(extra):
        raise TypeError(
            "expected paths to score, which a rerun can look at again; attick.replay takes a table"
        )
    loaded = _native.as_model(model)
    feed = feed_arguments(
        feeds, format, symbols, rename, merge, ticks, extra=extra and os.path.abspath(extra)
    )
    engine = engine_arguments(device, threads, half, int8, static, max_symbols)
    tasks, settings = _plan(loaded, _Settings(feed, engine, quotes, overwrite), folder, out_format)

    scored, failed, all_counts = [], {}, []
    watch = _native.ScoreWatch()
    pool_size = 1 if threads > 1 else jobs
    with (
        _on_ray(ray, loaded, settings)
        if is_on_ray
        else _on_threads(pool_size, loaded, settings, watch) as submit
    ):
        futures = [submit(inputs, out) for inputs, out, _ in tasks]
        if report := reporter(progress, "attick.score"):
            _follow(futures, [size for _, _, size in tasks], watch, report)
        for (inputs, out, _), future in zip(tasks, futures, strict=True):
            if error := future.exception():
                failed[inputs[0]] = getattr(error, "cause", error)  # Ray wraps a task's own error.
            # Listing the folder refreshes a network file system's view of it.
            elif not out.exists() and out.name not in os.listdir(out.parent):
                failed[inputs[0]] = FileNotFoundError(f"{out} is on another node: expected a shared folder")
            else:
                scored.append(_scored(inputs, out, future.result()))
                all_counts.append(future.result()[1])
    if failed:
        raise ScoreError(scored, failed)
    _native.check_scored(settings, all_counts)
    return scored


def _scored(inputs: list[Path], out: Path, outcome: Outcome) -> Scored:
    skipped, text = outcome
    counts = json.loads(text)
    return Scored(inputs, out, skipped, counts["statuses"], counts["anomalies"], counts["account"])


def _plan(
    model: _native.Model, settings: _Settings, folder: PathLike, extension: str
) -> tuple[list[Task], _Settings]:
    """On another thread, so that this one sees Ctrl-C while a large folder is looked through."""
    pool = ThreadPoolExecutor(1)
    planning = pool.submit(_native.plan_scoring, model, settings, folder, extension)
    pool.shutdown(wait=False)
    tasks, input_names, passed_over = planning.result()
    for line in passed_over:
        warnings.warn(line, stacklevel=3)
    return tasks, replace(settings, input_names=input_names)


def _follow(
    futures: list[Future[Outcome]], sizes: list[int], watch: _native.ScoreWatch, report: Report
) -> None:
    """Reports until all are done. Ray's tasks count only once they are."""
    total = sum(sizes)
    done = 0
    while wait(futures, PROGRESS_EVERY_SECONDS).not_done:
        finished = sum(size for future, size in zip(futures, sizes, strict=True) if future.done())
        # It never goes back, and only the last report has the two numbers equal.
        done = max(done, min(finished + watch.bytes_read, total - 1))
        report(done, total)
    report(total, total)


def _score_file(model: _native.Model, settings: _Settings, inputs: list[Path], out: Path) -> Outcome:
    return _native.score_file(model, settings, inputs, out, None)


@contextmanager
def _on_threads(
    jobs: int | None, model: _native.Model, settings: _Settings, watch: _native.ScoreWatch
) -> Iterator[Submit]:
    pool = ThreadPoolExecutor(jobs or os.cpu_count())
    futures: list[Future[Outcome]] = []

    def submit(inputs: list[Path], out: Path) -> Future[Outcome]:
        futures.append(pool.submit(_native.score_file, model, settings, inputs, out, watch))
        return futures[-1]

    try:
        yield submit
    finally:
        watch.stop()
        pool.shutdown(wait=False, cancel_futures=True)
        wait([future for future in futures if future.running()], CLEAN_UP_SECONDS)


@contextmanager
def _on_ray(ray: Any, model: _native.Model, settings: _Settings) -> Iterator[Submit]:
    """Ray itself runs a task again when its worker or node dies."""
    engine = settings.engine
    task = ray.remote(num_cpus=engine.threads, num_gpus=int(engine.device == "cuda"))(_score_file)
    shared = ray.put(model)
    references = []

    def submit(inputs: list[Path], out: Path) -> Future[Outcome]:
        references.append(task.remote(shared, settings, inputs, out))
        return references[-1].future()

    try:
        yield submit
    except BaseException:
        for reference in references:
            ray.cancel(reference)
        raise
