"""Stock runs as people have them: a checkpoint's weights are the truth."""

import os
import shutil

import numpy as np
import onnx
import pytest
import torch

from mlagents_transfer.config.layout import Part
from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.spec import Actions
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.sources.paths import find_checkpoint
from tests.agents import MEMORY, PPO, SAC, build, moved, same, saved, scene, train, weights

RAYS, CAMERA, ENTITIES, GOAL = ("Rays", 7), ("Camera", 3, 36, 36), ("Entities", 4, 3), ("Goal", 2)
PLAIN = {"normalize": False}


def some_obs(spec):
    rng = np.random.default_rng(0)
    return [rng.random((1, *sensor.shape), dtype=np.float32) for sensor in spec.observation_specs]


def action_of(trainer, obs):
    """The mean of a PPO policy, stock's or ours, as the scene would get it."""
    actor = trainer.policy.actor
    memory = torch.zeros(1, 1, actor.memory_size)
    hidden = actor.network_body([torch.tensor(values) for values in obs], memories=memory)[0]
    return actor.action_model._continuous_distribution.mu(hidden).detach().numpy() / 3


def advice_of(trainer, obs):
    return trainer.method._teacher.label(obs, None, "agent", True).continuous


def remove(folder, pattern):
    for file in folder.rglob(pattern):
        file.unlink()


@pytest.mark.parametrize("fault", ["touched", "overwritten", "gone"])
def test_a_teacher_acts_as_the_checkpoint_whatever_its_exports_hold(tmp_path, fault):
    source, obs = saved("ppo", tmp_path, learning_rate=0.01), some_obs(scene())
    early = action_of(source, obs)
    train(source).save_model()
    first, last = tmp_path / "Agent/Agent-64.onnx", tmp_path / "Agent/Agent-128.onnx"
    os.utime(last, (0, 0))
    if fault == "overwritten":
        shutil.copy(first, last)
        shutil.copy(first, tmp_path / "Agent.onnx")
    if fault == "gone":
        remove(tmp_path, "*.onnx")
    assert np.abs(early - action_of(source, obs)).max() > 1e-3
    student = build(SAC, transfer_path=tmp_path)
    np.testing.assert_allclose(advice_of(student, obs), action_of(source, obs), atol=1e-5)


def test_an_export_from_before_a_change_of_sensors_is_passed_over(tmp_path):
    saved("ppo", tmp_path / "old", scene(("A", 2), ("B", 3)), network=PLAIN)
    saved("ppo", tmp_path / "new", scene(("A", 3), ("B", 2)), network=PLAIN)
    shutil.copy(tmp_path / "old/Agent.onnx", tmp_path / "new/Agent/checkpoint.onnx")
    assert [sensor.shape for sensor in open_source(tmp_path / "new/Agent/checkpoint.pt").sensors] == [
        (3,),
        (2,),
    ]


@pytest.mark.parametrize(
    ("sensors", "network"),
    [
        ([RAYS, 5], PLAIN),
        ([CAMERA, ENTITIES, 5], {}),
        ([GOAL, 5], {"num_layers": 1}),
        ([RAYS, 5], MEMORY),
    ],
    ids=["joined vectors", "camera and entities", "goal", "memory"],
)
def test_without_an_export_the_scenes_own_sensors_serve(tmp_path, sensors, network):
    spec = scene(*sensors)
    source, obs = saved("ppo", tmp_path, spec, network=network), some_obs(spec)
    remove(tmp_path, "*.onnx")
    grafted = build(PPO, spec, transfer_path=tmp_path, network=network)
    np.testing.assert_allclose(action_of(grafted, obs), action_of(source, obs), atol=1e-5)
    taught = build(SAC, spec, transfer_path=tmp_path)
    np.testing.assert_allclose(advice_of(taught, obs), action_of(source, obs), atol=1e-5)


def test_without_an_export_a_changed_scene_needs_weights_that_tell_the_sensors(tmp_path):
    saved("ppo", tmp_path / "told", scene(RAYS, 5))
    saved("ppo", tmp_path / "untold", scene(CAMERA, 5))
    remove(tmp_path, "*.onnx")
    assert build(PPO, scene(RAYS, 6), transfer_path=tmp_path / "told").model_saver.history.method == "graft"
    with pytest.raises(UserError, match=r"no \.onnx file beside it tells.*To make one"):
        build(PPO, scene(CAMERA, 6), transfer_path=tmp_path / "untold")


