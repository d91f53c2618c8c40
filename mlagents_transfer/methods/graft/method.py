"""`graft`: the source's networks, rewired for the new scene. The policy then waits for the critic."""

from typing import Any

from mlagents.trainers.settings import TrainerSettings
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.rollout import Rollout
from mlagents_transfer.checkpoint.reading import Checkpoint, Weights
from mlagents_transfer.config.layout import KEY_OF, Part
from mlagents_transfer.config.plan import Plan, if_unset, make_plan
from mlagents_transfer.config.settings import LOAD_KEYS, PART_KEYS
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.cohort import Cohort
from mlagents_transfer.methods.graft.parts import graft, graft_problems
from mlagents_transfer.methods.graft.scene_watch import SceneWatch
from mlagents_transfer.methods.method import MAPPING_KEYS, Method
from mlagents_transfer.methods.transfer import Transfer, map_temperature
from mlagents_transfer.model.booster import Booster, boosts_of
from mlagents_transfer.sources.source import Source

logger = get_logger(__name__)

_BOOSTED_WARM_UPS = 6  # how long new inputs learn faster


class Graft(Method):
    """The warm-up's first quarter only watches. The actor's learning rate rises with the step squared."""

    name = "graft"
    action = "copy the old network"
    reason = "since it fits"
    acts_as_source = True
    keys = (*MAPPING_KEYS, "warmup_steps", *(PART_KEYS - LOAD_KEYS))

    def __init__(
        self,
        learner: Learner,
        length: int,
        has_critic: bool,
        watching: bool = True,
        boosts: Weights | None = None,
    ) -> None:
        super().__init__(learner)
        self._booster = Booster(_rl_weights(learner), boosts or {})
        self._length, self._has_critic = length, has_critic
        self._watch = SceneWatch(learner, has_critic) if watching and length else None
        self._cohort = Cohort(learner.policy.under_way, learner.trainer_settings.time_horizon)
        learner.first_update_at = max(learner.first_update_at, length // 4)
        learner.held = self._watch is not None

    @staticmethod
    def is_frozen_by(keys: Any) -> bool:
        """Whether the config freezes a network that it does not ask to load as it is."""
        chooses_parts = any(getattr(keys, key) is not None for key in LOAD_KEYS | {"train_type"})
        return not chooses_parts and False in (keys.train_encoder, keys.train_policy, keys.train_value)

    @classmethod
    def plan(cls, settings: TrainerSettings, behavior: str) -> Plan:
        return make_plan(settings, behavior, grafted=True)

    @classmethod
    def check_source(cls, source: Source, plan: Plan, behavior: str) -> None:
        if source.checkpoint is None:
            raise UserError(
                f"{behavior} cannot graft {source.path}: an .onnx file can only teach. "
                "Remove transfer_method."
            )

    @classmethod
    def obstacles(cls, transfer: Transfer) -> list[str]:
        mapping = transfer.mapping
        return mapping.obstacles() or graft_problems(transfer.mapped_source, transfer.agent, mapping)

    @classmethod
    def start(cls, transfer: Transfer, learner: Learner) -> Method:
        source, agent, frozen = transfer.mapped_source, transfer.agent, learner.plan.frozen
        assert source.checkpoint is not None
        parts = graft(source.checkpoint, agent, transfer.mapping, learner.networks, frozen)
        learner.origins |= dict.fromkeys(parts, "grafted")
        if random := [part.value for part in KEY_OF if part in frozen - parts]:
            logger.warning(
                f"{agent.behavior}: the source has no {' or '.join(random)} that fits, "
                "so the config freezes random weights there."
            )
        if transfer.mapping.actions.is_identity and transfer.mapping.keeps_inputs:
            _load_reward_signals(source.checkpoint, learner)
        learner.adopt_temperature(map_temperature(source.log_temperature(), transfer.mapping.actions))
        learner.ema.refresh()
        needed = 0 if transfer.is_untrained else learner.warm_up_steps
        length = if_unset(learner.hyperparameters.warmup_steps, needed)
        return cls(learner, length, has_critic=Part.VALUE in parts, boosts=boosts_of(_rl_weights(learner)))

    @classmethod
    def resume(cls, state: dict[str, Any], learner: Learner) -> Method:
        return cls(learner, **state)

    @property
    def has_skill(self) -> bool:
        """Only once the temperature has the reward's scale."""
        return self._watch is None

    @property
    def wants_rollouts(self) -> bool:
        return self._watch is not None

    def take_in(self, rollout: Rollout) -> None:
        if self._watch is None:
            return
        if self._cohort.admits(rollout):
            self._watch.add(rollout)
        if rollout.step >= self._length // 4:
            self._cohort.close()
        if self._cohort.complete:
            self._watch.conclude()
            self._watch, self.learner.held = None, False

    def before_step(self) -> None:
        if self._boost_share() > 0:
            self._booster.begin_step()

    def after_step(self) -> None:
        if (share := self._boost_share()) > 0:
            self._booster.lengthen_step(share)

    def _boost_share(self) -> float:
        return 1 - self.learner.step / max(_BOOSTED_WARM_UPS * self._length, 1) if self._booster.boosts else 0

    def actor_rate_scale(self, step: int) -> float:
        return (step / self._length) ** 2 if step < self._length else 1.0

    def state_dict(self) -> dict[str, Any]:
        if self.learner.step >= self._length and self._boost_share() <= 0:
            return {}
        return {
            "length": self._length,
            "has_critic": self._has_critic,
            "watching": self._watch is not None,
            "boosts": self._booster.boosts,
        }


def _rl_weights(learner: Learner) -> Weights:
    return dict(learner.networks.trainable(Part.ENCODER, Part.POLICY, Part.VALUE))


def _load_reward_signals(checkpoint: Checkpoint, learner: Learner) -> None:
    for name, module in learner.get_modules().items():
        if name.startswith("Module:") and name in checkpoint.states:
            try:
                checkpoint.load_into(module, name)
            except UserError:
                logger.info(f"{name} has another shape than the source's, and starts fresh.")
