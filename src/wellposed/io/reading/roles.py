"""Telling features from identifiers, splits and other bookkeeping, by name and content."""

import re

import numpy as np
import polars as pl

from wellposed.io.reading.grid import Grid

_UNNAMED = r"(|#|unnamed: ?\d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__|level_0|row[._ ]?names?)"
_UNIT = r"(sample|patient|subject|specimen|participant|donor|individual|animal|record|array|row)"
_IDENTIFIER = (
    rf"(?i)^(id|[fiu]id|uuid|barcode|accession"
    rf"|{_UNIT}s?[._ -]?(id|name|no|nr|num|number|code|barcode|index|#)?\.?"
    r"|(case|cell)[._ -]?(id|no|number)|.+[._ -]id|id[_ ](number|no|code|sample|patient))$"
    r"|(?-i:[a-z]{2}I[dD]$)"
)
# Over fractions these are measurements: a feature that lost its name, an index, nitric oxide.
_IDENTIFIER_IF_WHOLE = rf"(?i)^({_UNNAMED}|index|idx|names?|mrn|no\.?|nr\.?)$|(?-i:^(ids|IDs)$)"
_SPLIT = (
    r"(?i)^(.+[._ -])?(split|k?fold|partition|holdout)s?([._ -]?(id|\d+))?$"
    r"|^(is[._ -]?)?(train(ing)?|test(ing)?|valid(ation)?|train[._ /-]?test)([._ -]?set)?$"
    r"|^(sub|data)?set$"
)
GENES_LIKE_SPLITS = ("SET", "Set", "folD")
# The summary rows of spreadsheets and of htseq-count and STAR.
_SUMMARY = (
    r"(?i)^((grand )?totals?|sum|mean|average):?$|^N_(unmapped|multimapping|noFeature|ambiguous)$"
    r"|^__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)$"
)
_FEATURE_NAMES = (
    r"(?i)^(id_ref|(gene|probe(set)?|feature|transcript|protein|ensembl|entrez|hgnc|hugo|symbol)s?"
    r"([._ -]?(gene|set|id|name|symbol|accession|number)s?)*)$"
)
_FEATURE_DETAILS = (
    r"(?i)^((gene|transcript|effective)[._ -]?)?"
    r"(chr|chrom|chromosome|start|end|stop|strand|length|width|description|title|biotype)$"
)
# In a shorter table, a feature can count 1, 2, 3 by chance.
_SHORTEST_COUNTER = 10


def _matching(pattern: str, names: list[str]) -> list[int]:
    return np.flatnonzero(pl.Series(names, dtype=pl.String).str.contains(pattern)).tolist()


def summaries(names: list[str]) -> list[int]:
    return _matching(_SUMMARY, names)


def names_features(grid: Grid) -> bool:
    """Whether the first column is called like `gene_id` and holds no measurements."""
    return bool(_matching(_FEATURE_NAMES, grid.header[:1])) and _is_whole(grid.numbers(0))


def feature_details(names: list[str]) -> list[int]:
    """In a table of features in rows, the columns that describe features and are not samples."""
    return _matching(f"{_FEATURE_DETAILS}|{_FEATURE_NAMES}|^{_UNNAMED}$", names)


def called_identifiers(names: list[str]) -> list[int]:
    return _matching(_IDENTIFIER, names) + _matching(
        r"(?i)(^|[._])(ids|names?|index|barcodes)$", names
    )


def identifiers(grid: Grid) -> list[int]:
    found = _matching(_IDENTIFIER, grid.header)
    if not grid.flipped:
        doubtful = _matching(_IDENTIFIER_IF_WHOLE, grid.header)
        found = sorted({*found, *(j for j in doubtful if _is_whole(grid.numbers(j)))})
    if not grid.flipped and grid.header and 0 not in found and _is_counter(grid, 0):
        is_called_so = grid.header[0].lower() in ("x", "n", "num", "number", "obs", "case")
        if is_called_so or grid.n_rows >= _SHORTEST_COUNTER:
            found.insert(0, 0)
    return found


def splits(grid: Grid) -> list[int]:
    found = []
    for j in _matching(_SPLIT, grid.header):
        numbers = grid.numbers(j)
        levels = np.unique(numbers[~np.isnan(numbers)])
        if grid.header[j] in GENES_LIKE_SPLITS:
            # As a gene it is one of many columns with few levels, or has many levels itself.
            is_split = len(levels) == 2 and len(np.unique(grid.values[:, -50:])) > grid.n_rows
        else:
            is_split = len(levels) > 0
        if is_split and _is_whole(levels):
            found.append(j)
    return found


def name_columns(grid: Grid, taken: list[int]) -> list[int]:
    """The columns that could name the rows, the likeliest first."""
    called_so = identifiers(grid) + _matching(_FEATURE_NAMES, grid.header[:3])
    called_so = [j for j in called_so if j in grid.text_columns or _is_whole(grid.numbers(j))]
    found = sorted({*called_so, *grid.text_columns[:50].tolist()} - set(taken))
    # Row numbers that R or pandas added are positions in disguise: any real name comes first.
    added = [j for j in found if is_added_counter(grid, j)]
    real = [j for j in found if j not in added]
    details = _matching(_FEATURE_DETAILS, grid.header) if len(real) > 1 else []
    real.sort(key=lambda j: (j in details, j > 0 and j not in called_so))
    return real or added


def is_added_counter(grid: Grid, column: int) -> bool:
    return bool(re.fullmatch(_UNNAMED, grid.header[column], re.I)) and _is_counter(grid, column)


def _is_whole(numbers: np.ndarray) -> bool:
    return not (numbers[np.isfinite(numbers)] % 1).any()


def _is_counter(grid: Grid, column: int) -> bool:
    numbers = grid.numbers(column)
    numbers = numbers[:-1] if np.isnan(numbers[-1]) else numbers  # a row of totals
    return len(numbers) > 0 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
