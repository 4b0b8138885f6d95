"""The manual's examples run, and its published figures are reproduced."""

import doctest
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if ">>>" in page.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8").replace("```", "")
    assert (
        doctest.DocTestRunner()
        .run(doctest.DocTestParser().get_doctest(text, {}, page.name, None, 0))
        .failed
        == 0
    )


@pytest.mark.parametrize(("name", "most_errors"), [("lung", 1), ("prostate", 5)])
def test_published_behaviour(real_data, monkeypatch, name, most_errors):
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    from reproduce import experiment

    genes, errors, shares = np.median(experiment(name), axis=1)
    assert 17 <= genes[0] <= 23 and errors[0] <= most_errors and shares[:-1].min() >= 94
