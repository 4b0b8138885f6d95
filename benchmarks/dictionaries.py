"""Dictionaries beside their explicit matrices, and the face detector beside scikit-image's.

A peer's time includes building
the matrix. Each side runs in a process of its own, which gives its peak memory. A peer that is
still running after `--patience` seconds is stopped, and its time is then a lower bound.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import time
import warnings
from pathlib import Path

import cases
import numpy as np
from threadpoolctl import threadpool_limits
from timing import best_time, compare, note, record

import wellposed as wp

sys.path.append(str(Path(__file__).parents[1] / "examples"))


def rectangles(quick):
    with np.load(cases.data_file("cbcl_faces.npz")) as data:
        X, y = data["X_train"], data["y_train"]
    rng, count, side = np.random.default_rng(0), *((100, 8) if quick else (2000, 19))
    rows = np.concatenate([rng.choice(np.flatnonzero(y == k), count, False) for k in (0, 1)])
    return lambda: wp.designs.RectangleFeatures(X[rows, :side, :side], True), 2.0 * y[rows] - 1


def products(quick):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 40) if quick else (500, 2000))
    y = np.sum(X[:, :5] * X[:, 5:10], axis=1) + rng.normal(size=len(X))
    return lambda: wp.designs.PairwiseProducts(X), y - y.mean()


def celer(X, y, alphas):
    from celer import celer_path

    return celer_path(X, y, "lasso", alphas=alphas)[1][:, -1]


def skglm(X, y, alphas):
    from skglm import Lasso

    model = Lasso(fit_intercept=False, warm_start=True)
    return [model.set_params(alpha=alpha).fit(X, y).coef_.copy() for alpha in alphas][-1]


def peak():
    return f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"


def run_ours(case, quick):
    threadpool_limits(1)
    build, y = case(quick)
    seconds, path = best_time(
        lambda: wp.path(build(), y, wp.penalties.L1(), n_alphas=50, standardize=True)
    )
    note(f"50-point path, {case.__name__}: {seconds:.2g} s, {peak()}, gap {path.gaps.max():.0e}")
    return seconds, path.objectives[-1]


def run_peer(case, quick, peer):
    warnings.simplefilter("ignore")
    build, y = case(quick)
    peer(np.asfortranarray(np.eye(4)), np.arange(4.0), np.array([0.1]))  # compiles
    threadpool_limits(1)
    start, X = time.perf_counter(), build().toarray()
    X -= X.mean(axis=0)
    X /= np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
    alphas = np.abs(y @ X).max() / len(y) * np.geomspace(1, 0.01, 50)
    coef = peer(X, y, alphas)
    seconds = time.perf_counter() - start
    return seconds, np.mean((y - X @ coef) ** 2) / 2 + alphas[-1] * abs(coef).sum()


def apart(patience, function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(function, arguments).get(patience)
        except multiprocessing.TimeoutError:
            return patience, np.nan


def frames(quick, file):
    import detector as example
    from skimage import data, feature, transform

    sizes = {"stages": (3,), "n_negatives": 2000} if quick else {}
    ours = wp.load(file) if file else example.train(cases.data_file("cbcl_faces.npz"), **sizes)
    theirs = feature.Cascade(data.lbp_frontal_face_cascade_filename())
    height, width = (96, 128) if quick else (480, 640)
    zoom = width / 512
    frame = (255 * transform.resize(data.astronaut()[:384], (height, width))).astype(np.uint8)

    def scikit_image():
        found = theirs.detect_multi_scale(frame, 1.2, 1, (24, 24), (height, height))
        return np.reshape(
            [[box[k] for k in ("r", "c", "height", "width")] for box in found], (-1, 4)
        )

    def faults(boxes):
        found, false = example.judge(boxes, zoom * np.array([125, 224]))
        return false + (not found)

    sides = {"wellposed": lambda: ours.detect(frame, min_size=24), "scikit-image": scikit_image}
    with threadpool_limits(1):
        title = f"Detection, {width} x {height}, windows from 24 pixels by 1.2"
        compare(
            title, ("missed and false boxes", faults), sides["wellposed"], scikit_image=scikit_image
        )
        for name, detect in sides.items():
            note(f"Frames a second, {name}: {1 / best_time(detect)[0]:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["rectangles", "products", "frames"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--quick", action="store_true", help="toy sizes")
    parser.add_argument("--patience", type=float, default=45)
    detector = os.environ.get("WELLPOSED_DETECTOR")
    parser.add_argument("--detector", default=detector, help="a saved one; training takes minutes")
    arguments = parser.parse_args()
    for case, peers in [(rectangles, [celer, skglm]), (products, [])]:  # that matrix takes 8 GB
        if case.__name__ in arguments.only:
            seconds, objective = apart(None, run_ours, case, arguments.quick)
            for peer in peers:
                other, reached = apart(arguments.patience, run_peer, case, arguments.quick, peer)
                accuracy = f"last objective {objective:.6g}; {reached:.6g}".replace("; nan", "")
                record(
                    "Rectangles of 4,000 patches",
                    seconds,
                    peer.__name__,
                    other,
                    accuracy,
                    np.isnan(reached),
                )
                print(f"  {peer.__name__} {other:.1f} s, {accuracy}")
    if "frames" in arguments.only:
        frames(arguments.quick, arguments.detector)


if __name__ == "__main__":
    main()
