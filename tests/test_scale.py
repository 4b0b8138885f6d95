"""Threads, clusters and resumed runs all give the results of one array on one core."""

import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask.array
import numpy as np
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits

import wellposed as wp
from wellposed import threads
from wellposed.designs import as_design

QUICK = {"repeats": 1, "permutations": 6, "stability_pairs": 2}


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
