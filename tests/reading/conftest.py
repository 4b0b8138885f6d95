import os
from pathlib import Path

import pytest


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def real_data():
    if "WELLPOSED_DATA" not in os.environ:
        pytest.skip("WELLPOSED_DATA is not set")
    return Path(os.environ["WELLPOSED_DATA"])
