"""A short cut for large, regular tables: keep their numbers, and the text of few columns."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

import numpy as np
import polars as pl

from wellposed.io.reading.grid import Grid
from wellposed.io.reading.numbers import parse_numbers
from wellposed.io.reading.rows import ROWS_SEARCHED_FOR_HEADER, Rows, rectangle, stripped

_MOST_COLUMNS = 5000  # beyond this, the parser's cost per column outweighs the gain
_WIDE_HEAD_ROWS = 8
_BLOCK_BYTES = 2**22
_EDGE_COLUMNS = 16  # names, targets and groups sit at the edges, and are wanted as written

_Parsed = tuple[np.ndarray, dict[int, pl.Series]]  # every cell's number, and some columns' text


@dataclass(frozen=True)
class _Body:
    """The lines of `text` from `top` on, each of which should have `width` cells."""

    text: bytes
    top: int
    width: int
    wordy: set[int]


def read(
    text: bytes, separator: str, split: Callable[[bytes], Rows], grid_of: Callable[[Rows], Grid]
) -> Grid | None:
    """The same grid as `grid_of(split(text))`, or None if anything needs that general way."""
    lines, is_wide = [], False
    for line in islice(io.BytesIO(text), ROWS_SEARCHED_FOR_HEADER):
        lines.append(line)
        is_wide = len(line) > _MOST_COLUMNS and line.count(separator.encode()) > _MOST_COLUMNS
        if is_wide and len(lines) >= _WIDE_HEAD_ROWS:
            break
    start = b"".join(lines)
    if len(text) < 2 * len(start):
        return None
    try:
        first_rows = split(start)
        head = grid_of(first_rows)
        first_id = int(head.row_ids[0])
        top, wordy = first_id - first_rows.first_row, {0, *head.text_columns.tolist()}
        body = _Body(text, top, len(head.header), wordy)
        if body.width != head.column_ids[-1] + 1:
            return None
        parsed = _in_blocks(body, split) if is_wide else _by_column(body, separator, b"NA" in start)
        if parsed is None:
            return None
        values, columns = parsed
        words = np.zeros(values.shape, bool, order="F")
        for j in wordy:
            values[:, j], words[:, j] = parse_numbers(columns[j], is_part=True)
    except (ValueError, pl.exceptions.PolarsError):
        return None
    if np.isnan(values[np.isnan(values[:, -1])]).all(axis=1).any():
        return None  # an empty row or a comment
    all_rows = cache(lambda: split(text))

    def written(rows: np.ndarray, wanted: np.ndarray) -> list[str]:
        if len(wanted) == 1 and wanted[0] in columns:
            return stripped(columns[wanted[0]].gather(rows - first_id))
        if len(rows) == 1:
            line = next(islice(io.BytesIO(text), top + int(rows[0]) - first_id, None))
            return replace(split(line), first_row=rows[0]).written(rows, wanted)
        return all_rows().written(rows, wanted)

    row_ids = first_id + np.arange(len(values))
    return replace(head, values=values, words=words, row_ids=row_ids, written=written)


def _by_column(body: _Body, separator: str, has_gaps: bool) -> _Parsed | None:
    """Parse a long table straight to numbers."""
    frame = pl.read_csv(
        body.text,
        has_header=False,
        separator=separator,
        skip_lines=body.top,
        schema={str(j): pl.String if j in body.wordy else pl.Float64 for j in range(body.width)},
        null_values={str(j): "NA" for j in range(body.width) if j not in body.wordy}
        if has_gaps
        else None,
    )
    # polars pads a short line with nulls, and lets a quoted cell span lines.
    columns = {j: frame.to_series(j) for j in body.wordy}
    if frame.to_series(-1).has_nulls() or any(
        cells.str.contains("\n", literal=True).any() for cells in columns.values()
    ):
        lines = islice(io.BytesIO(body.text), body.top, None)
        counts = [line.count(separator.encode()) for line in lines]
        if len(counts) != frame.height or set(counts) != {body.width - 1}:
            return None
    for j in body.wordy:
        frame.replace_column(j, pl.Series(str(j), np.zeros(frame.height)))
    return frame.to_numpy(order="fortran", writable=True), columns


def _in_blocks(body: _Body, split: Callable[[bytes], Rows]) -> _Parsed | None:
    """Parse a wide table some lines at a time, since cells as text take thrice their numbers."""
    text, width = body.text, body.width
    stream = io.BytesIO(text)
    bounds = [stream.tell() for _ in stream][body.top - 1 :]
    values = np.empty((len(bounds) - 1, width), order="F")
    edges = [*range(width)[:_EDGE_COLUMNS], *range(width)[-_EDGE_COLUMNS:]]
    kept = sorted({*body.wordy, *edges})
    step = max(_BLOCK_BYTES * len(values) // len(text), 1)
    pieces = []
    for first in range(0, len(values), step):
        block = values[first : first + step]
        end = bounds[first + len(block)]
        rows = split(text[bounds[first] : end - text.endswith(b"\n", 0, end)])
        if len(rows.widths) != len(block) or (rows.widths != width).any():
            return None
        numbers, words = parse_numbers(rows.cells, is_part=True)
        if np.delete(rectangle(words, rows.starts, width).any(axis=0), [*body.wordy]).any():
            return None
        block[:] = rectangle(numbers, rows.starts, width)
        cells = rows.cells.gather((rows.starts[:, None] + kept).ravel())
        pieces += cells.to_list()  # a Series would keep the whole block's text alive
    cells = pl.Series(pieces, dtype=pl.String)
    return values, {j: cells.gather_every(len(kept), i) for i, j in enumerate(kept)}
