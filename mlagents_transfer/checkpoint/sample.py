"""The bounded sample of its trajectories that a run keeps, in case it becomes a source."""

from collections import deque
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from mlagents.torch_utils import default_device, torch

from mlagents_transfer.checkpoint.steps import Steps

THIRDS = ("early", "middle", "late")
SAMPLE_KEY = "Sample"
MAX_VALUES = 2**21
MAX_WIDTH = 512
MIN_STEPS = 3000  # to fit a world model to
_MAX_AGENTS = 32


def can_model(shapes: Sequence[tuple[int, ...]]) -> bool:
    """Whether a source with these sensors has a state small enough to sample and to simulate."""
    return all(len(shape) == 1 for shape in shapes) and sum(shape[0] for shape in shapes) <= MAX_WIDTH


class Sample:
    """Three equal parts: the run's first steps, an even spread of the others, and its latest.

    A target's first steps look like the first, and it should come to look like the last.
    """

    def __init__(self, steps: int, width: int) -> None:
        self._limit = max(min(steps, MAX_VALUES // width) // len(THIRDS), 1)
        self._parts: dict[str, deque[Steps]] = {name: deque() for name in THIRDS}
        self._sizes = dict.fromkeys(THIRDS, 0)
        self._seen, self._stride = 0, 1
        self._share_due = 0.0

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Sample":
        """To read, not to add to."""
        sample = cls(0, 1)
        sample.load_state_dict(state)
        return sample

    def __len__(self) -> int:
        return sum(self._sizes.values())

    @property
    def capacity(self) -> int:
        return len(THIRDS) * self._limit

    def wants(self, agents: int) -> bool:
        """Whether to add the next trajectory. Of many agents, the quickest failures would fill a part."""
        self._share_due += _MAX_AGENTS / max(agents, _MAX_AGENTS)
        if self._share_due < 1:
            return False
        self._share_due -= 1
        return True

    def add(self, trajectory: Steps) -> None:
        if self._sizes["early"] < self._limit:
            self._put("early", trajectory)
            return
        self._put("late", trajectory)
        late = self._parts["late"]
        while late and self._sizes["late"] - len(late[0]) >= self._limit:
            self._sizes["late"] -= len(oldest := late.popleft())
            self._seen += 1
            if self._seen % self._stride == 0:
                self._put("middle", oldest)
        if self._sizes["middle"] > self._limit:
            self._stride *= 2
            self._set("middle", list(self._parts["middle"])[::2])

    def trajectories(self, *parts: str) -> list[Steps]:
        """Oldest first."""
        return [item for name in parts or THIRDS for item in self._parts[name]]

    def steps(self, *parts: str) -> Steps:
        return Steps.join(self.trajectories(*parts))

    def state_dict(self) -> dict[str, Any]:
        if not len(self):
            return {}
        joined, counts = self.steps(), [len(self._parts[name]) for name in THIRDS]
        tensors = {field.name: getattr(joined, field.name) for field in fields(Steps)}
        return tensors | {"counts": counts, "seen": self._seen, "stride": self._stride}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not state:
            return
        items = Steps(*(state[field.name].to(default_device()) for field in fields(Steps))).split()
        if not (state["counts"][0] and all(map(len, items))):
            raise ValueError("a trajectory or the first part is empty")
        for name, numbers in zip(THIRDS, torch.arange(len(items)).split(state["counts"]), strict=True):
            self._set(name, [items[number] for number in numbers.tolist()])
        self._seen, self._stride = int(state["seen"]), max(int(state["stride"]), 1)

    def _put(self, name: str, trajectory: Steps) -> None:
        self._parts[name].append(trajectory)
        self._sizes[name] += len(trajectory)

    def _set(self, name: str, trajectories: list[Steps]) -> None:
        self._parts[name], self._sizes[name] = deque(trajectories), sum(map(len, trajectories))
