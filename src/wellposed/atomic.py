"""Writing a file or folder so that it appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staging(destination: Path) -> Iterator[Path]:
    """An unused path on the destination's file system, removed at the end with all it holds."""
    if not destination.parent.is_dir():
        raise FileNotFoundError(f"the folder {destination.parent} does not exist")
    scratch = Path(tempfile.mkdtemp(prefix=f".{destination.name[:40]}-", dir=destination.parent))
    try:
        yield scratch / "new"
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def replacing(destination: Path) -> Iterator[Path]:
    """Write a file at the yielded path; it replaces the destination only on success."""
    destination = destination.resolve()
    if destination.exists() and not destination.is_file():
        raise FileExistsError(f"{destination} is not a regular file")
    with staging(destination) as staged:
        yield staged
        staged.replace(destination)
