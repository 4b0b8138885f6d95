"""Parquet files."""

from pathlib import Path

import numpy as np
import polars as pl

from wellposed.io.reading.grid import Grid, as_text
from wellposed.io.reading.limits import check_bytes, check_shape
from wellposed.io.reading.numbers import parse_numbers


def read(path: Path) -> Grid:
    scan = pl.scan_parquet(path.resolve(), glob=False)
    schema = scan.collect_schema()
    n_rows = scan.select(pl.len()).collect().item()
    check_shape(n_rows, len(schema))
    check_bytes(n_rows * len(schema), path.stat().st_size)
    nested = [name for name, kind in schema.items() if kind.is_nested()]
    if nested:
        raise ValueError(f"column {nested[0]!r} holds lists or records, not single values.")
    frame = scan.collect()
    single = pl.Float32 in schema.values() and pl.Float64 not in schema.values()
    values = np.empty(frame.shape, np.float32 if single else np.float64, order="F")
    words = np.zeros(frame.shape, bool, order="F")
    for j, column in enumerate(frame.iter_columns()):
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            values[:, j] = column.to_numpy()
        else:
            values[:, j], words[:, j] = parse_numbers(column.cast(pl.String))

    def written(rows: np.ndarray, columns: np.ndarray) -> list[str]:
        if len(columns) == 1:
            return as_text(frame.to_series(int(columns[0])).gather(rows).to_list())
        row = frame.row(int(rows[0]))
        return as_text([row[j] for j in columns])

    header = as_text(frame.columns)
    return Grid(header, values, np.arange(n_rows), np.arange(len(header)), words, written)
