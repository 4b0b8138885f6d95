"""The independent tasks of an assessment. Each draws from its own seed, wherever it runs."""

from typing import NamedTuple

import numpy as np

from wellposed.assessment.procedures import Procedure
from wellposed.tuning.folds import Sampling

_SHUFFLE, _FOLDS, _HALVES = range(3)


class Repeat(NamedTuple):
    """One complete outer cross-validation."""

    scores: np.ndarray  # models by outputs by samples, all held out
    errors: np.ndarray  # by model
    supports: list[list[np.ndarray]]  # by fold and model


def check_enough(sampling: Sampling, n_samples: int, folds: int) -> int:
    """The fewest samples or groups of any class. Raises if they are too few for nested folds."""
    available, shortage = sampling.scarcest(np.arange(n_samples))
    if available < (least := 3 if folds > 2 else 4):
        raise ValueError(f"nested cross-validation needs at least {least}, but {shortage}")
    return available


def run_repeat(procedure: Procedure, folds: int, seed: int, labelling: int, repeat: int) -> Repeat:
    """Labelling 0 is the true one, and each other number is a permutation."""
    if labelling:
        procedure = procedure.relabelled(
            shuffle(procedure, np.random.default_rng([seed, _SHUFFLE, labelling]))
        )
    rng = np.random.default_rng([seed, _FOLDS, labelling, repeat])
    splits = procedure.sampling.folds(np.arange(len(procedure.y)), folds, rng)
    outcomes = [procedure.run(fold, rng) for fold in splits]
    order = np.argsort(np.concatenate([fold.test for fold in splits]))
    scores = np.concatenate([outcome.scores for outcome in outcomes], axis=-1)[..., order]
    if procedure.sampling.classes is None:
        errors = np.sqrt(((scores[:, 0] - procedure.y) ** 2).mean(axis=-1))
    else:
        counts = np.bincount(procedure.y)
        errors = (decide(scores) != procedure.y) @ (1 / counts[procedure.y]) / len(counts)
    return Repeat(scores, errors, [outcome.supports for outcome in outcomes])


def run_halves(procedure: Procedure, limit: int, seed: int, pair: int) -> list[np.ndarray]:
    """The shortlists of two complementary halves of the samples."""
    rng = np.random.default_rng([seed, _HALVES, pair])
    halves = procedure.sampling.folds(np.arange(len(procedure.y)), 2, rng)
    return [procedure.shortlist(half.test, limit, rng) for half in halves]


def decide(scores: np.ndarray) -> np.ndarray:
    """Classes from scores whose last two axes are outputs and samples."""
    return (scores[..., 0, :] > 0).astype(int) if scores.shape[-2] == 1 else scores.argmax(axis=-2)


def _is_uniform(groups: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each group, whether all its samples have one target."""
    first = np.unique(groups, return_index=True)[1]
    return np.bincount(groups, y != y[first][groups]) == 0


def shuffled_unit(procedure: Procedure) -> str:
    """What is exchangeable if the features say nothing about the target."""
    if procedure.sampling.groups is None:
        return "samples"
    uniform = _is_uniform(procedure.sampling.groups, procedure.y)
    if uniform.all() or not uniform.any():
        return "whole groups" if uniform.all() else "samples within each group"
    return "groups with one target, and samples within the other groups"


def shuffle(procedure: Procedure, rng: np.random.Generator) -> np.ndarray:
    """For each sample, the sample whose target it takes."""
    groups, n = procedure.sampling.groups, len(procedure.y)
    if groups is None:
        return rng.permutation(n)
    sizes, uniform = np.bincount(groups), _is_uniform(groups, procedure.y)
    starts, donors = np.cumsum(sizes) - sizes, np.arange(len(sizes))
    donors[uniform] = rng.permutation(donors[uniform])
    takers, givers = np.argsort(groups, kind="stable"), np.lexsort([rng.random(n), groups])
    own, sources = groups[takers], np.empty(n, int)
    ranks = np.arange(n) - starts[own]
    sources[takers] = givers[starts[donors[own]] + ranks % sizes[donors[own]]]
    return sources
