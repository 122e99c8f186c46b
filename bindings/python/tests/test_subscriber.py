"""Following, from Python, what `attick replay --publish` publishes."""

import csv
import subprocess

import numpy as np
import pytest

import attick
from test_replay import COMMAND


def replay(ring, *arguments):
    command = [COMMAND, "replay", "--publish", ring, "--out", "-", *arguments]
    written = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return list(csv.reader(written.splitlines()[1:]))


def test_a_late_subscriber_gets_what_the_replay_wrote(tmp_path):
    rows = replay(tmp_path / "ring", "--ticks", "300", "--simulated-symbols", "2")
    assert attick.Subscriber(tmp_path / "ring").receive() is None

    subscriber = attick.Subscriber(tmp_path / "ring", from_start=True)
    predictions = list(subscriber)
    labels = [[one.symbol, str(one.sequence), str(one.time_ns), one.status] for one in predictions]
    assert labels == [row[:4] for row in rows]
    answers = np.array([row[4:] for row in rows], dtype=np.float32)
    np.testing.assert_array_equal([one.outputs for one in predictions], answers)
    assert (subscriber.missed, subscriber.writer) == (0, "closed")
    assert (sorted(subscriber.symbols), subscriber.output_names) == (["SIM", "SIM1"], ["down", "flat", "up"])
    assert subscriber.newest("SIM1").sequence == sum(row[0] == "SIM1" for row in rows) - 1
    with pytest.raises(KeyError):
        subscriber.newest("ABSENT")


def test_a_prediction_carries_its_quote_its_times_and_its_run(tmp_path):
    books = tmp_path / "books.csv"
    books.write_text("time_ns,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n1,2.5,3,2.25,4\n2,2.5,5,,\n")
    runs = []
    for _ in range(2):
        replay(tmp_path / "ring", books)
        whole, one_sided = attick.Subscriber(tmp_path / "ring", from_start=True)
        assert (whole.bid_price, whole.bid_size, whole.ask_price, whole.ask_size) == (2.25, 4, 2.5, 3)
        assert np.isnan([one_sided.bid_price, one_sided.bid_size]).all() and one_sided.ask_size == 5
        assert whole.run <= whole.received_ns <= whole.published_ns and whole.run == one_sided.run
        runs.append(whole.run)
    assert runs[0] < runs[1]


def test_what_was_overwritten_is_counted(tmp_path):
    replay(tmp_path / "ring", "--ticks", "70000")
    subscriber = attick.Subscriber(tmp_path / "ring", from_start=True)
    assert subscriber.receive().sequence == subscriber.missed > 0


def test_a_quiet_writer_then_a_dead_one_then_a_new_one(tmp_path):
    ring, books = tmp_path / "ring", tmp_path / "books.csv"
    hour_ns = 3600 * 10**9
    books.write_text(f"time_ns,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n0,2,1,3,1\n{hour_ns},3,1,2,1\n")
    with subprocess.Popen([COMMAND, "replay", books, "--pace", "recorded", "--publish", ring]) as writer:
        try:
            while not ring.exists():
                assert writer.poll() is None
            subscriber = attick.Subscriber(ring, from_start=True)
            first = subscriber.receive()
            assert (first.status, first.outputs) == ("crossed", None)
            assert (subscriber.receive(timeout=0.01), subscriber.writer) == (None, "running")
        finally:
            writer.kill()
    assert (subscriber.receive(), subscriber.writer) == (None, "died")
    replay(ring, "--ticks", "1")
    assert subscriber.writer == "restarted"


def test_other_files_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        attick.Subscriber(tmp_path / "absent")
    with pytest.raises(ValueError, match="expected a prediction ring"):
        attick.Subscriber(__file__)
