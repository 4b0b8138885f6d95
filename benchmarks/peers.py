"""Installing the peers, each in an environment of its own, and running one on a stored case."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

HERE = Path(__file__).parent
HOME = Path(os.environ.get("WELLPOSED_PEERS", HERE / ".peers"))
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
PACKAGES = {
    "adelie": ["adelie", "numpy<2"],
    "peers": ["scikit-learn", "celer", "skglm", "sortedl1", "spams-bin"],
}


def install(environment):
    """The interpreter of an environment, which is made on first use."""
    folder = HOME / environment
    program = folder / "bin" / ("Rscript" if environment == "r" else "python")
    if not (folder / "ready").exists():
        print(f"Installing {environment} in {folder}", file=sys.stderr)
        if environment == "r":
            conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
            if conda is None:
                sys.exit("glmnet is installed from conda-forge: put micromamba or conda on PATH")
            create = [conda, "create", "-qy", "-p", folder, "-c", "conda-forge", "r-glmnet"]
            subprocess.run(create, check=True)
        else:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run(
                [program, "-m", "pip", "install", "-q", *PACKAGES[environment]], check=True
            )
        (folder / "ready").touch()
    return program


def store(folder, X, **vectors):
    """Write a case as raw arrays, which R reads as easily as Python."""
    if sparse.issparse(X):
        vectors |= {"data": X.data, "indices": X.indices, "indptr": X.indptr}
    else:
        vectors["X"] = X.ravel(order="F")
    for name, values in (vectors | {"shape": X.shape}).items():
        np.asarray(values, dtype=float).tofile(folder / name)


def launch(command, threads, timeout=None):
    """The JSON that a worker prints last, or None if it runs out of time after saying "started"."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    with subprocess.Popen(
        list(map(str, command)), env=environment, stdout=subprocess.PIPE, bufsize=0
    ) as worker:
        worker.stdout.readline()
        try:
            output = worker.communicate(timeout=timeout and timeout + 1)[0]  # one more, to write
        except subprocess.TimeoutExpired:
            worker.kill()
            return None
    if worker.returncode:
        sys.exit(f"{command[1]} failed")
    return json.loads(output.splitlines()[-1])


def run(solver, folder, settings, threads, timeout):
    """Time one solver's path. `settings` are the loss, l1_ratio and tolerance (0: the default)."""
    if solver == "glmnet":
        return launch([install("r"), HERE / "glmnet.R", folder, *settings], threads, timeout)
    python = (
        sys.executable
        if solver.startswith("wellposed")
        else install("adelie" if solver == "adelie" else "peers")
    )
    return launch(
        [python, HERE / "worker.py", folder, *settings, solver, threads], threads, timeout
    )
