"""Finding the mapping and reporting on the skill, through the real commands.

The toy's cue is in one value of its vector, and the others are noise.
"""

import json
import shutil

import pytest

from mlagents_transfer.checkpoint.reading import read_checkpoint
from mlagents_transfer.cli import main
from mlagents_transfer.sources.events import read_points
from mlagents_transfer.sources.paths import numbered_files
from tests.agents import PPO, SAC
from tests.running import toy, trained

OLD = {"continuous": 0, "branches": [2], "rounds": 8, "sensors": [2], "cue_at": 1}
INSERTED = OLD | {"sensors": [3], "cue_at": 2}
QUICK = {"reward_signals": {"extrinsic": {"gamma": 0}}, "summary_freq": 256}
FOUND = "in use: VectorSensor_size3: the source's obs_0; new column "

pytestmark = pytest.mark.xdist_group("search")  # so that one worker alone trains `old`


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A stock run that earns nearly all 8. Its other value is noise."""
    project = trained(tmp_path_factory.mktemp("old"), toy("ppo", 2560, top=QUICK, learning_rate=0.01), OLD)
    assert project.curve()[-1] > 6
    return project.results / "run"


def target(trainer_type=PPO, steps=3072, **keys):
    return toy(trainer_type, steps, top=QUICK, learning_rate=0, **keys)


def test_an_inserted_value_is_found_and_no_map_is_printed_that_may_be_wrong(project, old):
    log = project.learn(target(), "--initialize-from", old, scene=INSERTED)
    assert FOUND in log and "The skill arrived" in log and "[WARNING]" not in log
    assert project.curve()[0] < 4 and project.curve()[-1] > 6
    last = read_points(project.results / "run/Toy")[-1].scalars
    assert min(last["Transfer/Source Return"], last["Transfer/Start Return"]) > 6

    assert "new_columns: [" not in log and "[0] -1 or 1; [1] -1 or 1" in log
    stated = {"sensor_map": {"VectorSensor": {"new_columns": [0]}}}
    log = project.learn(target(steps=512, **stated), "--initialize-from", old, scene=INSERTED, run="stated")
    assert "first guess" not in log and project.curve("stated")[0] > 6


def test_a_teacher_is_checked_and_its_student_reported(project, old):
    config = target(SAC, 6144, teacher_steps=20_000, steps_per_update=1000)
    log = project.learn(config, "--initialize-from", old / "Toy.onnx", scene=INSERTED)
    assert FOUND in log and "The skill arrived" in log and "[WARNING]" not in log
    assert project.curve()[-1] > 5


def test_an_unchanged_scene_spends_no_step_on_trials(project, old):
    log = project.learn(target(steps=512), "--initialize-from", old, scene=OLD)
    assert (
        "The skill arrived" in log
        and project.checkpoint().states["Optimizer:after_step"]["skipped_steps"] == 0
    )


def test_a_skill_that_no_mapping_saves_gets_the_warning(project, old):
    log = project.learn(target(), "--initialize-from", old, scene=INSERTED | {"cue_at": 9})
    warning, guess, restart = [line for line in log.splitlines() if "[WARNING]" in line]
    assert "starts again from scratch" in restart
    assert "the source ended at " in warning and "did not arrive" in warning and "physics" in warning
    assert "is a guess" in guess and "in Unity" not in log


def test_the_search_goes_on_after_a_resume_without_the_source(project, old):
    copy = shutil.copytree(old, project.folder / "copy")
    config = target() | {"checkpoint_interval": 64, "keep_checkpoints": 99}
    project.learn(config, "--initialize-from", copy, scene=INSERTED)
    shutil.rmtree(copy)
    folder = project.results / "run/Toy"
    stored = [read_checkpoint(path) for _, path in sorted(numbered_files(folder, "Toy", ".pt").items())]
    searching = [
        item for item in stored if item.states["supervision"]["supervisor"]["check"]["phase"] == "searching"
    ]
    shutil.copy(searching[-1].path, folder / "checkpoint.pt")
    log = project.learn(config, "--resume", scene=INSERTED)
    assert "the first guess" not in log and FOUND in log and project.curve()[-1] > 6


def test_with_nothing_to_compare_with_the_log_says_so(project, old):
    shutil.copy(old / "Toy.onnx", project.folder)
    log = project.learn(target(steps=512), "--initialize-from", project.folder / "Toy.onnx", scene=OLD)
    assert "There is nothing to compare with" in log and "arrived" not in log


def test_a_source_that_does_worse_than_random_actions_is_dropped(project):
    """The cue is the only value, so no mapping can turn the source into a random player."""
    scene = OLD | {"sensors": [1], "cue_at": 0}
    project.learn(toy("ppo", 1536, top=QUICK, learning_rate=0.01), scene=scene, run="old")
    config = toy(PPO, 3072, top=QUICK, learning_rate=0.01)
    log = project.learn(config, "--initialize-from", "old", scene=scene | {"inverted": True})
    assert "starts again from scratch" in log and "did not arrive" in log
    assert project.checkpoint().history.method is None and project.curve()[-1] > 5


def test_preview_prints_the_mapping_and_its_return_and_writes_nothing(project, old, capsys, monkeypatch):
    monkeypatch.chdir(project.folder)
    config = project.write({"behaviors": {"Toy": target()}})
    before = set(project.folder.rglob("*"))
    scene = ["--env", str(project.player), "--env-args", "--scene", json.dumps(INSERTED)]
    assert main(["preview", str(config), "--initialize-from", str(old), *scene]) == 0
    out = capsys.readouterr().out
    assert "new column 2" in out and FOUND in out and "the source ended at" in out and "WARNING" not in out
    assert float(out.split("starts at a return of ")[1].split()[0]) > 6
    assert set(project.folder.rglob("*")) == before
    assert main(["preview", str(config), *scene]) == 2 and "--initialize-from" in capsys.readouterr().err
