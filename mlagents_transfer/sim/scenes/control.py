"""Gymnasium's CartPole and Acrobot, seen as their numbers or through a small camera."""

from dataclasses import replace
from math import cos, sin, tan
from typing import Any

import numpy as np

from mlagents_transfer.errors import UserError
from mlagents_transfer.sim.scene import Action, Arena, Context, Scene, Sensor, camera, grid
from mlagents_transfer.sim.scenes.gym import AGENTS, GymAgent

SIZE = 40
FRAMES = 3
# As a Decision Requester would. With 1, random actions almost never swing Acrobot up.
_DECISION_PERIODS = {"CartPole": 1, "Acrobot": 4}

_PIXELS_PER_METRE = 6.0
_CART_ROWS = 6
_POLE_ROWS = 32
_LINK_PIXELS = 9.0
_COLUMNS = np.arange(SIZE, dtype=np.float32) + 0.5 - SIZE / 2
# For each row from the top: its height above the cart, and the half-width and brightness of what it shows.
_HEIGHTS = np.maximum(SIZE - _CART_ROWS - 0.5 - np.arange(SIZE, dtype=np.float32), 0)[:, None]
_HALF_WIDTHS = np.where(_HEIGHTS > 0, 1.0, 4.0).astype(np.float32)
_BRIGHTNESS = np.select([_HEIGHTS > _POLE_ROWS, _HEIGHTS > 0], [0, 255], 160).astype(np.float32)


def render_cart(position: float, angle: float) -> np.ndarray:
    """One grey (SIZE, SIZE) frame of uint8.

    A step moves things by a small part of a pixel. So the pole is drawn far longer than it is, and an edge
    pixel is as bright as the share of it that is covered.
    """
    centres = position * _PIXELS_PER_METRE + tan(angle) * _HEIGHTS
    covered = np.minimum(np.maximum(_HALF_WIDTHS + 0.5 - np.abs(_COLUMNS - centres), 0), 1)
    return (covered * _BRIGHTNESS).astype(np.uint8)


def render_acrobot(shoulder: float, elbow: float) -> np.ndarray:
    """Both angles are 0 when it hangs down. The outer link is the brighter."""
    frame, x, y = np.zeros((SIZE, SIZE), np.float32), _COLUMNS[None, :], _COLUMNS[:, None]
    for angle, brightness in ((shoulder, 160), (shoulder + elbow, 255)):
        right, down = sin(angle), cos(angle)
        along = np.clip(x * right + y * down, 0, _LINK_PIXELS)
        covered = np.clip(2 - np.hypot(x - along * right, y - along * down), 0, 1)
        frame = np.maximum(frame, covered * brightness)
        x, y = x - _LINK_PIXELS * right, y - _LINK_PIXELS * down
    return frame.astype(np.uint8)


class ControlAgent(GymAgent):
    def act(self, action: Action) -> tuple[float, bool]:
        total = 0.0
        for _ in range(_DECISION_PERIODS[self.env.spec.name]):
            reward, ended = super().act(action)
            total += reward
            if ended or self._truncated:
                break
        return total, ended


class PixelAgent(ControlAgent):
    def sensors(self) -> list[Sensor]:
        return [camera(FRAMES, SIZE, SIZE, f"StackingSensor_size{FRAMES}_CameraSensor")]

    def begin(self) -> None:
        super().begin()
        self._frames = [np.zeros((SIZE, SIZE), np.uint8)] * FRAMES

    def view(self) -> list[Any]:
        self._frames = [*self._frames[1:], self._render()]
        return [np.array(self._frames)]

    def _render(self) -> np.ndarray:
        if self.env.spec.name == "Acrobot":
            return render_acrobot(*self.env.unwrapped.state[:2].tolist())
        position, _, angle, _ = self.obs.tolist()
        return render_cart(position, angle)


class DifferenceAgent(PixelAgent):
    """It sees this frame less the last, as in the paper's experiment. So an episode begins with all zeros."""

    def begin(self) -> None:
        super().begin()
        self._frames = [self._render()] * FRAMES

    def sensors(self) -> list[Sensor]:
        return [grid(1, SIZE, SIZE, "DifferenceSensor")]

    def view(self) -> list[Any]:
        frames = super().view()[0].astype(np.float32) / 255
        return [frames[-1:] - frames[-2:-1]]


def build(name: str, context: Context) -> Scene:
    kind, env_id = ControlAgent, f"{name.removesuffix('Pixels')}-v1"
    if name.endswith("Pixels"):
        if context.observation not in (None, "normal", "difference"):
            raise UserError(
                f"{name} has no --observation {context.observation!r}. Choose normal or difference."
            )
        kind = DifferenceAgent if context.observation == "difference" else PixelAgent
        context = replace(context, observation=None)
    return Arena(kind(env_id, context, name) for _ in range(context.agents or AGENTS))
