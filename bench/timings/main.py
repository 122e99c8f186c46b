"""Times every feature through every interface, and rewrites those rows of the table in the docs.

`make timings` builds what it needs and runs it; `make timings PARTS="readers outputs"` runs only some parts.
"""

import os
import re
import sys
import warnings

import torch

from feed_times import jobs, outputs, readers, real_file, start
from harness import CORES, ROOT, WORK, Row
from model_times import engines, large, models

PARTS = {part.__name__: part for part in (start, models, large, engines, readers, outputs, jobs, real_file)}
UNITS = ((1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns"))
PAGE = ROOT / "docs/timings.md"


def shown(seconds: float | None) -> str:
    if seconds is None:
        return ""
    value, unit = next(
        (seconds * scale, unit) for scale, unit in UNITS if seconds * scale >= 1 or unit == "ns"
    )
    return f"{value:.{(value < 100) + (value < 10)}f} {unit}"


def line(row: Row) -> str:
    times = map(shown, (row.rust, row.c, row.python, row.command, row.beside_seconds))
    return f"| {' | '.join((row.what, *times, row.beside))} |"


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"expected parts among {', '.join(PARTS)}, found {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    os.sched_setaffinity(0, CORES[-1:])
    WORK.mkdir(exist_ok=True)
    for stale in WORK.glob("*.safetensors"):
        stale.unlink()
    for name in sys.argv[1:] or PARTS:
        for row in PARTS[name]():
            print(text := line(row), flush=True)
            old = rf"^\| {re.escape(row.what)} \|.*$"
            page, found = re.subn(old, text, PAGE.read_text(), flags=re.MULTILINE)
            PAGE.write_text(page if found else f"{page}{text}\n")


if __name__ == "__main__":
    main()
