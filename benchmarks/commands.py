"""Each command in a new process, on an input and on ten times as much. It needs Unix."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import tifffile
from survey_inputs import chained, with_targets
from timing import note

COMMANDS = (
    "select table.csv --target label --permutations 0 --out lists",
    "fit table.csv --target label --out model",
    "predict lists table.csv --out predictions.csv",
    "report lists",
    "denoise track.csv --out smooth.csv",
    "segment track.csv --out pieces.csv",
    "denoise image.tif --out clean.tif",
    "segment image.tif --out regions.tif",
)


def write_inputs(folder, growth):
    rng, root = np.random.default_rng(0), growth**0.5
    d = with_targets(chained(int(120 * root), int(6000 * root), 0.8))
    table = pl.DataFrame(d.X).with_columns(label=np.where(d.labels, "case", "control"))
    table.write_csv(folder / "table.csv", float_precision=4)
    track = rng.normal(0, 2, 50).repeat(2000 * growth)
    pl.DataFrame({"level": track + rng.normal(size=len(track))}).write_csv(folder / "track.csv")
    image = np.kron(rng.random((8, 8)), np.ones((int(32 * root),) * 2))
    tifffile.imwrite(folder / "image.tif", np.float32(image + rng.normal(0, 0.1, image.shape)))


def run(command, folder):
    arguments, start = [sys.executable, "-m", "wellposed", *command.split()], time.perf_counter()
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return f"{time.perf_counter() - start:.1f} s and {usage.ru_maxrss / 1e3:.0f} MB"


if __name__ == "__main__":
    found = {}
    for growth in (1, 1, 10):  # the first round compiles
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), growth)
            found[growth] = [run(command, folder) for command in COMMANDS]
    for command, small, large in zip(COMMANDS, found[1], found[10]):
        note(f"`{' '.join(command.split()[:2])}`: {small}; ten times as much, {large}")
