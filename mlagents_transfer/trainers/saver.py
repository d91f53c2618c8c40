"""Checkpoints and exports, written whole or not at all."""

import glob
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlagents.torch_utils import torch
from mlagents.trainers.model_saver.torch_model_saver import TorchModelSaver
from mlagents.trainers.training_status import GlobalTrainingStatus
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.monitor import NonFiniteLossError
from mlagents_transfer.checkpoint.atomic import atomic_path, remove, write_whole
from mlagents_transfer.checkpoint.manifest import History, Manifest
from mlagents_transfer.checkpoint.reading import BEST_SUFFIX, CHECKPOINT_NAME, is_finite, part_key
from mlagents_transfer.checkpoint.status import STATUS_NAME
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.method import Method
from mlagents_transfer.model.export import export_model
from mlagents_transfer.sources.paths import numbered_files

logger = get_logger(__name__)

_status_lock = threading.Lock()


def save_status(run_logs: str | Path) -> None:
    """Lessons and the list of checkpoints, which stock writes only when a run ends in good order."""
    with _status_lock, atomic_path(Path(run_logs) / STATUS_NAME) as partial:
        GlobalTrainingStatus.save_state(str(partial))


def remove_checkpoint(checkpoint: dict[str, Any]) -> None:
    """Stock's ends the run if one of the files is in use."""
    for path in [checkpoint["file_path"], *checkpoint["auxillary_file_paths"]]:
        remove(path)


class Saver(TorchModelSaver):
    """Stock saves on its way out of any failure. This saves only between two `changing` blocks."""

    is_whole = False
    run_states: Callable[[], dict[str, Any]]  # what the trainer adds to a checkpoint
    after_save: Callable[[dict[str, Any]], None]

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Around a start, a resume or a restart. One that fails leaves nothing to save."""
        self.is_whole = False
        yield
        self.is_whole = True

    def begin(self, method: Method, manifest: Manifest, history: History) -> None:
        self._method, self._manifest, self.history = method, manifest, history

    def save_checkpoint(self, behavior_name: str, step: int) -> tuple[str, list[str]]:
        learner = self._method.learner
        states: dict[str, Any] = {"manifest": self._manifest.as_dict(), "history": self.history.as_dict()}
        states |= {name: module.state_dict() for name, module in learner.get_modules().items()}
        states |= {part_key(part): module.state_dict() for part, module in learner.networks.parts.items()}
        states |= {"step": int(step), "phase": self._method.state_dict(), **self.run_states()}
        try:
            learner.monitor.report()  # raises if a loss has gone non-finite
            if broken := [
                part.value for part in learner.networks.parts if not is_finite(states[part_key(part)])
            ]:
                raise NonFiniteLossError(behavior_name, [f"the weights of the {name}" for name in broken])
        except NonFiniteLossError as error:
            self.after_save(states)  # the best model is from before that
            raise UserError(f"{error} {self._what_is_left()}") from None
        file, stem = io.BytesIO(), Path(self.model_path) / f"{behavior_name}-{step}"
        torch.save(states, file)
        write_whole(f"{stem}.pt", file.getvalue())
        write_whole(stem.with_name(CHECKPOINT_NAME), file.getvalue())
        self.export(str(stem), behavior_name)
        self.after_save(states)
        return f"{stem}.onnx", [f"{stem}.pt"]

    def _what_is_left(self) -> str:
        folder, best = Path(self.model_path), Path(f"{self.model_path}{BEST_SUFFIX}")
        exports = sorted(numbered_files(folder, glob.escape(folder.name), ".onnx").items())
        models = [best] if best.exists() else [path for _, path in exports[-1:]]
        texts = [f"The best model that it has is {model}." for model in models]
        if (folder / CHECKPOINT_NAME).exists():
            texts.append(f"--resume goes on from {folder / CHECKPOINT_NAME}.")
        return " ".join(texts) or "It had not yet written a checkpoint or a model."

    def export(self, output_filepath: str, behavior_name: str) -> None:
        write_whole(f"{output_filepath}.onnx", model_of(self._method.learner))
        logger.info(f"Exported {output_filepath}.onnx")

    def copy_final_model(self, source_nn_path: str) -> None:
        write_whole(f"{self.model_path}.onnx", Path(source_nn_path).read_bytes())
        logger.info(f"Copied {source_nn_path} to {self.model_path}.onnx.")


def model_of(learner: Learner) -> bytes:
    try:
        return export_model(learner.policy.actor, learner.policy.behavior_spec)
    except Exception as error:  # the exporter raises many kinds
        raise UserError(
            f"torch {torch.__version__} cannot export the model for Unity: {error}\n"
            'Install versions that can: pip install "torch<2.9" onnx==1.15.0'
        ) from error
