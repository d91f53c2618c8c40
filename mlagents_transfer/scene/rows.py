"""An even sample of all that a sensor has sent."""

from typing import Any

import numpy as np

# Its multiples spread evenly over 0 to 1, also if only every nth is taken. So no agent is favoured.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class RowSample:
    """It holds at least `size` rows, once there are so many, and fewer than twice as many."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.seen = 0
        self.share = 1.0  # of the rows, which it keeps
        self._keys: list[float] = []
        self._rows: list[np.ndarray] = []

    def add(self, rows: np.ndarray) -> bool:
        """Whether it has kept any."""
        keys = np.arange(self.seen, self.seen + len(rows)) * _GOLDEN_RATIO % 1
        self.seen += len(rows)
        if not (kept := keys < self.share).any():
            return False
        self._keys += keys[kept].tolist()
        self._rows += [row.copy() for row in rows[kept]]
        while len(self._rows) >= 2 * self._size:
            self.share /= 2
            self._rows = [row for row, key in zip(self._rows, self._keys, strict=True) if key < self.share]
            self._keys = [key for key in self._keys if key < self.share]
        return True

    def rows(self, share: float = 1.0) -> np.ndarray:
        """For one `share`, the samples of an agent's sensors give the same steps."""
        return np.array([row for row, key in zip(self._rows, self._keys, strict=True) if key < share])

    def state_dict(self) -> dict[str, Any]:
        return {"seen": self.seen, "share": self.share, "keys": self._keys}

    def load_state_dict(self, state: dict[str, Any], rows: np.ndarray) -> None:
        self.seen, self.share = int(state["seen"]), float(state["share"])
        self._keys, self._rows = [*map(float, state["keys"])], [*rows]
        if len(self._keys) != len(self._rows):
            raise ValueError("a sample's rows do not fit its keys")
