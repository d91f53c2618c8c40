"""The files of a run's best model, and the lines that end its log."""

import copy
import io
from pathlib import Path
from typing import Any

from mlagents.torch_utils import torch
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.checkpoint.atomic import remove, write_whole
from mlagents_transfer.checkpoint.reading import BEST_NAME, BEST_SUFFIX, MALFORMED, part_key, read_checkpoint
from mlagents_transfer.checkpoint.sample import SAMPLE_KEY
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.search.report import figure
from mlagents_transfer.model.export import export_model
from mlagents_transfer.model.networks import actor_parts
from mlagents_transfer.trainers.progress import Progress, Result

logger = get_logger(__name__)


class BestFiles:
    def __init__(self, folder: Path) -> None:
        """`folder` is the behaviour's."""
        self._checkpoint, self._export = folder / BEST_NAME, Path(f"{folder}{BEST_SUFFIX}")
        self._final = Path(f"{folder}.onnx")
        self._written: Result | None = None

    def save(self, progress: Progress, learner: Learner, run_states: dict[str, Any]) -> None:
        """`run_states` are those of the run's latest checkpoint."""
        best = progress.best
        if best is None:  # they may be an earlier lesson's, or those of a run that --force has replaced
            remove(self._checkpoint)
            remove(self._export)
        elif best != self._written:
            actor = copy.deepcopy(learner.policy.actor)
            for part, module in actor_parts(actor).items():
                module.load_state_dict(progress.best_states.get(part_key(part), {}))
            write_whole(self._export, export_model(actor, learner.policy.behavior_spec))
            states = {
                key: run_states[key] for key in ("manifest", "history", SAMPLE_KEY) if key in run_states
            }
            states |= {"step": best.step, "best": {"result": tuple(best), "lesson": progress.lesson}}
            file = io.BytesIO()
            torch.save(states | progress.best_states, file)
            write_whole(self._checkpoint, file.getvalue())
        self._written = best

    def restore(self, progress: Progress) -> None:
        if not self._checkpoint.exists():
            return
        try:
            best = read_checkpoint(self._checkpoint).states["best"]
            if best["lesson"] == progress.lesson:
                self._written = progress.best = Result(*best["result"])
        except (UserError, *MALFORMED):
            logger.warning(f"{self._checkpoint} is damaged, so the search for the best model starts anew.")

    def conclusion(self, behavior: str, progress: Progress, step: int) -> str:
        best, final = progress.best, progress.final(step)
        if best is None or progress.start is None:
            figures = f"ended at a return of {figure(final.mean)}, and " if final else ""
            return f"{behavior} {figures}played too few episodes to pick a best model. {_use(self._final)}"
        scope = "in its latest lesson " if any(progress.lesson) else ""
        text = f"{behavior}'s return {scope}started at {figure(progress.start)}"
        if final is not None and final.mean >= best.mean:
            return f"{text}, and ended at its best, with {figure(final.mean)}. {_use(self._final)}"
        text += f", was best at step {best.step:,} with {figure(best.mean)}"
        if final is not None:
            text += f", and ended at {figure(final.mean)}"
        return f"{text}. {_use(self._export)}"


def _use(model: Path) -> str:
    return f"Put {model} in Unity."
