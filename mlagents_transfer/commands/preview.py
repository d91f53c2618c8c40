"""`mlagents-transfer preview`: what a transfer would keep, add and lose. It trains and writes nothing."""

import argparse
import uuid
from pathlib import Path

from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
from mlagents.trainers.settings import RunOptions
from mlagents_envs.base_env import BaseEnv

from mlagents_transfer.commands.play import play
from mlagents_transfer.commands.rehearsal import Rehearsal
from mlagents_transfer.commands.scene import open_scene, teams_by_behavior
from mlagents_transfer.config.plan import if_unset, source_of
from mlagents_transfer.config.run_options import DEFAULTS, our_behaviors, parse_config
from mlagents_transfer.config.settings import SETTINGS
from mlagents_transfer.config.yaml_file import read_config
from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting.wording import printable
from mlagents_transfer.host import launch
from mlagents_transfer.host.preflight import check_run
from mlagents_transfer.methods.choice import choose
from mlagents_transfer.methods.transfer import Transfer, teacher_sensors
from mlagents_transfer.scene.spec import sensors_of
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.sources.paths import MissingBehaviorError, find_checkpoint
from mlagents_transfer.supervision.commands import Lesson

_DEFAULT_EPISODES = 32
_DEFAULT_STEPS = 200_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", type=Path, metavar="CONFIG.yaml", help="the config that you would train with")
    add("--initialize-from", metavar="RUN", help="the source, unless the config names it")
    add("--results-dir", metavar="FOLDER", help="where run ids are looked up; default results")
    add("--env", metavar="PATH", help=f"a Unity build, or {launch.PLAYER}; without it, the Editor")
    add(
        "--episodes",
        type=int,
        default=_DEFAULT_EPISODES,
        metavar="N",
        help="to measure the return; 0 plays none",
    )
    add("--max-steps", type=int, default=_DEFAULT_STEPS, metavar="N", help="to play at most; default 200000")
    add("--seed", type=int, default=0, help="default 0")
    add("--no-graphics", action="store_true", help="do not render; for scenes without cameras")
    add("--env-args", nargs=argparse.REMAINDER, help="passed to the player; must come last")


def run(args: argparse.Namespace) -> int:
    rehearse(args)
    return 0


def rehearse(args: argparse.Namespace) -> dict[str, Rehearsal]:
    """By behaviour, for those that a mapping serves."""
    if args.episodes < 0 or args.max_steps < 1 or not 0 <= args.seed < 2**31:
        raise UserError(
            f"--episodes must be at least 0, --max-steps at least 1, and --seed from 0 to {2**31 - 1}."
        )
    options = _checked_options(args)
    env = launch.resolve_env(args.env or options.env_settings.env_path)
    env_args = if_unset(args.env_args, options.env_settings.env_args or [])
    parameters = EnvironmentParameterManager(options.environment_parameters, args.seed).get_current_samplers()
    no_graphics = args.no_graphics or options.engine_settings.no_graphics
    with open_scene(env, env_args, args.seed, parameters, no_graphics) as scene:
        teams = teams_by_behavior(scene)
        found = {name: _start(scene, name, teams[name], options, args) for name in teams}
        rehearsals = {name: rehearsal for name, rehearsal in found.items() if rehearsal}
        # One that is done goes on playing, since the others may need it.
        for _ in play(scene, rehearsals) if args.episodes else ():
            if all([rehearsal.review() for rehearsal in rehearsals.values()]):  # noqa: C419 (each must be asked)
                break
    return rehearsals


def say(text: str) -> None:
    print("\n".join(map(printable, text.replace("\n\t", "\n  ").split("\n"))), flush=True)


def _checked_options(args: argparse.Namespace) -> RunOptions:
    config = parse_config(read_config(args.config))
    options, saving = config.options, config.options.checkpoint_settings
    saving.run_id, saving.resume = uuid.uuid4().hex, False  # so that it meets no earlier run
    saving.initialize_from = args.initialize_from or saving.initialize_from
    saving.results_dir = args.results_dir or saving.results_dir
    if not our_behaviors(options):
        raise UserError(
            f"No behaviour in {args.config} has trainer_type {' or '.join(SETTINGS)}. Change that first."
        )
    if not (saving.initialize_from or any(map(source_of, our_behaviors(options).values()))):
        raise UserError("There is no source to preview. Name your old run with --initialize-from.")
    for notice in config.notices + check_run(options, planned={}):
        say(notice)
    return options


def _start(
    scene: BaseEnv, behavior: str, teams: list[str], options: RunOptions, args: argparse.Namespace
) -> Rehearsal | None:
    settings = our_behaviors(options).get(behavior if behavior in options.behaviors else DEFAULTS)
    if settings is None or (named := source_of(settings)) is None:
        say(f"{behavior} is not transferred: the config gives it no source, or none of our trainers.")
        return None
    try:
        source = open_source(find_checkpoint(named, behavior))
    except MissingBehaviorError as error:
        say(f"{behavior} starts fresh. {error}")
        return None
    first_obs = scene.get_steps(teams[0])[0].obs
    method, transfer, lines = choose(
        Transfer.of(source, behavior, scene.behavior_specs[teams[0]], settings, first_obs)
    )
    say("\n\t".join(lines))
    if not method.uses_mapping():
        say(f"{behavior} starts as a beginner does, and gains from its source only in training.")
        return None
    hidden = teacher_sensors(behavior, sensors_of(scene.behavior_specs[teams[0]]), settings)
    lesson = dict.fromkeys(sorted(_curricula(options)), 0)
    return Rehearsal(
        transfer, hidden, Lesson(lesson, is_last=False), (args.episodes, args.max_steps), args.seed, say
    )


def _curricula(options: RunOptions) -> list[str]:
    return [name for name, item in (options.environment_parameters or {}).items() if len(item.curriculum) > 1]
