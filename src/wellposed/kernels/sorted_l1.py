"""The proximal map of the sorted L1 norm, and sums over its clusters."""

import numpy as np

from wellposed.kernels.compiler import jit


@jit
def shrink_sorted(
    coef: np.ndarray, rising: np.ndarray, weights: np.ndarray, step: float
) -> np.ndarray:
    """`rising` orders `coef` by size. Neighbours that shrinking would swap are pooled."""
    size, count = len(coef), 0
    sums, lengths = np.empty(size), np.empty(size, np.int64)
    for rank in range(size):
        total, length = abs(coef[rising[size - 1 - rank]]) - step * weights[rank], 1
        while count and sums[count - 1] * length <= total * lengths[count - 1]:
            count -= 1
            total, length = total + sums[count], length + lengths[count]
        sums[count], lengths[count], count = total, length, count + 1
    out = np.zeros(size)
    for cluster in range(count):
        if not sums[cluster] <= 0:
            for _ in range(lengths[cluster]):
                size -= 1
                out[rising[size]] = np.sign(coef[rising[size]]) * sums[cluster] / lengths[cluster]
    return out


@jit
def running_sums(rows: np.ndarray, lead: int, signs: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The first `lead` rows, then the signed sums of the others up to and with each end."""
    out, start = np.zeros((lead + len(ends), rows.shape[1])), 0
    for k in range(len(out)):
        for i in range(rows.shape[1]):
            out[k, i] = rows[k, i] if k < lead else out[k - 1, i] if k > lead else 0.0
        if k >= lead:
            for j in range(start, ends[k - lead] + 1):
                for i in range(rows.shape[1]):
                    out[k, i] += signs[j] * rows[lead + j, i]
            start = ends[k - lead] + 1
    return out
