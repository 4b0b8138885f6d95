import csv
import hashlib
import html
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wellposed as wp
from wellposed.cli import main
from wellposed.report import page

QUICK = ["--repeats=1", "--permutations=0", "--jobs=1"]
ODD_NAMES = [
    "<b>x",
    "=1+1",
    "</script><img src=x onerror=alert(1)>",
    "$\\oops$",
    "-2+3",
    "基因\x1b[2J",
]


def cohort(signal=3.0):
    rng = np.random.default_rng(0)
    is_case = np.arange(48) % 2
    values = 20 + rng.normal(size=(48, 60))
    values[:, :6] += signal * is_case[:, None]
    table = pd.DataFrame(values.round(3), columns=ODD_NAMES + [f"g{j}" for j in range(54)])
    table.insert(0, "split", np.where(np.arange(48) < 36, "train", "test"))
    table.insert(0, "label", np.where(is_case, "tumour", "normal"))
    table.insert(0, "sample", np.arange(48) + 100 * is_case)  # numeric, and gives the label away
    return table


def select(folder, table, *options):
    table.to_csv(folder / "data.csv", index=False)
    return main(
        [
            "select",
            str(folder / "data.csv"),
            "--target=label",
            f"--out={folder / 'run'}",
            *QUICK,
            *options,
        ]
    )


def summary_of(folder):
    return json.loads((folder / "run" / "summary.json").read_text())


def predictions(run, table, folder, *options):
    table.to_csv(folder / "new.csv", index=False)
    assert (
        main(
            [
                "predict",
                str(run),
                str(folder / "new.csv"),
                f"--out={folder / 'p.csv'}",
                "--overwrite",
                *options,
            ]
        )
        == 0
    )
    return pd.read_csv(folder / "p.csv")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "symbols.csv").write_text("probe,symbol\n<b>x,<i>TP53\n")
    assert (
        select(
            folder,
            cohort(),
            "--split=split",
            "--permutations=19",
            "--log",
            f"--annotations={folder / 'symbols.csv'}",
        )
        == 0
    )
    return folder / "run"


def test_summary_matches_the_library(run):
    summary, table = summary_of(run.parent), cohort()
    X, y = table.iloc[:, 3:], table["label"]
    model = wp.SignatureClassifier(preprocess="log").fit(X[:36], y[:36])
    result = wp.assess(model, X[:36], y[:36], repeats=1, permutations=0, stability_pairs=0)
    assert [summary[key] for key in ("format", "n_samples", "n_features", "p_value")] == [
        1,
        48,
        60,
        0.05,
    ]
    for entry, chosen, error in zip(summary["lists"], model.lists_, result.errors, strict=True):
        assert entry["features"] == model.features(chosen.mu)
        assert entry["contained_in_next"] == chosen.contained_in_next
        assert entry["cv_error"] == pytest.approx(error)
        assert entry["test_errors"] == (model.predict(X[36:], chosen.mu) != y[36:]).sum()
    assert (
        summary["input"]["data"]["sha256"]
        == hashlib.sha256((run.parent / "data.csv").read_bytes()).hexdigest()
    )


def test_names_stay_text_in_spreadsheets(run):
    for name in ("lists", "features"):
        with (run / f"{name}.csv").open(encoding="utf-8") as stream:
            names = {row["feature"] for row in csv.DictReader(stream)}
        assert {"'=1+1", "'-2+3", "<b>x"} <= names


