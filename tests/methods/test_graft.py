import hashlib

import numpy as np
import pytest
import torch

from benchmarks.synthetic import hand_over
from mlagents_transfer.config.layout import Part
from mlagents_transfer.model.unity_model import UnityModel, contract_problems
from tests.agents import MEMORY, PAPER, PPO, SAC, build, episode, moved, same, saved, scene, train, weights

CAMERA, RAYS, ENTITIES, GOAL = ("Camera", 3, 36, 36), ("Rays", 7), ("Entities", 4, 3), ("Goal", 2)
ALL = slice(None)


def stacked(count, size):
    return (f"StackingSensor_size{count}_VectorSensor_size{size}", count * size)


# Name: the source's sensors, the target's, where each old one is now as (sensor, columns), and network
# settings.
CHANGES = {
    "same": ([5], [5], [(0, ALL)], {}),
    "appended": ([5], [8], [(0, slice(5))], {}),
    "sensor added": ([5], [RAYS, 5], [(1, ALL)], {}),
    "camera added": ([5], [CAMERA, 5], [(1, ALL)], {"vis_encode_type": "nature_cnn"}),
    "reordered": ([RAYS, CAMERA, 5], [5, RAYS, CAMERA], [(1, ALL), (2, ALL), (0, ALL)], {}),
    "deeper": ([stacked(2, 3)], [stacked(5, 3)], [(0, slice(9, 15))], {}),
    "stacked and appended": ([stacked(2, 3)], [stacked(2, 4)], [(0, [0, 1, 2, 4, 5, 6])], {}),
    "camera deeper": (
        [CAMERA],
        [("StackingSensor_size2_Camera", 6, 36, 36)],
        [(0, slice(3, 6))],
        {"vis_encode_type": "resnet"},
    ),
    "flat camera deeper": (
        [CAMERA],
        [("StackingSensor_size2_Camera", 6, 36, 36)],
        [(0, slice(3, 6))],
        {"vis_encode_type": "fully_connected"},
    ),
    "memory": ([5], [RAYS, 6], [(1, slice(5))], MEMORY),
    "entities added": ([5], [ENTITIES, 5], [(1, ALL)], {}),
    "beside entities": ([ENTITIES, 5], [ENTITIES, RAYS, 6], [(0, ALL), (2, slice(5))], {}),
    "beside a goal": ([GOAL, 5], [("Goal2", 3), GOAL, 6], [(1, ALL), (2, slice(5))], {}),
    "one conditioned layer": ([GOAL, 5], [GOAL, 6], [(0, ALL), (1, slice(5))], {"num_layers": 1}),
}


def play(run, spec, frames):
    """Deterministic actions of the exported model over a few steps."""
    model, memory, actions = UnityModel(f"{run}/Agent.onnx"), None, []
    for obs in frames:
        action, memory = model.act(spec, obs, None, memory, deterministic=True)
        actions.append(action)
    return np.array([a.continuous for a in actions]), np.array([a.discrete for a in actions])


def noise(spec):
    rng = np.random.default_rng(0)
    return [
        [rng.random((6, *sensor.shape), dtype=np.float32) for sensor in spec.observation_specs]
        for _ in range(3)
    ]


@pytest.mark.parametrize("source_type", [PPO, "ppo", "sac"])
@pytest.mark.parametrize("change", CHANGES)
def test_at_step_0_the_graft_acts_as_its_source(tmp_path, change, source_type):
    old, new, places, network = CHANGES[change]
    old, new = scene(*old, branches=(3,)), scene(*new, branches=(3,))
    saved(source_type, tmp_path / "old", old, network=network, learning_rate=0.002)
    target = build(
        source_type[:3] + "_transfer", new, tmp_path / "new", network=network, transfer_path=tmp_path / "old"
    )
    target.save_model()
    assert (
        target.model_saver.history.method == "graft"
        and target.model_saver.history.origins[Part.VALUE] == "grafted"
    )
    frames = noise(new)
    expected = play(tmp_path / "old", old, [[obs[i][:, columns] for i, columns in places] for obs in frames])
    found = play(tmp_path / "new", new, frames)
    # Stock's SAC exports its deterministic action without the tanh.
    np.testing.assert_allclose(
        found[0], np.tanh(expected[0]) if source_type == "sac" else expected[0], atol=1e-5
    )
    np.testing.assert_array_equal(found[1], expected[1])
    assert np.ptp(expected[0][..., 0]) > 1e-4, "a constant policy would prove nothing"
    assert contract_problems(tmp_path / "new/Agent.onnx", new) == []


