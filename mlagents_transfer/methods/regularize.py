"""`regularize`: load a source's parts as they are. By default its latent models pull on a new encoder."""

from mlagents.trainers.settings import TrainerSettings

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.checkpoint.fit import (
    comparable,
    layout_problems,
    refuse_unfit,
    scene_problems,
    with_remedy,
)
from mlagents_transfer.checkpoint.reading import part_key
from mlagents_transfer.config.layout import KEY_OF, Part
from mlagents_transfer.config.plan import Plan, if_unset, layout_of, make_plan
from mlagents_transfer.config.settings import PART_KEYS, TransferType
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.method import Method
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.sources.source import Source

_MODELS = {Part.ACTION, Part.DYNAMICS, Part.REWARD}
_SHORTHAND_LOADS = {
    None: _MODELS,
    TransferType.DYNAMICS: _MODELS | {Part.POLICY, Part.VALUE, Part.INVERSE},
    TransferType.OBSERVATION: {Part.ENCODER, Part.INVERSE},
}


class Regularize(Method):
    name = "regularize"
    action = "reuse the old agent's predictions"
    reason = (
        "since nothing else fits. In our benchmarks that was no better than scratch. "
        "To keep the skill, put the old sensors back while training, and name them in teacher_sensors"
    )
    keys = tuple(PART_KEYS)

    @classmethod
    def plan(cls, settings: TrainerSettings, behavior: str) -> Plan:
        return make_plan(settings, behavior, _loaded(settings), regularizes=True)

    @classmethod
    def check_source(cls, source: Source, plan: Plan, behavior: str) -> None:
        if why := source.why_not_load(plan.loaded):
            raise UserError(f"{behavior} cannot load from {source.path}: {why}.")
        assert source.checkpoint is not None
        if all(sensor.name for sensor in source.sensors) and source.sensors:  # or only the scene can tell
            theirs = comparable(source.checkpoint.manifest, plan.layout)
            refuse_unfit(source.path, behavior, layout_problems(theirs.layout, plan.layout, plan.loaded))

    @classmethod
    def obstacles(cls, transfer: Transfer) -> list[str]:
        agent, parts = transfer.agent, _loaded(transfer.settings)
        if why := transfer.source.why_not_load(parts):
            return [why]
        source = transfer.source.with_goals(dict(enumerate(sensor.is_goal for sensor in agent.sensors)))
        assert source.checkpoint is not None
        theirs = comparable(source.checkpoint.manifest, agent.layout)
        problems = layout_problems(theirs.layout, agent.layout, parts) + scene_problems(theirs, agent, parts)
        return [*map(with_remedy, problems)]

    @classmethod
    def start(cls, transfer: Transfer, learner: Learner) -> Method:
        checkpoint = transfer.source.checkpoint
        assert checkpoint is not None
        for part in learner.plan.loaded & set(checkpoint.history.origins):
            checkpoint.load_into(learner.networks.parts[part], part_key(part))
            learner.origins[part] = "loaded"
        if Part.POLICY in learner.plan.loaded:
            learner.adopt_temperature(transfer.source.log_temperature())
        learner.ema.refresh()
        return cls(learner)

    @property
    def has_skill(self) -> bool:
        return {Part.ENCODER, Part.POLICY} <= self.learner.plan.loaded


def _loaded(settings: TrainerSettings) -> set[Part]:
    keys, layout = settings.hyperparameters, layout_of(settings)
    shorthand = _SHORTHAND_LOADS[keys.transfer_type or (keys.train_type and TransferType.DYNAMICS)]
    loaded = shorthand & {Part.INVERSE}  # it has no load key of its own
    for part in KEY_OF.keys() - {Part.INVERSE}:
        if if_unset(getattr(keys, f"load_{KEY_OF[part]}"), part in shorthand - {Part.ACTION}):
            loaded.add(part)
    if Part.DYNAMICS in loaded:
        loaded.add(Part.ACTION)
    if any(map(layout.reads_observations, loaded)):
        loaded.add(Part.NORMALIZER)
    return loaded & set(layout.parts)
