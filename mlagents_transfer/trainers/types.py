"""A trainer for each algorithm."""

from collections import defaultdict
from typing import Any

from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.stats import StatsAggregationMethod

from mlagents_transfer.algorithms.poca import POCALearner
from mlagents_transfer.algorithms.ppo import PPOLearner
from mlagents_transfer.algorithms.sac import SACLearner
from mlagents_transfer.algorithms.trajectories import Trajectories
from mlagents_transfer.config.settings import POCA, PPO, SAC
from mlagents_transfer.sources.level import GROUP_REWARD
from mlagents_transfer.trainers.trainer import LatentTrainer


class PPOTransferTrainer(LatentTrainer):
    learner_type = PPOLearner


class SACTransferTrainer(LatentTrainer):
    learner_type = SACLearner


class POCATransferTrainer(LatentTrainer):
    learner_type = POCALearner

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._group_returns: defaultdict[str, float] = defaultdict(float)

    def _forget_episodes(self) -> None:
        super()._forget_episodes()
        self._group_returns.clear()

    def _report_groups(self, batch: Trajectories) -> None:
        """As in stock, an agent that has left its group early does not count."""
        rewards = batch.sums(batch.fields[BufferKey.GROUP_REWARD]).tolist()
        for agent_id, reward, done, left in zip(
            batch.agent_ids, rewards, batch.done, batch.left_early, strict=True
        ):
            self._group_returns[agent_id] += reward
            total = self._group_returns.pop(agent_id) if done else None
            if total is not None and not left:
                self.stats_reporter.add_stat(GROUP_REWARD, total, StatsAggregationMethod.HISTOGRAM)


TRAINERS = {PPO: PPOTransferTrainer, SAC: SACTransferTrainer, POCA: POCATransferTrainer}
