import logging
import os
import shutil
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MKL_NUM_THREADS", "1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # hundreds of processes would each compile the package

import hypothesis
import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.stats import StatsReporter
from mlagents.trainers.training_status import GlobalTrainingStatus
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from mlagents_transfer.project.project import project_at
from mlagents_transfer.project.setups import Lookup

torch.set_num_threads(1)

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def _shared(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"needs Unity's reference files in ../shared/{name}")
    return SHARED / name


def tool(name):
    """A program that `run.py test` installs from conda-forge, or else one on PATH."""
    folders = [ROOT / ".tools/lib/dotnet", ROOT / ".tools/bin", os.environ["PATH"]]
    return Path(shutil.which(name, path=os.pathsep.join(map(str, folders))) or pytest.skip(f"needs {name}"))


@pytest.fixture(scope="session")
def unity_data():
    return _shared("unity-data")


@pytest.fixture(scope="session")
def branch_configs():
    return _shared("branch-configs")


@pytest.fixture(scope="session")
def unity_projects():
    return _shared("unity-projects")


@pytest.fixture(scope="session")
def user_runs():
    return _shared("user-runs")


@pytest.fixture
def write_events():
    """Write {step: {tag: value}} as TensorBoard does, at 50 steps a second from `start`."""

    def write(folder, summaries, start=1000, first_step=0):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"events.out.tfevents.{start}.host"
        with path.open("wb") as file:
            records = RecordWriter(file)
            records.write(Event(wall_time=start, file_version="brain.Event:2").SerializeToString())
            for step, scalars in summaries.items():
                for tag, value in scalars.items():
                    event = Event(wall_time=start + (step - first_step) / 50, step=step)
                    event.summary.value.add(tag=tag, simple_value=value)
                    records.write(event.SerializeToString())
        return path

    return write


@pytest.fixture(autouse=True)
def _fresh_globals(caplog):
    """ML-Agents keeps a run's statistics and its list of checkpoints in class attributes."""
    StatsReporter.stats_dict.clear()
    GlobalTrainingStatus.saved_state.clear()
    project_at.cache_clear()
    Lookup.config_folder = None
    torch.manual_seed(0)
    np.random.seed(0)
    caplog.set_level(logging.INFO)


@pytest.fixture(params=["ppo_transfer", "sac_transfer"])
def trainer_type(request):
    return request.param


hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_trial_export(monkeypatch):
    """It would be most of the cost of a trainer in this process. Runs of the real command keep it."""
    monkeypatch.setattr("mlagents_transfer.trainers.trainer.model_of", lambda optimizer: b"")
