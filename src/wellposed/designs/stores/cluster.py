"""A Dask array. Its chunks stay on the workers, where the results of a pass are merged too."""

import sys
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from wellposed.designs.stores import passes
from wellposed.designs.stores.base import Store
from wellposed.designs.stores.passes import Pass

_FAN_IN = 8


def active_client() -> Any:
    """The Dask client in use, or None."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def _apply(function: Callable[..., np.ndarray], block: Any, *arguments: Any) -> np.ndarray:
    # Arrays that came over the network are read-only, which would need kernels of their own.
    return function(passes.readable(block), *map(np.array, arguments))


def _merge(job: Pass, *results: np.ndarray) -> np.ndarray:
    return reduce(job.merge, results)


def _spans(chunks: tuple[int, ...]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *chunks]).tolist())]


class DaskStore(Store):
    def __init__(self, array: Any) -> None:
        super().__init__(array)
        chunks = tuple(tuple(filter(None, sizes)) for sizes in array.chunks)
        self.array = array.rechunk(chunks).persist() if active_client() else array.rechunk(chunks)
        self.rough_error += 1e-7 * (max(chunks[0]) / passes.DEPTH + len(chunks[0]))

    def _run(self, job: Pass) -> np.ndarray:
        import dask

        array = self.array.rechunk({1: -1}) if job.function is passes.scatter else self.array
        blocks, (rows, columns) = array.to_delayed(), map(_spans, array.chunks)

        def sent(arrays: tuple[np.ndarray, ...], span: slice) -> list[Any]:
            """Each piece travels once, however many chunks need it."""
            return [
                dask.delayed(np.ascontiguousarray(each[..., span]), traverse=False)
                for each in arrays
            ]

        by_row = [sent(job.by_row, span) for span in rows]
        by_column = [sent(job.by_column, span) for span in columns]
        results = [
            [
                dask.delayed(_apply)(job.function, block, *own, *shared)
                for block, shared in zip(line, by_column)
            ]
            for line, own in zip(blocks, by_row)
        ]
        bare, totals = dask.delayed(job._replace(by_row=(), by_column=()), traverse=False), []
        for parts in map(list, zip(*results) if job.axis == 0 else results):
            while len(parts) > 1:
                starts = range(0, len(parts), _FAN_IN)
                parts = [dask.delayed(_merge)(bare, *parts[at : at + _FAN_IN]) for at in starts]
            totals += parts
        return np.concatenate(dask.compute(*totals), axis=-1)

    def _take(self, columns: np.ndarray) -> np.ndarray:
        import dask

        blocks, parts = self.array.to_delayed(), []
        for line, span in zip(blocks.T, _spans(self.array.chunks[1])):
            if len(own := columns[(columns >= span.start) & (columns < span.stop)] - span.start):
                parts.append([dask.delayed(np.take)(block, own, axis=1) for block in line])
        return np.hstack([np.vstack(each) for each in dask.compute(*parts)])