def test_a_run_serves_with_whichever_files_are_left(tmp_path):
    train(saved("ppo", tmp_path)).save_model()
    for gone, found in [
        ("checkpoint.pt", "Agent/Agent-128.pt"),
        ("*.pt", "Agent.onnx"),
        ("Agent.onnx", "Agent/Agent-128.onnx"),
    ]:
        remove(tmp_path, gone)
        assert (
            find_checkpoint(tmp_path, "Agent")
            == find_checkpoint(tmp_path / "Agent", "Other")
            == tmp_path / found
        )
    assert build(PPO, transfer_path=tmp_path).model_saver.history.method == "teach"


def test_stale_constants_are_not_believed(tmp_path):
    spec = scene(branches=(3, 4))
    source = build("ppo", spec, tmp_path)
    actor = source.policy.actor
    actor.memory_size_vector.data.fill_(128)
    actor.continuous_act_size_vector.data.fill_(1)
    actor.discrete_act_size_vector.data.fill_(2)
    source.save_model()
    for name, method in {"Agent/checkpoint.pt": "graft", "Agent.onnx": "teach"}.items():
        assert open_source(tmp_path / name).actions == Actions(2, (3, 4))
        assert train(build(PPO, spec, transfer_path=tmp_path / name)).model_saver.history.method == method


def test_an_output_that_no_node_makes_is_skipped(tmp_path):
    saved("ppo", tmp_path)
    model = onnx.load(tmp_path / "Agent.onnx")
    model.graph.output.append(onnx.helper.make_tensor_value_info("action_output_shape", 1, [1]))
    onnx.save(model, tmp_path / "Agent.onnx")
    assert train(build(PPO, transfer_path=tmp_path / "Agent.onnx")).model_saver.history.method == "teach"


@pytest.mark.parametrize("source_type", ["ppo", PPO])
@pytest.mark.parametrize(
    "keys", [{}, {"transfer_method": "graft"}, {"load_encoder": True, "load_model": False}], ids=str
)
def test_a_frozen_body_is_the_sources_bit_for_bit(tmp_path, source_type, keys):
    def one_constant_column(trajectory):
        for step in trajectory.steps:
            step.obs[0][1] = 7
        return trajectory

    train(build(source_type, run=tmp_path), 64, one_constant_column).save_model()
    stored = open_source(tmp_path / "Agent/checkpoint.pt").checkpoint.states["Part:encoder"]
    target = build(PPO, transfer_path=tmp_path, train_encoder=False, warmup_steps=0, **keys)
    changed = moved(target)
    assert Part.POLICY in changed and Part.NORMALIZER not in changed
    assert same(dict(weights(target)[Part.ENCODER]), dict(stored))


def test_sound_files_of_other_kinds_are_named(tmp_path):
    (tmp_path / "Agent.nn").write_text("any bytes")
    (tmp_path / "pointer.pt").write_text("version https://git-lfs.github.com/spec/v1")
    torch.save(
        {"Policy": {"network_body.linear_encoder.seq_layers.0.bias": torch.zeros(3)}}, tmp_path / "old.pt"
    )
    torch.save({"weight": torch.zeros(3)}, tmp_path / "other.pt")
    kinds = {
        "": "Barracuda",
        "pointer.pt": "git lfs pull",
        "old.pt": "0.25",
        "other.pt": "not a checkpoint of",
    }
    for name, kind in kinds.items():
        with pytest.raises(UserError, match=kind) as refusal:
            open_source(find_checkpoint(tmp_path / name, "Agent"))
        assert "damaged" not in str(refusal.value) and "Error" not in str(refusal.value)


@pytest.mark.parametrize(
    ("path", "spec", "method"),
    [
        ("wrong-export", scene(2), "graft"),
        ("stale-memory", scene(21), "graft"),
        ("stale-memory/Seeker/Seeker-393749.onnx", scene(21), "teach"),
        ("dangling-outputs", scene(53, continuous=3, branches=(2,)), "teach"),
        ("volleyball", scene(11, continuous=0, branches=(3, 3, 3, 2)), "teach"),
    ],
)
def test_published_runs_serve(user_runs, path, spec, method):
    network = PLAIN | {"hidden_units": 128}
    assert (
        train(build(PPO, spec, transfer_path=user_runs / path, network=network)).model_saver.history.method
        == method
    )
