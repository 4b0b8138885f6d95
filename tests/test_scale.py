"""Threads, stored matrices, devices and clusters all give the results of one array on one core."""

import json
import multiprocessing
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import array_api_strict as strict
import dask.array
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits

import wellposed as wp
from wellposed import threads
from wellposed.cli import main
from wellposed.designs import as_design
from wellposed.penalties import L1, L1L2, GroupL2

STORES = ["rows", "columns", "part", "zarr", "dask wide", "dask tall", "device"]
QUICK = {"repeats": 1, "permutations": 6, "stability_pairs": 2}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("wellposed.designs.stores.LARGEST_LOADED", 0)
    monkeypatch.setattr("wellposed.designs.stores.local.BLOCK_BYTES", 2**14)
    monkeypatch.setattr("wellposed.designs.stores.device.BLOCK_ENTRIES", 2**14)
    monkeypatch.setattr("wellposed.solvers.stages._LEAST_HELD", 10)


def stored(X, kind, folder):
    if kind == "device":
        return strict.asarray(X)
    if kind == "zarr":
        return zarr.create_array(folder / "X.zarr", data=X, chunks=(len(X) // 2, 300))
    if kind.startswith("dask"):
        return dask.array.from_array(X, (-1, 400) if "wide" in kind else (len(X) // 3, -1))
    saved = {"rows": X, "columns": np.asfortranarray(X), "part": np.pad(X, ((9, 0), (0, 5)))}[kind]
    np.save(folder / "X.npy", saved)
    return np.load(folder / "X.npy", mmap_mode="r")[-len(X) :, : X.shape[1]]


@pytest.fixture
def genotypes(rng):
    X = rng.integers(3, size=(50, 900)).astype(np.int8)
    X[:, 7] = 1
    return X, X[:, :4] @ [2.0, -2, 1, 1] + rng.normal(size=50)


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


@pytest.mark.parametrize("kind", ["rows", "dask wide", "device"])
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


@pytest.mark.parametrize("kind", ["rows", "zarr", "dask tall", "device"])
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


@pytest.mark.parametrize("n_centres", [None, 30])
def test_kernels_on_a_device(rng, monkeypatch, n_centres):
    X, calls, eigh = rng.normal(size=(80, 3)), [], strict.linalg.eigh
    monkeypatch.setattr(strict.linalg, "eigh", lambda matrix: calls.append(1) or eigh(matrix))
    model = wp.KernelTikhonov(n_centres=n_centres)
    found = model.fit(strict.asarray(X), np.sin(X[:, 0])).predict(strict.asarray(X))
    assert calls
    np.testing.assert_allclose(found, model.fit(X, np.sin(X[:, 0])).predict(X), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "isotropic"), [((20, 30), True), ((12, 9, 3), True), ((6, 7, 8), False)]
)
def test_images_on_a_device(rng, shape, isotropic):
    image = rng.normal(size=shape)
    image[2, 3] = np.nan if isotropic else 0
    found, expected = (
        wp.denoise(each, 0.3, isotropic=isotropic) for each in (strict.asarray(image), image)
    )
    assert type(found.coef) is type(strict.asarray(image)) and found.status == "optimal"
    np.testing.assert_allclose(np.from_dlpack(found.coef), expected.coef, atol=1e-3)


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr("wellposed.threads._LEAST_SHARE", 64)
    monkeypatch.setattr("wellposed.penalties.variation_steps._LEAST_BAND", 64)
    monkeypatch.setattr("wellposed.tuning.cross_validation._WORTH_THREADS", 0)
    with threadpool_limits(3):
        yield


def lasso_coef(X, y):
    return wp.Lasso(cv=4).fit(X, y).coef_


@pytest.mark.parametrize("order", "CF")
@pytest.mark.usefixtures("three_threads")
def test_threads_change_nothing(genotypes, rng, order):
    X, y, volume = (
        np.asarray(genotypes[0] + rng.random((50, 900)), order=order),
        genotypes[1],
        rng.normal(size=(120, 5, 9)),
    )
    with threadpool_limits(1):
        expected = (
            lasso_coef(X, y),
            wp.denoise(volume, 0.5).coef,
            wp.denoise(volume[:, 0], 0.2).coef,
        )
    np.testing.assert_array_equal(wp.denoise(volume, 0.5).coef, expected[1])
    np.testing.assert_array_equal(wp.denoise(volume[:, 0], 0.2).coef, expected[2])
    before = threadpool_info()
    with ThreadPoolExecutor(3) as callers:
        for found in callers.map(lasso_coef, [X] * 3, [y] * 3):
            np.testing.assert_allclose(found, expected[0], atol=1e-10)
    assert threadpool_info() == before


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.usefixtures("three_threads")
def test_a_fork_has_threads_of_its_own(genotypes):
    expected = lasso_coef(*genotypes)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_allclose(pool.apply_async(lasso_coef, genotypes).get(60), expected)


@pytest.mark.usefixtures("three_threads")
def test_threads_do_not_multiply():
    def inside(_):
        return threads.count(), {
            each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"
        }

    assert threads.count() == 3
    assert list(threads.in_turns(inside, [0, 1, 2], 3)) == [(1, {1})] * 3


def test_a_blas_without_threads_does_not_limit_ours(monkeypatch):
    libraries = [
        SimpleNamespace(num_threads=4, threading_layer="pthreads"),
        SimpleNamespace(num_threads=1, threading_layer="disabled"),
    ]
    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(lib_controllers=libraries))
    assert threads.count() == 4


def assert_same_assessment(found, expected):
    for name in ("scores", "null_errors", "frequency", "null_frequency"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), 0, 1e-12)
    np.testing.assert_array_equal(found.stability.frequency, expected.stability.frequency)


def test_a_cluster_survives_a_killed_worker(two_classes, tmp_path):
    (X, y), model = two_classes, wp.SignatureClassifier(mus=[0, 1], cv=2)
    expected, features = wp.assess(model, X, y, n_jobs=1, **QUICK), model.fit(X, y).features(1)
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "local_directory": tmp_path,
        "silence_logs": 50,
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        processes = list(client.run(os.getpid).values())

        def kill_one(done, total):
            if done == 2:
                os.kill(processes[0], signal.SIGKILL)

        assert_same_assessment(wp.assess(model, X, y, progress=kill_one, **QUICK), expected)
        client.wait_for_workers(2)
        design = as_design(dask.array.from_array(X, (-1, 100)))
        design.check()
        os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
        assert model.fit(design, y).features(1) == features


def test_a_stopped_assessment_resumes(two_classes, tmp_path, monkeypatch):
    (X, y), model, folder = two_classes, wp.SignatureClassifier(mus=[0, 1], cv=2), tmp_path / "kept"
    expected = wp.assess(model, X, y, **QUICK)

    def stop(done, total):
        if done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wp.assess(model, X, y, checkpoint=folder, progress=stop, **QUICK)
    (folder / "halves-0.npz").write_bytes(b"cut short")
    monkeypatch.setattr("wellposed.assessment.assess.run_repeat", None)  # all those are finished
    assert_same_assessment(wp.assess(model, X.copy(), y, checkpoint=folder, **QUICK), expected)

    nudged = X.copy()
    nudged[3, 200] += 1e-9
    for estimator, data, target, more in [
        (model, nudged, y, {}),
        (model, X, y[::-1], {}),
        (model, X, y, {"random_state": 1}),
        (model, X, y, {"groups": np.arange(50) // 2}),
        (wp.SignatureClassifier(mus=[0, 2], cv=2), X, y, {}),
    ]:
        with pytest.raises(ValueError, match="other data, settings or software"):
            wp.assess(estimator, data, target, checkpoint=folder, **QUICK, **more)
    with pytest.raises(FileExistsError, match="not a checkpoint"):
        wp.assess(model, X, y, checkpoint=tmp_path, **QUICK)
