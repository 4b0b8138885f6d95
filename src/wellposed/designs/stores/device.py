"""An array on a GPU, or on any other device that the array API reaches.

Passes are in double precision, which no setting of the library can turn into TF32.
"""

import threading
from functools import reduce
from typing import Any

import numpy as np

from wellposed.designs.stores import passes
from wellposed.designs.stores.base import Store, slices
from wellposed.designs.stores.passes import Pass
from wellposed.devices import Device, fetch, untracked

BLOCK_ENTRIES = 2**26


class DeviceStore(Store):
    rough_error = 1e-6

    def __init__(self, array: Any, device: Device) -> None:
        super().__init__(untracked(array))
        if not device.xp.isdtype(array.dtype, ("bool", "integral", "real floating")):
            raise ValueError(f"X must hold real numbers, not {array.dtype}")
        self.device, self._turn = device, threading.Lock()
        self._waiting: list[tuple[np.ndarray, list[np.ndarray]]] = []

    def _run(self, job: Pass) -> np.ndarray:
        (n, p), device, whole = self.shape, self.device, slice(None)
        if job.function is passes.digests:  # which needs the bits
            bands = slices(n, max(BLOCK_ENTRIES // p, 1))
            return np.concatenate(
                [job.function(self._on_host(self.array[rows, :]), *job.by_column) for rows in bands]
            )
        function = getattr(self, f"_{job.function.__name__}")
        by_row, by_column = (
            [device.put(each) for each in part] for part in (job.by_row, job.by_column)
        )
        by_bands = job.axis == 1 or job.function is passes.scatter
        results = []
        for span in slices(n if by_bands else p, max(BLOCK_ENTRIES // (p if by_bands else n), 1)):
            rows, columns = (span, whole) if by_bands else (whole, span)
            own = [each[..., rows] for each in by_row] + [each[..., columns] for each in by_column]
            results.append(function(device.floats(self.array[rows, columns]), *own))
        if job.function is passes.scatter:
            return fetch(reduce(device.xp.add, results))
        return np.array(fetch(device.xp.concat(results, axis=-1)))

    def _moments(self, block: Any, weights: Any) -> Any:
        xp = self.device.xp
        origin, mass = block[int(xp.argmax(weights)), :], xp.sum(weights)
        block = block - origin
        shift = weights @ block / mass
        return xp.stack([mass + 0 * shift, origin + shift, weights @ (block - shift) ** 2 / mass])

    def _products(self, block: Any, vector: Any, means: Any) -> Any:
        return vector @ (block - means)

    def _rough_products(self, block: Any, vectors: Any, means: Any) -> Any:
        return vectors @ (block - means)

    def run(self, job: Pass) -> np.ndarray:
        """Folds and permutations run in threads, and those that wait here share one product."""
        if job.function is not passes.rough_products:
            return super().run(job)
        (vectors,), (means, factors), answer = job.by_row, job.by_column, list[np.ndarray]()
        self._waiting.append((vectors, answer))
        with self._turn:
            if not answer:
                batch = self._waiting[:]
                stack = np.concatenate([each for each, _ in batch])
                products = super().run(Pass(job.function, (stack,), (self.moments[0],)))
                ends = np.cumsum([len(each) for each, _ in batch])
                for (_, own), part in zip(batch, np.split(products, ends[:-1])):
                    own.append(part)
                del self._waiting[: len(batch)]
        shifts = np.outer(vectors.sum(axis=1), means - self.moments[0])
        return ((answer[0] - shifts) * factors).astype(np.float32)

    def _scatter(self, block: Any, roots: Any, means: Any) -> Any:
        band = (block - means) * roots[:, None]
        return band.T @ band

    def _combinations(self, block: Any, coefs: Any, means: Any) -> Any:
        return coefs @ (block - means).T

    def _on_host(self, block: Any) -> np.ndarray:
        xp = self.device.xp
        is_known = any(block.dtype == kind for kind in (xp.float64, xp.float32, xp.int8))
        return fetch(block if is_known else self.device.floats(block))

    def _take(self, columns: np.ndarray) -> np.ndarray:
        return self._on_host(self.device.xp.take(self.array, self.device.put(columns), axis=1))
