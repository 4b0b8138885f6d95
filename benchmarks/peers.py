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
PACKAGES = {"adelie": ["adelie", "numpy<2"], "peers": ["scikit-learn", "celer", "skglm"]}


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
    """What a worker prints last, as JSON, or None if it ran out of time."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    try:
        done = subprocess.run(
            list(map(str, command)),
            env=environment,
            timeout=timeout,
            capture_output=True,
            text=True,
        )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def run(solver, folder, l1_ratio, tol, threads, timeout):
    """Seconds, version and coefficients of one solver's path. A `tol` of 0 means its default."""
    if solver == "glmnet":
        command = [install("r"), HERE / "glmnet.R", folder, l1_ratio, tol]
    else:
        environment = "adelie" if solver == "adelie" else "peers"
        python = sys.executable if solver.startswith("wellposed") else install(environment)
        command = [python, HERE / "worker.py", folder, l1_ratio, tol, solver, threads]
    result = launch(command, threads, timeout)
    if result:
        p = int(np.fromfile(folder / "shape")[1])
        result["coefs"] = np.fromfile(folder / "coefs").reshape(-1, p)
    return result
