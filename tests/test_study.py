"""What the commands make of a table, and what their reports say."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wellposed as wp
from wellposed.cli import main
from wellposed.study.cohort import Cohort
from wellposed.study.duplicates import _digests

X = np.random.default_rng(0).normal(size=(60, 8))
NOISE = np.random.default_rng(1).normal(size=60)
COUNTS = np.r_[np.arange(59) % 4, 10]
COVARIATES = "--covariates=site,age,arm"


def fit(folder, y, *options, command="fit", **columns):
    table = pd.DataFrame(X).add_prefix("g").assign(y=y, **columns)
    table.to_csv(folder / "data.csv", index=False)
    places = [str(folder / "data.csv"), f"--out={folder / 'run'}"]
    if main([command, *places, "--target=y", "--repeats=1", "--folds=2", "--jobs=1", *options]):
        return None, None
    summary = json.loads((folder / "run" / "summary.json").read_text())
    return summary, (folder / "run" / "report.html").read_text()


@pytest.mark.parametrize("option", ["--loss=poisson", "--loss=huber", "--model=best-subset"])
def test_a_loss_or_model_for_numbers_settles_the_task(tmp_path, option):
    assert fit(tmp_path, COUNTS, option)[0]["classes"] is None


def test_a_loss_for_classes_settles_the_task(tmp_path):
    summary, _ = fit(tmp_path, np.arange(60) % 3 / 2, "--loss=logistic", "--alpha=0.1")
    assert list(summary["classes"]) == ["0", "0.5", "1"]


def test_a_rare_number_points_to_regression(tmp_path, capsys):
    assert fit(tmp_path, COUNTS)[0] is None
    assert "--task regression" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        (["case", "Control"], "case"),
        (["mutant", "wild_type"], "mutant"),
        (["diabetic", "non-diabetic"], "diabetic"),
        (["benign", "normal"], None),
        (["ALL", "AML"], None),
        (["a", "b", "control"], None),
    ],
)
def test_the_positive_class_faces_the_control(labels, positive):
    assert Cohort(None, np.array(labels), [], None).positive_class(None) == positive


def test_the_report_says_where_scores_point(tmp_path):
    summary, page = fit(tmp_path, np.where(X[:, 0] > 0, "case", "control"), "--alpha=0.1")
    assert summary["positive"] == "case"
    assert "above zero points to control, and one below zero to case" in page
    assert pd.read_csv(tmp_path / "run" / "features.csv").coefficient_toward_control[0] < 0


@pytest.mark.parametrize("positive", ["case", "control"])
@pytest.mark.parametrize("command", ["select", "fit"])
def test_every_signed_number_names_its_class(tmp_path, capsys, command, positive):
    y = np.where(X[:, 0] > 0, "case", "control")
    options = f"--positive={positive}", "--covariates=age", "--permutations=0"
    summary, page = fit(tmp_path, y, *options, command=command, age=NOISE)
    run = tmp_path / "run"
    assert summary["scores_toward"] == ["control"]
    for name in ("effect", "coefficient", "intercept", "score"):
        assert f">{name} toward control</th>" in page
    assert f">sensitivity ({positive} found)</th>" in page
    assert f">specificity ({({'case', 'control'} - {positive}).pop()} found)</th>" in page
    for name in ["path", *["held-out"] * (command == "fit")]:
        drawing = (run / "figures" / f"{name}.svg").read_text()
        assert "above zero: toward control" in drawing and "below zero: toward case" in drawing
    features = pd.read_csv(run / ("features.csv" if command == "fit" else "lists.csv"))
    assert (features.query("feature == 'g0'").coefficient_toward_control < 0).all()
    assert "coefficient_toward_control" in pd.read_csv(run / "covariates.csv")
    capsys.readouterr()
    assert main(["predict", str(run), str(tmp_path / "data.csv")]) == 0
    for found in map(pd.read_csv, [io.StringIO(capsys.readouterr().out), run / "samples.csv"]):
        assert ((found.score_toward_control > 0) == (found.predicted == "control")).all()


GRADES = [f"carcinoma of grade {grade}" for grade in "123"]  # alike for longer than a label
GRADED = pd.qcut(X[:, 0], 3, GRADES).astype(str)


@pytest.mark.parametrize("command", ["select", "fit"])
def test_the_path_legend_names_each_lines_class(tmp_path, command):
    _, page = fit(tmp_path, GRADED, "--permutations=0", command=command)
    cells = re.findall(r'>([+-])[\d.e-]+</td>\s*<td class="text">(toward|away from) carc', page)
    assert cells and set(cells) <= {("+", "toward"), ("-", "away from")}
    drawing = (tmp_path / "run" / "figures" / "path.svg").read_text()
    entries = re.findall(r">(g\d[^<]*)</text>", drawing)
    assert len(set(entries)) == len(entries)
    assert {f"g0 ({GRADES[0]})", f"g0 ({GRADES[2]})"} <= set(entries)
    path = json.loads((tmp_path / "run" / "details.json").read_text())["path"]
    ends = dict(zip(zip(path["features"], path["outputs"]), np.array(path["coefs"])[:, -1]))
    assert ends["g0", 0] < 0 < ends["g0", 2]


def test_plot_path_names_classes_and_tasks():
    def plotted(model):
        axes = wp.plot_path(model, Figure().subplots())
        return {text.get_text() for text in axes.get_legend().get_texts()}, axes.get_ylabel()

    assert f"x0 ({GRADES[2]})" in plotted(wp.Classifier().fit(X, GRADED))[0]
    entries, axis = plotted(wp.Classifier().fit(X, np.where(X[:, 0] > 0, "case", "control")))
    assert "x0" in entries and "above zero: toward control" in axis
    assert "x1 (output 1)" in plotted(wp.Lasso().fit(X, X[:, :2]))[0]
    tasks = np.array(list("pq") * 30)
    model = wp.MultiTaskRegressor("l1").fit(X, np.where(tasks == "p", *X.T[:2]), tasks=tasks)
    assert {"x0 (task p)", "x1 (task q)"} <= plotted(model)[0]


def test_covariates_and_noise_are_reported(tmp_path):
    age, site = np.arange(60.0), np.array(list("abc") * 20)
    y = 3 * X[:, 0] + 0.5 * age + 2 * (site == "c") + 0.1 * NOISE
    options = "--model=best-subset", "--covariates=site,age"
    summary, page = fit(tmp_path, y, *options, age=age, site=site, g7=np.r_[np.nan, X[1:, 7]])
    found = pd.read_csv(tmp_path / "run" / "covariates.csv")
    np.testing.assert_allclose(found.coefficient, [0, 2, 0.5], atol=0.08)
    assert summary["noise_variance"] == pytest.approx(0.01, rel=0.4)
    assert "c instead of a" in page and "noise variance" in page and "1 missing value<" in page


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_select_reports_what_each_covariate_adds_to_each_lists_score(tmp_path, n_classes):
    age, site = np.arange(60.0), np.array(list("abc") * 20)
    y = 8 * X[:, 0] + 0.2 * age + 2 * (site == "c") + 0.1 * NOISE
    y = pd.qcut(y, n_classes, list("uvw")[:n_classes]) if n_classes else y
    options = "--covariates=site,age", "--permutations=0"
    summary, page = fit(tmp_path, y, *options, command="select", age=age, site=site)
    found, model = pd.read_csv(tmp_path / "run" / "covariates.csv"), wp.load(tmp_path / "run")
    score = model.decision_function if n_classes else model.predict
    same = pd.DataFrame(X[[0] * 4]).add_prefix("g")
    changes = {"site": list("abca"), "age": [30, 30, 30, 31]}
    for each in model.lists_:
        scores = score(same, each.mu, covariates=changes).reshape(4, -1)
        reported = found[found.mu == each.mu].filter(like="coefficient")
        np.testing.assert_allclose(reported, scores[1:] - scores[0], atol=1e-12)
    assert [each["mu"] for each in summary["covariates"]] == found.mu.tolist()
    assert page.count("c instead of a") == len(model.lists_) and 'href="#covariates"' in page


def rebuilt_scores(run, entry, table):
    """From the text files alone, as docs/formats.md describes."""

    def rows(name):
        found = pd.read_csv(run / name) if (run / name).exists() else pd.DataFrame()
        found = found[found.mu == entry["mu"]] if "mu" in found else found
        return zip(found.itertuples(), found.filter(like="coefficient").to_numpy())

    scores = np.tile(entry["intercept"], (len(table), 1))
    for row, coefs in rows("lists.csv" if "mu" in entry else "features.csv"):
        scores += np.outer(np.log2(1 + table[row.feature]), coefs)
    for row, coefs in rows("covariates.csv"):
        values = table[row.covariate]
        scores += np.outer(values if pd.isna(row.level) else values == row.level, coefs)
    return scores


def check_rebuilt(folder, command, n_classes, *options):
    age, site, arm = np.arange(60.0), np.array(list("abc") * 20), np.array(list("pq") * 30)
    y = 20 + 6 * X[:, 0] + 0.02 * age + (site == "a") - (arm == "p") + NOISE
    y = pd.qcut(y, n_classes, list("uvw")[:n_classes]) if n_classes else y
    columns = {"age": age, "site": site, "arm": arm} if COVARIATES in options else {}
    columns |= {f"g{j}": 2 ** (8 + X[:, 0] + values) for j, values in enumerate(X.T)}
    options += "--log", "--permutations=0"
    summary, page = fit(folder, y, *options, command=command, **columns)
    assert command == "fit" or summary["lists"][0]["size"] < summary["lists"][-1]["size"]
    run, data, out = folder / "run", folder / "data.csv", folder / "predicted.csv"
    for entry in summary["lists"]:
        mu = [f"--mu={entry['mu']}"] if "mu" in entry else []
        assert main(["predict", str(run), str(data), f"--out={out}", "--overwrite", *mu]) == 0
        predicted = pd.read_csv(out).filter(like="score" if n_classes else "predicted")
        expected = np.log(predicted) if "--loss=poisson" in options else predicted
        np.testing.assert_allclose(
            rebuilt_scores(run, entry, pd.read_csv(data)), expected, atol=1e-9
        )
        assert all(f">{value:+.6g}<" in page for value in entry["intercept"])


@pytest.mark.parametrize("covariates", [[], [COVARIATES]])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("command", ["select", "fit"])
def test_the_text_files_rebuild_the_model(tmp_path, command, n_classes, covariates):
    check_rebuilt(tmp_path, command, n_classes, *covariates, *["--alpha=0.02"] * (command == "fit"))


@pytest.mark.parametrize(
    "options",
    [
        ["--model=ridge"],
        ["--model=early-stopping"],
        ["--model=best-subset", COVARIATES],
        ["--loss=poisson", "--alpha=0.02", COVARIATES],
        ["--alpha=1000"],
    ],
)
def test_the_text_files_rebuild_other_linear_models(tmp_path, options):
    check_rebuilt(tmp_path, "fit", 0, *options)


def test_a_kernel_model_reports_no_intercept(tmp_path):
    summary, page = fit(tmp_path, X[:, 0], "--model=kernel", "--alpha=0.1")
    assert "intercept" not in summary["lists"][0] and "Intercept" not in page


def test_early_stopping_takes_gamma(tmp_path):
    options = "--model=early-stopping", "--kernel=rbf", "--gamma=0.25"
    assert fit(tmp_path, X[:, 0] + NOISE, *options)[0]["chosen"]["gamma"] == 0.25


def test_plots_show_the_chosen_subset():
    y = 5 * X[:, 0] + 4 * X[:, 1]
    decoy = y + X[:, 2]  # the best single feature
    model = wp.BestSubset().fit(np.c_[X[:, :2], decoy, X[:, 3:]], y + 0.1 * NOISE)
    legend = wp.plot_path(model=model, ax=Figure().subplots()).get_legend()
    chosen = np.argsort(-np.abs(model.coef_))[: model.size_]
    assert 2 not in chosen
    assert [text.get_text() for text in legend.get_texts()] == [f"x{j}" for j in chosen]
    low, high = wp.plot_curve(model=model, ax=Figure().subplots()).get_ylim()
    assert low < model.curve_.errors.min() < high < low + 60


def test_saving_a_path_fails_briefly(tmp_path):
    with pytest.raises(TypeError, match=r"^save needs a fitted estimator, not a Path$"):
        wp.save(wp.Lasso().fit(X, NOISE).path_, tmp_path / "path.npz")


def test_sparse_duplicates_are_found_unless_nearly_empty():
    values = np.zeros((6, 40))
    values[[0, 1], :8], values[[2, 3], 9] = X[0], 1
    keys = _digests(sparse.csc_array(values))
    assert keys[0] == keys[1] and len(set(keys)) == 5


@pytest.mark.parametrize("cv", [GroupKFold(3), 3, None])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_search_keeps_groups_whole(cv, in_pipeline):
    groups, sizes = np.arange(60) % 15, []

    def score(model, X, y):
        sizes.extend(np.unique(y, return_counts=True)[1])
        return 0.0

    search = GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=cv, scoring=score)
    model = make_pipeline(StandardScaler(), search) if in_pipeline else search
    quick = {"repeats": 1, "permutations": 0, "stability_pairs": 0, "n_jobs": 1}
    wp.assess(model, X, groups + 0.5, groups=groups, **quick)
    assert set(sizes) == {4}
