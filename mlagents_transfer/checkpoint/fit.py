"""Whether a checkpoint's parts can load as they are, and what to change if not."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mlagents_transfer.checkpoint.manifest import Manifest
from mlagents_transfer.config.layout import KEY_OF, Layout, Part
from mlagents_transfer.config.settings import POCA, PPO, STOCK_TRAINER
from mlagents_transfer.errors import UserError

_DEPTHS = ("encoder_layers", "value_layers")  # which follow num_layers unless they are set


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


class Problem(NamedTuple):
    part: Part
    key: str
    text: str


def layout_problems(source: Layout, target: Layout, parts: Iterable[Part]) -> list[Problem]:
    """Why those parts cannot load, as far as two configs tell. Each differing key is named once."""
    problems: dict[str, Problem] = {}
    for part in _in_order(parts):
        if part is Part.INVERSE and part not in source.parts:
            continue
        theirs = source.shape_of(part)
        for key, ours in target.shape_of(part).items():
            if part is Part.POLICY and key == "trainer_type" and {theirs[key], ours} == {PPO, POCA}:
                continue  # they differ only in the critic
            if theirs.get(key, ours) != ours:
                is_depth = key in _DEPTHS and all(getattr(x, key) == x.num_layers for x in (source, target))
                name = "num_layers" if is_depth else "the algorithm" if key == "trainer_type" else key
                text = f"{name} was {_yaml(theirs[key])}, and is {_yaml(ours)} now"
                problems.setdefault(name, Problem(part, name, text))
    return list(problems.values())


def scene_problems(source: Manifest, target: Manifest, parts: Iterable[Part]) -> list[Problem]:
    problems: dict[str, Problem] = {}
    for part in reversed(_in_order(parts)):
        if source.actions != target.actions and part not in (Part.NORMALIZER, Part.ENCODER):
            text = f"the actions were {source.actions}, and are {target.actions} now"
            problems["actions"] = Problem(part, "actions", text)
        shapes = [[(sensor.shape, sensor.is_goal) for sensor in side.sensors] for side in (source, target)]
        if shapes[0] != shapes[1] and part in KEY_OF and target.layout.reads_observations(part):
            theirs, ours = (", ".join(map(str, side.sensors)) for side in (source, target))
            problems["sensors"] = Problem(
                part, "sensors", f"the sensors were [{theirs}], and are [{ours}] now"
            )
    return list(problems.values())


def with_remedy(problem: Problem) -> str:
    remedy = f", or set load_{KEY_OF[problem.part]}: false" if problem.part in KEY_OF else ""
    return f"{problem.part.value}: {problem.text}. Undo that{remedy}"


def refuse_unfit(source: str | Path, behavior: str, problems: list[Problem]) -> None:
    if lines := [f"\n  {with_remedy(problem)}." for problem in problems]:
        raise UserError(f"{behavior} cannot load from {source}:{''.join(lines)}")


def refuse_to_resume(path: Path, behavior: str, problems: list[Problem]) -> None:
    if lines := [f"\n  {problem.text}." for problem in problems]:
        raise UserError(
            f"{behavior} cannot resume from {path}:{''.join(lines)}\n"
            "Undo that change. Or, to carry the agent over it, start a new run with --initialize-from."
        )


def _in_order(parts: Iterable[Part]) -> list[Part]:
    # A fault is best reported at the dynamics model: the action encoder cannot be left out without it.
    return sorted(parts, key=[Part.DYNAMICS, *reversed(Part)].index)


def _yaml(value: object) -> str:
    if value in STOCK_TRAINER:
        return STOCK_TRAINER[str(value)].upper()
    return "not set" if value is None else str(value).lower()