@pytest.mark.parametrize(
    "layout", [{}, PAPER, PAPER | {"value_layers": 0, "separate_policy_net": True}], ids=str
)
@pytest.mark.parametrize(
    ("old", "new"), [((2, (2, 3)), (3, (4, 3, 2))), ((2, ()), (2, (3,))), ((0, (3,)), (1, (3,)))]
)
def test_added_actions_leave_the_old_ones_and_the_critics_as_they_were(
    trainer_type, tmp_path, layout, old, new
):
    before, after = scene(5, continuous=old[0], branches=old[1]), scene(6, continuous=new[0], branches=new[1])
    source = saved(trainer_type, tmp_path / "old", before, learning_rate=0.01, **layout)
    target = build(
        trainer_type, after, tmp_path / "new", transfer_path=tmp_path / "old", warmup_steps=0, **layout
    )
    target.save_model()
    frames = noise(after)
    expected = play(tmp_path / "old", before, [[obs[0][:, :5]] for obs in frames])
    for found, wanted in zip(play(tmp_path / "new", after, frames), expected, strict=True):
        np.testing.assert_allclose(found[..., : wanted.shape[2]], wanted, atol=1e-5)
        assert not found[..., wanted.shape[2] :].any()

    def first_outputs(trainer, columns, continuous):
        networks, action = trainer.optimizer.networks, torch.full((6, continuous), 0.5)
        obs = networks.normalizers([torch.tensor(frames[0][0][:, :columns])])
        z = networks.encoder(obs).mean
        return [
            critic(obs, z, None, None if name == "v" else action)[0][..., 0]
            for name, critic in networks.critics.items()
        ]

    torch.testing.assert_close(first_outputs(target, 6, new[0]), first_outputs(source, 5, old[0]))
    assert Part.POLICY in moved(target)


@pytest.mark.parametrize(
    ("source_type", "keys", "critic"), [("poca", {}, "new"), ("ppo", {"shared_critic": True}, "grafted")]
)
def test_other_stock_sources(tmp_path, source_type, keys, critic):
    saved(source_type, tmp_path / "old", **keys)
    target = build(PPO, scene(6), tmp_path / "new", transfer_path=tmp_path / "old", **keys)
    target.save_model()
    frames = noise(scene(6))
    expected = play(tmp_path / "old", scene(5), [[obs[0][:, :5]] for obs in frames])
    np.testing.assert_allclose(play(tmp_path / "new", scene(6), frames)[0], expected[0], atol=1e-5)
    assert target.model_saver.history.origins[Part.VALUE] == critic


def with_columns(change):
    def apply(trajectory):
        for obs in [*(step.obs for step in trajectory.steps), trajectory.next_obs]:
            change(obs[0])
        return trajectory

    return apply


def test_new_and_formerly_constant_columns_get_fresh_statistics(tmp_path):
    source = train(build(PPO, run=tmp_path / "old"), 320, with_columns(lambda obs: obs.put([1, 3], [0, 7])))
    source.save_model()
    target = build(PPO, scene(6), tmp_path / "new", transfer_path=tmp_path / "old")
    target.save_model()
    assert target.optimizer.networks.normalizers[0].normalization_steps.tolist() == [321, 1, 321, 1, 321, 1]
    frames = noise(scene(6))
    as_before = [[np.where([0, 1, 0, 1, 0], np.float32([0, 0, 0, 7, 0]), obs[0][:, :5])] for obs in frames]
    np.testing.assert_allclose(
        play(tmp_path / "new", scene(6), frames)[0], play(tmp_path / "old", scene(5), as_before)[0], atol=1e-5
    )


