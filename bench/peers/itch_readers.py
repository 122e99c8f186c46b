"""Times MeatPy and itchfeed on the first million messages of an ITCH file: `itch_readers.py FILE SYMBOL`.

The `feeds` benchmark runs it beside attick. It needs `pip install meatpy itchfeed itchcpp`.
"""

import contextlib
import datetime
import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path

import itch  # type: ignore[import-not-found]
from itch.parser import MessageParser  # type: ignore[import-not-found]
from meatpy.itch50 import ITCH50MarketProcessor, ITCH50MessageReader  # type: ignore[import-not-found]
from meatpy.lob import ExecutionPriorityExceptionList  # type: ignore[import-not-found]

MESSAGES = 1_000_000


def meatpy_book(path: Path, symbol: str) -> int:
    processor = ITCH50MarketProcessor(symbol, datetime.datetime(2024, 1, 2))
    count = 0
    with ITCH50MessageReader(path) as reader:
        for message in itertools.islice(reader, MESSAGES):
            # It applies a fill that is out of queue order, and then complains.
            with contextlib.suppress(ExecutionPriorityExceptionList):
                processor.process_message(message)
            count += 1
    return count


def itchfeed_decode(path: Path, _symbol: str) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in itertools.islice(MessageParser().parse_file(file), MESSAGES))


def main() -> None:
    path, symbol = Path(sys.argv[1]), sys.argv[2]

    backend = "C++" if itch.USING_CPP_BACKEND else "Python"
    readers: dict[str, Callable[[Path, str], int]] = {
        "MeatPy: decode, one book": meatpy_book,
        f"itchfeed ({backend}): decode only": itchfeed_decode,
    }
    for name, read in readers.items():
        start = time.perf_counter()
        messages = read(path, symbol)
        print(f"{name:36} {messages / (time.perf_counter() - start) / 1e6:7.2f} M messages/s")


if __name__ == "__main__":
    main()
