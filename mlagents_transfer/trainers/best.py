"""The weights of a run's best model, and its files."""

import copy
import io
from collections import deque
from dataclasses import astuple
from pathlib import Path
from typing import Any

from mlagents.torch_utils import torch
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.checkpoint.atomic import newest_version, remove, write_whole
from mlagents_transfer.checkpoint.reading import (
    BEST_NAME,
    BEST_SUFFIX,
    LEARNED,
    MALFORMED,
    read_checkpoint,
)
from mlagents_transfer.checkpoint.sample import SAMPLE_KEY
from mlagents_transfer.errors import UserError
from mlagents_transfer.model.export import export_model
from mlagents_transfer.returns.estimate import Tally
from mlagents_transfer.supervision.commands import Best

logger = get_logger(__name__)


class BestModel:
    def __init__(self, folder: Path) -> None:
        """`folder` is the behaviour's."""
        self._checkpoint, self.export_path = folder / BEST_NAME, Path(f"{folder}{BEST_SUFFIX}")
        self._copies: deque[tuple[int, dict[str, Any]]] = deque(maxlen=2)
        self._best: Best | None = None
        self.weights: dict[str, Any] = {}  # as in a checkpoint
        self._is_written = False

    def copy(self, learner: Learner, step: int) -> None:
        self._copies.append((step, copy.deepcopy(learner.weights())))

    def keep(self, best: Best | None) -> None:
        self._best, self.weights = best, dict(self._copies)[best.step] if best else {}
        self._is_written = False

    def restore_into(self, learner: Learner) -> None:
        """The normaliser comes along, or it would not be the policy that was scored. So does its critic."""
        learner.load_weights(self.weights)
        learner.weights_have_changed()

    def export(self, learner: Learner) -> bytes:
        return export_model(learner.actor_with(self.weights), learner.policy.behavior_spec)

    def save(self, learner: Learner, run_states: dict[str, Any], conditions: list[Any] | None) -> None:
        """`run_states` are those of the run's latest checkpoint."""
        if (best := self._best) is None:  # they may be an earlier lesson's
            remove(self._checkpoint)
            remove(self.export_path)
        elif not self._is_written:
            write_whole(self.export_path, self.export(learner))
            states = {
                key: run_states[key] for key in ("manifest", "history", SAMPLE_KEY) if key in run_states
            }
            figures = {"chosen_by": astuple(best.chosen_by), "returns": astuple(best.returns)}
            states |= {"step": best.step, "best": figures | {"conditions": conditions}}
            file = io.BytesIO()
            torch.save(states | self.weights, file)
            write_whole(self._checkpoint, file.getvalue())
        self._is_written = True

    def load(self, conditions: list[Any] | None) -> Best | None:
        """Unless it is from an earlier lesson."""
        if not (path := newest_version(self._checkpoint)).exists():
            return None
        try:
            checkpoint = read_checkpoint(path)
            stored = checkpoint.states["best"]
            if stored["conditions"] == conditions:
                self._best = Best(checkpoint.step, Tally(*stored["chosen_by"]), Tally(*stored["returns"]))
                self.weights = {
                    key: state for key, state in checkpoint.states.items() if key.startswith(LEARNED)
                }
        except (UserError, *MALFORMED):
            logger.warning(f"{path} is damaged, so the search for the best model starts anew.")
        return self._best
