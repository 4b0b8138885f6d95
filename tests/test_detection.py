"""The detector's parts against plain NumPy, and the whole on a drawn "face"."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import wellposed as wp
from wellposed.detection import FaceDetector, PatchClassifier
from wellposed.detection.boxes import merge
from wellposed.detection.pictures import as_picture, distorted
from wellposed.detection.scanning import accepted, compile_cascade
from wellposed.detection.selection import weakly_correlated

FACE = np.kron([[0, 1, 1, 0], [1, 1, 1, 1], [1, 0, 0, 1]], np.ones((3, 2)))


@pytest.fixture(scope="module")
def detector():
    rng = np.random.default_rng(0)
    faces, others = FACE + 0.2 * rng.normal(size=(60, 9, 8)), rng.random((200, 9, 8))
    backgrounds = [rng.random((40, 50)), np.kron(rng.random((20, 20)), np.ones((3, 3)))]
    return FaceDetector([2, 4, 8, 8], n_negatives=600).fit(faces, backgrounds, others)


@pytest.fixture
def scene(rng):
    picture = 0.3 + 0.4 * rng.random((70, 90))
    picture[5:14, 70:78], picture[30:57, 10:34] = FACE, np.kron(FACE, np.ones((3, 3)))
    return picture


def test_the_scan_equals_the_classifiers_on_every_window(detector, scene):
    scene[:20, :20] = 0.5
    for depth in range(len(detector.stages_) + 1):
        parts = [
            each[:depth] for each in (detector.stages_, detector.thresholds_, detector.carries_)
        ]
        ((_, level, corners, margins),) = accepted(scene, compile_cascade(*parts, (9, 8)), [1.5])
        means = np.kron(scene, np.ones((2, 2)))[:138].reshape(46, 3, 60, 3).mean(axis=(1, 3))
        np.testing.assert_allclose(level, means, atol=1e-10)
        windows = sliding_window_view(means, (9, 8)).reshape(-1, 9, 8)
        alive, expected = windows.std(axis=(1, 2)) >= 0.03, np.zeros(len(windows))
        for stage, threshold, carry in zip(*parts):
            expected = stage.decision_function(windows) + carry * expected - threshold
            alive &= expected >= 0
        assert (corners @ [53, 1]).tolist() == np.flatnonzero(alive).tolist()
        np.testing.assert_allclose(margins, expected[alive], atol=1e-7)


def test_faces_are_found_at_each_size_in_any_units_and_after_saving(detector, scene, tmp_path):
    boxes = detector.detect(scene, min_votes=1)
    centres = boxes[:, :2] + boxes[:, 2:4] / 2
    for centre in ([43.5, 22], [9.5, 74]):
        assert np.abs(centres - centre).max(axis=1).min() < 2.5
    assert len(boxes) <= 4
    assert (detector.detect(scene, min_size=20, min_votes=1)[:, 2] >= 20).all()
    assert (detector.detect(scene, max_size=12, min_votes=1)[:, 2] <= 12).all()
    wp.save(detector, tmp_path / "detector.npz")
    loaded = wp.load(tmp_path / "detector.npz")
    for same in (255 * scene + 1e4, np.dstack([scene] * 3), np.asfortranarray(scene)):
        np.testing.assert_allclose(loaded.detect(same, min_votes=1), boxes)
    for blank in (np.zeros((50, 50), np.uint8), scene[:5], scene[:1, :1]):
        assert detector.detect(blank).shape == (0, 5)


def test_a_palette_picture_is_read_by_its_colours(rng):
    from PIL import Image

    picture = Image.fromarray(rng.integers(0, 256, (9, 9, 3), np.uint8)).quantize(8)
    np.testing.assert_allclose(as_picture(picture, "a"), as_picture(picture.convert("RGB"), "a"))


def test_merging_averages_groups_and_drops_lone_and_covered_boxes():
    windows = [[0, 0, 20, 20], [2, 2, 20, 20], [1, 1, 20, 20], [50, 50, 9, 9], *[[5, 5, 6, 6]] * 2]
    assert merge(np.array(windows, float), np.arange(6), 2).tolist() == [[1, 1, 20, 20, 3]]


def test_forward_selection_equals_refitting_at_every_step(rng):
    values = rng.normal(size=(80, 6)) @ rng.normal(size=(6, 14)) + rng.normal(size=(80, 14))
    terms, y, weights = np.c_[values, np.abs(values)], rng.normal(size=80), rng.random(80)
    moments = np.cov(values.T, aweights=weights)
    correlations = np.abs(moments) / np.sqrt(np.outer(np.diag(moments), np.diag(moments)))

    def error(features):
        matrix = np.c_[np.ones(80), terms[:, features], terms[:, np.add(features, 14)]]
        return np.linalg.lstsq(matrix * weights[:, None] ** 0.5, y * weights**0.5)[1][0]

    chosen = []
    while allowed := [j for j in range(14) if (correlations[j, chosen] <= 0.6).all()]:
        chosen.append(min(allowed, key=lambda j: error([*chosen, j])))
    assert 3 < len(chosen) < 14
    assert weakly_correlated(terms, y, weights, 14, 0.6).tolist() == chosen


@pytest.mark.parametrize("scheme", ["all", "subsets"])
def test_constant_patches_are_harmless(scheme, rng):
    y = np.repeat(["other", "real"], 40)
    patches = rng.normal(size=(80, 6, 4)) + 6 * FACE[:6, ::2] * (y == "real")[:, None, None]
    patches[:5] = 0.1
    assert not distorted(patches[:5], 1.0, rng).any()
    model = PatchClassifier(4, scheme=scheme).fit(patches, y)
    assert model.score(patches, y) > 0.95 and model.gap_ <= 1e-9 and len(model.atoms_) <= 4
    assert np.ptp(model.decision_function(np.arange(3.0).repeat(24).reshape(3, 6, 4))) == 0


def test_equal_error_rate_on_real_faces(real_data, rng):
    if not (real_data / "cbcl_faces.npz").exists():
        pytest.skip("cbcl_faces.npz is missing")
    with np.load(real_data / "cbcl_faces.npz") as data:
        X, y = data["X_train"], data["y_train"]
    train = rng.random(len(y)) < 0.3
    scores = PatchClassifier(copies=None).fit(X[train], y[train]).decision_function(X[~train])
    assert np.mean(scores[y[~train] == 0] > np.quantile(scores[y[~train] == 1], 0.04)) <= 0.04


PATCHES = np.ones((4, 9, 8))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fitted: fitted.detect(np.ones((3, 20, 20))), "channels last"),
        (lambda fitted: fitted.detect(np.full((20, 20), np.nan)), "image contains NaN"),
        (lambda fitted: fitted.detect(FACE, scale_step=1), "scale_step"),
        (lambda fitted: fitted.detect(FACE, min_size=1), "min_size"),
        (lambda fitted: fitted.stages_[0].predict(np.ones((2, 8, 8))), r"\(9, 8\)"),
        (lambda _: FaceDetector().detect(FACE), "not fitted"),
        (lambda _: FaceDetector().fit(PATCHES, [np.ones((40, 40))]), "any contrast"),
        (lambda _: FaceDetector().fit(PATCHES, FACE), r"backgrounds\[0\]"),
        (lambda _: FaceDetector().fit(PATCHES, [], np.ones((4, 5, 5))), "non_faces have shape"),
        (lambda _: PatchClassifier().fit(PATCHES, [0, 0, 0, 0]), "two classes"),
        (lambda _: PatchClassifier().fit(PATCHES, [0, 0, 1, 1]), "no rectangle feature"),
        (lambda _: PatchClassifier(scheme="some").fit(PATCHES, [0, 0, 1, 1]), "scheme"),
    ],
)
def test_bad_input_is_named(detector, call, message):
    with pytest.raises(ValueError, match=message):
        call(detector)
