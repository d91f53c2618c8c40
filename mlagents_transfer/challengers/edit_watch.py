"""What becomes of the inputs and actions that an edit has added, and how unlike the agent a challenger is."""

from collections.abc import Sequence
from typing import Any

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.challengers import use
from mlagents_transfer.challengers.look_alike import LookAlike, find_look_alike
from mlagents_transfer.scene.additions import NewAction, NewInput
from mlagents_transfer.scene.look import Look
from mlagents_transfer.scene.spec import sensors_of

_PROBES = 512
_STEPS_BETWEEN_LOOKS = 1000


class EditWatch:
    def __init__(
        self, policy: LatentPolicy, inputs: Sequence[NewInput], actions: Sequence[NewAction]
    ) -> None:
        self._policy, self.inputs, self._actions = policy, inputs, actions
        self._seen = Look(sensors_of(policy.behavior_spec))
        self._looked_at = 0
        # At the last look
        self.input_use: float | None = None  # of all new inputs together
        self.likeness: float | None = None  # of a challenger to the incumbent
        self.look_alike: LookAlike | None = None  # at the first look, when it is still as its source was

    @property
    def has_additions(self) -> bool:
        return bool(self.inputs or self._actions)

    def add(self, rollouts: Rollouts) -> None:
        self._seen.add([rollouts.trajectories.obs[index] for index in self._policy.sensors], [])

    def look(self, learner: Learner, incumbent: dict[str, Any] | None) -> None:
        if self._seen.steps < self._looked_at + _STEPS_BETWEEN_LOOKS or not (self.inputs or incumbent):
            return
        actor, obs = self._policy.actor, self._seen.probes(_PROBES)
        if not self._looked_at:
            self.look_alike = find_look_alike(actor, obs, self.inputs)
        self._looked_at = self._seen.steps
        self.input_use = use.dependence(actor, obs, self.inputs) if self.inputs else None
        self.likeness = use.likeness(actor, learner.actor_with(incumbent), obs) if incumbent else None

    def report(self) -> list[str]:
        if not (self._seen.steps and self.has_additions):
            return []
        return list(use.report(self._policy.actor, self._seen.probes(_PROBES), self.inputs, self._actions))

    def state_dict(self) -> dict[str, Any]:
        return {"inputs": [*map(tuple, self.inputs)], "actions": [*map(tuple, self._actions)]}

    @classmethod
    def from_state(cls, policy: LatentPolicy, state: dict[str, Any]) -> "EditWatch":
        return cls(policy, [NewInput(*x) for x in state["inputs"]], [NewAction(*x) for x in state["actions"]])
