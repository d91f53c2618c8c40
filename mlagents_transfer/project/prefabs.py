"""The components of a scene or a prefab, with its prefab instances, variants and overrides worked in."""

import copy
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mlagents_transfer.project.files import PREFAB, SCENE, Files
from mlagents_transfer.project.objects import GAME_OBJECT, SCRIPT, SOURCE_PREFAB, Fields, Objects, id_of

_LIST_PATH = re.compile(r"(.*)\.Array\.(?:size|data\[(\d+)\])")
_LFS_POINTER = b"version https://git-lfs"
_LISTS = ("m_DetectableTags", "detectableTags", "BranchSizes", "VectorActionSize", "vectorActionSize")
_MAX_ITEMS = 10_000
_WHY_UNREADABLE = {
    True: "only a Git LFS pointer (run `git lfs pull`)",
    False: "not saved as text (set Asset Serialization to Force Text)",
}


class GameObject(NamedTuple):
    number: int
    is_active: bool


class Component(NamedTuple):
    number: int  # as the file that is being read sees it
    own_number: int  # in the file that holds it
    fields: Fields
    owners: tuple[GameObject, ...]  # its own object, and then each parent
    rank: int  # among its object's components


class Assets:
    """`marks` are the texts by which a component of interest is known."""

    def __init__(self, files: Files, marks: tuple[bytes, ...], rare_marks: tuple[bytes, ...]) -> None:
        """Only a file that holds one of the `rare_marks`, or an instance of such a file, is parsed."""
        self.files, self.marks = files, marks
        self.unreadable: dict[str, str] = {}  # why, by path
        self.relevant: dict[str, str] = {}  # the path of each such file, by its guid
        self.open = functools.cache(lambda path: Asset(self, path))
        users, pending = defaultdict(list), []
        for path in files.of_kind(SCENE, PREFAB):
            data = files.read(path)
            if b"%YAML" not in data[:8]:
                self.unreadable[path] = _WHY_UNREADABLE[data.startswith(_LFS_POINTER)]
                continue
            for guid in set(SOURCE_PREFAB.findall(data)):
                users[guid.decode()].append(path)
            pending += [path] * any(mark in data for mark in rare_marks)
        while pending:
            path = pending.pop()
            if (guid := files.guid(path) or path) not in self.relevant:
                self.relevant[guid] = path
                pending += users[guid]

    def prefab(self, guid: str) -> "Asset | None":
        """None for a model, or a prefab of a package."""
        path = self.relevant.get(guid) or self.files.by_guid.get(guid)
        return None if path is None or path in self.unreadable else self.open(path)


class Asset:
    def __init__(self, assets: Assets, path: str) -> None:
        self.assets, self.path = assets, path
        self.objects = Objects(assets.files.read(path))
        self.instance = functools.cache(lambda number: _Instance(self, number))
        self.owners = functools.cache(self._owners)

    @functools.cached_property
    def components(self) -> list[Component]:
        objects, found = self.objects, []
        for number in sorted({number for mark in self.assets.marks for number in objects.holding(mark)}):
            if objects.kind(number) == SCRIPT and not objects.is_stripped(number):
                fields = objects.fields(number)
                owner = id_of(fields["m_GameObject"])
                found.append(Component(number, number, fields, self.owners(owner), self._rank(number, owner)))
        return found + [
            component for instance in self._relevant_instances for component in instance.components()
        ]

    @functools.cached_property
    def paths(self) -> set[str]:
        """Of the files that its components come from."""
        return {self.path}.union(*(item.source.paths for item in self._relevant_instances if item.source))

    @functools.cached_property
    def _relevant_instances(self) -> list["_Instance"]:
        users = self.objects.sources()
        return [self.instance(number) for number, guid in users if guid in self.assets.relevant]

    def _rank(self, number: int, owner: int) -> int:
        """One that was added to an instance comes after the prefab's own."""
        listed = [id_of(item["component"]) for item in self.objects.fields(owner).get("m_Component", ())]
        return listed.index(number) if number in listed else _MAX_ITEMS

    def outer_number(self, number: int) -> int:
        """A stripped object's own number may be any. This is the one that its components have."""
        if number not in self.objects or not self.objects.is_stripped(number):
            return number
        instance, inner = self._behind(number)
        return instance.outer_number(inner)

    def _behind(self, stripped: int) -> tuple["_Instance", int]:
        fields = self.objects.fields(stripped)
        return self.instance(id_of(fields["m_PrefabInstance"])), id_of(fields["m_CorrespondingSourceObject"])

    def _owners(self, number: int) -> tuple[GameObject, ...]:
        """From a GameObject or a Transform, upwards. Empty if the file has no such thing."""
        objects = self.objects
        if not number:
            return ()
        if number not in objects:  # it is deep in an instance, whose number is part of its own
            chains = (
                self.instance(item).owners(number ^ item, must_exist=True) for item in objects.instances
            )
            return next(filter(None, chains), ())
        if objects.is_stripped(number):
            instance, inner = self._behind(number)
            return instance.owners(inner)
        fields = objects.fields(number)
        if objects.kind(number) == GAME_OBJECT:
            return self.owners(id_of(fields["m_Component"][0]["component"]))  # the first is its Transform
        own = id_of(fields["m_GameObject"])
        return GameObject(own, objects.fields(own)["m_IsActive"] != "0"), *self.owners(
            id_of(fields["m_Father"])
        )


