"""One view acting on several outputs, as a block-diagonal matrix that is never formed."""

import numpy as np

from wellposed.designs.base import Cosines, View


class Stacked:
    """Variable `c * p + j` is column j for output c. A residual lists its outputs in turn."""

    def __init__(self, view: View, outputs: int) -> None:
        self.view, self.outputs = view, outputs

    @property
    def reach(self) -> np.ndarray:
        return np.tile(self.view.reach, self.outputs)

    def correlate(self, residual: np.ndarray) -> np.ndarray:
        return self.view.correlate_rows(residual.reshape(self.outputs, -1)).ravel()

    def cosines(self, residuals: np.ndarray) -> Cosines:
        (n, p), count = self.view.shape, len(residuals)
        values, lengths, error = self.view.cosines(residuals.reshape(-1, n))
        lengths = lengths.reshape(count, -1)
        longest = lengths.max(axis=1)
        shares = (lengths / np.maximum(longest, 1e-300)[:, None]).astype(np.float32)
        return Cosines(
            (values[:, :p] * shares.reshape(-1, 1)).reshape(count, -1), longest, error + 1e-6
        )
