"""The inputs and actions that a scene has and its source had not."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from mlagents_transfer.scene.link import has_real_tags, tag_origins
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.names import label, stacks_of
from mlagents_transfer.scene.origins import consecutive_runs, say_places

_MAX_GROUPS = 6  # of one sensor


class NewInput(NamedTuple):
    name: str
    sensor: int  # among the agent's own
    columns: list[int]


class NewAction(NamedTuple):
    name: str
    places: list[int]  # among the continuous actions and then all options


def new_inputs(mapping: SceneMapping, hidden: Collection[int]) -> list[NewInput]:
    """`hidden` are the scene's sensors that only a teacher reads."""
    own = [index for index in range(len(mapping.scene)) if index not in hidden]
    return [
        NewInput(name, number, columns)
        for number, index in enumerate(own)
        for name, columns in _new_columns(mapping, index)
        if columns
    ]


def _new_columns(mapping: SceneMapping, index: int) -> Iterator[tuple[str, list[int]]]:
    sensor, name = mapping.scene[index], label(mapping.scene, index)
    old = next((old for old, link in mapping.links.items() if link.sensor == index), None)
    if old is None:
        yield name, list(range(sensor.columns))
        return
    link, entry, width = mapping.links[old], mapping.entries[old], sensor.columns // stacks_of(sensor)
    unread = [] if link.greyed else sorted({*range(sensor.columns)} - {*link.columns}.union(*link.merged))
    if "new_tags" in entry:
        width = len(entry["new_tags"]) + 2 * (len(sensor.shape) == 1)
        places = [place for place, origin in enumerate(tag_origins(entry)) if origin is None]
        noun, groups = "tag", [[place] for place in places]
    else:
        places = sorted({*range(width)} - {place % width for place in link.columns if place >= 0})
        noun, groups = "column", consecutive_runs(places)
    for group in groups if len(groups) <= _MAX_GROUPS else [places]:
        is_named = noun == "tag" and has_real_tags(entry)
        text = (
            f"the tag {', '.join(entry['new_tags'][n] for n in group)}"
            if is_named
            else say_places(noun, group)
        )
        yield f"{text} of {name}", [place for place in unread if place % width in group]
    yield f"the added rays or frames of {name}", [place for place in unread if place % width not in places]


def new_actions(mapping: SceneMapping) -> list[NewAction]:
    actions = mapping.actions
    found = [NewAction(f"continuous action {i}", [i]) for i, x in enumerate(actions.continuous) if x is None]
    start = actions.scene.continuous
    for branch, (origin, options) in enumerate(zip(actions.branches, actions.options, strict=True)):
        new = [option for option, x in enumerate(options) if x is None]
        if origin is None:  # its option 0 usually means "do nothing"
            found.append(NewAction(f"branch {branch}", [start + option for option in new[1:]]))
        else:
            found += [NewAction(f"option {option} of branch {branch}", [start + option]) for option in new]
        start += len(options)
    return found
