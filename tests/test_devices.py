"""What runs on a device besides passes over X, and the arrays that users keep there."""

import json

import numpy as np
import pandas as pd
import pytest
from array_api_compat import array_namespace, device
from array_libraries import DEVICES, place, to_device
from oracles import assert_same

import wellposed as wp
from wellposed.cli import main
from wellposed.devices import fetch

each_library = pytest.mark.parametrize("library", DEVICES)


@each_library
@pytest.mark.parametrize("n_centres", [None, 30])
def test_kernels(rng, monkeypatch, library, n_centres):
    X, model = rng.normal(size=(80, 3)), wp.KernelTikhonov(n_centres=n_centres)
    there, calls = to_device(X, library), []
    eigh = (linalg := array_namespace(there).linalg).eigh
    monkeypatch.setattr(linalg, "eigh", lambda matrix: calls.append(1) or eigh(matrix))
    found = model.fit(there, np.sin(X[:, 0])).predict(there)
    assert calls
    np.testing.assert_allclose(found, model.fit(X, np.sin(X[:, 0])).predict(X), atol=1e-5)


@each_library
@pytest.mark.parametrize("alpha", [0.3, 3.0, "auto"])
@pytest.mark.parametrize(
    ("shape", "isotropic"),
    [((20, 35), True), ((12, 9, 3), True), ((6, 7, 8), False), ((50,), True)],
)
@pytest.mark.parametrize("has_gap", [False, True])
def test_signals(rng, library, shape, isotropic, alpha, has_gap):
    signal = rng.normal(size=shape)
    signal[:4] += 5
    if has_gap:
        signal[(2, 3, 4)[: len(shape) - (shape[-1] == 3)]] = np.nan
    there = to_device(signal, library)
    found, expected = (wp.denoise(each, alpha, isotropic=isotropic) for each in (there, signal))
    assert type(found.coef) is type(there) and device(found.coef) == device(there)
    assert found.status == "optimal" and found.alpha == pytest.approx(expected.alpha)
    np.testing.assert_allclose(fetch(found.coef), expected.coef, atol=1e-3)


@each_library
def test_targets_of_every_kind(rng, library, tmp_path):
    X = rng.normal(size=(40, 30))
    Y, groups = X[:, :3] + rng.normal(size=(40, 3)), np.arange(40) // 2
    some_labels = np.where(np.arange(40) % 2, -1, Y[:, 0] > 0)

    def results(move, folder):
        rows = wp.path(move(X), move(Y), wp.penalties.RowL2(), [0.3])[0].coef
        tasks = wp.MultiTaskClassifier(alpha=0.05).fit(move(X), move(Y > 0)).coef_
        graph = wp.LaplacianClassifier(0.1).fit(move(X), move(some_labels))
        scored = wp.Lasso(scoring="r2").fit(move(X), move(Y[:, 0]), groups=move(groups)).coef_
        options = {"groups": move(groups), "covariates": move(Y[:, 1:]), "checkpoint": folder}
        options |= {"repeats": 1, "permutations": 0, "stability_pairs": 0}
        study = wp.assess(wp.SignatureRegressor(mus=[0], cv=2), move(X), move(Y[:, 0]), **options)
        return rows, tasks, graph.decision_function(move(X)), scored, study.scores

    there = results(lambda array: to_device(array, library), tmp_path / "there")
    for found, expected in zip(there, results(np.asarray, tmp_path / "here")):
        assert_same(found, expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int64", "uint8", "bool"])
def test_tensors_of_every_type(genotypes, dtype):
    torch = pytest.importorskip("torch")
    X, y = genotypes[0] > 0, genotypes[1]
    tensor = to_device(X.T.copy(), "torch").to(getattr(torch, dtype)).T
    tensor.requires_grad_(tensor.is_floating_point())
    assert_same(wp.Lasso(0.1).fit(tensor, y).predict(tensor), wp.Lasso(0.1).fit(X, y).predict(X))
    found, expected = (wp.denoise(each, 0.2).objective for each in (tensor, X))
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("command", ["select", "fit", "denoise"])
def test_commands(genotypes, tmp_path, command):
    pytest.importorskip("torch")
    X, y = genotypes
    np.save(tmp_path / "X.npy", X)
    pd.DataFrame({"y": y}).to_csv(tmp_path / "sheet.csv", index=False)

    def run(name, *more):
        start = [command, str(tmp_path / "X.npy"), *more]
        if command == "denoise":
            assert not main([*start, "--alpha=0.5", f"--out={tmp_path / name}.npy"])
            return np.load(tmp_path / f"{name}.npy")
        options = ["--target=y", "--repeats=1", "--folds=2", "--permutations=2"]
        assert not main(
            [*start, *options, f"--samples={tmp_path / 'sheet.csv'}", f"--out={tmp_path / name}"]
        )
        lists = json.loads((tmp_path / name / "summary.json").read_text())["lists"]
        return [each["cv_error"] for each in lists]

    np.testing.assert_allclose(run("there", f"--device={place('torch')}"), run("here"), atol=1e-3)
