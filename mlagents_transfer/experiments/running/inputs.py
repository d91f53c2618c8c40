"""The files that a run depends on, known by their content and not by where they lie."""

import hashlib
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mlagents_envs.env_utils import validate_environment_path

from mlagents_transfer.errors import UserError
from mlagents_transfer.host import launch

CHECKPOINT_KEYS = ("transfer_path", "init_path")
_FILE_KEYS = (*CHECKPOINT_KEYS, "demo_path")


def file_settings(section: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Each setting that names a file, at any depth, as the mapping that holds it and its key."""
    for key, value in section.items():
        if isinstance(value, dict) and key != "sensor_map":
            yield from file_settings(value)
        elif key in _FILE_KEYS and value:
            yield section, key


def source_of(settings: dict[str, Any]) -> str | None:
    """What a behaviour's settings name as its source."""
    paths = (str(section[key]) for section, key in file_settings(settings) if key in CHECKPOINT_KEYS)
    return next(paths, None)


def content_name(path: Path) -> str:
    """A relative path that changes when the file's content does."""
    return f"{_digest({'': path})}/{path.name}"


def env_fingerprint(env: str) -> str:
    """Changes when the build does. The stand-in player changes only with this package."""
    if env == launch.PLAYER:
        return f"{launch.PLAYER} {version('mlagents-transfer')}"
    found = validate_environment_path(env)
    if found is None:
        raise UserError(f"There is no Unity build at {env}. Give its executable, or {launch.PLAYER}.")
    program = Path(found)
    # Unity's executable is the same for every project. Scenes and scripts are in the data folder.
    in_bundle = program.parent.name == "MacOS"
    data = (
        program.parents[1] / "Resources" / "Data" if in_bundle else program.with_name(f"{program.stem}_Data")
    )
    files = {path.relative_to(data).as_posix(): path for path in data.rglob("*") if path.is_file()}
    # The player writes its timers there whenever it quits.
    files = {name: path for name, path in files.items() if not name.startswith("ML-Agents/")}
    code = {path.name: path for path in program.parent.glob("GameAssembly.*")}  # From IL2CPP.
    return _digest({"": program, **files, **code})


def _digest(files: dict[str, Path]) -> str:
    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        digest.update(name.encode(errors="replace") + b"\0")
        try:
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    return digest.hexdigest()[:16]
