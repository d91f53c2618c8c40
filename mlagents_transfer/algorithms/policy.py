"""Acting: from a message of decisions to actions, with as few tensor operations as will do."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.policy.torch_policy import TorchPolicy
from mlagents.trainers.settings import NetworkSettings
from mlagents.trainers.torch_entities.action_log_probs import LogProbsTuple
from mlagents_envs.base_env import ActionTuple, BehaviorSpec, DecisionSteps
from mlagents_envs.timers import timed

from mlagents_transfer.algorithms.experience import to_tensor
from mlagents_transfer.config.layout import Layout
from mlagents_transfer.model.actor import LatentActor


class Observer(Protocol):
    """Follows a policy's episodes, and may act in its place."""

    def decide(self, decisions: DecisionSteps, agent_ids: Sequence[str], actions: ActionTuple) -> None: ...

    def end_episodes(self, agent_ids: Sequence[str]) -> None: ...

    def reset(self) -> None: ...


class LatentPolicy(TorchPolicy):
    """The recorded `action` is the Gaussian's sample, before PPO's clipping or SAC's tanh."""

    actor: LatentActor

    def __init__(
        self,
        seed: int,
        scene: BehaviorSpec,
        network_settings: NetworkSettings,
        layout: Layout,
        hidden: list[int],
    ) -> None:
        """The policy's `behavior_spec` is the scene's without the `hidden` sensors, which are a teacher's."""
        self.scene, self.hidden, self._layout = scene, hidden, layout
        self.under_way: set[str] = set()  # the agents that have begun a trajectory
        self.agents = 0  # the most of them at once
        self.observer: Observer | None = None
        self.sensors = [index for index in range(len(scene.observation_specs)) if index not in hidden]
        spec = BehaviorSpec([scene.observation_specs[index] for index in self.sensors], scene.action_spec)
        super().__init__(seed, spec, network_settings, LatentActor, {"layout": layout})

    def reset_actor(self) -> None:
        """New random weights and statistics."""
        sensors, actions = self.behavior_spec
        self.actor.load_state_dict(
            LatentActor(sensors, self.network_settings, actions, self._layout).state_dict()
        )

    @timed
    def evaluate(self, decision_requests: DecisionSteps, global_agent_ids: list[str]) -> dict[str, Any]:
        self.under_way.update(global_agent_ids)
        self.agents = max(self.agents, len(self.under_way))
        head = self.actor.action_model
        obs = [to_tensor(decision_requests.obs[index]) for index in self.sensors]
        memory = to_tensor(self.retrieve_memories(global_agent_ids))[None] if self.use_recurrent else None
        with torch.no_grad():
            hidden, memory = self.actor.network_body(obs, memory)
            distribution = head.distribution(hidden, self._extract_masks(decision_requests))
            continuous, discrete = distribution.sample(self.network_settings.deterministic)
            tensors = [
                continuous,
                head.to_env(continuous),
                discrete,
                distribution.log_probs(continuous, discrete),
            ]
            entropy = distribution.entropy().mean()
        raw, env, chosen, log_probs = (tensor.cpu().numpy() for tensor in tensors)
        outputs: dict[str, Any] = {
            "action": ActionTuple(raw, chosen),
            "env_action": ActionTuple(env, chosen),
            "log_probs": LogProbsTuple(*np.split(log_probs, [raw.shape[1]], axis=1)),
            "entropy": [entropy.item()],  # stock reports each entry by itself, which costs more than acting
        }
        if (observer := self.observer) is not None:
            observer.decide(decision_requests, global_agent_ids, outputs["env_action"])
        if memory is not None:
            outputs["memory_out"] = memory[0].cpu().numpy()
        return outputs

    def remove_memories(self, agent_ids: list[str]) -> None:
        """ML-Agents calls this at the end of an episode."""
        super().remove_memories(agent_ids)
        if (observer := self.observer) is not None:
            observer.end_episodes(agent_ids)
