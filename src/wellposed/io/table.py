"""Reading a table of samples and features from the files that users have."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wellposed.io.reading import names, roles
from wellposed.io.reading.features import numeric_features, without_bookkeeping
from wellposed.io.reading.formats import format_suffix, read_grid
from wellposed.io.reading.grid import Grid
from wellposed.io.reading.labels import read_target
from wellposed.io.reading.numbers import MISSING
from wellposed.io.reading.orientation import orient
from wellposed.io.reading.sheet import join_by_name, join_by_position

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Table:
    """What `read_table` found.

    Attributes
    ----------
    X : Samples by features: a float array with NaN where missing, or a SciPy CSR array.
    features : Distinct names. The second feature called `A` is `A#2`.
    samples : Names, or numbers from 1 where the file has none.
    y : The target: floats if all are numbers, otherwise strings. None if none was asked for.
    columns : The columns named in `keep`, as strings, with "" where missing.
    notes : One sentence for each thing that was set aside, left out or changed.

    Examples
    --------
    >>> Table(np.ones((1, 2)), ["TP53", "MYC"], ["s1"], None, {}, []).X.shape
    (1, 2)
    """

    X: Any
    features: list[str]
    samples: list[str]
    y: np.ndarray | None
    columns: dict[str, np.ndarray]
    notes: list[str]


def read_table(
    file: FilePath,
    *,
    target: str | None = None,
    samples: FilePath | None = None,
    keep: Iterable[str] = (),
    drop: Iterable[str] = (),
    classes: Iterable[str] | None = None,
    id_column: str | None = None,
    features: Iterable[str] | None = None,
) -> Table:
    """Read samples and features, in either orientation, from any format in docs/tables.md.

    Parameters
    ----------
    file : The table.
    target : The column to predict, in the table or in the sample sheet.
    samples : A sample sheet, matched to the table by sample name.
    keep : Further columns to return in `Table.columns`. They never become features.
    drop : Columns to leave out.
    classes : The labels of the target to keep.
    id_column : The column that names the rows, in the table or in the sample sheet.
    features : The names that a model needs. They settle the orientation and select nothing.

    Raises
    ------
    ValueError : The content is wrong or ambiguous.
    OSError : A file cannot be opened.
    ImportError : The format needs an extra that is not installed.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "tumours.csv")
    ...     _ = file.write_text("id;type;TP53;MYC\\n01;ALL;1,5;2\\n02;AML;NA;4\\n")
    ...     table = read_table(file, target="type")
    >>> table.samples, table.features, table.y.tolist()
    (['01', '02'], ['TP53', 'MYC'], ['ALL', 'AML'])
    >>> table.X.tolist(), table.notes
    ([[1.5, 2.0], [nan, 4.0]], ['Found 1 missing value in 1 feature.'])
    """
    if classes is not None and target is None:
        raise ValueError("--classes chooses among the labels of a target: give --target too.")
    needed = frozenset(_as_list(features))
    wanted = _as_list(keep) + _as_list(target)
    grid = read_grid(Path(file), target if samples is None else None, needed)
    if grid.larger_sheet is not None:
        raise ValueError(
            f"In {Path(file).name}, {target!r} is not in the largest sheet, {grid.larger_sheet!r}. "
            "Give the workbook as --samples too, or save the sheet that you mean by itself."
        )
    # Dropping comes before and after orienting, so that it reaches columns and rows alike.
    dropped = [name for name in _as_list(drop) if not names.positions(name, wanted)]
    grid, dropped = _drop(grid, dropped, [])
    if not grid.n_rows or not grid.header:
        raise ValueError(f"{Path(file).name} holds no samples or no features.")
    grid, sheet = _samples_in_rows(grid, samples, target, id_column, needed)
    grid, unknown = _drop(grid, dropped, [*grid.annotations, *(sheet.header if sheet else ())])
    if unknown:
        raise names.not_found(unknown[0], grid.header)

    cells, taken = _find_columns(grid, sheet, wanted)
    sample_names = grid.row_names or [str(i + 1) for i in range(grid.n_rows)]
    grid = replace(grid, row_names=sample_names, annotations=cells)
    grid = _without_blank_samples(without_bookkeeping(grid, taken, needed))
    y = None
    if target is not None:
        labels = None if classes is None else _as_list(classes)
        rows, y, notes = read_target(grid.annotations[target], grid.row_names or [], target, labels)
        grid = grid.take_rows(rows).noting(*notes)
    grid = numeric_features(grid, needed, keep_empty=target is None)
    if twice := names.repeated(grid.row_names or []):
        grid = grid.noting(f"Some samples share a name: {names.listed(twice)}.")

    X = grid.values
    if isinstance(X, np.ndarray) and not (X.flags.forc and X.flags.writeable):
        X = X.copy(order="K")
    columns = {
        name: np.array(["" if names.fold(cell) in MISSING else cell for cell in column], str)
        for name, column in grid.annotations.items()
        if name != target or wanted.count(name) > 1
    }
    return Table(X, grid.header, grid.row_names or [], y, columns, list(grid.notes))


def read_annotations(file: FilePath) -> dict[str, dict[str, str]]:
    """Read a table that describes features: for each name in its first column, the other cells.

    The different values of a repeated feature are joined with ", ".

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "symbols.csv")
    ...     _ = file.write_text("probe,symbol\\n1007_s_at,DDR1\\n1007_s_at,MIR4640\\n")
    ...     read_annotations(file)
    {'1007_s_at': {'symbol': 'DDR1, MIR4640'}}
    """
    grid = read_grid(Path(file))
    first = 1 if roles.is_added_counter(grid, 0) and len(grid.header) > 2 else 0
    if len(grid.header) < 2:
        raise ValueError(
            f"{Path(file).name} needs a column of feature names and at least one more."
        )
    features = grid.text(first)
    found: dict[str, dict[str, str]] = {feature: {} for feature in features if feature}
    for j, column in list(enumerate(names.distinct(grid.header)))[first + 1 :]:
        values: dict[str, dict[str, None]] = {feature: {} for feature in features}
        for feature, cell in zip(features, grid.text(j)):
            if names.fold(cell) not in MISSING:
                values[feature][cell] = None
        for feature, annotation in found.items():
            annotation[column] = ", ".join(values[feature])
    return found


def _as_list(given: Iterable[str] | None) -> list[str]:
    if given is None:
        return []
    return [given] if isinstance(given, str) else [str(name) for name in given]


def _samples_in_rows(
    grid: Grid,
    samples: FilePath | None,
    target: str | None,
    id_column: str | None,
    needed: Collection[str],
) -> tuple[Grid, Grid | None]:
    """The table with its samples in rows, and the sheet's rows for them."""
    sheet = None if samples is None else read_grid(Path(samples), target)
    if id_column is not None:
        known = [*grid.annotations, *(sheet.header if sheet else ()), *grid.header]
        if not names.positions(id_column, known):
            raise names.not_found(id_column, known)
        if grid.oriented and names.positions(id_column, list(grid.annotations)):
            grid = replace(grid, row_names=_find_columns(grid, None, [id_column])[0][id_column])
    if samples is None or sheet is None:
        return orient(grid, target, id_column, needed), None
    grid = grid.noting(*(f"In the sample sheet: {note}" for note in sheet.notes))
    if format_suffix(Path(samples)) == ".cls" or (grid.oriented and grid.row_names is None):
        return join_by_position(grid, sheet, id_column, needed), sheet
    return join_by_name(grid, sheet, target, id_column, needed)


