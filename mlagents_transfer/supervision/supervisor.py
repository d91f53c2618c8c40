"""All that a run decides from its returns. It only gives commands, so a simulation can take a run's place."""

from collections.abc import Iterator
from typing import Any

from mlagents_transfer.returns.estimate import Estimate, Tally, beats
from mlagents_transfer.returns.ledger import AGENT, Episode, Ledger
from mlagents_transfer.returns.level import Level
from mlagents_transfer.supervision import messages
from mlagents_transfer.supervision.arrival import ARRIVED_SHARE, FAILURES, LOST_SHARE, Verdict
from mlagents_transfer.supervision.candidates import DOUBTS
from mlagents_transfer.supervision.challenge import Challenge
from mlagents_transfer.supervision.check import Check
from mlagents_transfer.supervision.commands import (
    NO_CURRICULUM,
    Command,
    EndChallenge,
    KeepBest,
    Lesson,
    Phase,
    Report,
    Restart,
    Rules,
    Status,
    Stop,
    Traits,
)
from mlagents_transfer.supervision.hold import Hold
from mlagents_transfer.supervision.matches import Matches
from mlagents_transfer.supervision.messages import Ending, Words
from mlagents_transfer.supervision.progress import Progress
from mlagents_transfer.supervision.search import Guesses


