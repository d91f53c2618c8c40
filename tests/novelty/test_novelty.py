import shutil

import numpy as np
import pytest
import torch
from mlagents_envs.base_env import ActionTuple

from benchmarks.synthetic import hand_over
from mlagents_transfer.algorithms.experience import NOVELTY
from mlagents_transfer.errors import UserError
from mlagents_transfer.novelty.distance import step_novelty
from mlagents_transfer.supervision.commands import Phase
from mlagents_transfer.trainers.trainer import LatentTrainer
from tests.agents import MEMORY, POCA, PPO, SAC, build, episode, same, saved, scene, stats, train

DISCRETE = scene(continuous=0, branches=(3,))


def choices(odds):
    return lambda rng: ActionTuple(discrete=rng.choice(len(odds), (4000, 1), p=odds))


def gaussian(mean, spread):
    return lambda rng: ActionTuple(continuous=rng.normal(mean, spread, (4000, 1)))


@pytest.mark.parametrize(
    ("own", "other", "distance"),
    [
        (choices([0.5, 0.3, 0.2]), choices([0.5, 0.3, 0.2]), 0),
        (choices([1, 0]), choices([0, 1]), 1),
        (choices([0.5, 0.5]), choices([0, 1]), 0.25),
        (gaussian(0.2, 0.4), gaussian(0.2, 0.4), 0),
        (gaussian(-1, 0), gaussian(1, 0), 1),
    ],
)
def test_the_mean_novelty_is_the_distance_between_the_distributions(own, other, distance):
    rng = np.random.default_rng(0)
    samples = [[policy(rng) for _ in range(4)] for policy in (own, other)]
    assert step_novelty(own(rng), *samples).mean() == pytest.approx(distance, abs=0.02)


def sure_of(option, run, spec=DISCRETE, **keys):
    """A source that always takes one option."""
    trainer = build(PPO, spec, run, **keys)
    layer = trainer.policy.actor.action_model._discrete_distribution.branches[0]
    layer.bias.data[option] = 30
    trainer.save_model()
    return str(run)


def play(trainer, steps=128):
    """As `train`, with the policy's own choices."""

    def own_choices(trajectory):
        actor, steps = trainer.policy.actor, []
        for step in trajectory.steps:
            memory = torch.zeros(1, 1, actor.memory_size) if actor.memory_size else None
            hidden = actor.network_body([torch.as_tensor(x)[None] for x in step.obs], memory)[0]
            options = torch.ones(1, sum(actor.action_spec.discrete_branches))
            policy = actor.action_model.distribution(hidden, options)
            continuous, chosen = policy.sample()
            log_probs = type(step.action_probs)(
                step.action_probs.continuous, policy.log_probs(continuous, chosen)[0].detach().numpy()
            )
            action = ActionTuple(step.action.continuous, chosen[0].numpy())
            steps.append(step._replace(action=action, action_probs=log_probs, reward=0.1))
        return trajectory._replace(steps=steps)

    return train(trainer, steps, own_choices)


def odds(trainer):
    actor = trainer.policy.actor
    hidden = actor.network_body([torch.randn(256, 5)])[0]
    return actor.action_model.distribution(hidden, torch.ones(256, 3)).branches[0].exp().mean(0).tolist()


@pytest.mark.parametrize("trainer_type", [PPO, SAC, POCA])
def test_the_agent_learns_what_no_member_does(trainer_type, tmp_path):
    pool = [sure_of(0, tmp_path / "a"), f"{sure_of(1, tmp_path / 'b')}/Agent.onnx"]
    keys = {"learning_rate": 0.01, "top": {"reward_signals": {"extrinsic": {"gamma": 0}}}}
    keys |= {"init_entcoef": 0.005, "steps_per_update": 4} if trainer_type == SAC else {}
    trainer = play(build(trainer_type, DISCRETE, novelty={"pool": pool, "target": 0.9}, **keys), 1280)
    assert odds(trainer)[2] > 0.7


@pytest.mark.parametrize(("option", "multiplier"), [(0, 0.8), (1, 0.25)])
def test_the_multiplier_rises_below_the_target_and_falls_above_it(tmp_path, option, multiplier):
    block = {"pool": [sure_of(option, tmp_path / "member")], "may_reset": False}
    keys = {"transfer_path": sure_of(0, tmp_path / "source"), "learning_rate": 0}
    trainer = build(PPO, DISCRETE, novelty=block, **keys)
    trainer.supervisor.check.phase = Phase.TRAINING
    assert play(trainer, 480).novelty.stats() == pytest.approx(
        {"Novelty/Target": 0.3, "Novelty/Mean": option, "Novelty/Multiplier": multiplier}
    )
    assert not trainer.supervisor.rules.may_hold


