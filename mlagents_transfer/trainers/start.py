"""How a behaviour starts: fresh, from a source, or from its own checkpoint.

Each way first settles on a method, which the learner is built for, and then fills that learner.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mlagents.trainers.settings import TrainerSettings
from mlagents.trainers.training_status import GlobalTrainingStatus, StatusType
from mlagents_envs.logging_util import get_logger
from torch import nn

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.checkpoint.fit import comparable, layout_problems, refuse_to_resume, scene_problems
from mlagents_transfer.checkpoint.manifest import History, Manifest
from mlagents_transfer.checkpoint.reading import MALFORMED, VECTORS, Checkpoint, part_key
from mlagents_transfer.config.layout import Part
from mlagents_transfer.config.plan import source_of
from mlagents_transfer.config.start_keys import start_keys
from mlagents_transfer.errors import UserError, reason
from mlagents_transfer.methods.choice import choose, method_named, requested_plan
from mlagents_transfer.methods.method import Method
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.project.project import Wanted
from mlagents_transfer.project.setups import read_setups
from mlagents_transfer.scene.setup import AgentSetup
from mlagents_transfer.scene.setup_edit import readings
from mlagents_transfer.scene.spec import actions_of, sensors_of
from mlagents_transfer.sources.opening import newest_source, open_run
from mlagents_transfer.sources.ours import recorded_keys
from mlagents_transfer.sources.paths import as_path, behaviors_in
from mlagents_transfer.sources.stock import StockRun

logger = get_logger(__name__)


class Start(NamedTuple):
    method: type[Method]
    source: str  # its path, for the record
    fill: Callable[[Learner], Method]
    checkpoint: Checkpoint | None = None  # that it resumes from
    rating: float | None = None  # the source's ELO
    transfer: Transfer | None = None
    is_from_stock: bool = False  # whether stock wrote the `checkpoint`

    def history(self, learner: Learner, run_source: str, setup: AgentSetup | None) -> History:
        if self.checkpoint is not None:
            then = self.checkpoint.history
            keys, maps, changes, setup = (
                recorded_keys(self.checkpoint),
                then.maps,
                then.changes,
                setup or then.setup,
            )
        else:
            keys, maps, changes = start_keys(learner.trainer_settings), None, ()
        if self.transfer is not None and self.method.uses_mapping():
            maps = (self.transfer.guess.sensor_map, self.transfer.guess.action_map)
            changes = tuple(self.transfer.changes())
        parts = (learner.origins, learner.plan.frozen)
        return History(self.method.name, self.source, *parts, keys, maps, run_source, setup, changes)


FRESH = Start(Method, "", Method)


def first_start(
    behavior: str, policy: LatentPolicy, settings: TrainerSettings, first_obs: Sequence[np.ndarray]
) -> Start:
    named = source_of(settings)
    if named is None:
        return FRESH
    try:
        source = open_run(named, behavior)
        method, transfer, lines = choose(Transfer.of(source, behavior, policy.scene, settings, first_obs))
    except UserError as error:
        # Under default_settings, a run's only behaviour is offered to every behaviour of the scene.
        offered = behaviors_in(as_path(named))
        if not offered or behavior in offered or requested_plan(settings, behavior).regularizes:
            raise
        logger.warning(f"{behavior} starts fresh, since the source has no behaviour of that name. {error}")
        return FRESH
    logger.info("\n\t".join(lines))
    return transfer_start(method, transfer)


def own_setup(
    behavior: str, policy: LatentPolicy, settings: TrainerSettings, start: Start
) -> AgentSetup | None:
    """Its Inspector settings, which a later run compares with its own."""
    wanted = Wanted(behavior, sensors_of(policy.scene), actions_of(policy.scene))
    setups = read_setups(settings.hyperparameters, wanted)
    if setups.why_not and start.transfer is None:
        logger.info(f"{behavior}: {setups.why_not}")
    now, then = (
        setups.now and setups.now.without(policy.hidden),
        start.checkpoint and start.checkpoint.history.setup,
    )
    if now and then and now.team == then.team and (lines := readings(then, now)[0].lines):
        advice = "--resume does not carry the skill over an edit. --initialize-from does."
        logger.warning("\n\t".join([f"{behavior} was edited since its checkpoint:", *lines, advice]))
    return now


def transfer_start(method: type[Method], transfer: Transfer) -> Start:
    fill = functools.partial(method.start, transfer)
    rating = transfer.source.rating() if transfer.settings.self_play and method.uses_mapping() else None
    return Start(method, str(transfer.source.path), fill, rating=rating, transfer=transfer)


def resumed_start(agent: Manifest, folder: Path) -> Start:
    """The checkpoint's method holds, whatever the config says now, and the source is not read."""
    source, faults = newest_source(folder)
    if faults:
        logger.warning(f"{faults} Falling back to {source.path}.")
    if isinstance(source, StockRun):
        return _start_from_stock(agent, source)
    checkpoint = source.checkpoint
    assert checkpoint is not None
    try:
        method = method_named(checkpoint.history.method)
    except KeyError:
        raise UserError(
            f"{checkpoint.path} was started by {checkpoint.history.method}, a method that this "
            "mlagents-transfer lacks. Upgrade the package."
        ) from None
    fill = functools.partial(_restore, checkpoint, method, agent)
    return Start(method, checkpoint.history.source, fill, checkpoint)


