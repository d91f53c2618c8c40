"""The interface of a transfer method, and what it is given to start from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from mlagents.trainers.settings import TrainerSettings

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.rollout import Rollout
from mlagents_transfer.checkpoint.manifest import Manifest
from mlagents_transfer.config.plan import Plan, make_plan
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.matching import match
from mlagents_transfer.scene.spec import SensorSpec
from mlagents_transfer.sources.source import Source


@dataclass(frozen=True)
class Transfer:
    """A source, and the behaviour that is to start from it."""

    source: Source
    agent: Manifest  # with the scene's sensors less the `hidden` ones
    scene: tuple[SensorSpec, ...]
    hidden: list[int]  # a teacher's sensors
    settings: TrainerSettings

    @cached_property
    def mapping(self) -> SceneMapping:
        sensor_map = self.settings.hyperparameters.sensor_map or {}
        links = match(self.source.sensors, self.scene, sensor_map, self.hidden)
        return SceneMapping(self.source.sensors, self.scene, links)

    @cached_property
    def mapped_source(self) -> Source:
        links = self.mapping.links
        return self.source.with_goals({old: self.scene[link.sensor].is_goal for old, link in links.items()})

    def action_obstacles(self) -> list[str]:
        theirs, ours = self.source.actions, self.agent.actions
        return [] if theirs == ours else [f"the actions are {theirs} there and {ours} here"]


class Method:
    """The class says whether it can serve, and starts a run. An instance is that run's first steps.

    This base class changes nothing: it is a run from scratch.
    """

    name: ClassVar[str | None] = None  # in `transfer_method` and in checkpoints
    reason: ClassVar[str] = ""  # why `auto` picks it
    keys: ClassVar[tuple[str, ...]] = ()  # those that not every method reads

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    @classmethod
    def plan(cls, settings: TrainerSettings, behavior: str) -> Plan:
        return make_plan(settings, behavior)

    @classmethod
    def check_source(cls, source: Source, plan: Plan, behavior: str) -> None:
        """Refuse what shows without the scene, before the player starts."""

    @classmethod
    def obstacles(cls, transfer: Transfer) -> list[str]:
        """Why it cannot serve. Empty if it can."""
        return []

    @classmethod
    def start(cls, transfer: Transfer, learner: Learner) -> "Method":
        return cls(learner)

    @classmethod
    def resume(cls, state: dict[str, Any], learner: Learner) -> "Method":
        """From a `state_dict` that is not empty. The source is not read again."""
        return cls(learner)

    def take_in(self, rollout: Rollout) -> None:
        """Called for each trajectory, once the learner has stored it."""

    def work(self) -> None:
        """Called after each step of the scene, for one slice of whatever takes long."""

    def actor_rate_scale(self, step: int) -> float:
        """A factor on the learning rate with which RL and the models move the actor."""
        return 1.0

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values. Empty once nothing is left to do."""
        return {}
