"""The loop that plays a scene outside `mlagents-learn`."""

from collections.abc import Callable, Iterator, Mapping

from mlagents_envs.base_env import ActionTuple, BaseEnv, DecisionSteps, TerminalSteps

from mlagents_transfer.commands.scene import teams_by_behavior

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


def agents_of(steps: DecisionSteps | TerminalSteps) -> list[str]:
    return [*map(str, steps.agent_id.tolist())]
