"""A source that says what it would have done. It is always an exported model, whatever it came from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mlagents.torch_utils import torch
from mlagents_envs.base_env import ActionTuple

from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.actions import ActionMapping
from mlagents_transfer.scene.spec import Actions, behavior_spec
from mlagents_transfer.sources.onnx import describe_export

_SAMPLES = 16
_NEW_OPTION_SHARE = 0.01
_NEW_NOISE = 0.1
_UNTRAINED_SIGNAL = 0.15  # the mean action's square, as a share of the noise's
_UNTRAINED_PREFERENCE = 0.1  # for the likeliest option, above chance


class Labels(NamedTuple):
    """One row for each step. Continuous values are as the scene would receive them."""

    continuous: np.ndarray
    noise: np.ndarray  # a sample of how far the teacher strays from that
    discrete: np.ndarray

    @classmethod
    def join(cls, items: Sequence["Labels"]) -> "Labels":
        return cls(*map(np.concatenate, zip(*items, strict=True)))


class Teacher:
    def __init__(self, model: bytes, seed: int, actions: Actions) -> None:
        """An old model does not record how its options form the source's `actions`."""
        from mlagents_transfer.model.unity_model import UnityModel  # late: stock runs load this package too

        self._export = describe_export(model, "The teacher")
        self.sensors = self._export.sensors
        self._model = UnityModel("The teacher", seed, data=model)
        self._spec = behavior_spec(self._export.sensors, actions)
        if problems := self._model.mismatches(self._spec, constants=False):
            raise UserError(f"The source cannot teach: {'; '.join(problems)}.")
        self._knows_mean = "deterministic_continuous_actions" in self._model.outputs
        self.has_memory = bool(self._model.memory_size)
        self.memories: dict[str, np.ndarray] = {}

    @classmethod
    def from_state(cls, state: dict[str, Any], seed: int, actions: Actions) -> "Teacher":
        return cls(state["model"].numpy().tobytes(), seed, actions)

    def state_dict(self) -> dict[str, Any]:
        return {"model": torch.from_numpy(np.frombuffer(self._export.data, np.uint8).copy())}

    def split(self, joined: np.ndarray) -> list[np.ndarray]:
        """Vector sensors that lie side by side, each by itself."""
        ends = np.cumsum([sensor.shape[0] for sensor in self._export.sensors])
        return np.split(joined, ends[:-1], axis=1)

    def act(self, obs: list[np.ndarray], allowed: np.ndarray, agent_ids: Sequence[str]) -> ActionTuple:
        """One step for each of these agents, sampled as in training."""
        blank = np.zeros(self._model.memory_size, np.float32)
        memory = np.array([self.memories.get(agent_id, blank) for agent_id in agent_ids])
        actions, memory = self._model.act(self._spec, obs, [~allowed], memory)
        if self._model.memory_size:
            self.memories.update(zip(agent_ids, memory, strict=True))
        return actions

    def acts_at_random(self, obs: list[np.ndarray]) -> bool:
        """Whether it prefers no action on these observations, as an untrained network does."""
        memory = np.zeros((len(obs[0]), self._model.memory_size), np.float32)
        labels, best = (self._ask(obs, None, memory, greed)[0] for greed in (0, 1))
        chance = 1 / np.array(self._spec.action_spec.discrete_branches)
        agreement = (labels.discrete == best.discrete).mean(0)
        is_quiet = np.square(labels.continuous).sum() <= _UNTRAINED_SIGNAL * np.square(labels.noise).sum()
        return bool(is_quiet and (agreement < chance + _UNTRAINED_PREFERENCE).all())

    def label(
        self,
        obs: list[np.ndarray],
        allowed: np.ndarray | None,
        agent_id: str,
        began: bool,
        greed: float = 0.0,
    ) -> Labels:
        """On consecutive steps of one agent, which `began` an episode or else follow its last.

        `greed` is the share of steps that get its likeliest discrete actions in place of a sample.
        """
        if not self._model.memory_size:
            return self._ask(obs, allowed, None, greed)[0]
        memory, rows = None if began else self.memories.get(agent_id), []
        for step in (slice(index, index + 1) for index in range(len(obs[0]))):
            row, memory = self._ask(
                [x[step] for x in obs], None if allowed is None else allowed[step], memory, greed
            )
            rows.append(row)
            self.memories[agent_id] = memory
        return Labels.join(rows)

    def _ask(
        self, obs: list[np.ndarray], allowed: np.ndarray | None, memory: np.ndarray | None, greed: float
    ) -> tuple[Labels, np.ndarray]:
        def act(deterministic: bool) -> tuple[ActionTuple, np.ndarray]:
            return self._model.act(
                self._spec, obs, None if allowed is None else [~allowed], memory, deterministic
            )

        sample, next_memory = act(deterministic=False)
        mean, noise, discrete = sample.continuous, sample.continuous, sample.discrete
        greedy = bool(greed and discrete.size)
        if self._knows_mean or greedy:
            best = act(deterministic=True)[0]
        if self._knows_mean:
            mean = np.tanh(best.continuous) if self._export.lacks_tanh else best.continuous
            noise = sample.continuous - mean
        elif self._spec.action_spec.continuous_size:  # an older model only samples
            mean = np.mean([act(deterministic=False)[0].continuous for _ in range(_SAMPLES)], axis=0)
            noise = sample.continuous - mean
        if greedy:
            discrete = np.where(np.random.random((len(discrete), 1)) < greed, best.discrete, discrete)
        return Labels(mean, noise, discrete), next_memory


def in_scene(labels: Labels, actions: ActionMapping, allowed: np.ndarray | None) -> Labels:
    """A source's labels as the scene's actions. New actions get a little use, so that RL can try them."""
    discrete = actions.scene_discrete(labels.discrete, allowed)
    options = [
        (branch, option) for branch, size in enumerate(actions.scene.branches) for option in range(size)
    ]
    for column, origin in enumerate(actions.option_origins()):
        if origin is None:
            tried = np.random.random(len(discrete)) < _NEW_OPTION_SHARE
            branch, option = options[column]
            discrete[tried if allowed is None else tried & allowed[:, column], branch] = option
    return Labels(
        actions.scene_continuous(labels.continuous),
        actions.scene_continuous(labels.noise, _NEW_NOISE),
        discrete,
    )
