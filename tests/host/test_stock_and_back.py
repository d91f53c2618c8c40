"""One run through stock's trainer and ours, by the real commands."""

import json

import pytest

from mlagents_transfer.cli import main
from mlagents_transfer.sources.events import read_points
from tests.agents import POCA, PPO
from tests.running import toy

SCENE = {"continuous": 0, "branches": [2], "rounds": 8}
CURRICULUM = [
    {
        "name": "Easy",
        "value": 0,
        "completion_criteria": {"measure": "progress", "behavior": "Toy", "threshold": 0.1},
    },
    {"name": "Hard", "value": 0},
]


def config(trainer_type, steps):
    section = toy(trainer_type, steps, top={"summary_freq": 512, "keep_checkpoints": 1}, learning_rate=0.03)
    return {
        "behaviors": {"Toy": section | {"checkpoint_interval": 512}},
        "environment_parameters": {"level": {"curriculum": CURRICULUM}},
    }


def test_a_run_goes_to_ours_and_back_twice_and_keeps_its_return(project, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    project.learn(config("ppo", 2048), scene=SCENE, run="a")
    first = project.curve("a")[-1]
    assert first > 7
    for number, (old, new) in enumerate([("a", "b"), ("b", "c")]):
        numbered = {path: path.read_bytes() for path in (project.results / old / "Toy").glob("Toy-*")}
        log = project.learn(config(PPO, 3072 + 2048 * number), "--resume", scene=SCENE, run=old)
        assert "is in lesson 'Hard'" in log and "'Easy'" not in log and "[WARNING]" not in log
        assert numbered and all(path.read_bytes() == data for path, data in numbered.items())
        assert main(["export", old, "--stock", "--run-id", new]) == 0
        log = project.learn(config("ppo", 4096 + 2048 * number), "--resume", scene=SCENE, run=new)
        assert f"Resuming training from step {project.checkpoint(old).step}" in log
        assert "'Easy'" not in log and "[WARNING]" not in log
        assert (project.results / old / "Toy/checkpoint.pt").is_file()
    curve = project.curve("c")
    assert len(curve) >= 11 and curve[4:].min() >= 0.95 * first
    assert "mlagents-learn results/c/configuration.yaml --resume" in capsys.readouterr().out
    assert main(["export", "a", "--stock", "--run-id", "d"]) == 0
    log = project.start_with(["results/d/configuration.yaml", "--resume"], None).ends()
    assert "trainer_type:\tppo\n" in log and "Resuming training from step" in log
    assert main(["export", "c", "--stock"]) == main(["export", "a", "--stock", "--run-id", "b"]) == 2


def test_a_finished_stock_run_is_left_as_it_is(project):
    project.learn(toy("ppo"))
    files = {path: data for path, data in project.files().items() if path.suffix in (".pt", ".onnx")}
    assert "has reached its max_steps, 128. Raise that" in project.learn(toy(PPO), "--resume")
    assert files.items() <= project.files().items()


def test_self_play_goes_on_with_its_elo_and_may_face_an_agent_from_before_an_edit(project, monkeypatch):
    def status(run):
        return json.loads((project.results / run / "run_logs/training_status.json").read_text())["Toy"]

    def play(trainer_type, steps, **keys):
        self_play = {"save_steps": 500, "team_change": 100_000, "swap_steps": 100}
        return toy(trainer_type, steps, top={"self_play": self_play, "summary_freq": 256}, **keys)

    monkeypatch.chdir(project.folder)
    game = {"game": True, "continuous": 0, "branches": [2], "rounds": 4}
    project.learn(play("poca", 2048, learning_rate=0.01), scene=game)
    rating = status("run")["elo"]
    project.learn(play(POCA, 2400), "--resume", scene=game)
    ratings = [
        point.scalars["Self-play/ELO"]
        for point in read_points(project.results / "run/Toy")
        if point.step > 2100
    ]
    assert rating > 1210 and ratings[0] == pytest.approx(rating, abs=10)
    assert main(["export", "run", "--stock"]) == 0 and status("run_stock")["elo"] == status("run")["elo"]
    keys = {"opponents": ["results/run/Toy.onnx"], "opponent_share": 1, "learning_rate": 0}
    log = project.learn(play(POCA, 1024, **keys), scene=game | {"sensors": ["wide"]}, run="beginner")
    assert "may play against results/run/Toy.onnx" in log
    # A beginner draws even with itself, and loses nearly every game to that agent.
    assert project.curve("beginner").mean() < -0.6
    assert status("beginner")["opponent_elos"]["results/run/Toy.onnx"] > status("run")["elo"]
