import pytest
import torch

from mlagents_transfer.methods.hold import Hold
from mlagents_transfer.methods.score import Score, Tally
from tests.agents import PPO, SAC, build, episode, same, saved, scene, train

PERFECT, NOISY = Score(5.0, 0.0), Score(5.0, 0.1)


@pytest.fixture
def hold():
    return Hold(build(PPO).optimizer)


def judge(hold, *scores):
    for score in scores:
        hold.judge(score, is_flat=not score.error)
    return hold.strength


def stray(hold):
    for weight in hold._weights.values():
        weight += 1


def distance(hold):
    return max((weight - hold._anchor[name]).abs().max().item() for name, weight in hold._weights.items())


def test_rl_is_free_while_it_has_something_to_go_by(hold):
    assert judge(hold, NOISY, Score(4.8, 0.1), Score(4.9, 0.1), Score(3.0, 2.0)) == 0


def test_a_clear_loss_pulls_the_actor_back_and_each_slows_the_release(hold):
    judge(hold, NOISY)
    stray(hold)
    assert judge(hold, Score(4.0, 0.1)) == 1
    assert distance(hold) < 1e-3
    first = judge(hold, NOISY)
    assert judge(hold, Score(4.0, 0.1)) == 1 > judge(hold, NOISY) > first
    assert judge(hold, *[NOISY] * 40) == 0


def test_a_slow_slide_is_a_loss_too(hold):
    assert max(judge(hold, Score(5 - 0.02 * index, 0.1)) for index in range(30)) == 1


def test_an_agent_that_never_fails_is_held_until_it_does(hold):
    assert judge(hold, PERFECT, PERFECT) == 1
    assert judge(hold, Score(4.7, 0.3)) < 1


def test_an_agent_that_fails_now_and_then_is_set_free_to_improve(hold):
    strengths = [judge(hold, score) for score in [PERFECT, PERFECT, PERFECT, Score(4.8, 0.2)] * 8]
    assert strengths[0] == 1 and max(strengths[-8:]) < 0.01
    assert judge(hold, *[PERFECT] * 8) == 1


@pytest.mark.parametrize(("flawless_scores", "is_freed"), [(0, True), (11, True), (30, False)])
def test_a_graft_that_fails_soon_is_free_to_learn_the_new_physics(flawless_scores, is_freed):
    learner = build(PPO).optimizer
    hold = Hold(learner, as_source=Tally(learner.trainer_settings))
    judge(hold, *[PERFECT] * flawless_scores, Score(4.8, 0.2))
    assert (judge(hold, *[PERFECT] * 10) < 0.01) == is_freed
    assert judge(hold, *[PERFECT] * 14) == 1


@pytest.mark.parametrize(
    ("kind", "first_reward", "strength"), [(PPO, 1.0, 1), (PPO, -1.0, 0), (SAC, -1.0, 1)]
)
def test_a_failure_before_the_hold_begins_frees_ppo_alone(tmp_path, kind, first_reward, strength):
    saved(kind, tmp_path)
    trainer = build(kind, transfer_path=tmp_path, warmup_steps=512)
    train(trainer, 16, lambda item: steady(item, first_reward))
    assert trainer.supervisor.hold is None
    assert train(trainer, 3200, steady).supervisor.hold.strength == strength


def test_a_rare_reward_is_not_held_back_by_the_blanks_after_it(hold):
    nothing = Score(0.0, 0.0)
    assert judge(hold, nothing, nothing, Score(0.1, 0.1)) == 0 == judge(hold, *[nothing] * 8)


@pytest.mark.parametrize("better", [[Score(6.0, 0.1)] * 3, [Score(6.0, 0.0)]])
def test_the_anchor_follows_a_gain(hold, better):
    judge(hold, NOISY)
    stray(hold)
    judge(hold, *better)
    assert distance(hold) == 0


def test_a_scene_that_has_become_harder_does_not_hold_rl_for_ever(hold):
    assert judge(hold, NOISY, *[Score(2.0, 0.1)] * 40) == 0


