"""What the calls that write do to other files, and what Ctrl-C does to the long ones."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import attick

DEMO = Path(__file__).parents[3] / "engine/demo.safetensors"
HEADER = "symbol,time_ns,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n"


def write_day(path, ticks, header=HEADER):
    path.write_text(header + "".join(f"A,{tick},101,{1 + tick % 7},100,2\n" for tick in range(ticks)))
    return path


def test_score_spares_the_users_file_unless_told_and_an_input_always(tmp_path):
    day = write_day(tmp_path / "day.csv", 20)
    (scored,) = attick.score(day, DEMO, tmp_path / "out")
    scored.out.write_text("the user's own")
    with pytest.raises(attick.ScoreError, match="overwrite=True") as caught:
        attick.score(day, DEMO, tmp_path / "out")
    assert isinstance(caught.value.failed[day], FileExistsError)
    assert scored.out.read_text() == "the user's own"
    assert attick.score(day, DEMO, tmp_path / "out", overwrite=True) == [scored]

    model = tmp_path / "model"
    model.write_bytes(DEMO.read_bytes())
    for used in (day, model):
        before = used.read_bytes()
        scored.out.unlink()
        scored.out.symlink_to(used)
        with pytest.raises(ValueError, match="would overwrite"):
            attick.score(day, model, tmp_path / "out", overwrite=True)
        assert used.read_bytes() == before


def test_score_takes_renames_and_its_receipts_cover_them(tmp_path):
    day = write_day(tmp_path / "day.csv", 20, HEADER.replace("symbol", "whatnot"))
    renames = [{"whatnot": "symbol"}, {"whatnot": "symbol"}, {"whatnot": ""}]
    runs = [attick.score(day, DEMO, tmp_path / "out", rename=rename)[0] for rename in renames]
    assert [run.skipped for run in runs] == [False, True, False]
    assert runs[0].account == runs[1].account and "whatnot" in " ".join(runs[0].account)


def test_score_names_a_file_that_it_leaves_out_and_spells_out_escape_codes(tmp_path):
    write_day(tmp_path / "day.csv", 20)
    (tmp_path / "lost.csv").symlink_to("nowhere")
    (tmp_path / "bad\x1b[2J.csv").write_text("not,a\nfeed,1\n")
    with pytest.warns(UserWarning, match="lost.csv"), pytest.raises(attick.ScoreError) as caught:
        attick.score(tmp_path, DEMO, tmp_path / "out")
    assert "[2J.csv" in str(caught.value) and "\x1b" not in str(caught.value)


def test_score_reports_its_progress(tmp_path, capfd):
    day = write_day(tmp_path / "day.csv", 2000)
    seen = []
    attick.score(day, DEMO, tmp_path / "out", progress=lambda done, total: seen.append((done, total)))
    assert seen == sorted(seen) and seen[-1] == (day.stat().st_size,) * 2
    assert capfd.readouterr().err == ""
    attick.score(day, DEMO, tmp_path / "out", progress=True)
    assert "100%" in capfd.readouterr().err


def test_ctrl_c_stops_score_in_the_middle_of_a_file(tmp_path):
    day = write_day(tmp_path / "day.csv", 1_000_000)
    (earlier,) = attick.score(day, DEMO, tmp_path / "out", ticks=10)
    before = earlier.out.read_bytes()
    threads = set(threading.enumerate())

    def press_ctrl_c(done, total):
        if (tmp_path / "out/.day.parquet.part").exists():
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        attick.score(day, DEMO, tmp_path / "out", device="reference", progress=press_ctrl_c)
    for thread in set(threading.enumerate()) - threads:
        thread.join()
    assert earlier.out.read_bytes() == before
    assert sorted(os.listdir(tmp_path / "out")) == [".day.parquet.json", "day.parquet"]


def test_ctrl_c_stops_entropy():
    weights = np.full((1 << 12, 1 << 12), 2.0**-12)
    handled = []

    # Signals that wait for the call's end are handled once, so a third shows that it looks for them.
    def interrupt_the_third_time(*_):
        handled.append(True)
        if len(handled) == 3:
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt_the_third_time)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
    try:
        with pytest.raises(KeyboardInterrupt):
            attick.entropy(weights)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def test_a_kill_in_the_middle_of_an_export_leaves_the_earlier_model(path):
    # Past this file size the kernel kills the process, inside the write.
    script = """
import resource, signal, sys, torch, attick
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
attick.export(torch.nn.Linear(200, 200), torch.zeros(1, 8, 200), sys.argv[1], mode="stream")
"""
    path.write_bytes(DEMO.read_bytes())
    assert subprocess.run([sys.executable, "-B", "-c", script, path]).returncode == -signal.SIGXFSZ
    draft = path.with_name(f".{path.name}.part")
    assert draft.stat().st_size == 100_000 and path.read_bytes() == DEMO.read_bytes()
    attick.export(torch.nn.Linear(4, 2), torch.zeros(1, 8, 4), path, mode="stream")
    assert attick.load(path).outputs == 2 and not draft.exists()


class Scaled(torch.nn.Module):
    def forward(self, window, scale):
        return window[:, -1, 1:2] * scale


def test_score_takes_the_settings_of_replay(tmp_path, path):
    example = (torch.ones(1, 4, 4), torch.ones(1, 1))
    attick.export(Scaled(), example, path, mode="window", features=attick.Features(1))
    (folder := tmp_path / "monday").mkdir()
    write_day(folder / "a.csv", 20)
    (folder / "b.csv").write_text((folder / "a.csv").read_text().replace("A,", "B,"))
    settings = {"static": {"A": [2], None: [-3]}, "merge": True, "ticks": 30}
    want = attick.replay(folder, path, **settings).to_pandas().astype({"reset": int})
    assert (want.groupby("symbol")["output_0"].last() > 0).tolist() == [True, False]

    (scored,) = attick.score(
        folder, attick.load(path), tmp_path / "out", quotes=True, out_format="csv", **settings
    )
    assert scored.out.name == "monday.csv"
    pd.testing.assert_frame_equal(pd.read_csv(scored.out)[want.columns], want, check_dtype=False)
    with pytest.raises(ValueError, match='static: expected the symbol "C"'):
        attick.score(folder, path, tmp_path / "other", static={"C": [2], None: [-3]})