@pytest.mark.parametrize("may_reset", [True, False])
def test_a_transfer_that_stays_like_its_pool_is_reset_and_warns_at_the_end(tmp_path, may_reset, caplog):
    block = {"pool": ["source"], "may_reset": may_reset, "target": 0.9}
    trainer = build(PPO, DISCRETE, transfer_path=sure_of(0, tmp_path), novelty=block, learning_rate=0)
    assert odds(play(trainer, 64))[0] == 1  # until it has been judged
    trainer.supervisor.check.phase = Phase.TRAINING
    assert odds(play(trainer, 2400))[0] == pytest.approx(1 / 3 if may_reset else 1)
    trainer.save_model()
    assert caplog.text.count("are reset") == may_reset and "plays much as its pool does" in caplog.text
    assert trainer.supervisor.progress.best is None


def test_a_member_from_before_an_edit_goes_through_the_stated_mapping(tmp_path):
    edited, stated = scene(6, continuous=0, branches=(4,)), {"options": {0: ["new", 0, 1, 2]}}
    source = sure_of(1, tmp_path / "after", edited)
    block = {"pool": [sure_of(0, tmp_path / "before")]}
    trainer = build(PPO, edited, novelty=block, action_map=stated, learning_rate=0)
    trainer.policy.actor.load_state_dict(build(PPO, edited, transfer_path=source).policy.actor.state_dict())
    assert play(trainer).novelty.mean == pytest.approx(0, abs=1e-6)


def test_members_with_memory_follow_each_agent(tmp_path):
    block = {"pool": [sure_of(0, tmp_path, network=MEMORY), "self"]}
    trainer = build(PPO, DISCRETE, network=MEMORY, novelty=block, transfer_path=tmp_path, warmup_steps=0)
    assert play(trainer).novelty.mean == pytest.approx(0, abs=1e-6) and trainer.optimizer.novelty_weight


def test_a_delayed_copy_follows_the_learner():
    trainer = build(PPO, novelty={"pool": ["self"], "delay_steps": 48})
    (copy,) = trainer.novelty.pool.members()
    before = copy.actor.network_body.encoder.body.hidden[0].weight.detach().clone()
    now = train(trainer, 48).policy.actor.network_body.encoder.body.hidden[0].weight
    assert not torch.equal(before, now)
    torch.testing.assert_close(copy.actor.network_body.encoder.body.hidden[0].weight, before.lerp(now, 0.632))


def test_another_behaviour_joins_when_it_appears_and_must_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(LatentTrainer, "peers", {"Other": None})
    trainer = build(PPO, DISCRETE, transfer_path=sure_of(0, tmp_path / "a"), novelty={"pool": ["Other"]})
    assert play(trainer).novelty.mean == 0
    LatentTrainer.peers["Other"] = build(PPO).policy
    with pytest.raises(UserError, match="sensors or actions differ"):
        hand_over(trainer, episode(trainer))
    LatentTrainer.peers["Other"] = build(PPO, DISCRETE, transfer_path=sure_of(1, tmp_path / "b")).policy
    assert play(trainer).novelty.mean == pytest.approx(1)


def test_it_all_survives_a_resume_without_the_files(trainer_type, tmp_path):
    saved(trainer_type, tmp_path / "member")
    keys = {"novelty": {"pool": [str(tmp_path / "member"), "self"]}}
    first = saved(trainer_type, tmp_path / "run", **keys)
    shutil.rmtree(tmp_path / "member")
    second = build(trainer_type, run=tmp_path / "run", resume=True, **keys)
    assert same(first.novelty.state_dict(), second.novelty.state_dict())
    assert second.optimizer.novelty_weight == first.optimizer.novelty_weight > 0
    assert "Losses/Policy Loss" in stats(train(second, 400))


def test_the_block_may_come_and_go_over_a_saved_replay(tmp_path):
    keys = {"save_replay_buffer": True, "return_steps": 2}
    train(build(SAC, run=tmp_path, **keys), 400).save_model()
    novel = train(build(SAC, run=tmp_path, resume=True, novelty={"pool": ["self"]}, **keys))
    assert not novel.update_buffer[NOVELTY][:400].any() and novel.update_buffer[NOVELTY][400:].any()
    novel.save_model()
    assert train(build(SAC, run=tmp_path, resume=True, **keys)).update_buffer.num_experiences == 528


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({}, "needs the key pool"),
        ({"pool": []}, "pool is empty"),
        ({"pool": "old"}, "must be a list"),
        ({"pool": ["self"], "target": 2}, "at most 1"),
        ({"pool": ["self"], "traget": 1}, "Did you mean target"),
        ({"pool": ["nothing"]}, "novelty.pool takes runs.*no checkpoint at"),
    ],
)
def test_a_bad_block_is_refused(block, message):
    with pytest.raises(UserError, match=message):
        build(PPO, novelty=block)
