"""Gene sets in a study: the penalty that they give, and the report's account of it."""

from pathlib import Path
from typing import Any

import numpy as np

import wellposed as wp
from wellposed.io.reading.names import counted


class Pathways:
    """The sets of a GMT file, cut to the measured features. Other features are left out."""

    def __init__(self, file: Path, features: list[str]) -> None:
        given = wp.penalties.LatentGroupL2(file)
        starts, members = given.membership(len(features), features)
        columns = dict(zip(given.labels, np.split(members, starts[1:-1])))
        self.groups = {name: each.tolist() for name, each in columns.items() if len(each)}
        self.features, self.n_given = features, len(columns)
        self.n_uncovered = len(features) - len(np.unique(members))

    def penalty(self, l1_ratio: float) -> Any:
        return wp.penalties.LatentGroupL2(self.groups, l1_ratio=l1_ratio, ungrouped="drop")

    def notes(self) -> list[str]:
        total, unmeasured = len(self.features), self.n_given - len(self.groups)
        notes = [f"No pathway covers {self.n_uncovered:,} of the {total:,} genes"]
        notes[0] += ", so those were left out." if self.n_uncovered else "."
        if unmeasured:
            notes.append(
                f"No gene was measured in {unmeasured} of {counted(self.n_given, 'pathway')}."
            )
        return notes

    def describe(self, parts: dict[str, Any], deviations: np.ndarray) -> dict[str, Any]:
        """The chosen pathways, strongest first, each with its genes, strongest first."""
        chosen: list[dict[str, Any]] = []
        for name, (columns, part) in parts.items():
            sizes = np.linalg.norm(part.reshape(len(part), -1), axis=1) * deviations[columns]
            order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
            genes = [self.features[column] for column in columns[order]]
            strength = float(np.linalg.norm(sizes))
            chosen.append(
                {"name": name, "size": len(columns), "strength": strength, "genes": genes}
            )
        chosen.sort(key=lambda each: -each["strength"])
        return {"n_pathways": len(self.groups), "n_uncovered": self.n_uncovered, "chosen": chosen}
