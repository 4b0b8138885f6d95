"""What a release stored must open in every later one. Never regenerate the files in stored/."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import ShuffleSplit

import wellposed as wp
from wellposed.cli import main
from wellposed.io.columns import _field
from wellposed.io.results import write_rows

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("format-*")))
def test_stored_results_still_predict_and_report(name, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / "run")
    assert (
        main(["predict", str(folder), str(STORED / "table.csv"), f"--out={tmp_path / 'p.csv'}"])
        == 0
    )
    expected = pd.read_csv(folder / "predictions.csv").rename(columns={"score": "score_toward_b"})
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "p.csv"), expected)
    assert main(["report", str(folder)]) == 0
    assert json.loads((folder / "summary.json").read_text())["verdict"] in (
        folder / "report.html"
    ).read_text(encoding="utf-8")


def test_predictions_never_replace_the_model(tmp_path, capsys):
    folder = shutil.copytree(STORED / "format-1-fit", tmp_path / "run")
    output = [f"--out={folder / 'model.npz'}", "--overwrite"]
    assert main(["predict", str(folder), str(STORED / "table.csv"), *output]) == 1
    assert "is an input" in capsys.readouterr().err
    wp.load(folder)


def test_both_writers_keep_formulas_from_running():
    spaces = [letter for letter in map(chr, range(0x3001)) if letter.isspace()]
    risky = ["\tx", "\rx", *(f"{space}{sign}x" for space in ["", *spaces] for sign in "=+-@")]
    safe = ["", "x", " x", "x=1", "x\n=1"]
    expected = [f'"\'{cell}"' for cell in risky] + [f'"{cell}"' for cell in safe]
    write_rows(stream := io.StringIO(), risky + safe, [])
    assert stream.getvalue() == ",".join(expected) + "\n"
    assert pl.select(_field(pl.lit(pl.Series(risky + safe)))).to_series().to_list() == expected


def header(content):
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"header": header({"format": 99, "version": "9.0"})}, "format 99, from wellposed 9.0"),
        ({"header": header({"format": 1, "model": {"class": "Popen", "state": {}}})}, "Popen"),
        ({"header": np.array([print], dtype=object)}, "not a model"),
    ],
)
def test_load_runs_nothing_and_refuses_what_it_does_not_know(tmp_path, arrays, message):
    np.savez(tmp_path / "model.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        wp.load(tmp_path / "model.npz")


def test_a_failed_save_keeps_the_old_file(rng, tmp_path):
    X = rng.normal(size=(9, 2))
    wp.save(wp.Lasso(0.1).fit(X, X[:, 0]), tmp_path / "model.npz")
    with pytest.raises(TypeError, match="cannot save a model that holds a function"):
        wp.save(
            wp.KernelTikhonov(kernel=lambda A, B: A @ B.T).fit(X, X[:, 0]), tmp_path / "model.npz"
        )
    assert (
        zipfile.is_zipfile(tmp_path / "model.npz") and wp.load(tmp_path / "model.npz").alpha_ == 0.1
    )


def test_a_loaded_model_refits_with_its_splitter(rng, tmp_path):
    X = rng.normal(size=(30, 4))
    model = wp.Lasso(cv=ShuffleSplit(2, random_state=0)).fit(X, X[:, 0] + rng.normal(size=30))
    wp.save(model, tmp_path / "model.npz")
    assert wp.load(tmp_path / "model.npz").fit(X, X[:, 1]).alpha_ == model.fit(X, X[:, 1]).alpha_
