"""Train a face detector, save it, and run it on photographs that it has not seen.

Run `python examples/detector.py cbcl_faces.npz [--out FOLDER]`, after `pip install scikit-image`.
All photographs come with scikit-image, scikit-learn or Matplotlib.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data
from skimage import data
from sklearn.datasets import load_sample_image

import wellposed as wp
from wellposed.detection import FaceDetector

BACKGROUNDS = "brick grass gravel moon page text hubble_deep_field immunohistochemistry clock cell"


def train(file, **options):
    patches = np.load(file)
    X, y = patches["X_train"], patches["y_train"]
    backgrounds = [getattr(data, name)() for name in BACKGROUNDS.split()]
    backgrounds += [data.stereo_motorcycle()[0], data.retina()[::2, ::2]]
    return FaceDetector(**options).fit(X[y == 1], backgrounds, non_faces=X[y == 0])


def photographs():
    """Each with the row and column of its face's nose (model-labelled), or None."""
    yield "astronaut", data.astronaut(), (125, 224)
    yield "grace_hopper", plt.imread(get_sample_data("grace_hopper.jpg")), (225, 265)
    for name in ("coffee", "rocket", "chelsea", "coins"):
        yield name, getattr(data, name)(), None
    for name in ("china", "flower"):
        yield name, load_sample_image(f"{name}.jpg"), None


def judge(boxes, nose):
    """Whether a box is centred near the nose, and how many other boxes there are."""
    found = nose is not None and any(
        np.abs(box[:2] + box[2:4] / 2 - nose).max() < box[2] / 4 for box in boxes
    )
    return found, len(boxes) - found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--out", type=Path, default=Path())
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    wp.save(train(arguments.file), arguments.out / "detector.npz")
    detector = wp.load(arguments.out / "detector.npz")
    features = sum(len(stage.atoms_) for stage in detector.stages_)
    print(f"{len(detector.stages_)} stages, {features} features")

    figure, axes = plt.subplots(2, 4, figsize=(14, 6.5), layout="constrained")
    for each, (name, image, nose) in zip(axes.flat, photographs()):
        boxes = detector.detect(image)
        found, false = judge(boxes, nose)
        verdict = "no face" if nose is None else "face found" if found else "face MISSED"
        print(f"{name:14}{verdict}, {false} false boxes; votes {boxes[:, 4].astype(int)}")
        each.imshow(image, cmap="gray")
        each.set_axis_off()
        for top, left, height, width, _ in boxes:
            each.add_patch(plt.Rectangle((left, top), width, height, fill=False, ec="lime", lw=2))
    figure.savefig(arguments.out / "detections.png", dpi=90)


if __name__ == "__main__":
    main()
