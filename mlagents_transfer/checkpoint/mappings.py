"""A mapping as a checkpoint stores it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from mlagents.torch_utils import torch

from mlagents_transfer.scene.actions import ActionMapping
from mlagents_transfer.scene.link import Link
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.spec import Actions, SensorSpec


def mapping_state(mapping: SceneMapping) -> dict[str, Any]:
    links = {
        old: dataclasses.asdict(link) | {"similar": sorted(link.similar)}
        for old, link in mapping.links.items()
    }
    return {
        "source": [dataclasses.astuple(sensor) for sensor in mapping.source],
        "scene": [dataclasses.astuple(sensor) for sensor in mapping.scene],
        "links": links,
        "actions": dataclasses.astuple(mapping.actions),
        "estimates": {old: [*map(torch.from_numpy, arrays)] for old, arrays in mapping.estimates.items()},
    }


def read_mapping(state: dict[str, Any]) -> SceneMapping:
    source, scene = (tuple(SensorSpec(*item) for item in state[side]) for side in ("source", "scene"))
    links = {
        old: Link(**link | {"similar": frozenset(link["similar"])}) for old, link in state["links"].items()
    }
    old_actions, new_actions, *origins = state["actions"]
    actions = ActionMapping(Actions(*old_actions), Actions(*new_actions), *origins)
    estimates = {
        old: (weights.numpy(), offsets.numpy()) for old, (weights, offsets) in state["estimates"].items()
    }
    return SceneMapping(source, scene, links, actions, estimates)


def read_format_1_mapping(
    stored: list[Any], inputs: Sequence[SensorSpec], scene: tuple[SensorSpec, ...], actions: Actions
) -> SceneMapping | None:
    """Format 1 has only each sensor's place and columns. None if this scene cannot be the one that it had.

    `inputs` are those of the teacher's model.
    """
    links = {old: Link(int(sensor), tuple(columns)) for old, (sensor, columns) in enumerate(stored)}
    if any(
        link.sensor >= len(scene) or max(link.columns) >= scene[link.sensor].shape[0]
        for link in links.values()
    ):
        return None
    source = []
    for old, link in links.items():
        shape = scene[link.sensor].shape
        source.append(SensorSpec("", (len(link.columns), *shape[1:]), False))
        if len(shape) == 2:  # it listed the rows
            links[old] = Link(link.sensor, tuple(range(shape[1])))
    # An old model joins its vectors, so only the other sensors can be held against its inputs.
    if [item.shape for item in source if len(item.shape) > 1] != [
        i.shape for i in inputs if len(i.shape) > 1
    ]:
        return None
    return SceneMapping(tuple(source), scene, links, ActionMapping.read({}, actions, actions))
