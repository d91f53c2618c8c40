"""When a run first exported a model that reaches a return.

A learning curve cannot show a good return before a whole episode has been played, which takes 12,000 steps
in the ball scenes and 4,000 in CartPole. Playing each checkpoint's export can.
"""

import json
import math
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mlagents_envs.rpc_utils import process_pixels

from mlagents_transfer.checkpoint.atomic import write_whole
from mlagents_transfer.experiments.reporting.runs import Run
from mlagents_transfer.model.unity_model import UnityModel
from mlagents_transfer.scene.spec import Actions, SensorSpec, behavior_spec
from mlagents_transfer.sim.connection import read_arguments
from mlagents_transfer.sim.player import build_scene
from mlagents_transfer.sim.scene import Action, Report
from mlagents_transfer.sim.scene import Sensor as SceneSensor
from mlagents_transfer.sources.events import start_time

_SPACING = 1.15  # between the steps of two models that are played
_BEST_BALL = 100.0


class Reached(NamedTuple):
    step: int
    seconds: float


def is_ball(scene: str) -> bool:
    return "3DBall" in scene


def first_good_export(run: Run, scene: str, threshold: float, episodes: int) -> Reached | None:
    """Scores are kept beside the run, each with whether it is only an upper bound."""
    folder, cache = run.folder / run.behavior, run.folder / "export_scores.json"
    scores, last_step = json.loads(cache.read_text()) if cache.exists() else {}, 0
    hopeless = threshold if is_ball(scene) else -math.inf
    for model in sorted(folder.glob("*.onnx"), key=step_of):
        if step_of(model) < _SPACING * last_step:
            continue
        last_step = step_of(model)
        score, cut_short = scores.get(model.name, (math.inf, True))
        if cut_short and score >= threshold:
            score = mean_return(model, scene, episodes, hopeless)
            scores[model.name] = score, score < hopeless
            write_whole(cache, json.dumps(scores).encode())
        if score >= threshold:
            return Reached(step_of(model), model.stat().st_mtime - start_time(folder))
    return None


def mean_return(path: Path | None, scene: str, episodes: int, hopeless: float = -math.inf) -> float:
    """Over the same first episodes each time, with sampled actions. Without a model, uniformly random ones.

    `scene` is a name and the player's flags. An export has no teacher's sensor, so that flag is left out.
    Once a ball scene's mean is sure to be below `hopeless`, the answer is the most that it could still be.
    """
    flags = [flag for flag in scene.split() if flag != "--teacher-sensor"]
    _, context = read_arguments(["--scene", *flags, "--agents", str(episodes)])
    context.rng.seed(0)
    player = build_scene(context)
    reports = player.reset()
    behavior, rng = reports[0].behavior, np.random.default_rng(0)
    sensors = sorted(enumerate(behavior.sensors), key=lambda item: item[1].name)
    spec = behavior_spec(
        [SensorSpec(sensor.name, sensor.shape, sensor.goal) for _, sensor in sensors],
        Actions(behavior.continuous, tuple(behavior.branches)),
    )
    model = None if path is None else UnityModel(path)
    returns, playing = [0.0] * episodes, set(range(episodes))
    while playing:
        deciding: list[Report] = []
        for report in reports:
            returns[report.agent] += report.reward * (report.agent in playing)
            if report.done:
                playing.discard(report.agent)
            else:
                deciding.append(report)
        most = statistics.fmean(_BEST_BALL if i in playing else value for i, value in enumerate(returns))
        if most < hopeless:
            return most
        actions = {
            report.agent: Action(
                rng.uniform(-1, 1, behavior.continuous).tolist(),
                [int(rng.integers(size)) for size in behavior.branches],
            )
            for report in deciding
        }
        if model is not None and (asking := [report for report in deciding if report.agent in playing]):
            obs = [np.stack([_array(report.obs[i], sensor) for report in asking]) for i, sensor in sensors]
            chosen = model.act(spec, obs)[0]
            for report, continuous, discrete in zip(asking, chosen.continuous, chosen.discrete, strict=True):
                actions[report.agent] = Action(continuous.tolist(), discrete.tolist())
        reports = player.step(actions)
    return statistics.fmean(returns)


def _array(value: Any, sensor: SceneSensor) -> np.ndarray:
    if isinstance(value, bytes):
        return process_pixels(value, sensor.shape[0])
    array = np.asarray(value)
    return (array / 255 if array.dtype == np.uint8 else array).astype(np.float32)


def step_of(model: Path) -> int:
    return int(model.stem.rpartition("-")[2])
