"""Files that are read a few blocks at a time: memory-mapped arrays, and Zarr."""

import mmap
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from wellposed import threads
from wellposed.designs.stores import passes
from wellposed.designs.stores.base import Store, slices
from wellposed.designs.stores.passes import Pass

BLOCK_BYTES = 2**27
_MOST_READERS = 4


class LocalStore(Store):
    is_portable = True
    block: tuple[int, int]  # the shape of what is read at once

    @contextmanager
    def _reading(self, rows: slice, columns: slice, is_whole: bool = True) -> Iterator[np.ndarray]:
        yield self.array[rows, columns]

    def _map(self, function: Any, items: list[Any]) -> Generator[Any, None, None]:
        cores = threads.count()  # and one more thread, which waits for the disk meanwhile
        return threads.in_turns(function, items, min(cores + (cores > 1), _MOST_READERS))

    def _run(self, job: Pass) -> np.ndarray:
        (n, p), (height, width) = self.shape, self.block
        if job.function is passes.scatter:
            height, width = max(height * width // p, 1), p
        rows, columns = slices(n, height), slices(p, width)
        merged, joined = (rows, columns) if job.axis == 0 else (columns, rows)
        places = [(a, b) if job.axis == 0 else (b, a) for b in joined for a in merged]

        def result(place: tuple[slice, slice]) -> np.ndarray:
            with self._reading(*place) as block:
                return job.function(passes.readable(block), *job.arguments(*place))

        with closing(self._map(result, places)) as results:
            parts = [reduce(job.merge, islice(results, len(merged))) for _ in joined]
        return np.concatenate(parts, axis=-1)

    def _take(self, columns: np.ndarray) -> np.ndarray:
        (n, p), (height, width) = self.shape, self.block
        values = np.empty((n, len(columns)), self.array.dtype, order="C" if width >= p else "F")
        is_whole = self._reads_everything(len(columns))
        self.passes += is_whole

        def copy(place: tuple[slice, slice]) -> None:
            own = slice(*columns.searchsorted([place[1].start, place[1].stop]))
            if own.start < own.stop:
                with self._reading(*place, is_whole) as block:
                    values[place[0], own] = block[:, columns[own] - place[1].start]

        list(self._map(copy, [(a, b) for b in slices(p, width) for a in slices(n, height)]))
        return values

    def _reads_everything(self, count: int) -> bool:
        """Whether taking so many columns costs about as much as a pass."""
        return count * self.block[1] >= self.shape[1]

    @property
    def rough_error(self) -> float:  # type: ignore[override]
        return Store.rough_error + 1e-7 * self.shape[0] / min(self.block[0], passes.DEPTH)


class ChunkedStore(LocalStore):
    """Blocks are whole chunks, as tall as they can be."""

    def __init__(self, array: Any) -> None:
        super().__init__(array)
        (n, p), (height, width) = self.shape, array.chunks
        count = max(BLOCK_BYTES // 2 // (height * width * array.dtype.itemsize), 1)
        down = min(count, -(-n // height))
        self.block = min(height * down, n), min(width * (count // down), p)


class MappedStore(LocalStore):
    """Blocks are runs of the file. Each leaves the process's memory once it has been used."""

    def __init__(self, array: np.memmap) -> None:
        super().__init__(array)
        (n, p), self.by_rows = self.shape, abs(array.strides[0]) >= abs(array.strides[1])
        count = max(BLOCK_BYTES // max(map(abs, array.strides)), 1)
        self.block = (min(count, n), p) if self.by_rows else (n, min(count, p))

    @property
    def _root(self) -> Any:
        """The array that was mapped, of which ours may be a part."""
        root = self.array
        while isinstance(root.base, np.ndarray):
            root = root.base
        return root

    def __getstate__(self) -> dict[str, Any]:
        array, root = self.array, self._root
        offset = root.offset + array.ctypes.data - root.ctypes.data
        return super().__getstate__() | {
            "array": (root.filename, array.dtype, offset, array.strides)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        file, dtype, offset, strides = state["array"]
        array = np.ndarray(state["shape"], dtype, np.memmap(file, mode="r"), offset, strides)
        vars(self).update(state, array=array)

    def _reads_everything(self, count: int) -> bool:
        return self.by_rows and count * 2**16 >= self.shape[1] * self.array.itemsize

    @contextmanager
    def _reading(self, rows: slice, columns: slice, is_whole: bool = True) -> Iterator[np.ndarray]:
        block, root = np.asarray(self.array[rows, columns]), self._root
        if not hasattr(mmap, "MADV_DONTNEED"):  # Windows
            yield block
            return
        origin = root.ctypes.data - root.offset % mmap.ALLOCATIONGRANULARITY
        low, high = (end - origin for end in np.lib.array_utils.byte_bounds(block))
        low -= low % mmap.PAGESIZE
        if not is_whole:  # or else each column that is touched brings megabytes of its neighbours
            root.base.madvise(mmap.MADV_RANDOM, low, high - low)
        try:
            if is_whole:  # in the file's order, since tiles would fault the pages in by jumps
                _touch(block if self.by_rows else block.T)
            yield block
        finally:
            root.base.madvise(mmap.MADV_DONTNEED, low, high - low)
            root.base.madvise(mmap.MADV_NORMAL, low, high - low)


def _touch(runs: np.ndarray) -> None:
    """Read one entry of every page."""
    runs[:, :: max(mmap.PAGESIZE // max(abs(runs.strides[1]), 1), 1)].copy()
