"""From components to agents, as com.unity.ml-agents puts them together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mlagents_transfer.project.files import Files
from mlagents_transfer.project.objects import Fields, Objects
from mlagents_transfer.project.prefabs import Assets, Component, integers
from mlagents_transfer.scene import setup
from mlagents_transfer.scene.setup import AgentSetup, SensorSetup
from mlagents_transfer.scene.spec import Actions

BEHAVIOR_PARAMETERS = "5d1c4e0b1822b495aa52bc52839ecb30"
DECISION_REQUESTER = "3a5c9d521e5ef4759a8246a07d52221e"
RAYS_3D, RAYS_2D = "6bb6b867a41448888c1cd4f99643ad71", "f67c7e722ba14acd9153bb4488bff6e4"
_GRID, _BUFFER = "2a501962d056745d1a30e99146ee39fe", "dd8012d5925524537b27131fef517017"
_CAMERA, _RENDER_TEXTURE = "282f342c2ab144bf38be65d4d0c4e07d", "132e1194facb64429b007ea1edf562d0"
_VECTOR = "38b7cc1f5819445aa85e9a9b054552dc"
_SENSOR_NAME = "ensorName:"  # which Unity's sensors have, and most of those that others write
_RARE_MARKS = (BEHAVIOR_PARAMETERS, _SENSOR_NAME)
_MARKS = (
    *_RARE_MARKS,
    DECISION_REQUESTER,
    "hasUpgradedFromAgentParameters:",
    "agentParameters:",
    "ctuatorName:",
)
_FORMER_NAMES = {"TeamId": "m_TeamID", "m_UseChildSensors": "m_useChildSensors"}
_RAY_SETTINGS = {
    setup.PER_DIRECTION: ("m_RaysPerDirection", 3),
    setup.DEGREES: ("m_MaxRayDegrees", 70),
    setup.LENGTH: ("m_RayLength", 20),
    setup.ALTERNATING: ("m_AlternatingRayOrder", 1),
    setup.START_OFFSET: ("m_StartVerticalOffset", 0),
    setup.END_OFFSET: ("m_EndVerticalOffset", 0),
    "Sphere Cast Radius": ("m_SphereCastRadius", 0.5),
}


class Agent(NamedTuple):
    setup: AgentSetup
    trains: bool  # whether it is active, and its Behavior Type is Default


def assets_of(files: Files) -> Assets:
    return Assets(files, tuple(map(str.encode, _MARKS)), tuple(map(str.encode, _RARE_MARKS)))


def agents_in(assets: Assets, path: str) -> Iterator[Agent]:
    components, below = assets.open(path).components, defaultdict(list)
    for component in sorted(components, key=lambda item: (len(item.owners), item.rank)):
        for owner in component.owners:
            below[owner.number].append(component)
            if not owner.is_active:  # it gives its parents no sensors
                break
    for item in components:
        if _script(item) == BEHAVIOR_PARAMETERS:
            is_active = all(owner.is_active for owner in item.owners)
            trains = is_active and not _integer(item.fields, "m_BehaviorType", 0)
            yield Agent(_agent(item, below[item.owners[0].number], assets.files), trains)


def _agent(parameters: Component, below: Sequence[Component], files: Files) -> AgentSetup:
    fields, brain = parameters.fields, _get(parameters.fields, "m_BrainParameters", {})
    own = [item for item in below if item.owners[0].number == parameters.owners[0].number]
    reached = below if _integer(fields, "m_UseChildSensors", 1) else own
    sensors = [
        _sensor(item, files) for item in reached if _get(item.fields, "m_SensorName", None) is not None
    ]
    if size := _integer(brain, "VectorObservationSize", 1):
        stacks = _integer(brain, "NumStackedVectorObservations", 1)
        sensors.append(SensorSetup(setup.VECTOR, f"VectorSensor_size{size}", (size,), stacks))
    actions = _actions(brain)
    periods = [_integer(x.fields, "DecisionPeriod", 5) for x in own if _script(x) == DECISION_REQUESTER]
    limits = [_max_step(x.fields) for x in own if {"MaxStep", "agentParameters"} & x.fields.keys()]
    is_scripted = (
        bool(_integer(fields, "m_ObservableAttributeHandling", 0))
        or not (
            sensors and all(sensor.frame for sensor in sensors) and (actions.continuous or actions.branches)
        )
        or any(key.endswith("ctuatorName") for item in below for key in item.fields)
    )
    return AgentSetup(
        _get(fields, "m_BehaviorName", "My Behavior"),
        _integer(fields, "TeamId", 0),
        tuple(sorted(sensors, key=lambda sensor: _collation(sensor.full_name))),
        actions,
        next(iter(periods), None),
        next(iter(limits), None),
        is_scripted,
    )


def _sensor(component: Component, files: Files) -> SensorSetup:
    fields, script = component.fields, _script(component)
    name, tags = _get(fields, "m_SensorName", ""), tuple(_get(fields, "m_DetectableTags", ()))
    frame: tuple[int, ...] = (0,)
    kind, settings = setup.SCRIPTED, {}
    if script in (RAYS_3D, RAYS_2D):
        settings = {label: float(_get(fields, *field)) for label, field in _RAY_SETTINGS.items()}
        settings["Ray Layer Mask"] = _bits(fields, "m_RayLayerMask", -5)
        kind, frame = setup.RAYS, ((len(tags) + 2) * (2 * int(settings[setup.PER_DIRECTION]) + 1),)
    elif script == _GRID:
        size, cell = (_get(fields, key, {}) for key in ("m_GridSize", "m_CellScale"))
        settings = {f"Cell Scale {axis.upper()}": float(cell.get(axis, 1)) for axis in "xz"}
        settings["Rotate With Agent"] = _integer(fields, "m_RotateWithAgent", 1)
        settings["Collider Mask"] = _bits(fields, "m_ColliderMask", 0)
        kind, name = setup.GRID, f"{name}-OneHot"
        frame = (len(tags), *(int(size.get(axis, 16)) for axis in "xz"))
    elif script == _BUFFER:
        kind = setup.BUFFER
        frame = tuple(_integer(fields, key, 0) for key in ("m_MaxNumObservables", "m_ObservableSize"))
    elif script in (_CAMERA, _RENDER_TEXTURE):
        picture, unset = (fields, 84) if script == _CAMERA else (_render_texture(fields, files), 0)
        colours = 1 if _integer(fields, "m_Grayscale", 0) else 3
        kind = setup.CAMERA
        frame = (colours, *(_integer(picture, key, unset) for key in ("m_Height", "m_Width")))
    elif script == _VECTOR:
        kind, frame = setup.VECTOR, (_integer(fields, "m_ObservationSize", 0),)
    is_goal = _integer(fields, "m_ObservationType", 0) == 1
    if script == _VECTOR and not name:
        name = f"VectorSensor_size{frame[0]}{'_GoalSignal' * is_goal}"
    if not all(frame):
        return SensorSetup(setup.SCRIPTED, name)
    stacks = max(_integer(fields, "m_ObservationStacks", 1), 1)
    return SensorSetup(kind, name, frame, stacks, is_goal, tags, settings, component.own_number)


def _render_texture(fields: Fields, files: Files) -> Fields:
    path = files.by_guid.get(_get(fields, "m_RenderTexture", {}).get("guid", "none"))
    objects = Objects(files.read(path) if path else b"")
    return next((objects.fields(number) for number in objects.holding(b"m_Width:")), {})


def _actions(brain: Fields) -> Actions:
    spec = brain.get("m_ActionSpec", {})
    continuous, branches = _integer(spec, "m_NumContinuousActions", 0), integers(spec.get("BranchSizes"))
    if not (continuous or branches or _integer(brain, "hasUpgradedBrainParametersWithActionSpec", 0)):
        branches = integers(_get(brain, "VectorActionSize", ""))
        if _integer(brain, "VectorActionSpaceType", 0):
            continuous, branches = int(next(iter(branches), 0)), []
    return Actions(continuous, tuple(map(int, branches)))


def _max_step(fields: Fields) -> int:
    limit = _integer(fields, "MaxStep", 0)
    is_upgraded = limit or _integer(fields, "hasUpgradedFromAgentParameters", 0)
    return limit if is_upgraded else _integer(fields.get("agentParameters", {}), "maxStep", 0)


def _script(component: Component) -> str:
    return component.fields["m_Script"].get("guid", "")


def _get(fields: Fields, key: str, default: Any) -> Any:
    """Many fields once had no m_ and a small first letter."""
    plain = key.removeprefix("m_")
    names = (key, _FORMER_NAMES.get(key), plain[0].lower() + plain[1:])
    return next((fields[name] for name in names if name in fields), default)


def _integer(fields: Fields, key: str, default: int) -> int:
    return int(_get(fields, key, default))


def _bits(fields: Fields, key: str, default: int) -> int:
    return int(_get(fields, key, {}).get("m_Bits", default)) % 2**32


def _collation(name: str) -> list[tuple[bool, str]]:
    """Unity sorts by invariant culture: punctuation, digits, and then letters whatever their case."""
    return [(character.isalnum(), character.lower()) for character in name]
