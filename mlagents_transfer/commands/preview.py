"""`mlagents-transfer preview`: what a transfer would keep, add and lose. It trains and writes nothing."""

import argparse
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np
from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
from mlagents.trainers.settings import RunOptions
from mlagents_envs.base_env import BaseEnv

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
from mlagents_transfer.methods.search.episodes import EpisodeLog
from mlagents_transfer.methods.search.report import (
    NO_RETURN_IN_SELF_PLAY,
    NO_RETURN_RECORDED,
    figure,
    likely_causes,
)
from mlagents_transfer.methods.search.search import MappingSearch, Stage, is_worth_trying
from mlagents_transfer.methods.search.verdict import is_far_below
from mlagents_transfer.methods.transfer import Transfer, teacher_sensors
from mlagents_transfer.scene.spec import sensors_of
from mlagents_transfer.sources.level import counts_group
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.sources.paths import MissingBehaviorError, find_checkpoint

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
        found = (_start(scene, name, teams[name], options, args) for name in teams)
        waiting = [preview for preview in found if preview is not None and args.episodes]
        previews = list(waiting)
        while waiting:
            for preview in previews:  # one that is done goes on playing, since the others may need it
                preview.play(scene)
            for preview in [preview for preview in waiting if preview.is_done(args.episodes, args.max_steps)]:
                waiting.remove(preview)
                _say(*preview.outcome())
            scene.step()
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
    return _Preview(
        teams,
        transfer,
        teacher_sensors(behavior, sensors_of(scene.behavior_specs[teams[0]]), settings),
        args.seed,
    )


class _Preview:
    """The source plays one behaviour, through the mappings that a run would try."""

    def __init__(self, teams: list[str], transfer: Transfer, hidden: list[int], seed: int) -> None:
        self._teams, self._behavior = teams, transfer.agent.behavior
        self._unseen = set(hidden) - set(transfer.hidden)
        self._level = None if transfer.settings.self_play else transfer.source.level()
        self._search = MappingSearch(transfer, self._level, seed)
        if transfer.settings.self_play or not is_worth_trying(transfer, self._level):
            self._search.conclude()
        self._log, self._steps = EpisodeLog(), 0

    def play(self, scene: BaseEnv) -> None:
        search, log = self._search, self._log
        for team in self._teams:
            decisions, ended = scene.get_steps(team)
            for agent in map(str, ended.agent_id):
                log.end(agent)
            for steps in (ended, decisions):
                with_group = counts_group(self._level)
                rewards = steps.reward + steps.group_reward if with_group else steps.reward
                for agent, reward, group in zip(
                    steps.agent_id, rewards.tolist(), steps.group_id, strict=True
                ):
                    done = steps is ended
                    log.add_reward(str(agent), reward, done, done and with_group and log.goes_on(group))
            if len(ended) and search.review():
                _say(f"{self._behavior}: {search.describe_start()}")
            if agents := list(map(str, decisions.agent_id)):
                obs = [values for index, values in enumerate(decisions.obs) if index not in self._unseen]
                search.see(obs)
                for agent, group in zip(agents, decisions.group_id, strict=True):
                    if agent not in log.running:
                        log.begin(agent, group, search.begin_trial)
                        search.forget_memory(agent)
                allowed = None if decisions.action_mask is None else ~np.hstack(decisions.action_mask)
                guesses = [log.running[agent].guess or 0 for agent in agents]
                scene.set_actions(team, search.act(obs, allowed, guesses, agents))
                self._steps += len(agents)

    def is_done(self, episodes: int, max_steps: int) -> bool:
        search = self._search
        if self._steps >= max_steps:
            search.conclude()
            return True
        return search.stage is Stage.DONE and len(search.returns(search.winner)) >= episodes

    def outcome(self) -> list[str]:
        search, level = self._search, self._level
        if not (returns := search.returns(search.winner)):
            return [f"{self._behavior} finished no episode in {self._steps:,} steps. Raise --max-steps."]
        lines = [
            f"{self._behavior} starts at a return of {figure(np.mean(returns))} ({len(returns)} episodes)."
        ]
        if level is None:
            lines.append(NO_RETURN_IN_SELF_PLAY if search.transfer.settings.self_play else NO_RETURN_RECORDED)
        elif is_far_below(returns, level):
            lines.append(
                f"[WARNING] The source ended at {figure(level.final)}, so the skill would not arrive. "
                + likely_causes(uses_mapping=True)
            )
        else:
            lines.append(f"The source ended at {figure(level.final)}.")
        if search.winner:
            lines += replace(search.transfer, chosen=search.guesses[search.winner]).mapping.table(
                search.transfer.hidden
            )
        if found := search.describe_end():
            lines += [found[0][0].upper() + found[0][1:], *found[1:]]
        return lines
