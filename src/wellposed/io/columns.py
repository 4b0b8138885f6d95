"""One column of a table as a signal, cut into runs and put in order by other columns."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from wellposed.io.reading import names, roles
from wellposed.io.reading.features import numeric_features
from wellposed.io.reading.formats import read_grid
from wellposed.io.reading.grid import Grid, as_text
from wellposed.io.reading.numbers import MISSING, is_plain_number
from wellposed.io.results import FORMULA, write_csv

# What `is_plain_number` accepts.
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)$"
# The usual times, less those that polars reads and Python does not: year 0 and leap seconds.
_USUAL_MOMENT = (
    r"(?-u)^[12]\d{3}-\d\d-\d\d"
    r"(T\d\d:\d\d(:[0-5]\d(\.\d{1,6})?(Z|[-+][01]\d:?[0-5]\d)?)?)?$"
)
_MOMENT_FORMATS = ("%F", "%FT%R", "%FT%T%.f", "%FT%T%.f%#z")


@dataclass(frozen=True)
class Column:
    """`runs` holds the rows of each group, sorted by the grid's column `order` if there is one."""

    grid: Grid
    name: str
    values: np.ndarray
    weights: np.ndarray | None
    runs: dict[str, np.ndarray]
    order: int | None

    def places(self, rows: np.ndarray) -> list[str]:
        """These rows' positions, as text."""
        grid = self.grid.take_rows(rows)
        return as_text(grid.row_ids + 1) if self.order is None else grid.annotation(self.order)

    def write(self, file: Path, added: dict[str, np.ndarray]) -> None:
        """The whole table with these columns added, as `write_csv` would write it."""
        columns = [_annotation(self.grid, j) for j in range(len(self.grid.header))]
        columns += [_digits(each + 0.0) for each in added.values()]  # the sum turns -0 into 0
        cells = pl.DataFrame({str(j): each for j, each in enumerate(columns)})
        write_csv(file, names.distinct([*self.grid.header, *added]), [])
        with file.open("ab") as stream:
            fields = cells.select(_field(pl.all()))
            fields.write_csv(stream, include_header=False, quote_style="never")


def _text(grid: Grid, column: int) -> pl.Series:
    return pl.Series(grid.text(column), dtype=pl.String)


def _annotation(grid: Grid, column: int) -> pl.Series:
    """`Grid.annotation`, for a long column."""
    text, numbers = _text(grid, column), grid.numbers(column).astype(float)
    marked = np.flatnonzero(~np.isnan(numbers) & ~text.str.contains(_NUMBER).to_numpy())
    return text.scatter(marked, _digits(numbers[marked]))


def _digits(numbers: np.ndarray) -> pl.Series:
    """`as_text`, for many numbers. Polars spells exponents otherwise, so it gets none."""
    text = pl.Series(numbers, nan_to_null=True).cast(pl.String).fill_null("").str.strip_suffix(".0")
    extreme = np.flatnonzero(text.str.contains(r"e|^-?0\.0000").to_numpy())
    distinct, which = np.unique(numbers[extreme], return_inverse=True)
    return text.scatter(extreme, pl.Series(as_text(distinct), dtype=pl.String).gather(which))


def _field(text: pl.Expr) -> pl.Expr:
    """A number stays as it was read. All else is quoted, and is never a formula."""
    is_number = text.str.contains(_NUMBER) & ~text.str.contains(r"^0\d")  # 007 is a name
    guarded = text.str.replace(FORMULA.pattern, "'$1").str.replace_all('"', '""', literal=True)
    return pl.when(is_number).then(text).otherwise('"' + guarded + '"')


