"""A player for tests, whose scene is a JSON object: see `Guesser`. The reward is for repeating a cue."""

import json
import os
import time

from mlagents_transfer.sim.connection import serve
from mlagents_transfer.sim.scene import Action, Agent, Arena, Behavior, buffer, camera, grid, vector

SENSORS = {
    "vector": vector(2),
    "wide": vector(3),
    "other": vector(4, "Other"),
    "rays": vector(14, "StackingSensor_size2_RayPerceptionSensor"),
    "goal": vector(2, "GoalSensor", goal=True),
    "empty": vector(0, "Empty"),
    "blue": vector(2, "BlueEyes"),
    "purple": vector(2, "PurpleEyes"),
    "entities": buffer(3, 2),
    "camera": camera(3, 36, 36),
    "small camera": camera(1, 20, 20),
    "grid": grid(2, 20, 20),
}


def filled(shape, value):
    return [filled(shape[1:], value) for _ in range(shape[0])] if shape else value


class Guesser(Agent):
    """Earns 1 for each kind of action that matches the cue, over the number of kinds, and 0 by chance.

    With `memory`, the cue shows only on the first of two steps. With `fault`, it misbehaves at step
    `fault_at`. With `record`, it adds each cue and continuous action to that file. With `cue_at`, only
    that value of its vector shows the cue, and the others are noise. They have about these `sizes`.
    If `inverted`, the opposite of the cue earns.
    """

    def __init__(
        self,
        context,
        name="Toy",
        team=0,
        sensors=("vector",),
        continuous=1,
        branches=(),
        memory=False,
        rounds=1,
        fault=None,
        fault_at=100,
        record=None,
        cue_at=None,
        inverted=False,
        sizes=None,
    ):
        super().__init__(context)
        sensors = [SENSORS.get(item) or vector(item) for item in sensors]
        self.behavior = Behavior(name, sensors, continuous, branches, team)
        self.rounds, self.record, self.cue_at = rounds, record, cue_at
        self.inverted, self.sizes = inverted, sizes
        self.memory, self.fault, self.fault_at, self.total = memory, fault, fault_at, 0

    def begin(self):
        self.cue, self.steps = self.rng.choice([0, 1]), 0

    def observe(self):
        value = 0.5 if self.memory and self.steps else 0.25 + 0.5 * self.cue
        if self.fault == "nan" and self.total > self.fault_at:
            value = float("nan")
        if self.fault == "huge value" and self.total == self.fault_at:
            value = 1e30
        if self.cue_at is not None:
            places = range(self.behavior.sensors[0].shape[0])
            signs = [2 * self.cue - 1 if i == self.cue_at else self.rng.choice([-1, 1]) for i in places]
            if self.sizes is None:
                return [signs]
            return [
                [
                    sign * size * self.rng.uniform(0.5, 1.5)
                    for sign, size in zip(signs, self.sizes, strict=True)
                ]
            ]
        return [filled(sensor.shape, value) for sensor in self.behavior.sensors]

    def mask(self):
        return [option == 2 for size in self.behavior.branches for option in range(size)]

    def act(self, action):
        assert 2 not in action.discrete, "the trainer chose a masked option"
        self.steps, self.total = self.steps + 1, self.total + 1
        if self.record:
            with open(self.record, "a") as file:
                print(self.cue, *action.continuous, file=file)
        faulty = self.total > self.fault_at and self.fault
        if faulty == "die":
            os._exit(1)
        if faulty == "hang":
            time.sleep(60)
        if self.memory and self.steps == 1:
            return 0.0, False
        guesses = [value > 0 for value in action.continuous[:1]] + [
            choice == 1 for choice in action.discrete[:1]
        ]
        reward = sum(1 if guess == self.cue ^ self.inverted else -1 for guess in guesses) / len(guesses)
        self.cue = self.rng.choice([0, 1])
        reward = (1e30 if faulty == "huge" else reward) + self.parameters.get("bonus", 0.0)
        return reward, self.steps >= self.rounds


class Game:
    """Two teams of two in each of 8 arenas. Only the result is rewarded, and only to a group."""

    def __init__(self, context, second_name="Toy", **kind):
        names, self.points = ["Toy", second_name], [0] * 16
        self.arena = Arena(Guesser(context, names[i // 2 % 2], i // 2 % 2, **kind) for i in range(32))

    def reset(self):
        self.points = [0] * 16
        return [report._replace(group=1 + report.agent // 2) for report in self.arena.reset()]

    def step(self, actions):
        reports = self.arena.step(actions)
        for report in reports:
            self.points[report.agent // 2] += report.reward
        leads = [points - self.points[team ^ 1] for team, points in enumerate(self.points)]
        if reports[0].done:
            self.points = [0] * 16
        return [
            report._replace(
                reward=0.0,
                group=1 + report.agent // 2,
                group_reward=report.done * max(min(leads[report.agent // 2], 1), -1),
            )
            for report in reports
        ]


class Late:
    """The behaviour Late appears only after so many steps."""

    def __init__(self, context, late):
        self.arena = Arena(Guesser(context, name) for name in ("Toy", "Late") for _ in range(8))
        self.steps_left = late

    def reset(self):
        return self.shown(self.arena.reset())

    def step(self, actions):
        self.steps_left -= 1
        return self.shown(self.arena.step({agent: Action([0.0], []) for agent in range(16)} | dict(actions)))

    def shown(self, reports):
        return [report for report in reports if report.behavior.name == "Toy" or self.steps_left <= 0]


def build(context):
    described = json.loads(context.scene or "{}")
    if isinstance(described, dict) and described.pop("game", False):
        return Game(context, **described)
    if isinstance(described, dict) and "late" in described:
        return Late(context, **described)
    kinds = described if isinstance(described, list) else [described]
    return Arena(Guesser(context, **kind) for kind in kinds for _ in range(kind.pop("agents", 16)))


if __name__ == "__main__":
    raise SystemExit(serve(build))
