"""Whether a source can be grafted, and which of its parts come along."""

from mlagents.torch_utils import torch

from mlagents_transfer.checkpoint.fit import comparable, layout_problems
from mlagents_transfer.checkpoint.manifest import Manifest
from mlagents_transfer.checkpoint.reading import MALFORMED, Checkpoint, part_key
from mlagents_transfer.config.layout import MODEL_PARTS, Part
from mlagents_transfer.errors import UserError, reason
from mlagents_transfer.methods.graft.surgery import Surgeon, count_sensors
from mlagents_transfer.model.networks import Networks
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.names import label
from mlagents_transfer.sources.source import Source

_ACTOR = (Part.NORMALIZER, Part.ENCODER, Part.POLICY)


def graft_problems(source: Source, agent: Manifest, mapping: SceneMapping) -> list[str]:
    """Why this source cannot be grafted."""
    if source.checkpoint is None:
        return ["an .onnx file can only teach"]
    theirs = comparable(source.checkpoint.manifest, agent.layout)
    problems = [problem.text for problem in layout_problems(theirs.layout, agent.layout, _ACTOR)]
    for old, sensor in enumerate(theirs.sensors):
        name, link = label(theirs.sensors, old), mapping.links.get(old)
        if link is None and (len(sensor.shape) > 1 or sensor.is_goal):
            problems.append(f"the source's network cannot do without its {name}")
        elif link and len(sensor.shape) == 3 and sensor.shape[1:] != agent.sensors[link.sensor].shape[1:]:
            problems.append(f"the source's {name} has another width or height")
    if 0 < count_sensors(theirs.sensors, 2) < count_sensors(agent.sensors, 2):
        problems.append("a new variable-length sensor would change the attention to the old ones")
    only_entities = [count_sensors(side.sensors, 2) == len(side.sensors) for side in (theirs, agent)]
    if count_sensors(theirs.sensors, 2) and only_entities[0] != only_entities[1]:
        problems.append("only one of the two has other sensors beside its variable-length ones")
    goals = [
        agent.sensors[mapping.links[i].sensor].is_goal
        for i, sensor in enumerate(theirs.sensors)
        if sensor.is_goal and i in mapping.links
    ]
    hyper = agent.layout.goal_conditioning_type == "hyper"
    if hyper and any(sensor.is_goal for sensor in agent.sensors) != bool(goals):
        problems.append("only one of the two has a goal signal. Set goal_conditioning_type: none in both")
    elif hyper and not all(goals):
        problems.append("a goal signal of the source is none here")
    if agent.layout.encoder_layers == 0 and not mapping.keeps_inputs:
        problems.append("with encoder_layers: 0 the sensors must stay as they are")
    return problems


def graft(
    checkpoint: Checkpoint,
    agent: Manifest,
    mapping: SceneMapping,
    networks: Networks,
    frozen: frozenset[Part],
) -> set[Part]:
    """Fill the parts that can come along, and return them. `graft_problems` must have found nothing."""
    theirs = comparable(checkpoint.manifest, agent.layout)
    stored = {part for part in networks.parts if part_key(part) in checkpoint.states}
    same = {part for part in stored if not layout_problems(theirs.layout, agent.layout, [part])}
    if not mapping.actions.is_identity or Part.DYNAMICS not in same:
        same -= set(MODEL_PARTS)
    if agent.layout.separate_value_net and agent.layout.value_layers == 0 and not mapping.keeps_inputs:
        same.discard(Part.VALUE)
    parts = same | {Part.ENCODER, Part.POLICY}
    try:
        with torch.device("cpu"):
            surgeon = Surgeon(checkpoint, theirs, agent, mapping, Part.NORMALIZER in frozen)
            states = {part: surgeon.weights(part, networks.parts[part]) for part in parts}
    except MALFORMED as error:
        raise UserError(
            f"The weights in {checkpoint.path} do not fit its sensors ({reason(error)})."
        ) from None
    for part, state in states.items():
        networks.parts[part].load_state_dict(checkpoint.checked(state, networks.parts[part], part_key(part)))
    return parts
