"""Times attick, MeatPy and itchfeed on one ITCH file: `python bench/peers/itch_readers.py FILE SYMBOL`.

Needs `pip install meatpy itchfeed itchcpp` and `cargo build --release`. `cargo bench -p attick-bench --bench
feeds` leaves simulated days in target/tmp/feeds. Each peer reads the first million messages or fewer.
"""

import datetime
import itertools
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import itch  # type: ignore[import-not-found]
from itch.parser import MessageParser  # type: ignore[import-not-found]
from meatpy.itch50 import ITCH50MarketProcessor, ITCH50MessageReader  # type: ignore[import-not-found]

ATTICK = Path(__file__).parents[2] / "target/release/attick"
MESSAGES = 1_000_000


def attick_books(path: Path, symbol: str) -> int:
    """The whole command, which also starts a process and prints the top of the book."""
    command = [str(ATTICK), "book", str(path), "--symbol", symbol, "--levels", "1"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return 0


def meatpy_book(path: Path, symbol: str) -> int:
    processor = ITCH50MarketProcessor(symbol, datetime.datetime(2024, 1, 2))
    count = 0
    with ITCH50MessageReader(path) as reader:
        for message in itertools.islice(reader, MESSAGES):
            processor.process_message(message)
            count += 1
    return count


def itchfeed_decode(path: Path, _symbol: str) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in itertools.islice(MessageParser().parse_file(file), MESSAGES))


def count_messages(path: Path) -> int:
    data, at, count = path.read_bytes(), 0, 0
    while at < len(data):
        at, count = at + 2 + (data[at] << 8 | data[at + 1]), count + 1
    return count


def main() -> None:
    path, symbol = Path(sys.argv[1]), sys.argv[2]
    total = count_messages(path)
    backend = "C++" if itch.USING_CPP_BACKEND else "Python"
    readers: dict[str, Callable[[Path, str], int]] = {
        "attick book: decode, one book, CSV": attick_books,
        "MeatPy: decode, one book": meatpy_book,
        f"itchfeed ({backend}): decode only": itchfeed_decode,
    }
    for name, read in readers.items():
        start = time.perf_counter()
        messages = read(path, symbol) or total
        print(f"{name:36} {messages / (time.perf_counter() - start) / 1e6:7.2f} M messages/s")


if __name__ == "__main__":
    main()
