"""Products of a float32 matrix with a few vectors, which BLAS would spend most of on packing.

Rows are taken four at a time, and vectors two at a time. Widths are multiples of `LANES`.
"""

import numpy as np

from wellposed.kernels.compiler import jit
from wellposed.kernels.lanes import LANES, add_product, four_totals, load, repeated, store


@jit
def row_products(X: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """`out[:, :len(X)] = vectors @ X.T`, for a multiple of four rows."""
    count, width = vectors.shape
    for i in range(0, len(X), 4):
        for t in range(0, count - 1, 2):
            a = b = c = d = e = f = g = h = repeated(0)
            for j in range(0, width, LANES):
                u, v = load(vectors, t, j), load(vectors, t + 1, j)
                w, x, y, z = load(X, i, j), load(X, i + 1, j), load(X, i + 2, j), load(X, i + 3, j)
                a, b = add_product(a, u, w), add_product(b, u, x)
                c, d = add_product(c, u, y), add_product(d, u, z)
                e, f = add_product(e, v, w), add_product(f, v, x)
                g, h = add_product(g, v, y), add_product(h, v, z)
            for k, total in enumerate(four_totals(a, b, c, d)):
                out[t, np.uint64(i + k)] = total
            for k, total in enumerate(four_totals(e, f, g, h)):
                out[t + 1, np.uint64(i + k)] = total
        if count % 2:
            a = b = c = d = repeated(0)
            for j in range(0, width, LANES):
                u = load(vectors, count - 1, j)
                a, b = add_product(a, u, load(X, i, j)), add_product(b, u, load(X, i + 1, j))
                c, d = add_product(c, u, load(X, i + 2, j)), add_product(d, u, load(X, i + 3, j))
            for k, total in enumerate(four_totals(a, b, c, d)):
                out[count - 1, np.uint64(i + k)] = total


@jit
def add_rows(X: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """`out += factors[:, :len(X)] @ X`, for a multiple of four rows."""
    count, width = out.shape
    for i in range(0, len(X), 4):
        for t in range(0, count, 2):
            s = min(t + 1, count - 1)
            a, b = repeated(factors[t, i]), repeated(factors[t, i + 1])
            c, d = repeated(factors[t, i + 2]), repeated(factors[t, i + 3])
            e, f = repeated(factors[s, i]), repeated(factors[s, i + 1])
            g, h = repeated(factors[s, i + 2]), repeated(factors[s, i + 3])
            for j in range(0, width, LANES):
                w, x, y, z = load(X, i, j), load(X, i + 1, j), load(X, i + 2, j), load(X, i + 3, j)
                u = add_product(add_product(load(out, t, j), a, w), b, x)
                store(out, t, j, add_product(add_product(u, c, y), d, z))
                if s > t:
                    v = add_product(add_product(load(out, s, j), e, w), f, x)
                    store(out, s, j, add_product(add_product(v, g, y), h, z))
