"""Group, sorted and user-defined penalties, and the proximal solver."""

import json
from itertools import islice

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import random_problems
from scipy import sparse
from structured_problems import KINDS, optimum, random_case, random_penalty

import wellposed as wp
from wellposed.cli import main
from wellposed.penalties import (
    L1,
    L1L2,
    GroupL2,
    LatentGroupL2,
    Norm,
    Penalty,
    SortedL1,
    TotalVariation,
)
from wellposed.solvers.proximal import proximal_gradient
from wellposed.solvers.structured import disjoint, overlapping
from wellposed.solvers.structured import path as structured_path

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
THIRDS = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]


@pytest.fixture
def base(rng):
    X = rng.normal(size=(60, 12))
    return X, X[:, :3] @ [2, -1.5, 1] + 3 + 0.5 * rng.normal(size=60)


@pytest.mark.parametrize("seed", [*range(60), 201, 2075])
def test_random_problems_against_cvxpy(seed, kind=None):
    case = random_case(seed, kind=kind)
    path = wp.path(
        case.X, case.y, case.penalty, n_alphas=12, alpha_min_ratio=case.fraction,
        loss=wp.losses.Huber(0.7) if case.loss == "huber" else case.loss,
        sample_weight=case.sample_weight, solver="fista" if case.kind == "net" else "auto",
        **case.options,
    )  # fmt: skip
    fit, alpha = path[-1], path.alphas[-1]
    assert set(path.statuses) == {"optimal"}
    assert fit.objective == pytest.approx(optimum(case, alpha), abs=3e-6)
    assert fit.objective == pytest.approx(optimum(case, alpha, fit.coef, fit.intercept), abs=3e-6)


@pytest.mark.parametrize("seed", range(20))
def test_fused_problems_against_cvxpy(seed):
    test_random_problems_against_cvxpy(seed, "fused")


@pytest.mark.parametrize("ratio", [0.01, 0.4, 1])
def test_the_fused_dual_norm_is_the_least_step_that_empties_the_prox(rng, ratio):
    penalty = TotalVariation(ratio)
    for size in range(1, 30):
        pulls = rng.normal(rng.normal(), size=(size, 2))
        assert penalty.dual_norm(pulls) == pytest.approx(Norm.dual_norm(penalty, pulls), rel=1e-10)


@pytest.mark.parametrize("parent", [L1, GroupL2, SortedL1, TotalVariation])
@pytest.mark.parametrize("method", ["value", "prox"])
def test_a_built_in_penalty_refuses_methods_that_its_solver_would_ignore(parent, method):
    with pytest.raises(TypeError, match=f"Own replaces the value or prox of {parent.__name__}"):
        type("Own", (parent,), {method: lambda *_: 0, "__module__": __name__})


@pytest.mark.parametrize("seed", [5, 11])
def test_rows_that_sum_to_zero_leave_the_fused_level_alone(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 40))
    X -= X.mean(axis=1, keepdims=True)
    y = X[:, :2].sum(axis=1) + rng.normal(size=60) > 0
    fit = wp.solve(X, y, TotalVariation(), 0.03, loss="logistic", max_iter=500)
    assert fit.status == "optimal"
    assert np.abs(fit.coef).max() < 100


@pytest.mark.parametrize("seed", range(60, 80))
def test_screening_and_descent_against_cvxpy(monkeypatch, seed):
    """Problems small enough for cvxpy would otherwise need neither."""
    monkeypatch.setattr(structured_path, "_FEW", 0)
    monkeypatch.setattr(disjoint.Disjoint, "can_vary", seed % 2)
    test_random_problems_against_cvxpy(seed)


