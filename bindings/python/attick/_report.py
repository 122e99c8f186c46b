"""What an export reports."""

from dataclasses import dataclass


class ExportWarning(UserWarning):
    """The file was written, but the user should know something about it."""


@dataclass(frozen=True)
class Checked:
    """One set of rows on which the file agreed with the module. Errors are over each output's RMS."""

    name: str
    ticks: int
    answers: int
    """Those that were compared in full: the module's answer was finite."""
    error: float
    rounding: float
    """The module's own, or 0 where the file was too near for it to matter."""


@dataclass(frozen=True)
class Rounding:
    """What a lower precision costs on one set of rows, against the file's exact answers."""

    precision: str
    """Either "half" or "int8"."""
    rows: str
    error: float
    largest_changes: float | None
    """The share of answers whose largest output is another; None for a single output."""

    def __str__(self) -> str:
        text = f"with {self.precision}=True on {self.rows}: error {self.error:.1e}"
        if self.largest_changes is None:
            return text
        return f"{text}, and the largest output changes in {self.largest_changes:.2%} of answers"


@dataclass(frozen=True)
class ExportReport:
    """What `export` wrote. Errors are the worst difference from the module, over the output's RMS."""

    path: str
    version: int
    inputs: int
    outputs: int
    warm_up: int
    checked_ticks: int
    error: float
    half_error: float | None
    """With `half=True`, on the stored check; None if the weights do not fit float16."""
    checks: tuple[Checked, ...]
    roundings: tuple[Rounding, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    """How large an input may be for the file to give the module's numbers, where that has a limit."""

    def __str__(self) -> str:
        lines = [
            f"{self.path}: {self.inputs} inputs, {self.outputs} outputs, a warm-up of {self.warm_up} ticks"
        ]
        lines += [
            f"  equal to the module on {check.name}: {check.answers} answers, error {check.error:.1e}"
            if check.answers
            else f"  not compared on {check.name}: the module has no finite answer"
            for check in self.checks
        ]
        lines += [f"  {rounding}" for rounding in self.roundings]
        lines += [f"  note: {note}" for note in self.notes]
        return "\n".join(lines + [f"  warning: {warning}" for warning in self.warnings])
