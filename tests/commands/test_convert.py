import numpy as np
import pytest

from mlagents_transfer.cli import main
from mlagents_transfer.errors import UserError
from mlagents_transfer.host.launch import PLAYER
from mlagents_transfer.sources.opening import open_source
from tests.agents import PAPER, PPO, build, same, saved, scene, weights

GOAL = scene(4, continuous=0, branches=(2, 2))


def convert(results, scene_name, *flags):
    player = ["--env", PLAYER, "--env-args", "--scene", scene_name]
    return main(["convert", "old", f"--results-dir={results}", "--steps=3000", *flags, *player])


def test_the_sample_goes_from_random_play_to_the_sources_own(tmp_path, capsys):
    stock = build("ppo", GOAL, tmp_path / "old")
    for branch in stock.policy.actor.action_model._discrete_distribution.branches:
        branch.bias.detach()[1] = 20
    stock.save_model()
    with pytest.raises(UserError, match="mlagents-transfer convert"):
        build(PPO, GOAL, transfer_path=tmp_path / "old", transfer_method="align")
    assert convert(tmp_path, "Goal2DDiscrete") == 0 and "old_converted" in capsys.readouterr().out
    new = tmp_path / "old_converted"
    sample = open_source(new / "Goal2DDiscrete/checkpoint.pt").sample()[0]
    shares = [sample.steps(part).actions[:, 1].mean().item() for part in ("early", "middle", "late")]
    assert shares[0] == pytest.approx(0.5, abs=0.07) and shares[0] < shares[2]
    assert all(trajectory.actions[:, 1].all() for trajectory in sample.trajectories()[-3:])
    steps = sample.steps("early")
    moves = (steps.obs[steps.row + 1] - steps.obs[steps.row])[:, 2]
    assert np.all(moves.numpy() * (steps.actions[:, 1].numpy() - 0.5) >= 0)
    grafts = [weights(build(PPO, GOAL, transfer_path=run)) for run in (tmp_path / "old", new)]
    assert all(same(*(graft[part] for graft in grafts)) for part in list(grafts[0])[:4])
    with pytest.raises(UserError, match="makes no predictions"):
        build(PPO, GOAL, transfer_path=new, load_model=True, **PAPER)
    assert convert(tmp_path, "Goal2DDiscrete") == 2 and "exists already" in capsys.readouterr().err


def test_another_scene_is_refused_and_nothing_is_written(tmp_path, capsys):
    saved("ppo", tmp_path / "old", GOAL)
    assert convert(tmp_path, "3DBall") == 2 and "as it was before your change" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["old"]
