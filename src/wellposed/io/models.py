"""Fitted estimators in a file of JSON and plain arrays. Loading one runs none of its content."""

import inspect
import json
import os
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import model_selection
from sklearn.utils.validation import check_is_fitted

import wellposed
from wellposed.atomic import replacing
from wellposed.designs.dictionary import Absent, Dictionary
from wellposed.estimators.covariates import Covariate
from wellposed.estimators.kernel_functions import KernelFunction
from wellposed.signature.companions import Companions
from wellposed.tuning.cross_validation import Curve

FORMAT = 1
_LARGEST = 2**33  # bytes, unpacked


@cache
def _storable_classes() -> dict[str, type]:
    """The only classes that a file may name."""
    public = [getattr(wellposed, name) for name in wellposed.__all__]
    for package in list(filter(inspect.ismodule, public)):
        public += [getattr(package, name) for name in package.__all__]
    splitters = [
        getattr(model_selection, name)
        for name in dir(model_selection)
        if name.endswith(("Fold", "Split", "Out"))
    ]
    kinds = [*public, *splitters, Absent, Companions, Covariate, Curve, KernelFunction]
    return {kind.__name__: kind for kind in kinds if inspect.isclass(kind)}


def save(model: Any, file: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a file, by convention `NAME.npz`.

    >>> import pathlib, tempfile, numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(30, 50))
    >>> model = wp.SignatureRegressor().fit(X, X[:, 4])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     wp.save(model, pathlib.Path(folder, "model.npz"))
    ...     wp.load(pathlib.Path(folder, "model.npz")).features()
    [4]
    """
    if inspect.isclass(model) or not hasattr(model, "fit"):
        raise TypeError(f"save needs a fitted estimator, not a {type(model).__name__}")
    check_is_fitted(model)
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": wellposed.__version__, "model": _encode(model, arrays)}
    with replacing(Path(file)) as staged, staged.open("wb") as stream:
        np.savez_compressed(
            stream, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays
        )


def load(file: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote, or the model of a result folder. See `save`."""
    path = Path(file) / "model.npz" if Path(file).is_dir() else Path(file)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST:
                raise ValueError(f"it unpacks to more than {_LARGEST >> 30} GiB")
        with np.load(path, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != FORMAT:
                raise ValueError(
                    f"it has format {header['format']}, from wellposed {header['version']}"
                )
            return _decode(header["model"], arrays, _storable_classes())
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a model that this version can read: {error}") from None


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    def each(values: Any) -> list[Any]:
        return [_encode(item, arrays) for item in values]

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # fitting has used it up
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"keys": each(value), "values": each(value.values())}
    if sparse.issparse(value):
        matrix = sparse.csr_array(value)
        return {
            "csr": each([matrix.data, matrix.indices, matrix.indptr]),
            "shape": each(matrix.shape),
        }
    if isinstance(value, Dictionary):
        try:
            return _encode_instance(value, arrays)
        except TypeError:  # a user's own class, or one that holds it
            return _encode_instance(Absent(value), arrays)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype == object:
            return {"objects": each(array)}
        arrays[name := f"array{len(arrays)}"] = array
        return {"array": name}
    if inspect.isclass(value) and issubclass(
        value, model_selection.KFold | model_selection.StratifiedKFold
    ):
        return {"type": value.__name__}  # inside a repeated splitter
    return _encode_instance(value, arrays)


def _encode_instance(value: Any, arrays: dict[str, Any]) -> Any:
    if _storable_classes().get(type(value).__name__) is not type(value):
        raise TypeError(f"cannot save a model that holds a {type(value).__name__}")
    # Private state is scikit-learn's wiring, apart from numbers such as a splitter's default size.
    kept = {
        name: item
        for name, item in vars(value).items()
        if name[0] != "_" or isinstance(item, float)
    }
    state = {name: _encode(item, arrays) for name, item in kept.items()}
    return {"class": type(value).__name__, "state": state}


def _decode(value: Any, arrays: Any, classes: dict[str, type]) -> Any:
    def decode(item: Any) -> Any:
        return _decode(item, arrays, classes)

    match value:
        case list():
            return [decode(item) for item in value]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"keys": keys, "values": values}:
            return dict(zip(decode(keys), decode(values)))
        case {"csr": parts, "shape": shape}:
            matrix = sparse.csr_array(tuple(decode(parts)), shape=tuple(shape))
            matrix.check_format()
            return matrix
        case {"objects": items}:
            return np.array(decode(items), dtype=object)
        case {"array": name}:
            return arrays[name]
        case {"type": name}:
            return classes[name]
        case {"class": name, "state": dict(state)}:
            instance: Any = object.__new__(classes[name])
            vars(instance).update({key: decode(item) for key, item in state.items()})
            return instance
    return value
