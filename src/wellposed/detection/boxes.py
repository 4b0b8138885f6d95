"""Merging the many windows that fire on one face."""

import numpy as np

_SAME = 0.4  # intersection over union, from which two windows vote for one face
_COVERED = 0.5  # the share of the smaller box, from which a weaker box is dropped


def _overlaps(box: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The intersections over the unions, and over the smaller areas."""
    ends = np.minimum(box[:2] + box[2:], boxes[:, :2] + boxes[:, 2:])
    common = np.maximum(ends - np.maximum(box[:2], boxes[:, :2]), 0).prod(axis=1)
    area, areas = box[2:].prod(), boxes[:, 2:].prod(axis=1)
    return common / (area + areas - common), common / np.minimum(area, areas)


def merge(windows: np.ndarray, margins: np.ndarray, min_votes: int) -> np.ndarray:
    """Rows of top, left, height, width and votes, most votes first.

    The best window left gathers those that overlap it, and the group's mean is its box.
    """
    left, groups = windows[np.argsort(-margins, kind="stable")], []
    while len(left):
        members = _overlaps(left[0], left)[0] >= _SAME
        if members.sum() >= min_votes:
            groups.append([*left[members].mean(axis=0), members.sum()])
        left = left[~members]
    boxes = np.empty((0, 5))
    for group in sorted(groups, key=lambda group: -group[4]):
        if not (_overlaps(np.array(group[:4]), boxes[:, :4])[1] >= _COVERED).any():
            boxes = np.vstack([boxes, group])
    return boxes