class _Instance:
    def __init__(self, outer: Asset, number: int) -> None:
        fields = outer.objects.fields(number)
        self._outer, self._number, changes = outer, number, fields["m_Modification"]
        self.source = outer.assets.prefab(fields["m_SourcePrefab"]["guid"])
        self._parent = id_of(changes["m_TransformParent"])
        gone = [*(changes.get("m_RemovedComponents") or ()), *(changes.get("m_RemovedGameObjects") or ())]
        self._removed = {self.outer_number(id_of(reference)) for reference in gone}
        self._overrides: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        for change in changes["m_Modifications"] or ():
            value = change["objectReference"] if id_of(change["objectReference"]) else change["value"]
            self._overrides[self.outer_number(id_of(change["target"]))][change["propertyPath"]] = value

    def outer_number(self, inner: int) -> int:
        return self._number ^ (self.source.outer_number(inner) if self.source else inner)

    def owners(self, inner: int, must_exist: bool = False) -> tuple[GameObject, ...]:
        """What cannot be read counts as one object."""
        chain = self.source.owners(inner) if self.source else ()
        return self._outer_owners(chain or (GameObject(0, True),)) if chain or not must_exist else ()

    def components(self) -> Iterator[Component]:
        for component in self.source.components if self.source else ():
            number, owners = self._number ^ component.number, self._outer_owners(component.owners)
            if self._removed.isdisjoint([number, *(owner.number for owner in owners)]):
                fields = _overridden(component.fields, self._overrides.get(number, {}))
                yield component._replace(number=number, fields=fields, owners=owners)

    def _outer_owners(self, chain: tuple[GameObject, ...]) -> tuple[GameObject, ...]:
        moved = []
        for inner, is_active in chain:
            override = self._overrides.get(self._number ^ inner, {}).get("m_IsActive")
            moved.append(GameObject(self._number ^ inner, is_active if override is None else override != "0"))
        return *moved, *self._outer.owners(self._parent)


def integers(value: Any) -> list[Any]:
    """A list of them is written as one hex string."""
    if isinstance(value, list):
        return value
    data = bytes.fromhex(value or "")
    return [
        int.from_bytes(data[start : start + 4], "little", signed=True) for start in range(0, len(data), 4)
    ]


def _overridden(fields: Fields, overrides: Mapping[str, Any]) -> Fields:
    """A list gets its size before its items. An item beyond that size is an old override."""
    fields = copy.deepcopy(fields) if overrides else fields
    for path in sorted(overrides, key=lambda path: not path.endswith(".Array.size")):
        of_list = _LIST_PATH.fullmatch(path)
        *parents, key = (of_list[1] if of_list else path).split(".")
        if "Array" in parents or (of_list and key not in _LISTS):
            continue
        holder = functools.reduce(lambda inner, name: inner.setdefault(name, {}), parents, fields)
        if not of_list:
            holder[key] = overrides[path]
            continue
        items = holder[key] = integers(holder.get(key))
        if of_list[2] is None:
            size = min(int(overrides[path]), _MAX_ITEMS)
            items[:] = (items + (items[-1:] or [""]) * size)[:size]
        elif int(of_list[2]) < len(items):
            items[int(of_list[2])] = overrides[path]
    return fields
