"""A recording from before an edit serves cloning and GAIL after it."""

import os

import numpy as np
import pytest
import yaml
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.trajectory import ObsUtil
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.communicator_objects.agent_info_action_pair_pb2 import AgentInfoActionPairProto

from mlagents_transfer.errors import UserError
from mlagents_transfer.trainers.demo_files import Recording, write_recording
from tests.agents import PPO, build, saved, scene, train
from tests.methods.test_edits import EDITS, some_obs

ACTIONS = ActionTuple(np.linspace(-1, 1, 10).reshape(5, 2), np.array([[0], [1], [2], [1], [0]]))


def record(path, spec):
    obs = some_obs(spec)
    write_recording(path, spec, [AgentInfoActionPairProto()] * 5, dict(enumerate(obs)), ACTIONS)
    os.utime(path, (1, 1))
    gail = {"demo_path": str(path), "use_actions": True, "network_settings": {"hidden_units": 8}}
    return obs, {
        "behavioral_cloning": {"demo_path": str(path)},
        "reward_signals": {"extrinsic": {}, "gail": gail},
    }


def cloned(trainer, key):
    """Stock leaves out a recording's last step."""
    return np.array(trainer.optimizer.bc_module.demonstration_buffer[key])


@pytest.mark.parametrize("edit", [name for name in EDITS if name != "to grey"])
def test_the_source_would_see_a_mapped_recording_as_the_original(tmp_path, edit):
    before, after, text, as_before = EDITS[edit]
    old, new = scene(*before, branches=(3,)), scene(*after, branches=(3,))
    obs, top = record(tmp_path / "old.demo", old)
    saved(PPO, tmp_path / "old", old)
    trainer = build(PPO, new, transfer_path=tmp_path / "old", sensor_map=yaml.safe_load(text), top=top)
    mapped = [cloned(trainer, ObsUtil.get_name_at(index)) for index in range(len(after))]
    for found, original in zip(as_before(*mapped), obs, strict=True):
        np.testing.assert_allclose(found, original[:4], atol=1e-5)


def test_actions_are_mapped_gail_ignores_what_is_new_and_both_last_through_a_resume_and_another_edit(
    tmp_path,
):
    obs, top = record(tmp_path / "old.demo", scene(5, branches=(3,)))
    original = (tmp_path / "old.demo").read_bytes()
    saved(PPO, tmp_path / "old", scene(5, branches=(3,)))
    maps = {"sensor_map": {"VectorSensor": {"new_columns": [0]}}, "action_map": {"branches": ["new", 0]}}
    spec, keys = scene(6, branches=(2, 3)), {"top": top, "search_episodes": 0}
    saved(PPO, tmp_path / "new", spec, transfer_path=tmp_path / "old", **keys, **maps)
    resumed = build(PPO, spec, tmp_path / "new", resume=True, **keys, **maps)
    assert cloned(resumed, BufferKey.DISCRETE_ACTION).tolist() == [[0, 0], [0, 1], [0, 2], [0, 1]]
    edit = {"VectorSensor": {"new_columns": [6]}}
    third = build(PPO, scene(7, branches=(2, 3)), transfer_path=tmp_path / "new", sensor_map=edit, **keys)
    np.testing.assert_array_equal(cloned(third, ObsUtil.get_name_at(0))[:, 1:6], obs[0][:4])
    steps, gail = third.optimizer.bc_module.demonstration_buffer, third.optimizer.reward_signals["gail"]
    for column in range(7):
        rewards = gail.evaluate(steps)
        steps[ObsUtil.get_name_at(0)].set(
            np.array(steps[ObsUtil.get_name_at(0)]) + np.eye(7, dtype="f")[column]
        )
        assert (gail.evaluate(steps) == rewards).all() == (column in (0, 6))
    assert train(third).get_step == 64 and (tmp_path / "old.demo").read_bytes() == original


@pytest.mark.parametrize("is_older", [True, False])
def test_with_the_same_shapes_only_a_recording_older_than_the_source_is_mapped(tmp_path, is_older):
    saved(PPO, tmp_path / "old", spec := scene(2, branches=(3,)))
    obs, top = record(tmp_path / "a.demo", spec)
    os.utime(tmp_path / "a.demo", (1, 1 if is_older else 2**32))
    edit = {"VectorSensor": {"source_columns": [1, 0]}}
    trainer = build(PPO, spec, transfer_path=tmp_path / "old", sensor_map=edit, top=top)
    np.testing.assert_array_equal(
        cloned(trainer, ObsUtil.get_name_at(0)), obs[0][:4, :: -1 if is_older else 1]
    )


@pytest.mark.parametrize("is_old", [True, False])
def test_a_copy_with_a_new_date_is_known_by_its_values(tmp_path, is_old):
    sizes = np.float32([0.01, 0.1, 1, 10])

    def scaled(trajectory):
        for step in trajectory.steps:
            step.obs[0][:] *= sizes
        return trajectory

    spec = scene(4, branches=(3,))
    train(build(PPO, spec, tmp_path / "old"), 128, scaled).save_model()
    rows = np.random.default_rng(0).standard_normal((100, 4), np.float32) * sizes
    pairs = [AgentInfoActionPairProto(agent_info={"done": row % 10 == 9}) for row in range(100)]
    recorded = {0: rows if is_old else rows[:, ::-1]}
    write_recording(tmp_path / "a.demo", spec, pairs, recorded, spec.action_spec.empty_action(100))
    os.utime(tmp_path / "a.demo", (1, 2**32))
    top = {"behavioral_cloning": {"demo_path": str(tmp_path / "a.demo")}}
    edit = {"VectorSensor": {"source_columns": [3, 2, 1, 0]}}
    trainer = build(PPO, spec, transfer_path=tmp_path / "old", sensor_map=edit, top=top)
    np.testing.assert_array_equal(cloned(trainer, ObsUtil.get_name_at(0))[:9], rows[:9, ::-1])


def test_one_that_fits_neither_is_refused(tmp_path):
    saved(PPO, tmp_path / "old", scene(5, branches=(3,)))
    _, top = record(tmp_path / "a.demo", scene(3, branches=(3,)))
    with pytest.raises(UserError, match=r"recorded with sensors of size \[3\]"):
        build(PPO, scene(6, branches=(3,)), transfer_path=tmp_path / "old", top=top)


def test_unitys_own_recordings_are_read(unity_data):
    files = sorted(unity_data.rglob("*.demo"))
    assert files
    for recording in map(Recording.read, files):
        shapes = [recording.obs(index).shape[1:] for index in range(len(recording.spec.observation_specs))]
        assert shapes == [sensor.shape for sensor in recording.spec.observation_specs]
        assert np.hstack([recording.actions().continuous, recording.actions().discrete]).any()
