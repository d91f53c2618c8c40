"""Between a scene and its supervisor: the ledger hears of each step, and other players take their turns."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionTuple, DecisionSteps, TerminalSteps

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.method import Method
from mlagents_transfer.methods.search.mappings import Mappings
from mlagents_transfer.methods.search.rival import Rival
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.returns.ledger import AGENT, Ledger
from mlagents_transfer.scene.actions import random_actions
from mlagents_transfer.scene.spec import Actions
from mlagents_transfer.supervision.candidates import Certainty, Outcome
from mlagents_transfer.supervision.check import Check
from mlagents_transfer.supervision.commands import BEST, RANDOM, Traits
from mlagents_transfer.supervision.supervisor import Supervisor


def enter_step(
    ledger: Ledger,
    ended: TerminalSteps,
    ended_ids: Sequence[str],
    decisions: DecisionSteps,
    ids: Sequence[str],
) -> None:
    """One message of a scene. As in stock, a game is decided by its last reward, unless it timed out."""

    def earn(steps: DecisionSteps | TerminalSteps, agents: Sequence[str]) -> None:
        for row in zip(agents, steps.reward.tolist(), steps.group_reward.tolist(), strict=True):
            ledger.earn(*row)

    if len(ended):
        earn(ended, ended_ids)
        results = np.sign(ended.reward + ended.group_reward) * ~ended.interrupted
        # An agent that ends may decide again in the same message, for its next episode.
        ends = dict(zip(ended_ids, results.tolist(), strict=True))
        earn(decisions, ["" if agent in ends else agent for agent in ids])
        ledger.end(ends)
    else:
        earn(decisions, ids)


def allowed_options(decisions: DecisionSteps, actions: Actions) -> np.ndarray:
    return ~np.hstack(decisions.action_mask or [np.zeros((len(decisions), sum(actions.branches)), bool)])


class Players:
    """A policy's `Observer`, on the main thread. A threaded trainer takes the lock to ask the supervisor."""

    def __init__(self, supervisor: Supervisor, actions: Actions, hidden: Sequence[int], seed: int) -> None:
        """`hidden` are the scene's sensors that the agent itself does not read."""
        self.supervisor, self._actions, self._hidden, self._seed = supervisor, actions, hidden, seed
        self.lock = threading.RLock()
        self.mappings: Mappings | None = None
        self.rival: Rival | None = None  # under self-play, the source through the mapping in use
        self._best: Teacher | None = None
        self._rng = np.random.default_rng(seed)

    def check_transfer(self, transfer: Transfer, traits: Traits) -> Check:
        check = self.supervisor.check_transfer(traits)
        if not traits.uses_mapping:
            return check
        unseen = sorted(set(self._hidden) - set(transfer.hidden))
        check.is_edited = not transfer.mapping.keeps_shapes
        self.mappings = Mappings(transfer, unseen, self._seed)
        if self.mappings.is_doubtful:
            check.outcome = Outcome(Certainty.UNKNOWN, self.mappings.describe([0]))
        if self.supervisor.rules.search_episodes != 0 and not transfer.is_untrained:
            check.begin_search(self.mappings)
        if self.supervisor.rules.is_contest:
            source = transfer.mapped_source
            self.rival = Rival(Teacher(source.export(), self._seed, source.actions), transfer.mapping, unseen)
        return check

    def seat_best(self, model: bytes) -> None:
        self._best = Teacher(model, self._seed, self._actions)

    def see(
        self, ended: TerminalSteps, ended_ids: Sequence[str], decisions: DecisionSteps, ids: Sequence[str]
    ) -> None:
        with self.lock:
            enter_step(self.supervisor.ledger, ended, ended_ids, decisions, ids)
            if self.mappings is not None:
                self.mappings.seen.end_episodes(ended_ids)
        for player in self._with_memory():
            for agent in ended_ids:
                player.memories.pop(agent, None)

    def decide(self, decisions: DecisionSteps, agent_ids: Sequence[str], actions: ActionTuple) -> np.ndarray:
        ledger, choose = self.supervisor.ledger, self.supervisor.player
        with self.lock:
            if self.mappings is not None and self.supervisor.is_searching:
                self.mappings.see(decisions.obs, agent_ids)
            seats = zip(agent_ids, decisions.group_id, strict=True)
            players = np.array([ledger.player(agent, group, choose) for agent, group in seats])
        if (players != AGENT).any():
            self.overrule(decisions, agent_ids, actions, players)
        return players

    def overrule(
        self, decisions: DecisionSteps, agent_ids: Sequence[str], actions: ActionTuple, players: np.ndarray
    ) -> None:
        allowed = allowed_options(decisions, self._actions)
        for chosen in (players >= 0, players == RANDOM, players == BEST):
            if len(rows := np.flatnonzero(chosen)):
                obs, ids = [values[rows] for values in decisions.obs], [agent_ids[row] for row in rows]
                played = self._act(obs, allowed[rows], players[rows], ids)
                actions.continuous[rows], actions.discrete[rows] = played.continuous, played.discrete

    def _act(
        self, obs: list[np.ndarray], allowed: np.ndarray, players: np.ndarray, ids: list[str]
    ) -> ActionTuple:
        if players[0] == RANDOM:
            return random_actions(self._actions, allowed, self._rng)
        if players[0] == BEST:
            assert self._best is not None
            return self._best.act(
                [x for index, x in enumerate(obs) if index not in self._hidden], allowed, ids
            )
        if self.mappings is not None:
            return self.mappings.act(obs, allowed, players, ids)
        assert self.rival is not None  # a resumed run has its mappings only while it searches
        return self.rival.act(obs, allowed, ids)

    def reset(self) -> None:
        with self.lock:
            self.supervisor.ledger.reset()
        for player in self._with_memory():
            player.memories.clear()

    def _with_memory(self) -> list[Teacher]:
        source = self.mappings and vars(self.mappings).get("source")  # unless it has never played
        return [item for item in (self._best, source, self.rival and self.rival.player) if item]

    def state_dict(self) -> dict[str, Any]:
        check = self.supervisor.check
        mappings = self.mappings if check and check.search else None
        return {
            "supervisor": self.supervisor.state_dict(),
            "mappings": mappings and mappings.state_dict(),
            "rival": self.rival and self.rival.state_dict(),
        }

    def load_state_dict(
        self, state: dict[str, Any], learner: Learner, method: type[Method], source: str
    ) -> None:
        if state["supervisor"]["is_contest"] != self.supervisor.rules.is_contest:
            return  # the returns that it has are of another kind
        if state["mappings"]:
            agent = (learner.behavior, learner.policy.scene, learner.trainer_settings)
            unseen = [] if "teacher_sensors" in method.keys else self._hidden
            with suppress(UserError):  # a teacher's sensor may have gone since
                self.mappings = Mappings.from_state(
                    state["mappings"], Path(source), agent, unseen, self._seed
                )
        self.rival = state["rival"] and Rival.from_state(state["rival"], self._seed)
        self.supervisor.load_state_dict(state["supervisor"], method.traits(learner), self.mappings)
