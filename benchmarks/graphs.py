"""Semi-supervised learning beside graphlearning and scikit-learn."""

import os
import tracemalloc
from pathlib import Path

import graphlearning as gl
import numpy as np
from scipy import sparse
from sklearn import datasets, preprocessing
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading
from timing import compare, note, run_cases

import wellposed as wp
from wellposed.similarity import laplacian


def peer_graph(X):
    """graphlearning's default weights, on exact neighbours in place of its approximate ones."""
    distances, neighbours = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X)
    return gl.weightmatrix.knn(None, 10, knn_data=(neighbours, distances))


def few_labels(truth, count, seed):
    rng, y = np.random.default_rng(seed), np.full(len(truth), -1)
    for each in np.unique(truth):
        y[rng.choice(np.flatnonzero(truth == each), count, replace=False)] = each
    return y


def labelled_sets():
    yield "digits", *datasets.load_digits(return_X_y=True)
    X, y = datasets.load_breast_cancer(return_X_y=True)
    yield "breast cancer", preprocessing.scale(X), y
    if "WELLPOSED_DATA" in os.environ:
        faces = np.load(Path(os.environ["WELLPOSED_DATA"], "cbcl_faces.npz"))
        X = faces["X_train"][::4].reshape(-1, 19 * 19).astype(float)
        yield "faces", preprocessing.scale(X, axis=1), faces["y_train"][::4].astype(int)


def accuracy(quick):
    for name, X, truth in labelled_sets():
        W = peer_graph(X)

        def scikit(model):
            return lambda y: model.fit(X, y).transduction_

        def peer(model):
            return lambda y: model.fit_predict(np.flatnonzero(y >= 0), y[y >= 0])

        methods = {
            "wellposed": scikit(wp.LaplacianClassifier()),
            "wellposed, plain": scikit(wp.LaplacianClassifier(calibrate=False)),
            "LabelSpreading": scikit(LabelSpreading()),
            "LabelSpreading, knn": scikit(LabelSpreading("knn")),
            "graphlearning laplace": peer(gl.ssl.laplace(W)),
            "graphlearning poisson": peer(gl.ssl.poisson(W)),
        }
        draws = [
            [few_labels(truth, count, seed) for seed in range(1000, 1001 if quick else 1020)]
            for count in (1, 3, 10)
        ]
        print(f"{name}: % of unlabelled rows right, with 1, 3 and 10 labels a class")
        for method, fit in methods.items():
            means = [np.mean([(fit(y) == truth)[y < 0] for y in ys]) for ys in draws]
            print(f"  {method:24}" + "".join(f"{100 * each:7.1f}" for each in means), flush=True)


def solve(name, W, truth, count):
    y = few_labels(truth, count, 0)
    rows, L = np.flatnonzero(y >= 0), laplacian(sparse.csr_array(W))

    def ours():
        model = wp.LaplacianClassifier(affinity="precomputed", calibrate=False)
        return model.fit(W, y).label_distributions_

    compare(
        f"{name}: {len(y):,} points, {W.nnz // 2:,} edges, {len(rows)} labels",
        ("energy", lambda f: np.vdot(f, L @ f) / 2),
        ours,
        graphlearning=lambda: gl.ssl.laplace(W).fit(rows, y[rows]),
    )
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1] / (W.nnz / 2)
    note(f"Our peak memory, {name}: {peak:.0f} bytes an edge")
    tracemalloc.stop()


def roll(quick):
    X, t = datasets.make_swiss_roll(2000 if quick else 200_000, noise=0.5, random_state=0)
    solve("Swiss roll", peer_graph(X), t.argsort().argsort() * 10 // len(t), 10)


def blobs(quick):
    X, y = datasets.make_blobs(
        2000 if quick else 200_000, 6, centers=10, cluster_std=2.5, random_state=0
    )
    solve("blobs in 6 dimensions", peer_graph(X), y, 10)


def communities(quick):
    """Random edges, mostly within classes: the easiest kind of graph for plain iteration."""
    rng, n = np.random.default_rng(0), 2000 if quick else 200_000
    i, j = np.arange(n).repeat(7), rng.integers(n, size=7 * n)
    j = np.where(rng.random(7 * n) < 0.95, j - j % 10 + i % 10, j)
    W = sparse.csr_matrix((rng.random(7 * n) * (i != j), (i, j)), (n, n))
    solve("random communities", W + W.T, np.arange(n) % 10, 10)


if __name__ == "__main__":
    run_cases(__doc__, accuracy, roll, blobs, communities)
