"""Oracles for the linear programs and best subsets, and seeded problems to hold them against."""

import warnings
from itertools import combinations

import numpy as np
from oracles import Reference
from random_problems import draw
from scipy import sparse
from scipy.optimize import linprog

import wellposed as wp


class Plain:
    """A problem of `random_problems.draw` in dense arrays, with unit columns and a unit target."""

    def __init__(self, X, y, weights, **options):
        self.reference = reference = Reference(X, y, 1, weights, **options)
        A, b = reference.A.astype(float), reference.b.astype(float)
        norms, self.length = np.linalg.norm(A, axis=0), np.linalg.norm(b) or 1.0
        self.kept = (norms > 0) & (reference.lower < reference.upper)
        self.units = (reference.scale * norms / self.length).astype(float)
        self.A, self.b, self.norms = A[:, self.kept] / norms[self.kept], b / self.length, norms
        self.costs = reference.l1[self.kept] / norms[self.kept] * self.length

    def scaled(self, coef):
        return (coef * self.units)[self.kept]


def solve_with_cvxpy(cost, limits):
    import cvxpy as cp

    problem = cp.Problem(cp.Minimize(cost), limits)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about its own accuracy
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return problem.value


def check_quantile(seed):
    """No coefficients from an interior-point solver may have a lower objective."""
    import cvxpy as cp

    X, y, _, weights, options, grid = draw(seed)
    level, rng = [0.5, 0.5, 0.1, 0.8][seed % 4], np.random.default_rng(seed)
    if seed % 3 == 0:
        y = np.round(y / (y.std() or 1)) * (y.std() or 1)  # ties
    loss, penalty = wp.losses.Quantile(level), wp.penalties.L1(weights)
    fits = wp.path(X, y, penalty, loss=loss, **options, **grid)
    assert fits.gaps.max() <= 1e-9
    plain, at = Plain(X, y, weights, **options), rng.integers(len(fits))
    shares = np.asarray(options.get("sample_weight", np.ones(len(y))), float)
    roots, alpha = np.sqrt(shares[shares > 0] / shares.sum()), fits.alphas[at]
    if not plain.kept.any():
        return
    z, shift = cp.Variable(plain.A.shape[1]), cp.Variable()
    residual = plain.b - plain.A @ z - shift * roots * options["fit_intercept"]
    cost = roots @ (cp.abs(residual) + (2 * level - 1) * residual)
    cost += alpha / plain.length * plain.costs @ cp.abs(z)
    lower, upper = (
        (side[plain.kept] * plain.norms[plain.kept] / plain.length).astype(float)
        for side in (plain.reference.lower, plain.reference.upper)
    )
    limits = [z[lower > -np.inf] >= lower[lower > -np.inf]] if (lower > -np.inf).any() else []
    limits += [z[upper < np.inf] <= upper[upper < np.inf]] if (upper < np.inf).any() else []
    solve_with_cvxpy(cost, limits)
    z.value = np.clip(z.value, lower, upper)
    best, fit = cost.value, fits[at]
    z.value = plain.scaled(fit.coef)
    shift.value = (fit.intercept - plain.reference.intercept(fit.coef)) / plain.length
    slack = 1e-7 * max(best, 1) + 1e-14 * abs(fit.intercept) / plain.length
    assert cost.value <= best + slack
    if "bounds" not in options:
        assert abs(cost.value - fit.objective / plain.length) <= slack
        assert not fits[0].coef[np.ones(X.shape[1], bool) if weights is None else weights > 0].any()


def _unbounded(seed):
    X, y, _, weights, options, _ = draw(seed)
    options.pop("bounds", None)
    plain, rng = Plain(X, y, weights, **options), np.random.default_rng(seed)
    return X, y, weights, options.pop("sample_weight", None), options, plain, rng


def check_dantzig(seed):
    """Against the whole linear program."""
    X, y, weights, shares, options, plain, rng = _unbounded(seed)
    top = wp.path(X, y, wp.penalties.L1(weights), n_alphas=1, sample_weight=shares, **options)
    alpha = top.alphas[0] * rng.choice([0.7, 0.1, 0.01, 1e-4])
    model = wp.DantzigSelector(alpha, weights=weights, **options).fit(X, y, shares)
    assert model.gap_ <= 1e-9 and not model.coef_[~plain.kept].any()
    if not plain.costs.any():
        return
    z, gram, at_zero = plain.scaled(model.coef_), plain.A.T @ plain.A, plain.A.T @ plain.b
    limits, unit = alpha * plain.costs / plain.length**2, plain.costs[plain.costs > 0].min()
    assert (abs(at_zero - gram @ z) <= limits + 1e-9).all()
    whole = linprog(
        np.tile(plain.costs / unit, 2),
        np.block([[gram, -gram], [-gram, gram]]),
        1.0 * np.r_[limits + at_zero, limits - at_zero],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-9},
    )
    if not whole.success:
        import cvxpy as cp

        raise cp.SolverError(whole.message)
    assert plain.costs @ abs(z) / unit <= whole.fun + 1e-5 * max(whole.fun, 1)


