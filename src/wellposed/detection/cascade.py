"""A cascade of patch classifiers, each trained on the mistakes of those before it."""

from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

import wellposed as wp
from wellposed.detection.boxes import merge
from wellposed.detection.classifier import PatchClassifier
from wellposed.detection.pictures import as_patches, as_picture, distorted, variant
from wellposed.detection.scanning import accepted, compile_cascade
from wellposed.kernels.windows import Cascade

STAGES = (3, 6, 10, 16, 24, 32, *[42] * 24)
_VARIANTS = 16
_COPIES, _STRENGTH = 3, 0.6  # the scan finds a face's best place, so distortions are mild
_SCALE_STEP = 1.2
_FEWEST_NEGATIVES = 200


class _Windows(NamedTuple):
    """Patches that have passed every stage so far, and by how much they passed the last."""

    patches: np.ndarray
    margins: np.ndarray

    @staticmethod
    def joined(parts: list["_Windows"]) -> "_Windows":
        return _Windows(*map(np.concatenate, zip(*parts)))

    def sample(self, most: int, rng: np.random.Generator) -> "_Windows":
        kept = rng.permutation(len(self.margins))[:most]
        return _Windows(self.patches[kept], self.margins[kept])

    def scores(self, stage: PatchClassifier, carry: float) -> np.ndarray:
        own = stage.decision_function(self.patches) if len(self.patches) else 0.0
        return own + carry * self.margins

    def passing(self, stage: PatchClassifier, carry: float, threshold: float) -> "_Windows":
        margins = self.scores(stage, carry) - threshold
        return _Windows(self.patches[margins >= 0], margins[margins >= 0])


def _fit_stage(size: int, faces: _Windows, negatives: _Windows) -> tuple[PatchClassifier, float]:
    """A classifier, and the share of the last margin that best adds to its score."""
    patches, margins = _Windows.joined([faces, negatives])
    is_face = np.arange(len(patches)) < len(faces.patches)
    stage = PatchClassifier(size, max_correlation=0.8, copies=None, equalize=False)
    stage.fit(patches, is_face)
    both = np.column_stack([stage.decision_function(patches), margins])
    own, last = wp.solve(both, is_face, wp.penalties.L2(), 1e-3, loss="logistic").coef
    return stage, float(np.clip(last / own, 0, 1))


