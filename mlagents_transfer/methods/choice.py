"""Choose a method, from the config, the source and the scene, and say why."""

from mlagents.trainers.settings import TrainerSettings

from mlagents_transfer.config import values
from mlagents_transfer.config.advice import warnings_for
from mlagents_transfer.config.plan import Plan, source_of
from mlagents_transfer.config.settings import PART_KEYS
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.align.method import Align
from mlagents_transfer.methods.graft.method import Graft
from mlagents_transfer.methods.method import Method
from mlagents_transfer.methods.regularize import Regularize
from mlagents_transfer.methods.teach.method import Teach
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.scene.names import base_name, listed

AUTO = "auto"
_LEFTOVER = "The source has already been through a map that is in the config, so that is not applied again."
# In the order in which `auto` tries them.
METHODS: list[type[Method]] = [Graft, Teach, Align, Regularize]


def method_named(name: str | None) -> type[Method]:
    return Method if name is None else {method.name: method for method in METHODS}[name]


def asks_for_transfer(settings: TrainerSettings) -> bool:
    return bool(settings.hyperparameters.use_transfer or source_of(settings))


def requested(settings: TrainerSettings, behavior: str) -> list[type[Method]]:
    """The methods that the config allows for a transfer."""
    keys = settings.hyperparameters
    names = [AUTO, *(str(method.name) for method in METHODS)]
    asked = values.choice(keys.transfer_method or AUTO, names, f"{behavior}: transfer_method")
    part_keys = [key for key in sorted(PART_KEYS) if getattr(keys, key) is not None]
    if keys.use_transfer is False or not asks_for_transfer(settings):
        part_keys = []
    if asked != AUTO:
        method = method_named(asked)
        if unread := [key for key in part_keys if key not in method.keys]:
            raise UserError(
                f"{behavior}: transfer_method is {asked}, but only regularize reads {', '.join(unread)}. "
                "Remove one or the other."
            )
        return [method]
    if part_keys:
        return [Graft, Regularize] if Graft.is_frozen_by(keys) else [Regularize]
    return [Teach] if keys.teacher_sensors else METHODS


def requested_plan(settings: TrainerSettings, behavior: str) -> Plan:
    """For checks on a config: the plan, as far as that decides it."""
    methods = requested(settings, behavior)
    is_settled = len(methods) == 1 and asks_for_transfer(settings)
    return (methods[0] if is_settled else Method).plan(settings, behavior)


def choose(transfer: Transfer) -> tuple[type[Method], Transfer, list[str]]:
    """The first method that can serve, the transfer as that method sees it, and lines for the log."""
    behavior, path = transfer.agent.behavior, transfer.source.path
    methods = requested(transfer.settings, behavior)
    if "teacher_sensors" not in methods[0].keys:
        transfer = transfer.without_hidden()
    obstacles: dict[str, str] = {}
    for method in methods:
        if problems := method.obstacles(transfer):
            obstacles[method.action] = "; ".join(problems)
            continue
        lines = [
            f"{behavior} starts from {path}:",
            *([_LEFTOVER] if transfer.stated != transfer.configured else ()),
            *(transfer.changes() if method.uses_mapping() else ()),
            f"method: {method.action}, {'as the config asks' if len(methods) == 1 else method.reason}",
            *(f"cannot {action}: {why}" for action, why in obstacles.items()),
        ]
        return method, transfer, lines
    lines = [
        f"{behavior} cannot start from {path}:",
        *(f"  to {action}: {why}." for action, why in obstacles.items()),
    ]
    if methods[0].uses_mapping() and not transfer.mapping.links:
        lines.append(
            f"The source has {listed(transfer.source.sensors)}, and the scene has {listed(transfer.scene)}. "
            "Name a renamed sensor in sensor_map, or put the old sensor back while training and list it in "
            "teacher_sensors."
        )
    raise UserError("\n".join(lines))


def without_mapping(transfer: Transfer) -> type[Method] | None:
    """The method to turn to when sensors were replaced, and no mapping has kept the skill."""
    mapping = transfer.mapping
    renamed = any(
        base_name(mapping.source[old]) != base_name(mapping.scene[link.sensor])
        for old, link in mapping.links.items()
    )
    replaced = renamed or any(map(mapping.lost_columns, range(len(mapping.source))))
    allowed = Align in requested(transfer.settings, transfer.agent.behavior)
    return Align if replaced and allowed and Align.is_promising(transfer) else None


def config_warnings(method: type[Method], settings: TrainerSettings, plan: Plan) -> list[str]:
    unread = {key for other in METHODS for key in other.keys if not key.startswith("train_")} - set(
        method.keys
    )
    if settings.hyperparameters.novelty or settings.hyperparameters.opponents:  # those read them too
        unread -= {"sensor_map", "action_map"}
    if method.name is None:
        return warnings_for(
            settings,
            plan,
            sorted(unread | {"transfer_path", "transfer_method"}),
            "the run trains from scratch",
        )
    return warnings_for(settings, plan, sorted(unread), f"the method is {method.name}")
