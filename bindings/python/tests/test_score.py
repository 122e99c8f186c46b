"""attick.score, on threads and on a Ray of this test's own, which keeps to loopback."""

import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pyarrow.parquet
import pytest
import torch

import attick

DEMO = Path(__file__).parents[3] / "engine/demo.safetensors"
TICKS = [3000, 150_000, 2000]


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    folder = tmp_path_factory.mktemp("days")
    for seed, ticks in enumerate(TICKS):
        with (folder / f"day{seed}.csv").open("w") as file:
            command = ["attick", "book", "--levels=1"]
            subprocess.run([*command, f"--seed={seed}", f"--ticks={ticks}"], stdout=file, check=True)
    return folder


@pytest.fixture(scope="module")
def alone(days, tmp_path_factory):
    return attick.score(days, DEMO, tmp_path_factory.mktemp("alone"), jobs=1)


@pytest.fixture(scope="module")
def ray(alone):
    """Asks for `alone` so that it is made before there is a Ray to make it on."""
    # Not under pytest's folder, whose name is too long for a socket.
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        # Without this file Ray asks cloud metadata servers where it is, even with its reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("HOME", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Loopback only, on Linux too.
        import ray

        ray.init("local", num_cpus=1, include_dashboard=False, object_store_memory=80 << 20, _temp_dir=home)
        try:
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
            yield ray
        finally:
            ray.shutdown()


def contents(scored):
    return [(each.out.name, each.out.read_bytes(), each.statuses) for each in scored]


def test_each_result_is_a_fresh_streams_answer(days, alone):
    assert [sum(each.statuses.values()) for each in alone] == TICKS
    model, table = attick.load(DEMO), pyarrow.parquet.read_table(alone[2].out)
    want = model.stream().run(attick.features(days / "day2.csv", model.recipe).rows)
    assert table["up"].drop_null().to_pylist() == pytest.approx(want[:, 2], abs=1e-5)


def test_a_rerun_skips_only_what_the_same_model_made(days, tmp_path, path):
    attick.export(
        torch.nn.Linear(4, 1), torch.zeros(1, 8, 4), path, mode="stream", features=attick.Features(1)
    )
    runs = [attick.score(days / "day0.csv", model, tmp_path / "out") for model in (DEMO, DEMO, path)]
    assert [scored.skipped for (scored,) in runs] == [False, True, False]


def test_ray_equals_one_process_and_finishes_the_rest_when_a_file_is_bad(ray, days, alone, tmp_path):
    (bad := tmp_path / "bad.csv").write_text("not,a\nfeed,1\n")
    with pytest.raises(attick.ScoreError, match="1 of 4 recordings failed:\nbad.csv: .*expected") as caught:
        attick.score([bad, days], DEMO, tmp_path / "out")
    assert contents(caught.value.scored) == contents(alone)
    assert all(each.skipped for each in attick.score(days, DEMO, tmp_path / "out"))


def test_ray_equals_one_process_after_its_worker_is_killed_in_a_file(ray, days, alone, tmp_path):
    worker, long_day = psutil.Process(ray.get(ray.remote(lambda: os.getpid()).remote())), alone[1].out.name
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(attick.score, days, DEMO, tmp_path)
        while not any(long_day in file.path for file in worker.open_files()):
            assert not running.done(), "the worker was never seen writing the long day"
            time.sleep(0.001)
        worker.kill()
        assert not (tmp_path / long_day).exists()
        assert contents(running.result()) == contents(alone)
    assert sorted(os.listdir(tmp_path)) == sorted(os.listdir(alone[0].out.parent))
