"""`mlagents-transfer preview`: what a transfer would keep, add and lose. It trains and writes nothing."""

import argparse
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
from mlagents.trainers.settings import RunOptions
from mlagents_envs.base_env import BehaviorSpec

from mlagents_transfer.commands.play import MAX_WAIT_STEPS, play, wait_for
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
from mlagents_transfer.project.project import Wanted
from mlagents_transfer.project.setups import Lookup, read_setups
from mlagents_transfer.scene.names import note_teams
from mlagents_transfer.scene.spec import behavior_spec, sensors_of
from mlagents_transfer.sources.opening import open_run
from mlagents_transfer.sources.paths import MissingBehaviorError, as_path, behaviors_in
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
        metavar="N",
        help=f"to measure the return; default {_DEFAULT_EPISODES}, or 0 if your project's files tell all",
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
    may_skip_scene, args.episodes = args.episodes is None, if_unset(args.episodes, _DEFAULT_EPISODES)
    if args.episodes < 0 or args.max_steps < 1 or not 0 <= args.seed < 2**31:
        raise UserError(
            f"--episodes must be at least 0, --max-steps at least 1, and --seed from 0 to {2**31 - 1}."
        )
    options = _checked_options(args)
    env = launch.resolve_env(args.env or options.env_settings.env_path)
    if env is None and may_skip_scene and (specs := _settled_by_files(options)):
        found = {name: _start(name, spec, (), options, args) for name, spec in specs.items()}
        say("That is from the project's files alone. To play it in the Editor too, add --episodes 32.")
        return {name: rehearsal for name, rehearsal in found.items() if rehearsal}
    env_args = if_unset(args.env_args, options.env_settings.env_args or [])
    parameters = EnvironmentParameterManager(options.environment_parameters, args.seed).get_current_samplers()
    no_graphics = args.no_graphics or options.engine_settings.no_graphics
    with open_scene(env, env_args, args.seed, parameters, no_graphics) as scene:
        wait_for(scene, expected := _expected(options))
        teams = teams_by_behavior(scene)
        for ids in teams.values():
            note_teams([sensors_of(scene.behavior_specs[team]) for team in ids])
        for name in sorted(expected - teams.keys()):
            say(f"{name} is left out: it did not appear in the scene's first {MAX_WAIT_STEPS:,} steps.")
        found = {
            name: _start(name, scene.behavior_specs[team], scene.get_steps(team)[0].obs, options, args)
            for name, (team, *_) in teams.items()
        }
        rehearsals = {name: rehearsal for name, rehearsal in found.items() if rehearsal}
        # One that is done goes on playing, since the others may need it.
        for _ in play(scene, rehearsals) if args.episodes else ():
            if all([rehearsal.review() for rehearsal in rehearsals.values()]):  # noqa: C419 (each must be asked)
                break
    return rehearsals


def say(text: str) -> None:
    print("\n".join(map(printable, text.replace("\n\t", "\n  ").split("\n"))), flush=True)


def _checked_options(args: argparse.Namespace) -> RunOptions:
    Lookup.config_folder = args.config.absolute().parent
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


def _expected(options: RunOptions) -> set[str]:
    """The behaviours that a source is meant for. An only one may have another name in the scene."""
    ours = our_behaviors(options)
    offered = (
        behaviors_in(as_path(named)) if DEFAULTS in ours and (named := source_of(ours[DEFAULTS])) else []
    )
    return {name for name in ours if name != DEFAULTS and source_of(ours[name])} | set(
        offered * (len(offered) > 1)
    )


def _settled_by_files(options: RunOptions) -> dict[str, BehaviorSpec]:
    """Each behaviour that has a source. Empty unless the Unity project tells every one's whole mapping."""
    specs = {}
    for section, settings in our_behaviors(options).items():
        if (named := source_of(settings)) is None:
            continue
        offered = behaviors_in(as_path(named)) or [as_path(named).stem]
        for name in [x for x in offered if x not in options.behaviors] if section == DEFAULTS else [section]:
            setup = read_setups(settings.hyperparameters, Wanted(name, None, None)).now
            if setup is None or setup.has_scripted_parts:
                return {}
            specs[name] = behavior_spec(setup.specs(), setup.actions)
            transfer = Transfer.of(open_run(named, name), name, specs[name], settings)
            if not transfer.is_settled:
                return {}
    return specs


def _start(
    behavior: str,
    spec: BehaviorSpec,
    first_obs: Sequence[np.ndarray],
    options: RunOptions,
    args: argparse.Namespace,
) -> Rehearsal | None:
    settings = our_behaviors(options).get(behavior if behavior in options.behaviors else DEFAULTS)
    if settings is None or (named := source_of(settings)) is None:
        say(f"{behavior} is not transferred: the config gives it no source, or none of our trainers.")
        return None
    try:
        source = open_run(named, behavior)
    except MissingBehaviorError as error:
        say(f"{behavior} starts fresh. {error}")
        return None
    method, transfer, lines = choose(Transfer.of(source, behavior, spec, settings, first_obs))
    say("\n\t".join(lines))
    if not method.uses_mapping():
        say(f"{behavior} starts as a beginner does, and gains from its source only in training.")
        return None
    hidden = teacher_sensors(behavior, sensors_of(spec), settings)
    lesson = dict.fromkeys(sorted(_curricula(options)), 0)
    return Rehearsal(
        transfer, hidden, Lesson(lesson, is_last=False), (args.episodes, args.max_steps), args.seed, say
    )


def _curricula(options: RunOptions) -> list[str]:
    return [name for name, item in (options.environment_parameters or {}).items() if len(item.curriculum) > 1]
