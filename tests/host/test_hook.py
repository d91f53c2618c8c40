import json
import os
import shlex
import signal
import subprocess
import sys

import pytest
import yaml

from mlagents_transfer.checkpoint.reading import part_key
from mlagents_transfer.config.layout import Part
from mlagents_transfer.host import chain, launch
from mlagents_transfer.host.orphans import is_alive
from tests.agents import PPO, SAC, same
from tests.running import toy, wait_until

PAPER = {"feature_size": 4, "predict_return": True}
OTHER_SCENE = json.dumps({"name": "Hard", "sensors": ["other"]})
FROZEN = {"load_model": True, "train_model": False, "train_action": False}


def source(steps=128, trainer_type=PPO, **block):
    return toy(
        trainer_type,
        steps,
        top={"transfer": {"config": "next/target.yaml", "scene": OTHER_SCENE, **block}},
        **PAPER,
    )


def write_target(project, steps=128, top=None, **keys):
    project.write(
        {"behaviors": {"Hard": toy(PPO, steps, top=top, **PAPER | FROZEN | keys)}}, "next/target.yaml"
    )


def test_a_chain_of_three_hands_on_its_models(project):
    third = {
        "config": "../third.yaml",
        "run_id": "third; $(run)",
        "num_envs": 2,
        "scene": json.dumps({"name": "Hard", "sensors": ["other", "wide"]}),
    }
    write_target(project, top={"transfer": third})
    project.write({"default_settings": toy(PPO, **PAPER)}, "third.yaml")
    log = project.learn(source(trainer_type=SAC))
    first, second, last = (
        project.checkpoint(),
        project.checkpoint("run_transfer", "Hard"),
        project.checkpoint("third; $(run)", "Hard"),
    )
    assert same(first.states[part_key(Part.DYNAMICS)], second.states[part_key(Part.DYNAMICS)])
    assert [item.history.method for item in (first, second, last)] == [
        None,
        "regularize",
        "graft",
    ]
    assert log.count("The source is complete") == 2 and (project.results / "run_transfer/Hard.onnx").is_file()
    settings = yaml.safe_load((project.results / "third; $(run)/configuration.yaml").read_text())[
        "env_settings"
    ]
    assert (settings["num_envs"], settings["seed"], settings["env_path"]) == (2, 1, str(project.player))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda project: (project.folder / "next/target.yaml").unlink(), "Cannot read the config"),
        (lambda project: write_target(project, feature_size=5), "feature_size was 4, and is 5 now"),
        (lambda project: write_target(project, lod_model=True), "Did you mean load_model"),
        (lambda project: write_target(project, top={"transfer": {"config": "../config.yaml"}}), "cycle"),
        (
            lambda project: write_target(
                project, top={"transfer": {"config": "../third.yaml", "run_id": "run"}}
            ),
            "earlier run of the chain",
        ),
        (
            lambda project: write_target(
                project, top={"transfer": {"config": "../third.yaml", "env": "nowhere"}}
            ),
            "no Unity build",
        ),
        (lambda project: (project.results / "run_transfer").mkdir(parents=True), "--force"),
    ],
)
def test_a_bad_target_is_refused_before_the_source_trains(project, change, message):
    write_target(project)
    project.write({"default_settings": toy(PPO, **PAPER)}, "third.yaml")
    change(project)
    assert message in project.start(source()).refused()
    assert not (project.results / "run").exists()


def test_a_chain_has_a_limit(project):
    for number in range(chain.MAX_RUNS + 1):
        project.write(
            {
                "default_settings": toy(
                    PPO, top={"transfer": {"config": f"{number + 1}.yaml", "run_id": f"r{number}"}}
                )
            },
            f"{number}.yaml",
        )
    assert "more than 32 runs" in project.start(project.folder / "0.yaml").refused()


def test_the_targets_failure_is_the_exit_code(project):
    write_target(project)
    failed = project.start(source(scene=json.dumps({"name": "Hard", "continuous": 3})))
    assert "the actions were 1 continuous, and are 3 continuous now" in failed.refused()
    assert (project.results / "run/Toy.onnx").is_file()


def test_no_target_follows_an_error(project):
    write_target(project)
    assert "not finite" in project.start(source(10**6), scene={"fault": "nan", "fault_at": 8}).refused()
    assert not (project.results / "run_transfer").exists()


