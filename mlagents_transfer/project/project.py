"""The agents of a Unity project, and which of them is the one that a player or a source has."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import yaml

from mlagents_transfer.errors import some_of
from mlagents_transfer.project.agents import Agent, agents_in, assets_of
from mlagents_transfer.project.files import PREFAB, SCENE, Files, files_in
from mlagents_transfer.scene.names import listed
from mlagents_transfer.scene.setup import AgentSetup
from mlagents_transfer.scene.spec import Actions, SensorSpec

_MAX_NAMED = 3
_DAMAGED = (yaml.YAMLError, KeyError, ValueError, TypeError, AttributeError, IndexError, RecursionError)


class NoSetupError(Exception):
    """Its text says why."""


class Wanted(NamedTuple):
    behavior: str
    sensors: Sequence[SensorSpec] | None  # None takes any that the files fully tell
    actions: Actions | None
    team: int | None = None


class Found(NamedTuple):
    setup: AgentSetup
    paths: frozenset[str]  # of the files that it comes from


class Project:
    def __init__(self, files: Files, only: str = "") -> None:
        """`only` is the one scene or prefab to go by."""
        assets = assets_of(files)
        self.is_empty = not files.of_kind(SCENE, PREFAB)
        self._unreadable = assets.unreadable
        self._agents: list[tuple[str, Agent]] = []
        self._paths: dict[str, set[str]] = {}
        for path in sorted(path for path in assets.relevant.values() if only in ("", path)):
            try:
                self._agents += [(path, agent) for agent in list(agents_in(assets, path))]
                self._paths[path] = assets.open(path).paths
            except _DAMAGED:
                self._unreadable[path] = "damaged, perhaps by a merge"

    def find(self, wanted: Wanted) -> Found:
        """A scene has the last word on its prefabs, and a variant on its base."""
        named = _preferring(self._agents, lambda path, agent: agent.setup.behavior == wanted.behavior)
        if wanted.sensors is None or wanted.actions is None:
            fitting = [item for item in named if item[1].setup.behavior == wanted.behavior]
        else:
            fits = [
                (path, agent, agent.setup.fitted_to(wanted.sensors, wanted.actions)) for path, agent in named
            ]
            fitting = [(path, agent._replace(setup=setup)) for path, agent, setup in fits if setup]
        if not fitting:
            raise NoSetupError(self._why_none(wanted, named))
        fitting = _preferring(fitting, lambda path, agent: path.endswith(SCENE))
        nested = {inner for path, _ in fitting for inner in self._paths[path] if inner != path}
        fitting = _preferring(fitting, lambda path, agent: path not in nested)
        fitting = _preferring(fitting, lambda path, agent: agent.trains)
        team = wanted.team if any(a.setup.team == wanted.team for _, a in fitting) else None
        team = min(agent.setup.team for _, agent in fitting) if team is None else team
        fitting = [(path, agent) for path, agent in fitting if agent.setup.team == team]
        # A scene that cannot be read may override its prefabs.
        is_from_scene = fitting[0][0].endswith(SCENE)
        if not is_from_scene and any(path.endswith(SCENE) for path in self._unreadable):
            raise NoSetupError(self._first_unreadable())
        return self._agreed(fitting)

    def _agreed(self, agents: list[tuple[str, Agent]]) -> Found:
        first, setups = agents[0][1].setup, [agent.setup for _, agent in agents]
        if any((setup.sensors, setup.actions) != (first.sensors, first.actions) for setup in setups):
            paths = sorted({path for path, _ in agents})
            advice = ". Set unity_project to the scene that you train in" * (len(paths) > 1)
            raise NoSetupError(f"its agents in {some_of(paths, _MAX_NAMED)} have different settings{advice}")
        for key in ("decision_period", "max_step"):
            if len({getattr(setup, key) for setup in setups}) > 1:
                first = replace(first, **{key: None})  # type: ignore[arg-type]
        return Found(first, frozenset().union(*(self._paths[path] for path, _ in agents)))

    def _why_none(self, wanted: Wanted, named: list[tuple[str, Agent]]) -> str:
        if not named or named[0][1].setup.behavior != wanted.behavior:
            unnamed = f"no agent there has the Behavior Name {wanted.behavior}"
            return f"{unnamed}, and {self._first_unreadable()}" if self._unreadable else unnamed
        path, (setup, _) = _preferring(named, lambda path, agent: path.endswith(SCENE))[0]
        return (
            f"its agent in {path} has other sensors or actions: {listed(setup.specs()) or 'none'}; "
            f"{str(setup.actions) or 'no actions'}"
        )

    def _first_unreadable(self) -> str:
        path = min(self._unreadable, key=lambda path: (not path.endswith(SCENE), path))
        return f"{path} is {self._unreadable[path]}"


def _preferring(
    agents: list[tuple[str, Agent]], is_preferred: Callable[[str, Agent], bool]
) -> list[tuple[str, Agent]]:
    return [item for item in agents if is_preferred(*item)] or agents


def split_place(place: Path) -> tuple[Path, str]:
    """A project's folder, and the scene or prefab in it if `place` names one."""
    place = place.absolute()
    if not place.is_file():
        return (place.parent if place.name == "Assets" else place), ""
    root = next((folder.parent for folder in place.parents if folder.name == "Assets"), place.parent)
    return root, place.relative_to(root).as_posix()


@functools.cache
def project_at(place: Path) -> Project:
    """As it was when a run first asked."""
    root, only = split_place(place)
    try:
        return Project(files_in(root), only)
    except OSError as error:
        raise NoSetupError(f"{error.filename} cannot be read ({error.strerror})") from None


def projects_near(folders: Sequence[Path]) -> list[Path]:
    """The project that holds one of these folders, or else those in them and beside the last."""
    folders = [folder.absolute() for folder in folders]
    for folder in (above for start in folders for above in (start, *start.parents)):
        if (folder / "Assets").is_dir():
            return [folder]
    found = (sorted(folder.glob("*/Assets/")) for folder in (*folders, folders[-1].parent))
    return [assets.parent for assets in next(filter(None, found), [])]
