import json
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from mlagents_transfer.experiments.reporting.runs import REWARD, Curve, Run
from mlagents_transfer.host.orphans import is_alive
from mlagents_transfer.sources.onnx import ExportedModel
from mlagents_transfer.sources.ours import OurRun


@pytest.fixture
def make_run():
    """A run in memory, with a summary every 100 steps and every 2 seconds."""

    def make(arm, returns, seed=None, **fields):
        steps = 100.0 * np.arange(1, len(returns) + 1)
        curve = Curve(
            steps,
            np.array(returns, dtype=float),
            steps / 50,
            100 * len(returns),
            2.0 * len(returns),
            float(np.mean(returns[-max(len(returns) // 10, 1) :] if len(returns) else np.nan)),
        )
        return Run(arm, seed, fields.pop("behavior", "Ball"), Path(f"/runs/{arm}-{seed}"), curve, **fields)

    return make


@pytest.fixture
def write_run(write_events):
    """A run's folder, with a summary every 100 steps."""

    def write(folder, returns, behavior="Ball", seed=-1, max_steps=None, extra=None):
        steps = 100 * len(returns)
        summaries = {100 * (i + 1): {REWARD: value, **(extra or {})} for i, value in enumerate(returns)}
        write_events(folder / behavior, summaries)
        options = {"behaviors": {behavior: {"max_steps": max_steps or steps}}, "env_settings": {"seed": seed}}
        (folder / "configuration.yaml").write_text(yaml.safe_dump(options))
        (folder / "run_logs").mkdir(exist_ok=True)
        status = {behavior: {"final_checkpoint": {"steps": steps}}}
        (folder / "run_logs" / "training_status.json").write_text(json.dumps(status))
        return folder

    return write


@pytest.fixture
def wait_for():
    """The limit is only there to end a test that would hang."""

    def wait(condition):
        deadline = time.monotonic() + 240
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return result

    return wait


@pytest.fixture
def assert_ended(wait_for):
    return lambda processes: wait_for(lambda: not any(map(is_alive, processes)))


@pytest.fixture
def source(tmp_path, monkeypatch):
    """Enough of a run to be found as a source. Nothing loads it."""
    monkeypatch.setattr("mlagents_transfer.experiments.running.workload.check_run", lambda *_, **__: None)

    def opened(path):
        if path.suffix == ".onnx":
            return ExportedModel(path, (), None, None, None)
        return OurRun(path, (), None, SimpleNamespace(step=1000, states={}))

    monkeypatch.setattr("mlagents_transfer.experiments.running.sources.open_source", opened)
    (tmp_path / "source" / "Ball").mkdir(parents=True)
    (tmp_path / "source" / "Ball" / "checkpoint.pt").write_bytes(b"weights")
    return tmp_path / "source"
