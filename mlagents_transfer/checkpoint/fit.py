"""Whether a checkpoint's parts can load as they are, and what to change if not."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mlagents_transfer.checkpoint.manifest import Manifest
from mlagents_transfer.config.layout import KEY_OF, Layout, Part
from mlagents_transfer.config.settings import POCA, PPO
from mlagents_transfer.errors import UserError


def comparable(source: Manifest, layout: Layout) -> Manifest:
    """The source's manifest, with this layout's word for whatever its sensors had no use for."""
    dimensions = {len(sensor.shape) for sensor in source.sensors}
    used = {
        "normalize": 1 in dimensions,
        "vis_encode_type": 3 in dimensions,
        "goal_conditioning_type": any(sensor.is_goal for sensor in source.sensors),
    }
    unused = {key: getattr(layout, key) for key in used if not used[key]}
    return replace(source, layout=replace(source.layout, **unused))


def layout_problems(source: Layout, target: Layout, parts: Iterable[Part]) -> list[tuple[Part, str]]:
    """Why those parts cannot load, as far as two configs tell. Each differing key is named once."""
    problems: dict[str, tuple[Part, str]] = {}
    for part in _in_order(parts):
        if part is Part.INVERSE and part not in source.parts:
            continue
        theirs = source.shape_of(part)
        for key, ours in target.shape_of(part).items():
            if part is Part.POLICY and key == "trainer_type" and {theirs[key], ours} == {PPO, POCA}:
                continue  # they differ only in the critic
            if theirs.get(key, ours) != ours:
                text = f"{key} is {_yaml(theirs[key])} there and {_yaml(ours)} here. Set it as it is there"
                problems.setdefault(key, (part, text))
    return list(problems.values())


def scene_problems(source: Manifest, target: Manifest, parts: Iterable[Part]) -> list[tuple[Part, str]]:
    problems: dict[str, tuple[Part, str]] = {}
    for part in reversed(_in_order(parts)):
        if source.actions != target.actions and part not in (Part.NORMALIZER, Part.ENCODER):
            text = (
                f"the actions are {source.actions} there and {target.actions} here. Give the agent the same "
                "ones"
            )
            problems["actions"] = part, text
        shapes = [[(sensor.shape, sensor.is_goal) for sensor in side.sensors] for side in (source, target)]
        if shapes[0] != shapes[1] and part in KEY_OF and target.layout.reads_observations(part):
            theirs, ours = (", ".join(map(str, side.sensors)) for side in (source, target))
            problems["sensors"] = (
                part,
                f"the sensors are [{theirs}] there and [{ours}] here. Use the same ones",
            )
    return list(problems.values())


def with_remedy(part: Part, text: str) -> str:
    remedy = f", or set load_{KEY_OF[part]}: false" if part in KEY_OF else ""
    return f"{part.value}: {text}{remedy}"


def refuse_unfit(source: str | Path, behavior: str, problems: list[tuple[Part, str]]) -> None:
    lines = [f"\n  {with_remedy(part, text)}." for part, text in problems]
    if lines:
        raise UserError(f"{behavior} cannot load from {source}:{''.join(lines)}")


def _in_order(parts: Iterable[Part]) -> list[Part]:
    # A fault is best reported at the dynamics model: the action encoder cannot be left out without it.
    return sorted(parts, key=[Part.DYNAMICS, *reversed(Part)].index)


def _yaml(value: object) -> str:
    return "not set" if value is None else str(value).lower()
