"""MA-POCA: PPO's update, with a critic that attends to the whole group.

An agent's advantage is the group's return less a baseline that knows all actions but its own. One that dies
early is credited with the value of the groupmates that go on.
"""

import numpy as np
from mlagents.torch_utils import default_device, torch
from mlagents.trainers.buffer import AgentBuffer
from mlagents.trainers.trajectory import ObsUtil
from torch import Tensor

from mlagents_transfer.algorithms.experience import Batch, ExtraKey, to_tensor
from mlagents_transfer.algorithms.groups import Groupmates
from mlagents_transfer.algorithms.monitor import Stats
from mlagents_transfer.algorithms.ppo import PPOLearner
from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.algorithms.trajectories import Arrays, Trajectories
from mlagents_transfer.algorithms.values import run_sequences
from mlagents_transfer.model import losses
from mlagents_transfer.model.actions import one_hot
from mlagents_transfer.model.team_critic import Team

_EXTRINSIC = "extrinsic"


class POCALearner(PPOLearner):
    NEEDS_GROUPMATES = True

    def evaluate(self, trajectories: Trajectories, steps: AgentBuffer, began: np.ndarray) -> Rollouts:
        rollouts = super().evaluate(trajectories, steps, began)
        if _EXTRINSIC in rollouts.rewards:
            mates = Groupmates.unpack(trajectories.fields[ExtraKey.GROUPMATES], self.policy.scene)
            rollouts.rewards[_EXTRINSIC] += self.reward_signals[_EXTRINSIC].strength * mates.rewards.sum(1)
        return rollouts._replace(ended=trajectories.ended & ~trajectories.left_early)

    @torch.no_grad()
    def _values(self, trajectories: Trajectories, steps: AgentBuffer) -> tuple[np.ndarray, np.ndarray]:
        """`steps` gains the baselines too."""
        sensors, mates = range(len(self.policy.sensors)), trajectories.fields[ExtraKey.GROUPMATES]
        obs = [steps[ObsUtil.get_name_at(index)] for index in sensors]
        memory = None
        if self.policy.use_recurrent:
            estimates, memory = self._with_memory(trajectories, steps, obs)
        else:
            estimates = self._critic_on(obs, mates, None)[0]
        after = [steps[ObsUtil.get_name_at_next(index)] for index in sensors]
        assert trajectories.next_groupmates is not None
        next_values = self._critic_on(after, trajectories.next_groupmates, memory, baseline=False)[0][0]
        values, baselines = estimates.cpu().numpy()
        steps[ExtraKey.BASELINES] = baselines.T
        for signal, sums in zip(self.reward_signals.values(), trajectories.sums(baselines), strict=True):
            name = f"Policy/{signal.name.capitalize()} Baseline Estimate"
            self.monitor.record({name: np.mean(sums / trajectories.lengths)})
        return values, next_values.cpu().numpy()

    def _with_memory(
        self, trajectories: Trajectories, steps: AgentBuffer, obs: list[np.ndarray]
    ) -> tuple[Tensor, Tensor]:
        """Values and baselines, and the memory after each trajectory."""
        mates, estimates = trajectories.fields[ExtraKey.GROUPMATES], []

        def run(rows: slice, memory: Tensor) -> Tensor:
            found, after = self._critic_on([values[rows] for values in obs], mates[rows], memory)
            estimates.append(found)
            assert after is not None
            return after

        blank = torch.zeros(1, 1, 2 * self.policy.m_size, device=default_device())
        memories, length = self.critic_memory_dict, self.policy.sequence_length
        last = run_sequences(trajectories, steps, length, memories, blank, run)
        return torch.cat(estimates, dim=2), last

    def _critic_on(
        self, obs: list[np.ndarray], packed: np.ndarray, memory: Tensor | None, baseline: bool = True
    ) -> tuple[Tensor, Tensor | None]:
        mates = Groupmates.unpack(np.asarray(packed), self.policy.scene)
        everyone = [
            to_tensor(np.concatenate([own[:, None], mates.obs[sensor]], axis=1)).flatten(0, 1)
            for own, sensor in zip(obs, self.policy.sensors, strict=True)
        ]
        absent = to_tensor(np.pad(1 - mates.present, [(0, 0), (1, 0)]))
        team = Team(self.networks.normalizers(everyone), absent, self._actions(mates) if baseline else None)
        return self.networks.critics["v"](team, memory)

    def _actions(self, mates: Groupmates) -> Tensor:
        actions = [to_tensor(mates.continuous)]
        if branches := tuple(map(int, self.policy.scene.action_spec.discrete_branches)):
            chosen = one_hot(to_tensor(mates.discrete).flatten(0, 1).long(), branches)
            actions.append(chosen.view(*mates.present.shape, sum(branches)))
        return torch.cat(actions, dim=2)

    def _targets(self, rollouts: Rollouts) -> Arrays:
        targets = self._as_targets(self._returns(rollouts), rollouts.steps[ExtraKey.BASELINES].T)
        return targets | {ExtraKey.GROUPMATES: rollouts.trajectories.fields[ExtraKey.GROUPMATES]}

    def _critic_loss(self, batch: Batch, z: Tensor, returns: Tensor, stats: Stats) -> Tensor:
        """Stock's clipping does work on the baseline."""
        obs = [batch.buffer[ObsUtil.get_name_at(index)] for index in range(len(self.policy.sensors))]
        values, baselines = self._critic_on(obs, batch.buffer[ExtraKey.GROUPMATES], batch.critic_memory)[0]
        errors = losses.clipped_squared_error(baselines, batch[ExtraKey.BASELINES].T, returns, self._clip)
        value_loss = stats["Losses/Value Loss"] = losses.mean_squared_error(values, returns, batch.mask)
        baseline_loss = stats["Losses/Baseline Loss"] = losses.masked_mean(errors, batch.mask)
        return value_loss.add(baseline_loss, alpha=0.5)
