"""Joining a sample sheet to a table, by sample name."""

import re
from collections.abc import Collection

from wellposed.io.reading import orientation, roles
from wellposed.io.reading.grid import Grid
from wellposed.io.reading.names import counted, fold, listed, positions, repeated

_ADDED_BY_TOOLS = re.compile(r"^.*/(?=.*\.(?:bam|sam|cel)\b)|\.(?:bam|sam|cel)(?:\.gz)?$|^x(?=\d)")


def join_by_name(
    grid: Grid, sheet: Grid, target: str | None, id_column: str | None, features: Collection[str]
) -> tuple[Grid, Grid]:
    """The table with samples in rows and the sheet, cut to the same samples in the same order."""
    if len(sheet.header) == 1 and target is not None and positions(target, sheet.header):
        raise ValueError("The sample sheet needs a column of sample names to match the table by.")
    keys = orientation.name_columns(sheet, id_column, target) or [0]
    columns = [] if grid.oriented else orientation.name_columns(grid, id_column, target)
    # Each place where the table may name its samples: None is the header.
    header = [name for j, name in enumerate(grid.header) if j not in columns]
    places: dict[int | None, list[str]] = {None: grid.row_names or header}
    if not grid.oriented:
        places |= {j: grid.text(j) for j in columns or [0]}
    if roles.is_added_counter(sheet, 0) and any(
        set(names) == set(sheet.text(0)) and (j is None or not roles.is_added_counter(grid, j))
        for j, names in places.items()
    ):
        keys.append(0)  # the samples really are called 1, 2, 3
    if target is not None and (own := positions(target, sheet.header)):
        tabled = {name for names in places.values() for name in names}
        if len({*sheet.text(own[0])} & tabled) > len(sheet.text(0)) / 2 and not any(
            {*sheet.text(j)} & tabled for j in keys if j != own[0]
        ):
            raise ValueError(f"The target, {target!r}, is the sheet's column of sample names.")
    place, key = _best_match(places, {j: sheet.text(j) for j in keys})
    sheet_names = sheet.text(key)
    if place is not None:
        grid = orientation.samples_in_rows(grid, place)
    elif not grid.oriented:
        column = orientation.feature_column(grid, columns, features)
        grid = orientation.samples_in_columns(grid, column, set(sheet_names))
    if twice := repeated(filter(None, sheet_names)):
        raise ValueError(f"The sample sheet lists {listed(twice)} more than once.")

    names = grid.row_names or []
    pairs = _pairs(names, sheet_names)
    matched = set(pairs.values())
    table_only = [name for i, name in enumerate(names) if i not in pairs]
    sheet_only = [name for i, name in enumerate(sheet_names) if i not in matched]
    notes = [
        f"Left out {counted(len(alone), 'sample')} found only in the {side}: {listed(alone)}."
        for side, alone in (("table", table_only), ("sample sheet", sheet_only))
        if alone
    ]
    if loose := [
        (names[i], sheet_names[k]) for i, k in pairs.items() if names[i] != sheet_names[k]
    ]:
        notes.append(
            f"Matched {counted(len(loose), 'sample name')} spelled otherwise in the sheet, "
            f"such as {loose[0][0]!r} with {loose[0][1]!r}."
        )
    return grid.take_rows(list(pairs)).noting(*notes), sheet.take_rows(list(pairs.values()))


def join_by_position(
    grid: Grid, sheet: Grid, id_column: str | None, features: Collection[str]
) -> Grid:
    """For a sheet or a matrix that has no sample names, and so leaves only their number."""
    readings = [grid]
    if not grid.oriented:
        columns = orientation.name_columns(grid, id_column, None)
        readings = [
            orientation.samples_in_columns(
                grid, orientation.feature_column(grid, columns, features)
            )
        ]
        if not roles.names_features(grid):
            column = orientation.sample_column(grid, columns, id_column)
            readings.append(orientation.samples_in_rows(grid, column))
    fitting = [reading for reading in readings if reading.n_rows == sheet.n_rows]
    if not fitting:
        sizes = " or ".join(f"{reading.n_rows:,}" for reading in readings)
        raise ValueError(
            f"The sample sheet has {counted(sheet.n_rows, 'sample')} but the table has {sizes}, "
            "and one of them has no sample names to match by."
        )
    if len(fitting) > 1:
        raise ValueError(
            f"The table has {sheet.n_rows:,} rows and as many columns, so either could be the "
            "samples. Give --samples a sheet with sample names."
        )
    return fitting[0].noting(
        "Matched the sample sheet by position, for lack of names: both files must list the "
        "samples in the same order."
    )


def _best_match(
    places: dict[int | None, list[str]], keys: dict[int, list[str]]
) -> tuple[int | None, int]:
    """The place in the table and the column of the sheet that share the most names."""
    scores = _scores(places, keys, loosely=False)
    if 2 * max(scores.values())[0] <= len(next(iter(keys.values()))):
        scores = _scores(places, keys, loosely=True)
    place, key = max(scores, key=lambda pair: scores[pair])
    shared, share = scores[place, key]
    if not shared:
        found = " and ".join(listed(filter(None, names), 3) for names in [*places.values()][:2])
        raise ValueError(
            f"No sample name is in both files. The sheet has {listed(keys[key], 3)};\n"
            f"the table has {found}. --id-column chooses the column of names."
        )
    rivals = [pair for pair in scores if (pair[0] is None) != (place is None)]
    rival = max(rivals, key=lambda pair: scores[pair][1], default=None)
    if rival and scores[rival][0] > shared / 2 and scores[rival][1] > 0.8 * share:
        if scores[rival][1] < 1.25 * share:
            raise ValueError(
                "The sheet's sample names match both the table's rows and its columns. "
                "Give samples and features names that differ."
            )
        return rival
    return place, key


def _scores(
    places: dict[int | None, list[str]], keys: dict[int, list[str]], *, loosely: bool
) -> dict[tuple[int | None, int], tuple[int, float]]:
    scores = {}
    for place, names in places.items():
        for key, sheet_names in keys.items():
            shared = len(set(_pairs(names, sheet_names, loosely=loosely).values()))
            # Samples 1 to 50 are also among 20,000 gene numbers, but a smaller share of them.
            scores[place, key] = (shared, shared / max(len(names), 1))
    return scores


def _pairs(names: list[str], sheet_names: list[str], *, loosely: bool = True) -> dict[int, int]:
    """For each of the table's names that the sheet has, its row in the sheet."""
    row_of = {name: row for row, name in enumerate(sheet_names) if name}
    if not loosely and row_of.keys().isdisjoint(names):
        return {}
    pairs = {i: row_of[name] for i, name in enumerate(names) if name in row_of}
    spare = set(row_of.values()) - set(pairs.values())
    if loosely and spare and len(pairs) < len(names):
        loose_rows = _by_loose_name({row: sheet_names[row] for row in spare})
        unpaired = _by_loose_name({i: name for i, name in enumerate(names) if i not in pairs})
        pairs |= {i: loose_rows[name] for name, i in unpaired.items() if name in loose_rows}
    return dict(sorted(pairs.items()))


def _by_loose_name(names: dict[int, str]) -> dict[str, int]:
    """Undo what R (`X01.a` for `01-a`) and featureCounts (`dir/a.bam`) do, where unambiguous."""
    loose = {
        i: re.sub(r"\W", ".", _ADDED_BY_TOOLS.sub("", fold(name))) for i, name in names.items()
    }
    unclear = set(repeated(loose.values()))
    return {name: i for i, name in loose.items() if name not in unclear}
