"""A simulated expression table with planted groups of correlated genes."""

from pathlib import Path

import numpy as np

from wellposed.io.results import write_csv

GROUPS, GROUP_SIZE, GENES, SAMPLES, TEST_SAMPLES = "ABC", 10, 3000, 150, 50


def write_table(file: Path, seed: int) -> None:
    """Three hidden pathways decide the diagnosis, and each drives one group of genes."""
    rng = np.random.default_rng(seed)
    pathways = rng.normal(size=(SAMPLES, len(GROUPS)))
    is_tumour = pathways @ [1.0, -1.0, 1.0] + 0.2 * rng.normal(size=SAMPLES) > 0
    planted = np.repeat(pathways, GROUP_SIZE, axis=1)
    planted += 0.25 * rng.normal(size=planted.shape)
    values = np.hstack([planted, rng.normal(size=(SAMPLES, GENES - planted.shape[1]))])
    names = [f"{group}{member + 1}" for group in GROUPS for member in range(GROUP_SIZE)]
    names += [f"noise{number + 1}" for number in range(GENES - len(names))]
    order = rng.permutation(GENES)
    values = (values[:, order] + rng.uniform(5, 12, GENES)).round(3).tolist()
    rows = (
        [
            f"patient{row + 1}",
            "tumour" if is_tumour[row] else "normal",
            "test" if row < TEST_SAMPLES else "train",
            *values[row],
        ]
        for row in range(SAMPLES)
    )
    write_csv(file, ["sample", "label", "split", *(names[column] for column in order)], rows)


def recovered(features: list[str]) -> list[int]:
    """How many of these genes are in each planted group, and then how many are noise."""
    return [sum(name.startswith(prefix) for name in features) for prefix in (*GROUPS, "noise")]