class FaceDetector(BaseEstimator):
    """Finds upright frontal faces of any size. Training is greedy, and so a heuristic.

    Each stage is a `PatchClassifier`, trained on the windows of face-free pictures that pass all
    earlier stages. Training ends when the stages or those windows run out. `wellposed.save` and
    `wellposed.load` store a detector.

    Parameters
    ----------
    stages : the most features of each stage.
    hit_rate : the share of the remaining training faces that each stage lets through.
    n_negatives : the most background windows that a stage is trained on.

    Attributes
    ----------
    stages_, thresholds_, carries_ : a window's margin at a stage is the classifier's score, plus
        the carry times its margin at the stage before, less the threshold. It must not be negative.
    false_rates_ : the share of its own negatives that each stage lets through.
    window_ : the shape of a training patch.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> face = np.kron([[0, 1, 0], [1, 1, 1], [1, 0, 1]], np.ones((3, 3)))
    >>> faces = face + 0.1 * rng.normal(size=(100, 9, 9))
    >>> detector = FaceDetector([3, 6], n_negatives=500).fit(faces, [rng.random((60, 60))])
    >>> picture = rng.random((50, 70))
    >>> picture[10:28, 30:48] = np.kron(face, np.ones((2, 2)))
    >>> top, left, height, width, votes = detector.detect(picture)[0]
    >>> bool(abs(top + height / 2 - 19) < 2 and abs(left + width / 2 - 39) < 2)
    True
    """

    def __init__(
        self,
        stages: Any = STAGES,
        *,
        hit_rate: float = 0.99,
        n_negatives: int = 6000,
        random_state: Any = 0,
    ) -> None:
        self.stages, self.hit_rate, self.n_negatives = stages, hit_rate, n_negatives
        self.random_state = random_state

    def fit(self, faces: Any, backgrounds: Any, non_faces: Any = None) -> Self:
        """Learn from grey face patches, a list of pictures with no face, and any other patches."""
        check_scalar(self.hit_rate, "hit_rate", Real, min_val=0.5, max_val=1)
        check_scalar(self.n_negatives, "n_negatives", Integral, min_val=_FEWEST_NEGATIVES)
        if np.ndim(self.stages) != 1 or not len(self.stages):
            raise ValueError(f"stages is {self.stages!r}, but must list each stage's size")
        faces, rng = as_patches(faces, "faces"), np.random.default_rng(self.random_state)
        pictures = [as_picture(each, f"backgrounds[{i}]") for i, each in enumerate(backgrounds)]
        others = faces[:0] if non_faces is None else as_patches(non_faces, "non_faces")
        window = faces.shape[1], faces.shape[2]
        if others.shape[1:] != window:
            raise ValueError(f"non_faces have shape {others.shape[1:]}, but faces {window}")
        faces, others = (
            np.concatenate([each, *(distorted(each, _STRENGTH, rng) for _ in range(_COPIES))])
            for each in (faces, others)
        )
        stages: list[PatchClassifier] = []
        thresholds, carries, false_rates = list[float](), list[float](), []
        hits = _Windows(faces, np.zeros(len(faces)))
        misses = _Windows(others, np.zeros(len(others)))
        for size in self.stages:
            mined = self._mine(pictures, compile_cascade(stages, thresholds, carries, window), rng)
            negatives = _Windows.joined([mined, misses.sample(self.n_negatives // 2, rng)])
            if len(negatives.patches) < _FEWEST_NEGATIVES:
                break
            stage, carry = _fit_stage(size, hits, negatives)
            threshold = float(np.quantile(hits.scores(stage, carry), 1 - self.hit_rate))
            hits, misses = (each.passing(stage, carry, threshold) for each in (hits, misses))
            stages.append(stage)
            thresholds.append(threshold)
            carries.append(carry)
            false_rates.append(np.mean(negatives.scores(stage, carry) >= threshold))
        if not stages:
            raise ValueError(
                f"the backgrounds hold fewer than {_FEWEST_NEGATIVES} windows with any contrast"
            )
        self.stages_, self.window_, self.false_rates_ = stages, window, np.array(false_rates)
        self.thresholds_, self.carries_ = np.array(thresholds), np.array(carries)
        self._cascade: Cascade | None = None
        return self

    def _mine(
        self, pictures: list[np.ndarray], cascade: Cascade, rng: np.random.Generator
    ) -> _Windows:
        """A sample of the windows that pass. No one picture may crowd out the others."""
        found = [_Windows(np.empty((0, *cascade.window)), np.empty(0))]
        quota = self.n_negatives // 10
        for number in rng.permutation(_VARIANTS):
            for picture in pictures:
                picture = variant(picture, number)
                factors = _factors(picture, cascade, _SCALE_STEP ** rng.random(), _SCALE_STEP)
                for factor, level, corners, margins in accepted(picture, cascade, factors):
                    most = int(quota / factor / 4) + 1
                    kept = rng.choice(len(corners), min(most, len(corners)), replace=False)
                    patches = sliding_window_view(level, cascade.window)[*corners[kept].T]
                    found.append(_Windows(patches, margins[kept]))
            if sum(len(each.margins) for each in found) >= self.n_negatives:
                break
        return _Windows.joined(found).sample(self.n_negatives, rng)

    def detect(
        self,
        image: Any,
        *,
        min_size: float | None = None,
        max_size: float | None = None,
        scale_step: float = _SCALE_STEP,
        min_votes: int = 6,
    ) -> np.ndarray:
        """One row for each face: top, left, height, width and votes, most votes first.

        `image` is grey or colour, in any units. Windows grow by `scale_step` from a height of
        `min_size` (by default a training patch's) up to `max_size`. A box merges at least
        `min_votes` windows.
        """
        check_is_fitted(self)
        height = self.window_[0]
        least = height if min_size is None else min_size
        check_scalar(least, "min_size", Real, min_val=height / 2)
        check_scalar(scale_step, "scale_step", Real, min_val=1.01)
        check_scalar(min_votes, "min_votes", Integral, min_val=1)
        if getattr(self, "_cascade", None) is None:  # it is not saved
            self._cascade = compile_cascade(
                self.stages_, self.thresholds_, self.carries_, self.window_
            )
        assert self._cascade is not None
        picture = as_picture(image, "image")
        factors = _factors(picture, self._cascade, least / height, scale_step)
        if max_size is not None:
            check_scalar(max_size, "max_size", Real, min_val=least)
            factors = factors[factors * height <= max_size + 1e-9]
        windows, margins = [np.empty((0, 4))], [np.empty(0)]
        for factor, _, corners, scores in accepted(picture, self._cascade, factors):
            windows.append(factor * np.hstack([corners, np.tile(self.window_, (len(corners), 1))]))
            margins.append(scores)
        return merge(np.concatenate(windows), np.concatenate(margins), min_votes)


def _factors(picture: np.ndarray, cascade: Cascade, first: float, step: float) -> np.ndarray:
    """The scales at which a window still fits in the picture."""
    room = np.divide(picture.shape, cascade.window).min() / first
    return first * step ** np.arange(np.floor(np.log(room) / np.log(step) + 1e-12) + 1)
