"""Ridge at one alpha on a large dense X: a float32 factor, refined to the accuracy of float64.

The Gram matrix of the shorter side is most of the work, and costs half in float32.
"""

import numpy as np
from scipy.linalg import blas, lapack

from wellposed.designs import View
from wellposed.designs.dense import DenseView
from wellposed.solvers.problem import TOL

_LEAST_SIZE = 10**5  # entries
_NARROW = 150  # columns, up to which a Gram matrix in float64 costs less than the rounds it saves
_LEAST_ALPHA = 1e-6  # of the longest column's squared length; float32 cannot see less
_LEAST_GAIN = 30  # the factor by which a round must shrink the error, until that is `_ERROR`
_ERROR, _ROUNDS = 1e-13, 10


def refined_ridge(view: View, targets: np.ndarray, alpha: float) -> tuple[np.ndarray, float] | None:
    """Coefficients for each row of targets, all in the view's units, and the relative gap.

    It is None where that would be slower, or where X is too ill-conditioned.
    """
    (n, p), top = view.shape, view.norms.max()
    if not isinstance(view, DenseView) or n * p < _LEAST_SIZE or 20 * len(targets) > min(n, p):
        return None
    if not (alpha > _LEAST_ALPHA * top**2 > 0 and targets.any()):
        return None
    is_wide, unit = p > n, np.sqrt(top**2 + alpha)
    units = np.full(p, unit) if is_wide else np.sqrt(view.norms**2 + alpha)
    if p <= min(n, _NARROW):
        gram = view.gram() / np.outer(units, units)
    else:
        gram = blas.ssyrk(1.0, view.narrowed((n, p), units).T, trans=is_wide)
    units = np.full(n, unit) if is_wide else units
    np.fill_diagonal(gram, gram.diagonal() + alpha / units**2)
    potrf, potrs = lapack.get_lapack_funcs(("potrf", "potrs"), (gram,))
    factor, failure = potrf(gram, clean=False, overwrite_a=True)
    if failure:
        return None

    # The unknowns of a wide problem are the residuals over alpha.
    errors = targets if is_wide else view.correlate_rows(targets)
    unknowns, last, lengths = np.zeros(errors.shape), np.inf, 0.0
    for turn in range(_ROUNDS):
        sizes = np.maximum(np.abs(errors / units).max(axis=1, keepdims=True), 1e-300)
        step = potrs(factor, (errors / units / sizes).T)[0].T * sizes
        lengths = lengths if turn else np.maximum(np.linalg.norm(step, axis=1), 1e-300)
        change = (np.linalg.norm(step, axis=1) / lengths).max()
        if not change < last / _LEAST_GAIN and change > 100 * _ERROR:
            return None
        if change <= _ERROR or change >= last / _LEAST_GAIN:
            break
        unknowns, last = unknowns + step / units, change
        coefs = view.correlate_rows(unknowns) if is_wide else unknowns
        residuals = targets - view.multiply(coefs)
        errors = (residuals if is_wide else view.correlate_rows(residuals)) - alpha * unknowns
    if not turn:  # the targets are orthogonal to X
        return None
    excess = np.sum(errors**2) / (1.0 if is_wide else alpha)
    gap = float(excess / np.sum(targets**2))
    return (coefs, gap) if gap <= TOL**2 else None
