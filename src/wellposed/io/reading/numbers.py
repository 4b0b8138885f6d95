"""Which cells are numbers, which are missing, and which are words."""

import numpy as np
import polars as pl

MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "missing", ".", "?"})
# Among labels these are classes (treatment: none; receptor: -). Among numbers they are gaps.
MISSING_NUMBER = MISSING | {"none", "-", "--"}

_DECIMAL_COMMA = r"^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+(e[-+]?\d+)?$"
_THOUSANDS_COMMAS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
_THOUSANDS_SPACES = r"^[-+]?[1-9]\d{0,2}([ ']\d{3})+([.,]\d+)?$"


def is_plain_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return "_" not in text  # Python reads the label 1_2 as twelve


def parse_numbers(cells: pl.Series, *, semicolons: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's number (NaN if none), and whether it is a word.

    `semicolons` says that the file is separated by them, which makes `1,234` a decimal.
    """
    plain = _cast(cells)
    values, end = np.empty(len(cells)), 0
    for chunk in plain.get_chunks():  # converting all at once would copy twice
        values[end : (end := end + len(chunk))] = chunk.to_numpy()
    words = np.zeros(len(cells), bool)
    odd = (plain.is_null() & cells.is_not_null()).arg_true().to_numpy()
    text = cells.gather(odd).str.strip_chars().str.to_lowercase()
    if text.str.contains(r"[^\x00-\x7f]|\d[, ']\d").any():
        text, has_decimal_commas = _respelled(text, _with_point(cells, plain).sum(), semicolons)
        if has_decimal_commas:  # beside them, 1.234 may well be a thousand and more
            pointed = _with_point(cells, plain)
            values[pointed], words[pointed] = np.nan, True
    numbers = _cast(text)
    values[odd] = numbers.to_numpy()
    words[odd] = (numbers.is_null() & ~text.is_in(list(MISSING_NUMBER))).to_numpy()
    return values, words


def _with_point(cells: pl.Series, numbers: pl.Series) -> np.ndarray:
    return (numbers.is_not_null() & cells.str.contains(".", literal=True)).to_numpy()


def _respelled(text: pl.Series, n_with_point: int, semicolons: bool) -> tuple[pl.Series, bool]:
    """The cells without local number marks, and whether their commas were decimal ones."""
    text = text.str.normalize("NFKC").str.replace_all("\u2212", "-", literal=True)
    text = text.str.replace_all("[ ']", "").zip_with(text.str.contains(_THOUSANDS_SPACES), text)
    decimal, grouped = text.str.contains(_DECIMAL_COMMA), text.str.contains(_THOUSANDS_COMMAS)
    for_comma = int((decimal if semicolons else decimal & ~grouped).sum())
    for_point = int((grouped & ~decimal).sum()) + n_with_point
    if for_comma > for_point:
        pointed = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
        return pointed.zip_with(decimal, text), True
    if for_point > 10 * for_comma:
        text = text.str.replace_all(",", "").zip_with(grouped, text)
    return text, False


def _cast(cells: pl.Series) -> pl.Series:
    # Only the streaming engine spreads one column over all cores.
    query = cells.to_frame().lazy().select(pl.all().cast(pl.Float64, strict=False))
    return query.collect(engine="streaming").to_series()
