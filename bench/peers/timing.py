"""Checks and times attick and its peers through one Python loop, so that all are called alike."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

CHECKED_TICKS = 32
ROUND_SECONDS = 0.15
FEWEST_TICKS = 15
# The worst error allowed, over the outputs' root mean square.
FLOAT32_ERROR = 1e-4
HALF_ERROR = 1e-2
INT8_ERROR = 0.2

Times = dict[str, float]


class Peer(NamedTuple):
    rows: np.ndarray  # The input of each tick.
    row: np.ndarray  # Where `run` reads it.
    run: Callable[[], object]
    answer: np.ndarray  # Valid after `store`.
    store: Callable[[int], None]  # What a tick leaves for later, such as moving keys and values into a cache.
    cache: np.ndarray | None = None


def zeros(*shape: int) -> np.ndarray:
    return torch.zeros(shape).numpy()  # Aligned to a cache line, unlike NumPy's own.


def tick(peer: Peer, t: int) -> int:
    """Nanoseconds from input to answer: `store` is not charged."""
    row, source, run = peer.row, peer.rows[t % len(peer.rows)], peer.run
    start = time.perf_counter_ns()
    row[:] = source
    run()
    nanos = time.perf_counter_ns() - start
    peer.store(t)
    return nanos


def require_close(got: np.ndarray, want: np.ndarray, error: float = FLOAT32_ERROR) -> None:
    np.testing.assert_allclose(got, want, rtol=0, atol=error * np.sqrt(np.mean(want**2)), equal_nan=False)


def check(peer: Peer, want: np.ndarray, error: float = FLOAT32_ERROR) -> None:
    """The last answers must be right: by then the zeros in a cold cache have aged out."""
    got = np.empty_like(want)
    for t in range(len(got)):
        tick(peer, t)
        got[t] = peer.answer
    require_close(got[-CHECKED_TICKS:], want[-CHECKED_TICKS:], error)


def median_us(peer: Peer) -> float:
    nanos: list[int] = []
    end = time.perf_counter() + ROUND_SECONDS
    while len(nanos) < FEWEST_TICKS or time.perf_counter() < end:
        nanos.append(tick(peer, len(nanos)))
    return float(np.median(nanos)) / 1e3


@contextmanager
def on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def in_turns(peers: Mapping[str, Peer], rounds: int, *others: Callable[[], Times]) -> Times:
    """Each one's lowest median. Taking turns spreads the host's slow spells over all of them."""
    found: list[Times] = []
    for _ in range(rounds):
        with on_one_core():
            times = {label: median_us(peer) for label, peer in peers.items()}
        for other in others:
            times |= other()
        found.append(times)
    return {label: min(times[label] for times in found) for label in found[0]}
