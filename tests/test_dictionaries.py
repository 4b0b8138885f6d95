"""Each dictionary against its explicit matrix, which is built here from the definition."""

from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import wellposed as wp
from wellposed import designs
from wellposed.designs import dictionary, dictionary_view
from wellposed.penalties import L1, L1L2, L2

CELLS = [[[1, -1]], [[1], [-1]], [[1, -2, 1]], [[1], [-2], [1]], [[1, -1], [-1, 1]]]
KNOTS = np.linspace(-0.1, 1.1, 90)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Makes these small problems take the routes of large ones."""
    for module in (dictionary, dictionary_view):
        monkeypatch.setattr(module, "BLOCK", 1500)


class Steps(designs.Dictionary):
    def __init__(self, x, knots=KNOTS):
        self.knots, self.seen = knots, set()
        super().__init__(x, len(knots))

    def evaluate(self, inputs, atoms):
        self.seen.update(atoms.tolist())
        return inputs[:, None] * (inputs[:, None] > self.knots[atoms])


def rectangles(images):
    _, height, width = images.shape
    columns = []
    for cells in CELLS:
        for a, top, b, left in product(range(height), range(height), range(width), range(width)):
            mask = np.repeat(cells, a + 1, 0).repeat(b + 1, 1)
            part = images[:, top : top + mask.shape[0], left : left + mask.shape[1]]
            if part.shape[1:] == mask.shape:
                columns.append((part * mask).sum(axis=(1, 2)))
    return np.transpose(columns)


def waves(t, count):
    functions = product(range(1, count + 1), (np.cos, np.sin))
    return np.transpose([2**0.5 * f(2 * np.pi * k * t) for k, f in functions])


def haar(t, levels):
    spans = [(2 ** (j / 2), 2**j * t - k) for j in range(levels) for k in range(2**j)]
    return np.transpose([top * (u >= 0) * (u < 1) * np.where(u < 0.5, 1, -1) for top, u in spans])


def pairs(X, which=combinations_with_replacement):
    return np.transpose([a * b for a, b in which(X.T, 2)])


def bumps(X):
    return np.transpose(
        [np.exp(-((X - [c, 1 - c]) ** 2).sum(axis=1) / 2 / w**2) for w in (0.2, 0.5) for c in KNOTS]
    )


def unit(images):
    return images / images.std(axis=(1, 2), keepdims=True)


CASES = {  # the shape of an input, the dictionary, and its matrix
    "rectangles": ((4, 5), designs.RectangleFeatures, rectangles),
    "normalized": (
        (7, 6),
        lambda x: designs.RectangleFeatures(x, True),
        lambda x: rectangles(unit(x)),
    ),
    "fourier": (
        (),
        lambda x: designs.Fourier(3 * x - 1, 50, interval=(-1, 2)),
        lambda x: waves(x, 50),
    ),
    "haar": ((), lambda x: designs.Wavelets(x, 7), lambda x: haar(x, 7)),
    "products": ((13,), designs.PairwiseProducts, pairs),
    "distinct": (
        (13,),
        lambda X: designs.PairwiseProducts(X, False),
        lambda X: pairs(X, combinations),
    ),
    "gaussians": ((2,), lambda X: designs.Gaussians(X, np.c_[KNOTS, 1 - KNOTS], [0.2, 0.5]), bumps),
    "own": ((), Steps, lambda x: x[:, None] * (x[:, None] > KNOTS)),
    "chosen": (
        (),
        lambda x: designs.Chosen(designs.Fourier(x, 90), slice(1, None, 2)),
        lambda x: waves(x, 90)[:, 1::2],
    ),
    "joined": (
        (),
        lambda x: designs.Concatenation([x, designs.Fourier(x, 30), designs.Wavelets(x, 5)]),
        lambda x: np.c_[x, waves(x, 30), haar(x, 5)],
    ),
}


def make(name, rng, n=60):
    shape, build, explicit = CASES[name]
    inputs = rng.random((n, *shape))
    matrix = explicit(inputs)
    y = matrix[:, [2, 11, 40]] @ [2, -1.5, 1]
    return build(inputs), matrix, y / y.std() + 3 + 0.3 * rng.normal(size=n)


def close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("centre", "standardize"), [*product([True, False], repeat=2)])
def test_views_equal_the_matrix(name, centre, standardize, rng):
    X, matrix, _ = make(name, rng)
    (n, p), weights = X.shape, rng.integers(0, 3, 60).astype(float)
    close(X.toarray(), matrix)
    assert len(set(X.names())) == p
    ours, dense = (
        designs.as_design(each).view(weights, centre, standardize) for each in (X, matrix)
    )
    residuals, rows = rng.normal(size=(3, ours.shape[0])), np.arange(n)
    close([ours.means, ours.scales, ours.norms], [dense.means, dense.scales, dense.norms])
    products = residuals @ dense.gather(np.arange(p)).T
    close(ours.correlate(residuals[0]), products[0])
    values, lengths, error = ours.cosines(residuals)
    sizes = np.outer(lengths, ours.reach)
    assert (np.abs(values * sizes - products) <= error * sizes + 1e-15).all()
    for columns in (rng.choice(p, 2), rng.permutation(p)):
        coefs = rng.normal(size=(2, len(columns))) * (dense.norms[columns] > 0)
        close(ours.gather(columns), dense.gather(columns))
        close(ours.predict(rows, columns, coefs), dense.predict(rows, columns, coefs))


@pytest.mark.parametrize("name", CASES)
def test_paths_equal_the_matrix(name, rng):
    X, matrix, y = make(name, rng)
    for penalty, loss in product([L1(), L1L2(0.05), L2()], ["squared", "logistic"]):
        target = y if loss == "squared" else y > np.median(y)
        options = {"sample_weight": rng.integers(0, 4, 60), "standardize": rng.random() < 0.5}
        ours, dense = (
            wp.path(A, target, penalty, n_alphas=4, loss=loss, **options) for A in (X, matrix)
        )
        close([ours.alphas, ours.objectives], [dense.alphas, dense.objectives], 1e-8)
        assert ours.gaps.max() <= 1e-9
        if penalty.l1_ratio < 1:
            close(ours.coefs.toarray(), dense.coefs.toarray(), 1e-5)


@pytest.mark.parametrize("name", ["rectangles", "products"])
@pytest.mark.parametrize(
    "model",
    [
        wp.ElasticNet(cv=2, relax=0.5, alphas=[0.3, 0.1, 0.03], scoring="r2"),
        wp.ElasticNet("ebic", noise_variance=0.1),
        wp.ElasticNet(0.05, adaptive=1, positive=True),
        wp.Tikhonov(),
        wp.Tikhonov("cv", cv=2, prior=0.01, standardize=True),
        wp.EarlyStopping(cv=None, max_iter=20),
        wp.KernelTikhonov(0.1),
        wp.TableModel(wp.ElasticNet(0.1)),
        wp.Classifier(L1L2(0.5), alpha=0.05),
        wp.Classifier(L2(), alpha=0.05),
        wp.SignatureRegressor(mus=[0.1, 1], cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimators_equal_the_matrix_and_survive_saving(name, model, rng, tmp_path):
    X, matrix, y = make(name, rng)
    y = np.digitize(y, np.quantile(y, [0.3, 0.6])) if isinstance(model, wp.Classifier) else y
    ours, dense = clone(model).fit(X, y), clone(model).fit(matrix, y)
    shape, build, explicit = CASES[name]
    new = rng.random((9, *shape))
    wp.save(ours, tmp_path / "model.npz")
    for fitted, inputs in product([ours, wp.load(tmp_path / "model.npz")], [new, build(new)]):
        close(fitted.predict(inputs), dense.predict(explicit(new)), 1e-5)
    assert len(ours.dictionary_.inputs) == 0


@pytest.mark.parametrize("model", [wp.SignatureRegressor(mus=[0.1, 1], cv=2), wp.ElasticNet(0.1)])
def test_assessment_equals_the_matrix(model, rng):
    X, matrix, y = make("products", rng)
    options = {"folds": 3, "repeats": 1, "permutations": 1, "stability_pairs": 1, "n_jobs": 1}
    ours, dense = (wp.assess(model, each, y, **options) for each in (X, matrix))
    close(ours.scores, dense.scores, 1e-6)
    close(ours.frequency, dense.frequency)
    close(*(cross_val_score(model, each, y, cv=2) for each in (X, matrix)), 1e-6)


def test_a_model_evaluates_only_its_atoms_and_refuses_others(rng, tmp_path):
    X, matrix, y = make("own", rng)
    model = wp.Lasso(0.05).fit(X, y)
    X.seen.clear()
    close(model.predict(X.inputs), matrix @ model.coef_ + model.intercept_)
    assert X.seen == set(model.coef_.nonzero()[0]) and 0 < len(X.seen) < 10
    wp.save(model, tmp_path / "model.npz")
    loaded = wp.load(tmp_path / "model.npz")
    close(loaded.predict(Steps(X.inputs)), model.predict(X))
    with pytest.raises(ValueError, match="your own class"):
        loaded.predict(X.inputs)
    for fitted in (model, loaded):
        with pytest.raises(ValueError, match="differ from those"):
            fitted.predict(Steps(X.inputs, KNOTS + 0.01))
    assert not hasattr(model.fit(matrix, y), "dictionary_")


def test_frames_name_the_atoms_and_are_aligned(rng):
    import pandas as pd

    frame = pd.DataFrame(rng.normal(size=(50, 3)), columns=["a", "b", "c"])
    model = wp.SignatureRegressor(cv=2).fit(designs.PairwiseProducts(frame), frame.a * frame.c)
    assert model.features() == ["a * c"]
    close(model.predict(frame[["c", "a", "b"]]), model.predict(frame))
    with pytest.raises(ValueError, match="missing or repeated: 'b'"):
        model.predict(frame[["c", "a"]])


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("trouble", ["offset", "constant", "border", "tiny", "huge"])
def test_hard_inputs(trouble, standardize, rng):
    images, y = rng.integers(0, 256, (60, 4, 5)).astype(float), rng.normal(size=60)
    images *= {"tiny": 2.0**-30, "huge": 2.0**30}.get(trouble, 1)
    if trouble == "offset":
        images += 1e7 * rng.integers(1, 9, (4, 5))
    elif trouble == "constant":
        images[:20] = 7.0
    elif trouble == "border":
        images[:, :2] = 0.0
    table, images.flags.writeable = images.reshape(60, -1)[:, :14], False
    for X, matrix in [
        (designs.RectangleFeatures(images), rectangles(images)),
        (designs.PairwiseProducts(table), pairs(table)),
    ]:
        ours, dense = (
            wp.path(A, y, L1L2(0.9), n_alphas=4, standardize=standardize) for A in (X, matrix)
        )
        close(ours.objectives, dense.objectives, 1e-7)


def test_constant_images_and_aliased_waves_are_zero():
    flat = designs.RectangleFeatures(np.full((30, 19, 19), 0.1), normalize=True)
    assert flat.shape == (30, 63960)
    assert not wp.solve(flat, np.arange(30), L1(), 0.01, standardize=True).coef.any()
    view = designs.Fourier(np.arange(40) / 40, 40).view(np.ones(40), True, True)
    assert np.flatnonzero(view.norms == 0).tolist() == [39, 78, 79]  # sin 20, cos 40 and sin 40


def test_smooth_wavelets_are_orthonormal_and_follow_their_filter():
    pywt = pytest.importorskip("pywt")
    t = (np.arange(2**13) + 0.5) / 2**13
    X = designs.Wavelets(t, 4, wavelet="db3")
    matrix = X.toarray()
    close(matrix.T @ matrix / len(t), np.eye(15), 2e-3)
    _, psi, grid = pywt.Wavelet("db3").wavefun(level=14)
    close(matrix[:, 7 + 5], 8**0.5 * np.interp((8 * t - 5) % 8, grid, psi, right=0), 0.03)
    close(X.correlate(t, t[None])[0], t @ matrix)
    close(X.squares(t, t), t @ matrix**2)


@pytest.mark.parametrize("kind", [designs.Fourier, designs.Wavelets])
@pytest.mark.parametrize(("l1_ratio", "fit_intercept"), [(1.0, True), (0.5, False)])
@pytest.mark.parametrize("alpha", [100.0, 0.05, 0.01])
def test_going_past_the_cut_changes_nothing(kind, l1_ratio, fit_intercept, alpha, rng):
    x = rng.random(40)
    y = np.sin(9 * x) + (x > 0.4) + 0.3 * rng.normal(size=40)
    options = {"sample_weight": rng.integers(0, 3, 40), "fit_intercept": fit_intercept}
    cut = kind(x).cut(y, alpha, l1_ratio, **options)
    longer = kind(x).first(8 * cut.parent.size)
    short, long = (
        wp.solve(X, y, L1L2(l1_ratio, each.weights), alpha, **options)
        for X, each in [(cut, cut), (longer.toarray(), longer)]
    )
    assert set(long.coef.nonzero()[0]) <= set(cut.atoms)
    close(short.objective, long.objective)
    close(cut.toarray() @ short.coef * options["sample_weight"],
          longer.toarray() @ long.coef * options["sample_weight"], 1e-6)  # fmt: skip


def test_the_cut_is_tight():
    """With y equal to one atom, that atom enters exactly where the rule starts to keep it."""
    series = designs.Fourier(np.arange(64) / 64)
    y = series.first(20).toarray([12])[:, 0]  # of frequency and weight 7
    assert 12 not in series.cut(y, 1.001 / 7).atoms
    cut = series.cut(y, 0.999 / 7)
    assert cut.names(wp.solve(cut, y, L1(cut.weights), 0.999 / 7).coef.nonzero()[0]) == ["cos 7"]


class Broken(Steps):
    def evaluate(self, inputs, atoms):
        return np.full((len(inputs), len(atoms)), np.inf) if self.knots[0] else inputs


X3 = np.array([0.1, 0.5, 0.9])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: designs.RectangleFeatures(np.ones((5, 361))), "samples by rows by columns"),
        (lambda: designs.RectangleFeatures(np.ones((1, 480, 640))), "shrink them"),
        (
            lambda: designs.RectangleFeatures(np.full((2, 3, 3), np.nan)),
            r"inputs\[0, 0, 0\] is NaN",
        ),
        (lambda: designs.RectangleFeatures(np.ones((2, 3, 3))).on(np.ones((2, 4, 3))), r"\(3, 3\)"),
        (lambda: designs.PairwiseProducts(np.ones((2, 9000))), "at most 33,554,432 atoms"),
        (lambda: np.asarray(designs.PairwiseProducts(np.ones((500, 2000)))), "8.0 GB"),
        (lambda: wp.path(designs.PairwiseProducts(1e100 * X3), X3, L1()), "scale outside"),
        (lambda: designs.Fourier(2 * X3, 3), r"x\[2\] is 1.8, but must be in the interval"),
        (lambda: designs.Fourier(X3, 3).names([6]), "below 6"),
        (lambda: wp.Lasso().fit(designs.Fourier(X3), X3), "infinite"),
        (lambda: designs.Fourier(X3).cut(X3, 1e-9), "raise alpha"),
        (lambda: designs.Wavelets(X3, growth=0.5).cut(X3, 0.1), "grow faster"),
        (lambda: designs.Wavelets(X3).cut(X3, 0.1, 0.0), "l1_ratio"),
        (lambda: designs.Gaussians(X3, [0.0], [0.0]), r"widths\[0\] is 0"),
        (lambda: designs.Gaussians(X3, [[0.0, 1.0]], 1), "centres has shape"),
        (lambda: designs.Concatenation([X3, X3[:2]]), "same number of samples"),
        (lambda: wp.path(Broken(X3, [1]), X3, L1()), "'atom 0' is not finite"),
        (lambda: wp.path(Broken(X3, [0]), X3, L1()), "evaluate gave shape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_head_of_a_series_keeps_the_limit_on_atoms():
    with pytest.raises(ValueError, match="at most 33,554,432 atoms"):
        wp.designs.Fourier([0.1, 0.2]).first(2**30)
