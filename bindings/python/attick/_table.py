"""Named columns that NumPy, pandas, polars and Arrow all read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native

ROWS_SHOWN = 10
COLUMNS_SHOWN = 12


class Names(NamedTuple):
    """A column of text, as each row's place among a few names."""

    codes: NDArray[np.uint32]
    names: list[str]


Column = NDArray[Any] | Names


class Table:
    """Columns of equal length. `table[name]` is a NumPy array, in which a missing number is NaN.

    `polars.DataFrame(table)`, `pyarrow.table(table)` and `table.to_pandas()` share its numbers with no copy.
    """

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self._columns = dict(columns)
        self._texts: dict[str, NDArray[np.str_]] = {}

    @property
    def column_names(self) -> list[str]:
        return list(self._columns)

    def __len__(self) -> int:
        first = next(iter(self._columns.values()))
        return len(first.codes if isinstance(first, Names) else first)

    def __contains__(self, name: object) -> bool:
        return name in self.column_names

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise KeyError(f"expected the name of a column, such as {self.column_names[0]!r}, found {name!r}")
        column = self._columns[name]
        if not isinstance(column, Names):
            return column
        if name not in self._texts:
            self._texts[name] = np.array(column.names, dtype=np.str_)[column.codes]
        return self._texts[name]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The columns through Arrow's C stream interface, with null for NaN."""
        return _native.arrow_stream(list(self._contiguous_columns().items()))

    def to_pandas(self) -> Any:
        """A DataFrame on the same memory. `DataFrame.from_arrow` would copy it, to join the columns."""
        import pandas as pd

        columns = {
            name: pd.Index(column.names, dtype=str).take(column.codes)
            if isinstance(column, Names)
            else column
            for name, column in self._contiguous_columns().items()
        }
        return pd.DataFrame(columns, copy=False)

    def __repr__(self) -> str:
        shown = [[name, *_first_cells(column)] for name, column in [*self._columns.items()][:COLUMNS_SHOWN]]
        padded = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in shown]
        title = f"{type(self).__name__}: {len(self):,} rows, {len(self.column_names)} columns"
        return "\n".join([title, *map("  ".join, zip(*padded, strict=True))])

    def _contiguous_columns(self) -> dict[str, Column]:
        return self._columns


def names_of(table: Any, name: str) -> Names:
    """A column of any table, with its distinct values numbered."""
    if isinstance(table, Table) and isinstance(column := table._columns[name], Names):
        return column
    values = table[name]
    rows: Any = slice(None)
    if hasattr(values, "factorize"):
        # pandas finds the distinct values without making a string of every cell.
        rows, values = values.factorize(use_na_sentinel=False)
    names, codes = np.unique(np.asarray(values).astype(np.str_), return_inverse=True)
    return Names(codes.astype(np.uint32)[rows], names.tolist())


def _first_cells(column: Column) -> list[str]:
    if isinstance(column, Names):
        # repr spells out any escape code in a name.
        return [repr(column.names[code])[1:-1] for code in column.codes[:ROWS_SHOWN]]
    return [f"{cell:.8g}" if column.dtype.kind == "f" else str(cell) for cell in column[:ROWS_SHOWN]]
