"""Everything that stock supports trains and exports, through the real command."""

import json
import os
import signal

import numpy as np
import pytest
import torch

from mlagents_transfer.host import launch
from mlagents_transfer.model.unity_model import UnityModel, contract_problems
from mlagents_transfer.scene.spec import behavior_spec
from mlagents_transfer.sources.events import read_points
from tests.agents import POCA, PPO, SAC
from tests.running import toy

PAPER = {"feature_size": 8, "predict_return": True}
MEMORY = {"memory": {"memory_size": 16, "sequence_length": 2}}
EVERYTHING = PAPER | {
    "use_var_encoder": True,
    "use_var_predict": True,
    "use_bisim": True,
    "use_inverse_model": True,
    "in_batch_alter": True,
}
WITH_POCA = pytest.mark.parametrize("trainer_type", [PPO, SAC, POCA])


def check(project, behavior="Toy", *statistics):
    manifest = project.checkpoint(behavior=behavior).manifest
    spec = behavior_spec(manifest.sensors, manifest.actions)
    assert contract_problems(project.results / "run" / f"{behavior}.onnx", spec) == []
    scalars = {
        name: value
        for point in read_points(project.results / "run" / behavior)
        for name, value in point.scalars.items()
    }
    assert np.isfinite(
        [scalars[name] for name in ("Losses/Policy Loss", "Losses/Forward Loss", *statistics)]
    ).all()
    return scalars


@WITH_POCA
def test_every_kind_of_sensor_and_camera_encoder(project, trainer_type):
    # The trainers build encoders with the same code, so they share out the kinds.
    cameras = {PPO: ["nature_cnn", "resnet"], SAC: ["match3", "fully_connected"], POCA: ["simple"]}[
        trainer_type
    ]
    sensors = ["vector", "rays", "goal", "entities", "grid", "small camera"]
    behaviors = {
        name: toy(
            trainer_type,
            64,
            {"vis_encode_type": name},
            batch_size=8,
            **PAPER,
            **({"buffer_size": 16, "num_epoch": 1} if trainer_type != SAC else {}),
        )
        for name in cameras
    }
    behaviors["Mixed"] = toy(trainer_type, 128, {"normalize": True})
    behaviors["Paper"] = toy(trainer_type, 128, MEMORY, **EVERYTHING)
    scene = [{"name": name, "sensors": ["camera"]} for name in cameras]
    scene += [{"name": name, "sensors": sensors, "branches": [3, 2]} for name in ("Mixed", "Paper")]
    project.learn({"behaviors": behaviors}, scene=[item | {"agents": 4} for item in scene])
    for name in behaviors:
        check(project, name)


@pytest.mark.parametrize(
    ("scene", "network", "keys"),
    [
        pytest.param({}, {}, {}, marks=pytest.mark.long),
        ({"continuous": 0, "branches": [3, 2]}, {}, PAPER),
        ({"branches": [3]}, {}, {}),
        pytest.param({"sensors": ["small camera"]}, {}, PAPER, marks=pytest.mark.long),
        ({"memory": True, "continuous": 0, "branches": [2]}, MEMORY, {}),
    ],
    ids=["continuous", "discrete with masks", "hybrid", "camera", "memory"],
)
@WITH_POCA
def test_it_learns(project, trainer_type, scene, network, keys):
    own = {"init_entcoef": 0.02, "steps_per_update": 8, "tau": 0.05} if trainer_type == SAC else {}
    rounds = 1 if network else 8
    top = {"reward_signals": {"extrinsic": {"gamma": 0.9 if network else 0}}}
    config = toy(trainer_type, 2048, {"normalize": True, **network}, top, learning_rate=0.005, **own, **keys)
    project.learn(config, scene=scene | {"rounds": rounds})
    # 0.93 to 1 a round over 4 seeds of each case. At most 0.1 with no learning rate, or with no memory.
    hybrid = scene.get("continuous", 1) and "branches" in scene  # either kind of action alone earns 0.5
    assert project.curve()[-2:].max() / rounds > (0.75 if hybrid else 0.4)
    check(project)


def test_curiosity_rnd_gail_and_cloning(project, trainer_type, unity_data):
    """Each learns, before a resume and after it. tests/algorithms/test_signals.py shows their effects."""
    demo = str(unity_data / "Expert3DBall.demo")
    signals = {"extrinsic": {}, "curiosity": {}, "rnd": {}, "gail": {"demo_path": demo, "use_actions": True}}
    cloning = {"demo_path": demo, "samples_per_update": 16, "num_epoch": 1}
    top = {"reward_signals": signals, "behavioral_cloning": cloning, "time_horizon": 16}
    keys = PAPER | ({"num_epoch": 1} if trainer_type == PPO else {"batch_size": 8})
    updates = []
    # The second leg is the shorter, yet long enough for SAC to refill its replay.
    for steps, flags in ((700, []), (1000, ["--resume"])):
        config = {"default_settings": toy(trainer_type, steps, top=top, **keys)}
        project.learn(config, *flags, env=launch.PLAYER, scene="3DBall")
        states = project.checkpoint(behavior="3DBall").states
        adams = [states[f"Optimizer:{name}"]["state"] for name in ("curiosity", "rnd", "gail", "cloning")]
        updates.append([max((int(weight["step"]) for weight in adam.values()), default=0) for adam in adams])
    assert all(0 < before < after for before, after in zip(*updates, strict=True)), updates
    losses = [f"Losses/{name} Loss" for name in ("Curiosity Forward", "RND", "GAIL", "Pretraining")]
    rewards = [f"Policy/{name} Reward" for name in ("Curiosity", "Rnd", "Gail")]
    scalars = check(project, "3DBall", *losses, *rewards)
    assert all(scalars[name] > 0 for name in losses + rewards)


