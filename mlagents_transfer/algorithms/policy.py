"""Acting: from a message of decisions to actions, with as few tensor operations as will do."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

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


class _Choice(NamedTuple):
    """Of one pass."""

    sent: ActionTuple  # which an observer may have overruled
    continuous: np.ndarray
    log_probs: np.ndarray
    entropy: float
    records: dict[str, np.ndarray]

    def outputs(self, rows: slice) -> dict[str, Any]:
        """As stock's policy gives them."""
        discrete, split = self.sent.discrete[rows], self.continuous.shape[1]
        return {
            "action": ActionTuple(self.continuous[rows], discrete),
            "env_action": ActionTuple(self.sent.continuous[rows], discrete),
            "log_probs": LogProbsTuple(self.log_probs[rows, :split], self.log_probs[rows, split:]),
            "entropy": [self.entropy],  # stock reports each entry by itself, which costs more than acting
            **{key: values[rows] for key, values in self.records.items()},
        }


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
        if not len(decision_requests):
            return ActionInfo.empty()
        return self.choose({worker_id: decision_requests})[worker_id]

    @timed
    def choose(self, requests: Mapping[int, DecisionSteps]) -> dict[int, ActionInfo]:
        """For the players of several workers, in one pass. Each has an agent that decides."""
        ids = {worker: steps.agent_id.tolist() for worker, steps in requests.items()}
        global_ids = [get_global_agent_id(worker, agent) for worker in ids for agent in ids[worker]]
        choice = self._act(_joined(requests), global_ids)
        bounds = itertools.pairwise(itertools.accumulate(map(len, ids.values()), initial=0))
        infos = {}
        for worker, (start, end) in zip(ids, bounds, strict=True):
            outputs = choice.outputs(slice(start, end))
            infos[worker] = ActionInfo(outputs["action"], outputs["env_action"], outputs, ids[worker])
        return infos

    def evaluate(self, decision_requests: DecisionSteps, global_agent_ids: list[str]) -> dict[str, Any]:
        return self._act(decision_requests, global_agent_ids).outputs(slice(None))

    def _act(self, decisions: DecisionSteps, agent_ids: list[str]) -> _Choice:
        self.under_way.update(agent_ids)
        self.agents = max(self.agents, len(self.under_way))
        head = self.actor.action_model
        obs = [to_tensor(decisions.obs[index]) for index in self.sensors]
        memory = to_tensor(self.retrieve_memories(agent_ids))[None] if self.use_recurrent else None
        with torch.inference_mode():
            hidden, next_memory = self.actor.network_body(obs, memory)
            distribution = head.distribution(hidden, self._allowed(decisions))
            continuous, discrete = distribution.sample(self.network_settings.deterministic)
            sent = ActionTuple(head.to_env(continuous).cpu().numpy(), discrete.cpu().numpy())
            log_probs = distribution.log_probs(continuous, discrete).cpu().numpy()
            entropy = distribution.entropy().mean().item()
        records = {}
        if memory is not None:
            records = {"memory_in": memory[0].cpu().numpy(), "memory_out": next_memory[0].cpu().numpy()}
            self.save_memories(agent_ids, records["memory_out"])
        self.check_nan_action(sent)
        if (observer := self.observer) is not None:
            records["players"] = observer.decide(decisions, agent_ids, sent)
        return _Choice(sent, continuous.cpu().numpy(), log_probs, entropy, records)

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
    groups = [
        (worker, group) if group else group for worker, steps in requests.items() for group in steps.group_id
    ]
    return DecisionSteps(obs, None, agents, masks or None, groups, None)
