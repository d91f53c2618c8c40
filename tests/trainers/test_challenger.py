"""Until a challenger has won, all that is saved is the incumbent."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mlagents.trainers.stats import StatsReporter

from mlagents_transfer.challengers import starts, use
from mlagents_transfer.challengers.look_alike import find_look_alike
from mlagents_transfer.config.layout import Part
from mlagents_transfer.model.unity_model import UnityModel
from mlagents_transfer.scene.additions import NewInput
from mlagents_transfer.sources.level import REWARD
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.supervision import challenge
from mlagents_transfer.trainers.own_episodes import OwnEpisodes
from tests.agents import MEMORY, POCA, PPO, SAC, build, same, saved, scene, train, weights
from tests.methods.test_edits import RAYS, policy_of, some_obs

NEW = scene(6)


@pytest.fixture(params=[(PPO, {}), (SAC, {}), (POCA, {}), (PPO, {"network": MEMORY})], ids=str)
def challenged(request, tmp_path, monkeypatch):
    """A transfer whose challenger has begun, the incumbent's weights, and how to resume it."""
    trainer_type, keys = request.param
    monkeypatch.setattr(challenge, "_PATIENCE", 0)
    saved(trainer_type, tmp_path / "old", **keys)
    keys = keys | {"transfer_path": tmp_path / "old", "warmup_steps": 0, "search_episodes": 0}
    trainer = build(trainer_type, NEW, tmp_path / "new", **keys)
    trainer.supervisor.check.is_edited = False  # so that no random actions are awaited
    while not trainer.supervisor.challenge.is_on:
        assert trainer.get_step < 1000
        train(trainer, 16)
    incumbent = {
        part: trainer.supervision.incumbent.waiting[f"Part:{part.name.lower()}"] for part in weights(trainer)
    }
    return train(trainer, 64), incumbent, lambda: build(trainer_type, NEW, tmp_path / "new", True, **keys)


def test_a_checkpoint_holds_the_incumbent_and_a_resume_goes_on_with_the_challenger(challenged, tmp_path):
    trainer, incumbent, resume = challenged
    challenger = weights(trainer)
    trainer.save_model()
    stored = open_source(tmp_path / "new/Agent/checkpoint.pt").checkpoint.states
    assert same(stored["Part:policy"], incumbent[Part.POLICY]) and same(weights(trainer), challenger)
    assert not same(challenger[Part.POLICY], incumbent[Part.POLICY])
    resumed = resume()
    assert resumed.supervisor.challenge.is_on and same(weights(resumed), challenger)
    resumed.supervision.incumbent.end(resumed.optimizer, keeps_challenger=False)
    assert same(weights(resumed), incumbent)
    if not resumed.policy.use_recurrent:
        obs = some_obs(NEW)
        exported = UnityModel(tmp_path / "new/Agent.onnx").act(NEW, obs, deterministic=True)[0].continuous
        own = resumed.policy.actor.action_model.to_env(policy_of(resumed, obs).mean).detach()
        np.testing.assert_allclose(exported, own, atol=1e-5)


def test_the_last_lines_say_how_each_new_input_and_action_is_used(tmp_path, caplog):
    saved(PPO, tmp_path / "old", scene(RAYS, 5, branches=(2,)))
    edit = {"Rays": {"old_tags": ["A"], "new_tags": ["B", "A"]}, "VectorSensor": {"new_columns": ["1-2", 6]}}
    after = scene(("Rays", 12), ("Sonar", 4, 3), 8, continuous=3, branches=(3, 2))
    keys = {"sensor_map": edit, "action_map": {"continuous": [0, 1, "new"], "branches": [0, "new"]}}
    trainer = build(PPO, after, transfer_path=tmp_path / "old", learning_rate=0, **keys)
    train(trainer).optimizer.networks.encoder.body.hidden[0].weight.data[12 + 6] = 30
    trainer.save_model()
    lines = caplog.text.partition("you added:")[2]
    for text in (
        "the tag B of Rays: its actions hardly depend on that (0%",
        "Sonar: its actions hardly depend",
        "columns 1, 2 of VectorSensor_size8: its actions hardly depend",
        "column 6 of VectorSensor_size8: its actions depend on that",
        "continuous action 2: it uses 0%",
        "option 2 of branch 0: it chooses that in ",
        "branch 1: it chooses that in 5% of its steps",
    ):
        assert text in lines


