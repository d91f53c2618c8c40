import os
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MKL_NUM_THREADS", "1")

# conda's torch must load before pip's onnxruntime, which brings an older libstdc++.
import torch  # noqa: F401

SHARED = Path(__file__).resolve().parents[2] / "shared"


def _shared(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"needs Unity's reference files in ../shared/{name}")
    return SHARED / name


@pytest.fixture(scope="session")
def unity_data():
    return _shared("unity-data")


@pytest.fixture(scope="session")
def branch_configs():
    return _shared("branch-configs")
