"""Input checks for the public edge. Every error names the argument and the place."""

import numbers
from typing import Any

import numpy as np
from scipy import sparse

from wellposed.devices import fetch

# Squares and products of values in this range neither overflow nor vanish.
SMALLEST, LARGEST = 1e-60, 1e60
NARROW = (np.float32, np.int8)  # what the kernels read in place, besides float64


def as_floats(values: Any, name: str, *, keep: tuple[type, ...] = ()) -> np.ndarray:
    """A native float64 array, or one of a type to `keep`. It is copied only if need be."""
    if np.ma.is_masked(values):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(fetch(values))
        if array.dtype.kind == "c":
            raise TypeError("it is complex")
        return np.require(array, array.dtype if array.dtype in keep else np.float64, "A")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None


def reject(bad: np.ndarray, values: np.ndarray, name: str, rule: str) -> None:
    """Raise at the first entry marked bad, if there is one."""
    if bad.any():
        place = np.unravel_index(np.argmax(bad), bad.shape)
        index = f"[{', '.join(map(str, place))}]" if place else ""
        raise ValueError(f"{name}{index} is {_spell(values[place])}, but must be {rule}")


def _spell(value: float) -> str:
    return "NaN" if np.isnan(value) else f"{value:g}"


def check_finite(values: Any, name: str) -> None:
    rule = "finite" + "; wellposed.TableModel fills in NaN for an estimator" * (name == "X")
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and values.flags.forc:
        flat = values.ravel("K")
        if np.isfinite(np.vdot(flat, flat)):  # the quickest pass that there is
            return
    if not sparse.issparse(values):
        reject(~np.isfinite(values), values, name, rule)
    elif not np.isfinite(values.data).all():
        entries = values.tocoo()
        at = np.argmin(np.isfinite(entries.data))
        place = f"{name}[{entries.row[at]}, {entries.col[at]}]"
        raise ValueError(f"{place} is {_spell(entries.data[at])}, but must be {rule}")


def check_magnitudes(sizes: np.ndarray, name: str) -> None:
    largest = sizes.max()
    if not largest <= LARGEST or 0 < largest < SMALLEST:
        raise ValueError(f"{name} has a scale outside {SMALLEST:g} to {LARGEST:g}; rescale it")


def as_vector(values: Any, name: str, size: int | None = None, per: str = "sample") -> np.ndarray:
    vector = as_floats(values, name)
    if vector.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {vector.shape}")
    check_length(vector, name, size, per)
    return np.array(vector)


def check_length(values: Any, name: str, size: int | None, per: str = "sample") -> None:
    if size is not None and len(values) != size:
        raise ValueError(f"{name} has {len(values)} entries, but X has {size} {per}s")


def check_nonnegative(values: np.ndarray, name: str) -> None:
    reject(~((values >= 0) & (values < np.inf)), values, name, "finite and not negative")


def as_target(y: Any, n_samples: int) -> np.ndarray:
    y = as_vector(y, "y", n_samples)
    check_finite(y, "y")
    check_magnitudes(np.abs(y), "y")
    return y


def missing_labels(labels: np.ndarray) -> np.ndarray:
    """Which labels are empty, None, NaN or pandas' NA."""
    if labels.dtype.kind in "biu":
        return np.zeros(len(labels), bool)
    if labels.dtype.kind in "US":
        return labels.astype(str) == ""
    if labels.dtype.kind == "f":
        return np.isnan(labels)
    blank = ("None", "nan", "<NA>", "NaT")
    return np.array([not each if isinstance(each, str) else str(each) in blank for each in labels])


def as_labels(labels: Any, name: str, n_samples: int) -> np.ndarray:
    labels = np.asarray(fetch(labels))
    if labels.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {labels.shape}")
    check_length(labels, name, n_samples)
    if labels.dtype.kind == "f":
        check_finite(labels, name)
    if (missing := missing_labels(labels)).any():
        raise ValueError(f"{name}[{missing.argmax()}] is missing")
    return labels