def test_the_last_lines_do_not_take_a_guess_for_the_users_edit(tmp_path, caplog):
    saved(PPO, tmp_path / "old")
    train(build(PPO, NEW, transfer_path=tmp_path / "old", search_episodes=0)).save_model()
    assert "uses what the run guesses that you added:" in caplog.text


def test_an_episode_that_a_challenger_played_in_is_not_the_agents():
    def own(agent, done, is_challengers=False):
        batch = SimpleNamespace(agent_ids=[agent], lengths=np.array([10]), done=[done])
        return episodes.add(batch, is_challengers)[0]

    episodes = OwnEpisodes()
    assert own("a", False) and not own("a", False, is_challengers=True)
    episodes.challenger_plays(["b"])
    assert [own(agent, True) for agent in "abcab"] == [False, False, True, True, True]


@pytest.mark.parametrize(("own_steps", "is_reported"), [(10, False), (90, True)])
def test_a_summary_that_was_mostly_a_challengers_has_no_mean_reward(own_steps, is_reported):
    episodes, reporter = OwnEpisodes(), StatsReporter(f"Thin{own_steps}")
    for steps, is_challengers in ((own_steps, False), (100 - own_steps, True)):
        episodes.add(SimpleNamespace(agent_ids=["a"], lengths=np.array([steps]), done=[True]), is_challengers)
    reporter.add_stat(REWARD, 5.0)
    episodes.before_summary(reporter)
    assert bool(reporter.get_stats_summaries(REWARD).num) == is_reported


def reading(columns):
    """An agent with 12 values, which reads only these."""
    trainer = build(PPO, scene(12), network={"normalize": False})
    trainer.optimizer.networks.encoder.body.hidden[0].weight.data[
        [n for n in range(12) if n not in columns]
    ] = 0
    return trainer


@pytest.mark.parametrize("size", [1, 10], ids=["alike", "of another size"])
def test_a_stand_in_reads_a_new_vector3_as_it_read_the_one_that_it_relied_on(size):
    trainer, obs = reading([3, 5]), np.random.default_rng(0).normal(size=(512, 12)).astype("f")
    obs *= np.float32([1, 0, 1] * 3 + [size, 0, size])
    found = find_look_alike(trainer.policy.actor, [obs], [NewInput("goal", 0, [9, 10, 11])])
    if size > 1:
        assert found is None
        return
    assert (found.new, found.old) == ([(0, 9), (0, 11)], [(0, 3), (0, 5)])
    expected = policy_of(trainer, [obs[:, [0, 1, 2, 9, 10, 11, *range(6, 12)]]]).mean
    starts.stand_in(trainer.optimizer, found)
    torch.testing.assert_close(policy_of(trainer, [obs]).mean, expected)


def test_likeness_goes_by_the_values_that_two_agents_rely_on():
    obs = [np.random.default_rng(0).normal(size=(512, 12)).astype("f")]
    first, same_input, other_input = (reading(columns).policy.actor for columns in ([3], [3], [8]))
    assert use.likeness(first, same_input, obs) > 0.99 and use.likeness(first, other_input, obs) == 0


def test_a_loosened_challenger_does_not_inherit_the_size_of_old_gradients():
    learner = train(build(PPO)).optimizer
    assert learner.agent_adams[0].state_dict()["step"]
    starts.loosen(learner)
    state = learner.agent_adams[0].state_dict()
    assert not (state["step"] or any(square.any() for _, square in state["moments"].values()))
