"""An adapted model acts in the edited scene as its source did in the old one."""

import numpy as np
import pytest
import yaml

from mlagents_transfer.methods.search.player import play
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.model.adapter import adapted
from mlagents_transfer.model.graphs import Distributions
from mlagents_transfer.model.unity_model import UnityModel, contract_problems
from mlagents_transfer.scene.spec import actions_of, sensors_of
from mlagents_transfer.sources.opening import open_source
from tests.agents import MEMORY, PPO, saved, scene, settings
from tests.methods.test_edits import ACTION_MAP, EDITS, RAYS, some_obs


def adapt(source, spec, path, **keys):
    transfer = Transfer.of(open_source(source), "Agent", spec, settings(PPO, **keys))
    path.write_bytes(adapted(transfer.mapped_source.export(), transfer.mapping))
    assert contract_problems(path, spec) == []
    return transfer


def means(path, spec, obs):
    return UnityModel(path).act(spec, obs, deterministic=True)[0].continuous


def inner_chances(path, spec, obs, allowed):
    """Of the source's own options, as the adapted model samples them."""
    policy = Distributions(path.read_bytes(), sensors_of(spec), actions_of(spec))
    values = policy._model.run(spec, obs, [~allowed], None)
    return np.exp(np.hstack([values[name] for name in policy._logits]))


@pytest.mark.parametrize("edit", EDITS)
def test_an_exact_edit_keeps_the_distributions(tmp_path, edit):
    before, after, text, as_before = EDITS[edit]
    old, new = (scene(*sensors, branches=(3, 2)) for sensors in (before, after))
    saved("ppo", tmp_path, old, learning_rate=0.002)
    adapt(tmp_path / "Agent.onnx", new, tmp_path / "new.onnx", sensor_map=yaml.safe_load(text))
    obs, allowed = some_obs(new), np.ones((5, 5), bool)
    expected = means(tmp_path / "Agent.onnx", old, as_before(*obs))
    assert np.ptp(expected[:, 0]) > 1e-4, "a constant policy would prove nothing"
    np.testing.assert_allclose(means(tmp_path / "new.onnx", new, obs), expected, atol=1e-5)
    np.testing.assert_allclose(
        inner_chances(tmp_path / "new.onnx", new, obs, allowed),
        inner_chances(tmp_path / "Agent.onnx", old, as_before(*obs), allowed),
        atol=1e-5,
    )


@pytest.mark.parametrize(
    "sensors",
    [
        [("Eye", 3, 24, 30), ("Buffer", 2, 3), RAYS, 4],
        [("Buffer", 4, 3), 5],
        [("Eye", 3, 20, 20), RAYS, 5, ("Added", 3)],
    ],
    ids=["resized, fewer rows, a value less", "no camera and no rays", "no buffer"],
)
def test_what_is_lost_is_made_up_as_for_a_teacher(tmp_path, sensors):
    old, new = scene(("Eye", 3, 20, 20), ("Buffer", 4, 3), RAYS, 5), scene(*sensors)
    saved(PPO, tmp_path, old, learning_rate=0.002)
    mapping = adapt(tmp_path / "Agent/checkpoint.pt", new, tmp_path / "new.onnx").mapping
    obs = some_obs(new)
    expected = means(tmp_path / "Agent.onnx", old, mapping.source_obs(obs))
    np.testing.assert_allclose(means(tmp_path / "new.onnx", new, obs), expected, atol=1e-5)


def test_actions_masks_and_memory_go_through_it_and_it_can_be_adapted_again(tmp_path):
    old, new = scene(5, branches=(3, 2)), scene(5, continuous=3, branches=(2, 2, 2))
    saved("ppo", tmp_path, old, network=MEMORY, learning_rate=0.01)
    transfer = adapt(tmp_path / "Agent.onnx", new, tmp_path / "new.onnx", action_map=ACTION_MAP)
    adapt(tmp_path / "new.onnx", new, tmp_path / "again.onnx")
    rng, actions = np.random.default_rng(0), transfer.mapping.actions
    obs, memory = [rng.normal(size=(200, 5)).astype("f")], rng.normal(size=(200, 8)).astype("f")
    allowed = np.array([[1, 1], [1, 0], [0, 1]], bool)[rng.integers(3, size=(200, 3))].reshape(200, 6)
    forbidden = [~actions.source_mask(allowed, 200)]
    expected, next_memory = UnityModel(tmp_path / "Agent.onnx").act(old, obs, forbidden, memory, True)
    for name in ("new.onnx", "again.onnx"):
        model = UnityModel(tmp_path / name)
        found, found_memory = model.act(new, obs, [~allowed], memory, deterministic=True)
        np.testing.assert_allclose(found_memory, next_memory, atol=1e-5)
        np.testing.assert_allclose(found.continuous, actions.scene_continuous(expected.continuous), atol=1e-5)
        assert (found.discrete == actions.scene_discrete(expected.discrete, allowed)).all()
        sampled = model.act(new, obs, [~allowed], memory)[0].discrete
        assert np.take_along_axis(allowed, sampled + np.array([0, 2, 4]), 1).all()
        assert (sampled != found.discrete).any()


@pytest.mark.parametrize(
    "name", ["volleyball/Volleyball.onnx", "dangling-outputs/hybrid0vis53vec_3c_2daction_v1_0.onnx"]
)
def test_models_of_users_and_of_format_2_are_adapted(user_runs, tmp_path, name):
    source = open_source(user_runs / name)
    size, actions = source.sensors[0].columns, source.actions
    new = scene(size + 2, continuous=actions.continuous, branches=(*actions.branches, 4))
    keys = {"sensor_map": {"VectorSensor": {"new_columns": ["1-2"]}}}
    mapping = adapt(user_runs / name, new, tmp_path / "new.onnx", **keys).mapping
    obs = [np.tile(np.random.default_rng(0).normal(size=size + 2).astype("f"), (4000, 1))]
    found = UnityModel(tmp_path / "new.onnx").act(new, obs)[0].discrete
    teacher = Teacher(source.export(), 1, actions)
    expected = play(teacher, [(mapping, np.arange(4000))], obs, None, [""] * 4000).discrete
    np.testing.assert_allclose(np.eye(4)[found].mean(0), np.eye(4)[expected].mean(0), atol=0.04)
