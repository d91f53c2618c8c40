"""The edit between two setups of an agent: as a `sensor_map`, and in the user's words."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mlagents_transfer.config.settings import NEW
from mlagents_transfer.scene import setup
from mlagents_transfer.scene.link import Entry
from mlagents_transfer.scene.names import without_sizes
from mlagents_transfer.scene.setup import AgentSetup, SensorSetup

ACTIONS, _ORDER = -1, -2  # in place of a sensor's number
_BLANK = "(blank)"
_FOLLOWED = (setup.PER_DIRECTION, setup.DEGREES, setup.LENGTH, setup.ALTERNATING)
# What shows that two sensors are one, the surest first
_SIGNS: list[Callable[[SensorSetup], Any]] = [
    lambda sensor: (sensor.component, without_sizes(sensor.name)),
    lambda sensor: sensor.component or without_sizes(sensor.name),
    lambda sensor: (without_sizes(sensor.name), sensor.settings),
    lambda sensor: without_sizes(sensor.name),
    lambda sensor: (sensor.frame, sensor.tags, sensor.settings),
    lambda sensor: sensor.settings or sensor.frame,
]


@dataclass
class SetupEdit:
    entries: dict[int, Entry] = field(default_factory=dict)  # by the scene's sensor; `source` is a number
    lines: list[str] = field(default_factory=list)
    unknown: dict[int, str] = field(default_factory=dict)  # what the files leave open, by the scene's sensor
    changes_meaning: bool = False  # of a value, in a way that no mapping follows


def readings(before: AgentSetup, now: AgentSetup) -> list[SetupEdit]:
    """The likeliest is first. Both setups have been fitted to their sensors."""
    found = [_edit(before, now, keeps_replaced_tags=True), _edit(before, now, keeps_replaced_tags=False)]
    if before.sensors != now.sensors:
        orders = [*((x, now) for x in _other_orders(before)), *((before, x) for x in _other_orders(now))]
        found += [_edit(*setups, keeps_replaced_tags=True) for setups in orders]
        if orders:
            found[0].unknown[_ORDER] = (
                "Two sensors have had one name, so the files do not settle their order."
            )
    return [item for n, item in enumerate(found) if item.entries not in [x.entries for x in found[:n]]]


def _other_orders(agent: AgentSetup) -> Iterator[AgentSetup]:
    """Unity sorts by name."""
    for (first, a), (second, b) in itertools.combinations(enumerate(agent.sensors), 2):
        if a != b and (a.full_name, a.shape) == (b.full_name, b.shape):
            sensors = list(agent.sensors)
            sensors[first], sensors[second] = b, a
            yield replace(agent, sensors=tuple(sensors))


def _pairs(before: Sequence[SensorSetup], now: Sequence[SensorSetup]) -> dict[int, int]:
    """The source's sensor, by the scene's. Those that are alike in every sign keep their order."""
    pairs: dict[int, int] = {}
    for sign in _SIGNS:
        for (new, sensor), (old, former) in itertools.product(enumerate(now), enumerate(before)):
            is_free = new not in pairs and old not in pairs.values() and sensor.kind != setup.SCRIPTED
            if is_free and (sensor.kind, sign(sensor)) == (former.kind, sign(former)):
                pairs[new] = old
    return dict(sorted(pairs.items()))


def _edit(before: AgentSetup, now: AgentSetup, keeps_replaced_tags: bool) -> SetupEdit:
    edit, pairs = SetupEdit(), _pairs(before.sensors, now.sensors)
    gone = [sensor for old, sensor in enumerate(before.sensors) if old not in pairs.values()]
    for new, sensor in enumerate(now.sensors):
        name = _name(sensor)
        if new in pairs:
            _follow(edit, new, before.sensors[pairs[new]], sensor, keeps_replaced_tags)
            edit.entries[new]["source"] = pairs[new]
        elif sensor.kind == setup.SCRIPTED:
            edit.unknown[new] = f"A script makes {name}, so the files do not show what it holds."
        elif any(former.kind in (sensor.kind, setup.SCRIPTED) for former in gone):
            edit.unknown[new] = f"The files do not show whether {name} takes the place of an old sensor."
        else:
            edit.entries[new] = {"source": NEW}
            edit.lines.append(f"{name} is new.")
    edit.lines += [f"{_name(sensor)} is gone." for sensor in gone if sensor.kind != setup.SCRIPTED]
    if before.actions != now.actions:
        edit.unknown[ACTIONS] = (
            f"The actions were {before.actions}, and are {now.actions}. The files do not show which is which."
        )
    if before.decision_period and now.decision_period and before.decision_period != now.decision_period:
        edit.changes_meaning = True
        edit.lines.append(
            f"Decision Period is now {now.decision_period}, not {before.decision_period}. That changes how "
            "long each action lasts, so the agent may need training to play as well again."
        )
    if None not in (before.max_step, now.max_step) and before.max_step != now.max_step:
        edit.changes_meaning = True
        edit.lines.append(
            f"Max Step is now {now.max_step}, not {before.max_step}, which may change its return."
        )
    return edit


def _name(sensor: SensorSetup) -> str:
    return without_sizes(sensor.name).removesuffix("-OneHot") or "a sensor"


def _follow(edit: SetupEdit, new: int, before: SensorSetup, now: SensorSetup, keeps_replaced: bool) -> None:
    entry, clauses, name = edit.entries.setdefault(new, {}), [], _name(now)
    if _name(before) != name:
        clauses.append(f"was called {_name(before)}")
    if now.kind in (setup.RAYS, setup.GRID):
        old_tags, new_tags = _distinct(before.tags), _distinct(now.tags)
        entry |= {"old_tags": old_tags, "new_tags": new_tags}
        clauses += _tag_clauses(old_tags, new_tags)
        if replaced := _replaced(old_tags, new_tags):
            entry |= {"tag_sources": replaced} if keeps_replaced else {}
            guesses = " and ".join(f"{tag} stands for {old}" for tag, old in replaced.items())
            edit.unknown[new] = f"The files do not show whether {guesses}."
    if before.stacks != now.stacks:
        clauses.append(f"stacks {now.stacks} frames, not {before.stacks}")
    assert before.frame and now.frame
    if now.kind == setup.RAYS:
        entry |= _ray_entry(before, now)
        clauses += _ray_clauses(before.settings, now.settings)
    elif now.kind in (setup.VECTOR, setup.BUFFER) and before.frame[-1] != now.frame[-1]:
        clauses.append(f"has {now.frame[-1]} values, not {before.frame[-1]}")
        edit.unknown[new] = f"Only your script shows where the values of {name} went."
    elif now.kind in (setup.GRID, setup.CAMERA) and before.frame[1:] != now.frame[1:]:
        sizes = ("{} by {}".format(*frame[1:]) for frame in (now.frame, before.frame))
        clauses.append("is {}, not {}".format(*sizes))
        entry["resize"] = "crop" if now.kind == setup.GRID else "scale"
    if now.kind == setup.CAMERA and before.frame[0] != now.frame[0]:
        clauses.append("is now grey" if now.frame[0] == 1 else "is now in colour")
    if others := [key for key in now.settings if key not in _FOLLOWED and _differs(key, before, now)]:
        edit.changes_meaning = True
        clauses.append(f"has another {' and '.join(others)}, which no mapping can undo")
    if clauses:
        text = ", ".join(clauses[:-1]) + ", and " * (len(clauses) > 1) + clauses[-1]
        edit.lines.append(f"{name}{':' * text.startswith('its')} {text}.")


def _differs(key: str, before: SensorSetup, now: SensorSetup) -> bool:
    return not math.isclose(before.settings[key], now.settings[key], rel_tol=1e-12)


def _distinct(tags: Sequence[str]) -> list[str]:
    """A blank tag keeps its column, and so does a repeated one."""
    named = [tag.strip() or _BLANK for tag in tags]
    return [tag + f" ({named[:n].count(tag) + 1})" * (tag in named[:n]) for n, tag in enumerate(named)]


def _replaced(old: Sequence[str], new: Sequence[str]) -> dict[str, str]:
    """Unity cannot rename a tag, so a renamed one looks like one that was replaced in its place."""
    respelled = [(former, tag) for former in old for tag in new if tag.lower() == former.lower()]
    return {
        tag: former
        for former, tag in [*zip(old, new, strict=False), *respelled]
        if tag not in old and former not in new and not (tag.startswith(_BLANK) or former.startswith(_BLANK))
    }


def _tag_clauses(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    for verb, tags in (
        ("gained", [t for t in new if t not in old]),
        ("lost", [t for t in old if t not in new]),
    ):
        if tags:
            yield f"{verb} the tag{'s' * (len(tags) > 1)} {' and '.join(tags)}"
    if [tag for tag in new if tag in old] != [tag for tag in old if tag in new]:
        yield "has its tags in another order"


def _ray_entry(before: SensorSetup, now: SensorSetup) -> Entry:
    old, new = (
        {
            "rays_per_direction": int(item[setup.PER_DIRECTION]),
            "max_ray_degrees": item[setup.DEGREES],
            "alternating_ray_order": bool(item[setup.ALTERNATING]),
            "ray_length": math.hypot(item[setup.LENGTH], item[setup.END_OFFSET] - item[setup.START_OFFSET]),
        }
        for item in (before.settings, now.settings)
    )
    *angles, length = old
    keys = angles * any(old[key] != new[key] for key in angles)
    keys += [length] * (old[length] != new[length] and old[length] * new[length] > 0)
    return {f"{when}_{key}": side[key] for key in keys for when, side in (("old", old), ("new", new))}


def _ray_clauses(before: dict[str, float], now: dict[str, float]) -> Iterator[str]:
    texts = {
        setup.PER_DIRECTION: "has {:g} rays per direction, not {:g}",
        setup.DEGREES: "its rays now span {:g} degrees, not {:g}",
        setup.LENGTH: "its rays now reach {:g}, not {:g}",
        setup.ALTERNATING: "its rays are in another order",
    }
    return (text.format(now[key], before[key]) for key, text in texts.items() if now[key] != before[key])
