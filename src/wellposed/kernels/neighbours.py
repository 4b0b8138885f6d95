"""Nearest neighbours from a matrix of inner products."""

import numpy as np

from wellposed.kernels.compiler import jit


@jit
def nearest(products: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's distances to the `count` nearest others, rising, and their numbers."""
    n = len(products)
    squares, distances = np.empty(n), np.full((n, count), np.inf)
    neighbours = np.zeros((n, count), np.int64)
    for i in range(n):
        squares[i] = products[i, i]
    for i in range(n):
        for j in range(n):
            distance, k = squares[j] - 2 * products[i, j], count - 1
            if distance < distances[i, k] and j != i:
                while k and distance < distances[i, k - 1]:
                    distances[i, k], neighbours[i, k] = distances[i, k - 1], neighbours[i, k - 1]
                    k -= 1
                distances[i, k], neighbours[i, k] = distance, j
        for k in range(count):
            distances[i, k] = np.sqrt(max(distances[i, k] + squares[i], 0.0))
    return distances, neighbours
