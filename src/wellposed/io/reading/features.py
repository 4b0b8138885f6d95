"""Cutting a grid of samples down to its features, and checking that they are numbers."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from wellposed.designs.blocked import Blocked
from wellposed.io.reading import roles
from wellposed.io.reading.grid import Grid
from wellposed.io.reading.names import counted, distinct, listed, quoted

_NUMBER_WITH_MARKS = re.compile(r"[-+]?\d{1,3}([.,]\d{3})+([.,]\d+)?|[-+]?\d+[.,]\d+")
_DATE = re.compile(r"^(\d{1,2}-(Mar|Sep|Oct|Dec|Nov|Apr|Feb)|\d{4}-\d\d-\d\d)$", re.M)


def without_bookkeeping(grid: Grid, taken: list[int], needed: Collection[str]) -> Grid:
    """Leave out the `taken` columns, and identifiers, splits and totals unless `needed`."""
    aside = set(taken)
    if grid.words is not None:  # a binary matrix holds nothing but features
        for kind, columns in (
            ("identifier", roles.identifiers(grid)),
            ("split", roles.splits(grid)),
            ("summary", roles.summaries(grid.header)),
        ):
            columns = [j for j in columns if j not in aside and grid.header[j] not in needed]
            grid = _noting_aside(grid, columns, kind)
            aside.update(columns)
    return grid.without_columns(sorted(aside))


def numeric_features(grid: Grid, needed: Collection[str], *, keep_empty: bool) -> Grid:
    """Set text aside, refuse stray words and infinities, and give each feature its own name."""
    text = [j for j in grid.text_columns.tolist() if not _should_be_numbers(grid, j, needed)]
    grid = _named(_noting_aside(grid, text, "text").without_columns(text))
    if grid.words is not None and grid.words.any():
        row, column = np.unravel_index(grid.words.argmax(), grid.words.shape)
        is_marked = _NUMBER_WITH_MARKS.fullmatch(grid.text(int(column), [row])[0])
        cause = "has an unclear decimal or thousands mark" if is_marked else "is not a number"
        raise _bad_cell(grid, int(row), int(column), cause)
    is_dense = isinstance(grid.values, np.ndarray)
    if isinstance(grid.values, Blocked):
        grid.values.check()
    elif not np.isfinite(grid.values if is_dense else grid.values.data).all():
        grid = _with_gaps_counted(grid, keep_empty)
    if not grid.header:
        raise ValueError(" ".join(["The table has no numeric features.", *grid.notes[-1:]]))
    return grid


def _noting_aside(grid: Grid, columns: list[int], kind: str) -> Grid:
    if not columns:
        return grid
    what = counted(len(columns), f"{kind} {'row' if grid.flipped else 'column'}")
    names = listed((grid.header[j] or grid.origin(j) for j in columns), 20)
    return grid.noting(f"Set aside {what}: {names}.")


def _should_be_numbers(grid: Grid, column: int, needed: Collection[str]) -> bool:
    """Whether a column of mostly words is a feature all the same, and so an error."""
    if grid.header[column] in needed:
        return True
    assert grid.words is not None
    words = grid.text(column, np.flatnonzero(grid.words[:, column])[:20])
    return all(map(_NUMBER_WITH_MARKS.fullmatch, words))


def _named(grid: Grid) -> Grid:
    given = grid.header
    if "" in given:
        given = [name or grid.origin(j) for j, name in enumerate(given)]
    names = distinct(given)
    if names != grid.header:
        changed = [j for j, name in enumerate(names) if name != grid.header[j]]
        examples = ", ".join(f"{quoted(names[j])} is {grid.origin(j)}" for j in changed[:5])
        grid = grid.noting(
            f"Made {counted(len(changed), 'repeated or blank feature name')} distinct: "
            f"{examples}{', and so on' if len(changed) > 5 else ''}."
        )
    dated = [name for name in names if "-" in name and _DATE.match(name)]
    if 0 < len(dated) < len(names) / 2:
        grid = grid.noting(f"A spreadsheet seems to have turned genes into dates: {listed(dated)}.")
    return replace(grid, header=names)


def _with_gaps_counted(grid: Grid, keep_empty: bool) -> Grid:
    if isinstance(grid.values, np.ndarray):
        infinite = np.argwhere(np.isinf(grid.values))
        gaps = np.isnan(grid.values).sum(axis=0)
    else:
        stored = grid.values.tocoo()
        infinite = np.column_stack(stored.coords)[np.isinf(stored.data)]
        gaps = np.bincount(stored.col[np.isnan(stored.data)], minlength=len(grid.header))
    if len(infinite):
        raise _bad_cell(grid, infinite[0, 0], infinite[0, 1], "is infinite")
    if not keep_empty:
        empty = np.flatnonzero(gaps == grid.n_rows).tolist()
        grid = _noting_aside(grid, empty, "empty").without_columns(empty)
        gaps = np.delete(gaps, empty)
    if not gaps.any():
        return grid
    return grid.noting(
        f"Found {counted(gaps.sum(), 'missing value')} "
        f"in {counted(int(np.count_nonzero(gaps)), 'feature')}."
    )


def _bad_cell(grid: Grid, row: int, column: int, cause: str) -> ValueError:
    sample = f" of sample {quoted(grid.row_names[row])}" if grid.row_names else ""
    return ValueError(
        f"{quoted(grid.text(column, [row])[0])} at {grid.place(row, column)} "
        f"({quoted(grid.header[column])}{sample}) {cause}. "
        "Write a plain number, leave the cell empty if it is missing, or --drop the feature."
    )
