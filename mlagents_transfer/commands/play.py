"""The loop that plays a scene outside `mlagents-learn`."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping

from mlagents_envs.base_env import ActionTuple, BaseEnv, DecisionSteps, TerminalSteps

from mlagents_transfer.commands.scene import teams_by_behavior

MAX_WAIT_STEPS = 1100  # of the scene. The episodes of Unity's examples last for up to 1,000 decisions.

# It hears of each message, and answers if any agent asks for a decision.
Player = Callable[[DecisionSteps, TerminalSteps], ActionTuple | None]


def play(scene: BaseEnv, players: Mapping[str, Player]) -> Iterator[None]:
    """Yields before each step of the scene. Behaviours that have no player get actions of 0."""
    while True:
        for name, teams in teams_by_behavior(scene).items():
            for team in teams if name in players else ():
                if (actions := players[name](*scene.get_steps(team))) is not None:
                    scene.set_actions(team, actions)
        yield
        scene.step()


def wait_for(scene: BaseEnv, behaviors: Collection[str]) -> None:
    """Some appear only after the first step. Meanwhile the others get actions of 0."""
    for _ in itertools.islice(play(scene, {}), MAX_WAIT_STEPS):
        if set(behaviors) <= teams_by_behavior(scene).keys():
            return


def agents_of(steps: DecisionSteps | TerminalSteps) -> list[str]:
    return [*map(str, steps.agent_id.tolist())]
