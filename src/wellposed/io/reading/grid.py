"""The rectangle that every format is read into."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from wellposed.checks import NARROW
from wellposed.io.reading.numbers import is_plain_number


@dataclass(frozen=True)
class Grid:
    """Cells under a header, each a number, a word or missing, and traceable to the file."""

    header: list[str]
    values: Any  # float ndarray or sparse array; NaN for words and missing cells
    row_ids: np.ndarray  # the file's rows and columns, counted from 0
    column_ids: np.ndarray
    words: np.ndarray | None = None  # None where the format holds only numbers
    # Cells as written, given the file's rows and columns; one of the two has length 1.
    written: Callable[[np.ndarray, np.ndarray], list[str]] | None = None
    flipped: bool = False  # the file's columns are the rows here
    oriented: bool = False  # the rows are known to be samples
    row_names: list[str] | None = None
    annotations: dict[str, list[str]] = field(default_factory=dict)  # per row, outside `values`
    notes: tuple[str, ...] = ()
    larger_sheet: str | None = None  # a far fuller worksheet, passed over for lack of the target

    @classmethod
    def of_samples(cls, values: Any, header: list[str], **fields: Any) -> "Grid":
        """A matrix of samples by features, from a binary format."""
        if values.ndim != 2 or values.dtype.kind not in "fiub":
            raise ValueError(
                f"it holds {values.dtype} values of shape {values.shape}, not a matrix of numbers."
            )
        if values.dtype not in (np.float64, *NARROW[: 2 if isinstance(values, np.ndarray) else 1]):
            values = values.astype(np.float64)
        rows, columns = map(np.arange, values.shape)
        return cls(header, values, rows, columns, oriented=True, **fields)

    @property
    def n_rows(self) -> int:
        return len(self.row_ids)

    def text(self, column: int, rows: Any = slice(None)) -> list[str]:
        """A column's cells as written, stripped."""
        if self.written is None:
            return as_text(self.numbers(column)[rows])
        ids = self.row_ids[rows], self.column_ids[[column]]
        return self.written(*(ids[::-1] if self.flipped else ids))

    def numbers(self, column: int) -> np.ndarray:
        values = self.values[:, [column]]
        return (values if isinstance(values, np.ndarray) else values.toarray()).ravel()

    def annotation(self, column: int) -> list[str]:
        """A column's cells, with numbers such as `61,5` respelled so that `float` reads them."""
        numbers = self.numbers(column)
        return [
            text if np.isnan(number) or is_plain_number(text) else respelled
            for text, number, respelled in zip(self.text(column), numbers, as_text(numbers))
        ]

    @cached_property
    def text_columns(self) -> np.ndarray:
        """The columns that have more words than numbers."""
        if self.words is None:
            return np.empty(0, int)
        wordy = np.flatnonzero(self.words.any(axis=0))
        n_numbers = (~np.isnan(self.values[:, wordy])).sum(axis=0)
        return wordy[self.words[:, wordy].sum(axis=0) > n_numbers]

    def origin(self, column: int) -> str:
        return f"{'row' if self.flipped else 'column'} {self.column_ids[column] + 1}"

    def place(self, row: int, column: int) -> str:
        ids = self.row_ids[row] + 1, self.column_ids[column] + 1
        return "row {}, column {}".format(*(ids[::-1] if self.flipped else ids))

    def noting(self, *notes: str) -> "Grid":
        return replace(self, notes=self.notes + notes)

    def take_rows(self, rows: Any) -> "Grid":
        rows = np.asarray(rows, int)
        index = _as_slice(rows)
        return replace(
            self,
            values=self.values[index],
            words=None if self.words is None else self.words[index],
            row_ids=self.row_ids[index],
            row_names=self.row_names and _take(self.row_names, index),
            annotations={name: _take(cells, index) for name, cells in self.annotations.items()},
        )

    def take_columns(self, columns: Any) -> "Grid":
        index = _as_slice(np.asarray(columns, int))
        return replace(
            self,
            header=_take(self.header, index),
            values=self.values[:, index],
            words=None if self.words is None else self.words[:, index],
            column_ids=self.column_ids[index],
        )

    def without_columns(self, columns: Any) -> "Grid":
        if not len(columns):
            return self
        return self.take_columns(np.delete(np.arange(len(self.header)), np.asarray(columns, int)))

    def transposed(self, name_column: int) -> "Grid":
        """Turn features in rows, named in `name_column`, into features in columns."""
        rest = self.without_columns([name_column])
        return replace(
            rest,
            header=self.text(name_column),
            row_names=rest.header,
            values=rest.values.T,
            words=None if rest.words is None else rest.words.T,
            row_ids=rest.column_ids,
            column_ids=rest.row_ids,
            flipped=True,
            oriented=True,
        )


def as_text(cells: Any) -> list[str]:
    """Typed cells as a person would write them: `3`, not `3.0`; nothing where missing."""
    if isinstance(cells, np.ndarray):
        cells = cells.tolist()
    return [_cell_text(cell) for cell in cells]


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).removesuffix(".0")
    if isinstance(cell, bytes):
        cell = cell.decode()
    return "" if cell is None else str(cell).strip()


def _as_slice(index: np.ndarray) -> slice | np.ndarray:
    """A run of positions as a slice, which spares a copy of the matrix."""
    if len(index) and (np.diff(index) == 1).all():
        return slice(int(index[0]), int(index[-1]) + 1)
    return index


def _take(items: list[str], index: slice | np.ndarray) -> list[str]:
    return items[index] if isinstance(index, slice) else [items[i] for i in index.tolist()]
