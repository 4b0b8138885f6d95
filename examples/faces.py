"""Select 42 of the 63,960 rectangle features, and compare the two schemes that do so.

Run `python examples/faces.py cbcl_faces.npz [--out FOLDER]`. The file holds the CBCL face set as
the arrays X_train, y_train, X_test and y_test.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

from wellposed.detection import PatchClassifier

SCHEMES = {"all": "all features at once", "subsets": "random subsets"}


def split(y, seed):
    """A mask of 2,000 faces and 2,000 other patches."""
    rng, train = np.random.default_rng(seed), np.zeros(len(y), bool)
    for label in (0, 1):
        train[rng.choice(np.flatnonzero(y == label), 2000, replace=False)] = True
    return train


def equal_error_rate(y, scores):
    false, true, _ = roc_curve(y, scores)
    return np.interp(1, false + true, false)


def draw_rectangles(model, mean_face, file):
    figure, axes = plt.subplots(3, 14, figsize=(10, 2.3), layout="constrained")
    for each in axes.flat:
        each.set_axis_off()
    for each, mask in zip(axes.flat, model.dictionary_.masks(model.atoms_)):
        each.imshow(mean_face, cmap="gray")
        each.imshow(np.sign(mask), cmap="RdBu_r", vmin=-1.3, vmax=1.3, alpha=0.65 * (mask != 0))
    figure.savefig(file, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--out", type=Path, default=Path())
    parser.add_argument("--splits", type=int, default=5)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    data = dict(np.load(arguments.file))
    X, y = data["X_train"], data["y_train"]

    figure, axes = plt.subplots(1, 2, figsize=(8, 3.3), sharey=True, layout="constrained")
    for colour, (scheme, label) in zip(("#0072b2", "#d55e00"), SCHEMES.items()):
        results = []
        for seed in range(arguments.splits):
            train = split(y, seed)
            model = PatchClassifier(scheme=scheme, random_state=seed).fit(X[train], y[train])
            rest = y[~train], model.decision_function(X[~train])
            test = data["y_test"], model.decision_function(data["X_test"])
            sizes = len(model.shortlist_), len(model.atoms_)
            results.append([*sizes, 100 * equal_error_rate(*rest), roc_auc_score(*test)])
            for each, scored in zip(axes, (rest, test)):
                each.plot(*roc_curve(*scored)[:2], c=colour, lw=0.8, label=None if seed else label)
            if scheme == "all" and seed == 0:
                draw_rectangles(model, X[y == 1].mean(axis=0), arguments.out / "rectangles.png")
        print(label)
        names = "stage one", "stage two", "equal-error rate, %", "AUC, official test"
        for name, values in zip(names, np.transpose(results)):
            print(f"  {name:20} median {np.median(values):.3g} of {values.round(3)}", flush=True)
    for each, title in zip(axes, ("Rest of the training set", "Official test set")):
        each.set(title=title, xlabel="False positive rate", xscale="log", xlim=(1e-3, 1))
    axes[0].set_ylabel("Share of faces found")
    axes[0].legend(frameon=False, loc="lower right")
    figure.savefig(arguments.out / "face-roc.png", dpi=90)


if __name__ == "__main__":
    main()
