"""The default `wellposed select` beside the same protocol in glmnet, on the same cores.

glmnet's time is the nested cross-validation alone, scaled up from a few permutations. Ours is
given for that same work, and for the whole command with reading, stability selection and report.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import cases
import numpy as np
import peers
import psutil
from timing import record

import wellposed as wp


def run_ours(data, out, cores):
    """Seconds, and the peak memory of all its processes with shared pages counted once."""
    command = [
        "-m",
        "wellposed",
        "select",
        data,
        "--target=label",
        f"--out={out}",
        f"--jobs={cores}",
    ]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *command], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        except psutil.Error:  # one of them has just ended
            pass
        with suppress(psutil.TimeoutExpired):
            process.wait(1)
    return time.perf_counter() - start, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=cases.CANCER, default="prostate")
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument("--permutations", type=int, default=3, help="timed in glmnet")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, (X, y) = Path(scratch), cases.cancer(options.case)
        data = cases.data_file(f"{cases.CANCER[options.case]}.csv.gz")
        seconds, peak = run_ours(data, folder / "run", options.cores)
        lists = json.loads((folder / "run" / "summary.json").read_text())["lists"]
        errors = np.round([entry["cv_error"] for entry in lists], 3)
        print(f"wellposed select {seconds:7.1f} s  {peak / 1e6:.0f} MB  balanced errors {errors}")
        classifier, start = wp.SignatureClassifier(), time.perf_counter()
        wp.assess(classifier, X, y, stability_pairs=0, n_jobs=options.cores)
        print(f"wp.assess        {(protocol := time.perf_counter() - start):7.1f} s")
        peers.store(folder, X, y=y)
        script = peers.HERE / "study.R"
        result = peers.launch(
            [peers.install("r"), script, folder, options.cores, options.permutations], 1
        )
    theirs = result["seconds"] * 100 / (1 + options.permutations)
    print(f"glmnet           {theirs:7.1f} s  balanced errors {np.round(result['errors'], 3)}")
    accuracy = f"least balanced error {errors.min():.3f}; {min(result['errors']):.3f}"
    record("`wp.assess`, the same work", protocol, "glmnet", theirs, accuracy)
    record(f"`wellposed select` as a whole ({peak / 1e6:.0f} MB)", seconds, "glmnet", theirs)


if __name__ == "__main__":
    main()
