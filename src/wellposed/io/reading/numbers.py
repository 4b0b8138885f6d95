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
    values = plain.to_numpy(writable=True)
    words = np.zeros(len(cells), bool)
    odd = (plain.is_null() & cells.is_not_null()).arg_true().to_numpy()
    text = cells.gather(odd).str.strip_chars().str.to_lowercase()
    if text.str.contains(r"[^\x00-\x7f]").any():
        text = text.str.normalize("NFKC").str.replace_all("\u2212", "-", literal=True)
    spaced = text.str.contains(_THOUSANDS_SPACES)
    if spaced.any():
        text = text.str.replace_all("[ ']", "").zip_with(spaced, text)

    decimal, grouped = text.str.contains(_DECIMAL_COMMA), text.str.contains(_THOUSANDS_COMMAS)
    if decimal.any() or grouped.any():
        pointed = (plain.is_not_null() & cells.str.contains(".", literal=True)).to_numpy()
        for_comma = int((decimal if semicolons else decimal & ~grouped).sum())
        for_point = int((grouped & ~decimal).sum()) + int(pointed.sum())
        if for_comma > for_point:
            respelled = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
            text = respelled.zip_with(decimal, text)
            # Beside decimal commas, 1.234 may well be a thousand and more.
            values[pointed], words[pointed] = np.nan, True
        elif for_point > 10 * for_comma:
            text = text.str.replace_all(",", "").zip_with(grouped, text)

    numbers = _cast(text)
    values[odd] = numbers.to_numpy()
    words[odd] = (numbers.is_null() & ~text.is_in(list(MISSING_NUMBER))).to_numpy()
    return values, words


def _cast(cells: pl.Series) -> pl.Series:
    # Only the streaming engine spreads one column over all cores.
    query = cells.to_frame().lazy().select(pl.all().cast(pl.Float64, strict=False))
    return query.collect(engine="streaming").to_series()
