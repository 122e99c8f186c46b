"""Follows both tutorials in one folder, so that the gateway serves the model that the first one trains."""

import contextlib
import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from test_docs import BLOCK, ROOT

RESEARCH = ROOT / "docs/tutorial-research.md"
GATEWAY = ROOT / "docs/tutorial-gateway.md"
# The gateway gets only the start of the recording.
TICKS = 5000
# Limits only turn a hang into a failure.
LIMIT_SECONDS = 120


def blocks(page, *languages):
    return [(kind, code) for _, kind, code in BLOCK.findall(page.read_text()) if kind in languages]


def shell(code, exit_code=0):
    done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True, timeout=LIMIT_SECONDS)
    assert done.returncode == exit_code, f"{code}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def examples():
    """Each program by name, built with the features of the Rust tests, which have built it already."""
    build = "cargo build --workspace --exclude attick-python --example first_gateway --example mold_sender"
    command = [*build.split(), "--message-format=json-render-diagnostics"]
    lines = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    built = [json.loads(line) for line in lines]
    return {each["target"]["name"]: each["executable"] for each in built if each.get("executable")}


@contextlib.contextmanager
def running(examples, line, *further):
    """A `cargo run` line of the page, in a terminal of its own."""
    name, arguments = re.fullmatch(r"cargo run --release --example (\w+) -- (.*)\n", line).groups()
    command = [examples[name], *arguments.split(), *further]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def trading(examples, gateway_line, venue_line, pause_us):
    """The gateway on any free port, and a venue that sends to it. Both are killed at the end."""
    with running(examples, gateway_line.replace(":26400", ":0")) as gateway:
        port = re.fullmatch(r"listening on 127.0.0.1:(\d+)\n", gateway.stdout.readline())[1]
        venue_line = venue_line.replace("--port 26400 --pause 2000", f"--port {port} --pause {pause_us}")
        with running(examples, venue_line, f"--linger={LIMIT_SECONDS}"):
            yield


def follow_the_research_tutorial():
    names = {}
    for language, code in blocks(RESEARCH, "python", "sh"):
        if language == "python":
            exec(compile(code, RESEARCH.name, "exec"), names)
        else:
            shell(code)


def test_a_model_is_trained_and_then_served_through_a_crash(examples, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    follow_the_research_tutorial()
    recording = Path("test.csv")
    recording.write_text("".join(recording.read_text().splitlines(keepends=True)[: 1 + TICKS]))
    steps = [code.replace("/dev/shm/", "") for _, code in blocks(GATEWAY, "python", "sh")]
    start, venue, tail, strategy, status, restart, tail_again, verify, compare = steps

    # So slowly that the crash comes early in the day.
    with trading(examples, start, venue, pause_us=20_000):
        assert shell(tail).count("\nSIM,") == 2
        exec(compile(strategy, GATEWAY.name, "exec"), {})
        assert " signal " in capsys.readouterr().out.splitlines()[-1]
        assert "running" in shell(status)
    assert "died" in shell(status, exit_code=1)

    # This venue sends the session from its start, and the gateway drops what it has had.
    with trading(examples, restart, venue, pause_us=100):
        _, sequence, _, first_status, *_ = shell(tail_again).splitlines()[1].split(",")
        assert int(sequence) > 0 and first_status == "ok"
        deadline = time.monotonic() + LIMIT_SECONDS
        while f"{TICKS} predictions, each the same to the bit" not in shell(verify):
            assert time.monotonic() < deadline, "the gateway did not reach the end of the day"
            time.sleep(0.2)
    assert "runs 2, the last not closed" in shell(verify)
    shell(compare)


def test_the_rust_in_the_gateway_tutorial_is_that_of_the_example():
    example = " ".join((ROOT / "examples/first_gateway.rs").read_text().split())
    excerpts = [" ".join(code.split()) for _, code in blocks(GATEWAY, "rust")]
    assert excerpts
    assert [excerpt for excerpt in excerpts if excerpt not in example] == []
