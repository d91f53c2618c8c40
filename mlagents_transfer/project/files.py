"""A Unity project's scenes and prefabs, in a folder or in a commit. Nothing is ever written or run."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

SCENE, PREFAB, RENDER_TEXTURE = ".unity", ".prefab", ".renderTexture"
SUFFIXES = tuple(kind + meta for kind in (SCENE, PREFAB, RENDER_TEXTURE) for meta in ("", ".meta"))
_GENERATED = {"library", "temp", "logs", "obj"}  # beside Assets
_GUID = re.compile(rb"^guid: (\w+)", re.MULTILINE)


class Files:
    """Each is named by its path within the project."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], bytes]) -> None:
        self._paths, self.read = {path for path in paths if _is_asset(path)}, read

    def of_kind(self, *suffixes: str) -> list[str]:
        return sorted(path for path in self._paths if path.endswith(suffixes))

    def guid(self, path: str) -> str:
        found = f"{path}.meta" in self._paths and _GUID.search(self.read(f"{path}.meta"))
        return found[1].decode() if found else ""

    @functools.cached_property
    def by_guid(self) -> dict[str, str]:
        return {self.guid(path): path for path in self.of_kind(PREFAB, RENDER_TEXTURE)}


def files_in(folder: Path) -> Files:
    return Files(_walk(folder), lambda path: (folder / path).read_bytes())


def _walk(folder: Path) -> Iterator[str]:
    tops = [folder / name for name in ("Assets", "Packages")] if (folder / "Assets").is_dir() else [folder]
    for top in tops:
        for place, folders, names in os.walk(top):
            within = Path(place).relative_to(folder).as_posix()
            prefix = "" if within == "." else f"{within}/"
            folders[:] = [name for name in folders if _is_imported(prefix + name)]
            yield from (prefix + name for name in names)


def _is_imported(folder: str) -> bool:
    """Unity passes over hidden folders, and those that end in a tilde."""
    parts = folder.split("/")
    own = parts[: parts.index("Assets")] if "Assets" in parts else parts
    is_generated = any(part.lower() in _GENERATED for part in own)
    return not (is_generated or any(part.startswith(".") or part.endswith("~") for part in parts))


def _is_asset(path: str) -> bool:
    return path.endswith(SUFFIXES) and _is_imported(path.rpartition("/")[0])
