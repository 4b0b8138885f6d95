"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections import Counter
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import polars as pl
import webencodings

from wellposed.io.reading.formats import regular
from wellposed.io.reading.grid import Grid
from wellposed.io.reading.limits import MAX_CELLS, MAX_SIDE, check_shape, read_bytes
from wellposed.io.reading.numbers import is_plain_number
from wellposed.io.reading.rows import Rows, to_grid

_ROW_END, _UNUSED = "\x1e", "\x1f"
_SEPARATOR_LINE = re.compile(rb'"?sep=(.)"?[,;\t]*\n')
_COMMENT_LINES = re.compile(rb'(?:"?#[^\n]*\n|[ \t]*\n)*+')
_QUOTED = re.compile(rb'"[^"\n]*"')


def read_text(path: Path) -> bytes:
    """The file as UTF-8 with Unix line ends, which is how the parsers take it."""
    data = read_bytes(path)
    if not data.isascii():
        try:
            data = webencodings.decode(data, "utf-8", errors="strict")[0].encode()
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise ValueError(
                f"line {line} is not UTF-8 text. Save the table as 'CSV UTF-8' or as .xlsx."
            ) from error
    _refuse_controls(data, "\0")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data


def _refuse_controls(text: bytes, controls: str) -> None:
    if any(control.encode() in text for control in controls):
        raise ValueError("it holds binary data. Save the table as 'CSV UTF-8' or as .xlsx.")


def read(text: bytes, expected: str | None = None) -> Grid:
    declared = _SEPARATOR_LINE.match(text)
    comments = _COMMENT_LINES.match(text, declared.end() if declared else 0)
    start = comments.end() if comments else 0
    above, text = text[:start], text[start:]
    separator = declared[1].decode() if declared else _find_separator(text)
    first_row = above.count(b"\n")
    last_comment = above[above.rfind(b"\n", 0, -1) + 1 :]
    if b"#" in last_comment[:2] and _is_header(last_comment, text, separator):
        text, first_row = re.sub(rb"# ?", b"", last_comment, count=1) + text, first_row - 1
    cut = partial(split, separator=separator, first_row=first_row)
    grid_of = partial(to_grid, expected=expected, semicolons=separator == ";")
    _check_size(text, separator)
    quick = _suits_polars(text, separator) and regular.read(text, separator, cut, grid_of)
    return quick or grid_of(cut(text))


def _is_header(comment: bytes, below: bytes, separator: str) -> bool:
    """Whether a line with a `#` is the header, as NumPy and QIIME write it."""
    lines = [comment.decode(), io.BytesIO(below).readline().decode()]
    names, cells = (next(csv.reader([line], delimiter=separator), []) for line in lines)
    if names[0] == "#" and separator == " ":
        names = names[1:]
    if len(names) != len(cells) or len(names) < 2 or not all(names[1:]):
        return False
    return not names[0].startswith("# ") or any(map(is_plain_number, cells))


def _find_separator(text: bytes) -> str:
    """The character that cuts the most of the first lines into equally many fields."""
    lines, size = [], 0
    for line in islice(io.BytesIO(text), 60):
        if line.strip():
            lines.append(_QUOTED.sub(b"", line) if b'"' in line else line)
        size += len(line)
        if size > 2**18 and len(lines) > 5:
            break

    def agreement(separator: str) -> int:
        counts = Counter(line.count(separator.encode()) for line in lines)
        del counts[0]
        # R's header has one field fewer.
        return max((counts[n] + min(counts[n - 1], 1) for n in counts), default=0)

    best = max("\t;,|", key=agreement)
    # Spaces are common inside names, so they count only when little else does.
    return " " if agreement(" ") > 2 * agreement(best) else best


def split(text: bytes, separator: str, first_row: int = 0) -> Rows:
    """Cut text into cells.

    Data-frame parsers pay for every column. Told that the separator ends a line, polars reads
    any table as one column, equally fast in both orientations; a marker cell ends each row.
    """
    _check_size(text, separator)
    _refuse_controls(text, _ROW_END + _UNUSED)
    if not _suits_polars(text, separator):
        return _split_leniently(text, separator, first_row)
    row_end = f"{separator}{_ROW_END}{separator}"
    breaks = [-1]
    while (found := text.find(b"\n", breaks[-1] + 1)) >= 0:  # ten times as fast as a regex
        breaks.append(found)
    breaks.append(len(text))
    view = memoryview(text)
    lines = (view[start + 1 : end] for start, end in pairwise(breaks))
    # The leading cell keeps polars from skipping an empty first one.
    marked = row_end.encode().join([b"0", *lines, b""])
    cells = pl.read_csv(
        marked,
        has_header=False,
        schema={"cell": pl.String},
        separator=_UNUSED,
        eol_char=separator,
    ).to_series()
    ends = (cells == _ROW_END).arg_true().to_numpy().astype(int)
    if len(ends) != len(breaks):
        cells = cells.str.replace_all(row_end, " ", literal=True)  # line breaks inside quotes
    return Rows(cells, ends[:-1] + 1, np.diff(ends) - 1, first_row)


def _check_size(text: bytes, separator: str) -> None:
    """Count before parsing, because a parsed cell takes many times its byte in the file."""
    if len(text) <= MAX_SIDE:
        return
    codes = np.frombuffer(text, np.uint8)  # counts several times faster than bytes.count
    blocks = np.array_split(codes, len(codes) // 2**18)
    n_lines = sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)
    check_shape(n_lines, 1)
    if len(text) > min(MAX_CELLS, MAX_SIDE * n_lines):
        check_shape(max(n_lines, 1), text.count(separator.encode()) // max(n_lines, 1) + 1)


def _suits_polars(text: bytes, separator: str) -> bool:
    """Whether every quote opens a field, closes one or is doubled, as polars assumes."""
    if separator == " " or b'"' not in text:
        return separator != " "
    codes = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    # At either end of the text, clipping makes a quote its own neighbour.
    outside = codes.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip")
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'{separator}"\n'.encode())).all())


def _split_leniently(text: bytes, separator: str, first_row: int) -> Rows:
    """For aligned columns, `a, "b"`, and quotes in the middle of a field."""
    lines = (line.strip(" ") + "\n" for line in text.decode().split("\n"))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    for row in reader:
        rows.append(row)
        if reader.line_num > len(rows):
            raise ValueError(f"row {first_row + len(rows)} opens a quote that it does not close.")
    return Rows.of(rows, first_row)