BROWSER_CHECKS = """<script>
const table = document.getElementById("feature-table"), box = document.querySelector("input");
const column = (k) => [...table.tBodies[0].rows].filter((r) => !r.hidden).map((r) => r.cells[k]);
table.rows[0].cells[3].click();
const effects = column(3).filter((cell) => cell.textContent).map((cell) => +cell.dataset.value);
const names = column(0).map((cell) => cell.textContent);
box.value = "tp53";
box.dispatchEvent(new Event("input"));
addEventListener("load", () => (document.body.textContent = JSON.stringify({
  effects, names, found: column(0).map((cell) => cell.textContent),
  drawn: [...document.images].map((image) => image.naturalWidth > 0),
  markup: document.querySelectorAll("td b, td i, td img, code img").length,
})));
</script></body>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_report_in_a_browser(run, tmp_path):
    text = (run / "report.html").read_text(encoding="utf-8")
    assert not re.search(r'(src|href)="(?!data:|#)', text)
    (tmp_path / "page.html").write_text(text.replace("</body>", BROWSER_CHECKS), encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "page.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))
    assert seen["drawn"] == [True] * 7 and seen["markup"] == 0
    assert set(ODD_NAMES) <= set(seen["names"]) and "<b>x" in seen["found"]
    assert len(seen["found"]) < len(seen["names"]) / 2
    assert seen["effects"] == sorted(seen["effects"])


def test_report_is_redrawn_from_the_folder_alone(run, tmp_path):
    copy = Path(
        shutil.copytree(run, tmp_path / "moved", ignore=shutil.ignore_patterns("figures", "*.html"))
    )
    assert main(["report", str(copy)]) == 0
    assert (copy / "report.html").read_bytes() == (run / "report.html").read_bytes()
    assert len(list(copy.glob("figures/*.svg"))) == 7


def test_predict_matches_by_name_and_applies_the_log(run, tmp_path):
    table = cohort().drop(columns=["label", "split"])
    reordered = table[["sample", *table.columns[:0:-1]]].assign(extra=1.5)
    found = predictions(run, reordered, tmp_path, "--mu=1")
    scores = pd.read_csv(run / "samples.csv")
    np.testing.assert_allclose(
        found["score_toward_tumour"][36:],
        scores.query("mu == 1 and set == 'test'")["score_toward_tumour"],
    )
    assert found["predicted"].tolist() == cohort()["label"].tolist()
    assert ((found["probability_tumour"] > 0.5) == (found["predicted"] == "tumour")).all()


def test_predict_names_a_missing_feature(run, tmp_path, capsys):
    cohort().drop(columns="<b>x").to_csv(tmp_path / "new.csv", index=False)
    assert main(["predict", str(run), str(tmp_path / "new.csv"), "--mu=3"]) == 1
    assert "features: '<b>x'" in capsys.readouterr().err


def test_noise_is_the_first_thing_said(tmp_path, capsys):
    assert select(tmp_path, cohort(signal=0), "--permutations=19", "--folds=3") == 0
    assert capsys.readouterr().out.startswith("No better than shuffled labels")
    body = (tmp_path / "run" / "report.html").read_text(encoding="utf-8").partition("<body>")[2]
    assert re.sub("<.*?>", "", body).strip().startswith("No better than shuffled labels")


def test_groups_covariates_counts_missing_values_and_coded_classes(tmp_path):
    table = (
        cohort().drop(columns="split").assign(label=np.arange(48) % 4, patient=np.arange(48) // 2)
    )
    table = table.assign(age=np.arange(48) % 7 + 40.5, batch=np.arange(48) % 3)
    table.iloc[3, 5] = table.loc[5, "age"] = np.nan
    assert (
        select(
            tmp_path, table, "--groups=patient", "--covariates=age", "--factors=batch", "--counts"
        )
        == 0
    )
    summary, model = summary_of(tmp_path), wp.load(tmp_path / "run")
    assert [summary[key] for key in ("n_features", "n_missing", "n_groups")] == [60, 1, 24]
    assert list(summary["classes"]) == list("0123")
    assert [(each.name, each.levels) for each in model.covariates_] == [
        ("age", None),
        ("batch", ("0", "1", "2")),
    ]
    deeper = table.copy()
    deeper.iloc[:, 2:62] *= 7
    pd.testing.assert_frame_equal(
        *(predictions(tmp_path / "run", each, tmp_path) for each in (table, deeper))
    )


def test_numeric_target_and_numeric_split(tmp_path):
    table = cohort().assign(label=lambda table: table["=1+1"] * 2, split=1 + (np.arange(48) >= 36))
    assert select(tmp_path, table, "--split=split", "--test-value=2", "--tau=0.5", "--mu=0,1") == 0
    first = summary_of(tmp_path)["lists"][0]
    assert first["features"] == ["=1+1"] and first["r2"] > 0.99 and first["test_rmse"] < 0.1


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, ["--target=lable"], "label"),
        ({}, ["--tau=9"], "--tau must be below"),
        ({}, ["--positive=sick"], "'sick' is not one of"),
        ({"split": np.arange(48) % 2}, ["--split=split"], "--test-value"),
        ({"patient": np.arange(48) % 12}, ["--split=split", "--groups=patient"], "would leak"),
        ({"label": ["rare"] * 2 + ["a", "b"] * 23}, [], "class 'rare' has only 2 samples"),
        ({"g1": -1.5}, ["--log"], "look logged"),
        ({"g1": -1.5}, ["--counts"], "'g1' of sample '0' is negative"),
        ({"age": ["old"] + ["50"] * 47}, ["--covariates=age"], "'old' for sample '0'"),
    ],
)
def test_errors_are_short_and_leave_nothing(tmp_path, capsys, change, options, message):
    assert select(tmp_path, cohort().assign(**change), *options) == 1
    error = capsys.readouterr().err
    assert message in error and len(error.splitlines()) <= 2
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


def test_a_result_is_replaced_only_on_request_and_only_whole(run, tmp_path, monkeypatch):
    shutil.copytree(run, tmp_path / "run")
    (tmp_path / "run" / "figures" / "mine.txt").write_text("keep")
    assert select(tmp_path, cohort()) == 1
    with monkeypatch.context() as patch:
        patch.setattr(page, "write_report", lambda folder: signal.raise_signal(signal.SIGTERM))
        assert select(tmp_path, cohort(), "--overwrite") == 130
    assert summary_of(tmp_path) == summary_of(run.parent)
    assert select(tmp_path, cohort(), "--overwrite") == 0
    assert (
        summary_of(tmp_path)["p_value"] is None and not (tmp_path / "run/figures/null.svg").exists()
    )
    assert (tmp_path / "run" / "figures" / "mine.txt").read_text() == "keep"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "run"]


def test_a_foreign_folder_is_never_replaced(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "summary.json").write_text('{"format": 1}')
    assert select(tmp_path, cohort(), "--overwrite") == 1


def test_demo_recovers_the_planted_groups(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", *QUICK]) == 0
    lists = json.loads(Path("wellposed-demo/summary.json").read_text())["lists"]
    assert {name[0] for name in lists[0]["features"]} >= set("ABC")
    assert sum(name[0] in "ABC" for name in lists[-1]["features"]) >= 27
    assert "group A" in capsys.readouterr().out


def test_leukemia(real_data, tmp_path):
    data = str(real_data / "golub_leukemia.csv.gz")
    assert (
        main(
            ["select", data, "--target=label", "--split=split", f"--out={tmp_path / 'run'}", *QUICK]
        )
        == 0
    )
    summary = summary_of(tmp_path)
    assert (summary["n_train"], summary["n_test"], summary["n_features"]) == (38, 34, 7129)
    assert summary["lists"][3]["test_errors"] <= 4


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    ).stdout


def test_help_imports_nothing_heavy():
    code = "import sys, wellposed.cli; wellposed.cli.parser().format_help(); print(*sys.modules)"
    assert not {"numpy", "numba", "rich", "sklearn"} & set(python(code).split())


def test_a_second_process_compiles_nothing(run, tmp_path):
    arguments = [
        "select",
        str(run.parent / "data.csv"),
        "--target=label",
        "--split=split",
        "--log",
        f"--out={tmp_path / 'again'}",
        *QUICK,
    ]
    second = subprocess.run(
        [sys.executable, "-m", "wellposed", *arguments], capture_output=True, text=True, check=True
    )
    assert "Compiling" not in second.stderr


def test_kernels_are_cached_elsewhere_if_the_package_is_read_only(tmp_path):
    package = Path(
        shutil.copytree(
            Path(wp.__file__).parent,
            tmp_path / "wellposed",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
    )
    (package / "kernels" / "__pycache__").touch()  # no folder can be made here, even by root
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    code = """
from wellposed.kernels import compiler, optimality
with compiler.announcing_compilation(lambda: print("compiling")):
    optimality.shrink(3.0, 1.0, 1.0, 0.0, 9.0)