@pytest.mark.parametrize("seed", [*range(24), 1374, 1380])
def test_variances_meet_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    (n, p), outputs = [(30, 240), (150, 36), (50, 90)][seed % 3], [1, 4][seed // 3 % 2]
    X = rng.normal(size=(n, p)).cumsum(axis=1) * (rng.random((n, p)) < 0.7) * rng.lognormal(size=p)
    X[:, 7], X[:, 9] = X[:, 20], 0
    Y = X[:, 4:9] @ rng.normal(size=(5, outputs)) + rng.normal(size=(n, outputs))
    width, free = rng.choice([1, 3, 5]), [0, 1][: rng.integers(3)]
    groups = [list(range(j, min(j + width, p))) for j in range(2, p, min(width, 3))]
    penalty = LatentGroupL2(groups, np.ones(len(groups)), ungrouped="drop")
    if free:
        penalty = LatentGroupL2([free, *groups], [0] + [1] * len(groups), ungrouped="drop")
    given = sparse.csc_array(X) if seed % 4 == 0 else X
    path = wp.path(given, Y, penalty, n_alphas=rng.choice([2, 20]), alpha_min_ratio=1e-3)
    fit, alpha = path[-1], path.alphas[-1]
    pulls = X.T @ (Y - X @ fit.coef.reshape(p, -1) - fit.intercept) / n / alpha
    assert path.gaps.max() <= 1e-9 and np.abs(pulls[free]).max(initial=0) < 1e-6
    assert max(np.linalg.norm(pulls[group]) for group in groups) < 1 + 1e-5
    for columns, part in (each for label, each in fit.parts.items() if label or not free):
        direction = part.reshape(len(columns), -1) / np.linalg.norm(part)
        np.testing.assert_allclose(pulls[columns], direction, atol=1e-4)


def test_rows_reach_a_distant_alpha_at_once(rng):
    X, Y = rng.normal(size=(100, 200)), rng.normal(size=(100, 2))
    Y[:, 0] += X[:, :5].sum(axis=1)
    path = wp.path(X, Y, wp.penalties.RowL2(), n_alphas=30, alpha_min_ratio=2e-4)
    fit = wp.solve(X, Y, wp.penalties.RowL2(), path.alphas[-1])
    assert fit.status == "optimal"
    np.testing.assert_allclose(fit.coef, path[-1].coef, atol=1e-6)


@pytest.mark.parametrize("seed", range(16))
def test_interior_point_agrees_with_splitting(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    loss = ["squared", "logistic", "multinomial", "poisson"][seed % 4]
    X = rng.normal(size=(50, rng.choice([14, 62])))
    y = random_problems.draw_target(rng, loss, X)
    groups = [list(range(j, j + 5)) for j in range(0, X.shape[1] - 4, 3)]
    ratios = {"l1_ratio": rng.choice([0, 0.3]), "l2_ratio": rng.choice([0, 0.2])}
    penalty, kind = GroupL2(groups, **ratios), overlapping.Overlapping
    if seed % 3 == 0:
        penalty, kind = LatentGroupL2(groups, **ratios), disjoint.Disjoint
        monkeypatch.setattr(kind, "can_vary", False)
    options = {"loss": loss, "n_alphas": 3, "alpha_min_ratio": 0.1, "unpenalized": [3][: seed % 3]}
    monkeypatch.setattr(kind, "budget", (np.inf, 1))
    plain = wp.path(X, y, penalty, **options)
    monkeypatch.setattr(kind, "budget", (0, 0))
    found = wp.path(X, y, penalty, **options)
    np.testing.assert_allclose(found.objectives, plain.objectives, atol=3e-9 * plain.objectives[0])
    assert (found.coefs != plain.coefs).nnz
    assert np.abs(plain[2].coef[found[2].coef == 0]).max(initial=0) < 1e-5


def test_latent_groups_converge_on_a_random_walk():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 300)).cumsum(axis=1)
    y = X[:, 3] - X[:, 6] + rng.normal(size=60) > 0
    penalty = LatentGroupL2([list(range(j, min(j + 6, 300))) for j in range(0, 300, 2)])
    assert set(wp.path(X, y, penalty, n_alphas=20, loss="logistic").statuses) == {"optimal"}


@pytest.mark.parametrize("seed", [0, 1, 3, 11, 29])
def test_chained_groups_converge_and_leave_a_constant_column_at_zero(seed):
    X = np.random.default_rng(seed).normal(size=(30, 40)).cumsum(axis=1)
    X[:, 4] = 0.1
    groups = [list(range(j, j + 6)) for j in range(0, 35, 2)]
    assert not wp.path(X, X[:, 3] - X[:, 6], GroupL2(groups), n_alphas=20).coefs[:, [4]].nnz


@pytest.mark.parametrize("kind", KINDS)
def test_value_and_prox_against_cvxpy(rng, kind):
    penalty, expression = random_penalty(rng, kind, 7, 3)
    point, B = 2 * rng.normal(size=(7, 3)), cp.Variable((7, 3))
    cost, limits = expression(B)
    cp.Problem(cp.Minimize(cp.sum_squares(B - point) / 2 + 0.6 * cost), limits).solve(cp.CLARABEL)
    np.testing.assert_allclose(penalty.prox(point, 0.6), B.value, atol=2e-3)
    assert penalty.value(penalty.prox(point, 0.6)) == pytest.approx(cost.value, rel=1e-3)


