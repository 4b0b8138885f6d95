"""`invert` against closed forms and cvxpy, with the matrix formed and without."""

import cvxpy as cp
import numpy as np
import pytest
import signal_oracles as oracles
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import wellposed as wp
from wellposed.inverse import equation
from wellposed.penalties import (
    L1,
    L1L2,
    L2,
    Clustered,
    GroupL2,
    MeanConstrained,
    Nuclear,
    RowL2,
    TaskGraph,
    TotalVariation,
)

RULES = ["auto", "discrepancy", "gcv", "lcurve"]


@pytest.fixture(params=["formed", "matrix-free"])
def either_way(request, monkeypatch):
    if request.param == "matrix-free":
        monkeypatch.setattr(equation, "_FEW_UNKNOWNS", 0)


@pytest.fixture
def wide(rng):
    A = rng.normal(size=(40, 48))
    return A, A @ np.repeat([0.0, 2, 0, 1], 12) + 0.3 * rng.normal(size=40)


def blur(n, width):
    kernel = np.exp(-0.5 * (np.subtract.outer(*[np.arange(n)] * 2) / width) ** 2)
    return kernel / kernel.sum(axis=1, keepdims=True)


def error(fit, truth):
    return np.linalg.norm(fit.coef - truth) / np.linalg.norm(truth)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("shape", [(48,), (6, 8), (4, 4, 3)], ids=str)
@pytest.mark.parametrize(("penalty", "order"), [(L2(), 0), ("gradient", 1), ("laplacian", 2)])
def test_tikhonov_has_its_closed_form(wide, shape, penalty, order):
    (A, y), channels = wide, 3 if len(shape) == 3 else 1
    laplacian = sum(D.T @ D for D in oracles.difference_matrices(shape[:2])).toarray()
    Q = np.kron(np.linalg.matrix_power(laplacian, order), np.eye(channels))
    u = np.linalg.solve(A.T @ A + 2 * Q, A.T @ y)
    axis = -1 if channels > 1 else None
    fit = wp.invert(aslinearoperator(A), y, penalty, 2, shape=shape, channel_axis=axis)
    assert fit.status == "optimal" and fit.gap < 1e-9
    assert np.allclose(fit.coef, u.reshape(shape), atol=1e-4)
    assert fit.objective == pytest.approx(np.sum((A @ u - y) ** 2) / 2 + u @ Q @ u)


WEIGHTS = np.arange(48.0) % 3
CONVEX = {
    "l1": (L1(), cp.norm1),
    "weighted": (L1(WEIGHTS), lambda u: WEIGHTS @ cp.abs(u)),
    "net": (L1L2(0.5), lambda u: cp.norm1(u) / 2 + cp.sum_squares(u) / 4),
    "tv": ("tv", cp.tv),
    "fused": (TotalVariation(0.5), lambda u: (cp.tv(u) + cp.norm1(u)) / 2),
    "groups, ridge and free": (
        GroupL2([range(40)], [1], l2_ratio=0.5, ungrouped="free"),
        lambda u: cp.norm(u[:40]) / 2 + cp.sum_squares(u[:40]) / 4,
    ),
    "groups": (
        GroupL2([range(24), range(24, 48)], [1, 1]),
        lambda u: cp.norm(u[:24]) + cp.norm(u[24:]),
    ),
}


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("name", CONVEX)
def test_convex_penalties_agree_with_cvxpy(wide, name):
    (A, y), (penalty, value), u = wide, CONVEX[name], cp.Variable(48)
    objective = cp.sum_squares(A @ u - y) / 2 + 3 * value(u)
    least, fit = oracles.minimum(objective), wp.invert(aslinearoperator(A), y, penalty, 3)
    u.value = fit.coef
    assert fit.status == "optimal" and fit.objective == pytest.approx(objective.value)
    assert fit.objective == pytest.approx(least, rel=2e-6)