def check_pursuit(seed):
    """Against cvxpy, or against least squares where that shows it infeasible."""
    import cvxpy as cp

    X, y, weights, shares, options, plain, rng = _unbounded(seed)
    bound, eps = rng.choice([0, 0, 0.01, 0.3, 0.8]), rng.choice([0, 0, 0.1, 10])
    eps *= np.median(plain.norms[plain.kept]) / plain.length if plain.kept.any() else 1
    floor = np.linalg.norm(plain.b - plain.A @ np.linalg.lstsq(plain.A, plain.b, 1e-10)[0])
    model = wp.BasisPursuit(bound * plain.length, l2=2 * eps, weights=weights, **options)
    try:
        model.fit(X, y, shares)
    except ValueError as error:
        assert "infeasible" in str(error) and floor > bound + 1e-10
        return
    z = plain.scaled(model.coef_)
    assert model.gap_ <= 1e-9 and np.linalg.norm(plain.b - plain.A @ z) <= bound + 2e-9
    if not plain.costs.any():
        return
    unit, other = plain.costs[plain.costs > 0].min(), cp.Variable(len(z))
    ridges = eps * (plain.length / plain.norms[plain.kept]) ** 2
    cost = plain.costs / unit @ cp.abs(other) + ridges / unit @ cp.square(other)
    residual = plain.b - plain.A @ other
    best = solve_with_cvxpy(cost, [cp.norm(residual) <= bound if bound else residual == 0])
    other.value = z
    assert cost.value <= best + 1e-5 * max(best, 1)


def exhaustive(A, b, size, l2=0.0):
    """The least `|b - A z|^2 / 2 + l2 |z|^2 / 2` over all supports of this size."""
    p = A.shape[1]
    if size == 0:
        return b @ b / 2
    A, b = np.vstack([A, np.sqrt(l2) * np.eye(p)]), np.r_[b, np.zeros(p)]
    A = A / np.maximum(np.linalg.norm(A, axis=0), 1e-300)
    blocks = A.T[np.array(list(combinations(range(p), size)))].transpose(0, 2, 1)
    left, values, _ = np.linalg.svd(blocks, full_matrices=False)
    residuals = b - (left @ ((b @ left) * (values > 1e-7))[:, :, None])[:, :, 0]
    return (residuals**2).sum(axis=1).min() / 2


def correlated(seed, n=30, p=12):
    """Strongly correlated columns, with true coefficients that partly cancel."""
    rng = np.random.default_rng(seed)
    if seed % 2:
        X = rng.normal(size=(n, p)).cumsum(axis=1) + 3 * rng.normal(size=(n, 1))
    else:
        X = rng.normal(size=(n, 3)) @ rng.normal(size=(3, p)) + 0.2 * rng.normal(size=(n, p))
    return X, X[:, rng.choice(p, 4, replace=False)] @ [2, -2, 1, -1] + rng.normal(size=n)


def check_subsets(seed):
    """Every size, on degenerate problems. A search cut short must still give true bounds."""
    X, y, _, _, options, _ = draw(seed)
    options.pop("bounds", None)
    X, rng = (sparse.csr_array(X) if sparse.issparse(X) else X)[:, :9], np.random.default_rng(seed)
    reference = Reference(X, y, 1, **options)
    A, b = reference.A.astype(float), reference.b.astype(float)
    l2, shares = (
        rng.choice([0, 0, 0.1]) * np.mean(A**2) * len(A),
        options.pop("sample_weight", None),
    )
    for size in range(X.shape[1] + 1):
        best, slack = exhaustive(A, b, size, l2), 1e-8 * reference.null
        for method, max_nodes in ("exact", 10**6), ("exact", 2), ("omp", 1):
            model = wp.BestSubset(size, l2=l2, method=method, max_nodes=max_nodes, **options)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*unproven after max_nodes=2")
                model.fit(X, y, shares)
            z = model.coef_ * reference.scale
            objective = np.sum((b - A @ z) ** 2) / 2 + l2 * z @ z / 2
            assert np.count_nonzero(z) <= size and (model.gap_ <= 1e-9 or max_nodes < 3)
            assert objective - model.gap_ * reference.null <= best + slack
