import numpy as np
import pytest
import torch

from benchmarks.synthetic import hand_over
from mlagents_transfer.checkpoint.reading import read_checkpoint
from mlagents_transfer.errors import UserError
from mlagents_transfer.model.unity_model import UnityModel
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.sources.paths import behaviors_in, find_checkpoint
from mlagents_transfer.supervision.commands import Lesson
from tests.agents import PPO, build, episode, scene

IDLE = {"buffer_size": 100_000, "top": {"keep_checkpoints": 1, "checkpoint_interval": 2000}}


def play(trainer, *returns, noise=0.0):
    """For each return, 1,000 steps in 20 episodes by a policy whose bias shows that return."""
    rng = np.random.default_rng(0)
    trainer.advance()
    for mean in returns:
        trainer.policy.actor.action_model._continuous_distribution.mu.bias.detach().fill_(mean / 10)
        for _ in range(20):
            trajectory, total = episode(trainer, 50), mean + noise * rng.standard_normal()
            steps = [step._replace(reward=total / 50) for step in trajectory.steps]
            hand_over(trainer, trajectory._replace(steps=steps))
            trainer.advance()
    return trainer


def bias_in(path):
    weights = read_checkpoint(path).states["Part:policy"]
    return 10 * weights["actions._continuous_distribution.mu.bias"][0].item()


def test_the_best_model_outlives_a_collapse_and_a_resume(tmp_path, caplog):
    play(build(PPO, run=tmp_path, **IDLE), 3, 4, 9, 9, 2, 2, 2).save_model()
    assert (
        "started at 3.0, and ended at 2.0. The best model, of step 3,000, has 9.0, where the last has 2.0"
        in caplog.text
    )
    assert f"Put {tmp_path / 'Agent-best.onnx'} in Unity" in caplog.text
    play(build(PPO, run=tmp_path, resume=True, **IDLE), 3, 3, 3, 3).save_model()
    assert bias_in(tmp_path / "Agent/best.pt") == pytest.approx(9)
    obs = [np.zeros((1, 5), np.float32)]
    best, final = (
        UnityModel(tmp_path / name).act(scene(), obs, deterministic=True)[0].continuous
        for name in ("Agent-best.onnx", "Agent.onnx")
    )
    assert 30 * (best - final) == pytest.approx(6, abs=0.2)
    play(build(PPO, run=tmp_path, resume=True, **IDLE), 10, 10, 11, 11).save_model()
    assert bias_in(tmp_path / "Agent/best.pt") == pytest.approx(10)
    assert f"is not clearly better than the last. Put {tmp_path / 'Agent.onnx'} in Unity" in caplog.text


def test_a_best_model_that_another_program_held_open_is_read_from_beside_it(tmp_path):
    play(build(PPO, run=tmp_path, **IDLE), 3, 3, 3, 3).save_model()
    stale = (best := tmp_path / "Agent/best.pt").read_bytes()
    play(build(PPO, run=tmp_path, resume=True, **IDLE), 9, 9, 9).save_model()
    best.rename(f"{best}.new")
    best.write_bytes(stale)
    assert bias_in(find_checkpoint(tmp_path / "Agent-best.onnx", "Agent")) == pytest.approx(9)
    assert build(
        PPO, run=tmp_path, resume=True, **IDLE
    ).supervisor.progress.best.returns.mean == pytest.approx(9)


@pytest.mark.parametrize("name", ["Agent-best.onnx", "Agent/best.pt"])
def test_the_best_model_can_be_grafted_and_is_no_behaviour_of_its_own(tmp_path, name):
    play(build(PPO, run=tmp_path, **IDLE), 9, 9, 2, 2).save_model()
    assert open_source(find_checkpoint(tmp_path / name, "")).level().final.mean == pytest.approx(9)
    assert behaviors_in(tmp_path) == ["Agent"]
    assert find_checkpoint(tmp_path, "Renamed").name == "checkpoint.pt"
    head = build(PPO, scene(6), transfer_path=tmp_path / name).policy.actor.action_model
    torch.testing.assert_close(head._continuous_distribution.mu.bias, torch.full((2,), 0.9))


def test_only_the_latest_lesson_counts_and_only_the_last_may_stop(tmp_path, caplog):
    trainer = build(PPO, run=tmp_path, stop_return=3, **IDLE)
    trainer.lesson = Lesson({"level": 0}, is_last=False)
    assert play(trainer, 9, 9, 9, 9).should_still_train
    trainer.lesson = Lesson({"level": 1}, is_last=True)
    trainer.advance()
    trainer.save_model()
    assert not (tmp_path / "Agent-best.onnx").exists()
    assert play(trainer, 2, 2).should_still_train and not play(trainer, 4, 4, 4).should_still_train
    trainer.save_model()
    assert bias_in(tmp_path / "Agent/best.pt") < 5 and "in its latest lesson" in caplog.text


def test_patience_counts_from_the_last_gain_and_across_a_resume(tmp_path):
    keys = IDLE | {"stop_patience": 3000}
    play(build(PPO, run=tmp_path, **keys), 1, 2, 3, 4, 5, 5, 5).save_model()
    trainer = play(build(PPO, run=tmp_path, resume=True, **keys), 5)
    assert trainer.should_still_train and not play(trainer, 5, 5).should_still_train
    trainer.save_model()
    assert not build(PPO, run=tmp_path, resume=True, **keys).should_still_train
    assert build(PPO, run=tmp_path, resume=True, **IDLE).should_still_train


def test_self_play_cannot_stop_by_its_return():
    with pytest.raises(UserError, match="stop_return"):
        build(PPO, top={"self_play": {}}, stop_return=1)