def test_self_play(project, trainer_type):
    self_play = {"save_steps": 64, "swap_steps": 32, "team_change": 96}
    project.learn(
        toy(trainer_type, 256, top={"self_play": self_play}, **PAPER), scene=[{"team": 0}, {"team": 1}]
    )
    check(project, "Toy", "Self-play/ELO")


def test_teams_without_self_play_share_the_trained_policy(project):
    assert "share one policy" in project.learn(toy(PPO, 256), scene=[{"team": 0}, {"team": 1}])
    check(project)


def test_curriculum_threads_several_players_and_stock_behaviours(project):
    criteria = {"measure": "progress", "behavior": "A", "threshold": 0.4}
    lessons = [
        {"name": "first", "value": 0, "completion_criteria": criteria},
        {"name": "second", "value": 10},
    ]
    behaviors = {
        name: toy(kind, 960, top={"threaded": True})
        for name, kind in {"A": PPO, "B": SAC, "Stock": "ppo"}.items()
    }
    config = {"behaviors": behaviors, "environment_parameters": {"bonus": {"curriculum": lessons}}}
    project.learn(
        config, "--num-envs", 2, "--torch-device", "cpu", scene=[{"name": name} for name in behaviors]
    )
    for name in "AB":
        check(project, name)
    assert project.curve(behavior="A")[0] < 2 < project.curve(behavior="A")[-1]
    assert "Policy" in torch.load(project.results / "run/Stock/checkpoint.pt")
    assert (
        json.loads((project.results / "run/run_logs/training_status.json").read_text())["bonus"]["lesson_num"]
        == 1
    )


def models(project):
    return {path: data for path, data in project.files().items() if path.suffix in (".pt", ".onnx")}


def play(project, config, *flags, scene=None):
    """Resume with --inference, for at least 512 steps."""
    config = config | {"summary_freq": 256}
    playing = project.start(config, "--resume", "--inference", *flags, scene=scene).wait_for(
        "Not Training", 3
    )
    os.kill(playing.process.pid, signal.SIGINT)
    playing.ends()


def test_deterministic_inference_plays_without_changing_the_run(project, trainer_type):
    network, record = {"normalize": True}, project.folder / "actions.txt"
    project.learn(toy(trainer_type, 256, network))
    before = models(project)
    # With steps left to train, only --inference keeps the policy and its normaliser as they are.
    config = toy(trainer_type, 100_000, network, {"transfer": {"config": "missing.yaml"}})
    play(project, config, "--deterministic", scene={"record": str(record)})
    assert models(project) == before
    played, manifest = np.loadtxt(record, dtype=np.float32), project.checkpoint().manifest
    obs = np.tile(0.25 + 0.5 * played[:, :1], 2)
    spec = behavior_spec(manifest.sensors, manifest.actions)
    expected = UnityModel(project.results / "run/Toy.onnx").act(spec, [obs], deterministic=True)[0]
    assert len(played) >= 512
    np.testing.assert_allclose(played[:, 1:], expected.continuous, atol=1e-5)


def test_long_inference_saves_no_checkpoint(project):
    project.learn(toy(PPO))
    before = models(project)
    play(project, toy(PPO, top={"checkpoint_interval": 256}))
    assert models(project).keys() == before.keys()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("threaded", [False, True])
def test_cuda_trains_and_its_source_loads_on_a_cpu(project, trainer_type, threaded):
    scene = {"sensors": ["vector", "small camera"], "branches": [3]}
    config = toy(trainer_type, 512, MEMORY | {"normalize": True}, {"threaded": threaded}, **EVERYTHING)
    project.learn(config, "--torch-device", "cuda", scene=scene)
    check(project)
    for device in ("cpu", "cuda"):
        assert "method: copy" in project.learn(
            config, "--torch-device", device, "--initialize-from", "run", scene=scene, run=device
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(
    ("kind", "top", "keys"),
    [
        (PPO, {}, {"transfer_method": "teach"}),
        (POCA, {}, {}),
        (POCA, {"self_play": {"team_change": 256}}, {}),
    ],
    ids=["teach", "poca", "self-play"],
)
def test_cuda_transfers_and_resumes(project, kind, top, keys):
    scene, cuda = {"game": True, "rounds": 3}, ("--torch-device", "cuda")
    project.learn(toy(kind, 512, top=top), *cuda, scene=scene, run="old")
    project.learn(toy(kind, 512, top=top, **keys), *cuda, "--initialize-from", "old", scene=scene)
    project.learn(toy(kind, 1024, top=top, **keys), *cuda, "--resume", scene=scene)
    checkpoint = project.checkpoint()
    assert checkpoint.step >= 1024 and checkpoint.history.method == keys.get("transfer_method", "graft")
