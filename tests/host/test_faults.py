"""Each way in which stock loses a run, through the real command."""

import functools
import os
import re
import resource
import shutil
import signal
import sys
import time

import pytest
import torch

from benchmarks.kills import kill_and_resume
from mlagents_transfer.algorithms.ppo import PPOLearner
from mlagents_transfer.trainers.saver import Saver
from tests.agents import PPO, SAC, same
from tests.running import toy

OFTEN = {"checkpoint_interval": 64}


@pytest.mark.long
def test_kills_at_random_moments_lose_only_the_steps_since_a_checkpoint(tmp_path):
    steps = [kill.resumable_step or 0 for kill in kill_and_resume(tmp_path, kills=6, seed=0, scene="3DBall")]
    assert len(steps) == 6 and steps == sorted(steps) and steps[-1] > 0


def test_a_damaged_checkpoint_falls_back_and_with_none_nothing_changes(project, trainer_type):
    project.learn(toy(trainer_type, 256, top=OFTEN))
    folder, last = project.results / "run/Toy", project.checkpoint().step
    (folder / "checkpoint.pt").write_bytes(b"")
    data = bytearray((folder / f"Toy-{last}.pt").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 400] = bytes(range(200)) * 2
    (folder / f"Toy-{last}.pt").write_bytes(data)
    log = project.learn(toy(trainer_type, 384, top=OFTEN), "--resume")
    assert "Falling back" in log and f"from step {last} " not in log and project.checkpoint().step >= 384

    for path in folder.glob("*.pt"):
        path.write_bytes(path.read_bytes()[:1000])
    before = project.files()
    assert "no sound checkpoint" in project.start(toy(trainer_type, 512), "--resume").refused()
    assert project.files() == before


