"""Times every feature through every interface, and rewrites those rows of the table in the docs.

`make timings` builds what it needs and runs it; `make timings PARTS="readers outputs"` runs only some parts.
"""

import os
import sys
import time
import warnings

import torch

from engine_times import decoders, engines, journals, restarts, rings
from feed_times import books, columns, readers, real_feeds
from harness import CORES, ROOT, WORK, Row
from model_times import models, precisions, vast
from output_times import jobs, outputs, start
from research_times import judging, tables

MODEL_PARTS = (start, models, precisions, vast)
ENGINE_PARTS = (engines, decoders, restarts, journals, rings)
FEED_PARTS = (readers, books, columns, real_feeds, outputs, jobs, tables, judging)
PARTS = {part.__name__: part for part in (*MODEL_PARTS, *ENGINE_PARTS, *FEED_PARTS)}
UNITS = ((1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns"))
PAGE = ROOT / "docs/timings.md"
# The page ends with the table, whose rows follow this line.
RULE = "|---|--:|--:|--:|--:|--:|---|\n"


def shown(seconds: float | None) -> str:
    if seconds is None:
        return ""
    value, unit = next(
        (seconds * scale, unit) for scale, unit in UNITS if seconds * scale >= 1 or unit == "ns"
    )
    return f"{value:.{int(value < 100) + int(value < 10)}f} {unit}"


def line(row: Row) -> str:
    times = map(shown, (row.rust, row.c, row.python, row.command, row.beside_seconds))
    return f"| {' | '.join((row.what, *times, row.beside))} |"


def rewrite_page(lines: dict[str, str], keeps_others: bool) -> None:
    prose, table = PAGE.read_text().split(RULE)
    others = {old.split(" | ")[0].removeprefix("| "): old for old in table.splitlines() if keeps_others}
    PAGE.write_text(prose + RULE + "".join(f"{text}\n" for text in (others | lines).values()))


def main() -> None:
    chosen = sys.argv[1:]
    if unknown := set(chosen) - set(PARTS):
        sys.exit(f"expected parts among {', '.join(PARTS)}, found {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    os.sched_setaffinity(0, CORES[-1:])
    WORK.mkdir(exist_ok=True)
    for stale in WORK.glob("*.safetensors"):
        stale.unlink()
    lines: dict[str, str] = {}
    for name in dict.fromkeys(chosen or PARTS):
        began = time.perf_counter()
        for row in PARTS[name]():
            assert row.what not in lines, f"two rows are named {row.what!r}"
            lines[row.what] = line(row)
            print(lines[row.what], flush=True)
        print(f"{name} took {time.perf_counter() - began:.0f} s", flush=True)
        rewrite_page(lines, keeps_others=True)
    # Only a whole run knows which rows are no longer made.
    rewrite_page(lines, keeps_others=bool(chosen) or "ATTICK_TEST_DATA" not in os.environ)


if __name__ == "__main__":
    main()
