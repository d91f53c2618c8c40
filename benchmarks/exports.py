"""When a run first exported a model that reaches a return.

A learning curve cannot show a good return before a whole episode has been played, which in the ball scenes
takes 12,000 steps. Playing each checkpoint's export can.
"""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mlagents_transfer.atomic import write_whole
from mlagents_transfer.commands.evaluate import episode_returns
from mlagents_transfer.events import start_time
from mlagents_transfer.experiments.runs import Run
from mlagents_transfer.launch import PLAYER

_SPACING = 1.15  # between the steps of two models that are played


class Reached(NamedTuple):
    step: int
    seconds: float


def first_good_export(run: Run, env_args: Sequence[str], threshold: float, episodes: int) -> Reached | None:
    """Scores are kept beside the run. Each model plays the same episodes, with sampled actions."""
    folder, cache = run.folder / run.behavior, run.folder / "export_scores.json"
    scores = json.loads(cache.read_text()) if cache.exists() else {}
    env_args, last_step = [*env_args, "--agents", str(episodes)], 0
    for model in sorted(folder.glob("*.onnx"), key=_step):
        if _step(model) < _SPACING * last_step:
            continue
        last_step = _step(model)
        if model.name not in scores:
            scores[model.name] = statistics.fmean(episode_returns(model, PLAYER, env_args, episodes=episodes))
            write_whole(cache, json.dumps(scores).encode())
        if scores[model.name] >= threshold:
            return Reached(_step(model), model.stat().st_mtime - start_time(folder))
    return None


def _step(model: Path) -> int:
    return int(model.stem.rpartition("-")[2])
