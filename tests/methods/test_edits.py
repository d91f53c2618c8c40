"""With a stated map, a graft and a teacher both start with the source's actions."""

import numpy as np
import pytest
import torch
import yaml

from mlagents_transfer.algorithms.experience import ExtraKey
from mlagents_transfer.config.layout import Part
from mlagents_transfer.model.adapter import adapted
from mlagents_transfer.model.unity_model import UnityModel
from tests.agents import MEMORY, PAPER, PPO, SAC, build, moved, same, saved, scene, train

RAYS, GRID, BUFFER = ("Rays", 9), ("Grid", 2, 20, 20), ("Buffer", 4, 3)
# The source's sensors, the target's, the map, and the source's observations given the target's.
EDITS = {
    "tag and value": (
        [RAYS, 5],
        [("Rays", 12), 6],
        "{Rays: {old_tags: [A], new_tags: [B, A]}, VectorSensor: {source_columns: [4, 0, new, 1, 2, 3]}}",
        lambda rays, own: [np.delete(rays, [0, 4, 8], 1), own[:, [1, 3, 4, 5, 0]]],
    ),
    "renamed, stacked, more rays": (
        [RAYS, 5],
        [5, ("StackingSensor_size2_Whiskers", 30)],
        "{Whiskers: {source: obs_0, old_rays_per_direction: 1, new_rays_per_direction: 2}}",
        lambda own, rays: [rays[:, [15, 16, 17, 24, 25, 26, 27, 28, 29]], own],
    ),
    "other units": (
        [5],
        [("StackingSensor_size2_VectorSensor_size5", 10)],
        "{VectorSensor: {scales: {1-2: 4, 4: -0.5}, offsets: {2: -1}}}",
        lambda own: [own[:, 5:] * np.float32([1, 4, 4, 1, -0.5]) - np.float32([0, 0, 1, 0, 0])],
    ),
    "grid tags": (
        [GRID, 5],
        [("Grid", 3, 20, 20), 5],
        "{Grid: {old_tags: [A, B], new_tags: [B, C, A]}}",
        lambda grid, own: [grid[:, [2, 0]], own],
    ),
    "a tag split in two": (
        [RAYS, GRID],
        [("Rays", 15), ("Grid", 3, 20, 20)],
        "{Rays: {old_tags: [A], new_tags: [B, C, A], tag_sources: {B: A}},"
        " Grid: {old_tags: [A, B], new_tags: [C, A, D], tag_sources: {C: B, D: B}}}",
        lambda rays, grid: [
            (rays.reshape(-1, 3, 5) @ np.eye(4, 3, dtype="f")[[0, 3, 0, 1, 2]]).reshape(-1, 9),
            np.stack([grid[:, 1], grid[:, 0] + grid[:, 2]], 1),
        ],
    ),
    "buffer rows and columns": (
        [BUFFER, 5],
        [("Buffer", 6, 4), 5],
        "{Buffer: {new_columns: [1]}}",
        lambda rows, own: [rows[:, :4, [0, 2, 3]], own],
    ),
    "to colour": ([("Eye", 1, 20, 20)], [("Eye", 3, 20, 20)], "{}", lambda eye: [eye.mean(1, keepdims=True)]),
    "to grey": ([("Eye", 3, 20, 20)], [("Eye", 1, 20, 20)], "{}", lambda eye: [eye.repeat(3, 1)]),
}


def some_obs(spec):
    obs = [
        np.random.default_rng(0).random((5, *item.shape), dtype=np.float32) for item in spec.observation_specs
    ]
    for values in obs:
        if values.ndim == 3:
            values[:, 4:] = 0  # rows that the old buffer had no room for
    return obs


def policy_of(trainer, obs):
    actor = trainer.policy.actor
    hidden, _ = actor.network_body([torch.tensor(values) for values in obs])
    return actor.action_model.distribution(
        hidden, torch.ones(len(obs[0]), sum(actor.action_spec.discrete_branches))
    )


