"""The methods of `survey.py`. Each takes a data set, and gives a `Case` or None if it is unsuited.

A fixed L1 strength is a tenth of the one that empties the model. Peers run at their defaults.
"""

from collections.abc import Callable
from typing import NamedTuple

import abess
import celer
import numpy as np
import skglm
from scipy import sparse, special
from sklearn import kernel_ridge, semi_supervised, svm
from sklearn import linear_model as linear
from sklearn.base import clone

import wellposed as wp
from wellposed.penalties import L1, L2, Nuclear, RowL2, TotalVariation

RIDGE = 0.01


class Case(NamedTuple):
    ours: Callable
    peers: dict
    objective: Callable | None = None
    tightened: Callable | None = None  # from a peer's name and a tolerance to a fit


def case(X, y, objective, ours, **peers):
    X = sparse.csr_matrix(X) if sparse.issparse(X) and "abess" in peers else X
    fits = {name: lambda peer=peer: peer.fit(X, y) for name, peer in peers.items()}

    def tightened(name, tol):
        if {"tol", "max_iter"} <= peers[name].get_params().keys():
            peer = clone(peers[name]).set_params(tol=tol, max_iter=10**5)
            return lambda: peer.fit(X, y)

    return Case(lambda: ours.fit(X, y), fits, objective, tightened)


def pulls(d, target):
    return d.X.T @ (target - target.mean(axis=0)) / d.n


def scores(d, model):
    return d.X @ np.asarray(model.coef_, float).T + model.intercept_


def squares(d, y, penalty):
    return lambda model: np.sum((y - scores(d, model)) ** 2) / d.n / 2 + penalty(model.coef_)


def l1(alpha):
    return lambda coef: alpha * np.abs(coef).sum(dtype=float)


def l2(alpha):
    return lambda coef: alpha * np.square(coef, dtype=float).sum() / 2


def elastic_net(ratio):
    def method(d):
        alpha = float(np.abs(pulls(d, d.y)).max()) / 10 / ratio
        objective = squares(d, d.y, lambda b: l1(alpha * ratio)(b) + l2(alpha * (1 - ratio))(b))
        peers = {
            name: module.ElasticNet(alpha, l1_ratio=ratio)
            for name, module in {"sklearn": linear, "skglm": skglm, "celer": celer}.items()
        }
        return case(d.X, d.y, objective, wp.ElasticNet(alpha, l1_ratio=ratio), **peers)

    return method


def logistic(is_sparse, classes):
    def method(d):
        y = d.labels if classes == 2 else d.classes
        alpha = float(np.abs(pulls(d, np.eye(classes)[y])).max()) / 10 if is_sparse else RIDGE

        def objective(model):
            found = scores(d, model).reshape(d.n, -1)
            found = np.hstack([0 * found, found]) if classes == 2 else found
            loss = np.mean(special.logsumexp(found, axis=1) - found[np.arange(d.n), y])
            return loss + (l1 if is_sparse else l2)(alpha)(model.coef_)

        solver = "lbfgs" if not is_sparse else "liblinear" if classes == 2 else "saga"
        settings = {"C": 1 / (alpha * d.n), "l1_ratio": 1.0 * is_sparse, "solver": solver}
        peers = {"sklearn": linear.LogisticRegression(**settings)}
        if is_sparse and classes == 2:
            peers["skglm"] = skglm.SparseLogisticRegression(alpha)
        loss = "logistic" if classes == 2 else "multinomial"
        return case(
            d.X,
            y,
            objective,
            wp.Classifier(L1() if is_sparse else L2(), loss, alpha=alpha),
            **peers,
        )

    return method


def support_vectors(loss, power):
    def method(d):
        def objective(model):
            margins = (2 * d.labels - 1) * scores(d, model)[:, 0]
            return np.mean(np.maximum(1 - margins, 0) ** power) + l2(RIDGE)(model.coef_)

        ours = wp.Classifier(L2(), loss, alpha=RIDGE)
        peer = svm.LinearSVC(loss=loss, C=1 / (RIDGE * d.n))
        return case(d.X, d.labels, objective, ours, sklearn=peer)

    return method


