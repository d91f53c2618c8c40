"""`mlagents-transfer evaluate`: play an exported model in a scene."""

import argparse
import glob
import math
import os
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from mlagents.trainers.settings import ConstantSettings
from mlagents_envs.base_env import ActionTuple, BaseEnv, BehaviorSpec, DecisionSteps, TerminalSteps

from mlagents_transfer.commands.play import agents_of, play, wait_for
from mlagents_transfer.commands.scene import (
    add_scene_arguments,
    check_seed,
    open_scene,
    read_parameter,
    teams_by_behavior,
)
from mlagents_transfer.errors import UserError
from mlagents_transfer.host import launch
from mlagents_transfer.methods.search.players import enter_step
from mlagents_transfer.model.unity_model import UnityModel
from mlagents_transfer.returns.ledger import AGENT, MAX_WAIT, Ledger
from mlagents_transfer.sources.paths import find_checkpoint, locate_run, numbered_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx file, or a run's id or folder")
    add("--results-dir", default="results", metavar="FOLDER", help="where run ids are looked up")
    add("--episodes", type=int, default=100, metavar="N", help="default 100")
    add("--deterministic", action="store_true", help="take the most likely action instead of sampling")
    add("--behavior", metavar="NAME", help="the behaviour to play, in a scene that has several")
    add_scene_arguments(parser)


def run(args: argparse.Namespace) -> int:
    returns = episode_returns(
        _model(locate_run(args.model, args.results_dir), args.behavior),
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


def _model(path: Path, behavior: str | None) -> Path:
    """A run's final export, or else its latest."""
    if not path.is_dir():
        return path
    found = find_checkpoint(path, behavior or "")
    if found.suffix == ".onnx":
        return found
    folder = found.parent
    exports = numbered_files(folder, glob.escape(folder.name), ".onnx")
    final = Path(f"{folder}.onnx")
    return final if final.is_file() or not exports else exports[max(exports)]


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
        name = _behavior(scene, behavior, Path(model_path).stem, model)
        for team in teams_by_behavior(scene)[name]:
            if problems := model.mismatches(spec := scene.behavior_specs[team]):
                raise UserError(
                    f"{model_path} does not fit the behaviour {team}:\n"
                    + "".join(f"  - {problem}\n" for problem in problems)
                    + "Use the scene that the model was trained in, or train a model for this one."
                )
        player, returns = _Player(model, spec, deterministic), []
        for _ in play(scene, {name: player}):
            returns += [episode.total for episode in player.ledger.settled()]
            player.ledger.ended()
            if player.ledger.by_rate:
                raise UserError(f"No episode of {name} ends within {MAX_WAIT:,} decisions. Set its Max Step.")
            if len(returns) >= episodes:
                break
        return returns[:episodes]


class _Player:
    def __init__(self, model: UnityModel, spec: BehaviorSpec, deterministic: bool) -> None:
        self._model, self._spec, self._deterministic = model, spec, deterministic
        self._memories: dict[str, np.ndarray] = {}
        self.ledger = Ledger(usual_length=MAX_WAIT)

    def __call__(self, decisions: DecisionSteps, ended: TerminalSteps) -> ActionTuple | None:
        agents, blank = agents_of(decisions), np.zeros(self._model.memory_size, np.float32)
        enter_step(self.ledger, ended, agents_of(ended), decisions, agents)
        for agent in agents_of(ended):
            self._memories.pop(agent, None)
        if not agents:
            return None
        for agent, group in zip(agents, decisions.group_id, strict=True):
            self.ledger.player(agent, group, lambda: AGENT)
        memories = np.array([self._memories.get(agent, blank) for agent in agents])
        actions, memories = self._model.act(
            self._spec, decisions.obs, decisions.action_mask, memories, self._deterministic
        )
        self._memories.update(zip(agents, memories, strict=True))
        return actions


def _behavior(scene: BaseEnv, behavior: str | None, file_stem: str, model: UnityModel) -> str:
    if behavior or all(map(model.mismatches, scene.behavior_specs.values())):
        wait_for(scene, [behavior or file_stem])
    teams = teams_by_behavior(scene)
    name = behavior or (next(iter(teams)) if len(teams) == 1 else file_stem)
    if name not in teams:
        raise UserError(f"The scene has no behaviour {name!r}. Give --behavior one of: {', '.join(teams)}.")
    return name
