"""Resolve a behaviour's keys, once, to what its run does: a layout, parts, losses and a schedule."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeVar

import attr
from mlagents.trainers.settings import ScheduleType, TrainerSettings

from mlagents_transfer.config.layout import KEY_OF, Layout, Part
from mlagents_transfer.config.settings import POCA, SAC, ModelInput, ModelLoss, TrainType
from mlagents_transfer.errors import UserError

T = TypeVar("T")

MINIBATCHES_PER_FIT = 8  # of latent models that only a later run reads
_SOURCE_MODEL_WEIGHT = 0.01  # pulling harder towards a source's models slows RL down
_SHORTHAND_FREEZES = {TrainType.ENCODING: set(KEY_OF) - {Part.ENCODER}, TrainType.POLICY: {Part.ENCODER}}


class Schedule(Enum):
    """How policy and model steps take turns. The first four are the keys that choose them, by priority."""

    IN_EPOCH = "in_epoch_alter"
    BLOCKS = "use_alter"
    IN_BATCH = "in_batch_alter"
    UNTIL_SETTLED = "smart_transfer"
    JOINT = "joint"
    FIT_ONLY = "fit only"  # stock's epochs, with the models fitted beside a few minibatches


@dataclass(frozen=True)
class Losses:
    policy_moves_encoder: bool
    value_moves_encoder: bool
    model_moves_encoder: bool
    model_weight: float
    ema_next: bool  # the next latent comes from the slow copy of the encoder
    two_sided: bool  # half of the forward loss moves the prediction, and half the next latent
    moves_next: bool  # the whole of it moves both
    kind: ModelLoss
    weight_schedule: ScheduleType
    prior: bool
    bisimulation: bool


@dataclass(frozen=True)
class Plan:
    layout: Layout
    losses: Losses
    schedule: Schedule
    model_schedule: ScheduleType
    model_buffer: bool
    regularizes: bool  # the latent models are a source's, and pull on the encoder
    grafted: bool  # any part may come from the source
    loaded: frozenset[Part]  # as they are, from the source
    frozen: frozenset[Part]


def make_plan(
    settings: TrainerSettings,
    behavior: str,
    loaded: Collection[Part] = (),
    regularizes: bool = False,
    grafted: bool = False,
) -> Plan:
    """The last three arguments are what a method adds to the config."""
    keys, layout = settings.hyperparameters, layout_of(settings)
    narrow = layout.feature_size is not None
    by_policy = not (keys.separate_policy_train or layout.separate_policy_net)
    by_value = not (keys.separate_value_train or layout.separate_value_net)
    losses = Losses(
        policy_moves_encoder=by_policy,
        value_moves_encoder=by_value,
        model_moves_encoder=not if_unset(keys.separate_model_train, not (narrow or regularizes)),
        model_weight=if_unset(
            keys.model_weight, _SOURCE_MODEL_WEIGHT if regularizes and (by_policy or by_value) else 1.0
        ),
        ema_next=not if_unset(keys.reuse_encoder, not narrow or keys.detach_next is False),
        two_sided=regularizes and keys.detach_next is None,
        moves_next=keys.detach_next is False,
        kind=keys.model_loss,
        weight_schedule=keys.model_weight_schedule,
        prior=keys.with_prior,
        bisimulation=keys.use_bisim,
    )
    plan = Plan(
        layout=layout,
        losses=losses,
        schedule=_schedule(settings, regularizes, fit_only=not (narrow or losses.model_moves_encoder)),
        model_schedule=if_unset(
            keys.model_schedule, ScheduleType.LINEAR if narrow else keys.learning_rate_schedule
        ),
        model_buffer=keys.use_op_buffer and settings.trainer_type != SAC,
        regularizes=regularizes,
        grafted=grafted,
        loaded=frozenset(loaded),
        frozen=frozenset(_frozen(keys, layout, set(layout.parts if grafted else loaded))),
    )
    if problem := _contradiction(settings, plan):
        raise UserError(f"{behavior}: {problem}")
    return plan


def source_of(settings: TrainerSettings) -> str | None:
    keys = settings.hyperparameters
    return (keys.use_transfer is not False and keys.transfer_path) or settings.init_path


def if_unset(value: T | None, default: T) -> T:
    return default if value is None else value


def layout_of(settings: TrainerSettings) -> Layout:
    keys, network = settings.hyperparameters, settings.network_settings
    narrow = keys.feature_size is not None
    depth = max(network.num_layers, 1)  # stock builds one layer for `num_layers: 0`
    own_critic = if_unset(keys.separate_value_net, not (narrow or getattr(keys, "shared_critic", False)))
    own_depth = depth if own_critic else 0
    if settings.trainer_type == POCA:
        own_critic, value_layers = True, max(if_unset(keys.value_layers, depth), 1)
    elif settings.trainer_type == SAC:
        value_layers = depth if own_critic else if_unset(keys.value_layers, 1)
    else:
        value_layers = if_unset(keys.value_layers, 1 if narrow else own_depth)
    multiplies = keys.model_input is ModelInput.PRODUCT
    encodes_action = narrow and keys.model_input is not ModelInput.PER_ACTION
    return Layout(
        trainer_type=settings.trainer_type,
        normalize=network.normalize,
        hidden_units=network.hidden_units,
        num_layers=depth,
        vis_encode_type=network.vis_encode_type.value,
        goal_conditioning_type=network.goal_conditioning_type.value,
        memory_size=network.memory.memory_size if network.memory else 0,
        feature_size=keys.feature_size,
        encoder_layers=if_unset(keys.encoder_layers, 1 if narrow else depth),
        policy_layers=0 if keys.separate_policy_net else if_unset(keys.policy_layers, int(narrow)),
        value_layers=value_layers,
        forward_layers=keys.forward_layers,
        inverse_layers=keys.inverse_layers,
        action_layers=max(if_unset(keys.action_layers, 1 if encodes_action else -1), -1),
        action_feature_size=keys.feature_size if multiplies and narrow else keys.action_feature_size,
        separate_value_net=own_critic,
        separate_policy_net=keys.separate_policy_net,
        use_var_encoder=keys.use_var_encoder,
        use_var_predict=keys.use_var_predict,
        predict_return=if_unset(keys.predict_return, not narrow),
        use_inverse_model=keys.use_inverse_model,
        unit_latent=keys.unit_latent,
        model_input=keys.model_input.value,
    )


def _frozen(keys: Any, layout: Layout, loaded: set[Part]) -> set[Part]:
    shorthand = _SHORTHAND_FREEZES.get(keys.train_type, set())
    frozen = {
        part
        for part, key in KEY_OF.items()
        if not if_unset(getattr(keys, f"train_{key}"), part not in shorthand)
    }
    # New statistics would change what a frozen network computes.
    if any(map(layout.reads_observations, frozen & loaded)):
        frozen.add(Part.NORMALIZER)
    return frozen & set(layout.parts)


def _schedule(settings: TrainerSettings, regularizes: bool, fit_only: bool) -> Schedule:
    if settings.trainer_type == SAC:
        return Schedule.JOINT if settings.hyperparameters.joint_step else Schedule.IN_BATCH
    keys = attr.asdict(settings.hyperparameters)
    keys["smart_transfer"] &= regularizes
    asked = (schedule for schedule in Schedule if keys.get(schedule.value))
    return next(asked, Schedule.FIT_ONLY if fit_only else Schedule.JOINT)


def _contradiction(settings: TrainerSettings, plan: Plan) -> str | None:
    keys, layout = settings.hyperparameters, plan.layout
    if keys.use_bisim and not (layout.use_var_predict and layout.predict_return):
        return "use_bisim needs use_var_predict: true and predict_return: true."
    if layout.feature_size is None and layout.use_var_encoder:
        return "use_var_encoder needs feature_size, the width of the Gaussian."
    if layout.unit_latent and (layout.feature_size is None or layout.use_var_encoder):
        return "unit_latent needs feature_size, and does not work with use_var_encoder."
    if keys.model_input is not ModelInput.CONCAT and layout.feature_size is None:
        return f"model_input: {layout.model_input} needs feature_size."
    if keys.model_input is ModelInput.PRODUCT and layout.action_layers < 0:
        return "model_input: product needs an encoded action. Set action_layers to 0 or more."
    if keys.detach_next is False and keys.reuse_encoder is False:
        return "detach_next: false needs reuse_encoder: true, since no loss moves the slow copy."
    if layout.feature_size is None and layout.encoder_layers == 0:
        return "encoder_layers: 0 needs feature_size, or there is no encoder."
    if settings.trainer_type == POCA and keys.separate_value_net is False:
        return "POCA's critic always has its own network. Remove separate_value_net."
    if getattr(keys, "shared_critic", False) and keys.separate_value_net:
        return "shared_critic and separate_value_net contradict each other. Remove one."
    if keys.use_transfer is not False and keys.transfer_path and settings.init_path:
        return "transfer_path and init_path (or --initialize-from) both name a source. Remove one."
    if settings.trainer_type != SAC and keys.batch_size > keys.buffer_size:
        return f"batch_size ({keys.batch_size}) cannot be larger than buffer_size ({keys.buffer_size})."
    if getattr(keys, "return_steps", 1) > 1 and layout.memory_size:
        return "return_steps above 1 does not work with memory. Remove one."
    if settings.self_play and (keys.stop_return is not None or keys.stop_patience):
        return "stop_return and stop_patience go by the return, which does not measure skill under self_play."
    if keys.novelty is not None and not keys.novelty.pool:
        return "novelty.pool is empty. Name a run to differ from, or remove the block."
    actor = {Part.POLICY} if layout.separate_policy_net else {Part.POLICY, Part.ENCODER}
    if settings.behavioral_cloning and actor <= plan.frozen:
        return "behavioral_cloning has nothing to train: train_policy and train_encoder freeze the actor."
    return None
