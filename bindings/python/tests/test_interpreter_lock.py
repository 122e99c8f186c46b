"""Long calls let other Python threads run."""

import os
import sys
import threading
from pathlib import Path

import numpy as np

import attick

DEMO = Path(__file__).parents[3] / "engine/demo.safetensors"


def test_run_releases_it():
    model = attick.load(DEMO)
    stream, rows, calls = model.stream(), np.zeros((10_000, model.inputs), np.float32), []

    def work():
        while len(calls) < 1000 and "stop" not in calls:
            calls.append(stream.run(rows).size)

    # The interpreter then never takes the lock away, so `start` returns only when the worker gives it up.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        (worker := threading.Thread(target=work)).start()
        calls.append("stop")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert calls.index("stop") < 1000


def test_features_releases_it(tmp_path):
    # The reader waits on a pipe that only another Python thread can fill.
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_text, args=("ask,ask_size,bid,bid_size\n101,7,99,5\n",))
    writer.start()
    assert len(attick.features(pipe, attick.Features(levels=1))) == 1
    writer.join()
