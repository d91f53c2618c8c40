"""Checks on what the scene sends."""

import numpy as np
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.trajectory import ObsUtil
from mlagents_envs.base_env import BehaviorSpec
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.errors import UserError

logger = get_logger(__name__)

_CONSTANT_STEPS = 500


class InputWatch:
    def __init__(self, behavior_name: str, spec: BehaviorSpec) -> None:
        self._behavior_name, self._steps = behavior_name, 0
        self._names = [
            f"sensor {index} ({sensor.name})" for index, sensor in enumerate(spec.observation_specs)
        ]
        # The cameras that have not yet been seen to change, each with its one image.
        self._still: dict[int, np.ndarray | None] = {
            index: None for index, sensor in enumerate(spec.observation_specs) if len(sensor.shape) == 3
        }

    def see(self, steps: AgentBuffer) -> None:
        """Call it before a value can reach the normaliser, which would never recover from a NaN."""
        inputs = {name: steps[ObsUtil.get_name_at(index)] for index, name in enumerate(self._names)}
        for name, values in {"reward": steps[BufferKey.ENVIRONMENT_REWARDS], **inputs}.items():
            if not np.isfinite(values).all():
                raise UserError(f"{self._behavior_name}: the scene sent a {name} value that is not finite.")
        self._steps += steps.num_experiences
        for index, first in list(self._still.items()):
            images = steps[ObsUtil.get_name_at(index)]
            # A stack's older frames start as zeros, which is no sign of life.
            # So a channel may be blank, or as before.
            known = self._still[index] = np.maximum(images.max(0), 0 if first is None else first)
            alike = (images == known).all((2, 3)) | ~images.any((2, 3))
            if not alike.all() or (first is not None and (first != known)[first.any((1, 2))].any()):
                del self._still[index]
            elif self._steps >= _CONSTANT_STEPS:
                del self._still[index]
                logger.warning(
                    f"{self._behavior_name}: {self._names[index]} has sent one constant image for "
                    f"{self._steps} steps. Cameras see nothing under --no-graphics or in a server build: "
                    "render with xvfb instead."
                )
