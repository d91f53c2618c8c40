"""Two scenes for teams of Forager's agents, in which only a whole group is rewarded.

In Dungeon one agent must touch the red trap, and dies of it. That opens the blue exit, and the group earns 1
if another reaches it. In Race two teams look for the same red prize, and a touch of blue loses the game.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlagents_transfer.errors import UserError
from mlagents_transfer.sim.scene import Action, Behavior, Context, Report, Scene
from mlagents_transfer.sim.scenes.forager import equip, observe
from mlagents_transfer.sim.scenes.forager_actions import Actuators
from mlagents_transfer.sim.scenes.forager_world import BLUE, BUSH, RED, ROCK, World

ADD_TEAMMATE = "add-teammate"
TEAM_SIZE = 2
MAX_STEPS = 80

_AGENTS = 32
_KINDS = (RED, BLUE, ROCK, BUSH)
_GONE = 1000.0

Ring = tuple[float, float]  # the least and most distance from the centre


class TeamWorld(World):
    """The agents of one arena follow each other, and have the same objects."""

    def __init__(self, arenas: int, arena_size: int, object_radius: float, agent_ring: Ring) -> None:
        super().__init__(arenas * arena_size)
        self._object_ring, self._agent_ring = (0.0, object_radius), agent_ring
        self.arena = np.arange(self.agents) // arena_size

    def begin(self, rng: np.random.Generator) -> None:
        super().begin(rng)
        self.patch[:] = 0
        self.kinds = np.tile(_KINDS, (self.agents, 1))
        self.objects = np.zeros(self.kinds.shape, complex)
        self.restart(np.ones(self.agents, bool))

    def restart(self, agents: np.ndarray) -> None:
        """`agents` has a flag for each, and marks whole arenas."""
        count = agents.sum()
        places = self._in_ring(self._object_ring, (self.arena[-1] + 1, len(_KINDS)))
        self.objects[agents] = places[self.arena[agents]]
        self.position[agents] = self._in_ring(self._agent_ring, (count,))
        self.rotation[agents] = np.exp(2j * np.pi * self._rng.random(count))
        self.velocity[agents], self.steps[agents], self.red_is_good[agents] = 0, 0, True

    def _in_ring(self, radii: Ring, shape: tuple[int, ...]) -> np.ndarray:
        area = self._rng.uniform(radii[0] ** 2, radii[1] ** 2, shape)
        return np.sqrt(area) * np.exp(2j * np.pi * self._rng.random(shape))


class TeamScene:
    """An arena whose episode has ended starts again in the next message."""

    teams: int
    object_radius: float
    agent_ring: Ring

    def __init__(self, name: str, context: Context) -> None:
        agent, self._views = equip(name, context, [edit for edit in context.edits if edit != ADD_TEAMMATE])
        self._size = TEAM_SIZE + (ADD_TEAMMATE in context.edits)
        self._arenas = max((context.agents or _AGENTS) // (self.teams * TEAM_SIZE), 1)
        self.world = TeamWorld(self._arenas, self.teams * self._size, self.object_radius, self.agent_ring)
        self._context, self._actuators = context, Actuators(agent.branches, agent.continuous)
        self._idle = Action([0.0] * len(agent.continuous), [0] * len(agent.branches))
        sensors = [view.sensor for view in self._views]
        behavior = Behavior(name, sensors, len(agent.continuous), tuple(map(len, agent.branches)))
        self._behaviors = [replace(behavior, team=team) for team in range(self.teams)]
        self._group = np.arange(self.world.agents) // self._size

    def reset(self) -> list[Report]:
        self.world.begin(np.random.default_rng(self._context.rng.getrandbits(64)))
        self._alive, nobody = np.ones(self.world.agents, bool), np.zeros(self.world.agents, bool)
        self._over = nobody
        return self._reports(self._alive, nobody, nobody, np.zeros(self.world.agents))

    def step(self, actions: Mapping[int, Action]) -> list[Report]:
        world, playing = self.world, self._alive
        controls = self._actuators.controls([actions.get(agent, self._idle) for agent in range(world.agents)])
        rewards, decided, died = self.rules(world.move(controls) & playing[:, None])
        timed_out = playing & ~decided & (world.steps[:, 0] >= MAX_STEPS)
        if self._over.any():
            world.restart(self._over)
        done, reporting = playing & (decided | timed_out | died), playing | self._over
        self._alive = reporting & ~done
        self._over = ~self._any_in_arena(self._alive)
        return self._reports(reporting, done, timed_out, rewards)

    def rules(self, touches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From (agents, objects) flags: each agent's group reward, the end of its game, and its death."""
        raise NotImplementedError

    def _any_in_arena(self, flags: np.ndarray) -> np.ndarray:
        return flags.reshape(self._arenas, -1).any(1)[self.world.arena]

    def _reports(
        self, reporting: np.ndarray, done: np.ndarray, timed_out: np.ndarray, rewards: np.ndarray
    ) -> list[Report]:
        obs, groups = observe(self._views, self.world), self._group.tolist()
        return [
            Report(
                agent,
                self._behaviors[groups[agent] % self.teams],
                obs[agent],
                done=bool(done[agent]),
                timed_out=bool(timed_out[agent]),
                group=groups[agent] + 1,
                group_reward=float(rewards[agent]),
            )
            for agent in np.flatnonzero(reporting).tolist()
        ]


class Dungeon(TeamScene):
    """It is small enough for random actions to win one episode in twenty."""

    teams, object_radius, agent_ring = 1, 1.0, (1.9, 2.2)

    def rules(self, touches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        world = self.world
        escaped = self._any_in_arena(touches[:, BLUE] & ~world.red_is_good)
        at_trap = touches[:, RED].reshape(self._arenas, -1)
        died = (at_trap & (at_trap.cumsum(1) == 1)).ravel()  # one is enough
        sprung = self._any_in_arena(died)
        world.objects[sprung, RED], world.red_is_good[sprung] = _GONE, False
        return escaped.astype(float), escaped, died


class Race(TeamScene):
    teams, object_radius, agent_ring = 2, 2.0, (3.0, 4.0)

    def rules(self, touches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        by_team = touches.reshape(self._arenas, self.teams, self._size, -1).any(2).astype(int)
        points = by_team[..., RED] - by_team[..., BLUE]
        rewards = np.sign(points - points[:, ::-1]).ravel()[self._group]
        decided = self._any_in_arena(touches[:, RED] | touches[:, BLUE])
        return rewards.astype(float), decided, np.zeros_like(decided)


def build(name: str, context: Context) -> Scene:
    if context.observation == "buffer":
        raise UserError(f"{name} has no --observation 'buffer'. Choose rays or grid.")
    return {"Dungeon": Dungeon, "Race": Race}[name](name, context)