def test_the_graft_learns_to_use_a_new_input(trainer_type, tmp_path):
    saved(trainer_type, tmp_path)
    target = build(trainer_type, scene(6), transfer_path=tmp_path, warmup_steps=32)
    first_layer = target.optimizer.networks.encoder.body.hidden[0].weight
    assert not first_layer[5].any()
    train(target)
    assert first_layer[5].all()


def test_the_policy_waits_while_the_critic_learns(trainer_type, tmp_path):
    saved(trainer_type, tmp_path, **PAPER)
    target = build(trainer_type, transfer_path=tmp_path, warmup_steps=640, **PAPER)
    assert moved(target, 144) == {Part.NORMALIZER}
    before, after = weights(target), weights(train(target, 48))
    change = {
        part: max((after[part][k] - before[part][k]).abs().max() for k in before[part]) for part in before
    }
    assert 0 < max(change[Part.POLICY], change[Part.ENCODER]) < 0.25 * change[Part.VALUE]


def test_temperature_comes_along(tmp_path):
    source = saved(SAC, tmp_path, learning_rate=0.05)
    target = build(SAC, transfer_path=tmp_path)
    assert same(source.optimizer.temperature.state_dict(), target.optimizer.temperature.state_dict())
    assert target.optimizer.temperature.log_coefficients.item() != 0


@pytest.mark.parametrize(("factor", "rescaled"), [(1, False), (100, True), (0.01, True)])
def test_a_changed_reward_scale_is_carried_into_the_critic(trainer_type, tmp_path, factor, rescaled, caplog):
    def paying(trajectory):
        steps = [step._replace(reward=0.01 * factor, interrupted=step.done) for step in trajectory.steps]
        return trajectory._replace(steps=steps)

    source = build(trainer_type, run=tmp_path)
    head = source.optimizer.networks.critics["v"].heads["extrinsic"]
    torch.nn.init.zeros_(head.weight)
    torch.nn.init.ones_(head.bias)  # the value of 0.01 a step at gamma 0.99
    source.save_model()
    keys = {"warmup_steps": 256, "learning_rate": 0, "search_episodes": 0}
    target = train(build(trainer_type, transfer_path=tmp_path, **keys), 64, paying)
    assert target.optimizer.networks.critics["v"].heads["extrinsic"].bias.item() == pytest.approx(
        factor, rel=1e-3
    )
    assert ("rescaled" in caplog.text) == rescaled
    if trainer_type == SAC:
        assert target.optimizer.temperature.log_coefficients.exp().item() == pytest.approx(factor, rel=1e-3)


def test_a_stock_run_grafted_into_its_own_scene_is_a_full_source(tmp_path):
    def digest():
        return {
            file: hashlib.sha256(file.read_bytes()).digest() for file in (tmp_path / "stock").rglob("*.*")
        }

    saved("ppo", tmp_path / "stock")
    before = digest()
    full = saved(PPO, tmp_path / "full", transfer_path=tmp_path / "stock")
    assert build(PPO, scene(RAYS), transfer_path=tmp_path / "full").model_saver.history.method == "align"
    target = build(PPO, scene(RAYS), transfer_path=tmp_path / "full", transfer_method="regularize")
    assert same(weights(target)[Part.DYNAMICS], weights(full)[Part.DYNAMICS])
    assert digest() == before


def test_only_the_weights_of_a_new_input_learn_faster(tmp_path, monkeypatch):
    saved(PPO, tmp_path)
    steps = []
    for boost in (1.0, 10.0):
        monkeypatch.setattr("mlagents_transfer.model.booster._BOOST", boost)
        trainer = build(PPO, scene(6), transfer_path=tmp_path, warmup_steps=128, num_epoch=1, batch_size=32)
        weight = trainer.optimizer.networks.encoder.body.hidden[0].weight
        before = weight.detach().clone()
        for _ in range(3):
            hand_over(trainer, episode(trainer))
        trainer.advance()
        steps.append((weight.detach() - before).abs().amax(1))
    assert (steps[1] / steps[0]).tolist() == pytest.approx([1] * 5 + [1 + 9 * (1 - 48 / 768)], rel=0.02)
