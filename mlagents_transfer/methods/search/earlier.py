"""An earlier run or model as a player in this scene: a fixed opponent, or a member of a novelty pool."""

from dataclasses import replace

import attr
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.config.plan import source_of
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.search.rival import Rival
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.spec import shapes_of
from mlagents_transfer.sources.source import Source

logger = get_logger(__name__)


def earlier_player(learner: Learner, member: Source, checked: SceneMapping | None, role: str) -> Rival:
    """One from the source's scene shares the source's mapping, which episodes have `checked`.

    `role` is a verb for the log.
    """
    behavior, policy = learner.behavior, learner.policy
    own = _transfer_from(learner, member)
    is_recorded = own.is_settled and member.checkpoint and member.checkpoint.history.setup
    if (
        checked is None
        or is_recorded
        or _shapes(own.source) != shapes_of(checked.source, checked.actions.source)
    ):
        checked = None
    mapping = checked or own.mapping
    if problems := mapping.obstacles():
        raise UserError(f"{behavior} cannot use {member.path}: {'; '.join(problems)}.")
    hidden = policy.hidden if len(mapping.scene) > len(policy.sensors) else []
    logger.info("\n\t".join([f"{behavior} {role} {member.path}:", *mapping.table(hidden)]))
    if not (checked or own.is_settled or mapping.keeps_shapes) and len(own.guesses) > 1:
        text = f"{behavior}: no episode checks the mapping of {member.path}. Correct it if it is wrong:"
        logger.warning("\n\t".join([text, *mapping.table(hidden)]))
    source = own.source_through(mapping)
    return Rival(
        Teacher(source.export(), policy.seed, source.actions), mapping, [] if hidden else policy.hidden
    )


def _transfer_from(learner: Learner, member: Source) -> Transfer:
    """The config's maps describe an edit, so they are not for a member that was trained after it."""
    settings = learner.trainer_settings
    transfer = Transfer.of(member, learner.behavior, learner.policy.scene, settings)
    if _shapes(transfer.source) != shapes_of(transfer.agent.sensors, transfer.agent.actions):
        return transfer
    if source_of(settings):
        keys = attr.evolve(settings.hyperparameters, sensor_map=None, action_map=None)
        transfer = replace(transfer, settings=attr.evolve(settings, hyperparameters=keys))
    return transfer.without_hidden()


def _shapes(source: Source) -> tuple[object, ...]:
    return shapes_of(source.sensors, source.actions)
