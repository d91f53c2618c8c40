"""Slips and odd scenes of everyday work, and what the log says."""

import re
import shutil
import socket

import pytest
import torch
import yaml
from PIL import Image

from mlagents_transfer.cli import main
from mlagents_transfer.host import launch
from tests.agents import POCA, PPO, SAC
from tests.running import toy


def test_a_port_that_is_in_use_gets_one_sentence(project):
    with socket.create_server(("localhost", port := launch.free_port())):
        assert "--base-port" in project.start(toy(PPO), "--base-port", port).refused()


@pytest.mark.parametrize("name", ["BlueEyes", "PurpleEyes"])
def test_either_teams_names_serve(project, name):
    teams = [{"team": 0, "sensors": ["blue", "vector"]}, {"team": 1, "sensors": ["purple", "vector"]}]
    top = {"self_play": {"save_steps": 100}}
    project.learn(toy(PPO, top=top), scene=teams, run="old")
    keys = {"teacher_sensors": [name], "sensor_map": {name: name}}
    log = project.learn(toy(PPO, top=top, **keys), "--initialize-from", "old", scene=teams)
    assert re.search(r"BlueEyes \(2\) +the source's BlueEyes, for the teacher only", log)


@pytest.mark.parametrize(("old", "new"), [("ppo", PPO), (SAC, SAC), (POCA, POCA)])
def test_a_sensor_of_size_0_trains_and_transfers(project, old, new):
    network = {"normalize": True}
    project.learn(toy(old, network=network), scene={"sensors": ["empty", "vector"]}, run="old")
    log = project.learn(
        toy(new, 2048, network), "--initialize-from", "old", scene={"sensors": ["empty", "wide"]}
    )
    assert "method: copy" in log and project.checkpoint().manifest.sensors[0].shape == (0,)


def test_a_behaviour_that_appears_late_is_previewed_converted_and_evaluated(project, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    config = project.write({"default_settings": toy(PPO)})
    project.learn(config, scene={"late": 3}, run="old")
    scene = ["--env", str(project.player), "--env-args", "--mlagents-scene-name", '{"late": 30}']
    assert main(["preview", str(config), "--initialize-from", "old", "--episodes", "0", *scene]) == 0
    assert main(["convert", "old", "--steps", "3000", *scene]) == 0
    assert main(["evaluate", "old", "--behavior", "Late", "--episodes", "8", *scene]) == 0
    out = capsys.readouterr().out
    assert "Late starts from" in out and "Converted Late, Toy." in out and "over 8 episodes" in out


def test_the_log_shows_what_was_set_and_how_far_it_is_and_ends_with_a_picture(project, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    project.learn(toy("ppo", 1024, learning_rate=0.01), run="my old")
    for events in project.results.glob("*/*/events.*"):
        events.with_name(f"{events.name}.meta").write_text("fileFormatVersion: 2\n")
    log = project.learn(toy(PPO, 1024, {"num_layers": 2}), "--initialize-from", "my old")
    opening = log[log.index("Your settings for Toy:") : log.index("Step: ")]
    assert len(opening.splitlines()) < 20 and "None" not in opening and "  num_layers: 2" in opening
    assert (
        "cannot copy the old network: num_layers was 1, and is 2 now\n" in opening
        and "until step 1,024" in opening
    )
    assert re.search(r"Step: 512\..* 50% done, about \d+ s left\.", log) and "100% done." in log
    assert Image.open(project.results / "run/Toy.png").size == (800, 450)
    project.learn(toy(PPO, 1024), "--initialize-from", "my old", run="kept")
    assert main(["inspect", "kept"]) == main(["report", "run", "my old", "--out", "report"]) == 0
    out = capsys.readouterr().out
    assert "the source's obs_0" in out and "Verdict: " in out and "Verdict: The run ended" not in out
    assert "the algorithm was PPO, and is SAC now" in project.learn(
        toy(SAC), "--initialize-from", "my old", run="sac"
    )


def test_a_source_that_ended_in_nan_gives_way_to_its_newest_sound_checkpoint(project):
    project.learn(toy("ppo", top={"checkpoint_interval": 64}), run="old")
    folder = project.results / "old/Toy"
    states = torch.load(folder / "checkpoint.pt")
    states["Policy"]["action_model._continuous_distribution.mu.weight"].fill_(torch.nan)
    torch.save(states, folder / "checkpoint.pt")
    last, sound, *_ = sorted(folder.glob("Toy-*.pt"), key=lambda path: -int(path.stem[4:]))
    shutil.copy(folder / "checkpoint.pt", last)
    assert f"the newest sound one, results/old/Toy/{sound.name}" in project.learn(
        toy(PPO), "--initialize-from", "old"
    )


def lessons(measure, threshold):
    criteria = {"measure": measure, "behavior": "Toy", "threshold": threshold, "min_lesson_length": 16}
    first = {"name": "One", "value": 1, "completion_criteria": criteria | {"signal_smoothing": False}}
    return {"level": {"curriculum": [first, {"name": "Two", "value": 2}]}}


def test_a_shortened_curriculum_goes_on_with_its_last_lesson(project):
    project.learn({"behaviors": {"Toy": toy(PPO)}, "environment_parameters": lessons("progress", 0.1)})
    log = project.learn(
        {"behaviors": {"Toy": toy(PPO, 256)}, "environment_parameters": {"level": 2}}, "--resume"
    )
    assert "no longer has a lesson 2, so it goes on with its last" in log


def test_a_curriculum_advances_on_group_rewards_where_there_are_no_others(project):
    section = toy(
        POCA,
        2048,
        top={"self_play": {"save_steps": 5000, "play_against_latest_model_ratio": 0}},
        learning_rate=0.01,
    )
    config = {"behaviors": {"Toy": section}, "environment_parameters": lessons("reward", 0.3)}
    log = project.learn(config, scene={"game": True, "continuous": 0, "branches": [2], "rounds": 4})
    assert "is in lesson 'Two'" in log and "counts its group's only as long as" in log


def test_an_empty_config_gets_one_sentence(project):
    (project.folder / "empty.yaml").write_text("# to do\n")
    assert "holds no settings" in project.start(project.folder / "empty.yaml").refused()


def test_a_miscounted_map_shows_its_sum(project):
    project.learn(toy("ppo"), scene={"sensors": [40]}, run="old")
    config = toy(PPO, sensor_map=yaml.safe_load("{VectorSensor: {new_columns: [6, 8]}}"))
    assert (
        "40 and 2 make 42, not 43"
        in project.start(config, "--initialize-from", "old", scene={"sensors": [43]}).refused()
    )