def test_a_teachers_steps_are_not_undone(hold):
    judge(hold, PERFECT)
    stray(hold)
    hold.keep_teaching()
    assert distance(hold) == 0
    judge(hold, Score(4.7, 0.3))
    stray(hold)
    hold.keep_teaching()
    assert distance(hold) > 0.9


def steady(trajectory, reward=1.0):
    return trajectory._replace(steps=[step._replace(reward=reward) for step in trajectory.steps])


@pytest.mark.parametrize("method", [{}, {"transfer_method": "teach", "teacher_steps": 64}])
def test_every_algorithm_and_method_is_held_unless_the_config_declines(trainer_type, tmp_path, method):
    saved(trainer_type, tmp_path)
    drift = {}
    for held in (True, False):
        keys = {"hold_skill": held, "learning_rate": 0.003, **method}
        trainer = train(build(trainer_type, transfer_path=tmp_path, **keys), 128, steady)
        before = {name: weight.clone() for name, weight in trainer.optimizer.actor_weights().items()}
        after = train(trainer, 2000, steady).optimizer.actor_weights()
        drift[held] = torch.cat([(after[name] - before[name]).flatten() for name in before]).norm()
    assert drift[True] < drift[False] / 3


@pytest.mark.parametrize(("reward", "is_missing"), [(0.0, False), (-0.1, False), (1.0, True)])
def test_a_steady_failure_is_not_held_but_a_recovery_is(tmp_path, reward, is_missing):
    saved(PPO, tmp_path)
    trainer = build(PPO, transfer_path=tmp_path, buffer_size=1000, warmup_steps=0)
    trainer.check.report.is_missing = is_missing
    assert train(trainer, 2200, lambda item: steady(item, reward)).supervisor.hold.strength == 0
    assert train(trainer, 2200, lambda item: steady(item, reward + 0.1)).supervisor.hold.strength == 1


def test_curiosity_gives_rl_something_to_go_by(tmp_path):
    saved(PPO, tmp_path)
    top = {"reward_signals": {"extrinsic": {}, "rnd": {}}}
    trainer = train(build(PPO, transfer_path=tmp_path, top=top), 1280, steady)
    assert trainer.supervisor.hold.state_dict()["scores"] and trainer.supervisor.hold.strength == 0


def test_the_hold_survives_a_resume_and_scratch_has_none(tmp_path):
    assert saved(PPO, tmp_path / "old").supervisor.hold is None
    first = train(build(PPO, run=tmp_path / "new", transfer_path=tmp_path / "old"), 1280, steady)
    first.save_model()
    second = build(PPO, run=tmp_path / "new", resume=True)
    assert second.supervisor.hold.strength == 1
    assert same(first.supervisor.hold.state_dict(), second.supervisor.hold.state_dict())


def test_only_the_weights_of_a_new_input_learn_faster(tmp_path, monkeypatch):
    saved(PPO, tmp_path)
    steps = []
    for boost in (1.0, 10.0):
        monkeypatch.setattr("mlagents_transfer.methods.graft.new_inputs._BOOST", boost)
        trainer = build(PPO, scene(6), transfer_path=tmp_path, warmup_steps=128, num_epoch=1, batch_size=32)
        weight = trainer.optimizer.networks.encoder.body.hidden[0].weight
        before = weight.detach().clone()
        for _ in range(3):
            trainer._process_trajectory(episode(trainer))
        trainer.advance()
        steps.append((weight.detach() - before).abs().amax(1))
    assert (steps[1] / steps[0]).tolist() == pytest.approx([1] * 5 + [1 + 9 * (1 - 48 / 768)], rel=0.02)


def test_the_pull_back_is_not_lengthened_as_a_step_of_a_new_input(trainer_type, tmp_path):
    saved(trainer_type, tmp_path)
    trainer = train(build(trainer_type, scene(6), transfer_path=tmp_path, warmup_steps=512), 640)
    hold = trainer.supervisor.hold
    judge(hold, PERFECT)
    train(trainer, 128)
    assert trainer.method.state_dict()["boosts"] and hold.strength == 1 and distance(hold) == 0
