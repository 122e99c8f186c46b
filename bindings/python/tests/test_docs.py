"""Runs the Python blocks and the `attick` command lines of each page in order, and follows its links."""

import gzip
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import attick
import models

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run:.*\n)?```(\w*)\n((?:.*\n)*?)```", re.MULTILINE)
COMMAND = re.compile(r"^(?:.*\| |taskset -c \d+ )?attick (?:.*\\\n)*.*", re.MULTILINE)


def fitted(code):
    """The same in a scratch folder, on any core, and with an end."""
    for text, other in (
        ("/dev/shm/", ""),
        (r"^taskset -c \d+ ", ""),
        (" --follow", ""),
        (" &$", " --ticks 9"),
    ):
        code = re.sub(text, other, code)
    return code


def snippets(page):
    for skipped, language, code in BLOCK.findall(page.read_text()):
        if language == "python" and not skipped:
            yield language, code
        elif language == "sh" and not skipped:
            yield from ((language, line) for line in COMMAND.findall(code))


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """The files that the pages speak of. Formats go by content, so a table will do for any name."""
    folder = tmp_path_factory.mktemp("docs")
    book = ["attick", "book", "--ticks", "6000", "--simulated-symbols", "2"]
    day = subprocess.run(book, check=True, capture_output=True).stdout
    day = day.replace(b"\nSIM,", b"\nAAPL,").replace(b"\nSIM1,", b"\nESH4,")
    (folder / "days").mkdir()
    for name in ("day.csv", "day.dbn.zst", "days/monday.csv", "days/tuesday.csv"):
        (folder / name).write_bytes(day)
    (folder / "day.itch.gz").write_bytes(gzip.compress(day))
    example, recipe = torch.zeros(1, 8, 40), attick.Features(levels=10)
    attick.export(
        models.build("small"), example, folder / "model.safetensors", mode="stream", features=recipe
    )
    return folder


# test_tutorials.py follows the tutorials, since the second goes on from the first.
RUN_ALONE = [page for page in PAGES if any(snippets(page)) and not page.name.startswith("tutorial-")]


@pytest.mark.parametrize("page", RUN_ALONE, ids=lambda page: page.name)
def test_the_code_runs(page, given, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(given, tmp_path / "folder"))
    names = {}
    for language, code in snippets(page):
        if language == "python":
            exec(compile(fitted(code), page.name, "exec"), names)
        else:
            subprocess.run(["bash", "-o", "pipefail", "-c", fitted(code)], check=True, timeout=120)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https:)(.+?)\)", BLOCK.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / (name or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in headings], link
