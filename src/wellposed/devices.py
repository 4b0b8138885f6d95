"""Arrays of PyTorch, CuPy and other libraries that follow the array API standard."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from scipy import linalg

from wellposed.extras import require


class Device:
    """Where an array lives, and its library's functions as `xp`."""

    def __init__(self, example: Any) -> None:
        array_api_compat = require("array_api_compat", "gpu", "An array on a device")
        self.xp: Any = array_api_compat.array_namespace(example)
        self.place = array_api_compat.device(example)

    @staticmethod
    def of(array: Any) -> "Device | None":
        """None for NumPy's arrays, and for anything that is no array of a device."""
        return Device(array) if _is_foreign(array) else None

    @staticmethod
    def named(name: str) -> "Device":
        """One of PyTorch's devices, such as `"cuda:1"`."""
        torch = require("torch", "torch", "--device")
        try:
            return Device(torch.zeros(1, dtype=torch.float64, device=name))
        except (RuntimeError, AssertionError, TypeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ValueError(f"the device {name!r} cannot be used: {cause}") from None

    def put(self, array: np.ndarray) -> Any:
        return self.xp.asarray(np.require(array, requirements=["C", "W"]), device=self.place)

    def floats(self, array: Any) -> Any:
        return self.xp.astype(array, self.xp.float64)


def _is_foreign(array: Any) -> bool:
    return (
        not isinstance(array, np.ndarray)
        and hasattr(array, "__dlpack__")
        and hasattr(array, "device")
    )


def untracked(array: Any) -> Any:
    """Without PyTorch's record of gradients."""
    return array.detach() if hasattr(array, "detach") else array


def fetch(array: Any) -> Any:
    """A device's array as NumPy's, and anything else as it is."""
    if not _is_foreign(array):
        return array
    if hasattr(array, "cpu"):
        array = untracked(array).cpu()
        return (array.float() if "bfloat" in str(array.dtype) else array).numpy()  # NumPy has none
    return array.get() if hasattr(array, "get") else np.array(np.from_dlpack(array))


_active: ContextVar[Device | None] = ContextVar("device", default=None)
active = _active.get


@contextmanager
def working_on(device: Device | None) -> Iterator[None]:
    """Within this context, the heavy dense steps of kernel fits and images run on the device."""
    token = _active.set(device or active())
    try:
        yield
    finally:
        _active.reset(token)


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`, on the active device if there is one."""
    device = active()
    return left @ right if device is None else fetch(device.put(left) @ device.put(right))


def eigh(matrix: np.ndarray, driver: str = "evd") -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors, on the active device if there is one. It may overwrite."""
    if (device := active()) is None:
        return linalg.eigh(matrix, overwrite_a=True, check_finite=False, driver=driver)
    values, vectors = device.xp.linalg.eigh(device.put(matrix))
    return fetch(values), fetch(vectors)
