"""One behaviour of ours as a trainer of stock ML-Agents, which can then save itself."""

import re
import tempfile
from pathlib import Path
from typing import Any

import attr
from mlagents.plugins import all_trainer_settings, all_trainer_types
from mlagents.torch_utils import torch
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.settings import RewardSignalType, TrainerSettings

from mlagents_transfer.checkpoint.fit import comparable, layout_problems
from mlagents_transfer.checkpoint.reading import TEMPERATURE, Checkpoint, part_key
from mlagents_transfer.config.layout import Part
from mlagents_transfer.config.plan import layout_of
from mlagents_transfer.config.settings import SETTINGS, STOCK_TRAINER
from mlagents_transfer.errors import UserError
from mlagents_transfer.model.encoder import NORMALIZER_STATE
from mlagents_transfer.scene.spec import behavior_spec
from mlagents_transfer.sources.stock import MAX_AGENTS, as_ours
from mlagents_transfer.trainers.demo_files import write_blank_recording

_NETWORKS = (Part.ENCODER, Part.POLICY, Part.VALUE)
_NORMALIZER = re.compile(r"processors\.(\d+)\.normalizer\.(\w+)$")


def stock_settings(checkpoint: Checkpoint, ours: TrainerSettings) -> TrainerSettings:
    """Without our keys. It refuses a network that those have shaped."""
    name, keys = STOCK_TRAINER[ours.trainer_type], ours.hyperparameters
    shared = {key: getattr(keys, key) for key in attr.fields_dict(all_trainer_settings[name])}
    plain = layout_of(attr.evolve(ours, hyperparameters=SETTINGS[ours.trainer_type](**shared)))
    if problems := layout_problems(comparable(checkpoint.manifest, plain).layout, plain, _NETWORKS):
        raise UserError(
            f"Stock ML-Agents has no form for the network of {checkpoint.manifest.behavior}, because of "
            f"{', '.join(problem.key for problem in problems)}. Let it teach a run without such keys "
            "(--initialize-from), and export that."
        )
    if TEMPERATURE in checkpoint.states:  # stock keeps none, and starts from this key on each resume
        shared["init_entcoef"] = float(checkpoint.weights(TEMPERATURE)["log_coefficients"].mean().exp())
    return attr.evolve(
        ours, trainer_type=name, hyperparameters=all_trainer_settings[name](**shared), init_path=None
    )


def stock_trainer(checkpoint: Checkpoint, settings: TrainerSettings, folder: Path) -> Any:
    manifest = checkpoint.manifest
    spec, signals = behavior_spec(manifest.sensors, manifest.actions), dict(settings.reward_signals)
    with tempfile.TemporaryDirectory() as scratch:
        if gail := signals.get(RewardSignalType.GAIL):  # its weights need no real recording
            write_blank_recording(blank := Path(scratch, "blank.demo"), spec)
            signals[RewardSignalType.GAIL] = attr.evolve(gail, demo_path=str(blank))
        settings = attr.evolve(settings, reward_signals=signals, behavioral_cloning=None)
        trainer = all_trainer_types[settings.trainer_type](
            manifest.behavior, 1, settings, True, False, 0, str(folder)
        )
        identifiers = BehaviorIdentifiers.from_name_behavior_id(manifest.behavior)
        trainer.add_policy(identifiers, trainer.create_policy(identifiers, spec))
    trainer.policy.set_step(checkpoint.step)
    _fill({name: module.state_dict() for name, module in trainer.model_saver.modules.items()}, checkpoint)
    return trainer


@torch.no_grad()
def _fill(states: dict[str, Any], checkpoint: Checkpoint) -> None:
    """Reading stock's weights as ours gives views of them, so to write those is the reverse."""
    views = as_ours(checkpoint.path, states, checkpoint.manifest.sensors).states
    for key in [*map(part_key, _NETWORKS), *(key for key in views if key.startswith("Module:"))]:
        for name, view in views[key].items():
            if (stored := checkpoint.states.get(key, {}).get(name)) is not None:
                view.copy_(stored)
            elif key in map(part_key, _NETWORKS):
                raise UserError(
                    f"{checkpoint.path} lacks {key} {name}, which its configuration.yaml calls for."
                )
    normalizers = checkpoint.states.get(part_key(Part.NORMALIZER), {})
    for key, state in states.items():
        for name, tensor in state.items() if key.startswith(("Policy", "Optimizer:")) else ():
            if found := _NORMALIZER.search(name):
                count, mean, squares = (normalizers[f"{found[1]}.{item}"] for item in NORMALIZER_STATE)
                most = count.max() if len(count) else torch.tensor(1)  # stock has one count for a sensor
                tensor.copy_(
                    dict(zip(NORMALIZER_STATE, (most, mean, squares / count * most), strict=True))[found[2]]
                )
            elif name == MAX_AGENTS:
                tensor.copy_(checkpoint.weights(part_key(Part.VALUE))["v.max_agents"])
    for name, tensor in states.get("Optimizer:target_network", {}).items():
        tensor.copy_(states["Optimizer:value_network"][name])
