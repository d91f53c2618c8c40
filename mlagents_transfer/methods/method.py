"""The interface of a transfer method."""

from typing import Any, ClassVar

from mlagents.trainers.settings import TrainerSettings
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.rollout import Rollout
from mlagents_transfer.config.plan import Plan, make_plan
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.sources.source import Source
from mlagents_transfer.supervision.commands import Traits

logger = get_logger(__name__)

MAPPING_KEYS = ("sensor_map", "action_map", "search_episodes")


class Method:
    """The class says whether it can serve, and starts a run. An instance is that run's first steps.

    This base class changes nothing: it is a run from scratch.
    """

    name: ClassVar[str | None] = None  # in `transfer_method` and in checkpoints
    action: ClassVar[str] = ""  # what it does, in the log's words
    reason: ClassVar[str] = ""  # why `auto` picks it
    keys: ClassVar[tuple[str, ...]] = ()  # those that not every method reads
    acts_as_source: ClassVar[bool] = False  # from its first step

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    @classmethod
    def uses_mapping(cls) -> bool:
        return set(MAPPING_KEYS) <= set(cls.keys)

    @classmethod
    def traits(cls, learner: Learner) -> Traits:
        is_needed = bool(learner.plan.frozen or learner.hyperparameters.novelty)
        return Traits(cls.uses_mapping(), cls.acts_as_source, may_drop_source=not is_needed)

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

    @property
    def is_teaching(self) -> bool:
        """Whether the skill is still on its way, so that it is too soon to miss it."""
        return False

    @property
    def has_skill(self) -> bool:
        """Whether the actor now has what the source could give it."""
        return False

    @property
    def has_given_up(self) -> bool:
        """Whether the agent trains as from scratch, so that none of its return is the source's."""
        return False

    @property
    def wants_rollouts(self) -> bool:
        """Whether `take_in` should be called, which has its cost."""
        return False

    def take_in(self, rollout: Rollout) -> None:
        """Called for each trajectory, once the learner has stored it."""

    def work(self) -> None:
        """Called after each step of the scene, for one slice of whatever takes long."""

    def before_step(self) -> None:
        """Called before each minibatch of RL."""

    def after_step(self) -> None:
        """Called after each minibatch of RL."""

    def actor_rate_scale(self, step: int) -> float:
        """A factor on the learning rate with which RL and the models move the actor."""
        return 1.0

    def before_last_save(self) -> None:
        """The actor should now be the best that the method has."""

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values. Empty once nothing is left to do."""
        return {}


class _GivenUp(Method):
    @property
    def has_given_up(self) -> bool:
        return True


def give_up(learner: Learner, what: str, reason: str) -> Method:
    logger.warning(
        f"{learner.behavior} does not {what} its source, since {reason}. It trains as from scratch."
    )
    return _GivenUp(learner)
