"""The source plays a scene in the agent's place, and a run's own supervisor judges it. Nothing is trained."""

from collections.abc import Callable

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, DecisionSteps, TerminalSteps

from mlagents_transfer.commands.play import agents_of
from mlagents_transfer.config.settings import POCA
from mlagents_transfer.methods.search.players import Players
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.returns.ledger import AGENT
from mlagents_transfer.supervision.arrival import Verdict
from mlagents_transfer.supervision.commands import Lesson, Onto, Phase, Restart, Rules, Say, Status, Traits
from mlagents_transfer.supervision.supervisor import Supervisor


class Rehearsal:
    """Of one behaviour. `say` takes the lines of one message."""

    def __init__(
        self,
        transfer: Transfer,
        hidden: list[int],
        lesson: Lesson,
        limits: tuple[int, int],
        seed: int,
        say: Callable[[str], None],
    ) -> None:
        """`limits` are the episodes that it is judged by, and the most steps."""
        self._lesson, (self._episodes, self._max_steps), self._say = lesson, limits, say
        self.transfer, self.hidden = transfer, hidden  # the former through the mapping in use
        self.steps = self.skipped_steps = self._guess = 0
        self._is_done = False
        settings = transfer.settings
        rules = Rules(
            4 * self._max_steps,  # since a search may take a quarter of a run
            search_episodes=settings.hyperparameters.search_episodes,
            may_try_mappings=not settings.self_play,  # it has no opponent to play against
            trains_groups=settings.trainer_type == POCA,
            min_episodes=self._episodes,
        )
        level = None if settings.self_play else transfer.source.level()
        self._supervisor = Supervisor(transfer.agent.behavior, rules, level)
        self._players = Players(self._supervisor, transfer.agent.actions, hidden, seed)
        traits = Traits(True, acts_as_source=True, may_drop_source=False)
        self.check = self._players.check_transfer(transfer, traits)

    def __call__(self, decisions: DecisionSteps, ended: TerminalSteps) -> ActionTuple | None:
        agents, spec = agents_of(decisions), self.transfer.agent.actions
        self._players.see(ended, agents_of(ended), decisions, agents)
        if not agents:
            return None
        self.steps += len(agents)
        actions = ActionSpec(spec.continuous, spec.branches).empty_action(len(agents))
        players = self._players.decide(decisions, agents, actions)
        self.skipped_steps += int((players >= 0).sum())
        self._players.overrule(decisions, agents, actions, np.where(players == AGENT, self._guess, AGENT))
        return actions

    def review(self) -> bool:
        """Whether it has its verdict."""
        check, mappings = self.check, self._players.mappings
        assert mappings is not None
        if self._is_done:
            return True
        is_last = self.steps >= self._max_steps or (check.is_judging and check.own.count >= self._episodes)
        for command in self._supervisor.review(Status(0, lesson=self._lesson), is_last):
            if isinstance(command, Say):
                self._say(f"{'[WARNING] ' * command.is_warning}{command.text}")
            elif isinstance(command, Restart) and command.onto is Onto.MAPPING:
                self._guess, self.transfer = command.guess, mappings.transfer(command.guess)
                table = self.transfer.mapping.table(self.transfer.hidden)
                self._say("\n\t".join([f"{self.transfer.agent.behavior} would start from:", *table]))
        if is_last and check.verdict in (Verdict.UNCHECKED, Verdict.UNCLEAR, Verdict.MOST):
            self._say("More episodes may tell more: raise --episodes or --max-steps.")
        self._is_done = is_last or check.phase is Phase.TRAINING
        return self._is_done
