"""The weights that wait while others train: the incumbent's during a challenge."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mlagents_transfer.algorithms.learner import Learner


class Incumbent:
    def __init__(self) -> None:
        self.waiting: dict[str, Any] | None = None  # as in a checkpoint
        self._is_swapped = False

    def begin(self, weights: dict[str, Any]) -> None:
        self.waiting = copy.deepcopy(weights)

    def end(self, learner: Learner, keeps_challenger: bool) -> None:
        if not keeps_challenger:
            self.swap(learner)
            learner.weights_have_changed()
        self.waiting = None

    def swap(self, learner: Learner) -> None:
        if self.waiting is not None:
            own = copy.deepcopy(learner.weights())
            learner.load_weights(self.waiting)
            self.waiting = own

    @contextmanager
    def in_place(self, learner: Learner) -> Iterator[None]:
        """Whatever is saved or exported is the incumbent, and the challenger waits."""
        if self._is_swapped:
            yield
            return
        self.swap(learner)
        self._is_swapped = True
        try:
            yield
        finally:
            self.swap(learner)
            self._is_swapped = False
