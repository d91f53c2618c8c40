"""Find the run that a target starts from, check that it fits, and load its parts."""

import os
from collections.abc import Iterable
from pathlib import Path

from mlagents_transfer.config.layout import KEY_OF, Layout, Part
from mlagents_transfer.errors import UserError
from mlagents_transfer.transfer.checkpoint import CHECKPOINT_NAME, Manifest

_MAX_LISTED = 20


def as_path(path: str | Path) -> Path:
    """A path as people give it: perhaps with ~, or with the backslashes of a config written on Windows."""
    given = Path(os.path.expanduser(path))
    return given if given.exists() else Path(os.path.expanduser(str(path).replace("\\", "/")))


def behaviors_in(run: Path) -> list[str]:
    return sorted(file.parent.name for file in run.glob(f"*/{CHECKPOINT_NAME}"))


def find_checkpoint(path: str | Path, behavior: str) -> Path:
    """`path` is a run folder, a behaviour folder or a file. A run's only behaviour serves under any name."""
    source = as_path(path)
    for candidate in (source, source / CHECKPOINT_NAME, source / behavior / CHECKPOINT_NAME):
        if candidate.is_file():
            return candidate
    behaviors = behaviors_in(source)
    if len(behaviors) == 1:
        return source / behaviors[0] / CHECKPOINT_NAME
    if behaviors:
        raise UserError(
            f"The run {source} has no behaviour {behavior}. Name one of its own: "
            f"{', '.join(str(source / name) for name in behaviors)}."
        )
    raise UserError(f"There is no checkpoint at {source.absolute()}. {_runs_near(source)}")


def _runs_near(path: Path) -> str:
    folders = dict.fromkeys([path, *list(path.parents)[:2], Path("results")])
    runs = sorted({file.parents[1] for folder in folders for file in folder.glob(f"*/*/{CHECKPOINT_NAME}")})
    if not runs:
        return "Train the source first, or correct the path."
    return (
        f"These runs exist: {', '.join(map(str, runs[:_MAX_LISTED]))}{', ...' * (len(runs) > _MAX_LISTED)}."
    )


def layout_problems(source: Layout, target: Layout, parts: Iterable[Part]) -> list[tuple[Part, str]]:
    """Why those parts cannot load, as far as two configs tell. Each differing key is named once."""
    problems: dict[str, tuple[Part, str]] = {}
    for part in _in_order(parts):
        if part is Part.INVERSE and part not in source.parts:
            continue
        theirs = source.shape_of(part)
        for key, ours in target.shape_of(part).items():
            if theirs.get(key, ours) != ours:
                text = f"{key} is {_yaml(theirs[key])} there and {_yaml(ours)} here. Set it as it is there"
                problems.setdefault(key, (part, text))
    return list(problems.values())


def scene_problems(source: Manifest, target: Manifest, parts: Iterable[Part]) -> list[tuple[Part, str]]:
    problems = {}
    for part in reversed(_in_order(parts)):
        if source.actions != target.actions and part not in (Part.NORMALIZER, Part.ENCODER):
            text = f"the actions are {source.actions} there and {target.actions} here. Give the agent the same ones"
            problems["actions"] = part, text
        shapes = [[(sensor.shape, sensor.is_goal) for sensor in side.sensors] for side in (source, target)]
        if shapes[0] != shapes[1] and part in KEY_OF and target.layout.reads_observations(part):
            theirs, ours = (", ".join(map(str, side.sensors)) for side in (source, target))
            problems["sensors"] = (
                part,
                f"the sensors are [{theirs}] there and [{ours}] here. Use the same ones",
            )
    return list(problems.values())


def refuse_unfit(source: str | Path, behavior: str, problems: list[tuple[Part, str]]) -> None:
    lines = [
        f"\n  {part.value}: {text}" + (f", or set load_{KEY_OF[part]}: false." if part in KEY_OF else ".")
        for part, text in problems
    ]
    if lines:
        raise UserError(f"{behavior} cannot load from {source}:{''.join(lines)}")


def _in_order(parts: Iterable[Part]) -> list[Part]:
    # A fault is best reported at the dynamics model: the action encoder cannot be left out without it.
    return sorted(parts, key=[Part.DYNAMICS, *reversed(Part)].index)


def _yaml(value: object) -> str:
    return "not set" if value is None else str(value).lower()
