"""One column of a table as a signal, cut into runs and put in order by other columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from wellposed.io.reading import names, roles
from wellposed.io.reading.features import numeric_features
from wellposed.io.reading.formats import read_grid
from wellposed.io.reading.grid import Grid, as_text
from wellposed.io.reading.numbers import MISSING, is_plain_number
from wellposed.io.results import write_csv


@dataclass(frozen=True)
class Column:
    """`runs` holds the rows of each group, in order. `places` is each row's position, as text."""

    grid: Grid
    name: str
    values: np.ndarray
    weights: np.ndarray | None
    runs: dict[str, np.ndarray]
    places: list[str]

    def write(self, file: Path, added: dict[str, np.ndarray]) -> None:
        """The whole table as CSV, with these columns added."""
        texts = map(self.grid.annotation, range(len(self.grid.header)))
        columns: list[Iterable[Any]] = [map(_number, each) for each in texts]
        columns += [map(_plain, each.tolist()) for each in added.values()]
        write_csv(file, names.distinct([*self.grid.header, *added]), zip(*columns))


class _Digits(float):
    """A number that is written as it was read."""

    __slots__ = ("text",)
    text: str

    def __repr__(self) -> str:
        return self.text


def _number(text: str) -> Any:
    if not is_plain_number(text) or (text[:1] == "0" and text[1:2].isdigit()):  # 007 is a name
        return text
    number = _Digits(text)
    number.text = text
    return number


def _plain(value: float) -> float | str:
    """`3`, not `3.0`; nothing where missing."""
    if value.is_integer() and abs(value) < 1e16:
        return int(value)
    return "" if isnan(value) else value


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
    rows, places = np.arange(grid.n_rows), as_text(grid.row_ids + 1)
    if order is not None:
        at = _find(grid, order)
        rows, places = np.argsort(_positions(grid, at), kind="stable"), grid.annotation(at)
    groups = [""] * grid.n_rows if by is None else _groups(grid, _find(grid, by))
    runs: dict[str, list[int]] = {group: [] for group in groups}
    for row in rows.tolist():
        runs[groups[row]].append(row)
    ordered = {group: np.array(members) for group, members in runs.items()}
    return Column(grid, grid.header[place], values, masses, ordered, places)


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


def _groups(grid: Grid, column: int) -> list[str]:
    cells = grid.text(column)
    blank = np.array([names.fold(cell) in MISSING - {"na"} for cell in cells])
    _refuse(grid, column, blank, "the name of a group")
    spellings: dict[str, str] = {}
    return [spellings.setdefault(names.fold(cell), cell) for cell in cells]


def _positions(grid: Grid, column: int) -> np.ndarray:
    if column not in grid.text_columns:
        positions = _numbers(grid, column)
    else:
        positions = np.array([_moment(cell) for cell in grid.text(column)])
    wanted = "a number, or a date such as 2024-01-31. Rows that are in order need no --order"
    _refuse(grid, column, np.isnan(positions), wanted)
    return positions


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
