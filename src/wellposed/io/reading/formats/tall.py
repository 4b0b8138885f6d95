"""A short cut for long, clean tables, such as genes in rows: parse straight to numbers."""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from wellposed.io.reading.grid import Grid
from wellposed.io.reading.numbers import parse_numbers
from wellposed.io.reading.rows import ROWS_SEARCHED_FOR_HEADER, Rows, stripped

_MOST_COLUMNS = 5000  # beyond this, the parser's cost per column outweighs the gain


def read(
    text: bytes, separator: str, split: Callable[[bytes], Rows], grid_of: Callable[[Rows], Grid]
) -> Grid | None:
    """The same grid as `grid_of(split(text))`, or None if anything needs that general way."""
    if io.BytesIO(text).readline().count(separator.encode()) > _MOST_COLUMNS:
        return None
    start = b"".join(islice(io.BytesIO(text), ROWS_SEARCHED_FOR_HEADER))
    if len(text) < 2 * len(start):
        return None
    try:
        first_rows = split(start)
        head = grid_of(first_rows)
        top, width = int(head.row_ids[0]) - first_rows.first_row, len(head.header)
        wordy = {0, *head.text_columns.tolist()}
        gaps = {str(j): "NA" for j in range(width) if j not in wordy}
        frame = pl.read_csv(
            text,
            has_header=False,
            separator=separator,
            skip_lines=top,
            schema={str(j): pl.String if j in wordy else pl.Float64 for j in range(width)},
            null_values=gaps if b"NA" in start else None,
        )
    except (ValueError, pl.exceptions.PolarsError):
        return None
    if width != head.column_ids[-1] + 1 or not _has_a_full_line_per_row(
        frame, text, top, separator
    ):
        return None

    values = np.empty(frame.shape, order="F")

    def fill(columns: np.ndarray) -> None:
        for j in columns.tolist():
            values[:, j] = np.nan if j in wordy else frame.to_series(j).to_numpy()

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, np.array_split(np.arange(width), pl.thread_pool_size())))
    if np.isnan(values[np.isnan(values[:, -1])]).all(axis=1).any():
        return None  # an empty row or a comment
    words = np.zeros(values.shape, bool, order="F")
    names = {j: frame.to_series(j) for j in wordy}
    for j, cells in names.items():
        values[:, j], words[:, j] = parse_numbers(cells)
    first_id = int(head.row_ids[0])

    def written(rows: np.ndarray, columns: np.ndarray) -> list[str]:
        if len(columns) == 1 and columns[0] in names:
            return stripped(names[columns[0]].gather(rows - first_id))
        if len(rows) == 1:
            line = next(islice(io.BytesIO(text), top + int(rows[0]) - first_id, None))
            return replace(split(line), first_row=rows[0]).written(rows, columns)
        return split(text).written(rows, columns)

    row_ids = first_id + np.arange(frame.height)
    return replace(head, values=values, words=words, row_ids=row_ids, written=written)


def _has_a_full_line_per_row(frame: pl.DataFrame, text: bytes, top: int, separator: str) -> bool:
    """polars pads a short line with nulls, and lets a quoted cell span lines."""
    if b'"' not in text and not frame.to_series(-1).has_nulls():
        return True
    counts = [line.count(separator.encode()) for line in islice(io.BytesIO(text), top, None)]
    return len(counts) == frame.height and set(counts) == {frame.width - 1}