def huber(d):
    alpha = float(np.abs(pulls(d, d.y.clip(-1, 1))).max()) / 10

    def objective(model):
        return np.mean(special.huber(1, d.y - scores(d, model))) + l1(alpha)(model.coef_)

    ours = wp.Regressor(L1(), wp.losses.Huber(1), alpha=alpha)
    peer = skglm.GeneralizedLinearEstimator(skglm.datafits.Huber(1.0), skglm.penalties.L1(alpha))
    return case(d.X, d.y, objective, ours, skglm=peer)


def poisson(d):
    def objective(model):
        return np.mean(special.kl_div(d.counts, np.exp(scores(d, model)))) + l2(RIDGE)(model.coef_)

    ours = wp.Regressor(L2(), "poisson", alpha=RIDGE)
    return case(d.X, d.counts, objective, ours, sklearn=linear.PoissonRegressor(alpha=RIDGE))


def ridge(d):
    peer = linear.Ridge(RIDGE * d.n)
    return case(d.X, d.y, squares(d, d.y, l2(RIDGE)), wp.Tikhonov(RIDGE), sklearn=peer)


def kernel_ridge_fit(d):
    if d.n <= 5000:
        ours = wp.KernelTikhonov(1e-4, gamma=1 / d.p, fit_intercept=False)
        peer = kernel_ridge.KernelRidge(1e-4 * d.n, kernel="rbf", gamma=1 / d.p)
        return case(d.X, d.y, None, ours, sklearn=peer)


def runs(d, length=3):
    return [list(range(start, min(start + length, d.p))) for start in range(0, d.p, 3)]


