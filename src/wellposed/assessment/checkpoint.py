"""The finished tasks of an assessment, kept in a folder so that a rerun can go on from them."""

import os
import shutil
import zipfile
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import clone

from wellposed import __version__
from wellposed.assessment.resampling import Repeat
from wellposed.atomic import replacing
from wellposed.checks import column_names
from wellposed.designs import Dictionary
from wellposed.designs.blocked import Blocked
from wellposed.estimators.base import as_matrix
from wellposed.estimators.covariates import as_columns

Outcome = tuple[Any, list[Any]]  # a task's result and its warnings
_KEY = "wellposed-checkpoint.txt"


def is_checkpoint(folder: Path) -> bool:
    return (folder / _KEY).is_file()


def discard(folder: Path) -> None:
    if is_checkpoint(folder):
        shutil.rmtree(folder)


def fingerprint(estimator: Any, X: Any, y: Any, groups: Any, covariates: Any, *rest: Any) -> str:
    """A hash of all that an assessment's results depend on."""
    content: Any = (X.bare(), X.inputs) if isinstance(X, Dictionary) else as_matrix(X)
    if isinstance(content, Blocked):
        content = content.digests()
    elif sparse.issparse(content):
        content = content.format, content.shape, content.data, content.indices, content.indptr
    labels = [np.asarray(each).tolist() for each in (y, groups, *as_columns(covariates).values())]
    everything = __version__, clone(estimator), column_names(X), content, labels, rest
    return joblib.hash(everything, "sha1", coerce_mmap=True)


class Checkpoint:
    """`key` is a hash of everything that the tasks' results depend on."""

    def __init__(self, folder: str | os.PathLike[str], key: str) -> None:
        self.folder, self.key = Path(folder), key
        if is_checkpoint(self.folder):
            if (self.folder / _KEY).read_bytes() != key.encode():
                raise ValueError(
                    f"{folder} holds unfinished work from other data, settings or software. "
                    "Rerun as before to finish it, or delete it to start anew."
                )
        elif self.folder.exists() and any(each.name[0] != "." for each in self.folder.iterdir()):
            raise FileExistsError(f"{folder} exists and is not a checkpoint")

    def save(self, name: str, outcome: Outcome) -> None:
        if not is_checkpoint(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(self.folder / _KEY) as staged:
                staged.write_bytes(self.key.encode())
        result, messages = outcome
        fields: dict[str, Any] = {"messages": np.array([str(each) for each in messages], str)}
        if isinstance(result, Repeat):
            fields |= {"scores": result.scores, "errors": result.errors}
            lists = result.supports
        else:
            lists = [result]
        fields["sizes"] = np.array([list(map(len, each)) for each in lists], int)
        fields["columns"] = np.concatenate([np.empty(0, int), *(a for each in lists for a in each)])
        with replacing(self.folder / f"{name}.npz") as staged, staged.open("wb") as stream:
            np.savez(stream, **fields)

    def load(self, name: str) -> Outcome | None:
        """None if the task is still to be done, as it is if a crash has damaged its file."""
        try:
            with (self.folder / f"{name}.npz").open("rb") as stream, np.load(stream) as fields:
                sizes, messages = fields["sizes"], fields["messages"].tolist()
                parts = iter(np.split(fields["columns"], sizes.cumsum()))
                lists = [[next(parts) for _ in each] for each in sizes]
                if "scores" not in fields:
                    return lists[0], messages
                return Repeat(fields["scores"], fields["errors"], lists), messages
        except (FileNotFoundError, zipfile.BadZipFile, EOFError, KeyError, ValueError):
            return None