def _start_from_stock(agent: Manifest, source: StockRun) -> Start:
    """Its networks and its step go on. Its optimisers start afresh."""
    goals = {index: sensor.is_goal for index, sensor in enumerate(agent.sensors)}
    checkpoint = source.completed_by([agent.sensors], agent.actions).with_goals(goals).checkpoint
    checkpoint = checkpoint._replace(manifest=comparable(checkpoint.manifest, agent.layout))

    def fill(learner: Learner) -> Method:
        parts = [part for part in learner.networks.parts if part_key(part) in checkpoint.states]
        _restore_networks(checkpoint, agent, learner, parts)
        for name, module in learner.get_modules().items():
            if name.startswith("Module:") and name in checkpoint.states:
                checkpoint.load_into(module, name)
        learner.adopt_temperature(source.log_temperature())
        # Or keep_checkpoints would delete them, one by one.
        GlobalTrainingStatus.set_parameter_state(agent.behavior, StatusType.CHECKPOINTS, [])
        return Method(learner)

    return Start(Method, "", fill, checkpoint, is_from_stock=True)


def _restore_networks(checkpoint: Checkpoint, now: Manifest, learner: Learner, kept: list[Part]) -> None:
    then, parts = checkpoint.manifest, learner.networks.parts
    problems = layout_problems(then.layout, now.layout, kept) + scene_problems(then, now, kept)
    refuse_to_resume(checkpoint.path, now.behavior, problems)
    for part in kept:
        checkpoint.load_into(parts[part], part_key(part))
        learner.origins[part] = checkpoint.history.origins.get(part, "new")
    learner.ema.refresh()
    learner.policy.set_step(checkpoint.step)
    logger.info(f"Resuming {now.behavior} from step {checkpoint.step} of {checkpoint.path}.")


def _restore(checkpoint: Checkpoint, method: type[Method], now: Manifest, learner: Learner) -> Method:
    stored = {*checkpoint.manifest.layout.parts, Part.NORMALIZER}
    _restore_networks(checkpoint, now, learner, [part for part in learner.networks.parts if part in stored])
    with as_training_state(checkpoint):
        for name, module in learner.get_modules().items():
            if name not in checkpoint.states:
                if name != VECTORS:  # formats 1 and 2 have none
                    logger.info(f"{name} is new since the checkpoint, and starts fresh.")
            elif isinstance(module, nn.Module):
                checkpoint.load_into(module, name)
            else:
                _load_keeping_rates(module, checkpoint.states[name])
        state = checkpoint.states["phase"]
        return method.resume(state, learner) if state else Method(learner)


def _load_keeping_rates(module: Any, state: dict[str, Any]) -> None:
    """torch's optimisers, which reward signals use, would also get back the learning rate that they had."""
    rates = [group["lr"] for group in getattr(module, "param_groups", ())]
    module.load_state_dict(state)
    for group, rate in zip(getattr(module, "param_groups", ()), rates, strict=True):
        group["lr"] = rate


@contextmanager
def as_training_state(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise UserError(
            f"The training state in {checkpoint.path} does not fit this run ({reason(error)})."
        ) from None
