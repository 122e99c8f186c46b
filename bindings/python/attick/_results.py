"""The tables that a feed gives. Any two of one feed join on `symbol` and `sequence`."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._table import Column, Names, Table

Parts = tuple[list[tuple[str, Any]], dict[str, int], list[str]]
"""The columns, anomalies and account, as the native module gives them."""


class TickTable(Table):
    """A row a tick, in feed order.

    The first columns are `symbol`, `sequence` (the symbol's count of ticks), `time_ns`, `status`,
    `bid_price`, `bid_size`, `ask_price` and `ask_size`. `table.name` is `table["name"]`.
    """

    symbol: NDArray[np.str_]
    sequence: NDArray[np.int64]
    time_ns: NDArray[np.int64]
    status: NDArray[np.str_]
    reset: NDArray[np.bool_]
    """True where a live model would forget its history first: no training window or label may span it."""
    anomalies: dict[str, int]
    account: list[str]
    """How the input was read, and which messages, symbols and files were passed over."""

    def __init__(self, parts: Parts) -> None:
        columns, self.anomalies, self.account = parts
        super().__init__({name: Names(*each) if isinstance(each, tuple) else each for name, each in columns})

    def __getattr__(self, name: str) -> NDArray[Any]:
        # Unpickling asks for attributes before there are any columns.
        if name.startswith("_") or name not in self:
            raise AttributeError(f"{type(self).__name__} has no attribute or column {name!r}")
        return self[name]


class Predictions(TickTable):
    """A model's answer to every tick, with a column for each output. It is NaN where a tick has no answer."""

    output_names: list[str]

    def __init__(self, parts: Parts, output_names: list[str]) -> None:
        super().__init__(parts)
        self.output_names = output_names

    @cached_property
    def outputs(self) -> NDArray[np.float32]:
        """A copy of the outputs, as `[ticks, outputs]`."""
        return np.stack([self[name] for name in self.output_names], axis=-1)


class FeatureRows(TickTable):
    """The rows that a model would get from a feed. Ticks that do not reach the model are left out."""

    rows: NDArray[np.float32]
    """`[rows, features]`. Each feature is also a column of the table."""
    columns: list[str]
    """The features' names."""
    stream: NDArray[np.int64]
    """Rows with the same number make one sequence for the model: a symbol's, or a whole basket's."""
    mid: NDArray[np.float64]
    """In currency units. NaN for a table of ready features."""

    def __init__(self, parts: Parts, columns: list[str], values: NDArray[np.float32]) -> None:
        super().__init__(parts)
        self.columns = columns
        self.rows = values.reshape(-1, len(columns))
        self._columns |= dict(zip(columns, self.rows.T, strict=True))

    def _contiguous_columns(self) -> dict[str, Column]:
        return self._columns | dict(zip(self.columns, self._by_feature, strict=True))

    @cached_property
    def _by_feature(self) -> NDArray[np.float32]:
        """Training takes the values row by row, and Arrow column by column, so they are turned once."""
        return np.ascontiguousarray(self.rows.T)

    def __reduce__(self) -> tuple[Any, ...]:
        """Stores the values once, where each view of them would be stored again."""
        own = [(name, column) for name, column in self._columns.items() if name not in self.columns]
        return FeatureRows, ((own, self.anomalies, self.account), self.columns, self.rows)
