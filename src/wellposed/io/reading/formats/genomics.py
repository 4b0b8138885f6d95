"""GSEA's .gct and .cls, and GEO's series matrix."""

import re
from dataclasses import replace

from wellposed.io.reading.formats.delimited import split
from wellposed.io.reading.grid import Grid
from wellposed.io.reading.names import counted, distinct, listed
from wellposed.io.reading.rows import Rows, to_grid

GCT_START = re.compile(rb'"?#1\.([23])"?[ \t]*\n([\d \t]+)\n')


def read_gct(text: bytes) -> Grid:
    start = GCT_START.match(text)
    sizes = [int(size) for size in start[2].split()] if start else []
    if start is None or len(sizes) not in (2, 4):
        raise ValueError("a .gct file starts with #1.2, then its numbers of rows and of samples.")
    # Version 1.3 adds the numbers of feature and sample annotations; 1.2 has one description.
    n_features, n_samples, n_descriptions, n_annotations = (*sizes, 1, 0)[:4]
    grid = to_grid(split(text[start.end() :], "\t", first_row=2))
    found = grid.n_rows - n_annotations, len(grid.header) - 1 - n_descriptions
    if found != (n_features, n_samples):
        raise ValueError(
            f"line 2 announces {counted(n_features, 'feature')} "
            f"and {counted(n_samples, 'sample')}, "
            f"but the file has {found[0]:,} and {found[1]:,}."
        )
    grid = grid.without_columns(range(1, 1 + n_descriptions)).transposed(0)
    annotations = {grid.header[j]: grid.annotation(j) for j in range(n_annotations)}
    return replace(grid.without_columns(range(n_annotations)), annotations=annotations)


def read_cls(text: bytes) -> Grid:
    """A sheet with one column, `class`, and no sample names."""
    lines = [line.strip() for line in text.decode().split("\n") if line.strip()]
    if len(lines) < 3 or not lines[1].startswith("#"):
        raise ValueError("a .cls file has three lines: counts, # and the class names, labels.")
    labels = " ".join(lines[2:]).split()
    if lines[0].lower() != "#numeric":
        labels = _named_classes(lines[0].split(), lines[1][1:].split(), labels)
    elif any(label.startswith("#") for label in labels):
        raise ValueError("it holds several numeric profiles. Keep one.")
    return to_grid(Rows.of([["class"], *([label] for label in labels)]))


def _named_classes(counts: list[str], names: list[str], labels: list[str]) -> list[str]:
    used = list(dict.fromkeys(labels))
    if counts[:2] != [str(len(labels)), str(len(names))] or len(used) > len(names):
        raise ValueError(
            f"line 1 reads {' '.join(counts)!r}, but it has {counted(len(labels), 'label')} "
            f"of {counted(len(used), 'kind')} and {counted(len(names), 'class name')}."
        )
    if set(used) <= set(names):
        return labels
    # GSEA gives the first name to the first label used; GenePattern gives it to 0.
    if len(used) < len(names) or (all(map(str.isdecimal, used)) and used != sorted(used, key=int)):
        raise ValueError(
            f"the labels come in the order {listed(used)}, so it is unclear which is "
            f"{names[0]!r}. Write the class names themselves on line 3."
        )
    name_of = dict(zip(used, names))
    return [name_of[label] for label in labels]


def read_series_matrix(text: bytes) -> Grid:
    above, _, rest = text.partition(b"!series_matrix_table_begin")
    table, closed, _ = rest.partition(b"!series_matrix_table_end")
    if not closed:
        raise ValueError("it ends before !series_matrix_table_end. Download it again.")
    if b"\n" not in table.strip():
        raise ValueError(
            "this series matrix holds no values, as is usual for sequencing studies. "
            "Use the series' supplementary table of counts."
        )
    grid = to_grid(split(table, "\t", first_row=above.count(b"\n"))).transposed(0)
    lines = [line for line in above.split(b"\n") if line.startswith(b"!Sample_")]
    described = split(b"\n".join(lines), "\t")
    fields = [described.row(i) for i in range(len(lines))]
    return replace(grid, annotations=_sample_fields(fields, grid.n_rows))


def _sample_fields(fields: list[list[str]], n_samples: int) -> dict[str, list[str]]:
    characteristics: dict[str, list[str]] = {}
    others: dict[str, list[str]] = {}
    for name, (_, *cells) in zip(distinct([row[0] for row in fields]), fields):
        if len(cells) < n_samples or any(cells[n_samples:]):
            raise ValueError(
                f"{name} has {counted(len(cells), 'field')} for {counted(n_samples, 'sample')}."
            )
        others[name.removeprefix("!Sample_")] = cells[:n_samples]
        if name.startswith("!Sample_characteristics"):
            # Each cell carries its own key: a sample that lacks one has the rest shifted up.
            for sample, cell in enumerate(cells):
                key, colon, value = map(str.strip, cell.partition(":"))
                if colon:
                    column = characteristics.setdefault(key, [""] * n_samples)
                    if column[sample] and column[sample] != value:
                        value = f"{column[sample]}, {value}"
                    column[sample] = value
    return characteristics | {k: v for k, v in others.items() if k not in characteristics}
