"""What a run does differently in its first steps after a transfer."""

from typing import Any

import numpy as np
from mlagents.trainers.buffer import AgentBuffer
from mlagents.trainers.trajectory import Trajectory


class Phase:
    """This one changes nothing."""

    first_update_at = 0

    def pace(self, step: int) -> float:
        """A factor on the learning rate with which RL and the models move the actor."""
        return 1.0

    def observe(
        self, trajectory: Trajectory, steps: AgentBuffer, rewards: dict[str, np.ndarray], values: np.ndarray
    ) -> bool:
        """See a trajectory. True if the critic has jumped, so that stored advantages no longer hold."""
        return False

    def end_episodes(self) -> None:
        pass

    def state_dict(self) -> dict[str, Any]:
        """Empty once the phase is over."""
        return {}
