import os
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="session", autouse=True)
def one_thread_each():
    """Tests run side by side. Those of threads ask for more."""
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be limited)

    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def real_data():
    if "WELLPOSED_DATA" not in os.environ:
        pytest.skip("WELLPOSED_DATA is not set")
    return Path(os.environ["WELLPOSED_DATA"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def two_classes(rng):
    """50 samples sorted by class; columns 0 to 5 share the factor that separates them."""
    y = np.repeat(["case", "healthy"], [18, 32])
    X = rng.normal(size=(50, 300))
    X[:, :6] = (3.0 * (y == "case") + 0.7 * rng.normal(size=50))[:, None] + 0.5 * X[:, :6]
    return X, y


@pytest.fixture
def genotypes(rng):
    X = rng.integers(3, size=(50, 900)).astype(np.int8)
    X[:, 7] = 1
    return X, X[:, :4] @ [2.0, -2, 1, 1] + rng.normal(size=50)
