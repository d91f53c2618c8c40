"""`mlagents-transfer preview`: what a transfer would keep, add and lose. It trains and writes nothing."""

import argparse
import uuid
from pathlib import Path

import numpy as np
from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
from mlagents.trainers.settings import RunOptions
from mlagents_envs.base_env import ActionSpec, ActionTuple, BaseEnv, DecisionSteps, TerminalSteps

from mlagents_transfer.commands.play import agents_of, play
from mlagents_transfer.commands.scene import open_scene, teams_by_behavior
from mlagents_transfer.config.plan import if_unset, source_of
from mlagents_transfer.config.run_options import DEFAULTS, our_behaviors, parse_config
from mlagents_transfer.config.settings import POCA, SETTINGS
from mlagents_transfer.config.yaml_file import read_config
from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting.wording import printable
from mlagents_transfer.host import launch
from mlagents_transfer.host.preflight import check_run
from mlagents_transfer.methods.choice import choose
from mlagents_transfer.methods.search.players import Players
from mlagents_transfer.methods.transfer import Transfer, teacher_sensors
from mlagents_transfer.returns.ledger import AGENT
from mlagents_transfer.scene.spec import sensors_of
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.sources.paths import MissingBehaviorError, find_checkpoint
from mlagents_transfer.supervision.arrival import Verdict
from mlagents_transfer.supervision.commands import Lesson, Onto, Phase, Restart, Rules, Say, Status, Traits
from mlagents_transfer.supervision.supervisor import Supervisor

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
        previews = {name: preview for name, preview in found.items() if preview and args.episodes}
        for _ in play(scene, previews):  # one that is done goes on playing, since the others may need it
            if all([preview.review() for preview in previews.values()]):  # noqa: C419 (each must be asked)
                break
    return 0


def _say(*lines: str) -> None:
    print("\n  ".join(map(printable, lines)), flush=True)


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
        _say(notice)
    return options


def _start(
    scene: BaseEnv, behavior: str, teams: list[str], options: RunOptions, args: argparse.Namespace
) -> "_Preview | None":
    settings = our_behaviors(options).get(behavior if behavior in options.behaviors else DEFAULTS)
    if settings is None or (named := source_of(settings)) is None:
        _say(f"{behavior} is not transferred: the config gives it no source, or none of our trainers.")
        return None
    try:
        source = open_source(find_checkpoint(named, behavior))
    except MissingBehaviorError as error:
        _say(f"{behavior} starts fresh. {error}")
        return None
    first_obs = scene.get_steps(teams[0])[0].obs
    method, transfer, lines = choose(
        Transfer.of(source, behavior, scene.behavior_specs[teams[0]], settings, first_obs)
    )
    _say(*lines)
    if not method.uses_mapping():
        _say(f"{behavior} starts as a beginner does, and gains from its source only in training.")
        return None
    hidden = teacher_sensors(behavior, sensors_of(scene.behavior_specs[teams[0]]), settings)
    lesson = dict.fromkeys(sorted(_curricula(options)), 0)
    return _Preview(transfer, hidden, Lesson(lesson, is_last=False), args)


def _curricula(options: RunOptions) -> list[str]:
    return [name for name, item in (options.environment_parameters or {}).items() if len(item.curriculum) > 1]


class _Preview:
    """The source plays one behaviour in the agent's place, and a run's own supervisor judges it."""

    def __init__(
        self, transfer: Transfer, hidden: list[int], lesson: Lesson, args: argparse.Namespace
    ) -> None:
        self._lesson, self._episodes, self._max_steps = lesson, args.episodes, args.max_steps
        self._actions, self._guess, self._steps = transfer.agent.actions, 0, 0
        self._is_done = False
        settings = transfer.settings
        rules = Rules(
            4 * args.max_steps,  # since a search may take a quarter of a run
            search_episodes=settings.hyperparameters.search_episodes,
            trains_groups=settings.trainer_type == POCA,
            min_episodes=args.episodes,
        )
        level = None if settings.self_play else transfer.source.level()
        self._supervisor = Supervisor(transfer.agent.behavior, rules, level)
        self._players = Players(self._supervisor, self._actions, hidden, args.seed)
        self._players.check_transfer(transfer, Traits(True, acts_as_source=True, may_drop_source=False))
        if settings.self_play and (check := self._supervisor.check):
            check.end_search(check.guess)  # with no opponent to play against

    def __call__(self, decisions: DecisionSteps, ended: TerminalSteps) -> ActionTuple | None:
        agents = agents_of(decisions)
        self._players.see(ended, agents_of(ended), decisions, agents)
        if not agents:
            return None
        self._steps += len(agents)
        actions = ActionSpec(self._actions.continuous, self._actions.branches).empty_action(len(agents))
        players = self._players.decide(decisions, agents, actions)
        self._players.overrule(decisions, agents, actions, np.where(players == AGENT, self._guess, AGENT))
        return actions

    def review(self) -> bool:
        """Whether it has its verdict."""
        check, mappings = self._supervisor.check, self._players.mappings
        assert check is not None and mappings is not None
        is_last = self._steps >= self._max_steps or (check.is_judging and check.own.count >= self._episodes)
        for command in (
            [] if self._is_done else self._supervisor.review(Status(0, lesson=self._lesson), is_last)
        ):
            if isinstance(command, Say):
                _say(*(f"{'[WARNING] ' * command.is_warning}{command.text}").split("\n\t"))
            elif isinstance(command, Restart) and command.onto is Onto.MAPPING:
                self._guess, transfer = command.guess, mappings.transfer(command.guess)
                _say(f"{transfer.agent.behavior} would start from:", *transfer.mapping.table(transfer.hidden))
        if (
            is_last
            and not self._is_done
            and check.verdict in (Verdict.UNCHECKED, Verdict.UNCLEAR, Verdict.MOST)
        ):
            _say("More episodes may tell more: raise --episodes or --max-steps.")
        self._is_done |= is_last or check.phase is Phase.TRAINING
        return self._is_done
