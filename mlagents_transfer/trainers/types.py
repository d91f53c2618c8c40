"""A trainer for each algorithm."""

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

    def _report_groups(self, batch: Trajectories, returns: list[float | None]) -> None:
        """As in stock, an agent that has left its group early does not count."""
        for total, left in zip(returns, batch.left_early, strict=True):
            if total is not None and not left:
                self.stats_reporter.add_stat(GROUP_REWARD, total, StatsAggregationMethod.HISTOGRAM)


TRAINERS = {PPO: PPOTransferTrainer, SAC: SACTransferTrainer, POCA: POCATransferTrainer}
