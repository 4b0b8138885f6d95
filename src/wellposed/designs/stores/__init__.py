"""Matrices that stay where they are: on disk, on a cluster or on a GPU."""

from typing import Any

import numpy as np

from wellposed.designs.stores.base import Store
from wellposed.designs.stores.cluster import DaskStore
from wellposed.designs.stores.device import DeviceStore
from wellposed.designs.stores.local import ChunkedStore, MappedStore
from wellposed.devices import Device

LARGEST_LOADED = 2**27  # entries; a file of no more is treated as an array in memory


def as_store(X: Any) -> Store | None:
    """None if X is to be used as an array in memory."""
    if type(X) is np.ndarray:
        return None
    if hasattr(X, "__dask_graph__") and hasattr(X, "chunks"):
        return DaskStore(X)
    if device := Device.of(X):
        return DeviceStore(X, device)
    if isinstance(X, np.memmap):
        return MappedStore(X) if X.size > LARGEST_LOADED and X.mode in ("r", "r+", "w+") else None
    is_chunked = isinstance(getattr(X, "chunks", None), tuple) and hasattr(X, "oindex")  # Zarr
    return (
        ChunkedStore(X) if is_chunked and np.prod(X.shape, dtype=float) > LARGEST_LOADED else None
    )
