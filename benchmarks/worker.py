"""Times one Python solver on a stored case, in that solver's own environment."""

import json
import sys
import time
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy import sparse

folder, loss, l1_ratio, tol, solver, threads = sys.argv[1:]
l1_ratio, tolerance = float(l1_ratio), {"tol": float(tol)} if float(tol) else {}


def load(name):
    return np.fromfile(Path(folder, name))


def wellposed(X, y, alphas):
    import wellposed as wp

    if Path(folder, "folds").exists():
        from sklearn.model_selection import PredefinedSplit

        folds = PredefinedSplit(load("folds"))
        return wp.ElasticNet(l1_ratio=l1_ratio, alphas=alphas, cv=folds).fit(X, y).path_.coefs
    return wp.path(X, y, wp.penalties.L1L2(l1_ratio), alphas, loss=loss).coefs


def adelie(X, y, alphas):
    import adelie as ad

    if sparse.issparse(X):
        X = ad.matrix.sparse(X, n_threads=int(threads))
    glm = ad.glm.gaussian(y) if loss == "squared" else ad.glm.binomial(y)
    limits = {"max_iters": 10**7, "irls_tol": max(float(tol), 1e-14)} if tolerance else {}
    return ad.grpnet(
        X, glm, alpha=l1_ratio, lmda_path=alphas, n_threads=int(threads),
        early_exit=False, progress_bar=False, **tolerance, **limits,
    ).betas  # fmt: skip


def centring(X):
    """Dense cases come centred. These peers centre a sparse X given its column means."""
    if not sparse.issparse(X):
        return {}
    return {"X_offset": np.asarray(X.mean(axis=0)).ravel(), "X_scale": np.ones(X.shape[1])}


def scikit_learn(X, y, alphas):
    from sklearn.linear_model import enet_path

    options = tolerance | centring(X) | ({"max_iter": 10**6} if tolerance else {})
    return enet_path(X, y, l1_ratio=l1_ratio, alphas=alphas, **options)[1].T


def celer(X, y, alphas):
    from celer import celer_path

    options = tolerance | centring(X) | ({"max_iter": 200} if tolerance else {})
    return celer_path(X, y, "lasso", alphas=alphas, l1_ratio=l1_ratio, **options)[1].T


def skglm(X, y, alphas):
    from skglm import ElasticNet

    model = ElasticNet(l1_ratio=l1_ratio, fit_intercept=sparse.issparse(X), **tolerance)
    return model.path(X, y, alphas)[1][: X.shape[1]].T


warnings.simplefilter("ignore")
shape, y, alphas = tuple(load("shape").astype(int)), load("y"), load("alphas")
if Path(folder, "X").exists():
    X = load("X").reshape(shape, order="F")
else:
    entries = load("data"), load("indices").astype(np.int32), load("indptr").astype(np.int32)
    X = sparse.csc_matrix(entries, shape=shape)
fit = globals()[solver.replace("-", "_")]
fit(X, y, alphas[:3])  # imports and compiles
print("started", flush=True)
times = []
while len(times) < 15 and sum(times) < 1:
    start = time.perf_counter()
    coefs = fit(X, y, alphas)
    times.append(time.perf_counter() - start)
(coefs.toarray() if sparse.issparse(coefs) else np.ascontiguousarray(coefs)).tofile(
    Path(folder, "coefs")
)
print(json.dumps({"seconds": min(times), "points": coefs.shape[0], "version": version(solver)}))
