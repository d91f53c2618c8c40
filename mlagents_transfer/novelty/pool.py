"""From the names in a `novelty` block to the policies that they stand for."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import attr
from mlagents.trainers.settings import TrainerSettings
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.config.plan import source_of
from mlagents_transfer.config.settings import SELF, SOURCE
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.search.rival import Rival
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.novelty.members import DelayedCopy, EarlierAgent, LiveActor, Member
from mlagents_transfer.scene.spec import Actions, actions_of, sensors_of
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.sources.paths import find_checkpoint, locate_run
from mlagents_transfer.sources.source import Source

logger = get_logger(__name__)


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
        return open_source(find_checkpoint(path, behavior))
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
                player = self._player_of(open_member(path, learner.behavior), transfer)
            self._members[name] = EarlierAgent(player)
        if SELF in self._keys.pool or self._keys.pool == [learner.behavior]:
            self._members[SELF] = copy = DelayedCopy(policy.actor, policy.sensors, self._keys.delay_steps)
            if SELF in stored:
                copy.actor.load_state_dict(stored[SELF]["weights"])

    def _player_of(self, member: Source, transfer: Transfer | None) -> Rival:
        """A member from the source's scene shares the source's mapping, which episodes have checked."""
        behavior, policy = self._learner.behavior, self._learner.policy
        own = self._transfer_from(member)
        is_like_source = transfer is not None and _shapes(own.source) == _shapes(transfer.source)
        if transfer is not None and is_like_source:
            own = replace(transfer, source=own.source, chosen=transfer.guess)
        if problems := own.mapping.obstacles():
            raise UserError(f"{behavior} cannot have {member.path} in its pool: {'; '.join(problems)}.")
        logger.info("\n\t".join([f"{behavior} plays unlike {member.path}:", *own.mapping.table(own.hidden)]))
        if not (is_like_source or own.mapping.keeps_shapes) and len(own.guesses) > 1:
            text = f"{behavior}: no episode checks the mapping of {member.path}. Correct it if it is wrong:"
            logger.warning("\n\t".join([text, *own.mapping.table(own.hidden)]))
        source = own.mapped_source
        teacher = Teacher(source.export(), policy.seed, source.actions)
        return Rival(teacher, own.mapping, sorted(set(policy.hidden) - set(own.hidden)))

    def _transfer_from(self, member: Source) -> Transfer:
        """The config's maps describe an edit, so they are not for a member that was trained after it."""
        learner, settings = self._learner, self._learner.trainer_settings
        transfer = Transfer.of(member, learner.behavior, learner.policy.scene, settings)
        if _shapes(transfer.source) != _shapes(transfer.agent):
            return transfer
        if source_of(settings):
            keys = attr.evolve(settings.hyperparameters, sensor_map=None, action_map=None)
            transfer = replace(transfer, settings=attr.evolve(settings, hyperparameters=keys))
        return transfer.without_hidden()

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


def _shapes(agent: Any) -> tuple[list[tuple[int, ...]], Actions]:
    """Of a source or a manifest."""
    return [sensor.shape for sensor in agent.sensors], agent.actions
