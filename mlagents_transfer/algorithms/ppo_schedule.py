"""Which steps each of PPO's minibatches gets."""

import itertools
import math
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from mlagents_transfer.config.plan import MINIBATCHES_PER_FIT, Schedule

BLOCK_LENGTH = 400


class Step(Enum):
    JOINT = auto()
    POLICY = auto()
    POLICY_AND_FIT = auto()  # a policy step, and a model step on its detached latent
    MODEL = auto()
    BISIMULATION = auto()


# A pass over a buffer yields the steps for one minibatch after another.
Pass = Iterator[list[Step]]


class Turns:
    def __init__(self, schedule: Schedule, epochs: int, bisimulation: bool, threshold: float) -> None:
        self._schedule, self._epochs, self._threshold = schedule, epochs, threshold
        self._bisimulation = [Step.BISIMULATION] if bisimulation else []
        self._minibatches = 0
        self._model_loss = math.inf
        self._settled = False

    def passes(self) -> list[Pass]:
        """One update's passes over the on-policy buffer."""
        if self._schedule is Schedule.IN_EPOCH:
            return self._one_step_each([Step.POLICY, Step.MODEL, *self._bisimulation] * self._epochs)
        return [self._mixed_pass() for _ in range(self._epochs)]

    def model_buffer_passes(self) -> list[Pass]:
        return self._one_step_each([Step.MODEL, *self._bisimulation] * self._epochs)

    def saw_model_loss(self, loss: Any) -> None:
        """Called after each joint step."""
        if self._schedule is Schedule.UNTIL_SETTLED:
            self._settled = abs(float(loss) - self._model_loss) < self._threshold
            self._model_loss = float(loss)

    def state_dict(self) -> dict[str, Any]:
        return {"minibatches": self._minibatches, "settled": self._settled}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._minibatches, self._settled = int(state["minibatches"]), bool(state["settled"])

    def _one_step_each(self, steps: list[Step]) -> list[Pass]:
        return [itertools.repeat([step]) for step in steps]

    def _mixed_pass(self) -> Pass:
        while True:
            number, self._minibatches = self._minibatches, self._minibatches + 1
            if self._schedule is Schedule.IN_BATCH:
                yield [Step.MODEL, Step.POLICY, *self._bisimulation]
            elif self._schedule is Schedule.BLOCKS:
                yield [Step.POLICY if number // BLOCK_LENGTH % 2 else Step.MODEL]
            elif self._schedule is Schedule.FIT_ONLY:
                yield [Step.POLICY if number % MINIBATCHES_PER_FIT else Step.POLICY_AND_FIT]
            else:
                yield [
                    Step.POLICY if self._settled and self._schedule is Schedule.UNTIL_SETTLED else Step.JOINT
                ]
