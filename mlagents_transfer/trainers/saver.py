"""Checkpoints and exports, written whole or not at all, and how a run starts: fresh, resumed or from a source."""

import inspect
import shutil
import warnings
from pathlib import Path
from typing import Any

from mlagents.torch_utils import torch
from mlagents.trainers.model_saver.torch_model_saver import TorchModelSaver
from mlagents.trainers.settings import SerializationSettings
from mlagents.trainers.torch_entities.model_serialization import ModelSerializer, exporting_to_onnx
from mlagents_envs.logging_util import get_logger
from torch import nn

from mlagents_transfer.atomic import atomic_path
from mlagents_transfer.config.layout import Part
from mlagents_transfer.errors import UserError
from mlagents_transfer.trainers.optimizer import LatentOptimizer
from mlagents_transfer.transfer.checkpoint import (
    CHECKPOINT_NAME,
    Manifest,
    newest_checkpoint,
    part_key,
    read_checkpoint,
)
from mlagents_transfer.transfer.source import find_checkpoint, layout_problems, refuse_unfit, scene_problems

logger = get_logger(__name__)


class Saver(TorchModelSaver):
    """Saves nothing until `start` has succeeded: stock saves on its way out of a failed load."""

    optimizer: LatentOptimizer | None = None

    def start(self, behavior_name: str, optimizer: LatentOptimizer) -> None:
        self._manifest = Manifest.describe(
            behavior_name, optimizer.policy.behavior_spec, optimizer.plan.layout
        )
        self._origins = dict.fromkeys(optimizer.networks.parts, "new")
        if self.load:
            self._resume(optimizer)
        elif optimizer.plan.source:
            self._load_source(optimizer, find_checkpoint(optimizer.plan.source, behavior_name))
        rows = [
            f"\n\t{part.value:<16}{'resumed' if self.load else origin:<9}{'frozen' if part in optimizer.plan.frozen else 'trained'}"
            for part, origin in self._origins.items()
        ]
        logger.info(f"Parts of {behavior_name}:{''.join(rows)}")
        self.optimizer = optimizer

    def save_checkpoint(self, behavior_name: str, step: int) -> tuple[str, list[str]]:
        assert self.optimizer is not None
        self.optimizer.after.report()  # raises if training has gone non-finite
        states: dict[str, Any] = {
            "manifest": self._manifest.as_dict(),
            "step": int(step),
            "origins": {part_key(part): origin for part, origin in self._origins.items()},
            "frozen": sorted(map(part_key, self.optimizer.plan.frozen)),
        }
        states |= {
            part_key(part): module.state_dict() for part, module in self.optimizer.networks.parts.items()
        }
        states |= {name: module.state_dict() for name, module in self.optimizer.get_modules().items()}
        stem = Path(self.model_path) / f"{behavior_name}-{step}"
        with atomic_path(f"{stem}.pt") as partial, open(partial, "wb") as file:
            torch.save(states, file)
        _copy(f"{stem}.pt", stem.with_name(CHECKPOINT_NAME))
        self.export(str(stem), behavior_name)
        return f"{stem}.onnx", [f"{stem}.pt"]

    def export(self, output_filepath: str, behavior_name: str) -> None:
        assert self.optimizer is not None
        serializer = ModelSerializer(self.optimizer.policy)
        # From torch 2.9 the default exporter needs onnxscript, and cannot write Unity's opset.
        options = {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
        with (
            atomic_path(f"{output_filepath}.onnx") as partial,
            exporting_to_onnx(),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")  # the tracer's notes to model authors
            torch.onnx.export(
                serializer.policy.actor,
                serializer.dummy_input,
                str(partial),
                opset_version=SerializationSettings.onnx_opset,
                input_names=serializer.input_names,
                output_names=serializer.output_names,
                dynamic_axes=serializer.dynamic_axes,
                **options,  # type: ignore[arg-type]
            )
        logger.info(f"Exported {output_filepath}.onnx")

    def copy_final_model(self, source_nn_path: str) -> None:
        _copy(source_nn_path, f"{self.model_path}.onnx")
        logger.info(f"Copied {source_nn_path} to {self.model_path}.onnx.")

    def _resume(self, optimizer: LatentOptimizer) -> None:
        checkpoint = newest_checkpoint(Path(self.model_path))
        then, now, parts = checkpoint.manifest, self._manifest, optimizer.networks.parts
        kept = [part for part in parts if part in then.layout.parts or part is Part.NORMALIZER]
        if problems := layout_problems(then.layout, now.layout, kept) + scene_problems(then, now, kept):
            lines = "".join(f"\n  {text}." for _, text in problems)
            raise UserError(f"{now.behavior} cannot resume from {checkpoint.path}:{lines}")
        for part in kept:
            checkpoint.load_into(parts[part], part_key(part))
            self._origins[part] = checkpoint.states["origins"][part_key(part)]
        optimizer.after.refresh_slow_copies()
        for name, module in optimizer.get_modules().items():
            if name not in checkpoint.states:
                logger.info(f"{name} is new since the checkpoint, and starts fresh.")
            elif isinstance(module, nn.Module):
                checkpoint.load_into(module, name)
            else:
                module.load_state_dict(checkpoint.states[name])
        optimizer.policy.set_step(checkpoint.step)
        logger.info(f"Resuming {now.behavior} from step {checkpoint.step} of {checkpoint.path}.")

    def _load_source(self, optimizer: LatentOptimizer, path: Path) -> None:
        checkpoint, plan = read_checkpoint(path), optimizer.plan
        source, target = checkpoint.manifest, self._manifest
        problems = layout_problems(source.layout, target.layout, plan.loaded) + scene_problems(
            source, target, plan.loaded
        )
        refuse_unfit(path, target.behavior, problems)
        for part in plan.loaded & set(source.layout.parts):
            checkpoint.load_into(optimizer.networks.parts[part], part_key(part))
            self._origins[part] = "loaded"
        for name, module in optimizer.get_modules().items():
            # A loaded policy under the starting temperature would be pushed back to random actions.
            wanted = (
                Part.POLICY in plan.loaded
                if name == "Temperature"
                else name.startswith("Module:") and not plan.transfers
            )
            if wanted and name in checkpoint.states:
                checkpoint.load_into(module, name)
        optimizer.after.refresh_slow_copies()
        logger.info(f"{target.behavior} starts from {source.behavior} at step {checkpoint.step}, in {path}.")


def _copy(source: str, destination: str | Path) -> None:
    with atomic_path(destination) as partial:
        shutil.copyfile(source, partial)
