"""Which cells are numbers, which are missing, and which are words."""

import numpy as np
import polars as pl

MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "missing", ".", "?"})
# Among labels these are classes (treatment: none; receptor: -). Among numbers they are gaps.
MISSING_NUMBER = MISSING | {"none", "-", "--"}

_DECIMAL_COMMA = r"^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+(e[-+]?\d+)?$"
_THOUSANDS_COMMAS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
_COMMA_NUMBER = r"^[^a-z]*\d,\d+([.,]\d+)*(e[-+]?\d+)?$"
_THOUSANDS_SPACES = r"^[-+]?[1-9]\d{0,2}([ ']\d{3})+([.,]\d+)?$"


def is_plain_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return "_" not in text  # Python reads the label 1_2 as twelve


def parse_numbers(
    cells: pl.Series, *, semicolons: bool = False, is_part: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's number (NaN if none), and whether it is a word.

    `semicolons` says that the file is separated by them, which makes `1,234` a decimal.
    `is_part` says that the file has other cells, without which such a number is an error.
    """
    plain = _cast(cells)
    values, end = np.empty(len(cells)), 0
    for chunk in plain.get_chunks():  # converting all at once would copy twice
        values[end : (end := end + len(chunk))] = chunk.to_numpy()
    words = np.zeros(len(cells), bool)
    odd = np.flatnonzero(np.isnan(values))
    rest = _second_look(cells if len(odd) == len(cells) else cells.gather(odd))
    if rest["marked"].any():
        pointed = _with_point(cells, plain)
        text, has_decimal_commas = _respelled(rest["text"], pointed.sum(), semicolons)
        if is_part and rest["text"].str.contains(_COMMA_NUMBER).any():
            raise ValueError("what a comma in a number means depends on the whole file.")
        rest = _second_look(text)
        if has_decimal_commas:  # beside them, 1.234 may well be a thousand and more
            values[pointed], words[pointed] = np.nan, True
    values[odd], words[odd] = rest["number"].to_numpy(), rest["word"].to_numpy()
    return values, words


def _second_look(cells: pl.Series) -> pl.DataFrame:
    """For cells that are not plain numbers. One query, since each has a fixed cost."""
    text = pl.col("text")
    number = text.cast(pl.Float64, strict=False)
    return (
        cells.to_frame("text")
        .lazy()
        .select(text.fill_null("").str.strip_chars().str.to_lowercase())
        .with_columns(
            number=number,
            word=number.is_null() & ~text.is_in(list(MISSING_NUMBER)),
            marked=text.str.contains(r"[^\x00-\x7f]|\d[, ']\d"),
        )
        .collect()
    )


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
    if len(cells) < 100_000:
        return cells.cast(pl.Float64, strict=False)
    # Only the streaming engine spreads one column over all cores.
    query = cells.to_frame().lazy().select(pl.all().cast(pl.Float64, strict=False))
    return query.collect(engine="streaming").to_series()
