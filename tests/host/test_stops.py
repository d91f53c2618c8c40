"""A stop can come between any two lines. A run that is stopped again and again ends as one that never was."""

import functools
import os
import random
import signal
import sys

import pytest
import torch

from mlagents_transfer.algorithms import sac
from mlagents_transfer.algorithms.replay import Replay
from mlagents_transfer.host.env_manager import PlayerManager
from mlagents_transfer.host.launch import PLAYER
from mlagents_transfer.host.orphans import is_alive
from mlagents_transfer.methods.align import decoder, method, world
from mlagents_transfer.methods.teach.distillation import Distillation
from mlagents_transfer.sources.events import event_files
from mlagents_transfer.supervision.search import Search
from mlagents_transfer.trainers.saver import Saver
from mlagents_transfer.trainers.trainer import LatentTrainer
from tests.agents import PPO, SAC
from tests.running import toy, trained, wait_until

OLD = {"continuous": 0, "branches": [2], "rounds": 8, "sensors": [1], "cue_at": 0}
INSERTED = OLD | {"sensors": [2], "cue_at": 1}
QUICK = {"reward_signals": {"extrinsic": {"gamma": 0}}, "summary_freq": 256, "checkpoint_interval": 512}
# Each is a function, and which of its calls.
POINTS = {
    "start": (LatentTrainer, "_begin", 1),
    "resume": (LatentTrainer, "_start", 1),
    "replay": (sac, "load_replay", 1),
    "search": (Search, "is_settled", 1),
    "restart": (LatentTrainer, "_begin", 2),
    "teach": (Distillation, "step", 2),
    "save": (Saver, "save_checkpoint", 1),
    "exit": (PlayerManager, "close", 1),
}

pytestmark = pytest.mark.xdist_group("stops")  # so that one worker alone trains `old`


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    project = trained(tmp_path_factory.mktemp("old"), toy("ppo", 1536, top=QUICK, learning_rate=0.01), OLD)
    return project.results / "run"


def _stop_in(point, line, number=signal.SIGINT):
    """Signal after so many of the package's lines within that call, or else at its end."""
    world._MAX_UPDATES = decoder.UPDATES = method._DISTILLATION_UPDATES = 20
    if point is None:
        return
    owner, name, wanted = POINTS[point]
    function, counts = getattr(owner, name), {"calls": 0, "lines": 0}

    def stop():
        sys.settrace(None)
        counts["lines"] = -sys.maxsize
        print(f"Stopped in {point}.", flush=True)
        os.kill(os.getpid(), number)

    def trace(frame, event, _):
        counts["lines"] += event == "line"
        if counts["lines"] == line:
            stop()
        return trace if "mlagents_transfer" in frame.f_code.co_filename else None

    def traced(*args, **keys):
        counts["calls"] += 1
        if counts["calls"] != wanted:
            return function(*args, **keys)
        sys.settrace(trace)
        result = function(*args, **keys)
        if counts["lines"] >= 0:
            stop()
        return result

    setattr(owner, name, traced)


def stopped_at(project, config, source, points, seed, **scene):
    """Yields the checkpoint after each stop, and after the run's end."""
    rng, flags = random.Random(seed), ["--initialize-from", source]
    for point in [*points, None]:
        number = rng.choice([signal.SIGINT, signal.SIGTERM])
        prepare = functools.partial(_stop_in, point, rng.randrange(1, 60), number)
        log = project.learn(config, *flags, prepare=prepare, run=f"run-{len(points)}", **scene)
        assert point is None or f"Stopped in {point}." in log
        assert "Traceback" not in log and "damaged" not in log
        flags = ["--resume"]
        yield project.checkpoint(
            f"run-{len(points)}", scene.get("scene", "Toy").split()[0] if "env" in scene else "Toy"
        )


def outcome(checkpoint):
    check = checkpoint.states["supervision"]["supervisor"]["check"]
    return checkpoint.history.method, checkpoint.history.maps, check["phase"], check["verdict"]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 4))])
def test_a_search_and_a_graft(project, old, seed):
    config = toy(PPO, 1536, top=QUICK, learning_rate=0)
    (whole,) = stopped_at(project, config, old, [], seed, scene=INSERTED)
    *_, last = stopped_at(
        project, config, old, ["start", "resume", "search", "restart", "save", "exit"], seed, scene=INSERTED
    )
    assert outcome(last) == outcome(whole) and outcome(whole)[3] == "arrived"
    for part in ("Part:encoder", "Part:policy"):  # the schedule's least rate is 1e-10, not 0
        torch.testing.assert_close(last.states[part], whole.states[part], atol=1e-6, rtol=0)