def read_column(
    file: Path, column: str | None, by: str | None, order: str | None, weights: str | None
) -> Column:
    grid = read_grid(file, column)
    if 0 < len(totals := roles.summaries(grid.text(0))) < grid.n_rows:
        grid = grid.take_rows(np.delete(np.arange(grid.n_rows), totals))
        grid = grid.noting(f"Left out {names.counted(len(totals), 'row')} named like a summary.")
    place = _find(grid, column) if column else _only_signal(grid, [by, order, weights])
    if grid.header == ["", grid.header[place]] and _are_split_decimals(grid):
        raise ValueError(
            f"{file.name} seems to be one column with decimal commas, which look like separators. "
            "Save it with decimal points, or with a second column."
        )
    values = _numbers(grid, place)
    if np.isnan(values).all():
        raise ValueError(f"The column {grid.header[place]!r} has no values.")
    masses = None if weights is None else _numbers(grid, _find(grid, weights))
    if masses is not None:
        masses = np.where(np.isnan(values), 0.0, masses)
        _refuse(grid, _find(grid, weights or ""), ~(masses >= 0), "a weight of at least 0")
    at = None if order is None else _find(grid, order)
    rows = np.arange(grid.n_rows) if at is None else np.argsort(_positions(grid, at), kind="stable")
    runs = {"": rows} if by is None else _runs(grid, _find(grid, by), rows)
    return Column(grid, grid.header[place], values, masses, runs, at)


def _find(grid: Grid, name: str) -> int:
    if (place := names.position(name, grid.header)) is None:
        raise names.not_found(name, grid.header)
    return place


def _only_signal(grid: Grid, others: list[str | None]) -> int:
    taken = {_find(grid, name) for name in others if name} | set(grid.text_columns.tolist())
    left = [j for j in range(len(grid.header)) if j not in taken]
    left = [j for j in left if not roles.is_added_counter(grid, j)]
    if len(left) != 1:
        raise ValueError(f"Choose the signal with --column, from {names.listed(grid.header, 20)}.")
    if is_plain_number(grid.header[left[0]]) and grid.header[left[0]] != "0":  # pandas' name
        raise ValueError("The first row holds a measurement. Add a header that names the column.")
    return left[0]


def _are_split_decimals(grid: Grid) -> bool:
    is_whole = all(map(str.isdigit, grid.text(1))) and not np.isnan(grid.numbers(0)).any()
    return is_whole and not roles.is_added_counter(grid, 0)


def _numbers(grid: Grid, column: int) -> np.ndarray:
    try:
        only = numeric_features(grid.take_columns([column]), grid.header, keep_empty=True)
    except ValueError as error:
        raise ValueError(str(error).replace(", or --drop the feature", "")) from None
    return only.numbers(0).astype(float)


def _refuse(grid: Grid, column: int, bad: np.ndarray, wanted: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        cell = names.quoted(grid.text(column, [row])[0])
        raise ValueError(f"{cell} at {grid.place(row, column)} must be {wanted}.")


def _runs(grid: Grid, column: int, rows: np.ndarray) -> dict[str, np.ndarray]:
    """The rows by group. Groups have the file's order, and the first of their spellings."""
    cells = _text(grid, column)
    spellings = cells.unique(maintain_order=True)
    groups: dict[str, int] = {}
    numbers = [groups.setdefault(names.fold(each), len(groups)) for each in spellings]
    labels = cells.replace_strict(spellings, numbers).to_numpy()
    blanks = [groups[name] for name in MISSING - {"na"} if name in groups]
    _refuse(grid, column, np.isin(labels, blanks), "the name of a group")
    _, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
    grouped = rows[np.argsort(labels[rows], kind="stable")]
    return dict(zip(cells.gather(firsts), np.split(grouped, np.cumsum(sizes)[:-1])))


def _positions(grid: Grid, column: int) -> np.ndarray:
    if column not in grid.text_columns:
        positions = _numbers(grid, column)
    else:
        positions = _moments(_text(grid, column))
    wanted = "a number, or a date such as 2024-01-31. Rows that are in order need no --order"
    _refuse(grid, column, np.isnan(positions), wanted)
    return positions


def _moments(cells: pl.Series) -> np.ndarray:
    """Seconds since 1970, or NaN. Python reads the rarer forms of ISO 8601."""
    cells = cells.str.replace_all("/", "-", literal=True)
    usual = cells.str.replace(" ", "T", literal=True)
    is_usual, seconds = usual.str.contains(_USUAL_MOMENT).to_numpy(), np.full(len(cells), np.nan)
    for form in _MOMENT_FORMATS:
        left = np.flatnonzero(is_usual & np.isnan(seconds))
        moments = usual.gather(left).str.to_datetime(form, time_unit="us", strict=False)
        seconds[left] = moments.dt.epoch("us").to_numpy() / 1e6
    left = np.flatnonzero(np.isnan(seconds))
    seconds[left] = [_moment(cell) for cell in cells.gather(left)]
    return seconds


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
