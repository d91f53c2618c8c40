"""What `align` decides. The trajectories are noise with set rewards, so the fits are cut short."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.synthetic import hand_over
from mlagents_transfer.algorithms.sac import SACLearner
from mlagents_transfer.checkpoint.reading import read_checkpoint
from mlagents_transfer.errors import UserError
from tests.agents import MEMORY, PPO, SAC, build, episode, finish_work, same, saved, scene, stats, weights

RAYS = ("Rays", 7)
IDLE = {PPO: {"buffer_size": 100_000}, SAC: {"buffer_size": 100_000, "buffer_init_steps": 100_000}}


@pytest.fixture(autouse=True)
def _short_fits(monkeypatch):
    monkeypatch.setattr("mlagents_transfer.methods.align.decoder.UPDATES", 3)
    monkeypatch.setattr("mlagents_transfer.methods.align.world._MAX_UPDATES", 3)
    monkeypatch.setattr("mlagents_transfer.methods.align.method._DISTILLATION_UPDATES", 3)


def pay(trainer, reward):
    trajectory = episode(trainer, 50)
    paid = [step._replace(reward=reward + 0.01 * step.reward) for step in trajectory.steps]
    hand_over(trainer, trajectory._replace(steps=paid))


def earn(trainer, reward, steps):
    """In episodes of 50 steps."""
    for _ in range(steps // 50):
        pay(trainer, reward)
        finish_work(trainer)
    return trainer


def temperature_of(trainer):
    return trainer.optimizer.temperature.state_dict() if isinstance(trainer.optimizer, SACLearner) else None


def source_at(folder, spec=None, max_steps=6000, **keys):
    """It earned 0 a step, and then 1."""
    trainer = build(PPO, spec, folder, top={"max_steps": max_steps}, **IDLE[PPO], **keys)
    earn(earn(trainer, 0, 3000), 1, 3000).save_model()
    return folder


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    torch.manual_seed(0)
    np.random.seed(0)
    return source_at(tmp_path_factory.mktemp("original"))


@pytest.fixture
def source(original, tmp_path):
    """A copy, since some tests damage it."""
    return shutil.copytree(original, tmp_path / "source")


def target(trainer_type, source, run=None, spec=None, **keys):
    return build(trainer_type, spec or scene(RAYS), run, transfer_path=source, **IDLE[trainer_type], **keys)


def test_good_trials_end_the_rounds_and_hand_over_to_rl(trainer_type, source, caplog):
    trainer = earn(target(trainer_type, source, teacher_steps=1000), 0, 550)
    assert trainer.method.actor_rate_scale(550) == 1
    assert earn(trainer, 0, 50).method.actor_rate_scale(600) == 0
    earn(trainer, 1.1, 1900)
    assert "trial 2 ended at step 2,500, 110%" in caplog.text
    assert "RL takes over in 1,000 steps" in caplog.text
    assert [trainer.method.actor_rate_scale(step) for step in (3000, 3250, 3500)] == [0, 0.5, 1]
    assert stats(trainer)["Policy/Alignment Share"] == pytest.approx(1.1, abs=0.01)


def test_rl_waits_no_longer_than_the_source_trained(source, caplog):
    earn(earn(target(PPO, source), 0, 600), 1.1, 1900)
    assert "RL takes over in 6,000 steps" in caplog.text


def test_a_middling_source_is_tried_until_it_stalls_and_the_best_student_stays(source, caplog):
    """The best of five trials is neither the first nor the last."""
    trainer = earn(earn(earn(target(PPO, source, teacher_steps=1600), 0, 600), 0.2, 900), 0.5, 950)
    pay(trainer, 0.5)
    best = weights(trainer)  # as the second trial ends, before the next student is taught
    finish_work(trainer)
    earn(trainer, 0.3, 1100 + 1200 + 1300)
    assert not same(weights(trainer), best) and "RL takes over" not in caplog.text
    earn(trainer, 0.3, 50)
    assert "trial 5 ended" in caplog.text
    assert int(caplog.text.split("RL takes over in ")[1].split()[0]) == pytest.approx(100, abs=3)
    assert same(weights(trainer), best)


def test_a_run_that_ends_in_a_trial_exports_its_best_student(source, tmp_path):
    trainer = earn(earn(target(PPO, source, tmp_path / "run"), 0, 600), 0.5, 850)
    pay(trainer, 0.5)
    best = weights(trainer)  # as the first trial ends
    earn(trainer, 0.1, 300).save_model()
    assert same(weights(trainer), best) and not list(tmp_path.glob("run/**/*best*"))


@pytest.mark.parametrize(("reward", "steps"), [(0.02, 1900), (-1, 900)], ids=["no gain twice", "a loss"])
def test_failed_trials_give_the_agent_back_as_it_was(trainer_type, source, caplog, reward, steps):
    trainer, twin = target(trainer_type, source), build(trainer_type, scene(RAYS), **IDLE[trainer_type])
    twin.policy.actor.load_state_dict(trainer.policy.actor.state_dict())
    temperature = copy.deepcopy(temperature_of(trainer))
    own = earn(twin, 0, 600).policy.actor.state_dict()
    assert not same(earn(trainer, 0, 600).policy.actor.state_dict(), own)
    assert earn(trainer, reward, steps - 50).method.actor_rate_scale(0) == 0
    found = earn(trainer, reward, 50).policy.actor.state_dict()
    assert all(torch.equal(found[name], own[name]) for name in own)
    assert same(temperature_of(trainer), temperature)
    assert "did not clearly help when tried. It trains as from scratch." in caplog.text
    assert trainer.method.actor_rate_scale(2500) == 1 and trainer.method.state_dict() == {}


@pytest.mark.parametrize(
    ("reward", "reason"),
    [(1.0, "scored no better than this agent already does"), (-50.0, "cannot explain this scene's rewards")],
)
def test_a_useless_source_costs_no_trial(source, caplog, reward, reason):
    trainer = target(PPO, source)
    before = weights(trainer)
    after = weights(earn(trainer, reward, 600))
    assert reason in caplog.text and trainer.method.actor_rate_scale(600) == 1
    assert all(same(after[part], before[part]) for part in before if part.name != "NORMALIZER")


def test_a_source_must_have_learned_unless_it_inherited_its_skill(tmp_path, caplog):
    earn(build(PPO, run=tmp_path / "flat", **IDLE[PPO]), 1, 3000).save_model()
    assert target(PPO, tmp_path / "flat").method.state_dict() == {}
    assert "no better at its end than at its start" in caplog.text
    earn(target(PPO, tmp_path / "flat", tmp_path / "grafted", scene()), 1, 3000).save_model()
    assert "reference" in target(PPO, tmp_path / "grafted").method.state_dict()


def test_a_source_that_hardly_ran_is_left_at_once(tmp_path, caplog):
    saved(PPO, tmp_path)
    assert target(PPO, tmp_path).method.actor_rate_scale(0) == 1
    assert "fewer than 3,000 steps. It trains as from scratch." in caplog.text


@pytest.mark.parametrize("steps", [400, 600, 2500], ids=["gathering", "trial", "teaching"])
def test_align_resumes_without_the_source(trainer_type, source, tmp_path, caplog, steps):
    first = earn(target(trainer_type, source, tmp_path / "run"), 0, min(steps, 600))
    earn(first, 1, steps - 600).save_model()
    shutil.rmtree(source)
    second = build(trainer_type, scene(RAYS), tmp_path / "run", resume=True, **IDLE[trainer_type])
    assert same(second.method.state_dict(), first.method.state_dict())
    earn(earn(second, 0, 600 * (steps < 600)), 1, 1900)
    assert "RL takes over" in caplog.text


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parents[1].glob("fixtures/*/aligning")), ids=lambda path: path.parent.name
)
def test_stored_runs_serve_as_sources_and_go_on_aligning(folder, tmp_path, caplog):
    assert earn(target(PPO, folder.with_name("completed")), 0, 600).method.actor_rate_scale(600) == 0
    shutil.copytree(folder, tmp_path / "run")
    earn(build(PPO, scene(("Rays", 2)), tmp_path / "run", resume=True, **IDLE[PPO]), 1, 1900)
    assert "trial 2 ended at step 2,500" in caplog.text


def test_cameras_branches_memories_and_several_source_sensors(tmp_path, caplog):
    source = source_at(tmp_path, scene(5, ("Z", 2), branches=(3, 2)), network=MEMORY)
    spec = scene(("Camera", 1, 20, 20), ("Entities", 3, 2), branches=(3, 2))
    trainer = earn(earn(target(SAC, source, spec=spec, network=MEMORY), 0, 600), 1, 1950)
    assert "RL takes over" in caplog.text and np.isfinite(stats(trainer)["Losses/Imitation Loss"])


def test_the_target_fits_the_world_model_and_keeps_it(source):
    assert "World" not in read_checkpoint(source / "Agent/checkpoint.pt").states
    assert "World" in earn(target(PPO, source), 0, 600).method.state_dict()["reference"]


@pytest.mark.parametrize(
    ("spec", "keys", "message"),
    [
        (scene(("Camera", 1, 20, 20)), {}, "must all be vectors"),
        (scene(513), {}, "at most 512 values"),
        (scene(), {"sample_steps": 0}, "kept no sample"),
        (scene(continuous=1), {}, "1 continuous there and 2 continuous here"),
    ],
)
def test_a_source_that_cannot_serve_is_refused_with_the_cause(tmp_path, spec, keys, message):
    saved(PPO, tmp_path, spec, **keys)
    with pytest.raises(UserError, match=message):
        target(PPO, tmp_path, transfer_method="align")


def test_self_play_is_refused_since_its_returns_say_nothing_of_a_trial(source):
    with pytest.raises(UserError, match="would show: under self_play"):
        target(PPO, source, transfer_method="align", top={"self_play": {"save_steps": 1000}})


@pytest.mark.parametrize(
    "damage",
    [
        {"obs": torch.zeros(3, 5)},
        {"obs": torch.zeros(6120, 4)},
        {"lengths": torch.full((120,), 10**12)},
        {"ended": torch.zeros(120)},
        {"counts": [0, 0, 120]},
        {"rewards": None},
    ],
    ids=lambda damage: next(iter(damage)),
)
def test_a_damaged_sample_is_named(source, damage):
    states = torch.load(path := source / "Agent/checkpoint.pt")
    torch.save(states | {"Sample": states["Sample"] | damage}, path)
    with pytest.raises(UserError, match="its sample cannot be used"):
        target(PPO, source)


def test_no_fit_holds_the_scene_for_more_than_a_slice(source, monkeypatch):
    monkeypatch.setattr("mlagents_transfer.model.cost.SLICE", 0.01)
    trainer = earn(target(PPO, source), 0, 550)
    hand_over(trainer, episode(trainer, 50))
    slices = 0
    while trainer.method._job is not None:
        trainer.advance()
        slices += 1
    assert slices > 10


def test_rare_rewards_cost_no_trial(tmp_path, caplog):
    source = build(PPO, run=tmp_path, **IDLE[PPO])
    for reward in [0.0] * 30 + [1.0] * 30:
        trajectory = episode(source, 100)
        steps = [step._replace(reward=reward * step.done) for step in trajectory.steps]
        hand_over(source, trajectory._replace(steps=steps))
    source.save_model()
    assert not target(PPO, tmp_path).method.is_teaching and "too rare" in caplog.text