def group_lasso(d):
    def norms(values):
        return np.linalg.norm(np.reshape(values, (-1, 3)).astype(float), axis=1)

    alpha = norms(pulls(d, d.y)).max() / 10
    ours = wp.GroupLasso(runs(d), alpha, weights=np.ones(d.p // 3))
    objective = squares(d, d.y, lambda coef: alpha * norms(coef).sum())
    peers = {"celer": celer.GroupLasso(3, alpha)}
    if d.X.dtype == float:
        peers["skglm"] = skglm.GroupLasso(3, alpha)
    return case(d.X, d.y, objective, ours, **peers)


def rows(d):
    alpha = np.linalg.norm(pulls(d, d.Y), axis=1).max() / 10
    objective = squares(d, d.Y, lambda coef: alpha * np.linalg.norm(coef, axis=0).sum())
    peers = {"sklearn": linear.MultiTaskLasso(alpha)}
    if d.X.dtype == float:
        peers["skglm"] = skglm.MultiTaskLasso(alpha)
    return case(d.X, d.Y, objective, wp.MultiTaskRegressor(RowL2(), alpha=alpha), **peers)


def least_deviations(d):
    alpha = float(np.abs(pulls(d, np.sign(d.y))).max()) / 3

    def objective(model):
        return np.abs(d.y - scores(d, model)).mean() + l1(alpha)(model.coef_)

    peer = linear.QuantileRegressor(alpha=alpha / 2)
    return case(d.X, d.y, objective, wp.LADLasso(alpha), sklearn=peer)


def best_subset(d):
    peer = abess.LinearRegression(support_size=[10])
    return case(d.X, d.y, squares(d, d.y, l1(0)), wp.BestSubset(10), abess=peer)


def label_spreading(d):
    if d.n <= 20_000:
        y = np.where((np.arange(d.n) % 10 == 0) | (np.arange(d.n) < 16), d.classes, -1)
        peer = semi_supervised.LabelSpreading("knn", n_neighbors=10)
        return case(d.X, y, None, wp.LaplacianClassifier(1e-3), sklearn=peer)


def prediction(d):
    alpha = float(np.abs(pulls(d, d.y)).max()) / 2
    ours, peer = (each.Lasso(alpha).fit(d.X, d.y) for each in (wp, linear))
    return Case(lambda: ours.predict(d.X), {"sklearn": lambda: peer.predict(d.X)})


def tuned(ours, target="y", **peers):
    """Each side with its own default grid and folds."""
    return lambda d: case(d.X, getattr(d, target), None, ours(d), **peers)


def same_grid(is_sparse):
    """Tuned logistic regression, with 20 alphas for each side."""

    def method(d):
        top = float(np.abs(pulls(d, d.labels)).max()) if is_sparse else 100.0
        alphas = top * np.geomspace(1, 1e-2 if is_sparse else 1e-5, 20)
        solver = "liblinear" if is_sparse else "lbfgs"
        peer = linear.LogisticRegressionCV(
            Cs=1 / (0.8 * d.n * alphas), l1_ratios=[1.0 * is_sparse], solver=solver
        )
        ours = wp.Classifier(L1() if is_sparse else L2(), alphas=alphas)
        return case(d.X, d.labels, None, ours, sklearn=peer)

    return method


METHODS = {
    "Lasso": elastic_net(1.0),
    "Elastic net": elastic_net(0.2),
    "Logistic, L1": logistic(True, 2),
    "Logistic, L2": logistic(False, 2),
    "8 classes, L1": logistic(True, 8),
    "8 classes, L2": logistic(False, 8),
    "Hinge, L2": support_vectors("hinge", 1),
    "Squared hinge, L2": support_vectors("squared_hinge", 2),
    "Huber, L1": huber,
    "Poisson, L2": poisson,
    "Tikhonov": ridge,
    "Kernel Tikhonov": kernel_ridge_fit,
    "Group lasso": group_lasso,
    "Rows, 8 tasks": rows,
    "LAD lasso": least_deviations,
    "Best subset of 10": best_subset,
    "Laplacian, 8 classes": label_spreading,
    "Predict": prediction,
    "Tuned lasso": tuned(lambda d: wp.Lasso(), sklearn=linear.LassoCV()),
    "Tuned Tikhonov": tuned(
        lambda d: wp.Tikhonov(), sklearn=linear.RidgeCV(np.geomspace(1e-2, 1e6, 50))
    ),
    "Tuned logistic, L2": tuned(
        lambda d: wp.Classifier(L2()), "labels", sklearn=linear.LogisticRegressionCV()
    ),
    "... L2 on one grid": same_grid(False),
    "Tuned rows": tuned(lambda d: wp.MultiTaskRegressor(), "Y", sklearn=linear.MultiTaskLassoCV()),
    "Tuned logistic, L1": tuned(
        lambda d: wp.Classifier(),
        "labels",
        sklearn=linear.LogisticRegressionCV(l1_ratios=[1], solver="liblinear"),
    ),
    "... L1 on one grid": same_grid(True),
    "Tuned signature": tuned(lambda d: wp.SignatureRegressor()),
    "Tuned group lasso": tuned(lambda d: wp.GroupLasso(runs(d))),
    "Tuned latent groups": tuned(lambda d: wp.GroupLasso(runs(d, 5), latent=True)),
    "Tuned overlapping groups": tuned(lambda d: wp.GroupLasso(runs(d, 5))),
    "Tuned SLOPE": tuned(lambda d: wp.Slope()),
    "Tuned fused lasso": tuned(lambda d: wp.Regressor(TotalVariation(0.3))),
    "Tuned nuclear norm": tuned(lambda d: wp.MultiTaskRegressor(Nuclear()), "Y"),
    "Tuned LAD lasso": tuned(lambda d: wp.LADLasso()),
    "Tuned Dantzig selector": tuned(lambda d: wp.DantzigSelector()),
    "Tuned basis pursuit": tuned(lambda d: wp.BasisPursuit("cv")),
    "Tuned best subset": tuned(lambda d: wp.BestSubset(), abess=abess.LinearRegression()),
    "Tuned early stopping": tuned(lambda d: wp.EarlyStopping()),
}
