"""Working out which side of a table holds the samples, and what they are called."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from wellposed.io.reading import roles
from wellposed.io.reading.grid import Grid
from wellposed.io.reading.names import counted, listed, not_found, position, positions, repeated


def name_columns(grid: Grid, id_column: str | None, target: str | None) -> list[int]:
    """The columns that could name the rows: the one asked for, if it is here."""
    chosen = position(id_column, grid.header) if id_column is not None else None
    if chosen is not None:
        return [chosen]
    return roles.name_columns(grid, positions(target, grid.header) if target else [])


def samples_in_rows(grid: Grid, name_column: int | None) -> Grid:
    if name_column is None:
        return replace(grid, oriented=True)
    # The column stays within reach of `keep`, as when patients also form the groups.
    names = grid.text(name_column)
    annotations = {grid.header[name_column]: names} | grid.annotations
    rest = grid.without_columns([name_column])
    return replace(rest, row_names=names, annotations=annotations, oriented=True)


def samples_in_columns(grid: Grid, name_column: int, samples: Collection[str] = ()) -> Grid:
    """`samples` are known to be samples, whatever they are called and hold."""
    described = {*grid.text_columns.tolist(), *roles.feature_details(grid.header)}
    aside = sorted(j for j in described - {name_column} if grid.header[j] not in samples)
    source = repr(grid.header[name_column]) if grid.header[name_column] else "an unnamed column"
    notes = [f"Read features from the rows, named by {source}."]
    if aside:
        notes.append(
            f"Set aside {counted(len(aside), 'column')} describing the features: "
            f"{listed(grid.header[j] for j in aside)}."
        )
    rest = grid.without_columns(aside)
    return rest.transposed(name_column - int(np.searchsorted(aside, name_column))).noting(*notes)


def feature_column(grid: Grid, columns: list[int], features: Collection[str]) -> int:
    """The column that names features in rows: the one with the most of a model's `features`."""
    if not features:
        return columns[0] if columns else 0
    return max(columns or [0], key=lambda j: len(set(features).intersection(grid.text(j))))


def orient(
    grid: Grid, target: str | None, id_column: str | None, features: Collection[str]
) -> Grid:
    """Without a sheet, the side that names the target or a model's features holds the features."""
    if grid.oriented:
        return grid
    columns = name_columns(grid, id_column, target)
    if target is not None and not positions(target, grid.header):
        for j in dict.fromkeys([*columns, 0]):
            if positions(target, grid.text(j)):
                return samples_in_columns(grid, j)
        is_tall = grid.n_rows > len(grid.header) or roles.names_features(grid)
        rows = grid.text(columns[0]) if columns and is_tall else []
        advice = " If the target is in a sample sheet, give that with --samples."
        raise not_found(target, grid.header + rows, advice)
    if target is None:
        column = feature_column(grid, columns, features)
        in_rows, in_header = (
            len(set(features).intersection(names)) for names in (grid.text(column), grid.header)
        )
        if in_rows > in_header or (in_rows == in_header and roles.names_features(grid)):
            return samples_in_columns(grid, column)
    return samples_in_rows(grid, sample_column(grid, columns, id_column))


def sample_column(grid: Grid, columns: list[int], id_column: str | None) -> int | None:
    """The likeliest column without repeats; failing that, one that is called an identifier."""
    if id_column is not None:
        return columns[0] if columns else None
    called_so = roles.identifiers(grid)
    unique = (j for j in columns if not repeated(filter(None, grid.text(j))))
    likely = (j for j in unique if j in called_so or j < 2 or grid.n_rows > 9)
    return next(likely, min(called_so, key=lambda j: j not in columns, default=None))
