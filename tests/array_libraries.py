"""The installed libraries of device arrays. PyTorch and CuPy use a GPU if there is one."""

from importlib import import_module
from importlib.util import find_spec

DEVICES = [name for name in ("array_api_strict", "torch", "cupy") if find_spec(name)]


def place(name):
    library = import_module(name)
    if name == "array_api_strict":
        return library.Device("device1")  # as with a GPU, NumPy cannot read from it
    return "cuda" if library.cuda.is_available() else "cpu"


def to_device(array, name):
    options = {} if name == "cupy" else {"device": place(name)}
    return import_module(name).asarray(array, **options)