def test_a_student_and_its_replay(project, old):
    keys = {
        "teacher_steps": 20_000,
        "steps_per_update": 1000,
        "search_episodes": 0,
        "save_replay_buffer": True,
    }
    config, sizes = toy(SAC, 1536, top=QUICK, buffer_size=5000, **keys), []
    (whole,) = stopped_at(project, config, old / "Toy.onnx", [], 0, scene=OLD)
    for last in stopped_at(project, config, old / "Toy.onnx", ["teach", "replay", "save"], 0, scene=OLD):
        with open(last.path.with_name("last_replay_buffer.hdf5"), "rb") as file:
            (replay := Replay()).load_from_file(file)
        sizes.append((replay.num_experiences, last.step))
    assert all(min(step, 1536) - 128 <= size for size, step in sizes) and sizes[0][0] > 0
    assert outcome(last) == outcome(whole) and outcome(whole)[3] == "arrived"


@pytest.mark.long
def test_an_alignment(project):
    def config(steps):
        return {
            "default_settings": toy(
                PPO, steps, top={"reward_signals": {"extrinsic": {"gamma": 0.9}}}, learning_rate=0.003
            )
        }

    project.learn(config(8000), env=PLAYER, scene="Goal2D", run="old")
    scene = {"env": PLAYER, "scene": "Goal2D --observation nonlinear"}
    (whole,) = stopped_at(project, config(8000), "old", [], 0, **scene)
    first, *_, last = stopped_at(project, config(8000), "old", ["teach", "resume"], 0, **scene)
    assert first.states["phase"]["students"] and "students" not in last.states["phase"]
    assert outcome(last)[:3] == outcome(whole)[:3] == ("align", None, "training")


def test_a_behaviour_that_had_not_appeared_starts_from_its_source(project):
    config, both = {"default_settings": toy(PPO)}, [{}, {"name": "Boss"}]
    project.learn(config, scene=both, run="old")
    project.learn(config, "--initialize-from", "old")
    assert "Boss starts from" in project.learn(config, "--resume", scene=both)


def _kill_after_start():
    LatentTrainer.advance = lambda self: os.kill(os.getpid(), signal.SIGKILL)


def _kill_before_start():
    LatentTrainer.create_policy = lambda *_: os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("kill", [_kill_before_start, _kill_after_start])
def test_a_run_that_was_being_replaced_is_not_resumed(project, kill):
    project.learn(toy(PPO))
    project.start(toy(PPO), "--force", prepare=kill).ends(-signal.SIGKILL)
    assert "no checkpoint to resume from" in project.start(toy(PPO, 256), "--resume").refused()


def test_a_start_that_fails_changes_no_file_of_the_run_that_is_there(project, old):
    def files():
        return {
            path: data
            for path, data in project.files().items()
            if path.parent.name != "run_logs" or "status" in path.name
        }

    project.learn(toy(PPO))
    before, unfit = files(), toy(PPO, sensor_map={"Sonar": "new"})
    assert "Sonar" in project.start(unfit, "--force", "--initialize-from", old).refused()
    assert "cannot resume" in project.start(toy(PPO, 256), "--resume", scene={"sensors": ["wide"]}).refused()
    assert files().items() >= before.items() and "Resuming" in project.learn(toy(PPO, 256), "--resume")
    project.learn(toy(PPO, 64), "--force")
    assert len(event_files(project.results / "run/Toy")) == 1 and len(project.curve()) > 0
    assert len(list(project.results.glob("run/Toy/Toy-*.pt"))) == 1


@pytest.mark.parametrize(
    ("players", "send", "number"),
    [
        (1, os.kill, signal.SIGINT),
        (1, os.killpg, signal.SIGKILL),
        (2, os.killpg, signal.SIGINT),
        (2, os.kill, signal.SIGKILL),
    ],
)
def test_no_player_outlives_a_stop(project, players, send, number):
    learn = project.start(toy(PPO, 10**8), "--num-envs", players).wait_for("Mean Reward")
    family = learn.family()
    send(learn.process.pid, number)
    log = learn.ends(0 if number == signal.SIGINT else -number)
    wait_until(lambda: not any(map(is_alive, family)), seconds=60)
    assert number == signal.SIGKILL or (project.checkpoint().step >= 1000 and "Traceback" not in log)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_ends_a_player_that_has_not_yet_connected(project, number):
    project.player.write_text("#!/bin/sh\ntouch started\nexec sleep 170\n")
    learn = project.start(toy(PPO))
    wait_until((project.folder / "started").exists)
    wait_until(lambda: len(learn.family()) == 2)  # with its watcher
    family = learn.family()
    os.killpg(learn.process.pid, number)
    wait_until(lambda: not any(map(is_alive, family)), seconds=60)
