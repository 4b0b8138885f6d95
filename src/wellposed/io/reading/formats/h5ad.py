"""AnnData's .h5ad, from its published layout: `X`, the `obs` table and the names in `var`."""

from pathlib import Path
from typing import Any

from wellposed.extras import require
from wellposed.io.reading.formats.arrays import checked_sparse
from wellposed.io.reading.grid import Grid, as_text
from wellposed.io.reading.limits import check_bytes


def read(path: Path) -> Grid:
    h5py = require("h5py", "h5ad", "Reading .h5ad files")
    with h5py.File(path, "r") as file:
        if "X" not in file:
            raise ValueError("it has no matrix X. Copy the layer that you want into X.")
        obs, var = file["obs"], file["var"]
        if "_index" not in obs.attrs:
            raise ValueError("it predates anndata 0.7. Read and write it with a newer anndata.")
        check_bytes(sum(map(_n_bytes, (file["X"], obs, var))), path.stat().st_size)
        matrix = _matrix(file["X"])
        samples, features = (_column(frame[frame.attrs["_index"]]) for frame in (obs, var))
        annotations = {name: _column(obs[name]) for name in as_text(obs.attrs["column-order"])}
    lengths = {len(cells) for cells in (samples, *annotations.values())}
    if (*lengths, len(features)) != matrix.shape:
        raise ValueError("the sizes of its X, obs and var disagree.")
    return Grid.of_samples(matrix, features, row_names=samples, annotations=annotations)


def _is_group(node: Any) -> bool:
    return hasattr(node, "keys")


def _n_bytes(node: Any) -> int:
    return sum(map(_n_bytes, node.values())) if _is_group(node) else node.nbytes


def _matrix(node: Any) -> Any:
    if not _is_group(node):
        return node[()]
    from scipy import sparse

    kind = {"csr_matrix": sparse.csr_array, "csc_matrix": sparse.csc_array}
    parts = tuple(node[part][()] for part in ("data", "indices", "indptr"))
    shape = tuple(node.attrs["shape"])
    return checked_sparse(kind[node.attrs["encoding-type"]](parts, shape=shape))


def _column(node: Any) -> list[str]:
    if "categories" in node.attrs:  # anndata 0.7
        codes, categories = node, node.file[node.attrs["categories"]]
    elif not _is_group(node):
        return as_text(node[()])
    elif "codes" in node:
        codes, categories = node["codes"], node["categories"]
    else:
        cells = _column(node["values"])
        return ["" if masked else cell for cell, masked in zip(cells, node["mask"][()])]
    label_of = dict(enumerate(_column(categories))) | {-1: ""}
    return [label_of[code] for code in codes[()].tolist()]
