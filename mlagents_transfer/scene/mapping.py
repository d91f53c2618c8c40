"""How a source's inputs are computed from a scene's. Every method that needs to know reads it here."""

from collections.abc import Collection
from dataclasses import dataclass

from mlagents_transfer.scene.matching import Link, label
from mlagents_transfer.scene.spec import SensorSpec


@dataclass(frozen=True)
class SceneMapping:
    source: tuple[SensorSpec, ...]
    scene: tuple[SensorSpec, ...]
    links: dict[int, Link]  # by the source's sensor; one that the scene lacks has none

    @property
    def keeps_inputs(self) -> bool:
        """Whether the scene's sensors are the source's, column for column."""
        return self.links == {i: Link(i, tuple(range(item.shape[0]))) for i, item in enumerate(self.scene)}

    def obstacles(self) -> list[str]:
        lost = [label(self.source, index) for index in range(len(self.source)) if index not in self.links]
        return [f"the scene lacks the source's {', '.join(lost)}"] if lost else []

    def table(self, hidden: Collection[int]) -> list[str]:
        origins = dict.fromkeys(range(len(self.scene)), "new")
        for old, link in self.links.items():
            origins[link.sensor] = f"the source's {label(self.source, old)}"
            if added := self.scene[link.sensor].shape[0] - len(link.columns):
                origins[link.sensor] += f", and {added} new columns"
        for index in hidden:
            origins[index] += ", for the teacher only"
        width = max(len(str(sensor)) for sensor in self.scene)
        return [f"{sensor!s:<{width}}  {origins[index]}" for index, sensor in enumerate(self.scene)]
