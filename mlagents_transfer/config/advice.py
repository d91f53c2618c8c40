"""Warnings about keys that do nothing in their combination, or that work against each other."""

import attr
from mlagents.trainers.settings import RewardSignalType, TrainerSettings

from mlagents_transfer.config.layout import KEY_OF, Part
from mlagents_transfer.config.plan import Plan, Schedule
from mlagents_transfer.config.settings import SAC

_TURNS = ["in_epoch_alter", "use_alter", "in_batch_alter", "smart_transfer"]


def warnings_for(settings: TrainerSettings, plan: Plan, unread: list[str], why_unread: str) -> list[str]:
    """`unread` are the keys of methods other than the run's."""
    keys = settings.hyperparameters
    defaults = attr.fields_dict(type(keys))
    unreported = {key for key, field in defaults.items() if getattr(keys, key) != field.default}
    unreported.discard("teacher_sensors")  # it hides sensors whatever the method
    warnings = []
    for applies, names, reason in [(True, unread, why_unread), *_idle_keys(settings, plan)]:
        if applies and (idle := [name for name in names if name in unreported]):
            unreported -= set(idle)
            warnings.append(f"{', '.join(idle)} {'has' if len(idle) == 1 else 'have'} no effect: {reason}.")
    return warnings + _conflicts(settings, plan, unread)


def _idle_keys(settings: TrainerSettings, plan: Plan) -> list[tuple[bool, list[str], str]]:
    """Rows of (condition, keys that it leaves without effect, why)."""
    layout, losses, schedule = plan.layout, plan.losses, plan.schedule
    sac = settings.trainer_type == SAC
    model_steps = plan.model_buffer or schedule not in (Schedule.JOINT, Schedule.UNTIL_SETTLED)
    bisimulation_steps = plan.model_buffer or sac or schedule in (Schedule.IN_EPOCH, Schedule.IN_BATCH)
    return [
        (
            sac,
            [*_TURNS, "conv_thres", "use_op_buffer"],
            "SAC fits its models to its replay",
        ),
        (not settings.hyperparameters.opponents, ["opponent_share"], "there are no opponents"),
        (not plan.regularizes, ["smart_transfer"], "the method is not regularize"),
        (True, [key for key in _TURNS if key != schedule.value], f"{schedule.value} takes priority"),
        (schedule is not Schedule.UNTIL_SETTLED, ["conv_thres"], "only smart_transfer reads it"),
        (not model_steps, ["model_schedule"], "a joint step follows learning_rate_schedule"),
        (not bisimulation_steps, ["use_bisim"], "it needs in_batch_alter, in_epoch_alter or use_op_buffer"),
        (layout.separate_value_net, ["separate_value_train"], "the critic has its own network"),
        (layout.separate_value_net and sac, ["value_layers"], "SAC's own critic networks follow num_layers"),
        (
            layout.separate_policy_net,
            ["separate_policy_train", "policy_layers"],
            "the policy has its own network",
        ),
        (layout.model_input == "product", ["action_feature_size"], "a product has the latent's width"),
        (not layout.use_inverse_model, ["inverse_layers"], "use_inverse_model is not on"),
        (
            layout.action_layers < 0,
            ["action_feature_size", "load_action", "train_action"],
            "actions are not encoded",
        ),
        (not (layout.use_var_encoder or layout.use_var_predict), ["with_prior"], "nothing is variational"),
        (
            not losses.model_moves_encoder,
            ["model_weight", "model_weight_schedule", "detach_next"],
            "the models only follow the latent (separate_model_train)",
        ),
        (
            Part.ENCODER in plan.frozen,
            ["model_weight", "use_bisim", "separate_policy_train", "separate_value_train"],
            "the encoder is frozen",
        ),
    ]


def _conflicts(settings: TrainerSettings, plan: Plan, unread: list[str]) -> list[str]:
    keys, losses, found = settings.hyperparameters, plan.losses, []
    for part, key in KEY_OF.items():
        if part in plan.frozen - plan.loaded and not plan.grafted:
            freezer = f"train_{key}: false" if getattr(keys, f"train_{key}") is False else "train_type"
            loader = "transfer_type" if part is Part.INVERSE else f"load_{key}"
            found.append(
                f"{freezer} freezes the {part.value}, but it is never loaded (use_transfer, {loader}), "
                "so it keeps its random weights."
            )
    if keys.load_action is False and Part.ACTION in plan.loaded:
        found.append(
            "load_action: false is overruled: load_model brings the action encoder that it was fitted to."
        )
    shaped = losses.policy_moves_encoder or losses.value_moves_encoder or losses.model_moves_encoder
    if not (shaped or losses.bisimulation or Part.ENCODER in plan.frozen):
        found.append("No loss trains the encoder: the separate_* keys keep policy, critic and models off it.")
    if keys.teacher_sensors and "teacher_sensors" in unread:
        found.append("teacher_sensors hides those sensors from the agent, but this run has no teacher.")
    if plan.regularizes and not plan.loaded:
        found.append("use_transfer is on, but the load_* keys load nothing.")
    if keys.predict_return and RewardSignalType.EXTRINSIC not in settings.reward_signals:
        found.append(
            "predict_return learns the scene's reward, which reward_signals (no extrinsic) does not use."
        )
    return found
