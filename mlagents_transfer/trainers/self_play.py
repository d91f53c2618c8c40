"""Stock's self-play around our trainers, with the source and earlier agents among the opponents."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.ghost.trainer import GhostTrainer
from mlagents.trainers.trainer import Trainer, TrainerFactory
from mlagents.trainers.training_status import GlobalTrainingStatus, StatusType
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.policy import LatentPolicy, Observer
from mlagents_transfer.algorithms.trajectories import Trajectories
from mlagents_transfer.methods.search.earlier import earlier_player
from mlagents_transfer.methods.search.rival import Rival
from mlagents_transfer.returns.ledger import AGENT
from mlagents_transfer.sources.opening import open_run
from mlagents_transfer.sources.paths import locate_run
from mlagents_transfer.trainers.trainer import LatentTrainer

logger = get_logger(__name__)

_SOURCE_RATING, _OPPONENT_RATINGS = "source_elo", "opponent_elos"  # in a behaviour's training status


class SelfPlayTrainer(GhostTrainer):
    trainer: LatentTrainer
    policies: dict[str, LatentPolicy]
    policy_snapshots: list[dict[str, Any]]
    policy_elos: list[float]

    def __init__(self, stock: GhostTrainer, peers: list["SelfPlayTrainer"]) -> None:
        """`peers` are all of the run's, since an opposing team may have another behaviour."""
        super().__init__(
            stock.trainer,
            stock.brain_name,
            stock.controller,
            1,
            stock.parameters,
            stock.is_training,
            stock.artifact_path,
        )
        self._peers = peers
        self._source_plays = False
        self._opponents: dict[str, Rival] = {}  # the fixed ones, by their names in the config
        self._opponent: str | None = None  # of those, the one that plays now
        self._published: tuple[Learner | None, int] = (None, 0)  # whose weights, after how many steps

    @property
    def _status(self) -> dict[str, Any]:
        return GlobalTrainingStatus.saved_state[self.brain_name]

    @property
    def _is_learning(self) -> bool:
        return self.controller.get_learning_team in self._team_to_name_to_policy_queue

    def add_policy(self, parsed_behavior_id: BehaviorIdentifiers, policy: LatentPolicy) -> None:
        if not self.policies:
            self._published = (self.trainer.optimizer, self.trainer.optimizer.monitor.gradient_steps)
            self.last_save = self.last_team_change = self.get_step
            if (rating := self.trainer.source_rating) is not None:
                logger.info(f"{self.brain_name} starts from its source's ELO, {rating:,.0f}.")
                self.policy_elos = [rating] * len(self.policy_elos)
            self._status.setdefault(_SOURCE_RATING, self.current_elo)
            self._open_opponents()
        super().add_policy(parsed_behavior_id, policy)

    def _open_opponents(self) -> None:
        """Again whenever the source's mapping changes, since they may share it."""
        results, checked = (
            Path(self.trainer.artifact_path).parents[1],
            self._rival.mapping if self._rival else None,
        )
        for name in self.parameters.hyperparameters.opponents or ():
            member = open_run(locate_run(name, results), self.brain_name)
            self._opponents[name] = earlier_player(
                self.trainer.optimizer, member, checked, "may play against"
            )
            self._status.setdefault(_OPPONENT_RATINGS, {}).setdefault(
                name, member.rating() or self.current_elo
            )

    def _swap_snapshots(self) -> None:
        super()._swap_snapshots()
        is_fixed = self._opponents and np.random.uniform() < self.parameters.hyperparameters.opponent_share
        self._opponent = str(np.random.choice(list(self._opponents))) if is_fixed else None

    def get_opponent_elo(self) -> float:
        if self._source_plays:
            return self._status[_SOURCE_RATING]
        return (
            self._status[_OPPONENT_RATINGS][self._opponent] if self._opponent else super().get_opponent_elo()
        )

    def change_opponent_elo(self, change: float) -> None:
        """The source's rating is the fixed point by which the others are measured."""
        if self._source_plays:
            return
        if self._opponent:
            self._status[_OPPONENT_RATINGS][self._opponent] -= change
        else:
            super().change_opponent_elo(change)

    def _process_trajectory(self, trajectory: Trajectories) -> None:
        if self.trainer.is_searching:  # the games are not the agent's own
            return
        counted = trajectory.ended & ~trajectory.left_early & (trajectory.players == AGENT)
        for result in itertools.compress(trajectory.results().tolist(), counted):
            self.change_current_elo(
                self.controller.compute_elo_rating_changes(self.current_elo, (result + 1) / 2)
            )
            self._stats_reporter.add_stat("Self-play/ELO", self.current_elo)
        # Stock notes it only when a run ends in good order.
        GlobalTrainingStatus.set_parameter_state(self.brain_name, StatusType.ELO, self.current_elo)

    def advance(self) -> None:
        super().advance()
        self._publish_weights()

    def _publish_weights(self) -> None:
        """Stock does so after RL's updates. A teacher changes them too, and so does another mapping."""
        learner = self.trainer.optimizer
        is_new = learner is not self._published[0]
        if not (
            is_new
            or (self.trainer.method.wants_rollouts and learner.monitor.gradient_steps != self._published[1])
        ):
            return
        self._published = (learner, learner.monitor.gradient_steps)
        weights = self.current_policy_snapshot[self.brain_name] = self.trainer.policy.get_weights()
        if is_new:
            self.policy_snapshots, self.snapshot_counter, self.current_opponent = [], 0, -1
            self._save_snapshot()
            self._open_opponents()
        for name, policy in self.policies.items():
            if is_new or self._is_learners(name):
                policy.load_weights(weights)

    def _is_learners(self, behavior_id: str) -> bool:
        return self._name_to_parsed_behavior_id[behavior_id].team_id == self.controller.get_learning_team

    @property
    def _rival(self) -> Rival | None:
        return self.trainer.supervision.players.rival

    def _faces_sources(self) -> bool:
        """Whether it has a source, and each opposing team has one to play for it."""
        opponents = [
            trainer
            for team, trainer in self.controller._ghost_trainers.items()
            if team != self.controller.get_learning_team
        ]
        return bool(opponents) and all(item in self._peers and item._rival for item in [self, *opponents])

    def seat_players(self) -> None:
        """Before each step: the supervisor follows the learning team, and the source may play the others."""
        inner, learners = self.trainer.policy, [peer for peer in self._peers if peer._is_learning]
        is_wanted = any(peer._rival and peer.trainer.supervisor.wants_source_as_opponent for peer in learners)
        self._source_plays = self._rival is not None and is_wanted
        if self._is_learning:
            self.trainer.faces_source = self._faces_sources()
        for name, policy in self.policies.items():
            if self._is_learners(name):
                _set_observer(policy, inner.observer)
                policy.under_way, inner.agents = inner.under_way, policy.agents
            else:
                _set_observer(
                    policy, self._rival if self._source_plays else self._opponents.get(self._opponent or "")
                )
                policy.under_way = set()


def _set_observer(policy: LatentPolicy, observer: Observer | None) -> None:
    if policy.observer is not observer and policy.observer is not None:
        policy.observer.reset()
    policy.observer = observer


class Factory(TrainerFactory):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.self_players: list[SelfPlayTrainer] = []

    def generate(self, behavior_name: str) -> Trainer:
        trainer = super().generate(behavior_name)
        if isinstance(trainer, GhostTrainer) and isinstance(trainer.trainer, LatentTrainer):
            trainer = SelfPlayTrainer(trainer, self.self_players)
            self.self_players.append(trainer)
        return trainer
