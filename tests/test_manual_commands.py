"""The manual's command lines run, on small files with the names that they use."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from wellposed.cli import main
from wellposed.cli.arguments import parser

ROOT = Path(__file__).parents[1]
QUICK = ["--permutations=1", "--repeats=1", "--folds=2", "--jobs=1"]


def commands(page):
    """The arguments of each call of `wellposed` in a page's shell or unmarked blocks."""
    blocks = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(encoding="utf-8"), re.M | re.S)
    shell = "".join(text for kind, text in blocks if kind in ("", "sh", "bash", "console"))
    call = r"(?:^|&&) *(?:\$ )?(?:\S*/)?wellposed (.*?)(?=&&| [|>]|$)"
    calls = re.findall(call, shell.replace("\\\n", " "), re.M)
    return [shlex.split(text, comments=True) for text in calls]


PAGES = {
    page.name: calls
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (calls := commands(page))
}


@pytest.fixture
def files(tmp_path, monkeypatch, rng, two_classes):
    monkeypatch.chdir(tmp_path)
    X, y = two_classes
    genes = pd.DataFrame(X[:, :20]).add_prefix("g")
    genes.assign(diagnosis=y).to_csv("tumours.csv", index=False)
    genes.head().to_csv("new_tumours.csv", index=False)
    genes.assign(label=y).to_csv("p53.csv.gz", index=False)
    Path("p53_pathways.gmt").write_text("growth\t\tg0\tg1\tg2\nrepair\t\tg2\tg10\tg11\n")
    steps = np.repeat([0, 1, 1, 0], 10) + rng.normal(0, 0.1, (40, 40))
    Image.fromarray((60 + 100 * steps).astype(np.uint8)).save("cells.tif")
    clones = {"Chromosome": np.repeat([1, 2], 20), "Position": range(40), "Coriell.05296": steps[0]}
    pd.DataFrame(clones).to_csv("coriell_cgh.csv", index=False)


def test_every_command_is_found():
    found = {arguments[0] for calls in PAGES.values() for arguments in calls}
    assert found >= {"demo", "select", "fit", "predict", "denoise", "segment"}


@pytest.mark.parametrize("page", PAGES)
def test_commands(page, files):
    """A page's commands share a folder, since one may read the result of another."""
    for arguments in PAGES[page]:
        options = parser().parse_args(arguments)
        if getattr(options, "cluster", None) or getattr(options, "device", None):
            continue  # These need a scheduler or a GPU, so they are only parsed.
        if any(word.endswith(".tif") for word in arguments):
            pytest.importorskip("tifffile")
        quick = QUICK if hasattr(options, "permutations") else []
        assert main(arguments + quick) == 0, shlex.join(arguments)