def as_classes(y: Any, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted class labels, and each sample's place among them."""
    names, classes = np.unique(as_labels(y, "y", n_samples), return_inverse=True)
    if len(names) < 2:
        raise ValueError(f"y holds one class only, {some(names)}, but at least two are needed")
    return names, classes


def as_sample_weights(weights: Any, n_samples: int) -> np.ndarray:
    """Weights scaled to a maximum of one."""
    if weights is None:
        return np.ones(n_samples)
    weights = as_vector(weights, "sample_weight", n_samples)
    check_nonnegative(weights, "sample_weight")
    if not weights.any():
        raise ValueError("sample_weight is zero for every sample")
    return weights / weights.max()


def as_number(value: Any, name: str, low: float = 0.0, high: float = np.inf) -> float:
    if not (
        isinstance(value, numbers.Real) and low <= float(value) <= high and float(value) < np.inf
    ):
        span = f"of at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} is {value!r}, but must be a finite number {span}")
    return float(value)


def is_auto(value: Any, name: str) -> bool:
    """Whether a strength is left to the method. None and other words are refused."""
    if value is None or (isinstance(value, str) and value != "auto"):
        raise ValueError(f"{name} is {value!r}, but must be a number or 'auto'")
    return isinstance(value, str)


def as_count(value: Any, name: str, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} is {value!r}, but must be a whole number of at least {least}")
    return int(value)


def as_bounds(bounds: Any, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """`(lower, upper)`, each None, a number or one number for each feature, as two vectors."""
    if bounds is None:
        bounds = (None, None)
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper)")
    sides = []
    for index, default in enumerate((-np.inf, np.inf)):
        name = f"bounds[{index}]"
        side = as_floats(default if bounds[index] is None else bounds[index], name)
        reject(np.isnan(side) | (side == -default), side, name, f"a number or {default}")
        sides.append(
            as_vector(side, name, n_features, "feature") if side.ndim else np.full(n_features, side)
        )
    reject(sides[0] > sides[1], sides[0], "bounds[0]", "at most the upper bound")
    return sides[0], sides[1]


def as_offset(offset: Any, n_samples: int, outputs: int) -> np.ndarray:
    """Outputs by samples, from a vector or from samples by outputs."""
    offset = as_floats(offset, "offset")
    shape = (n_samples, outputs) if outputs > 1 else (n_samples,)
    if offset.shape != shape:
        raise ValueError(f"offset has shape {offset.shape}, but must have shape {shape}")
    check_finite(offset, "offset")
    return offset.reshape(n_samples, outputs).T.copy()


def as_column_mask(columns: Any, name: str, n_features: int) -> np.ndarray:
    """From column numbers, or from a mask."""
    columns, mask = np.atleast_1d(columns), np.zeros(n_features, bool)
    if columns.dtype == bool:
        check_length(columns, name, n_features, "feature")
    elif columns.size and columns.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold column numbers, not {some(columns)}")
    else:
        columns = columns.astype(int)
        reject(
            (columns < -n_features) | (columns >= n_features), columns, name, f"below {n_features}"
        )
    mask[columns] = True
    return mask


def as_grid(values: Any, name: str) -> np.ndarray:
    """One or more penalty strengths."""
    grid = as_vector(np.atleast_1d(as_floats(values, name)), name)
    if len(grid) == 0:
        raise ValueError(f"{name} is empty")
    check_nonnegative(grid, name)
    return grid


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def some(names: Any, limit: int = 8) -> str:
    """The first few names, for a message."""
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(quoted(str(name)) for name in names[:limit]) + more


def column_names(X: Any) -> list[str] | None:
    # scikit-learn ignores names that are numbers, such as Entrez ids, and would misread a reorder.
    names = getattr(X, "column_names", None) or getattr(X, "columns", None)
    return None if names is None else [str(name) for name in names]