class Supervisor:
    def __init__(self, behavior: str, rules: Rules, level: Level | None = None) -> None:
        """`level` is that of the source, as its record has it."""
        self._behavior, self.rules = behavior, rules
        self.check: Check | None = None
        self.conditions: list[Any] | None = None  # under which the returns so far were earned
        self._lesson = NO_CURRICULUM
        self._is_following = False
        self._has_skill = False  # a method that has ended no longer knows
        self._begin(None if rules.is_contest else level)

    def _begin(self, level: Level | None) -> None:
        self.source_level, self.hold = level, Hold(level)
        self.ledger = Ledger(level.lengths[1] if level and level.lengths else None, self.rules.is_contest)
        self.ledger.by_rate = level is not None and level.is_rate
        self.words = Words(self._behavior, self.ledger)
        self.progress = Progress(self.words, self.rules, self.ledger)
        self.matches = Matches(self.words, self.rules, self.ledger)
        self.challenge = Challenge(self.words, self.rules, level)

    def check_transfer(self, traits: Traits) -> Check:
        self.check = Check(self.words, self.rules, self.ledger, traits, self.source_level)
        return self.check

    @property
    def phase(self) -> Phase:
        return self.check.phase if self.check else Phase.TRAINING

    @property
    def is_searching(self) -> bool:
        return self.check is not None and self.check.is_searching

    @property
    def freezes_actor(self) -> bool:
        return self.hold.is_on or self.challenge.waits_for_start

    @property
    def wants_source_as_opponent(self) -> bool:
        return self.phase is not Phase.TRAINING or self.matches.is_on

    @property
    def follower(self) -> Progress | Matches:
        """It keeps the best model."""
        return self.matches if self.rules.is_contest else self.progress

    def player(self) -> int:
        """For a new episode."""
        if self.check is not None and self.phase is not Phase.TRAINING:
            return self.check.player()
        return self.matches.player() if self.rules.is_contest else AGENT

    def review(self, status: Status, is_last: bool = False) -> list[Command]:
        """After each step of the scene, and once more when the run has had all of its steps."""
        self._has_skill |= status.has_skill
        status = status._replace(has_skill=True) if self._has_skill > status.has_skill else status
        episodes, ended = self.ledger.settled(), self.ledger.ended()
        commands = list(self._follow_conditions(status.lesson))
        episodes = [] if commands else episodes
        if self.challenge.is_on:
            return [*commands, *self._follow_challenge(episodes, status, is_last)]
        commands += self.challenge.follow(status)
        if self.rules.may_freeze and status.has_skill:
            self.hold.review(ended, status.step)
        check = self.check if self.phase is not Phase.TRAINING else None
        for episode in episodes:
            self.follower.add(episode)
            self.challenge.add(episode)
            if check is not None:
                check.add(episode)
            if self.ledger.by_rate and episode.player == AGENT:
                commands.append(Report(episode.total))
        if check is not None:
            check.follow(status)
            if self.challenge.has_fallen(status):
                check.hurry(self.challenge.first)
            elif episodes and self.challenge.is_kept_waiting(status, check.own):
                check.hurry(check.own)
            if check.has_news or is_last:
                check.measure_by(*self._comparable_level())
                commands += check.review(status, is_last)
        if any(isinstance(command, Restart) for command in commands):
            self._has_skill = False
            return [*commands, *self.challenge.end(), *self._forget()]
        if status.is_teaching:
            self.challenge.forget()
        # A student's first models are no candidates. Under self-play, the verdict's games come first.
        if status.is_teaching or (self.rules.is_contest and self.phase is not Phase.TRAINING):
            return commands
        if episodes or not self._is_following or self.rules.is_contest:
            self._is_following = True
            commands += self.follower.review(status)
            if self._may_stop(status) and (reason := self.progress.reason_to_stop()):
                commands.append(Stop(reason))
            elif status.has_skill and self.phase is Phase.TRAINING and not (self.hold.is_on or is_last):
                commands += self.challenge.consider(status, self.progress)
        if self.challenge.is_on:
            self.ledger.forget()
        return commands

    def _follow_challenge(self, episodes: list[Episode], status: Status, is_last: bool) -> Iterator[Command]:
        for episode in episodes:
            self.challenge.add(episode)
        for command in self.challenge.review(status, is_last):
            yield command
            if isinstance(command, EndChallenge):
                self.ledger.forget()
                start, self._is_following = self.progress.start, False
                self.progress.pause()
                yield from self._forget() if command.keeps_challenger else ()
                self.progress.start = start

    def _may_stop(self, status: Status) -> bool:
        """A rate is no return, so long episodes are first given time to end."""
        is_measured = (
            not self.ledger.by_rate or self.ledger.is_endless or 2 * status.step >= self.rules.max_steps
        )
        is_running = status.step < self.rules.max_steps
        return is_measured and is_running and self._lesson.is_last and not self.is_searching

    def _follow_conditions(self, lesson: Lesson) -> Iterator[Command]:
        """Returns compare only within one lesson, and a rate only with a rate."""
        before, self._lesson = self.conditions, lesson
        self.conditions = [list(lesson.numbers.values()), self.ledger.by_rate]
        if before not in (None, self.conditions):
            self.ledger.forget()
            yield from self.challenge.end()
            yield from self._forget()
            if self.check is not None and self.phase is not Phase.TRAINING:
                self.check.forget()

    def _forget(self) -> Iterator[Command]:
        self._is_following, self.hold = False, Hold(self.source_level)
        self.follower.forget()
        self.challenge.forget()
        yield KeepBest(None)

    def _comparable_level(self) -> tuple[Level | None, str]:
        """Or why there is none."""
        level, ledger = self.source_level, self.ledger
        if self.rules.is_contest or level is None:
            return None, messages.SELF_PLAY if self.rules.is_contest else messages.NO_RECORD
        if level.lesson != self._lesson.numbers:
            return None, messages.OTHER_LESSON
        # An agent that has become a team has had its rewards moved to the group.
        if ledger.has_group_rewards and not (level.counts_group or self.rules.trains_groups):
            return None, messages.NO_GROUP_REWARD
        level = level.as_rate() if ledger.by_rate else level
        return (level, "") if level and level.is_rate == ledger.by_rate else (None, messages.OTHER_ENDS)

    def ending(self, recorded: Level | None) -> Ending:
        """`recorded` is this run's level, as a later run would read it."""
        check, ledger, better = self.check, self.ledger, self.follower.better_than_last()
        if recorded and (
            recorded.is_rate != ledger.by_rate or ledger.has_group_rewards > recorded.counts_group
        ):
            recorded = None
        if self.challenge.is_on:
            recorded = None  # its last tenth may hold none of the incumbent's episodes
        if recorded and recorded.span and 2 * recorded.span[0] < recorded.span[1]:
            recorded = None  # its only summary is of the whole run
        verdict = check.verdict if check else None
        verdict = verdict if self.phase is Phase.TRAINING else Verdict.UNCHECKED
        has_advanced = any(self._lesson.numbers.values())
        start = check.start if check and not has_advanced else None
        latest = self.progress.latest()
        return Ending(
            self.progress.start if start is None else start,
            recorded,
            latest,
            verdict,
            self.follower.best,
            better,
            self._is_usable(better[0] if better else latest, verdict),
            has_advanced,
        )

    def has_not_recovered(self) -> bool:
        """Whether even the best model lacks more of the source's skill than one that arrives may."""
        best, (level, _) = self.progress.best, self._comparable_level()
        return bool(best and level and beats(level.at(ARRIVED_SHARE), best.returns.estimate()))

    def _is_usable(self, returns: Tally, verdict: Verdict | None) -> bool:
        """After a failed transfer, only a model that has since caught up is."""
        check, (level, _) = self.check, self._comparable_level()
        is_guess = check is not None and check.outcome is not None and check.outcome.certainty in DOUBTS
        has_failed = verdict in FAILURES or (verdict is Verdict.UNCHECKED and is_guess)
        has_failed |= self.rules.is_contest and verdict is Verdict.UNCLEAR  # not even against random actions
        if check is None or not returns.count or self.rules.is_contest:
            return not has_failed
        own, random = self.progress.estimate(returns), check.random.estimate()
        if level is None:
            return not has_failed or beats(own, random)
        bar: Estimate = (
            random.towards(level.final, LOST_SHARE) if check.random.count > 1 else level.at(LOST_SHARE)
        )
        return own.mean >= bar.mean if has_failed else not beats(bar, own)

    def state_dict(self) -> dict[str, Any]:
        return {
            "is_contest": self.rules.is_contest,
            "level": self.source_level and self.source_level.state_dict(),
            "conditions": self.conditions,
            "has_skill": self._has_skill,
            "ledger": (self.ledger.by_rate, self.ledger.is_endless, self.ledger.longest),
            "check": self.check and self.check.state_dict(),
            "hold": self.hold.state_dict(),
            "progress": self.progress.state_dict(),
            "matches": self.matches.state_dict(),
            "challenge": self.challenge.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any], traits: Traits, guesses: Guesses | None) -> None:
        self._begin(state["level"] and Level.from_state(state["level"]))
        self.conditions, self._has_skill, ledger = state["conditions"], bool(state["has_skill"]), self.ledger
        ledger.by_rate, ledger.is_endless, ledger.longest = state["ledger"]
        if state["check"]:
            self.check_transfer(traits).load_state_dict(state["check"], guesses)
        self.hold.load_state_dict(state["hold"])
        self.progress.load_state_dict(state["progress"])
        self.matches.load_state_dict(state["matches"])
        self.challenge.load_state_dict(state["challenge"])
