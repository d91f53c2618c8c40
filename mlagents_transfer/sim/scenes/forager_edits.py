"""The Inspector settings of Forager's agent, and the edits that `--edit` makes to them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mlagents_transfer.errors import UserError

_VALUES = ("velocity right", "velocity ahead", "daylight", "patch right", "patch ahead", "good colour")


@dataclass
class Inspector:
    tags: list[str] = field(default_factory=lambda: ["Red", "Wall", "Blue"])
    ray_name: str = "RayPerceptionSensor"
    rays_per_direction: int = 3
    max_ray_degrees: float = 70
    ray_length: float = 5
    alternating_rays: bool = True
    ray_frames: int = 1
    grid_size: int = 20
    buffer_rows: int = 6
    buffer_columns: list[str] = field(default_factory=lambda: ["right", "ahead", "red", "blue"])
    values: list[str] = field(default_factory=lambda: list(_VALUES))
    vector_frames: int = 1
    compass: bool = False
    scrambled: bool = False
    move: list[str] = field(default_factory=lambda: ["nothing", "back", "forward"])
    turn: list[str] = field(default_factory=lambda: ["nothing", "left", "right"])
    branch_names: list[str] = field(default_factory=lambda: ["move", "lean", "turn"])
    continuous: list[str] = field(default_factory=list)

    @property
    def branches(self) -> list[list[str]]:
        options = {
            "move": self.move,
            "lean": ["nothing", "lean"],
            "turn": self.turn,
            "step": ["nothing", "step left", "step right"],
            "nudge": ["nothing", "nudge left", "nudge right"],
        }
        return [options[name] for name in self.branch_names]


class Edit(NamedTuple):
    """`needs` lists the `--observation` variants that have something for it to change, if not all do."""

    apply: Callable[[Inspector], None]
    needs: tuple[str, ...] = ()


def _set(setting: str, value: object) -> Callable[[Inspector], None]:
    return lambda agent: setattr(agent, setting, value)


def _last_to_front(items: list[str]) -> None:
    items.insert(0, items.pop())


_RAYS = ("rays",)
_TAGGED = ("rays", "grid")
_RAY_COUNTS = ("more-rays", "double-rays", "fewer-rays")

# Edits are applied in this order, whatever their order on the command line.
EDITS = {
    "reorder-tags": Edit(lambda agent: agent.tags.reverse(), _TAGGED),
    "insert-tag": Edit(lambda agent: agent.tags.insert(1, "Bush"), _TAGGED),
    "add-tag": Edit(lambda agent: agent.tags.append("Rock"), _TAGGED),
    "add-gold": Edit(lambda agent: agent.tags.append("Gold"), _TAGGED),
    "remove-tag": Edit(lambda agent: agent.tags.remove("Wall"), _TAGGED),
    "more-rays": Edit(_set("rays_per_direction", 5), _RAYS),
    "double-rays": Edit(_set("rays_per_direction", 6), _RAYS),
    "fewer-rays": Edit(_set("rays_per_direction", 2), _RAYS),
    "wider-rays": Edit(_set("max_ray_degrees", 90), _RAYS),
    "longer-rays": Edit(_set("ray_length", 10), _RAYS),
    "shorter-rays": Edit(_set("ray_length", 4), _RAYS),
    "ray-order": Edit(_set("alternating_rays", False), _RAYS),
    "stack-rays": Edit(_set("ray_frames", 3), _RAYS),
    "rename-rays": Edit(_set("ray_name", "WhiskerSensor"), _RAYS),
    "larger-grid": Edit(_set("grid_size", 24), ("grid",)),
    "more-rows": Edit(_set("buffer_rows", 10), ("buffer",)),
    "insert-column": Edit(lambda agent: agent.buffer_columns.insert(2, "distance"), ("buffer",)),
    "insert-value": Edit(lambda agent: agent.values.insert(3, "wind")),
    "move-value": Edit(lambda agent: _last_to_front(agent.values)),
    "append-value": Edit(lambda agent: agent.values.append("warmth")),
    "remove-value": Edit(lambda agent: agent.values.remove("daylight")),
    "stack-vector": Edit(_set("vector_frames", 3)),
    "add-sensor": Edit(_set("compass", True)),
    "add-option": Edit(lambda agent: agent.move.append("sprint")),
    "insert-option": Edit(lambda agent: agent.turn.insert(2, "half left")),
    "remove-option": Edit(lambda agent: agent.move.remove("back")),
    "add-branch": Edit(lambda agent: agent.branch_names.append("step")),
    "remove-branch": Edit(lambda agent: agent.branch_names.remove("lean")),
    "add-actuator": Edit(lambda agent: agent.branch_names.insert(0, "nudge")),
    "add-continuous": Edit(lambda agent: agent.continuous.extend(["throttle", "trim"])),
    "remove-colour": Edit(lambda agent: agent.values.remove("good colour")),
    "scramble": Edit(_set("scrambled", True)),
}


def edited(names: Sequence[str], variants: Collection[str]) -> Inspector:
    """The settings after these edits, for an agent that has the sensors of these `--observation` variants."""
    for name in names:
        if name not in EDITS:
            raise UserError(f"Forager has no --edit {name!r}. Choose from {', '.join(EDITS)}.")
        needs = EDITS[name].needs
        if needs and set(needs).isdisjoint(variants):
            raise UserError(f"--edit {name} needs --observation {' or '.join(needs)}.")
    counts = [name for name in _RAY_COUNTS if name in names]
    if len(counts) > 1:
        raise UserError(f"The edits {' and '.join(counts)} each set the number of rays. Choose one.")
    agent = Inspector()
    for name, edit in EDITS.items():
        if name in names:
            edit.apply(agent)
    return agent
