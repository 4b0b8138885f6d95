"""From rows of text to a grid: find the header, skip what is not data, check the widths."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wellposed.io.reading.grid import Grid
from wellposed.io.reading.limits import check_shape
from wellposed.io.reading.names import counted, fold
from wellposed.io.reading.numbers import parse_numbers

ROWS_SEARCHED_FOR_HEADER = 100


@dataclass(frozen=True)
class Rows:
    """Rows of any widths, as runs in one long column, so that wide files cost no more than tall."""

    cells: pl.Series
    starts: np.ndarray
    widths: np.ndarray
    first_row: int = 0  # rows of the file above these

    @classmethod
    def of(cls, rows: list[list[str]], first_row: int = 0) -> "Rows":
        widths = np.array([len(row) for row in rows], int)
        cells = pl.Series([cell for row in rows for cell in row], dtype=pl.String)
        return cls(cells, np.cumsum(widths) - widths, widths, first_row)

    def row(self, index: int) -> list[str]:
        return stripped(self.cells.slice(self.starts[index], self.widths[index]))

    def written(self, rows: np.ndarray, columns: np.ndarray) -> list[str]:
        return stripped(self.cells.gather(self.starts[rows - self.first_row] + columns))


def stripped(cells: pl.Series) -> list[str]:
    return cells.fill_null("").str.strip_chars().to_list()


def to_grid(rows: Rows, expected: str | None = None, *, semicolons: bool = False) -> Grid:
    """`expected` is a name that the header should hold, which tells it from a title."""
    values, words = parse_numbers(rows.cells, semicolons=semicolons)
    filled = _filled_counts(rows, values)
    used = np.flatnonzero(filled)
    if not len(used):
        raise ValueError("it is empty.")
    top = _header_row(rows, filled, used, expected)
    header = rows.row(top)
    body = used[used > top]
    comments = [i for i in body[filled[body] < filled[top] / 2 + 1] if _is_comment(rows, i, filled)]
    body = np.setdiff1d(body, comments)
    if not len(body):
        raise ValueError("it has a header but no rows of data.")
    _check_is_header(values[rows.starts[top] :][: rows.widths[top]])
    header = _fit_header(header, rows, body)
    check_shape(len(body), len(header))

    skipped = int((used < top).sum()) + len(comments)
    grid = Grid(
        header,
        rectangle(values, rows.starts[body], len(header)),
        body + rows.first_row,
        np.arange(len(header)),
        rectangle(words, rows.starts[body], len(header)),
        rows.written,
        notes=(f"Skipped {counted(skipped, 'title or comment row')}.",) if skipped else (),
    )
    blank = [j for j, name in enumerate(header) if not name and not any(grid.text(j))]
    return grid.without_columns(blank)


def _filled_counts(rows: Rows, values: np.ndarray) -> np.ndarray:
    """How many cells of each row are not blank."""
    unparsed = np.flatnonzero(np.isnan(values))
    is_blank = pl.first().gather(unparsed).fill_null("").str.strip_chars() == ""
    blanks = unparsed[rows.cells.to_frame().select(is_blank).to_series().to_numpy()]
    before, through = np.searchsorted(blanks, [rows.starts, rows.starts + rows.widths])
    return rows.widths - (through - before)


def _header_row(rows: Rows, filled: np.ndarray, used: np.ndarray, expected: str | None) -> int:
    """The first row that is not much emptier than those below it."""
    searched = used[:ROWS_SEARCHED_FOR_HEADER]
    full = np.quantile(filled[searched], 0.75, method="higher")
    for row in searched[:-1]:
        count = filled[row]
        if count >= full:
            return row
        cells = rows.row(row)
        stands_apart = not filled[row + 1]
        lacks_corner = count == full - 1 and (not cells[0] or (len(cells) == count > 1))
        if lacks_corner and not (stands_apart and cells[0]):
            return row
        names_all_but_index = count > 1 and not cells[0] and all(cells[-count:])
        if (count > max(2, full / 2) or names_all_but_index) and not stands_apart:
            return row
        if count == full - 1 and expected and fold(expected) in map(fold, cells):
            return row
    return searched[-1] if len(searched) == 1 else searched[np.argmax(filled[searched])]


def _is_comment(rows: Rows, row: int, filled: np.ndarray) -> bool:
    first = rows.cells[int(rows.starts[row])] or ""
    return first.startswith("# ") or (first.startswith("#") and filled[row] == 1)


def _check_is_header(numbers: np.ndarray) -> None:
    # Numeric names are whole (gene identifiers) or in order (wavelengths, masses).
    if np.isfinite(numbers).all() and (numbers % 1).any():
        steps = np.diff(numbers)
        if (steps > 0).any() and (steps < 0).any():
            raise ValueError("its first row holds measurements. Add a header that names them.")


def _fit_header(header: list[str], rows: Rows, body: np.ndarray) -> list[str]:
    """The header at the width of the data, to which every row must keep."""
    widths = rows.widths[body]
    usual = int(np.bincount(widths).argmax())
    if usual == len(header) + 1 and (widths == usual).sum() > (widths == len(header)).sum():
        last_cells = rows.written(body[widths == usual] + rows.first_row, np.array([usual - 1]))
        if any(last_cells):
            header = ["", *header]  # R's write.table gives the row names no header
    while not header[-1] and len(header) > widths.min():
        header = header[:-1]
    for row in body[widths != len(header)]:
        if rows.widths[row] < len(header) or any(rows.row(row)[len(header) :]):
            raise ValueError(
                f"row {row + rows.first_row + 1} has {counted(rows.widths[row], 'field')}, but "
                f"the header has {len(header):,}. Look for a stray separator or a cut-off line."
            )
    return header


def rectangle(flat: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(flat, width)
    steps = np.unique(np.diff(starts))
    # Evenly spaced rows, the usual case, need no copy.
    return windows[starts[0] : starts[-1] + 1 : steps[0]] if len(steps) == 1 else windows[starts]
