"""Acting: from a message of decisions to actions, with as few tensor operations as will do."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.action_info import ActionInfo
from mlagents.trainers.behavior_id_utils import get_global_agent_id
from mlagents.trainers.policy.torch_policy import TorchPolicy
from mlagents.trainers.settings import NetworkSettings
from mlagents.trainers.torch_entities.action_log_probs import LogProbsTuple
from mlagents_envs.base_env import ActionTuple, BehaviorSpec, DecisionSteps, TerminalSteps
from mlagents_envs.timers import timed
from torch import Tensor

from mlagents_transfer.algorithms.experience import to_tensor
from mlagents_transfer.algorithms.strays import StrayWarnings
from mlagents_transfer.config.layout import Layout
from mlagents_transfer.model.actor import LatentActor


class Observer(Protocol):
    """Follows a policy's episodes, and may act in its place."""

    def see(
        self, ended: TerminalSteps, ended_ids: Sequence[str], decisions: DecisionSteps, ids: Sequence[str]
    ) -> None: ...

    def decide(self, decisions: DecisionSteps, agent_ids: Sequence[str], actions: ActionTuple) -> np.ndarray:
        """Returns the player of each row, as the ledger numbers them."""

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
        stray_warnings: StrayWarnings,
    ) -> None:
        """The policy's `behavior_spec` is the scene's without the `hidden` sensors, which are a teacher's."""
        self.scene, self.hidden, self._layout = scene, hidden, layout
        self.under_way: set[str] = set()  # the agents that have begun a trajectory
        self.agents = 0  # the most of them at once
        self.observer: Observer | None = None
        self.stray_warnings = stray_warnings
        self.sensors = [index for index in range(len(scene.observation_specs)) if index not in hidden]
        spec = BehaviorSpec([scene.observation_specs[index] for index in self.sensors], scene.action_spec)
        super().__init__(seed, spec, network_settings, LatentActor, {"layout": layout})

    def reset_actor(self) -> None:
        """New random weights and statistics."""
        sensors, actions = self.behavior_spec
        self.actor.load_state_dict(
            LatentActor(sensors, self.network_settings, actions, self._layout).state_dict()
        )

    def get_action(self, decision_requests: DecisionSteps, worker_id: int = 0) -> ActionInfo:
        return self.get_actions({worker_id: decision_requests})[worker_id]

    @timed
    def get_actions(self, requests: Mapping[int, DecisionSteps]) -> dict[int, ActionInfo]:
        """For the players of several workers, in one pass."""
        infos = dict.fromkeys(requests, ActionInfo.empty())
        ids = {worker: steps.agent_id.tolist() for worker, steps in requests.items() if len(steps)}
        if not ids:
            return infos
        global_ids = [get_global_agent_id(worker, agent) for worker in ids for agent in ids[worker]]
        arrays, entropy = self._act(_joined({worker: requests[worker] for worker in ids}), global_ids)
        end = 0
        for worker, agent_ids in ids.items():
            start, end = end, end + len(agent_ids)
            outputs = _outputs({key: values[start:end] for key, values in arrays.items()}, entropy)
            infos[worker] = ActionInfo(outputs["action"], outputs["env_action"], outputs, agent_ids)
        return infos

    def evaluate(self, decision_requests: DecisionSteps, global_agent_ids: list[str]) -> dict[str, Any]:
        return _outputs(*self._act(decision_requests, global_agent_ids))

    def _act(self, decisions: DecisionSteps, agent_ids: list[str]) -> tuple[dict[str, np.ndarray], float]:
        self.under_way.update(agent_ids)
        self.agents = max(self.agents, len(self.under_way))
        head = self.actor.action_model
        obs = [to_tensor(decisions.obs[index]) for index in self.sensors]
        memory = to_tensor(self.retrieve_memories(agent_ids))[None] if self.use_recurrent else None
        with torch.inference_mode():
            hidden, next_memory = self.actor.network_body(obs, memory)
            distribution = head.distribution(hidden, self._allowed(decisions))
            continuous, discrete = distribution.sample(self.network_settings.deterministic)
            tensors = {"continuous": continuous, "sent": head.to_env(continuous), "discrete": discrete}
            tensors["log_probs"] = distribution.log_probs(continuous, discrete)
            entropy = distribution.entropy().mean().item()
        if memory is not None:
            tensors |= {"memory_in": memory[0], "memory_out": next_memory[0]}
        arrays = {key: tensor.cpu().numpy() for key, tensor in tensors.items()}
        arrays["discrete"] = arrays["discrete"].astype(np.int32)
        self.save_memories(agent_ids, arrays.get("memory_out"))
        sent = ActionTuple(arrays["sent"], arrays["discrete"])  # the same arrays, since their types fit
        self.check_nan_action(sent)
        if (observer := self.observer) is not None:
            arrays["players"] = observer.decide(decisions, agent_ids, sent)
        return arrays, entropy

    def _allowed(self, decisions: DecisionSteps) -> Tensor | None:
        if not (options := sum(self.behavior_spec.action_spec.discrete_branches)):
            return None
        return to_tensor(~np.hstack(decisions.action_mask or [np.zeros((len(decisions), options), bool)]))


def _joined(requests: Mapping[int, DecisionSteps]) -> DecisionSteps:
    """Only what acting reads."""
    obs = [np.concatenate(sensor) for sensor in zip(*(steps.obs for steps in requests.values()), strict=True)]
    masks = [
        np.concatenate(branch)
        for branch in zip(*(steps.action_mask or () for steps in requests.values()), strict=True)
    ]
    agents = np.concatenate([steps.agent_id for steps in requests.values()])
    # Each player numbers its groups by itself.
    groups = [group and (worker, group) for worker, steps in requests.items() for group in steps.group_id]
    return DecisionSteps(obs, None, agents, masks or None, groups, None)


def _outputs(arrays: dict[str, np.ndarray], entropy: float) -> dict[str, Any]:
    """As stock's policy gives them."""
    continuous, log_probs = arrays["continuous"], arrays["log_probs"]
    return {
        "action": ActionTuple(continuous, arrays["discrete"]),
        "env_action": ActionTuple(arrays["sent"], arrays["discrete"]),
        "log_probs": LogProbsTuple(log_probs[:, : continuous.shape[1]], log_probs[:, continuous.shape[1] :]),
        "entropy": [entropy],  # stock reports each entry by itself, which costs more than acting
        **{key: values for key, values in arrays.items() if key.startswith(("memory", "players"))},
    }