def wide_penalty(kind):
    runs = [list(range(start, start + 5)) for start in range(0, 600, 5)]
    chains = [list(range(start, start + 8)) for start in range(0, 590, 5)]
    return {
        "groups": GroupL2(runs, l1_ratio=0.3),
        "tree": GroupL2(runs + [list(range(start, start + 20)) for start in range(0, 600, 20)]),
        "overlaps": GroupL2(chains),
        "latent": LatentGroupL2(chains),
        "slope": SortedL1(),
    }[kind]


@pytest.mark.parametrize("kind", ["groups", "tree", "overlaps", "latent", "slope"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_working_sets_miss_nothing(rng, kind, storage):
    """A solution is a fixed point of a proximal step over all columns."""
    X = rng.normal(size=(30, 600)) + rng.normal(size=(30, 1))
    y, penalty = X[:, :8] @ rng.normal(size=8) + rng.normal(size=30), wide_penalty(kind)
    path = wp.path(storage(X), y, penalty, n_alphas=25, alpha_min_ratio=0.05)
    assert not path[0].coef.any() and path[1].coef.any()
    for index in (3, 12, 24):
        fit = path[index]
        pulls = X.T @ (y - X @ fit.coef - fit.intercept) / 30
        moved = penalty.prox(fit.coef + pulls, path.alphas[index])
        np.testing.assert_allclose(moved, fit.coef, atol=1e-6)
    cold = wp.solve(storage(X), y, penalty, path.alphas[-1])
    assert cold.objective == pytest.approx(path.objectives[-1], rel=1e-8)


@pytest.mark.parametrize("kind", ["groups", "overlaps", "latent", "slope"])
def test_the_gap_bounds_the_excess(rng, kind):
    X, y = rng.normal(size=(30, 600)), rng.normal(size=30)
    best = wp.solve(X, y, wide_penalty(kind), 0.02)
    with pytest.warns(wp.ConvergenceWarning, match="duality gap"):
        early = wp.solve(X, y, wide_penalty(kind), 0.02, max_iter=2)
    assert early.status == "max_iter"
    assert 0 < early.objective - best.objective <= early.gap * max(y.var() / 2, early.objective)


def test_damped_thresholding_is_the_plain_iteration(base):
    """`b <- S[(C - X'X / n) b + X'y / n] / (C + mu)` for `mean(r^2) + tau |b|_1 + mu |b|^2`."""
    (X, y), tau, mu = base, 0.4, 0.3
    gram, moments = X.T @ X / 60, X.T @ y / 60
    C, b = np.linalg.eigvalsh(gram)[-1], np.zeros(12)
    penalty, alpha = L1L2(tau / (tau + 2 * mu)), tau / 2 + mu
    steps = proximal_gradient(
        lambda b: X @ b / 60**0.5, lambda r: X.T @ r / 60**0.5, lambda scores: y / 60**0.5 - scores,
        lambda b, step: penalty.prox(b, step * alpha), b, 1 / C, accelerate=False,
    )  # fmt: skip
    for step in islice(steps, 300):
        b = C * b - gram @ b + moments
        b = np.sign(b) * np.maximum(abs(b) - tau / 2, 0) / (C + mu)
        np.testing.assert_allclose(step.coef, b, atol=1e-12)
    exact = wp.solve(X, y, penalty, alpha, fit_intercept=False)
    np.testing.assert_allclose(b, exact.coef, atol=1e-10)


@pytest.mark.parametrize("solver", ["ista", "fista"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_proximal_solvers_match_the_exact_engine(base, solver, loss):
    X, y = base[0], base[1] > 3
    exact, found = (
        wp.path(X, y, L1L2(0.7), n_alphas=5, loss=loss, solver=each) for each in ("auto", solver)
    )
    np.testing.assert_allclose(found.alphas, exact.alphas)
    np.testing.assert_allclose(found.coefs.toarray(), exact.coefs.toarray(), atol=1e-6)


@pytest.mark.parametrize(
    "penalty",
    [
        GroupL2([[j] for j in range(12)]),
        LatentGroupL2([[0], [5]]),
        SortedL1("lasso"),
        wp.penalties.RowL2(),
    ],
)
def test_special_cases_are_the_lasso(base, penalty):
    lasso, found = wp.Lasso("bic").fit(*base), wp.Regressor(penalty, alpha="bic").fit(*base)
    np.testing.assert_allclose(found.curve_.errors, lasso.curve_.errors, rtol=1e-6)
    np.testing.assert_allclose(found.coef_, lasso.coef_, atol=1e-7)


class Largest(Norm):
    def value(self, coef):
        return np.abs(coef).max()

    def prox(self, coef, step):
        return SortedL1(np.eye(len(coef))[0]).prox(coef, step)


class Count(Penalty):
    def value(self, coef):
        return np.count_nonzero(coef)

    def prox(self, coef, step):
        return coef * (coef**2 > 2 * step)


def test_own_norm_has_a_path_a_gap_and_tuning(base):
    same = SortedL1(np.eye(12)[0])
    own, known = (
        wp.Regressor(each, alphas=[1, 0.1, 0.01]).fit(*base) for each in (Largest(), same)
    )
    assert own.gap_ <= 1e-9 and own.alpha_ == known.alpha_
    np.testing.assert_allclose(own.coef_, known.coef_, atol=1e-6)
    tops = [wp.path(*base, each, n_alphas=1).alphas[0] for each in (Largest(), same)]
    assert tops[0] == pytest.approx(tops[1])


def test_penalty_without_a_conjugate_is_called_a_heuristic(base):
    fit = wp.solve(*base, Count(), 0.05)
    assert fit.status == "heuristic" and np.isnan(fit.gap)
    assert np.flatnonzero(fit.coef).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "penalty",
    [
        GroupL2(THIRDS, l1_ratio=0.2),
        GroupL2([range(6), range(3, 12)]),
        LatentGroupL2([range(6), range(3, 12)]),
        SortedL1(),
        Largest(),
    ],
)
def test_degrees_of_freedom_are_the_divergence(base, penalty):
    (X, y), alpha = (base[0][:25], base[1][:25]), 0.1
    model = wp.Regressor(penalty, alpha="aic", alphas=[alpha], noise_variance=1.0, tol=1e-12).fit(
        X, y
    )
    found = (model.curve_.errors[0] - np.sum((y - model.predict(X)) ** 2)) / 2
    nudged = [wp.solve(X, y + 1e-4 * row, penalty, alpha, tol=1e-12) for row in np.eye(25)]
    slopes = np.array([x @ fit.coef + fit.intercept for x, fit in zip(X, nudged)]) - model.predict(
        X
    )
    assert found == pytest.approx(
        slopes.sum() / 1e-4, abs=2.5 if isinstance(penalty, Largest) else 0.01
    )


def test_latent_parts_add_up_and_cost_the_penalty(rng):
    X = rng.normal(size=(40, 9)) * np.arange(1, 10)
    groups = {"a": [0, 1, 2], "b": [2, 3, 4], "c": [4, 5, 6], "d": [7, 8]}
    y = X[:, :5] @ [1, 1, 1, 0.5, 0.5] + rng.normal(size=40)
    path = wp.path(X, y, LatentGroupL2(groups), [0.0, 0.5], standardize=True)
    for fit in (path[0], path[1]):
        total = np.zeros(9)
        for columns, part in fit.parts.values():
            total[columns] += part
        np.testing.assert_allclose(total, fit.coef, atol=1e-12)
    assert fit.groups == ["a", "b"] and np.flatnonzero(fit.coef).tolist() == [0, 1, 2, 3, 4]
    cost = sum(3**0.5 * np.linalg.norm(part * X.std(axis=0)[at]) for at, part in fit.parts.values())
    assert fit.objective == pytest.approx(
        np.mean((y - X @ fit.coef - fit.intercept) ** 2) / 2 + cost / 2
    )


@pytest.mark.parametrize(("ungrouped", "weight"), [("own", 1), ("drop", np.inf), ("free", 0)])
def test_features_in_no_group(base, ungrouped, weight):
    found = wp.solve(*base, GroupL2([[j] for j in range(2, 12)], ungrouped=ungrouped), 0.3)
    np.testing.assert_allclose(
        found.coef, wp.solve(*base, L1([weight] * 2 + [1] * 10), 0.3).coef, atol=1e-7
    )


def test_groups_by_name_and_by_file(base, tmp_path):
    frame = pd.DataFrame(base[0], columns=[f"G{j}" for j in range(12)])
    named = {f"set {k}": [f"G{j}" for j in group] for k, group in enumerate(THIRDS)}
    lines = [
        f"{name}\tna\t" + "\t".join(genes).lower() + "\tUNMEASURED\t\t"
        for name, genes in named.items()
    ]
    text = "\r\n\r\n".join([*lines, "unmeasured\t\tNONE"])
    (file := tmp_path / "sets.gmt").write_text(text, encoding="utf-16")
    expected = wp.GroupLasso(THIRDS, 0.3).fit(*base).coef_
    for groups in (named, file):
        model = wp.GroupLasso(groups, 0.3).fit(frame.iloc[:, ::-1], base[1])
        np.testing.assert_allclose(model.coef_[::-1], expected, atol=1e-7)
        assert model.groups_ == ["set 0"]
    wp.save(model, tmp_path / "model.npz")
    assert wp.load(tmp_path / "model.npz").path_[0].groups == ["set 0"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GroupL2([]), "groups is empty"),
        (lambda: GroupL2({"a": [0], "b": []}), "group 'b' is empty"),
        (lambda: GroupL2([[0], [12]]), "group 1 holds column 12, but the columns of X are 0 to 11"),
        (lambda: GroupL2([[-1]]), "holds column -1"),
        (lambda: GroupL2([0, 0, 1]), "group 0 is 0, but must be a list of columns"),
        (lambda: GroupL2([[0.5]]), "column numbers or names"),
        (lambda: GroupL2({"a": ["G1", "nope"]}), "group 'a' names 'nope', which X does not have"),
        (lambda: GroupL2(THIRDS, [1, 2]), "weights has 2 entries, but there are 3 groups"),
        (lambda: GroupL2(THIRDS, [1, -2, 1]), r"weights\[1\]"),
        (lambda: GroupL2(THIRDS, l1_ratio=0.6, l2_ratio=0.6), "at most 1"),
        (lambda: SortedL1(np.arange(12)), "at most the weight before it"),
        (lambda: SortedL1([2, 1]), "2 entries, but there are 12"),
        (lambda: SortedL1("best"), "bh, gaussian"),
    ],
)
def test_bad_penalties(base, make, message):
    with pytest.raises(ValueError, match=message):
        wp.solve(pd.DataFrame(base[0]).add_prefix("G"), base[1], make(), 0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,na,G1,G2\n", "line 1 .* separated by tabs"),
        ("a\tna\tG1\na\tna\tG2\n", "line 2 .* repeats the set 'a'"),
        ("a\tna\tTP53\n", "no gene set names any feature"),
        ("\n", "holds no gene set"),
    ],
)
def test_bad_gene_sets(base, tmp_path, text, message):
    (tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(ValueError, match=message):
        wp.GroupLasso(tmp_path / "sets.gmt").fit(pd.DataFrame(base[0]).add_prefix("G"), base[1])


def test_unsupported_combinations_are_refused(base):
    for options, message in [
        ({"loss": "hinge"}, "smooth loss"),
        ({"bounds": (0, 1)}, "bounds need"),
    ]:
        with pytest.raises(ValueError, match=message):
            wp.solve(base[0], base[1] > 3, GroupL2(THIRDS), 0.1, **options)


def test_slope_holds_the_false_discovery_rate(rng):
    n, p, q, true = 120, 100, 0.2, 10
    X, shares = np.linalg.qr(rng.normal(size=(n, p)))[0] * np.sqrt(n), []
    for _ in range(400):
        y = X[:, :true].sum(axis=1) * 5 / np.sqrt(n) + rng.normal(size=n)
        found = wp.solve(X, y, SortedL1(q=q), 1 / np.sqrt(n), fit_intercept=False).coef != 0
        shares.append(found[true:].sum() / max(found.sum(), 1))
    bound = q * (p - true) / p
    assert bound / 2 < np.mean(shares) < bound + 2 * np.std(shares) / 20


def test_command_lists_pathways(base, tmp_path):
    table = pd.DataFrame(base[0]).add_prefix("G").assign(y=base[1], patient=np.arange(60) // 2)
    table.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "sets.GMT").write_text("=<b>1\t\tG0\tG1\tG2\nother\t\tG2\tG7\tG8\nnone\t\tX\n")
    options = [
        "--groups",
        str(tmp_path / "sets.GMT"),
        "--groups=patient",
        "--alpha=0.3",
        "--jobs=1",
    ]
    assert not main(
        ["fit", str(tmp_path / "data.csv"), "--target=y", f"--out={tmp_path / 'run'}", *options]
    )
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    (chosen,) = summary["pathways"]["chosen"]
    assert (chosen["name"], chosen["genes"]) == ("=<b>1", ["G0", "G1", "G2"])
    assert (summary["pathways"]["n_uncovered"], summary["n_groups"]) == (7, 30)
    assert "=&lt;b&gt;1" in (tmp_path / "run/report.html").read_text()
    assert "'=<b>1" in (tmp_path / "run/pathways.csv").read_text()


def test_p53_pathway_is_found(real_data):
    table = wp.read_table(real_data / "p53.csv.gz", target="label")
    penalty = LatentGroupL2(real_data / "p53_pathways.gmt", ungrouped="drop")
    frame = pd.DataFrame(table.X, columns=table.features)
    model = wp.Classifier(penalty, alpha=0.07, standardize=True).fit(frame, table.y)
    assert "p53Pathway" in model.groups_ and len(model.groups_) < 10