def test_transfer_true_warns_and_trains(project):
    log = project.learn(toy(PPO, top={"transfer": True}))
    assert "names no target" in log and "config: Target.yaml" in log
    assert project.checkpoint().step >= 128


def test_an_interrupted_chain_resumes_at_its_unfinished_run(project):
    write_target(project, 10**7)
    running = project.start(source(10**7)).wait_for("Step: ")
    family = running.family()
    os.killpg(running.process.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
    assert "target was not started" in running.ends()
    assert not (project.results / "run_transfer").exists() and not any(map(is_alive, family))

    config = source(project.checkpoint().step + 128)
    running = project.start(config, "--resume").wait_for("Hard. Step: ")
    family = running.family()
    running.process.terminate()  # as `docker stop` does
    running.ends()
    assert not any(map(is_alive, family))
    finished_source, stopped_at = (
        (project.results / "run/Toy/checkpoint.pt").read_bytes(),
        project.checkpoint("run_transfer", "Hard").step,
    )

    write_target(project, stopped_at + 128)
    log = project.learn(config, "--resume")
    assert f"Resuming Hard from step {stopped_at}" in log and "Resuming Toy" not in log
    assert (project.results / "run/Toy/checkpoint.pt").read_bytes() == finished_source

    assert (
        "--force" in project.start(source(10**7), "--resume").refused()
    )  # its target came from less training
    write_target(project, 10**7)
    running = project.start(source(), "--force").wait_for("Hard. Step: ")
    assert "Resuming" not in running.log
    family = running.family()
    running.process.kill()
    wait_until(lambda: not any(map(is_alive, family)), 20)


@pytest.mark.xdist_group("editor")
def test_in_the_editor_it_asks_for_the_scene_and_waits_for_play(project):
    def play(scene):
        return subprocess.Popen([launch.player_path(), "--scene", scene])

    project.write({"default_settings": toy(PPO, 10**7, **PAPER | FROZEN)}, "next/target.yaml")
    running = project.start({"default_settings": source(scene="3DBallHard")}, env=False)
    assert play("3DBall").wait(60) == 0
    running.wait_for("Open the scene 3DBallHard in the Unity Editor, then press Play.")
    play("3DBall").wait(60)
    message = running.refused()
    assert "playing the source's scene" in message and not list(project.results.glob("run_transfer/*/*.pt"))
    running = project.start_with(
        shlex.split(message.split("To continue with the target: mlagents-learn ")[1].splitlines()[0])
    )
    with play("3DBallHard") as editor:
        running.wait_for("3DBallHard. Step: ")
        editor.send_signal(signal.SIGINT)  # Stop
    running.ends()
    assert (project.results / "run_transfer/3DBallHard.onnx").is_file()


@pytest.mark.parametrize("module", ["learn", "run_experiment"])
def test_the_hook_works_through_ml_agents_other_entry_points(project, module):
    write_target(project)
    env = {"env_path": str(project.player), "base_port": launch.free_port(), "seed": 1}
    path = project.write(
        {"behaviors": {"Toy": source()}, "env_settings": env, "checkpoint_settings": {"run_id": "run"}}
    )
    subprocess.run(
        [sys.executable, "-m", f"mlagents.trainers.{module}", path],
        cwd=project.folder,
        check=True,
        timeout=180,
    )
    assert project.checkpoint("run_transfer", "Hard").history.origins[Part.DYNAMICS] == "loaded"


def test_a_target_may_not_overwrite_the_first_runs_source(project):
    project.learn(toy(PPO, **PAPER), run="old")
    write_target(project)
    before = project.files()
    message = project.start(source(run_id="old"), "--initialize-from", "old", "--force").refused()
    assert "would overwrite an earlier run's source" in message and project.files() == before


def test_deterministic_reaches_the_target(project):
    write_target(project)
    project.learn(source(), "--deterministic")
    for run in ("run", "run_transfer"):
        assert "deterministic: true" in (project.results / run / "configuration.yaml").read_text()


def test_a_source_that_stops_early_has_completed(project):
    write_target(project)
    config = source(steps=100_000)
    config["hyperparameters"]["stop_return"] = -2
    log = project.learn(config)
    step = project.checkpoint().step
    assert "stops early" in log and "The source is complete" in log and step < 5000
    assert (project.results / "run/Toy.onnx").is_file() and project.checkpoint("run_transfer", "Hard")
    assert "The source is complete" in project.learn(config, "--resume") and project.checkpoint().step == step
