"""Which member of the smallest list each later feature follows."""

from dataclasses import dataclass

import numpy as np

from wellposed.signature.stages import Selection


@dataclass(frozen=True)
class Companions:
    """Column `columns[i]` joins at `mus[i]`, and is most correlated with column `anchors[i]`."""

    columns: np.ndarray
    mus: np.ndarray
    anchors: np.ndarray
    correlations: np.ndarray


def companions(selection: Selection, mus: np.ndarray) -> Companions:
    columns, first = selection.columns, selection.supports[0]
    if not first.any():
        return Companions(columns[:0], mus[:0], columns[:0], np.empty(0))
    units = selection.training.view.gather(columns)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    correlations = units[~first] @ units[first].T
    nearest = np.abs(correlations).argmax(axis=1)
    return Companions(
        columns[~first],
        mus[selection.supports[:, ~first].argmax(axis=0)],
        columns[first][nearest],
        correlations[np.arange(len(nearest)), nearest],
    )