"""
    assert [python(code, cwd=tmp_path, env=environment) for _ in range(2)] == ["compiling\n", ""]
    with (package / "kernels" / "compiler.py").open("a") as other_kernel:
        other_kernel.write("# edited\n")
    assert python(code, cwd=tmp_path, env=environment) == "compiling\n"


@pytest.mark.parametrize(
    ("numeric", "options"),
    [
        (False, ["--covariates=g9", "--permutations=2"]),
        (False, ["--model=ridge", "--loss=hinge", "--alpha=0.1"]),
        (False, ["--model=kernel", "--gamma=0.001,0.01"]),
        (True, ["--model=elastic-net", "--l1-ratio=0.5,1", "--alpha=ebic", "--log"]),
        (True, ["--model=ridge"]),
        (True, ["--model=early-stopping"]),
        (False, ["--model=slope", "--q=0.2", "--covariates=g9", "--alpha=0.02"]),
        (True, ["--model=best-subset", "--covariates=g9"]),
        (True, ["--model=lad", "--quantile=0.6", "--alpha=0.1"]),
        (True, ["--model=dantzig", "--refit", "--alpha=0.1"]),
        (True, ["--model=basis-pursuit", "--alpha=0.3"]),
        (True, ["--loss=poisson", "--relax=0.5", "--alpha=0.1"]),
    ],
)
def test_fit_then_predict(tmp_path, numeric, options):
    table = cohort()
    if numeric:
        table["label"] = table.iloc[:, 3:9].mean(axis=1)
    table.iloc[40, 4] = np.nan
    table.to_csv(tmp_path / "data.csv", index=False)
    assert (
        main(
            [
                "fit",
                str(tmp_path / "data.csv"),
                "--target=label",
                "--split=split",
                f"--out={tmp_path / 'run'}",
                *QUICK,
                *options,
            ]
        )
        == 0
    )
    (entry,) = summary_of(tmp_path)["lists"]
    found = predictions(tmp_path / "run", table.iloc[36:, ::-1], tmp_path)
    if numeric:
        assert entry["r2"] > 0.7
        assert np.sqrt(
            np.mean((found["predicted"] - table["label"][36:].to_numpy()) ** 2)
        ) == pytest.approx(entry["test_rmse"])
    else:
        assert entry["cv_error"] < 0.15
        assert (found["predicted"] != table["label"][36:].to_numpy()).sum() == entry["test_errors"]
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert "Held-out predictions" in page and "<b>x" not in page


def test_repeated_samples_cannot_leak(tmp_path, capsys):
    noise = cohort(signal=0).iloc[:24]
    twice = pd.concat([noise, noise.assign(sample=noise["sample"] + 500, split="test")])
    assert select(tmp_path, twice, "--split=split") == 1
    assert "have the same values" in capsys.readouterr().err
    assert select(tmp_path, twice) == 0
    assert (
        summary_of(tmp_path)["n_groups"] == 24
        and summary_of(tmp_path)["lists"][0]["cv_error"] > 0.25
    )


def test_a_code_for_the_class_is_refused(tmp_path, capsys):
    assert select(tmp_path, cohort().assign(code=np.arange(48) % 2)) == 1
    assert "'code' is just a code for the class" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: 2**table, "scale of the original"),
        (lambda table: pd.concat([table, table[["<b>x"]] + 1], axis=1), "twice: '<b>x'"),
    ],
)
def test_predict_refuses_what_it_would_misread(run, tmp_path, capsys, change, message):
    change(cohort().set_index("sample").iloc[:, 2:]).to_csv(tmp_path / "new.csv")
    assert main(["predict", str(run), str(tmp_path / "new.csv"), "--mu=3"]) == 1
    assert message in capsys.readouterr().err
