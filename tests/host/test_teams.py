"""POCA and self-play through the real command. In the toy game, the team that better repeats its cue wins."""

import json
import math
import re
import shutil
import subprocess
import sys

import pytest

from mlagents_transfer.checkpoint.reading import read_checkpoint
from mlagents_transfer.host.launch import PLAYER
from mlagents_transfer.sources.events import read_points
from tests.agents import POCA, PPO, same
from tests.conftest import ROOT
from tests.running import toy, trained

OLD = {"continuous": 0, "branches": [2], "rounds": 3, "sensors": [2], "cue_at": 1, "game": True}
INSERTED = OLD | {"sensors": [3], "cue_at": 2}
SELF_PLAY = {"self_play": {"save_steps": 1000, "team_change": 2500, "swap_steps": 500}, "summary_freq": 256}

pytestmark = pytest.mark.xdist_group("teams")  # so that one worker alone trains `old`


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    project = trained(
        tmp_path_factory.mktemp("old"), toy("poca", 3000, top=SELF_PLAY, learning_rate=0.01), OLD
    )
    return project.results / "run"


def values(run, name, behavior="Toy"):
    return [point.scalars[name] for point in read_points(run / behavior) if name in point.scalars]


def last(run, name, behavior="Toy"):
    return values(run, name, behavior)[-1]


def assert_evenly_matched(run, log):
    """Two good teams draw nearly every game, so a match's win rate may rest on three or four."""
    found = re.findall(r"wins (\d+)% of (\d+) decided games against", log)
    matches = [(int(percent) / 100, int(decided)) for percent, decided in found]
    lead = sum((2 * rate - 1) * decided for rate, decided in matches)
    assert abs(lead) <= 3 * math.sqrt(sum(decided for _, decided in matches))
    assert last(run, "Transfer/Win Rate") == pytest.approx(matches[-1][0], abs=0.01)


def test_the_source_is_the_opponent_by_which_the_mapping_is_found_and_the_skill_judged(project, old):
    copy = shutil.copytree(old, project.folder / "copy")
    config = toy(POCA, 9000, top=SELF_PLAY, learning_rate=0)
    log = project.learn(config, "--initialize-from", copy, scene=INSERTED)
    assert (
        "in use: VectorSensor_size3: the source's obs_0; new column " in log
        and "against its source. The skill arrived" in log
        and "[WARNING]" not in log
    )
    rating = last(old, "Self-play/ELO")
    assert f"its source's ELO, {rating:,.0f}" in log and rating > 1205
    assert last(project.results / "run", "Self-play/ELO") == pytest.approx(rating, abs=20)
    assert_evenly_matched(project.results / "run", log)
    shutil.rmtree(copy)
    log = project.learn(config | {"max_steps": 10200}, "--resume", scene=INSERTED)
    assert "decided games against its source." in log and log.count("arrived") == 1  # in the last line
    assert (project.results / "run/Toy-best.onnx").is_file()
    status = json.loads((project.results / "run/run_logs/training_status.json").read_text())
    assert status["Toy"]["source_elo"] == pytest.approx(rating)


def test_a_source_that_is_only_a_match_for_itself_gets_the_warning(project, old):
    config = toy(PPO, 12000, top=SELF_PLAY, learning_rate=0)
    log = project.learn(config, "--initialize-from", old, scene=INSERTED | {"cue_at": 9})
    assert "hardly better than random actions. The skill did not arrive" in log and "skill arrived" not in log


@pytest.mark.long
def test_a_student_catches_up_with_its_source(project, old):
    config = toy(POCA, 8000, top=SELF_PLAY, learning_rate=0, search_episodes=0)
    log = project.learn(config, "--initialize-from", old / "Toy.onnx", scene=OLD)
    rates = [int(rate) for rate in re.findall(r"wins (\d+)% of \d+ decided games against", log)]
    # Two good teams draw nearly every game, so at the end only the score with draws says anything.
    assert int(re.search(r"it scores (\d+)%", log)[1]) > 45
    assert rates[0] < 30 and "still being taught" in log and "a match for its source" in log


@pytest.mark.long
def test_two_behaviours_each_play_the_others_source(project):
    scene, config = (
        OLD | {"second_name": "Other"},
        {"default_settings": toy(PPO, 3000, top=SELF_PLAY, learning_rate=0.01)},
    )
    project.learn(config, scene=scene, run="old")
    config["default_settings"]["hyperparameters"] |= {"learning_rate": 0, "search_episodes": 0}
    log = project.learn(config, "--initialize-from", "old", scene=scene)
    assert all(re.search(rf"{name} wins \d+% of \d+ decided games against", log) for name in ("Toy", "Other"))


@pytest.mark.long
def test_the_benchmarks_scene_in_the_trainers_process_gives_the_same_weights(project):
    """It also shows that groups cross the wire, and that stock's statistics are there."""
    config = project.write({"default_settings": toy(POCA, 4000, top={"time_horizon": 16}, buffer_size=1000)})
    project.learn(config, env=PLAYER, scene="Dungeon")
    flags = [f"--results-dir={project.results}", "--run-id=direct", "--seed=1", f"--env={PLAYER}"]
    command = [sys.executable, "-m", "benchmarks.direct", config, *flags, "--env-args", "--scene", "Dungeon"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    wired, direct = (
        read_checkpoint(project.results / run / "Dungeon/checkpoint.pt") for run in ("run", "direct")
    )
    assert all(same(wired.states[key], direct.states[key]) for key in ("Part:policy", "Part:value"))
    assert wired.states["Part:value"]["v.max_agents"] == 2
    for name in (
        "Environment/Group Cumulative Reward",
        "Policy/Extrinsic Baseline Estimate",
        "Losses/Baseline Loss",
    ):
        found = values(project.results / "run", name, "Dungeon")
        assert found == pytest.approx(values(project.results / "direct", name, "Dungeon")) and any(found)