def _limit_file_size(size):
    """Writes past it fail as they do on a full disk, part of the way through."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_keeps_the_last_checkpoint(project):
    config = functools.partial(toy, SAC, network={"hidden_units": 128}, save_replay_buffer=True)
    project.learn(config(128))
    before = project.files()
    message = project.start(
        config(256), "--resume", prepare=functools.partial(_limit_file_size, 100_000)
    ).refused()
    assert "Cannot write" in message
    kept = {
        path: data
        for path, data in project.files().items()
        if path.suffix in (".pt", ".onnx", ".hdf5", ".partial")
    }
    assert kept.items() <= before.items() and len(kept) >= 5
    assert "Loaded 1" in project.learn(config(256), "--resume")


def test_resume_never_transfers_again_and_needs_no_source(project):
    project.learn(toy("ppo"), run="old")
    scene = {"sensors": ["vector", "other"]}
    keys = {"teacher_sensors": ["VectorSensor"], "teacher_steps": 1000}
    top = {"init_path": str(project.results / "old/Toy/checkpoint.pt")}
    project.learn(toy(SAC, top=top, **keys), scene=scene)
    shutil.rmtree(project.results / "old")
    imitation_steps = project.checkpoint().states["phase"]["adam"]["step"]
    assert "starts from" not in project.learn(toy(SAC, 256, top=top, **keys), "--resume", scene=scene)
    assert project.checkpoint().states["phase"]["adam"]["step"] > imitation_steps


def test_initialize_from_serves_each_behaviour_as_it_can(project):
    project.learn(
        {"behaviors": {"Grown": toy("ppo"), "Stock": toy("ppo")}},
        scene=[{"name": "Grown"}, {"name": "Stock"}],
        run="old",
    )
    before = project.files()
    behaviors = {"Grown": toy(PPO), "Stock": toy("ppo"), "Added": toy(SAC)}
    scene = [
        {"name": "Grown", "sensors": ["wide"], "continuous": 2},
        {"name": "Stock"},
        {"name": "Added"},
        {"name": "Unlisted"},
    ]
    log = project.learn(
        {"behaviors": behaviors, "default_settings": {"trainer_type": PPO, "max_steps": 64}},
        "--initialize-from",
        "old",
        scene=scene,
    )
    assert "method: copy" in log and "Added starts fresh" in log and "Unlisted starts fresh" in log
    assert "Initializing from results/old/Stock/checkpoint.pt" in log
    assert before.items() <= project.files().items()


def test_a_stock_run_is_not_resumed_as_another_network_or_overwritten(project):
    project.learn(toy("ppo"))
    before = project.files()
    assert "--initialize-from" in project.start(toy(PPO, 256, {"num_layers": 2}), "--resume").refused()
    assert "its own source" in project.start(toy(PPO, 256), "--force", "--initialize-from", "run").refused()
    assert (
        "These runs exist: results/run."
        in project.start(toy(PPO), "--initialize-from", "rnu", run="new").refused()
    )
    assert project.files() == before


def _break_updates():
    PPOLearner._update = lambda *_: 1 / 0


def test_an_exception_in_a_threaded_trainer_ends_the_run(project):
    assert "ZeroDivisionError" in project.start(
        toy(PPO, 10**7, top={"threaded": True}), prepare=_break_updates
    ).ends(1)


@pytest.mark.parametrize("fault", ["huge", "huge value"])
def test_huge_numbers_are_named_and_the_run_ends_with_a_model(project, trainer_type, fault):
    log = project.learn(toy(trainer_type, 1024), scene={"fault": fault, "fault_at": 20})
    assert "1e+30" in log and (project.results / "run/Toy.onnx").is_file()
    assert project.checkpoint().step >= 1024  # reading it checks that every weight is finite


def _spoil_a_loss():
    train = PPOLearner.train

    def spoiled(self):
        train(self)
        self.monitor.record({"Losses/Value Loss": torch.tensor(float("nan" if self.step > 300 else 0))})

    PPOLearner.train = spoiled


@pytest.mark.parametrize("top", [OFTEN, {}], ids=["checkpoint", "none"])
def test_a_non_finite_loss_is_named_with_just_the_files_that_exist(project, top):
    message = project.start(toy(PPO, 1000, top=top), prepare=_spoil_a_loss).refused()
    named = re.findall(r"results/\S+\w", message)
    assert "Losses/Value Loss stopped being finite" in message and len(named) == 2 * bool(top)
    assert all((project.folder / path).is_file() for path in named)


@pytest.mark.parametrize(
    ("fault", "message"), [("nan", "sensor 0 (VectorSensor_size2)"), ("die", "[ERROR]"), ("hang", "too long")]
)
def test_a_faulty_player_leaves_a_saved_run(project, fault, message):
    failed = project.start(
        toy(PPO, 10**6),
        "--max-lifetime-restarts",
        0,
        "--timeout-wait",
        4,
        scene={"fault": fault, "fault_at": 20},
    )
    assert message in failed.refused()
    assert project.checkpoint().step >= 128 and (project.results / "run/Toy.onnx").is_file()


@pytest.mark.parametrize("players", [1, 2])
def test_a_player_that_crashes_is_started_again(project, players):
    flags = ["--num-envs", players, "--restarts-rate-limit-n", -1, "--timeout-wait", 4]
    log = project.learn(toy(PPO, 512 * players), *flags, scene={"fault": "die", "fault_at": 20})
    assert "Restarting worker" in log and project.checkpoint().step >= 512 * players


def _hide_onnx():
    sys.modules["onnx"] = None


def test_an_export_that_cannot_work_is_refused_before_training(project):
    assert "pip install" in project.start(toy(PPO, 10**7), prepare=_hide_onnx).refused()


def _default_to_the_new_exporter():
    """From torch 2.9, `dynamo` defaults to True."""
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=True)


def test_the_export_works_where_torch_defaults_to_its_new_exporter(project):
    project.learn(toy(PPO), prepare=_default_to_the_new_exporter)
    assert (project.results / "run/Toy.onnx").is_file()


def test_the_same_seed_gives_the_same_weights(project, trainer_type):
    for run, seed in (("a", 1), ("b", 1), ("c", 2)):
        project.learn(toy(trainer_type, 256), "--seed", seed, run=run)
    a, b, c = (project.checkpoint(run).states for run in "abc")
    assert same(a, b) and not same(a, c)


def test_a_mistake_in_the_config_prints_a_message(project):
    path = project.folder / "tabs.yaml"
    path.write_text("behaviors:\n  Toy:\n    trainer_type: ppo_transfer\n\tmax_steps: 5\n")
    assert "line 4" in project.start(path).refused()


def _signal_while_saving(number):
    save = Saver.save_checkpoint

    def interrupted(*args):
        os.kill(os.getpid(), number)
        return save(*args)

    Saver.save_checkpoint = interrupted


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_after_the_last_step_does_not_cut_the_save_short(project, number):
    project.learn(toy(PPO), prepare=functools.partial(_signal_while_saving, number))
    assert project.checkpoint().step >= 128 and (project.results / "run/Toy.onnx").is_file()


def _heed_hangups():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def test_a_second_trainer_is_kept_out_and_a_closed_terminal_saves(project):
    project.learn(toy(PPO))
    endless = toy(PPO, 10**8)
    first = project.start(endless, "--resume", prepare=_heed_hangups).wait_for("Mean Reward")
    for flag in ("--resume", "--force"):
        assert "Another mlagents-learn is training" in project.start(endless, flag).refused()
    os.killpg(first.process.pid, signal.SIGHUP)
    first.ends()
    assert project.checkpoint().step >= 1000


def test_a_behaviour_added_before_resume_starts_fresh(project, trainer_type):
    project.learn(toy(trainer_type))
    behaviors = {"Toy": toy(trainer_type, 256), "Added": toy(SAC, save_replay_buffer=True)}
    log = project.learn({"behaviors": behaviors}, "--resume", scene=[{}, {"name": "Added"}])
    assert (
        "Resuming Toy" in log
        and "Added has no checkpoint in this run yet" in log
        and "Cannot load" not in log
    )
    assert project.checkpoint(behavior="Added").step >= 128


def _slow_trainer_thread():
    store = PPOLearner.store

    def slowly(*args):
        time.sleep(0.002)
        store(*args)

    PPOLearner.store = slowly


def test_lessons_may_reset_the_scene_under_a_threaded_trainer(project):
    criteria = {"measure": "progress", "behavior": "Toy", "require_reset": True, "signal_smoothing": False}
    lessons = [
        {"name": str(index), "value": 0, "completion_criteria": criteria | {"threshold": (index + 1) / 30}}
        for index in range(25)
    ]
    config = {
        "behaviors": {"Toy": toy(PPO, 900, top={"threaded": True})},
        "environment_parameters": {"bonus": {"curriculum": [*lessons, {"name": "last", "value": 0}]}},
    }
    assert "lesson 'last'" in project.learn(config, prepare=_slow_trainer_thread)
