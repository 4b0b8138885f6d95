"""The sliding window: a pyramid of pictures, and a cascade run on their integral images."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wellposed.kernels.windows import CORNERS, Cascade, integral, scan, shrink


def compile_cascade(
    stages: list[Any], thresholds: Any, carries: Any, window: tuple[int, int]
) -> Cascade:
    """From fitted `PatchClassifier`s, their thresholds and their shares of the last margin."""
    features = [
        feature
        for stage in stages
        for feature in zip(
            stage.dictionary_.masks(stage.atoms_), stage.centres_, stage.coef_.T, strict=True
        )
    ]
    rows, columns = np.zeros((2, len(features), CORNERS), np.uint64)
    signs, coefs = np.zeros(rows.shape), np.reshape([each[2] for each in features], (len(rows), 2))
    for place, (mask, _, _) in enumerate(features):
        if mask.shape != window:
            raise ValueError(f"a stage takes patches of shape {mask.shape}, not {window}")
        corners = np.diff(np.diff(np.pad(mask, 1), axis=0), axis=1)
        used = place, slice(np.count_nonzero(corners))
        (rows[used], columns[used]), signs[used] = corners.nonzero(), corners[corners != 0]
    ends = np.cumsum([len(stage.atoms_) for stage in stages], dtype=np.int64)
    levels, carries = np.reshape([thresholds, carries], (2, len(stages))).astype(float)
    levels -= [stage.intercept_ for stage in stages]
    centres = np.array([each[1] for each in features])
    return Cascade(rows, columns, signs, centres, coefs, ends, levels, carries, window)


def accepted(
    picture: np.ndarray, cascade: Cascade, factors: Any
) -> Iterator[tuple[float, np.ndarray, np.ndarray, np.ndarray]]:
    """For each factor: the picture shrunk by it, and its accepted windows' corners and margins."""
    sums = integral(np.ascontiguousarray(picture), False)
    for factor in factors:
        level = shrink(sums, float(factor))
        places, margins = scan(integral(level, False), integral(level, True), cascade)
        yield factor, level, np.column_stack(np.divmod(places, level.shape[1] + 1)), margins
