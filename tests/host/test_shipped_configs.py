import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from mlagents_transfer.host import launch

CONFIGS = Path(__file__).parents[2] / "config"
# Source: its scene, then each config that starts from it, with its own.
FAMILIES = {
    "3DBall": (
        "3DBall",
        {
            "3DBallHardTransfer": "3DBallHard",
            "3DBallHardTeach": "3DBallHard --teacher-sensor",
            "Visual3DBallTeach": "Visual3DBall --teacher-sensor",
        },
    ),
    "3DBallHard": ("3DBallHard", {}),
    "3DBallPaper": ("3DBall", {"3DBallHardPaperTransfer": "3DBallHard"}),
    "CartPole": ("CartPole", {"CartPolePixelsTransfer": "CartPolePixels --observation difference"}),
    "CartPolePixels": ("CartPolePixels", {}),
    "Routes": ("Routes", {}),
    "Forager": ("Forager", {}),
    "Courier": ("Courier", {}),
    "Dungeon": ("Dungeon", {}),
    "Race": ("Race", {}),
    "CrawlerStatic": ("CrawlerStatic", {"CrawlerStaticTransfer": "CrawlerStaticTarget"}),
    "CrawlerStaticOpbuffer": ("CrawlerStatic", {}),
    "CrawlerStaticVar": ("CrawlerStatic", {}),
    "3DBallEarth": ("3DBall", {"3DBallHeavyTransfer": "3DBall"}),
}


def test_every_shipped_config_is_started_here():
    assert {path.stem for path in CONFIGS.glob("*/*.yaml")} == {
        *FAMILIES,
        *(name for _, targets in FAMILIES.values() for name in targets),
    }


def shortened(path):
    config = yaml.safe_load(path.read_text())
    (settings,) = config["behaviors"].values()
    settings.pop("transfer", None)
    settings.update(max_steps=96, time_horizon=4, summary_freq=32)
    settings["hyperparameters"].update(batch_size=16, buffer_size=32)
    if "self_play" in settings:
        settings["self_play"]["team_change"] = 64
    if "buffer_init_steps" in settings["hyperparameters"]:
        settings["hyperparameters"]["buffer_init_steps"] = 0
    return config


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(CONFIGS.glob("*/*.yaml")) if path.stem in FAMILIES],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_it_trains_without_a_warning(project, path):
    scene, targets = FAMILIES[path.stem]
    logs = [project.learn(shortened(path), env=launch.PLAYER, scene=scene)]
    for name, scene in targets.items():
        logs.append(
            project.learn(
                shortened(path.with_stem(name)),
                "--initialize-from",
                "run",
                env=launch.PLAYER,
                scene=scene,
                run=name,
            )
        )
        assert "starts from" in logs[-1]
    warnings = [line for log in logs for line in log.splitlines() if "[WARNING]" in line]
    # These runs are too short for any episode to confirm a transfer, and must say so.
    assert [line for line in warnings if not ("ended before its" in line or "is a guess" in line)] == []
    assert all("Copied" in log for log in logs)


@pytest.mark.xdist_group("editor")
@pytest.mark.parametrize(
    "path",
    [path for path in sorted(CONFIGS.glob("*/*.yaml")) if "transfer:\n" in path.read_text()],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_a_source_starts_exactly_as_written_in_the_editor(project, path):
    running = project.start_with([str(path)])
    with subprocess.Popen([launch.player_path(), "--scene", FAMILIES[path.stem][0]]) as editor:
        running.wait_for(" until step ")
        editor.send_signal(signal.SIGINT)
    assert "target was not started" in running.ends()
