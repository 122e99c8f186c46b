"""Two attick models tick on a GPU while PyTorch, in the same process, makes calls that wait for kernels.

It checks both sides' answers, prints the longest wait on each, and exits with its streams still open.
"""

import argparse
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

import attick
from models import INPUTS

TICKS = 200


def tick_until(done: threading.Event, stream: attick.Stream, rows: np.ndarray, want: np.ndarray) -> str:
    ticks, longest_s = 0, 0.0
    while ticks == 0 or not done.is_set():
        stream.reset()
        for row, answer in zip(rows, want, strict=True):
            start = time.perf_counter()
            got = stream.step(row)
            longest_s = max(longest_s, time.perf_counter() - start)
            if got is None or not np.abs(got - answer).max() <= 1e-4:
                raise ValueError(f"expected {answer}, found {got}")
        ticks += TICKS
    return f"{ticks} ticks right; the longest took {longest_s * 1e3:.1f} ms, with Python's own pauses"


def use_pytorch() -> str:
    """Loads modules, allocates, frees, synchronises and captures a graph."""
    longest_s = 0.0
    for size in (256, 512, 1024):
        ones = torch.ones(size, size, device="cuda")
        product = (ones @ ones).softmax(-1)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            total = product.sum()
        graph.replay()
        start = time.perf_counter()
        torch.cuda.synchronize()
        longest_s = max(longest_s, time.perf_counter() - start)
        if not abs(total.item() - size) < 0.01:
            raise ValueError(f"expected {size} from PyTorch, found {total.item()}")
        del ones, product, graph, total
        torch.cuda.empty_cache()
    return f"PyTorch right; its longest synchronise took {longest_s * 1e3:.1f} ms"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", nargs=2, help="two files of the benchmark's models")
models = [attick.load(path) for path in parser.parse_args().models]
streams = [model.stream(device="cuda") for model in models]
rows = np.random.default_rng(0).standard_normal((TICKS, INPUTS), np.float32)
done = threading.Event()
with ThreadPoolExecutor() as pool:
    ticking = [
        pool.submit(tick_until, done, stream, rows, model.stream(device="reference").run(rows))
        for model, stream in zip(models, streams, strict=True)
    ]
    try:
        print(use_pytorch())
    finally:
        done.set()
    print(*(future.result() for future in ticking), sep="\n")
