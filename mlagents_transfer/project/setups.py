"""What a run learns from the Unity project that lies beside it."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mlagents_transfer.errors import UserError, some_of
from mlagents_transfer.project.files import PREFAB, SCENE
from mlagents_transfer.project.project import Found, NoSetupError, Wanted, project_at, projects_near
from mlagents_transfer.project.versions import Version, earlier_versions, in_copy
from mlagents_transfer.scene.setup import AgentSetup
from mlagents_transfer.sources.paths import as_path

_OFF = "none"
_MAX_NAMED = 4


class Setups(NamedTuple):
    now: AgentSetup | None = None
    before: tuple[Version, ...] = ()  # the likeliest first
    why_not: str = ""  # a sentence, unless there is no project at all


class Lookup:
    config_folder: Path | None = None  # of this process's config


def place_of(name: str | None) -> Path | None:
    """`name` is unity_project."""
    if name:
        return None if name.lower() == _OFF else named_place(name)
    found = projects_near([Path(), *filter(None, [Lookup.config_folder])])
    if len(found) > 1:
        raise NoSetupError(f"there are several ({some_of(found, _MAX_NAMED)}). Name yours in unity_project")
    return found[0] if found and not project_at(found[0]).is_empty else None


def named_place(name: str) -> Path:
    """From the working folder, or else from the config's."""
    place = as_path(name)
    return (place if place.exists() else (Lookup.config_folder or Path()) / place).absolute()


def absolute_places(now: str | None, old: str | None) -> dict[str, str]:
    """The two keys, as they hold from any working folder."""
    places = {"old_unity_project": old and place_of(old)}
    with suppress(NoSetupError):
        places["unity_project"] = place_of(now)
    return {key: str(place) for key, place in places.items() if place}


def check_places(keys: Any) -> None:
    for key in ("unity_project", "old_unity_project"):
        if (name := getattr(keys, key)) and name.lower() != _OFF:
            place = named_place(name)
            if not (place.is_dir() or (place.is_file() and place.suffix in (SCENE, PREFAB))):
                raise UserError(
                    f"{key} must name a Unity project's folder, a scene or a prefab, not {place}."
                )


def read_setups(
    keys: Any,
    scene: Wanted,
    source: Wanted | None = None,
    recorded: AgentSetup | None = None,
    time: float = 0.0,
) -> Setups:
    """`keys` are a behaviour's hyperparameters.

    `recorded` is the setup that the source has kept, and `time` is when it began to train.
    """
    try:
        if (place := place_of(keys.unity_project)) is None:
            return Setups()
        now = project_at(place).find(scene)
    except NoSetupError as error:
        return Setups(why_not=f"The Unity project is not used: {error}.")
    if source is None:
        return Setups(now.setup)
    try:
        source = source._replace(team=now.setup.team)
        return Setups(now.setup, tuple(_earlier(keys, place, now, source, recorded, time)))
    except NoSetupError as error:
        return Setups(now.setup, why_not=f"The source's Inspector settings are not known: {error}.")


def _earlier(
    keys: Any, place: Path, now: Found, source: Wanted, recorded: AgentSetup | None, time: float
) -> list[Version]:
    if recorded is not None and recorded.team == now.setup.team:
        return [Version(recorded, "the source's record")]
    if keys.old_unity_project:
        return [in_copy(named_place(keys.old_unity_project), source)]
    return earlier_versions(place, now, source, time)
