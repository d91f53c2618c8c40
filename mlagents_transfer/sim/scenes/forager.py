"""An agent like most in Unity games: rays, a small vector, discrete branches and rare rewards."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from mlagents_transfer.errors import UserError
from mlagents_transfer.sim.scene import Action, Behavior, Context, Report, Scene
from mlagents_transfer.sim.scenes.forager_actions import Actuators
from mlagents_transfer.sim.scenes.forager_edits import Inspector, edited
from mlagents_transfer.sim.scenes.forager_sensors import (
    Grid,
    NearestBerries,
    Rays,
    Scrambled,
    Stacked,
    Values,
    View,
)
from mlagents_transfer.sim.scenes.forager_world import EPISODE_STEPS, World

VARIANTS = ("rays", "grid", "buffer")


class Forager:
    """All episodes have the same length, so all agents start and finish together."""

    def __init__(self, name: str, agent: Inspector, views: Sequence[View], context: Context) -> None:
        self.world = World(context.agents or 16, has_gold="Gold" in agent.tags)
        self._context = context
        self._views = views
        self._actuators = Actuators(agent.branches, agent.continuous)
        sensors = [view.sensor for view in views]
        self._behavior = Behavior(name, sensors, len(agent.continuous), tuple(map(len, agent.branches)))

    def reset(self) -> list[Report]:
        agents = self.world.agents
        self.world.begin(np.random.default_rng(self._context.rng.getrandbits(64)))
        self._reward_scales = np.array(
            [self._context.parameters.get("reward_scale", 1.0) for _ in range(agents)]
        )
        return self._reports(np.zeros(agents), done=False)

    def step(self, actions: Mapping[int, Action]) -> list[Report]:
        controls = self._actuators.controls([actions[agent] for agent in range(self.world.agents)])
        rewards = self._reward_scales * self.world.step(controls)
        if self.world.steps[0] == EPISODE_STEPS:
            return self._reports(rewards, done=True) + self.reset()
        return self._reports(rewards, done=False)

    def _reports(self, rewards: np.ndarray, done: bool) -> list[Report]:
        by_agent = observe(self._views, self.world)
        return [
            Report(agent, self._behavior, obs, reward, done, timed_out=done)
            for agent, (obs, reward) in enumerate(zip(by_agent, rewards.tolist(), strict=True))
        ]


def observe(views: Sequence[View], world: World) -> list[tuple[Any, ...]]:
    """Each agent's value for each sensor. Vectors are packed for the trainer faster from lists."""
    batches = [view.observe(world) for view in views]
    return list(zip(*(batch.tolist() if batch.ndim == 2 else batch for batch in batches), strict=True))


def _views(agent: Inspector, variants: Collection[str]) -> list[View]:
    def finished(view: View, frames: int) -> View:
        view = Scrambled(view) if agent.scrambled else view
        return Stacked(view, frames) if frames > 1 else view

    views: list[View] = []
    if agent.compass:
        views.append(Values(["facing x", "facing z"], "AgentCompass"))
    if "buffer" in variants:
        views.append(NearestBerries(agent.buffer_rows, agent.buffer_columns))
    if "grid" in variants:
        views.append(Grid(agent.tags, agent.grid_size))
    if "rays" in variants:
        views.append(finished(Rays(agent), agent.ray_frames))
    views.append(finished(Values(agent.values), agent.vector_frames))
    # In the trainer's order, so that code which plays the scene without a connection can feed a model.
    return sorted(views, key=lambda view: view.sensor.name)


def equip(name: str, context: Context, edits: Sequence[str]) -> tuple[Inspector, list[View]]:
    """The agent's settings and sensors, as the command line asks."""
    variant = context.observation or "rays"
    if variant not in VARIANTS:
        raise UserError(f"{name} has no --observation {variant!r}. Choose from {', '.join(VARIANTS)}.")
    if context.teacher_sensor and variant == "rays":
        raise UserError(f"{name} has its rays already. --teacher-sensor needs --observation grid or buffer.")
    variants = {variant, "rays"} if context.teacher_sensor else {variant}
    agent = edited(edits, variants)
    return agent, _views(agent, variants)


def build(name: str, context: Context) -> Scene:
    return Forager(name, *equip(name, context, context.edits), context)
