"""From the names in a `novelty` block to the policies that they stand for."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from mlagents.trainers.settings import TrainerSettings

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.config.plan import source_of
from mlagents_transfer.config.settings import SELF, SOURCE
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.search.earlier import earlier_player
from mlagents_transfer.methods.search.rival import Rival
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.novelty.members import DelayedCopy, EarlierAgent, LiveActor, Member
from mlagents_transfer.scene.spec import actions_of, sensors_of
from mlagents_transfer.sources.opening import open_run
from mlagents_transfer.sources.paths import locate_run
from mlagents_transfer.sources.source import Source


def files_in_pool(
    settings: TrainerSettings, behaviors: Collection[str], results: str | Path
) -> dict[str, Path]:
    """The place of each name that stands for an earlier run or a model."""
    names, source = settings.hyperparameters.novelty.pool, source_of(settings)
    return {
        name: locate_run(source if name == SOURCE and source else name, results)
        for name in names
        if name != SELF and name not in behaviors
    }


def open_member(path: Path, behavior: str) -> Source:
    try:
        return open_run(path, behavior)
    except UserError as error:
        raise UserError(
            f"{behavior}: novelty.pool takes runs, model files, {SOURCE}, {SELF}, and behaviours that the "
            f"config names and that train with one of our trainers. {error}"
        ) from None


class Pool:
    def __init__(self, learner: Learner, peers: Mapping[str, LatentPolicy | None]) -> None:
        """`peers` are the behaviours of this run. One has no policy until its first agent appears."""
        self._learner, self._peers = learner, peers
        self._keys = learner.hyperparameters.novelty
        self._members: dict[str, Member] = {}

    def open(self, results: Path, transfer: Transfer | None, stored: Mapping[str, Any]) -> None:
        """What a checkpoint has `stored` takes the place of the files."""
        learner, policy = self._learner, self._learner.policy
        for name, path in files_in_pool(learner.trainer_settings, self._peers, results).items():
            if name in stored:
                player = Rival.from_state(stored[name]["player"], policy.seed)
            else:
                member = open_member(path, learner.behavior)
                player = earlier_player(
                    learner, member, transfer.mapping if transfer else None, "plays unlike"
                )
            self._members[name] = EarlierAgent(player)
        if SELF in self._keys.pool or self._keys.pool == [learner.behavior]:
            self._members[SELF] = copy = DelayedCopy(policy.actor, policy.sensors, self._keys.delay_steps)
            if SELF in stored:
                copy.actor.load_state_dict(stored[SELF]["weights"])

    def members(self) -> list[Member]:
        """Those that exist by now."""
        for name in self._keys.pool:
            peer = self._peers.get(name)
            if peer is not None and name != self._learner.behavior and name not in self._members:
                self._members[name] = self._member_of(name, peer)
        return list(self._members.values())

    def _member_of(self, name: str, peer: LatentPolicy) -> Member:
        policy = self._learner.policy
        theirs, ours = (
            ([sensor.shape for sensor in sensors_of(spec)], actions_of(spec))
            for spec in (peer.behavior_spec, policy.behavior_spec)
        )
        if theirs != ours:
            raise UserError(
                f"{self._learner.behavior} cannot have {name} in its pool, since their sensors or actions "
                "differ. Name an earlier run of it, which can be mapped."
            )
        return LiveActor(peer.actor, policy.sensors)

    def state_dict(self) -> dict[str, Any]:
        return {name: member.state_dict() for name, member in self._members.items()}
