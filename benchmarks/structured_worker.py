"""Times one solver on a stored structured problem, in that solver's own environment."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

folder, kind, loss, tol, solver, threads = sys.argv[1:]
tolerance = {"tol": float(tol)} if float(tol) else {}


def load(name):
    return np.fromfile(Path(folder, name))


def wellposed(alphas):
    import wellposed as wp

    penalty = {
        "groups": lambda: wp.penalties.GroupL2(groups),
        "tree": lambda: wp.penalties.GroupL2(groups),
        "latent": lambda: wp.penalties.LatentGroupL2(groups, ungrouped="drop"),
        "slope": lambda: wp.penalties.SortedL1(load("weights")),
        "rows": wp.penalties.RowL2,
        "nuclear": wp.penalties.Nuclear,
    }[kind]()
    path = wp.path(X, y, penalty, alphas, loss=loss, **tolerance)
    return path.parts if kind == "latent" else path.coefs


def adelie(alphas):
    import adelie as ad

    options = {
        "lmda_path": alphas,
        "n_threads": int(threads),
        "early_exit": False,
        "progress_bar": False,
    }
    if tolerance:
        options |= tolerance | {
            "max_iters": 10**7,
            "irls_tol": max(float(tol), 1e-14),
            "newton_tol": 1e-12,
        }
    if kind == "rows":  # its loss is a mean over tasks, and its default weight their root
        options |= {"lmda_path": alphas / y.shape[1], "penalty": np.ones(X.shape[1])}
        betas = ad.grpnet(X, ad.glm.multigaussian(np.ascontiguousarray(y)), **options).betas
        return lambda: betas.toarray().reshape(len(alphas), -1, y.shape[1]).transpose(0, 2, 1)
    glm = ad.glm.gaussian(y) if loss == "squared" else ad.glm.binomial(y)
    return ad.grpnet(duplicated, glm, groups=starts[:-1], **options).betas


def skglm(alphas):
    import skglm

    if kind == "rows":
        return (
            skglm.MultiTaskLasso(fit_intercept=False, **tolerance)
            .path(X, y, alphas)[1]
            .transpose(2, 0, 1)
        )
    model = skglm.GroupLasso(
        groups, weights=np.sqrt(np.diff(starts)), fit_intercept=False, warm_start=True, **tolerance
    )
    return np.array([model.set_params(alpha=alpha).fit(X, y).coef_.copy() for alpha in alphas])


def scikit_learn(alphas):
    from sklearn.linear_model import lasso_path

    limit = {"max_iter": 10**6} if tolerance else {}
    return lasso_path(X, y, alphas=alphas, **tolerance, **limit)[1].transpose(2, 0, 1)


def sortedl1(alphas):
    from sortedl1 import Slope

    model = Slope(load("weights"), loss={"squared": "quadratic"}.get(loss, loss), **tolerance)
    whole = {"tol_dev_change": 0, "tol_dev_ratio": 1, "max_clusters": X.shape[1]}
    return model.path(X, y, alphas=alphas, **whole).coefs[:, 0].T


def spams(alphas):
    import spams

    Y, coefs = np.asfortranarray(y.reshape(len(y), -1)), []
    coef = np.zeros((X.shape[1], Y.shape[1]), order="F")
    options = {"loss": "square", "numThreads": int(threads), "max_it": 10**5, "it0": 10} | tolerance
    for alpha in alphas * len(y):
        if kind == "nuclear":
            coef = spams.fistaFlat(Y, X, coef, regul="trace-norm", lambda1=alpha, **options)
        else:
            coef = spams.fistaTree(Y, X, coef, tree, regul="tree-l2", lambda1=alpha, **options)
        coefs.append(coef.T.copy())
    return np.array(coefs)


def spams_tree():
    """Nested runs of columns, depth first under a root of weight zero. Leaves own the columns."""
    nodes = sorted([(0, -X.shape[1] - 1), *((group[0], -len(group)) for group in groups)])
    parents, open_nodes = [], [0]
    for node, (first, size) in enumerate(nodes[1:], 1):
        while first - size > nodes[open_nodes[-1]][0] - nodes[open_nodes[-1]][1]:
            open_nodes.pop()
        parents.append(open_nodes[-1])
        open_nodes.append(node)
    firsts, sizes = np.abs(np.array(nodes, np.int32).T)
    children = np.arange(1, len(nodes))
    return {
        "own_variables": firsts.copy(),
        "N_own_variables": (sizes * ~np.isin(np.arange(len(nodes)), parents)).astype(np.int32),
        "eta_g": np.append(0, np.sqrt(sizes[1:])),
        "groups": sparse.csc_matrix((children > 0, (children, parents)), (len(nodes),) * 2),
    }


warnings.simplefilter("ignore")
X = load("X").reshape(load("shape").astype(int), order="F")
y = np.asfortranarray(load("y").reshape(len(X), -1)).squeeze()
starts, members = load("starts").astype(int), load("members").astype(int)
groups = [each.tolist() for each in np.split(members, starts[1:-1])]
duplicated = np.asfortranarray(X[:, members]) if kind == "latent" else X
tree = spams_tree() if kind == "tree" else None
fit, alphas = globals()[solver.replace("-", "_")], load("alphas")
fit(alphas[: {"wellposed": None, "spams": 0}.get(solver, 3)])  # imports and compiles
print("started", flush=True)
times = []
while len(times) < 15 and sum(times) < 1:
    start = time.perf_counter()
    coefs = fit(alphas)
    times.append(time.perf_counter() - start)
coefs = coefs() if callable(coefs) else coefs.toarray() if sparse.issparse(coefs) else coefs
np.ascontiguousarray(coefs).tofile(Path(folder, "coefs"))
print(json.dumps({"seconds": min(times)}))
