"""Many recordings through one model: the job of `attick replay --jobs`, on threads or on Ray."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from . import _native
from ._arguments import PathLike, listed
from ._progress import Progress, Report, reporter

Outcome = tuple[bool, dict[str, int], dict[str, int], list[str]]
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
    model: PathLike,
    folder: PathLike,
    *,
    jobs: int | None = None,
    device: Literal["cpu", "cuda", "reference"] = "cpu",
    half: bool = False,
    format: str | None = None,
    symbols: str | Iterable[str] = (),
    rename: Mapping[str, str] | None = None,
    ticks: int | None = None,
    max_symbols: int | None = None,
    overwrite: bool = False,
    progress: Progress = False,
) -> list[Scored]:
    """Writes a Parquet file of predictions into `folder` for each recording in `feeds`, from a fresh state.

    After `ray.init` each recording is a Ray task, and all nodes must see the same paths. Otherwise `jobs`
    threads of this process take them, by default one a core. A result appears whole or not at all, and one
    that is up to date is skipped. If any recording fails, the rest are finished and `ScoreError` is raised.

    A file in the way that is no earlier result is replaced only with `overwrite`, and an input never is.
    A warning names the files of a folder that are left out. `progress` is True for a line on standard error,
    or a function that takes the bytes done and their total.
    """
    ray = sys.modules.get("ray")
    is_on_ray = ray is not None and ray.is_initialized()
    if jobs is not None and (is_on_ray or jobs < 1):
        raise ValueError(f"expected jobs of at least 1, and none on Ray, found {jobs}")
    if not (paths := [os.fspath(path) for path in listed(feeds)]):
        raise ValueError("expected at least one file or folder to score, found none")
    _native.load(model)  # A damaged model fails here once, not in every task.
    weights = Path(model).read_bytes()
    tasks = _plan(paths, folder, model, overwrite)
    settings: dict[str, Any] = {"device": device, "half": half, "format": format, "overwrite": overwrite}
    settings |= {"symbols": listed(symbols), "ticks": ticks, "max_symbols": max_symbols}
    settings["renames"] = list((rename or {}).items())

    scored, failed = [], {}
    watch = _native.ScoreWatch()
    runner = _on_ray(ray, weights, settings) if is_on_ray else _on_threads(jobs, weights, settings, watch)
    with runner as submit:
        futures = [submit(inputs, out) for inputs, out in tasks]
        if report := reporter(progress, "attick.score"):
            sizes = [sum(file.stat().st_size for file in inputs) for inputs, _ in tasks]
            _follow(futures, sizes, watch, report)
        for (inputs, out), future in zip(tasks, futures, strict=True):
            if error := future.exception():
                failed[inputs[0]] = getattr(error, "cause", error)  # Ray wraps a task's own error.
            # Listing the folder refreshes a network file system's view of it.
            elif not out.exists() and out.name not in os.listdir(out.parent):
                failed[inputs[0]] = FileNotFoundError(f"{out} is on another node: expected a shared folder")
            else:
                scored.append(Scored(inputs, out, *future.result()))
    if failed:
        raise ScoreError(scored, failed)
    return scored


def _plan(
    paths: list[str], folder: PathLike, model: PathLike, overwrite: bool
) -> list[tuple[list[Path], Path]]:
    """On another thread, so that this one sees Ctrl-C while a large folder is looked through."""
    pool = ThreadPoolExecutor(1)
    planning = pool.submit(_native.plan_scoring, paths, folder, model=model, overwrite=overwrite)
    pool.shutdown(wait=False)
    tasks, passed_over = planning.result()
    for line in passed_over:
        warnings.warn(line, stacklevel=3)
    return tasks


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


def _score_file(weights: bytes, inputs: list[Path], out: Path, settings: dict[str, Any]) -> Outcome:
    return _native.score_file(weights, inputs, out, **settings)


@contextmanager
def _on_threads(
    jobs: int | None, weights: bytes, settings: dict[str, Any], watch: _native.ScoreWatch
) -> Iterator[Submit]:
    pool = ThreadPoolExecutor(jobs or os.cpu_count())
    futures: list[Future[Outcome]] = []

    def submit(inputs: list[Path], out: Path) -> Future[Outcome]:
        futures.append(pool.submit(_score_file, weights, inputs, out, settings | {"watch": watch}))
        return futures[-1]

    try:
        yield submit
    finally:
        watch.stop()
        pool.shutdown(wait=False, cancel_futures=True)
        wait([future for future in futures if future.running()], CLEAN_UP_SECONDS)


@contextmanager
def _on_ray(ray: Any, weights: bytes, settings: dict[str, Any]) -> Iterator[Submit]:
    """Ray itself runs a task again when its worker or node dies."""
    task = ray.remote(num_gpus=int(settings["device"] == "cuda"))(_score_file)
    shared, references = ray.put(weights), []

    def submit(inputs: list[Path], out: Path) -> Future[Outcome]:
        references.append(task.remote(shared, inputs, out, settings))
        return references[-1].future()

    try:
        yield submit
    except BaseException:
        for reference in references:
            ray.cancel(reference)
        raise
