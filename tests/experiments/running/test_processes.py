"""Real `mlagents-learn` processes on the stand-in player, here and on a Dask cluster."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import yaml

from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.running.arms import Arm
from mlagents_transfer.experiments.running.compare import compare
from mlagents_transfer.experiments.running.store import Store
from mlagents_transfer.experiments.running.workload import Experiment
from mlagents_transfer.host import launch

CONFIG = """
behaviors:
  Goal2D:
    trainer_type: ppo_transfer
    hyperparameters: {batch_size: 50, buffer_size: 100, num_epoch: 1}
    network_settings: {hidden_units: 8, num_layers: 1}
    max_steps: 400
    summary_freq: 100
env_settings:
  env_path: mlagents-transfer-player
  env_args: [--scene, Goal2D, --agents, "2"]
"""
MAIN = "import sys; from mlagents_transfer.cli import main; sys.exit(main())"

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "Goal2D.yaml"
    path.write_text(CONFIG)
    return path


@pytest.fixture(scope="module")
def trained_source(config):
    (run,) = compare(
        Experiment(config, arms=[Arm("scratch")], seeds=[0]), config.parent / "source", jobs=1
    ).runs
    assert run.status == "finished", run.error
    return run.folder


def freeze_training(pid):
    """Once the process has started a player, stop that, so that the run cannot end. Returns the family."""
    family = psutil.Process(pid).children(recursive=True)
    for process in family:
        with contextlib.suppress(psutil.Error):
            if "--mlagents-port" in process.cmdline():
                process.suspend()
                return family
    return None


def test_arms_train_side_by_side_and_a_broken_one_is_reported(tmp_path, config, trained_source):
    broken = Arm("broken", {"env_settings.env_args": ["--scene", "3DBall"]}, base="scratch")
    arms = [Arm("transfer", {"train_model": False}), Arm("stock"), broken]
    experiment = Experiment(config, source=trained_source, arms=arms, seeds=[7])
    transfer, stock, failed = compare(experiment, tmp_path / "with space", jobs=2).runs

    for run, trainer in [(transfer, "ppo_transfer"), (stock, "ppo")]:
        assert run.status == "finished", run.error
        assert run.curve.steps.tolist() == [100, 200, 300, 400]
        used = yaml.safe_load((run.folder / "configuration.yaml").read_text())
        assert (used["env_settings"]["seed"], used["behaviors"]["Goal2D"]["trainer_type"]) == (7, trainer)
    assert transfer.curve.gradient_steps > 0
    assert transfer.source_level is not None and not stock.has_source
    assert failed.status == "failed"
    assert "3DBall" in failed.error

    # In the same test, because each pytest worker that asks for the source has to train one.
    unfit = Arm("unfit", {"forward_layers": 3, "load_model": True})
    with pytest.raises(UserError, match=r"(?s)Arm unfit: .*forward_layers"):
        compare(Experiment(config, source=trained_source, arms=[Arm("scratch"), unfit]), tmp_path / "unfit")
    assert not (tmp_path / "unfit").exists()


@posix_only
def test_killing_the_command_leaves_no_process_and_no_lock(tmp_path, config, wait_for, assert_ended):
    arguments = ["compare", str(config), "--only", "scratch", "--seeds", "1", "--out", str(tmp_path)]
    with subprocess.Popen([sys.executable, "-c", MAIN, *arguments]) as command:
        try:
            family = wait_for(lambda: freeze_training(command.pid))
        finally:
            command.kill()
    assert_ended(family)
    with Store(tmp_path).locked():
        assert Store(tmp_path).record("scratch", 1).status == "pending"


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, each with a directory of its own, and all on loopback."""
    pytest.importorskip("distributed")
    port = launch.free_port()
    address = f"tcp://127.0.0.1:{port}"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", "."]
    processes = []
    try:
        for name, arguments in {
            "scheduler": ["scheduler", "--port", str(port)],
            "a": worker,
            "b": worker,
        }.items():
            (tmp_path / name).mkdir()
            command = [sys.executable, "-m", "dask", *arguments, *loopback]
            processes.append(subprocess.Popen(command, cwd=tmp_path / name))
        yield address, dict(zip("ab", processes[1:], strict=True))
    finally:
        for process in processes:
            process.kill()
            process.wait()


@posix_only
@pytest.mark.long
def test_a_run_survives_the_death_of_its_worker(
    tmp_path, config, trained_source, cluster, wait_for, assert_ended
):
    address, workers = cluster
    source, out = shutil.copytree(trained_source, tmp_path / "source"), tmp_path / "out"
    experiment = Experiment(config, source=source, arms=[Arm("transfer")], seeds=[1])

    def training():
        assert not result.done(), result.result()
        return [(name, family) for name, worker in workers.items() if (family := freeze_training(worker.pid))]

    with ThreadPoolExecutor(1) as threads:
        result = threads.submit(compare, experiment, out, scheduler=address)
        ((victim, family),) = wait_for(training)
        # From here on, the source exists only in what was sent.
        shutil.rmtree(source)
        shutil.rmtree(out / "inputs")
        os.kill(workers.pop(victim).pid, signal.SIGKILL)
        assert_ended(family)
        (run,) = result.result().runs

    assert run.status == "finished", run.error
    assert (run.folder / "Goal2D.onnx").is_file()
    used = yaml.safe_load((run.folder / "config.yaml").read_text())
    (survivor,) = workers
    assert used["behaviors"]["Goal2D"]["hyperparameters"]["transfer_path"].startswith(
        str(tmp_path / survivor)
    )


def test_a_scheduler_without_workers_gets_our_message(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("mlagents_transfer.experiments.running.cluster._CONNECT_SECONDS", 1)
    from mlagents_transfer.experiments.running.cluster import Cluster

    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=0, **options) as empty,
        pytest.raises(UserError, match="no workers"),
    ):
        Cluster(empty.scheduler_address, None)