@pytest.mark.parametrize("isotropic", [True, False])
@pytest.mark.parametrize("shape", [(6, 8, 1), (4, 4, 3), (2, 4, 6, 1), (24, 2)], ids=str)
def test_total_variation_on_a_grid_is_within_its_gap_of_cvxpy(wide, shape, isotropic):
    (A, y), u = wide, cp.Variable((48 // shape[-1], shape[-1]))
    objective = cp.sum_squares(A @ cp.vec(u, "C") - y) / 2
    objective += 3 * oracles.variation(u, shape[:-1], isotropic)
    least = oracles.minimum(objective)
    fit = wp.invert(A, y, TotalVariation(isotropic=isotropic), 3, shape=shape, channel_axis=-1)
    u.value = fit.coef.reshape(u.shape)
    assert fit.status == "optimal" and fit.objective == pytest.approx(objective.value)
    assert -1e-6 < fit.objective - least <= min(fit.gap * y @ y / 2 + 1e-6, 1e-3 * least)


@pytest.mark.usefixtures("either_way")
def test_matrix_penalties_see_the_shape(rng):
    y, identity = rng.normal(size=(6, 5)), aslinearoperator(np.eye(30))
    for penalty in (Nuclear(), RowL2()):
        fit = wp.invert(identity, y, penalty, 2)
        assert fit.status == "optimal" and np.allclose(fit.coef, penalty.prox(y, 2), atol=1e-3)


@pytest.mark.parametrize(
    ("penalty", "laplacian"),
    [
        (MeanConstrained(), np.eye(3) - 1 / 3),
        (Clustered(["a", "b", "a"]), [[0.5, 0, -0.5], [0, 0, 0], [-0.5, 0, 0.5]]),
        (TaskGraph([[0, 2, 0], [2, 0, 1], [0, 1, 0]]), [[2, -2, 0], [-2, 3, -1], [0, -1, 1]]),
    ],
)
@pytest.mark.parametrize("alpha", [3, "auto"])
def test_a_task_laplacian_is_within_its_gap_of_the_closed_form(wide, penalty, laplacian, alpha):
    (A, y), Q = wide, np.kron(np.eye(16), 0.99 * np.array(laplacian) + 0.01 * np.eye(3))
    fit = wp.invert(A, y, penalty, alpha, shape=(16, 3))
    u = np.linalg.solve(A.T @ A + fit.alpha * Q, A.T @ y)
    least = np.sum((A @ u - y) ** 2) / 2 + fit.alpha * u @ Q @ u / 2
    assert fit.status == "optimal" and error(fit, u.reshape(16, 3)) < 1e-2
    assert -1e-10 < fit.objective - least <= fit.gap * y @ y / 2 + 1e-10 < 2e-6 * least


def test_the_identity_gives_denoising(rng):
    y = rng.normal(size=(9, 11))
    fit = wp.invert(sparse.identity(99), y, "tv", 0.4, tol=1e-8)
    assert np.allclose(fit.coef, wp.denoise(y, 0.4, tol=1e-9).coef, atol=1e-3)


def test_early_stopping_counts_its_steps_and_tends_to_least_squares(wide):
    A, y = wide[0][:, :10], wide[1]
    few, many = (wp.invert(A, y, "early-stopping", 1 / steps) for steps in (2, 500))
    assert (few.iterations, few.status) == (2, "stopped") and few.objective > many.objective
    assert np.allclose(many.coef, np.linalg.lstsq(A, y)[0])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("penalty", ["l2", "laplacian", "early-stopping", "tv", "l1"])
def test_each_rule_gives_a_useful_alpha(rng, penalty, rule):
    A, t = blur(120, 3), np.linspace(0, 1, 120)
    truth = {"tv": np.repeat([0.0, 1, 3, 1], 30), "l1": 9.0 * (np.arange(120) % 40 == 20)}.get(
        penalty, np.sin(3 * np.pi * t) ** 2
    )
    fit = wp.invert(A, A @ truth + 0.01 * rng.normal(size=120), penalty, rule)
    assert error(fit, truth) < 0.15 and fit.noise == pytest.approx(0.01, rel=0.35)


@pytest.mark.usefixtures("either_way")
def test_the_discrepancy_principle_meets_the_noise(rng):
    A = blur(200, 4)
    y = A @ np.sin(np.arange(200) / 15) + 0.05 * rng.normal(size=200)
    fit = wp.invert(A, y, "gradient", noise=0.05)
    assert np.sum((A @ fit.coef - y) ** 2) == pytest.approx(0.05**2 * (200 + 40), rel=0.03)


@pytest.mark.parametrize("penalty", ["l2", "early-stopping"])
def test_a_well_posed_equation_is_solved_and_not_smoothed_away(rng, penalty):
    A, truth = np.eye(50) + 0.02 * rng.normal(size=(50, 50)), rng.normal(size=50)
    with pytest.warns(UserWarning, match="noise cannot be told"):
        assert error(wp.invert(A, A @ truth, penalty), truth) < 1e-4


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("penalty", ["gradient", "laplacian", "tv"])
def test_a_rough_signal_under_a_mild_blur_is_not_taken_for_noise(rng, penalty):
    A, truth = blur(300, 0.5), rng.normal(size=300)
    y = A @ truth + 0.03 * rng.normal(size=300)
    assert error(wp.invert(A, y, penalty), truth) < 0.1


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("penalty", ["gradient", "laplacian"])
@pytest.mark.parametrize("width", [0.5, 0.7])
def test_the_rough_part_of_a_signal_is_not_taken_for_noise(rng, penalty, width):
    A, white = blur(300, width), rng.normal(size=301)
    truth = white[1:] + 0.5 * white[:-1] + np.sin(np.arange(300) / 5)
    y = A @ truth + 0.003 * rng.normal(size=300)
    assert error(wp.invert(A, y, penalty), truth) < 1.5 * error(wp.invert(A, y, alpha=1e-9), truth)


@pytest.mark.parametrize("penalty", ["laplacian", "tv"])
def test_noise_under_a_mild_blur_is_still_removed(rng, penalty):
    A = blur(300, 0.5)
    truth = np.repeat([0.0, 3, 1, 4], 75) if penalty == "tv" else np.sin(np.arange(300) / 30)
    fit = wp.invert(A, A @ truth + 0.1 * rng.normal(size=300), penalty)
    assert np.std(fit.coef - truth) < 0.04 and fit.noise == pytest.approx(0.1, rel=0.2)


def test_gcv_is_the_minimum_of_its_formula(rng):
    A = blur(60, 2)
    y = A @ np.sin(np.arange(60) / 5) + 0.05 * rng.normal(size=60)

    def criterion(alpha):
        rest = np.eye(60) - A @ np.linalg.solve(A.T @ A + alpha * np.eye(60), A.T)
        return np.sum((rest @ y) ** 2) / np.trace(rest) ** 2

    least = min(map(criterion, np.geomspace(1e-5, 1, 100)))
    assert criterion(wp.invert(A, y, alpha="gcv").alpha) < 1.001 * least


@pytest.mark.parametrize("penalty", ["l2", "gradient", "tv", "l1", "potts"])
def test_units_change_nothing(rng, penalty):
    A = blur(48, 2)
    y = A @ np.repeat([0.0, 2, 0, 1], 12) + 0.02 * rng.normal(size=48)
    plain, scaled = wp.invert(A, y, penalty), wp.invert(1e-6 * A, 1e6 * y, penalty)
    assert np.allclose(1e-12 * scaled.coef, plain.coef, atol=1e-3)


def test_potts_finds_blurred_steps(rng):
    A, truth = blur(120, 4), np.repeat([0.0, 1, 3, 1], 30)
    fit = wp.invert(aslinearoperator(A), A @ truth + 0.03 * rng.normal(size=120), "potts")
    assert fit.status == "heuristic" and np.isnan(fit.gap)
    assert np.flatnonzero(np.diff(fit.coef)).tolist() == [29, 59, 89] and error(fit, truth) < 0.01


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("penalty", ["gradient", "tv"])
def test_an_operator_that_is_blind_to_constants(penalty):
    truth, A = np.repeat([0.0, 1], 10), np.diff(np.eye(20), axis=0)
    fit = wp.invert(A, A @ truth, penalty, 1e-4)
    assert fit.status == "optimal" and np.ptp(fit.coef - truth) < 1e-3


@pytest.mark.parametrize("penalty", ["l2", "gradient", "early-stopping", "tv", "l1", "potts"])
@pytest.mark.parametrize("alpha", ["auto", 0.1])
def test_no_data_give_no_signal(wide, penalty, alpha):
    assert not wp.invert(wide[0], np.zeros(40), penalty, alpha).coef.any()


def test_a_pylops_operator_brings_its_shape(rng):
    pylops = pytest.importorskip("pylops")
    operator, truth = pylops.Smoothing2D((3, 3), (40, 36)), np.eye(2).repeat(20, 0).repeat(18, 1)
    fit = wp.invert(operator, operator @ truth + 0.01 * rng.normal(size=(40, 36)), "tv", 0.005)
    assert fit.status == "optimal" and error(fit, truth) < 0.02


def test_a_cap_on_iterations_warns(wide):
    with pytest.warns(wp.ConvergenceWarning, match="max_iter"):
        assert wp.invert(*wide, "tv", 1, shape=(6, 8), max_iter=2).status == "max_iter"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": [1, 2]}, "data has 2 entries, but the operator has 3 rows"),
        ({"data": [1, np.nan, 2]}, r"data\[1\] is NaN"),
        ({"operator": np.full((3, 3), np.inf)}, r"operator\[0, 0\] is inf"),
        ({"operator": np.zeros((3, 3))}, "operator is zero"),
        ({"operator": np.cumsum}, "LinearOperator"),
        ({"operator": LinearOperator((3, 3), np.cumsum)}, "needs an rmatvec"),
        ({"operator": LinearOperator((3, 3), np.cumsum, np.cumsum)}, "not the adjoint"),
        ({"operator": aslinearoperator(1j * np.eye(3))}, "complex"),
        ({"shape": (2, 2)}, "3 columns"),
        ({"penalty": "smooth"}, "penalty is 'smooth'"),
        ({"penalty": MeanConstrained()}, r"give shape=\(features, tasks\)"),
        ({"penalty": Clustered(2), "shape": (1, 3)}, "give a label for each task"),
        ({"penalty": Clustered([0, 1]), "shape": (1, 3)}, "there are 3 tasks"),
        ({"alpha": "cv"}, "discrepancy, gcv, lcurve"),
        ({"alpha": 0}, "must be positive"),
        ({"alpha": 1e-9, "penalty": "early-stopping"}, "limit"),
        ({"alpha": 50, "penalty": "early-stopping"}, "one over the number of steps"),
        ({"operator": np.ones((3, 1)), "noise": 1e-3}, "raise noise"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        wp.invert(**{"operator": np.eye(3), "data": [1, 2, 4]} | change)


@pytest.mark.parametrize("noise", [1e-4, 0.1])
def test_potts_nears_the_true_objective_at_any_noise_level(rng, noise):
    A, truth = np.kron(blur(16, 1.5), blur(16, 1.5)), np.eye(2).repeat(8, 0).repeat(8, 1)
    errors = noise * rng.normal(size=256)
    fit = wp.invert(A, A @ truth.ravel() + errors, "potts", noise=noise, shape=(16, 16))
    assert fit.objective < 1.2 * (errors @ errors / 2 + 32 * fit.alpha)
