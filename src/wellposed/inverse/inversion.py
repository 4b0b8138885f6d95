"""Linear inverse problems."""

import warnings
from typing import Any

import numpy as np

from wellposed import checks
from wellposed.inverse.equation import Equation
from wellposed.inverse.linear_methods import EarlyStopping, Method, is_within
from wellposed.inverse.nonlinear_methods import (
    CoupledTasks,
    Direct,
    GridVariation,
    NormAndRidge,
    PottsSplitting,
    Proximal,
)
from wellposed.inverse.rules import RULES, Search, tikhonov
from wellposed.inverse.segmentation import price
from wellposed.inverse.signals import Recovery
from wellposed.penalties import L1L2, GroupL2, Nuclear, Penalty, RowL2, as_penalty
from wellposed.penalties.groups import GroupPenalty
from wellposed.penalties.task_laplacian import TaskLaplacian
from wellposed.penalties.total_variation import Potts, TotalVariation
from wellposed.solvers.problem import warn_of_gaps

_ORDERS = {"gradient": 1, "laplacian": 2}
_OWN_NAMES = (*_ORDERS, "early-stopping")  # these need a grid or an operator


def invert(
    operator: Any,
    data: Any,
    penalty: Penalty | str = "l2",
    alpha: float | str = "auto",
    *,
    shape: Any = None,
    channel_axis: int | str | None = "auto",
    noise: float | None = None,
    tol: float | None = None,
    max_iter: int = 20_000,
) -> Recovery:
    """Minimize `sum((operator @ u - data)^2) / 2 + alpha * penalty(u)`.

    Parameters
    ----------
    operator : A real matrix, dense or sparse, or a SciPy or PyLops operator with its adjoint.
    data : In any shape, with one entry for each row of the operator.
    penalty : One of `wellposed.penalties`, or its name, such as "l2", "l1", "tv" or "potts".
        Three more names are for this function alone. "gradient" and "laplacian" are half the
        squared norm of that derivative of u. "early-stopping" takes `1 / alpha` steps of
        accelerated Landweber iteration in place of a penalty.
    alpha : A positive number, "discrepancy", "gcv" or "lcurve". "auto" is the discrepancy
        principle if `noise` is given, and otherwise a cautious GCV, lowered if the data hold
        less noise than it leaves. For Potts it is the price that `segment` would set.
    shape : Of u. By default the operator's `dims`, or the data's shape if it is square.
    channel_axis : Of u, as in `denoise`.
    noise : The standard deviation of the data's errors. None estimates it.
    tol : The largest duality gap, over the objective. The default is 1e-3 for total variation
        on an image or volume, 1e-9 for Tikhonov and the exact methods, and otherwise 1e-6.

    Examples
    --------
    >>> blur = [[2, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 1], [0, 0, 1, 2]]
    >>> fit = invert(blur, [3.1, 5.9, 9.0, 12.0], "potts", alpha=0.1)
    >>> fit.coef.round(1), fit.status
    (array([1., 1., 4., 4.]), 'heuristic')
    """
    equation = Equation(operator, data, shape, channel_axis)
    if not (isinstance(penalty, str) and penalty in _OWN_NAMES):
        penalty = as_penalty(penalty, _OWN_NAMES)
    method = _method(equation, penalty)
    search = Search(method, pilot_order=int(isinstance(penalty, TotalVariation | Potts)))
    noise = None if noise is None else checks.as_number(noise, "noise")
    tol = method.tol if tol is None else checks.as_number(tol, "tol")
    max_iter = checks.as_count(max_iter, "max_iter", 1)
    if alpha is None or isinstance(alpha, str):
        alpha, noise = _choose(search, alpha, noise)
        alpha = search.possible(alpha)
    else:
        alpha, noise = checks.as_number(alpha, "alpha"), None
    if alpha == 0:
        raise ValueError("alpha is 0, but must be positive; for least squares, use SciPy's lsqr")
    fit = method.solve(search.data, alpha, search.nearest(alpha, search.fits), tol, max_iter)
    objective = fit.misfit / 2 + (0 if isinstance(method, EarlyStopping) else alpha * fit.size)
    status = method.label or "optimal"
    if not (np.isnan(fit.gap) and method.label) and not is_within(fit, alpha, tol, search.data):
        status = "max_iter"
        warn_of_gaps([fit.gap / objective], tol, "Raise max_iter, tol or alpha.")
    gap = np.nan if method.label else 2 * fit.gap / (search.data @ search.data or 1.0)
    u = method.equation.completed(fit.u)
    return Recovery(u, 0.0, float(objective), float(gap), status, alpha, noise, fit.iterations)


