import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB

import wellposed as wp
from wellposed.assessment import parallel
from wellposed.assessment.assess import _procedure
from wellposed.assessment.resampling import shuffle
from wellposed.tuning.folds import Fold, Sampling

QUICK = {"repeats": 1, "permutations": 0, "stability_pairs": 0, "n_jobs": 1}


def test_finds_a_planted_signal(two_classes):
    result = wp.assess(wp.SignatureClassifier(), *two_classes, repeats=1, permutations=19, n_jobs=1)
    assert result.p_value == 0.05 and result.verdict.startswith("Better than shuffled")
    assert result.frequency[-1, :6].min() == 1 and result.null_frequency[-1, :6].max() < 0.6
    assert len(result.stability.columns) > 0 and set(result.stability.columns) <= set(range(6))
    assert result.stability.false_selections <= 1


def test_measures_match_scikit_learn(two_classes, rng):
    X, y = two_classes[0] + rng.normal(0, 2, (50, 300)), two_classes[1]
    result = wp.assess(wp.SignatureClassifier(), X, y, positive="case", **QUICK)
    score = result.scores[0, 2, 0]
    predicted = np.where(score > 0, "healthy", "case")
    expected = {
        "balanced_error": 1 - metrics.balanced_accuracy_score(y, predicted),
        "sensitivity": metrics.recall_score(y, predicted, pos_label="case"),
        "specificity": metrics.recall_score(y, predicted, pos_label="healthy"),
        "auc": metrics.roc_auc_score(y, score),
        "mcc": metrics.matthews_corrcoef(y, predicted),
    }
    assert {name: values[0, 2] for name, values in result.metrics.items()} == pytest.approx(
        expected
    )
    assert 0 < expected["balanced_error"] < 0.5
    np.testing.assert_array_equal(result.sample_errors[2], predicted != y)


def test_p_values_are_calibrated_on_noise(rng):
    """With 4 permutations, p is 0.2 in a fifth of the runs, whichever mu does best."""
    model, y = wp.SignatureClassifier(cv=2, ridge=1), np.arange(24) < 10
    options = QUICK | {"folds": 3, "permutations": 4}
    results = [
        wp.assess(model, rng.normal(size=(24, 60)), y, random_state=seed, **options)
        for seed in range(120)
    ]
    p_values = np.array([result.p_value for result in results])
    assert 0.08 < np.mean(p_values <= 0.2) < 0.3
    assert 0.54 < p_values.mean() < 0.7
    assert np.mean([result.errors for result in results]) == pytest.approx(0.5, abs=0.03)


def test_stability_selection_keeps_its_bound_on_noise(rng):
    options = QUICK | {"stability_pairs": 20}
    runs = [
        wp.assess(
            wp.SignatureRegressor(tau=0.5, ridge=1),
            rng.normal(size=(40, 400)),
            rng.normal(size=40),
            **options,
        )
        for _ in range(8)
    ]
    assert sum(len(run.stability.columns) for run in runs) <= sum(
        run.stability.false_selections for run in runs
    )


def test_held_out_rows_have_no_say(two_classes, rng):
    """Scrambling the other held-out rows, and every held-out label, leaves a score unchanged."""
    X, y = two_classes
    X[rng.random(X.shape) < 0.05] = np.nan
    fold = Fold(np.flatnonzero(np.arange(50) % 5), np.arange(0, 50, 5))
    age = np.where(np.arange(50) < 2, np.nan, rng.normal(size=50))

    def run():
        procedure = _procedure(wp.SignatureClassifier(), X, y, None, {"age": age})
        return procedure.run(fold, np.random.default_rng(1))

    before = run()
    X[fold.test[1:]], y[fold.test], age[fold.test[1:]] = rng.normal(50, 20, (9, 300)), "case", 99
    after = run()
    np.testing.assert_allclose(after.scores[..., 0], before.scores[..., 0], atol=1e-10)
    assert list(map(list, after.supports)) == list(map(list, before.supports))


def test_groups_stop_repeated_patients_from_looking_like_signal(rng):
    patients = np.repeat(np.arange(24), 3)
    X, y = rng.normal(size=(24, 200))[patients] + 0.05 * rng.normal(size=(72, 200)), patients % 2
    assert wp.assess(wp.SignatureClassifier(), X, y, **QUICK).errors.max() < 0.15
    grouped = wp.assess(
        wp.SignatureClassifier(), X, y, groups=patients, **QUICK | {"permutations": 9}
    )
    assert grouped.errors.min() > 0.25 and grouped.verdict.startswith("No better than shuffled")


