"""The check on a transfer: it follows the first episodes, searches for a mapping, and gives a verdict."""

from collections.abc import Iterator
from dataclasses import astuple, replace
from typing import Any

from mlagents_transfer.returns.estimate import CHOICE_RATE, Tally, beats
from mlagents_transfer.returns.ledger import AGENT, Episode, Ledger
from mlagents_transfer.returns.level import Level
from mlagents_transfer.supervision import arrival
from mlagents_transfer.supervision.arrival import Finding, Verdict
from mlagents_transfer.supervision.candidates import Certainty, Outcome
from mlagents_transfer.supervision.commands import (
    RANDOM,
    Command,
    Onto,
    Phase,
    Restart,
    Rules,
    Say,
    Status,
    Traits,
)
from mlagents_transfer.supervision.messages import NO_OPPONENT, NO_RECORD, Causes, Words
from mlagents_transfer.supervision.search import CHECK_EPISODES, Guesses, Search

_RANDOM_EPISODES = 12
_EPISODES_WITHOUT_LEVEL = 16
_NEWS_SHARE = 0.1
_MAX_SHARE_OF_RUN = 0.25  # for a search


class Check:
    def __init__(
        self, words: Words, rules: Rules, ledger: Ledger, traits: Traits, level: Level | None
    ) -> None:
        self._words, self._rules, self._ledger, self.traits = words, rules, ledger, traits
        self.level, self.why_no_level = level, NO_RECORD
        self.phase = Phase.TESTING if rules.is_contest and traits.uses_mapping else Phase.JUDGING
        self.search: Search | None = None  # until its source is no longer needed
        self.current = 0  # the number of the mapping in use
        self.outcome: Outcome | None = None  # how sure that mapping is, if there was any doubt
        self.strange: list[str] | None = None  # the columns unlike the source's, if the mapping is no suspect
        self.is_edited = False
        self.is_hurried = False  # by a challenger, which waits for the verdict
        self.is_mapping_tried = False
        self.start: float | None = None  # the agent's first return
        self.verdict: Verdict | None = None
        self.beginner: float | None = None  # the return from which a skill that arrived was measured
        self.own, self.random, self._teacher = Tally(), Tally(), Tally()
        self._own_steps = self._news = 0  # the latter in episodes since the last review
        self._wanted_random = 0
        self._was_teaching = self._has_given_up = False

    def begin_search(self, guesses: Guesses) -> None:
        self.search, self.phase = Search(guesses, self.level, self._rules, self._ledger), Phase.CHECKING

    @property
    def is_searching(self) -> bool:
        return self.phase in (Phase.CHECKING, Phase.SEARCHING)

    @property
    def is_judging(self) -> bool:
        """Whether the verdict waits only for more of the agent's own episodes."""
        return self.phase is Phase.JUDGING and self.random.count >= self._random_episodes()

    @property
    def _source(self) -> Tally:
        """The source's returns through the mapping in use, since that was chosen."""
        return self.own if self.traits.acts_as_source else self._teacher

    def player(self) -> int:
        """For a new episode."""
        ledger = self._ledger
        if self.search is not None and self.phase is Phase.SEARCHING:
            return self.search.next_trial()
        wanted = self._random_episodes() if self._rules.is_contest else self._wanted_random
        if self.random.count + ledger.unsettled(RANDOM) < wanted:
            return RANDOM
        # A student cannot show whether its teacher sees well, so the teacher plays every second episode.
        # Its episodes may be far longer than the student's, so it also gets at most half of the agents.
        is_watched = self.phase in (Phase.CHECKING, Phase.TESTING) or self._rules.is_contest
        is_its_turn = ledger.begun % 2 == 0 and ledger.unsettled(self.current) <= ledger.unsettled(AGENT)
        may_play = self.traits.uses_mapping and not self.traits.acts_as_source
        return self.current if is_watched and is_its_turn and may_play else AGENT

    def add(self, episode: Episode) -> None:
        player = episode.player
        self._news += 1
        if player == RANDOM:
            self.random.add(episode.total)
        elif player == AGENT:
            self.own.add(episode.total)
            self._own_steps += episode.steps
        elif player == self.current and self.phase is not Phase.SEARCHING:
            self._teacher.add(episode.total)
        if self.search is not None and (player >= 0 or (player == AGENT and self.traits.acts_as_source)):
            self.search.returns[self.current if player == AGENT else player].add(episode.total)

    def measure_by(self, level: Level | None, why_no_level: str) -> None:
        self.level, self.why_no_level = level, why_no_level
        if self.search is not None:
            self.search.level = level

    def forget(self) -> None:
        """The returns so far do not compare with those to come."""
        self._forget_own()
        self.random, self._teacher = Tally(), Tally()
        if self.search is not None:
            self.phase = Phase.CHECKING
            self.search.returns.clear()

    def hurry(self, first: Tally) -> None:
        """A challenger is due, so these returns must tell what arrived."""
        self.is_hurried, self.own = True, replace(first)

    def end_search(self, has_passed: bool = False) -> None:
        if (search := self.search) is not None:
            self.outcome = search.outcome(has_passed)
            is_clear = search.candidates.strange_share is not None and not search.could_explain_loss
            self.strange = list(search.candidates.strange) if is_clear else None
        self.search, self.phase = None, Phase.JUDGING

    def go_back_to(self, guess: int) -> None:
        """The run cannot start again through a better mapping."""
        self.current = guess
        if self.search is not None:
            self.search.current = guess
        self.end_search()

    def follow(self, status: Status) -> None:
        """After each step. A student is missed only by episodes that began after its teaching."""
        self._has_given_up |= status.has_given_up
        if self._was_teaching and not status.is_teaching:
            self._forget_own()
        self._was_teaching = status.is_teaching

    @property
    def has_news(self) -> bool:
        """A few more episodes cannot change what many have shown."""
        is_urgent = self.is_searching or self.random.count < self._wanted_random
        is_look_due = self.search is not None and self.search.is_look_due
        return is_look_due or self._news > (0 if is_urgent else _NEWS_SHARE * self.own.count)

    def review(self, status: Status, is_last: bool) -> Iterator[Command]:
        self._news = 0
        if self.search is not None and self.phase is Phase.CHECKING:
            yield from self._check_guess(self.search, is_last)
        if self.search is not None and self.phase is Phase.SEARCHING:
            yield from self._review_trials(self.search, status, is_last)
        if self._rules.is_contest and not (status.faces_source or self.is_searching):
            self.why_no_level = NO_OPPONENT if self.traits.uses_mapping else self.why_no_level
            yield from self._conclude(Finding(Verdict.NO_LEVEL, self.own.estimate()), status, self.own)
        if self.phase is Phase.TESTING:
            yield from self._test_source(status, is_last)
        if self.phase is Phase.JUDGING or (is_last and self.is_searching):
            yield from self._judge_agent(status, is_last)
        self._wanted_random = self._random_episodes()

    def _check_guess(self, search: Search, is_last: bool) -> Iterator[Command]:
        if (likeliest := search.look(search.passes(self._source), is_last)) != search.current:
            yield Say(self._words.look_ends())
            search.turn_to(likeliest)
            search.guesses.forget()
            yield from self._restart(Onto.MAPPING, likeliest)
        elif passes := search.passes(self._source):
            self.end_search(has_passed=True)
        elif passes is None:
            if self.is_hurried and not search.could_explain_loss:
                self.end_search()
        elif search.has_begun:
            self.phase = Phase.SEARCHING
        elif search.could_explain_loss and search.may_try_others and not is_last:
            yield from self._begin_trials()
        else:  # new rewards or physics are likelier, unless it is no better than random actions
            self.is_mapping_tried = not (search.could_hide_edit or search.could_explain_loss)
            self.phase = self._phase_after_search()

    def _calls_for_search(self, finding: Finding) -> bool:
        if self.search is None or finding.random is None or finding.beats_random:
            return False
        is_poor = finding.verdict in arrival.FAILURES or finding.own.mean <= finding.random.mean
        return is_poor and self.search.may_try_others

    def _begin_trials(self, is_like_random: bool = False) -> Iterator[Command]:
        assert self.search is not None
        self.phase, self.search.has_begun, self.search.is_like_random = Phase.SEARCHING, True, is_like_random
        yield Say(self._words.search_begins(self._source, self.level, len(self.search.candidates.costs) - 1))

    def _review_trials(self, search: Search, status: Status, is_last: bool) -> Iterator[Command]:
        is_cut_short = is_last or status.skipped_steps > _MAX_SHARE_OF_RUN * self._rules.max_steps
        if not (search.is_settled() or is_cut_short):
            return
        winner, is_same = search.winner(), search.winner() == search.current
        if len(search.returns) > 1:
            yield Say(self._words.search_ends(len(search.returns), search.episodes, is_same))
        is_poor = self.level is not None and arrival.is_hopeless(search.returns[winner], self.level)
        self.is_mapping_tried = not is_cut_short
        self.phase = self._phase_after_search()
        if is_poor and search.guesses.has_other_method(winner):
            self.search, self.phase, self.outcome = None, Phase.JUDGING, None
            yield from self._restart(Onto.OTHER_METHOD, winner)
        elif not is_same:
            search.turn_to(winner)
            self.phase = self.phase if is_cut_short else Phase.CHECKING
            yield from self._restart(Onto.MAPPING, winner)

    def _phase_after_search(self) -> Phase:
        return Phase.JUDGING if self.traits.acts_as_source and not self._rules.is_contest else Phase.TESTING

    def _restart(self, onto: Onto, guess: int) -> Iterator[Command]:
        if self._rules.is_contest:
            self._ledger.forget()
            self.random = Tally()
        self._forget_own()
        self.current, self._teacher, self.start, self._was_teaching = guess, Tally(), None, False
        yield Restart(onto, guess)

    def _forget_own(self) -> None:
        self._ledger.forget(AGENT)
        self.own, self._own_steps, self.is_hurried = Tally(), 0, False

    def _random_episodes(self) -> int:
        """How many show what a beginner earns here. They are played only if the verdict rests on them."""
        if not self.traits.uses_mapping or self.is_searching:
            return 0
        if self._rules.is_contest:
            source = AGENT if self.traits.acts_as_source else self.current
            return (self._source.count + self._ledger.unsettled(source)) * (self.phase is Phase.TESTING)
        if self.level is None:
            return _RANDOM_EPISODES * (self.is_edited or self.search is not None)
        judged = self._source if self.phase is Phase.TESTING else self.own
        is_due = self.phase is Phase.TESTING or not self._was_teaching
        return _RANDOM_EPISODES * (is_due and arrival.is_short(judged, self.level))

    def _finding(self, returns: Tally, is_spent: bool, is_last: bool) -> Finding | None:
        wanted = self._random_episodes()
        if not is_last and (self.random.count < wanted or returns.count < self._rules.min_episodes):
            return None
        random = self.random if self.random.count >= (wanted or _RANDOM_EPISODES) else None
        if self.level is not None:
            return arrival.judge(returns, self.level, random, is_spent or is_last)
        if returns.count >= _EPISODES_WITHOUT_LEVEL or (is_last and returns.count):
            return arrival.judge_without_level(returns, random)
        return Finding(Verdict.UNCHECKED, returns.estimate()) if is_last else None

    def _test_source(self, status: Status, is_last: bool) -> Iterator[Command]:
        if self._rules.is_contest:
            finding = arrival.judge_rival(self._source, self.random, is_last)
            is_final = self.traits.acts_as_source or (finding and finding.verdict is not Verdict.ARRIVED)
        else:
            finding = self._finding(self._source, self._source.count >= CHECK_EPISODES, is_last)
            is_final = finding is not None and finding.verdict is Verdict.LOST
        if finding is not None and not is_last and self._calls_for_search(finding):
            yield from self._begin_trials(is_like_random=True)
        elif finding is not None and is_final:
            yield from self._conclude(finding, status, self._source)
        elif finding is not None:
            self.end_search()

    def _judge_agent(self, status: Status, is_last: bool) -> Iterator[Command]:
        level = self.level
        if self._rules.is_contest and self.phase is Phase.JUDGING:
            level = arrival.rivals_level(self._teacher, self.random)
            is_spent = arrival.is_spent(self.own, self._own_steps, level)
            finding = arrival.judge(self.own, level, None, is_spent or is_last)
        else:
            is_spent = level is not None and arrival.is_spent(self.own, self._own_steps, level)
            is_spent |= self.is_hurried
            finding = self._finding(Tally() if self._rules.is_contest else self.own, is_spent, is_last)
        has_arrived = finding is not None and finding.verdict in (Verdict.ARRIVED, Verdict.ABOVE)
        if status.is_teaching and not (is_last or has_arrived):
            if level is not None and (finding or arrival.is_hopeless(self.own, level)):
                if self.start is None:
                    yield Say(self._words.still_taught(self.own, self.level, status.step))
                    self.start = self.own.mean
                self.own, self._own_steps = Tally(), 0
        elif finding is not None and not is_last and self._calls_for_search(finding):
            yield from self._begin_trials(is_like_random=True)
        elif finding is not None:
            if status.is_teaching and not has_arrived:  # the run has ended in the middle of it
                finding = finding._replace(verdict=Verdict.UNCHECKED)
            yield from self._conclude(finding, status, self.own)

    def _conclude(self, finding: Finding, status: Status, returns: Tally) -> Iterator[Command]:
        if finding.verdict is Verdict.LOST and finding.beats_random:
            finding = finding._replace(verdict=Verdict.FAR_BELOW)
        if self._has_given_up and finding.verdict is not Verdict.LOST:
            finding = finding._replace(verdict=Verdict.GIVEN_UP)
        if self._rules.is_contest and finding.verdict is Verdict.ARRIVED and not self.is_mapping_tried:
            finding = finding._replace(verdict=Verdict.EVEN)
        is_teacher, search = returns is not self.own, self.search
        step = None if self.start is None and not self._rules.is_contest else status.step
        phase = self.phase
        self.end_search(has_passed=finding.verdict in (Verdict.ARRIVED, Verdict.MOST))
        is_same = search is not None and self.strange == [] and search.guesses.loses_nothing(search.current)
        if is_same and finding.verdict in arrival.FAILURES and finding.beats_random:
            finding = finding._replace(verdict=Verdict.OTHER_RETURN)
        self.verdict = finding.verdict
        causes = Causes(self.why_no_level, self.traits.uses_mapping, self.strange)
        yield self._words.verdict(finding, returns, step, is_teacher, causes)
        yield from self._words.mapping(finding.verdict, self.outcome)
        if finding.verdict is Verdict.UNCHECKED:  # a resumed run goes on from here
            self.search, self.phase = search, phase
            return
        if self.start is None and returns.count and not (is_teacher or self._rules.is_contest):
            self.start = returns.mean
        if finding.level and finding.level.has_gain and finding.verdict not in arrival.FAILURES:
            self.beginner = finding.level.at(0).mean
        self.phase = Phase.TRAINING
        if self._is_useless(finding):
            yield Say(self._words.starts_again(), is_warning=True)
            yield from self._restart(Onto.SCRATCH, self.current)

    def _is_useless(self, finding: Finding) -> bool:
        """If every return is the same, a rare reward may yet show the source's worth."""
        own, random = finding.own, finding.random
        if random is None or self._rules.is_contest or not self.traits.may_drop_source:
            return False
        has_failed = finding.verdict is Verdict.LOST or (
            finding.verdict is Verdict.NO_LEVEL and self.is_edited
        )
        return has_failed and (
            beats(random, own) or (own.error > 0 and not beats(own, random, rate=CHOICE_RATE))
        )

    def state_dict(self) -> dict[str, Any]:
        """Unfinished episodes are lost."""
        return {
            "phase": self.phase.value,
            "verdict": self.verdict and self.verdict.value,
            "outcome": self.outcome and (self.outcome.certainty.value, self.outcome.lines),
            "search": self.search and self.search.state_dict(),
            "returns": [astuple(tally) for tally in (self.own, self.random, self._teacher)],
            **{name.lstrip("_"): getattr(self, name) for name in _PLAIN},
        }

    def load_state_dict(self, state: dict[str, Any], guesses: Guesses | None) -> None:
        if state["search"] and guesses is not None:
            self.search = Search(guesses, self.level, self._rules, self._ledger)
            self.search.load_state_dict(state["search"])
        self.phase, self.verdict = Phase(state["phase"]), state["verdict"] and Verdict(state["verdict"])
        if self.is_searching and self.search is None:
            self.phase = Phase.JUDGING
        self.outcome = state["outcome"] and Outcome(Certainty(state["outcome"][0]), state["outcome"][1])
        self.own, self.random, self._teacher = (Tally(*tally) for tally in state["returns"])
        for name in _PLAIN:
            setattr(self, name, state[name.lstrip("_")])


_PLAIN = (
    *("current", "strange", "is_edited", "is_mapping_tried", "start", "beginner"),
    *("_own_steps", "_was_teaching", "_has_given_up"),
)
