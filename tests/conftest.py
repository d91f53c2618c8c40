import logging
import os
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MKL_NUM_THREADS", "1")

import hypothesis
import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.stats import StatsReporter
from mlagents.trainers.training_status import GlobalTrainingStatus

torch.set_num_threads(1)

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


@pytest.fixture(autouse=True)
def _fresh_globals(caplog):
    """ML-Agents keeps a run's statistics and its list of checkpoints in class attributes."""
    StatsReporter.stats_dict.clear()
    GlobalTrainingStatus.saved_state.clear()
    torch.manual_seed(0)
    np.random.seed(0)
    caplog.set_level(logging.INFO)


@pytest.fixture(params=["ppo_transfer", "sac_transfer"])
def trainer_type(request):
    return request.param


hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")
