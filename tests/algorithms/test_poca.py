import numpy as np
import pytest
import torch
from mlagents.trainers.buffer import BufferKey, RewardSignalUtil
from mlagents.trainers.trajectory import AgentStatus

from benchmarks.synthetic import hand_over
from mlagents_transfer.algorithms.groups import pack
from mlagents_transfer.config.layout import Part
from mlagents_transfer.errors import UserError
from tests.agents import MEMORY, PAPER, POCA, PPO, SAC, build, episode, moved, saved, scene, train

SPEC = scene(5, ("Entities", 2, 3), branches=(3, 2))


def in_a_team(trainer, mates=2, last_mate_done=True):
    """One groupmate is there throughout. The others die half way."""
    own = episode(trainer, seed=100)
    others = [episode(trainer, seed=index) for index in range(mates)]
    steps = []
    for index, step in enumerate(own.steps):
        alive = [other.steps[index] for other in others[: mates if index < 8 else 1]]
        statuses = [
            AgentStatus(item.obs, item.reward, item.action, item.done and last_mate_done) for item in alive
        ]
        steps.append(step._replace(group_status=statuses, group_reward=0.5 * index))
    return own._replace(steps=steps, next_group_obs=[other.next_obs for other in others[:1]])


@pytest.mark.parametrize(
    ("network", "mates", "last_mate_done"),
    [({}, 2, True), ({}, 3, False), (MEMORY, 2, False), ({}, 0, True), ({}, 8, True)],
)
def test_returns_advantages_and_losses_are_stocks(tmp_path, network, mates, last_mate_done):
    keys = {"network": network, "epsilon": 0.1, "epsilon_schedule": "constant"}
    stock = build("poca", SPEC, tmp_path, **keys)
    train(stock, 96, lambda _: in_a_team(stock)).save_model()
    ours = build(POCA, SPEC, transfer_path=tmp_path, warmup_steps=0, **keys)
    stock.update_buffer.reset_agent()
    stock.optimizer.value_memory_dict.clear()
    for trainer in (stock, ours):
        hand_over(trainer, in_a_team(ours, mates, last_mate_done))
    plain, learner, stats = stock.update_buffer, ours.optimizer, {}
    for key in (BufferKey.ADVANTAGES, RewardSignalUtil.returns_key("extrinsic")):
        np.testing.assert_allclose(ours.update_buffer[key], np.ravel(plain[key]), atol=2e-4)
    # Far enough from the stored baselines for the clipping to act.
    stock.optimizer.critic.value_heads.value_heads["extrinsic"].bias.detach().add_(1)
    learner.networks.critics["v"].heads["extrinsic"].bias.detach().add_(1)
    learner._clip, learner._entropy_weight = 0.1, 0.0
    sequences = 16 // ours.policy.sequence_length
    batch = learner.batch(ours.update_buffer.gather(np.arange(sequences)))
    loss = learner._ppo_loss(batch, learner.networks.encoder(batch.obs).mean, stats)
    expected = stock.optimizer.update(plain, sequences)
    for name in ("Losses/Policy Loss", "Losses/Value Loss", "Losses/Baseline Loss"):
        assert stats[name].item() == pytest.approx(expected[name], rel=1e-4)
    critics = 0.5 * expected["Losses/Value Loss"] + 0.25 * expected["Losses/Baseline Loss"]
    assert abs(loss.item() - critics) == pytest.approx(expected["Losses/Policy Loss"], abs=1e-2)


@pytest.mark.parametrize("source", ["poca", POCA])
def test_a_grafted_team_critic_computes_what_it_did(tmp_path, source):
    old = build(source, scene(("Rays", 9), 5, continuous=1, branches=(3,)), tmp_path)
    train(old, 96, lambda _: in_a_team(old)).save_model()
    edit = {
        "sensor_map": {"Rays": {"old_tags": ["A"], "new_tags": ["B", "A"]}},
        "action_map": {"continuous": ["new", 0], "branches": ["new", 0], "options": {1: [0, "new", 1, 2]}},
    }
    same = build(POCA, old.policy.behavior_spec, transfer_path=tmp_path).optimizer
    edited = build(POCA, scene(("Rays", 12), 5, branches=(2, 4)), transfer_path=tmp_path, **edit).optimizer
    rng = np.random.default_rng(0)
    rays, own, pushes = (rng.random((8, size), np.float32) for size in (12, 5, 2))
    chosen = rng.integers(3, size=(8, 1))

    def estimates(learner, rays, pushes, chosen):
        mates = pack(np.zeros(8), rays[::-1], own[::-1], pushes, chosen).reshape(4, 2, -1)
        return learner._critic_on([rays[:4], own[:4]], mates, None)[0]

    before = estimates(same, np.delete(rays, [0, 4, 8], 1), pushes[:, 1:], chosen)
    after = estimates(edited, rays, pushes, np.hstack([chosen % 2, chosen + (chosen > 0)]))
    torch.testing.assert_close(after, before)
    assert edited.origins[Part.VALUE] == "grafted" and before.std() > 1e-4


@pytest.mark.parametrize(
    ("source", "target", "method"),
    [
        ("ppo", POCA, "graft"),
        ("poca", PPO, "graft"),
        (POCA, PPO, "graft"),
        (POCA, SAC, "teach"),
        ("sac", POCA, "teach"),
    ],
)
def test_the_policy_crosses_between_algorithms_and_the_critic_does_not(tmp_path, source, target, method):
    saved(source, tmp_path)
    history = train(build(target, scene(6), transfer_path=tmp_path)).model_saver.history
    assert (history.method, history.origins[Part.VALUE]) == (method, "new")


@pytest.mark.parametrize("keys", [{}, PAPER, {"network": MEMORY}, {"use_op_buffer": True, "kl_target": 0.01}])
def test_every_part_learns_while_the_team_grows(keys):
    trainer, sizes = build(POCA, SPEC, **keys), iter([0, 1, 3, 2])
    train(trainer, 32, lambda _: in_a_team(trainer, next(sizes)))
    assert moved(train(trainer, 32, lambda _: in_a_team(trainer, next(sizes)))) == set(
        trainer.plan.layout.parts
    )
    assert trainer.optimizer.networks.critics["v"].max_agents == 4


def test_the_critic_sees_no_teachers_sensor_and_cannot_share_the_encoder(tmp_path):
    saved(PPO, tmp_path)
    student = build(POCA, scene(5, ("Cheap", 3)), transfer_path=tmp_path, teacher_sensors=["VectorSensor"])
    train(student, 64, lambda _: in_a_team(student))
    assert student.optimizer.networks.critics["v"].sensors.total_enc_size == 3
    with pytest.raises(UserError, match="own network"):
        build(POCA, separate_value_net=False)
