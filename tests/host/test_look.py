"""Finding the mapping by the scene's values, through the real commands.

Each value of the toy's vector has a size of its own, and one of them is the cue.
"""

import json
import re
import shutil

import pytest
import yaml

from mlagents_transfer.cli import main
from mlagents_transfer.sources.events import event_files
from tests.host.test_search import QUICK, target
from tests.running import toy, trained


def scene(*sizes, cue_at):
    sizes += (0, 0, 1) * 4
    return {
        "continuous": 0,
        "branches": [2],
        "rounds": 8,
        "sensors": [len(sizes)],
        "cue_at": cue_at,
        "sizes": sizes,
    }


OLD, INSERTED = scene(0.1, 0, 3, 0, 0.1, cue_at=2), scene(0.1, 40, 40, 40, 0, 3, 0, 0.1, cue_at=5)

pytestmark = pytest.mark.xdist_group("look")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A stock run with no normaliser."""
    project = trained(tmp_path_factory.mktemp("old"), toy("ppo", 2048, top=QUICK, learning_rate=0.01), OLD)
    assert project.curve()[-1] > 6
    return project.results / "run"


def test_inserted_values_are_known_without_a_trial_and_the_map_pastes_back(project, old):
    log = project.learn(target(steps=1536), "--initialize-from", old, scene=INSERTED)
    assert "new columns 1-3" in log and "tries the likeliest" not in log and "[WARNING]" not in log
    assert "the mapping is known" in log and project.curve()[-1] > 6
    stated = yaml.safe_load("\n".join(log[log.index("\nsensor_map:") + 1 :].splitlines()[:2]))
    log = project.learn(target(steps=512, **stated), "--initialize-from", old, scene=INSERTED, run="stated")
    assert "mapping" not in log and project.curve("stated")[0] > 6


def test_a_miscounted_map_is_named_and_replaced(project, old):
    config = target(sensor_map={"VectorSensor": {"new_columns": "4-6"}})
    log = project.learn(config, "--initialize-from", old, scene=INSERTED)
    assert "[WARNING] Toy: another mapping fits the scene better than the one in your config" in log
    assert project.curve()[-1] > 6


@pytest.mark.parametrize(
    ("edited", "text"),
    [
        (scene(3, 0, 0.1, 0, 0.1, cue_at=0), "from the old"),
        (scene(0.1, 0, 0.01, 0, 0.1, cue_at=2), "column 2 times"),
    ],
    ids=["moved", "in other units"],
)
def test_an_edit_that_keeps_the_size_is_found_without_tensorboard_files(project, old, edited, text):
    copy = shutil.copytree(old, project.folder / "copy")
    for file in event_files(copy / "Toy"):
        file.unlink()
    log = project.learn(target(steps=4096), "--initialize-from", copy, scene=edited)
    assert text in log and project.curve()[-1] > 6


def test_new_rewards_start_no_search_and_blame_no_mapping(project, old):
    config = {"behaviors": {"Toy": target(steps=1536)}, "environment_parameters": {"bonus": -1}}
    log = project.learn(config, "--initialize-from", old, scene=OLD)
    assert "the same inputs as its source, and another return" in log and "mapping" not in log


def test_adapt_writes_a_model_that_plays_the_edited_scene(project, old, capsys, monkeypatch):
    monkeypatch.chdir(project.folder)
    config = project.write({"behaviors": {"Toy": target()}})

    def adapt(edited, out, *flags):
        player = ["--env", str(project.player), "--env-args", "--scene", json.dumps(edited)]
        return main(
            ["adapt", str(config), "--initialize-from", str(old), "--out", out, *flags, *player]
        ), player

    code, player = adapt(INSERTED, "new.onnx")
    assert code == 0 and "Put it in Unity" in capsys.readouterr().out
    assert main(["evaluate", "new.onnx", *player]) == 0
    assert float(re.search(r"episodes: (\d+\.?\d*)", capsys.readouterr().out)[1]) > 6
    for out, message in (
        ("new.onnx", "add --force"),
        ("new.pt", "ends in .onnx"),
        ("no/new.onnx", "no folder"),
    ):
        assert adapt(INSERTED, out)[0] == 2 and message in capsys.readouterr().err
    assert (
        adapt(OLD | {"inverted": True}, "lost.onnx")[0] == 1 and not (project.folder / "lost.onnx").exists()
    )


def test_a_challenger_that_loses_leaves_the_agent_and_its_record_as_they_were(project, old):
    log = project.learn(target(steps=9000, warmup_steps=0), "--initialize-from", old, scene=INSERTED)
    assert "hardly uses its new inputs" in log and "The agent goes on." in log
    assert "columns 1-3 of VectorSensor_size20: its actions hardly depend on that" in log
    assert project.curve()[2:].min() > 6 and "in Unity" in log