def test_shuffles_respect_groups(rng):
    groups = rng.permutation(np.repeat(np.arange(10), np.arange(10) % 3 + 2))
    X = rng.normal(size=(len(groups), 3))
    whole = (groups % 2)[
        shuffle(_procedure(wp.SignatureClassifier(), X, groups % 2, groups, None), rng)
    ]
    assert len(set(zip(groups, whole))) == 10 and (whole != groups % 2).any()
    sources = shuffle(_procedure(wp.SignatureRegressor(), X, X[:, 0], groups, None), rng)
    assert (groups[sources] == groups).all() and sorted(sources) == list(
        range(len(groups))
    ) != list(sources)


def test_folds_are_stratified_and_keep_groups(rng):
    groups = np.repeat(np.arange(20), 2)
    classes = (groups < 4).astype(int)
    folds = Sampling(classes, groups, np.array(["a", "b"])).folds(np.arange(40), 5, rng)
    assert len(folds) == 4 and sorted(np.concatenate([fold.test for fold in folds])) == list(
        range(40)
    )
    for train, test in folds:
        assert np.bincount(classes[test]).tolist() == [8, 2] and not set(groups[train]) & set(
            groups[test]
        )


def test_a_covariate_alone_does_not_make_genes_significant(rng):
    age = rng.normal(size=60)
    X, y = rng.normal(size=(60, 100)), age + 0.3 * rng.normal(size=60)
    result = wp.assess(
        wp.SignatureRegressor(), X, y, covariates={"age": age}, **QUICK | {"permutations": 19}
    )
    assert result.metrics["r2"].min() > 0.7 and result.beats_shuffled is False


def test_any_estimator_and_many_classes(rng):
    y, X = np.arange(60) % 3, rng.normal(size=(60, 10))
    X[:, 0] += 6 * y
    bayes = wp.assess(GaussianNB(), X, y, **QUICK)
    assert bayes.errors < 0.1 and bayes.metrics["auc"] > 0.95 and bayes.frequency is None
    net = wp.assess(wp.ElasticNet(), X, 1.0 * y, **QUICK | {"stability_pairs": 3})
    assert net.metrics["r2"] > 0.9 and net.frequency[0, 0] == net.stability.frequency[0] == 1


def test_result_is_the_same_for_any_number_of_jobs(two_classes, monkeypatch):
    monkeypatch.setattr(parallel, "_WORTH_WORKERS", 0)
    options = {"repeats": 2, "permutations": 3, "stability_pairs": 3}
    one, two = (
        wp.assess(wp.SignatureClassifier(), *two_classes, n_jobs=n, **options) for n in (1, 2)
    )
    for field in fields(one)[:-1]:
        np.testing.assert_equal(getattr(one, field.name), getattr(two, field.name))
    np.testing.assert_equal(one.stability.frequency, two.stability.frequency)


def test_a_class_too_small_to_validate_is_named(two_classes):
    with pytest.raises(ValueError, match="class 'case' has only 2 samples"):
        wp.assess(wp.SignatureClassifier(), two_classes[0][16:], two_classes[1][16:])


def test_riboflavin(real_data):
    table = wp.read_table(real_data / "riboflavin.csv.gz", target="label")
    result = wp.assess(wp.SignatureRegressor(), table.X, table.y, **QUICK)
    assert result.metrics["r2"].min() > 0.55


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("threads", [0, 1])
def test_an_interrupt_while_workers_start_takes_effect_quietly(threads):
    code = f"""
import os, signal, threading, time
from wellposed.assessment.workers import in_processes

def arguments():
    yield from [(0,)] * 3
    time.sleep(0.1)  # the workers are importing their libraries
    os.killpg(os.getpid(), signal.SIGINT)
    time.sleep(0.3)
    yield (0,)

signal.signal(signal.SIGINT, signal.default_int_handler)
for _ in range({threads}):
    threading.Thread(target=time.sleep, args=[60], daemon=True).start()
try:
    list(in_processes(time.sleep, arguments(), 2))
except KeyboardInterrupt:
    print("stopped")
"""
    run = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, start_new_session=True, timeout=100
    )
    assert (run.stdout, run.stderr) == (b"stopped\n", b"")
