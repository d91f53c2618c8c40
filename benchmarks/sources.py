"""Runs from scratch in the stand-in scenes, for benchmarks that edit those scenes."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmarks import direct
from benchmarks.tasks.task import SHIPPED
from mlagents_transfer.host import launch

_WEAK_SHARE = 0.5  # of the config's steps
_SEED = 1
_COURIERS = ("Crowd", "Steering")  # with 201 values, and with continuous actions


class Old(NamedTuple):
    scene: str  # Courier, Forager, or a kind of Courier
    trainer: str  # stock or ours
    normalize: str  # raw or normalized
    strength: str  # weak or strong
    algorithm: str = "ppo"

    @property
    def name(self) -> str:
        return "-".join(self).removesuffix("-ppo")

    @property
    def behavior(self) -> str:
        return "Courier" if self.scene in _COURIERS else self.scene

    @property
    def env_args(self) -> list[str]:
        return [
            "--scene",
            self.behavior,
            *(["--edit", self.scene.lower()] if self.scene in _COURIERS else []),
        ]

    def config(self, is_stock: bool = False) -> dict:
        config = yaml.safe_load((SHIPPED / f"{self.algorithm}_transfer/{self.behavior}.yaml").read_text())
        section = config["behaviors"][self.behavior]
        section["trainer_type"] = self.algorithm + ("" if is_stock else "_transfer")
        section["network_settings"]["normalize"] = self.normalize == "normalized"
        section["max_steps"] = int(section["max_steps"] * (_WEAK_SHARE if self.strength == "weak" else 1))
        return config

    def trained(self, out: Path) -> Path:
        run = out / self.name
        if not (run / f"{self.behavior}.onnx").exists():
            train(run, self.config(is_stock=self.trainer == "stock"), _SEED, self.env_args[1:])
        return run


def train(run: Path, config: dict, seed: int, scene: Sequence[str], flags: Sequence[str] = ()) -> None:
    """`scene` is a name and the player's flags. The config and the log go beside the run."""
    run.with_suffix(".yaml").write_text(yaml.safe_dump(config))
    place = [f"--results-dir={run.parent}", f"--run-id={run.name}", f"--seed={seed}", "--force"]
    player = [f"--env={launch.player_path()}", "--env-args", "--scene", *scene]
    if direct.run([str(run.with_suffix(".yaml")), *place, *flags, *player], run.with_suffix(".log")):
        sys.exit(f"{run} failed: see {run.with_suffix('.log')}.")
