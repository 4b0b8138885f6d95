"""Excel workbooks."""

import re
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from wellposed.extras import require
from wellposed.io.reading.grid import Grid, as_text
from wellposed.io.reading.limits import open_archive
from wellposed.io.reading.names import fold, listed
from wellposed.io.reading.rows import Rows, to_grid

MAX_SHEET_CELLS = 50_000_000
_FAR_COLUMN = re.compile(rb"""r=["']([A-Z]{2,})\d""")
_FAR_ROW = re.compile(rb"""r=["'][A-Z]+(\d{4,})["'][^>/]*>""")  # a formatted blank ends in />


def read(path: Path, expected: str | None = None) -> Grid:
    """The largest sheet, among those that name `expected` if any does."""
    calamine = require("python_calamine", "excel", "Reading .xlsx files")
    with open_archive(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as part:
                _check_extent(part)
    try:
        with calamine.CalamineWorkbook.from_path(str(path)) as workbook:
            sheets = {}
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                sheets[name] = sheet.to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise ValueError(f"it is not a sound .xlsx workbook ({error}).") from error
    sheets = {name: rows for name, rows in sheets.items() if rows}
    if not sheets:
        raise ValueError("it is empty.")
    merits = {name: _merit(rows, expected) for name, rows in sheets.items()}
    chosen = max(merits, key=lambda name: merits[name])
    fullest = max(merits, key=lambda name: merits[name][1])
    grid = to_grid(Rows.of([as_text(row) for row in sheets.pop(chosen)]), expected)
    if merits[fullest][1] > 2 * merits[chosen][1]:
        grid = replace(grid, larger_sheet=fullest)
    return grid.noting(f"Read the sheet {chosen!r}, not {listed(sheets)}.") if sheets else grid


def _merit(rows: list[list[Any]], expected: str | None) -> tuple[bool, int]:
    top = (fold(cell) for row in rows[:20] for cell in row if isinstance(cell, str))
    return bool(expected and fold(expected) in top), sum(len(row) - row.count("") for row in rows)


def _check_extent(part: IO[bytes]) -> None:
    """The parser allocates the whole rectangle out to the farthest cell, however empty."""
    n_rows, n_columns, overlap = 1000, 26, b""
    while block := part.read(2**22):
        block, overlap = overlap + block, block[-200:]
        n_rows = max([n_rows, *map(int, set(_FAR_ROW.findall(block)))])
        n_columns = max([n_columns, *map(_column_number, set(_FAR_COLUMN.findall(block)))])
        if n_rows * n_columns > MAX_SHEET_CELLS:
            raise ValueError(
                f"a sheet reaches row {n_rows:,} and column {n_columns:,}, past the limit of "
                f"{MAX_SHEET_CELLS:,} cells. Delete stray cells, or save the table as CSV."
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(letters[:7][::-1]))