def _find_columns(
    grid: Grid, sheet: Grid | None, wanted: list[str]
) -> tuple[dict[str, list[str]], list[int]]:
    """The cells of each wanted column, and the table's columns that are thereby not features."""
    in_sheet, beside = sheet.header if sheet else [], list(grid.annotations)
    cells, taken = {}, []
    for name in wanted:
        copies = names.positions(name, grid.header)
        if sheet and (j := names.position(name, in_sheet)) is not None:
            cells[name] = sheet.annotation(j)
        elif (j := names.position(name, beside)) is not None:
            cells[name] = grid.annotations[beside[j]]
        elif (j := names.position(name, grid.header)) is not None:
            cells[name] = grid.annotation(j)
            taken.append(j)
        else:
            raise names.not_found(name, in_sheet + beside + grid.header)
        # A copy of the target would give the answer away, but the gene SET is no copy of `set`.
        taken += [j for j in copies if grid.header[j] not in roles.GENES_LIKE_SPLITS]
    return cells, taken


def _drop(grid: Grid, dropped: list[str], elsewhere: list[str]) -> tuple[Grid, list[str]]:
    """The grid without the `dropped` columns, and the names that are neither here nor elsewhere."""
    found = {name: names.positions(name, grid.header) for name in dropped}
    unknown = [name for name in dropped if not found[name] and not names.positions(name, elsewhere)]
    return grid.without_columns([j for columns in found.values() for j in columns]), unknown


def _without_blank_samples(grid: Grid) -> Grid:
    """Leave out totals, and samples without a single value, such as a footnote."""
    sample_names = grid.row_names or []
    summaries, blank = roles.summaries(sample_names), []
    if isinstance(grid.values, np.ndarray) and grid.header:
        suspects = np.flatnonzero(np.isnan(grid.values[:, -1]))
        suspects = suspects[np.isnan(grid.values[suspects]).all(axis=1)]
        blank = [i for i in suspects.tolist() if grid.words is None or not grid.words[i].any()]
    for rows, reason in ((summaries, "named like a summary"), (blank, "with no values")):
        if rows:
            left_out = names.listed(sample_names[i] for i in rows)
            grid = grid.noting(
                f"Left out {names.counted(len(rows), 'sample')} {reason}: {left_out}."
            )
    rows_left = np.delete(np.arange(grid.n_rows), summaries + blank)
    if not len(rows_left):
        raise ValueError("No sample of the table has a value.")
    return grid.take_rows(rows_left)
