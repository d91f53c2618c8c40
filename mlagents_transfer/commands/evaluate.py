"""`mlagents-transfer evaluate`: play an exported model in a scene."""

import argparse
import math
import os
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mlagents.trainers.settings import ConstantSettings
from mlagents_envs.base_env import BaseEnv, DecisionSteps, TerminalSteps

from mlagents_transfer.commands.scene import (
    add_scene_arguments,
    check_seed,
    open_scene,
    read_parameter,
    teams_by_behavior,
)
from mlagents_transfer.errors import UserError
from mlagents_transfer.host import launch
from mlagents_transfer.model.unity_model import UnityModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.onnx")
    add("--episodes", type=int, default=100, metavar="N", help="default 100")
    add("--deterministic", action="store_true", help="take the most likely action instead of sampling")
    add("--behavior", metavar="NAME", help="the behaviour to play, in a scene that has several")
    add_scene_arguments(parser)


def run(args: argparse.Namespace) -> int:
    returns = episode_returns(
        args.model,
        args.env,
        args.env_args,
        episodes=args.episodes,
        deterministic=args.deterministic,
        seed=args.seed,
        behavior=args.behavior,
        parameters=dict(map(read_parameter, args.parameter)),
        no_graphics=args.no_graphics,
    )
    if len(returns) == 1:
        print(f"Return of 1 episode: {returns[0]:.2f}")
        return 0
    spread = statistics.stdev(returns)
    print(
        f"Mean return over {len(returns)} episodes: {statistics.fmean(returns):.2f} "
        f"(standard error {spread / math.sqrt(len(returns)):.2f})\n"
        f"Standard deviation {spread:.2f}, lowest {min(returns):.2f}, "
        f"median {statistics.median(returns):.2f}, highest {max(returns):.2f}"
    )
    return 0


def episode_returns(
    model_path: str | os.PathLike[str],
    env: str | None,
    env_args: Sequence[str] = (),
    *,
    episodes: int = 100,
    deterministic: bool = False,
    seed: int = 0,
    behavior: str | None = None,
    parameters: Mapping[str, float] | None = None,
    no_graphics: bool = False,
) -> list[float]:
    """Start the scene (the Editor if `env` is None), check that the model fits it, and play."""
    if episodes < 1:
        raise UserError(f"--episodes must be at least 1, not {episodes}.")
    check_seed(seed)
    model = UnityModel(model_path, seed)
    constants = {key: ConstantSettings(value=value) for key, value in (parameters or {}).items()}
    with open_scene(launch.resolve_env(env), env_args, seed, constants, no_graphics) as scene:
        teams = _teams(scene, behavior, Path(model_path).stem)
        for team in teams:
            if problems := model.mismatches(scene.behavior_specs[team]):
                raise UserError(
                    f"{model_path} does not fit the behaviour {team}:\n"
                    + "".join(f"  - {problem}\n" for problem in problems)
                    + "Use the scene that the model was trained in, or train a model for this one."
                )
        return _play(scene, teams, model, episodes, deterministic)


@dataclass(eq=False)
class _Episode:
    group: int
    began: int  # at this step of the scene
    memory: np.ndarray
    total: float = 0.0
    done: bool = False

    def leaves_early(self, running: Iterable["_Episode"]) -> bool:
        """Before its group's episode has ended, so that it misses the rest of the group's rewards."""
        mates = (other for other in running if self.group and other.group == self.group)
        return any(mate.began <= self.began for mate in mates)


def _play(
    scene: BaseEnv, teams: list[str], model: UnityModel, count: int, deterministic: bool
) -> list[float]:
    """Score the first `count` episodes to start. The first to finish would be the short ones."""
    running: dict[int, _Episode] = {}
    episodes: list[_Episode] = []
    step = 0
    while True:
        for team in teams:
            decisions, finished = scene.get_steps(team)
            # As in training, a reward that comes before the episode's first action does not count.
            _add_rewards(running, finished)
            ended = [running.pop(agent) for agent in finished.agent_id.tolist() if agent in running]
            _add_rewards(running, decisions)
            for episode in ended:
                episode.done = True
                if episode.leaves_early(running.values()):
                    episodes.remove(episode)
            if len(episodes) >= count and all(episode.done for episode in episodes[:count]):
                return [episode.total for episode in episodes[:count]]
            if not len(decisions):
                continue
            agents = decisions.agent_id.tolist()
            for agent, group in zip(agents, decisions.group_id, strict=True):
                if agent not in running:
                    running[agent] = _Episode(group, step, np.zeros(model.memory_size, np.float32))
                    episodes.append(running[agent])
            memories = np.array([running[agent].memory for agent in agents])
            spec = scene.behavior_specs[team]
            actions, memories = model.act(spec, decisions.obs, decisions.action_mask, memories, deterministic)
            for agent, memory in zip(agents, memories, strict=True):
                running[agent].memory = memory
            scene.set_actions(team, actions)
        scene.step()
        step += 1


def _add_rewards(running: Mapping[int, _Episode], steps: DecisionSteps | TerminalSteps) -> None:
    rewards = steps.reward + steps.group_reward
    for agent, reward in zip(steps.agent_id.tolist(), rewards.tolist(), strict=True):
        if agent in running:
            running[agent].total += reward


def _teams(scene: BaseEnv, behavior: str | None, file_stem: str) -> list[str]:
    """The full names of every team of the behaviour to play. Other behaviours get actions of 0."""
    teams = teams_by_behavior(scene)
    name = behavior or (next(iter(teams)) if len(teams) == 1 else file_stem)
    if name not in teams:
        raise UserError(f"The scene has no behaviour {name!r}. Give --behavior one of: {', '.join(teams)}.")
    return teams[name]
