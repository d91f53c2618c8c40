"""The objects in one of Unity's scenes or prefabs. Only those that are asked for are parsed."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import yaml

GAME_OBJECT, SCRIPT, PREFAB_INSTANCE = 1, 114, 1001
ID_MASK = 2**63 - 1

Fields = dict[str, Any]  # all values are text, since a tag may be called No

SOURCE_PREFAB = re.compile(rb"m_SourcePrefab: \{fileID: -?\d+,\s+guid:\s+(\w+)")
_HEADER = re.compile(rb"\n--- !u!(\d+) &(-?\d+)( stripped)?")
# A scene overrides each instance's place and name. Without those, most instances are the same few lines.
_PLACEMENT = re.compile(
    rb"\n    - target: \{[^}]*\}\s+propertyPath: m_(?:Local|RootOrder|Name\s)[^\n]*(?:\n      [^\n]*)*"
)


def id_of(reference: Any) -> int:
    """Seen from an outer prefab, an id has lost its sign."""
    return int(reference["fileID"]) & ID_MASK if reference else 0


class Objects:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._parsed: dict[int, Fields] = {}
        self._headers = {int(found[2]) & ID_MASK: found for found in _HEADER.finditer(data)}

    def __contains__(self, number: int) -> bool:
        return number in self._headers

    def kind(self, number: int) -> int:
        return int(self._headers[number][1])

    def is_stripped(self, number: int) -> bool:
        """Whether it only stands for an object of a prefab instance."""
        return bool(self._headers[number][3])

    def fields(self, number: int) -> Fields:
        if number not in self._parsed:
            self._parsed[number] = self._parse(number)
        return self._parsed[number]

    def _parse(self, number: int) -> Fields:
        start = self._data.index(b"\n", self._headers[number].end())
        end = self._data.find(b"\n--- !u!", start)
        text = _PLACEMENT.sub(b"", self._data[start : end if end > 0 else None])
        (fields,) = yaml.load(text, yaml.CBaseLoader).values()
        return fields

    def holding(self, text: bytes) -> Iterator[int]:
        """The objects in whose lines this text occurs."""
        place = self._data.find(text)
        while place >= 0:
            yield self._at(place)
            place = self._data.find(text, place + 1)

    def sources(self) -> Iterator[tuple[int, str]]:
        """Each prefab instance, with its prefab's guid."""
        return ((self._at(found.start()), found[1].decode()) for found in SOURCE_PREFAB.finditer(self._data))

    def _at(self, place: int) -> int:
        found = _HEADER.match(self._data, self._data.rindex(b"\n--- !u!", 0, place))
        return int(found[2]) & ID_MASK if found else 0

    @functools.cached_property
    def instances(self) -> list[int]:
        return [number for number in self._headers if self.kind(number) == PREFAB_INSTANCE]
