"""The check on a transfer: it follows the first episodes, searches if the mapping fails, and reports."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mlagents.trainers.buffer import BufferKey
from mlagents_envs.base_env import ActionTuple, DecisionSteps
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.trajectories import Trajectories
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.choice import choose, without_mapping
from mlagents_transfer.methods.method import Method
from mlagents_transfer.methods.search.episodes import Episode, EpisodeLog
from mlagents_transfer.methods.search.matches import MatchReport
from mlagents_transfer.methods.search.report import NO_RETURN_IN_SELF_PLAY, SkillReport, figure
from mlagents_transfer.methods.search.rival import Rival
from mlagents_transfer.methods.search.search import MappingSearch, Stage, is_doubtful, is_worth_trying
from mlagents_transfer.methods.search.verdict import is_far_below
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.scene.guesses import Guess
from mlagents_transfer.scene.mapping import as_yaml
from mlagents_transfer.sources.level import counts_group
from mlagents_transfer.sources.opening import restore_source

logger = get_logger(__name__)

_MAX_SHARE_OF_RUN = 0.25

Restart = tuple[type[Method], Transfer]


class TransferCheck:
    """It is the policy's `Observer`, on the main thread. The trainer calls the other methods."""

    def __init__(self, learner: Learner, method_type: type[Method], report: SkillReport) -> None:
        self.method_type = method_type
        self.search: MappingSearch | None = None
        self.report = report
        self.rival: Rival | None = None
        self._behavior, self._settings = learner.behavior, learner.trainer_settings
        self._log = EpisodeLog()
        self._has_news = self._has_group_rewards = False
        self._episodes_begun = 0
        self._hidden, self._is_frozen = learner.policy.hidden, bool(learner.plan.frozen)
        self._player: Any = None  # the search, which may have ended while its episodes go on

    @classmethod
    def start(cls, transfer: Transfer, method_type: type[Method], learner: Learner) -> "TransferCheck":
        behavior = learner.behavior
        if transfer.settings.self_play is None:
            check = cls(learner, method_type, SkillReport(behavior, transfer.source.level()))
        elif method_type.uses_mapping():
            check = cls(learner, method_type, MatchReport(behavior))
            source = transfer.mapped_source
            player = Teacher(source.export(), learner.policy.seed, source.actions)
            check.rival = Rival(player, transfer.mapping, sorted(set(check._hidden) - set(transfer.hidden)))
        else:
            logger.info(f"{behavior}: {NO_RETURN_IN_SELF_PLAY}")
            check = cls(learner, method_type, SkillReport(behavior, None))
            check.report.is_done = True
        if method_type.uses_mapping() and is_worth_trying(transfer, check.report.level):
            check.search = MappingSearch(transfer, check.report.level, learner.policy.seed)
        elif method_type.uses_mapping() and is_doubtful(transfer):
            text = f"{behavior}: no episode will check this guess at the mapping. Correct it if it is wrong:"
            logger.warning("\n\t".join([text, *as_yaml(transfer.guess)]))
        return check

    @property
    def is_over(self) -> bool:
        return self.report.is_done and self.search is None and not self._log.has_trials

    @property
    def wants_rival(self) -> bool:
        """Whether, under self-play, the opponents should be the source."""
        return self.rival is not None and (self.search is not None or self.report.wants_episodes)

    def decide(self, decisions: DecisionSteps, agent_ids: Sequence[str], actions: ActionTuple) -> None:
        """Put the source's `actions` in the place of the agent's, in the episodes that it is trying."""
        search = self.search
        if search is not None:
            if self._player not in (None, search):  # the episodes of an earlier search end through this one
                for episode in self._log.running.values():
                    episode.guess = episode.guess and 0
            self._player = search
            search.see(self._obs_for(search, decisions))
        for agent_id, group in zip(agent_ids, decisions.group_id, strict=True):
            if agent_id not in self._log.running:
                self._log.begin(agent_id, group, lambda: self._new_episode(search))
                if self._log.running[agent_id].guess is not None:
                    self._player.forget_memory(agent_id)
        guesses = [self._log.running[agent_id].guess for agent_id in agent_ids]
        if rows := [row for row, guess in enumerate(guesses) if guess is not None]:
            obs = [values[rows] for values in self._obs_for(self._player, decisions)]
            allowed = None if decisions.action_mask is None else ~np.hstack(decisions.action_mask)[rows]
            played = self._player.act(
                obs, allowed, [guesses[row] or 0 for row in rows], [agent_ids[row] for row in rows]
            )
            actions.continuous[rows], actions.discrete[rows] = played.continuous, played.discrete

    def _obs_for(self, search: MappingSearch, decisions: DecisionSteps) -> list[np.ndarray]:
        unseen = set(self._hidden) - set(search.transfer.hidden)
        return [values for index, values in enumerate(decisions.obs) if index not in unseen]

    def _new_episode(self, search: MappingSearch | None) -> Episode:
        if search is not None and search.wants_trial:
            return search.begin_trial()
        checking = search is not None and search.stage is Stage.CHECKING
        if search is not None and checking and not self.method_type.acts_as_source:
            # A student cannot show whether its teacher sees well, so the teacher plays every second episode.
            # Its episodes may be far longer than the student's, so it also gets at most half of the agents.
            self._episodes_begun += 1
            playing = [episode.guess is not None for episode in self._log.running.values()]
            if self._episodes_begun % 2 and 2 * sum(playing) <= len(playing):
                return search.begin_trial()
        episode = Episode(None)
        if search is not None and checking and self.method_type.acts_as_source:
            search.count_as_first(episode)
        if self.report.wants_episodes:
            self.report.episodes.append(episode)
        return episode

    def end_episodes(self, agent_ids: Sequence[str]) -> None:
        for agent_id in agent_ids:
            self._log.end(agent_id)

    def reset(self) -> None:
        self._log.reset()

    def follow(self, batch: Trajectories) -> list[int | None]:
        """Count their rewards. Returns for each the guess through which the source played it, if it did."""
        rewards, left_early = batch.fields[BufferKey.ENVIRONMENT_REWARDS], np.zeros_like(batch.done)
        if counts_group(self.report.level):
            rewards = rewards + batch.fields[BufferKey.GROUP_REWARD]
            self._has_group_rewards |= bool(batch.fields[BufferKey.GROUP_REWARD].any())
            left_early = batch.left_early & (self._has_group_rewards or self.report.level is not None)
        earned = batch.sums(rewards) if self.rival is None else batch.results()
        self._has_news |= bool(batch.done.any())
        episodes = map(
            self._log.add_reward, batch.agent_ids, earned.tolist(), batch.done.tolist(), left_early.tolist()
        )
        return [None if episode is None else episode.guess for episode in episodes]

    def teaches_by(self, guess: int) -> bool:
        """Whether a student can learn from the steps that the source played through this guess."""
        return (
            guess == 0
            and self._player.winner == 0
            and self.method_type.uses_mapping()
            and not self.method_type.acts_as_source
        )

    def review(self, method: Method, last_chance: bool = False) -> Restart | None:
        """Called after each step of the scene. Returns how to start again, if the run should."""
        learner, search = method.learner, self.search
        self.report.follow(method)
        step = learner.policy.get_current_step()
        out_of_steps = (
            search is not None and step - learner.step > _MAX_SHARE_OF_RUN * self._settings.max_steps
        )
        if not (self._has_news or last_chance or out_of_steps):
            return None
        self._has_news = False
        if search is not None:
            if search.review():
                logger.info(f"{self._behavior}: {search.describe_start()}")
            if out_of_steps or last_chance:
                search.conclude()
            if search.stage is not Stage.DONE:
                return None
            self.search = None
            restart = self._after_search(search)
            if self.rival is not None:
                self._after_contest(search, self.rival, step, cut_short=out_of_steps or last_chance)
                if restart and not (out_of_steps or last_chance):
                    # Almost any guess beats a very poor one, so the winner must now defend its place.
                    self.search = MappingSearch(restart[1], None, learner.policy.seed)
            if restart:
                return restart
            learner.release_warnings()
        self.report.review(method, self.method_type.uses_mapping(), last_chance)
        return None

    def restarted(self, method_type: type[Method], step: int) -> None:
        self.method_type = method_type
        self.report.restart(step)

    def _after_contest(self, search: MappingSearch, rival: Rival, step: int, cut_short: bool) -> None:
        """The source is a match for itself through any mapping, so it must also beat random actions."""
        assert isinstance(self.report, MatchReport)
        rival.mapping = search.mapping
        self.report.restart(step)
        if not search.winner:  # otherwise its games were against the wrong mapping
            self.report.expect(search.returns(0))
        if cut_short:
            self.report.is_judged = True
            logger.warning(
                f"{self._behavior} ran out of steps to check its mapping, so its games against the source "
                "cannot show that the skill arrived. Read the mapping above, or raise max_steps."
            )
        elif search.control.matches(search.returns(search.winner)):
            text = f"Through its best mapping, {self._behavior}'s source plays no better than random actions."
            self.report.warn(text, uses_mapping=True)

    def _does_harm(self, search: MappingSearch) -> bool:
        """A useless graft may hold layers that learn new inputs fast, but a useless teacher would stay.

        A graft whose first guess does harm has no such layers: the search only found its mildest mapping.
        If every return is the same, a rare reward may yet show the source's worth.
        """
        returns = search.returns(search.winner)
        is_useless = search.control.matches(returns) and np.std(returns) > 0
        may_stay = self.method_type.acts_as_source and not search.control.beats(search.returns(0))
        harms = search.control.beats(returns) or (is_useless and not may_stay)
        return bool(harms) and not self._is_frozen

    def _after_search(self, search: MappingSearch) -> Restart | None:
        transfer = replace(search.transfer, chosen=search.guesses[search.winner])
        returns = search.returns(search.winner)
        if lines := search.describe_end():
            logger.info(f"{self._behavior}: " + "\n\t".join(lines))
        if search.level is not None and is_far_below(returns, search.level):
            if other := without_mapping(transfer):
                logger.info(
                    f"{self._behavior}: no mapping keeps the skill, so the run turns to {other.name}."
                )
                return other, transfer
            if self._does_harm(search):
                self.report.start = float(np.mean(returns))
                self.report.warn(
                    f"{self._behavior} starts again from scratch: its source has a return of "
                    f"{figure(self.report.start)} here, and random actions have "
                    f"{figure(np.mean(search.control.returns))}.",
                    uses_mapping=True,
                )
                return Method, transfer
            if not self.method_type.acts_as_source:
                self.report.start = mean = float(np.mean(returns))
                self.report.warn(
                    f"{self._behavior}'s teacher starts at a return of {figure(mean)}; the source ended at "
                    f"{figure(search.level.final)}.",
                    uses_mapping=True,
                )
        if not search.winner:
            return None
        try:
            method_type, transfer, lines = choose(transfer)
        except UserError as error:  # the config may insist on a method that cannot use this mapping
            logger.warning(f"{error}\nThe run goes on with its first guess.")
            return None
        logger.info("\n\t".join(lines))
        return method_type, transfer

    def state_dict(self) -> dict[str, Any]:
        return {
            "report": self.report.state_dict(),
            "search": self.search and self.search.state_dict(),
            "rival": self.rival and self.rival.state_dict(),
        }

    @classmethod
    def resume(
        cls, state: dict[str, Any], method_type: type[Method], learner: Learner, source_path: str
    ) -> "TransferCheck | None":
        """None if the run has given up self-play."""
        policy, rival = learner.policy, state.get("rival")
        if rival and learner.trainer_settings.self_play is None:
            return None
        report = MatchReport(learner.behavior) if rival else SkillReport(learner.behavior, None)
        report.load_state_dict(state["report"], policy.get_current_step())
        check = cls(learner, method_type, report)
        if rival:
            check.rival = Rival.from_state(rival, policy.seed)
        if search := state["search"]:
            source = restore_source(Path(source_path), search["source"])
            transfer = Transfer.of(source, learner.behavior, policy.scene, learner.trainer_settings)
            if "teacher_sensors" not in method_type.keys:
                transfer = transfer.without_hidden()
            check.search = MappingSearch(
                replace(transfer, chosen=Guess(*search["guesses"][0])), check.report.level, policy.seed
            )
            check.search.load_state_dict(search)
        return check
