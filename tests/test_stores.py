"""A matrix on disk, on a cluster or on a device gives the results of an array in memory."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from array_libraries import DEVICES, to_device

import wellposed as wp
from wellposed.cli import main
from wellposed.designs import as_design
from wellposed.penalties import L1, L1L2, GroupL2

STORES = ["rows", "columns", "part", "zarr", "dask wide", "dask tall", *DEVICES]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("wellposed.designs.stores.LARGEST_LOADED", 0)
    monkeypatch.setattr("wellposed.designs.stores.local.BLOCK_BYTES", 2**14)
    monkeypatch.setattr("wellposed.designs.stores.device.BLOCK_ENTRIES", 2**14)
    monkeypatch.setattr("wellposed.solvers.stages._LEAST_HELD", 10)


def stored(X, kind, folder):
    if kind in DEVICES:
        return to_device(X, kind)
    if kind == "zarr":
        zarr = pytest.importorskip("zarr")
        return zarr.create_array(folder / "X.zarr", data=X, chunks=(len(X) // 2, 300))
    if kind.startswith("dask"):
        chunks = (-1, 400) if "wide" in kind else (len(X) // 3, -1)
        return pytest.importorskip("dask.array").from_array(X, chunks)
    saved = {"rows": X, "columns": np.asfortranarray(X), "part": np.pad(X, ((9, 0), (0, 5)))}[kind]
    np.save(folder / "X.npy", saved)
    return np.load(folder / "X.npy", mmap_mode="r")[-len(X) :, : X.shape[1]]


def assert_same_path(found, expected):
    np.testing.assert_allclose(found.alphas, expected.alphas, rtol=1e-9)
    np.testing.assert_allclose(found.coefs.toarray(), expected.coefs.toarray(), atol=1e-6)
    np.testing.assert_allclose(found.intercepts, expected.intercepts, atol=1e-5, rtol=1e-6)
    assert found.gaps.max() <= 1e-9


@pytest.mark.parametrize("kind", STORES)
@pytest.mark.usefixtures("small_blocks")
def test_stored_paths(genotypes, rng, tmp_path, kind):
    X, y = genotypes
    design = as_design(stored(X, kind, tmp_path))
    assert_same_path(wp.path(design, y, L1L2(0.9)), wp.path(X * 1.0, y, L1L2(0.9)))
    assert 0 < design.store.passes <= 20
    options = {"n_alphas": 8, "sample_weight": rng.integers(3, size=50), "standardize": True}
    for penalty, target, more in [
        (L1L2(0.5), np.arange(50) % 3, {"loss": "multinomial", "alpha_min_ratio": 0.4}),
        (L1L2(0.9), y, {"bounds": (0, None), "unpenalized": [800]}),
        (GroupL2(np.arange(900).reshape(-1, 3)), y, {"alpha_min_ratio": 0.3}),
    ]:
        assert_same_path(
            *(wp.path(each, target, penalty, **options, **more) for each in (design, X * 1.0))
        )


@pytest.mark.parametrize("kind", STORES)
@pytest.mark.usefixtures("small_blocks")
def test_tall_data_are_reduced_where_they_are(rng, tmp_path, monkeypatch, kind):
    X = (rng.normal(size=(3000, 12)) + 1e4).astype(np.float32)
    y = X[:, 0] - X[:, 5] + rng.normal(size=3000)
    design, expected = as_design(stored(X, kind, tmp_path)), wp.Lasso(cv=2).fit(X, y)
    monkeypatch.setattr("wellposed.designs.blocked.HELD_ENTRIES", 0)
    monkeypatch.setattr(design.store, "_take", None)
    model = wp.Lasso(cv=2).fit(design, y)
    np.testing.assert_allclose(model.curve_.errors, expected.curve_.errors)
    np.testing.assert_allclose(model.predict(design), expected.predict(X), atol=1e-6)


@pytest.mark.parametrize("kind", ["rows", "dask wide", *DEVICES])
@pytest.mark.usefixtures("small_blocks")
def test_stored_studies(genotypes, tmp_path, kind):
    (X, y), model = genotypes, wp.SignatureRegressor(mus=[0, 1], cv=2, tau=[1, 0.5])
    options = {
        "covariates": np.arange(50.0)[:, None],
        "folds": 2,
        "repeats": 1,
        "permutations": 2,
        "stability_pairs": 0,
    }
    found, expected = (
        wp.assess(model, each, y, **options) for each in (stored(X, kind, tmp_path), X)
    )
    np.testing.assert_array_equal(found.frequency, expected.frequency)
    np.testing.assert_allclose(found.null_errors, expected.null_errors)


@pytest.mark.parametrize("kind", ["rows", "zarr", "dask tall", *DEVICES])
@pytest.mark.usefixtures("small_blocks")
def test_a_stored_gap_is_named(rng, tmp_path, kind):
    X = rng.normal(size=(30, 900))
    X[21, 650] = np.nan
    with pytest.raises(ValueError, match=r"X\[21, 650\] is nan"):
        wp.Lasso().fit(stored(X, kind, tmp_path), X[:, 0])


@pytest.mark.usefixtures("small_blocks")
def test_a_mapped_file_travels_by_name(genotypes, tmp_path):
    design = as_design(stored(genotypes[0], "part", tmp_path))
    sent = pickle.dumps(design)
    assert len(sent) < genotypes[0].nbytes / 2
    assert_same_path(
        wp.path(pickle.loads(sent), genotypes[1], L1(), [0.3]), wp.path(*genotypes, L1(), [0.3])
    )


@pytest.mark.parametrize(
    "model",
    [
        wp.Lasso(0.1),
        wp.Tikhonov(),
        wp.KernelTikhonov(),
        wp.EarlyStopping(),
        wp.BestSubset(2),
        wp.SignatureRegressor(preprocess="log"),
    ],
)
def test_int8_is_the_same_as_float(genotypes, model):
    X, y = 60 * genotypes[0][:, :40], genotypes[1]
    np.testing.assert_allclose(
        model.fit(X, y).predict(X), model.fit(X * 1.0, y).predict(X * 1.0), atol=1e-4
    )


@pytest.mark.parametrize(("command", "file"), [("select", "X.npy"), ("fit", "X.zarr")])
def test_commands_take_stored_data(genotypes, tmp_path, request, command, file):
    X, y = genotypes
    X[30] = X[3]
    stored(X, "rows" if file == "X.npy" else "zarr", tmp_path)
    pd.DataFrame({"y": y, "split": ["train"] * 44 + ["test"] * 6}).to_csv(
        tmp_path / "sheet.csv", index=False
    )

    def run(out):
        options = [
            "--target=y",
            "--split=split",
            "--drop=x9",
            "--repeats=1",
            "--folds=2",
            "--permutations=0",
            "--jobs=1",
        ]
        options += ["--tau=0.8", "--mu=0,1"] if command == "select" else ["--alpha=0.3"]
        assert not main(
            [
                command,
                str(tmp_path / file),
                f"--samples={tmp_path / 'sheet.csv'}",
                f"--out={tmp_path / out}",
                *options,
            ]
        )
        return json.loads((tmp_path / out / "summary.json").read_text())

    expected = run("loaded")
    request.getfixturevalue("small_blocks")
    found = run("stored")
    assert found["notes"] == expected["notes"] and found["n_groups"] == 43
    for one, other in zip(found["lists"], expected["lists"]):
        assert one["features"] == other["features"]
        assert [one["cv_error"], one["test_rmse"]] == pytest.approx(
            [other["cv_error"], other["test_rmse"]]
        )
    assert not main(
        ["predict", str(tmp_path / "stored"), str(tmp_path / file), f"--out={tmp_path / 'new.csv'}"]
    )
