"""Start a build, or wait for the Editor, outside `mlagents-learn`."""

import argparse
import contextlib
import logging
import math
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mlagents.trainers.settings import ParameterRandomizationSettings
from mlagents_envs import env_utils
from mlagents_envs.base_env import BaseEnv
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.exception import UnityException, UnityWorkerInUseException
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel

from mlagents_transfer.errors import UserError
from mlagents_transfer.host import launch


def add_scene_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--env", metavar="PATH", help=f"a Unity build, or {launch.PLAYER}; without it, the Editor")
    add("--seed", type=int, default=0, help="of the scene and of the sampled actions; default 0")
    add("--parameter", action="append", default=[], metavar="KEY=VALUE", help="an environment parameter")
    add("--no-graphics", action="store_true", help="do not render; for scenes without cameras")
    add("--env-args", nargs=argparse.REMAINDER, default=[], help="passed to the player; must come last")


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**31:
        raise UserError(f"--seed must be from 0 to {2**31 - 1}, not {seed}.")


def read_parameter(text: str) -> tuple[str, float]:
    key, _, value = text.partition("=")
    with contextlib.suppress(ValueError):
        if key and key.isascii() and math.isfinite(float(value)):
            return key, float(value)
    raise UserError(f"--parameter takes a name and a number, such as gravity=20, not {text!r}.")


def teams_by_behavior(scene: BaseEnv) -> dict[str, list[str]]:
    """The full names of each behaviour's teams."""
    teams: dict[str, list[str]] = {}
    for team in sorted(scene.behavior_specs):
        teams.setdefault(team.partition("?")[0], []).append(team)
    return teams


@contextlib.contextmanager
def open_scene(
    env: str | None,
    env_args: Sequence[str],
    seed: int,
    parameters: Mapping[str, ParameterRandomizationSettings],
    no_graphics: bool,
) -> Iterator[BaseEnv]:
    if env is None:
        if env_args:
            raise UserError("--env-args needs --env: the Editor takes no arguments.")
        print("Press Play in the Unity Editor.", file=sys.stderr)
    elif env_utils.validate_environment_path(env) is None:
        raise UserError(f"There is no player at {env}. Give --env a Unity build, or {launch.PLAYER}.")
    # A player inherits our terminal unless this logger has a level above DEBUG, and it starts with none.
    env_utils.logger.setLevel(env_utils.logger.level or logging.WARNING)
    engine, settings = EngineConfigurationChannel(), EnvironmentParametersChannel()
    # The clock settings of `mlagents-learn`. Without them a build plays in real time.
    engine.set_configuration_parameters(time_scale=20, target_frame_rate=-1, capture_frame_rate=60)
    for key, value in parameters.items():
        value.apply(key, settings)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs:
        try:
            scene = UnityEnvironment(
                env,
                base_port=None if env is None else launch.free_port(),
                seed=seed,
                no_graphics=no_graphics,
                timeout_wait=300 if env is None else 60,
                additional_args=list(env_args),
                side_channels=[engine, settings, StatsSideChannel()],
                log_folder=logs,
            )
            with contextlib.closing(scene):
                scene.reset()
                yield scene
        except UnityWorkerInUseException:
            raise UserError(launch.why_port_is_taken(is_editor=env is None)) from None
        except UnityException as error:
            raise UserError(f"The scene stopped: {error}{_log_tail(Path(logs))}") from error


def _log_tail(folder: Path) -> str:
    lines = [line for log in folder.iterdir() for line in log.read_text(errors="replace").splitlines()]
    return "\n  ".join(["\nThe player's log ends with:", *lines[-10:]]) if lines else ""
