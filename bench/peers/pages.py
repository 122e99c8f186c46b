"""Writes measured figures into the tables of the docs."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence

from ours import ROOT
from timing import Times

# A row of ratios: the fastest of some rows, over another row.
Ratios = Mapping[str, tuple[Iterable[str], str]]


def figure(x: float) -> str:
    """At least three digits."""
    return f"{x:.{int(x < 100) + int(x < 10)}f}"


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(corner: str, results: Mapping[str, Times], ratios: Ratios, hidden: Container[str] = ()) -> str:
    """A column for each model, with a blank where it was not timed. Hidden rows serve only in ratios."""

    def ratio(times: Times, others: Iterable[str], ours: str) -> str:
        theirs = [times[label] for label in others if label in times]
        return f"{min(theirs) / times[ours]:.2f}" if theirs and ours in times else ""

    lines = [line([corner, *(f"`{name}`" for name in results)]), "|---|" + "--:|" * len(results)]
    for label in dict.fromkeys(label for times in results.values() for label in times if label not in hidden):
        lines.append(
            line([label, *(figure(each[label]) if label in each else "" for each in results.values())])
        )
    for title, labels in ratios.items():
        lines.append(line([f"*{title}*", *(ratio(times, *labels) for times in results.values())]))
    return "\n".join(lines)


def replace_table(page: str, text: str) -> None:
    """Replaces the table that has the same first cell, and prints the new one."""
    print(text, end="\n\n", flush=True)
    corner = re.escape(text.split("|")[1])
    _replace(page, rf"^\|{corner}\|.*(\n\|.*)*", text)


def replace_row(page: str, text: str) -> None:
    """Replaces the row that has the same first cell, and prints the new one."""
    print(text, flush=True)
    _replace(page, rf"^\|{re.escape(text.split('|')[1])}\|.*", text)


def _replace(page: str, pattern: str, text: str) -> None:
    path = ROOT / "docs" / page
    changed, count = re.subn(pattern, lambda _: text, path.read_text(), count=1, flags=re.M)
    if not count:
        raise LookupError(f"{path} has no place for {text.splitlines()[0]}")
    path.write_text(changed)