def related(sensor):
    def change(trajectory):
        for obs in [*(step.obs for step in trajectory.steps), trajectory.next_obs]:
            obs[sensor][4] = obs[sensor][0] + 3
        return trajectory

    return change


def teacher_action(student, obs):
    method = student.method
    return method._teacher.label(method._mapping.source_obs(obs), None, "agent", True).continuous


@pytest.mark.parametrize("source_type", [PPO, "ppo"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_loses_nothing_is_exact(tmp_path, edit, source_type):
    old, new, text, as_before = EDITS[edit]
    old, new = scene(*old), scene(*new)
    saved(source_type, tmp_path, old, learning_rate=0.002)
    obs, keys = some_obs(new), {"sensor_map": yaml.safe_load(text)}
    expected = UnityModel(tmp_path / "Agent.onnx").act(old, as_before(*obs), deterministic=True)[0].continuous
    assert np.ptp(expected[:, 0]) > 1e-4, "a constant policy would prove nothing"
    grafted = build(PPO, new, transfer_path=tmp_path, **keys)
    np.testing.assert_allclose(policy_of(grafted, obs).mean.detach() / 3, expected, atol=1e-5)
    student = build(SAC, new, transfer_path=tmp_path / "Agent.onnx", **keys)
    np.testing.assert_allclose(teacher_action(student, obs), expected, atol=1e-5)


@pytest.mark.parametrize("normalize", [True, False])
def test_other_units_reach_the_estimate_of_a_removed_value(tmp_path, normalize):
    network = {"normalize": normalize}
    source = train(build(PPO, scene(5), tmp_path, network=network), 64, related(0))
    source.save_model()
    edit = {"VectorSensor": {"removed_columns": [4], "scales": {0: -4}, "offsets": {0: 1}}}
    grafted = build(PPO, scene(4), transfer_path=tmp_path, network=network, sensor_map=edit)
    (obs,) = some_obs(scene(4))
    first = 1 - 4 * obs[:, :1]
    expected = policy_of(source, [np.hstack([first, obs[:, 1:], first + 3])]).mean.detach()
    np.testing.assert_allclose(policy_of(grafted, [obs]).mean.detach(), expected, atol=1e-3)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("sensors", [[RAYS, 4], [5]], ids=["a value", "a sensor"])
def test_a_graft_and_a_teacher_estimate_what_is_lost_alike(tmp_path, monkeypatch, sensors, normalize):
    monkeypatch.setattr("mlagents_transfer.sources.ours.MIN_STEPS", 50)
    network = {"normalize": normalize}
    source = train(build(PPO, scene(RAYS, 5), tmp_path, network=network), 64, related(1))
    source.save_model()
    obs = some_obs(scene(*sensors))
    grafted = policy_of(
        build(PPO, scene(*sensors), transfer_path=tmp_path, network=network), obs
    ).mean.detach()
    student = build(SAC, scene(*sensors), transfer_path=tmp_path)
    np.testing.assert_allclose(teacher_action(student, obs), grafted / 3, atol=1e-5)
    if len(sensors) == 2:
        whole = [obs[0], np.hstack([obs[1], obs[1][:, :1] + 3])]
        np.testing.assert_allclose(grafted, policy_of(source, whole).mean.detach(), atol=1e-3)


ACTION_MAP = {"continuous": ["new", "new", 1], "branches": ["new", 1, 0], "options": {2: [2, 0]}}


@pytest.mark.parametrize("layout", [{}, PAPER, PAPER | {"value_layers": 0}], ids=str)
def test_actions_may_come_and_go_in_any_place(trainer_type, tmp_path, layout):
    before, after = scene(5, branches=(3, 2)), scene(5, continuous=3, branches=(2, 2, 2))
    source = saved(trainer_type, tmp_path, before, learning_rate=0.01, **layout)
    target = build(
        trainer_type, after, transfer_path=tmp_path, action_map=ACTION_MAP, warmup_steps=0, **layout
    )
    obs = some_obs(after)
    old, new = policy_of(source, obs), policy_of(target, obs)
    torch.testing.assert_close(new.mean[:, 2], old.mean[:, 1])
    torch.testing.assert_close(new.branches[1], old.branches[1])
    torch.testing.assert_close(new.branches[2], old.branches[0][:, [2, 0]].log_softmax(1))
    assert not new.mean[:, :2].any() and new.branches[0][:, 0].exp().min() > 0.9

    def q_values(trainer, action):
        networks = trainer.optimizer.networks
        inputs = networks.normalizers([torch.tensor(obs[0])])
        return networks.critics["q1"](
            inputs, networks.encoder(inputs).mean, None, torch.tensor([action] * 5)
        )[0]

    if trainer_type == SAC:
        torch.testing.assert_close(
            q_values(target, [0.3, 0.7, 0.5])[..., 2:], q_values(source, [0, 0.5])[..., [3, 4, 2, 0]]
        )
    assert Part.POLICY in moved(target)


def test_a_teacher_labels_the_scenes_actions_and_resumes_with_its_mapping(tmp_path):
    saved("ppo", tmp_path / "old", scene(5, branches=(3, 2)), network=MEMORY)
    after = scene(4, continuous=3, branches=(2, 2, 2))
    student = saved(
        PPO, tmp_path / "new", after, transfer_path=tmp_path / "old/Agent.onnx", action_map=ACTION_MAP
    )
    labels = student.method._distillation.replay
    assert (
        not labels[ExtraKey.TEACHER_CONTINUOUS][:, :2].any()
        and labels[ExtraKey.TEACHER_CONTINUOUS][:, 2].all()
    )
    assert (
        labels[ExtraKey.TEACHER_DISCRETE].max() == 1 and labels[ExtraKey.TEACHER_DISCRETE][:, 0].mean() < 0.1
    )
    resumed = build(PPO, after, tmp_path / "new", resume=True)
    assert same(resumed.method.state_dict(), student.method.state_dict())


@pytest.mark.parametrize("sensors", [[("Eye", 3, 24, 24), 5], [5]], ids=["resized", "removed"])
def test_what_a_graft_cannot_do_to_a_camera_a_teacher_can(tmp_path, sensors):
    saved("ppo", tmp_path, scene(("Eye", 3, 20, 20), 5))
    student = train(build(PPO, scene(*sensors), transfer_path=tmp_path))
    assert student.model_saver.history.method == "teach" and student.optimizer.monitor.gradient_steps > 8


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("source_type", [PPO, "ppo"])
@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 2), (2, 0)])
def test_a_sensor_of_size_0_may_stay_or_get_or_lose_its_values(
    tmp_path, before, after, source_type, normalize
):
    old, new, network = scene(("Empty", before), 5), scene(("Empty", after), 5), {"normalize": normalize}
    saved(source_type, tmp_path, old, network=network, learning_rate=0.002)
    obs, grafted = some_obs(new), build(PPO, new, transfer_path=tmp_path, network=network)
    mapping = grafted.supervision.players.mappings.transfer(0).mapping
    expected = UnityModel(tmp_path / "Agent.onnx").act(old, mapping.source_obs(obs), deterministic=True)[0]
    np.testing.assert_allclose(policy_of(grafted, obs).mean.detach() / 3, expected.continuous, atol=1e-5)
    model = UnityModel("adapted", data=adapted((tmp_path / "Agent.onnx").read_bytes(), mapping))
    np.testing.assert_allclose(
        model.act(new, obs, deterministic=True)[0].continuous, expected.continuous, atol=1e-5
    )
    assert mapping.links[1].is_plain
    for trainer in (grafted, build(SAC, new, transfer_path=tmp_path / "Agent.onnx")):
        train(trainer).save_model()