def _choose(search: Search, rule: str, noise: float | None) -> tuple[float, float]:
    if rule not in (rules := ("auto", *RULES)):
        raise ValueError(f"alpha is {rule!r}, but must be a number or one of {', '.join(rules)}")
    equation = search.method.equation
    if search.room < 2:
        raise ValueError(f"data has {len(search.data)} entries, too few to choose alpha; give one")
    if np.linalg.norm(search.data) <= 1e-14 * np.linalg.norm(equation.data):
        return 1.0, 0.0  # the empty model fits, at any alpha
    if isinstance(search.method, PottsSplitting) and rule == "auto":
        noise = search.pilot[1] if noise is None else noise
        least = 1e-12 * np.mean(search.data**2)
        return max(price(noise, (equation.channels, *equation.grid)), least), noise
    if rule in ("auto", "discrepancy") and noise is not None:
        return search.discrepancy(noise), noise
    if rule in ("auto", "discrepancy") and search.hides_noise():
        warnings.warn(
            "the operator fits any data with ease, so noise cannot be told from signal and "
            "next to none was removed; give noise or alpha, or a penalty on differences",
            stacklevel=3,
        )
        return search.start / search.ratio**6, np.nan
    if rule in ("auto", "discrepancy"):
        alpha, noise = search.default()
        return alpha if rule == "auto" else search.discrepancy(noise), noise
    if rule == "lcurve":
        alpha = search.corner()
    else:
        alpha = search.generalized_cross_validation(cautious=False)
    return alpha, search.noise(alpha)


def _method(equation: Equation, penalty: Any) -> Method:
    if isinstance(penalty, str) and penalty in _ORDERS:
        return tikhonov(equation, _ORDERS[penalty])
    if isinstance(penalty, str) and penalty == "early-stopping":
        return EarlyStopping(equation)
    if isinstance(penalty, Potts):
        return PottsSplitting(equation)
    if isinstance(penalty, TaskLaplacian):
        return CoupledTasks(equation, penalty)
    if isinstance(penalty, TotalVariation):
        if equation.grid != (equation.size,):
            if penalty.l1_ratio:
                raise ValueError(
                    f"l1_ratio is for a line, but the unknown has shape {equation.shape}"
                )
            return GridVariation(equation, penalty.isotropic)
        if equation.is_small and not penalty.l1_ratio:
            return Direct(equation, penalty, of_steps=True)
    if isinstance(penalty, L1L2) and penalty.l1_ratio == 0 and penalty.weights is None:
        return tikhonov(equation, 0)
    if isinstance(penalty, RowL2) and len(equation.shape) == 2:
        rows = np.arange(equation.size).reshape(equation.shape)
        weights = np.ones(len(rows)) if penalty.weights is None else penalty.weights
        penalty = GroupL2(rows, weights, l1_ratio=penalty.l1_ratio, l2_ratio=penalty.l2_ratio)
    if isinstance(penalty, L1L2 | GroupPenalty):
        if equation.is_small or equation.stored is not None:
            return Direct(equation, penalty, of_steps=False)
        return NormAndRidge(equation, penalty)
    is_matrix = isinstance(penalty, Nuclear) and len(equation.shape) == 2
    return Proximal(equation, penalty, equation.shape if is_matrix else (-1,))
