"""Every sentence that a run says about its returns."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mlagents_transfer.returns.estimate import Estimate, Tally
from mlagents_transfer.returns.ledger import RATE_STEPS, Ledger
from mlagents_transfer.returns.level import Level
from mlagents_transfer.supervision.arrival import ARRIVED_SHARE, FAILURES, Finding, Verdict
from mlagents_transfer.supervision.candidates import Certainty, Outcome
from mlagents_transfer.supervision.commands import (
    BeginChallenge,
    Best,
    Command,
    EndChallenge,
    Onto,
    Restart,
    RestoreActor,
    Say,
    Stop,
)

# Why there is nothing to compare with
NO_RECORD = "the source left no return that measures its skill"
SELF_PLAY = "under self_play, a return does not measure skill"
NO_OPPONENT = "its opponents have no source"
OTHER_LESSON = "the source ended in another lesson of its curriculum, or had none"
NO_GROUP_REWARD = "the source's record leaves out the group's reward"
OTHER_ENDS = "episodes end in only one of the two runs"

# Why a challenger trains
UNUSED = "hardly uses its new inputs"
FALLEN = "seems to have got worse while it took up its new inputs"
LEVELLED = "has levelled off"

_VERDICTS = {
    Verdict.ARRIVED: "The skill arrived.",
    Verdict.ABOVE: "It earns far more than its source. If you raised the rewards, that says little.",
    Verdict.MOST: "Most of the skill arrived, and perhaps all.",
    Verdict.MOST_ONLY: "Most of the skill arrived, but it is clearly below its source.",
    Verdict.EVEN: "It is a match for its source, but games cannot show whether their mapping is right.",
    Verdict.SHORT: "It is clearly below its source.",
    Verdict.LOST: "The skill did not arrive.",
    Verdict.FAR_BELOW: "Unless you changed the rewards or the physics, the skill did not arrive.",
    Verdict.OTHER_RETURN: (
        "It has the same inputs as its source, and another return: the rewards, the physics or the level may "
        "have changed."
    ),
    Verdict.UNCLEAR: "The returns vary too much to tell how much of the skill was kept.",
    Verdict.NO_GAIN: "No clear loss shows, but the source's record has no gain by which to measure a skill.",
    Verdict.NO_LEVEL: "There was nothing to compare its start with.",
    Verdict.GIVEN_UP: "Nothing was carried over, so that return is the agent's own.",
    Verdict.UNCHECKED: "The run ended before its episodes could show whether the skill was kept.",
}
_MAPPING_CAUSES = (
    "The mapping may be wrong: state your edit in sensor_map or action_map, and start a new run. Or the "
    "agent needed a sensor that is gone: put it back while training and list it in teacher_sensors, or see "
    "`mlagents-transfer convert`."
)
_SAME_INPUTS = (
    "The inputs that it kept look as they did. It may miss what was removed, or the scene has changed."
)
_OTHER_INPUTS = (
    "If you changed their units, state that in sensor_map. New rewards or physics can also cause this."
)
_CERTAINTIES = {
    Certainty.KNOWN: "the mapping is known. To skip this check in future, write it under hyperparameters:",
    Certainty.ALIKE: "the mapping is one of several that act alike, so the skill does not depend on which:",
    Certainty.UNKNOWN: "the mapping is a guess, since the run could not rule out the others:",
    Certainty.OBJECTED: "another mapping fits the scene better than the one in your config:",
}
_HOW_TO_STATE = "To state your edit, see sensor_map and action_map in docs/edits.md. All places count from 0."
_MEANWHILE = "Until it is clearly better, the agent stays the exported model, and Mean Reward pauses."
_METHOD_CAUSE = "This method may carry over only part of a skill, or none at first."
_WIDE_SPAN = 0.2  # of a run. Its end is then not what its last summary shows.


class Causes(NamedTuple):
    """What may lie behind a verdict."""

    why_no_level: str
    uses_mapping: bool
    strange: list[str] | None  # see `Check`


class Ending(NamedTuple):
    start: float | None
    recorded: Level | None
    latest: Tally
    verdict: Verdict | None
    best: Best | None
    best_and_last: tuple[Tally, Tally] | None  # if the best is clearly better
    is_usable: bool
    has_advanced: bool  # in a curriculum


def figure(value: Any) -> str:
    return f"{value:,.1f}" if abs(value) >= 1 else f"{round(value, 12) + 0:.2g}"


def decision_text(command: Command) -> str:
    """For the run's picture. Empty for a command that its user need not see."""
    match command:
        case Restart(onto):
            return "from scratch" if onto is Onto.SCRATCH else f"another {onto.value.split()[-1]}"
        case EndChallenge(keeps_challenger):
            return "it takes over" if keeps_challenger else "it loses"
    return {BeginChallenge: "a challenger", RestoreActor: "back to the best", Stop: "stop"}.get(
        type(command), ""
    )


def verdict_text(verdict: Verdict | None) -> str:
    """As it reads after the run."""
    return _VERDICTS[verdict or Verdict.UNCHECKED].replace(" is clearly below", " began clearly below")


def win_rate(results: Tally) -> float | None:
    decided = _decided(results)
    return (decided + round(results.mean * results.count)) / (2 * decided) if decided else None


def final_figure(level: Level) -> str:
    """The one figure for how a run ended."""
    text = figure(level.final.mean)
    if level.span is not None and level.span[1] - level.span[0] > _WIDE_SPAN * level.span[1] + 1:
        text += f" (its mean over steps {level.span[0]:,} to {level.span[1]:,})"
    return text


def _decided(results: Tally) -> int:
    return round(results.squares + results.count * results.mean**2)


def _games(results: Tally) -> str:
    rate = win_rate(results)
    if rate is None:
        return f"has none of {results.count} games decided"
    return f"wins {rate:.0%} of {_decided(results)} decided games"


def _source(level: Level) -> str:
    return f"the source {'ended at' if level.span else 'had'} {final_figure(level)}"


def _score(results: Estimate) -> str:
    return f"{(1 + results.mean) / 2:.0%}"


class Words:
    def __init__(self, behavior: str, ledger: Ledger) -> None:
        self._name, self._ledger = behavior, ledger

    def _amount(self, value: float) -> str:
        if self._ledger.by_rate:
            return f"a reward of {figure(value)} in {RATE_STEPS:,} steps"
        return f"a return of {figure(value)}"

    def _standing(self, returns: Tally, level: Level | None, step: int | None, who: str = "") -> str:
        who = who or self._name
        if self._ledger.is_contest:
            return f"By step {step or 0:,}, {who} {_games(returns)} against its source."
        verb = "starts at" if step is None else f"has, by step {step:,},"
        unit = "stretches" if self._ledger.by_rate else "episodes"
        text = f"{who} {verb} {self._amount(returns.mean)} ({returns.count} {unit})"
        return f"{text}; {_source(level)}." if level else f"{text}."

    def match(self, results: Tally, step: int) -> str:
        return self._standing(results, None, step)

    def look_ends(self) -> str:
        return f"{self._name}: the scene's values fit another mapping better, so the run starts again."

    def search_begins(self, returns: Tally, level: Level | None, others: int) -> str:
        if self._ledger.is_contest:
            return f"{self._name}: the likeliest of {others} other mappings now play against the first guess."
        if not returns.count:
            return f"{self._name}: the values leave doubt, so it tries the likeliest of {others} others."
        source = _source(level) if level else "there is no return of the source's to compare it with"
        return (
            f"{self._name}: the first guess at the mapping has {self._amount(returns.mean)}, and {source}. "
            f"It now tries the likeliest of {others} others."
        )

    def search_ends(self, mappings: int, episodes: int, keeps_mapping: bool) -> str:
        outcome = "none did clearly better than the one in use" if keeps_mapping else "the leader plays again"
        return f"{self._name}: of {mappings} mappings, tried in {episodes} episodes, {outcome}."

    def still_taught(self, returns: Tally, level: Level | None, step: int) -> str:
        return f"{self._standing(returns, level, step)} It is still being taught."

    def verdict(
        self, finding: Finding, returns: Tally, step: int | None, is_teacher: bool, causes: Causes
    ) -> Say:
        verdict = finding.verdict
        who = f"{self._name}'s teacher" if is_teacher else self._name
        has_figures = returns.count and not (self._ledger.is_contest and verdict is Verdict.NO_LEVEL)
        parts = [self._standing(returns, finding.level, step, who) if has_figures else f"{self._name}:"]
        parts += [self._outcome(finding, causes.why_no_level), *self._measure(finding)]
        has_much = finding.least_share >= ARRIVED_SHARE
        is_poor = verdict in FAILURES or (verdict is Verdict.MOST_ONLY and not has_much)
        if verdict is Verdict.OTHER_RETURN:
            return Say(" ".join(parts), is_warning=True)
        if is_poor and causes.strange:
            parts.append(
                f"The values in {' and '.join(causes.strange)} look nothing like what the source saw."
            )
        if is_poor and causes.strange is not None and verdict is not Verdict.LOST:
            parts.append(_OTHER_INPUTS if causes.strange else _SAME_INPUTS)
        elif is_poor:
            parts.append(_MAPPING_CAUSES if causes.uses_mapping else _METHOD_CAUSE)
            parts += ["New rewards or physics can also cause this."] * (verdict is not Verdict.FAR_BELOW)
        return Say(" ".join(parts), is_poor or verdict in (Verdict.UNCHECKED, Verdict.UNCLEAR))

    def _outcome(self, finding: Finding, why: str) -> str:
        if finding.verdict is Verdict.NO_LEVEL:
            return f"There is nothing to compare with: {why}."
        if finding.verdict is Verdict.LOST and self._ledger.is_contest and finding.level is None:
            return f"It is hardly better than random actions. {_VERDICTS[Verdict.LOST]}"
        return _VERDICTS[finding.verdict]

    def _measure(self, finding: Finding) -> Iterator[str]:
        """The level that a skill is measured from, and how much of it the agent surely has."""
        level, random = finding.level, finding.random
        if finding.verdict in (Verdict.UNCHECKED, Verdict.GIVEN_UP):
            return
        if self._ledger.is_contest:
            if (start := level.start if level else random) is not None:
                scores = f"it scores {_score(finding.own)}, and random actions {_score(start)}"
                yield f"With a draw as half a win, {scores}."
        elif random is not None:
            yield f"Random actions have {figure(random.mean)} here."
        elif level is not None and level.has_gain:
            yield f"Its skill is measured from {figure(level.at(0).mean)}, where the source began."
        if finding.least_share and finding.verdict not in (Verdict.ABOVE, *FAILURES[1:]):
            yield f"It has at least {finding.least_share:.0%} of the skill."

    def mapping(self, verdict: Verdict, outcome: Outcome | None) -> Iterator[Say]:
        if outcome is None:
            return
        certainty, lines = outcome
        if certainty is not Certainty.KNOWN:
            is_harmless = certainty is Certainty.ALIKE or verdict in (Verdict.ARRIVED, Verdict.MOST)
            text = "\n\t".join([f"{self._name}: {_CERTAINTIES[certainty]}", *lines, _HOW_TO_STATE])
            yield Say(text, certainty is Certainty.OBJECTED or not is_harmless)
        elif verdict not in (Verdict.LOST, Verdict.ABOVE):  # these cast doubt on any mapping
            yield Say("\n".join([f"{self._name}: {_CERTAINTIES[certainty]}", *lines]))

    def starts_again(self) -> str:
        return f"{self._name} starts again from scratch: its source has shown no lead over random actions."

    def challenge_begins(self, returns: Tally, step: int, steps: int, cause: str) -> str:
        return (
            f"At step {step:,}, {self._name} has {self._amount(returns.mean)}, and {cause}. For {steps:,} "
            "steps, a challenger that has forgotten most of its habits trains in its place. " + _MEANWHILE
        )

    def stand_in_begins(self, returns: Tally, step: int, name: str) -> str:
        return (
            f"At step {step:,}, {self._name} has {self._amount(returns.mean)}. A challenger now reads {name} "
            f"in place of an old input that looks alike. {_MEANWHILE}"
        )

    def challenge_goes_on(self, step: int) -> str:
        return f"{self._name}'s challenger shows promise, so it may train until step {step:,}."

    def challenge_ends(self, has_won: bool, challenger: float | None, incumbent: Tally, step: int) -> str:
        has = "ended no episode" if challenger is None else self._amount(challenger)
        before = f"where the agent had {figure(incumbent.mean)}"
        outcome = "The challenger takes over." if has_won else "The agent goes on."
        return f"{self._name}'s challenger has {has} by step {step:,}, {before}. {outcome}"

    def still_on_probation(self) -> str:
        return f"{self._name} has shown no gain yet, so its model is as it began. --resume goes on training."

    def got_worse(self, now: Estimate, best: Best, step: int) -> str:
        return (
            f"{self._name} got worse by step {step:,}, with {self._amount(now.mean)}, and returns to its "
            f"best, which had {figure(best.returns.mean)} at step {best.step:,}."
        )

    def has_reached(self, returns: Estimate) -> str:
        return f"{self._amount(returns.mean)} has reached stop_return"

    def has_not_risen(self, steps: int) -> str:
        return f"its return has shown no clear gain for {steps:,} steps (stop_patience)"

    def last_line(self, ending: Ending, last_model: Path, best_model: Path) -> str:
        parts = [self._course(ending), verdict_text(ending.verdict) if ending.verdict else ""]
        parts.append(self._best(ending))
        model = best_model if ending.best_and_last else last_model
        if ending.is_usable:
            return " ".join(filter(None, [*parts, f"Put {model} in Unity."]))
        advice = f"Nothing shows that {model} can take the place of your old model."
        return " ".join(filter(None, [*parts, advice]))

    def _best(self, ending: Ending) -> str:
        if (best := ending.best) is None:
            return "It played too few episodes to pick a best model."
        subject = f"The best model, of step {best.step:,},"
        if ending.best_and_last is None:
            has = f"has {figure(best.returns.mean)} and " if best.returns.count else ""
            return f"{subject} {has}is not clearly better than the last."
        own, last = ending.best_and_last
        if self._ledger.is_contest:
            return f"{subject} {_games(own)}, where the agent {_games(last)}."
        return f"{subject} has {figure(own.mean)}, where the last has {figure(last.mean)}."

    def _course(self, ending: Ending) -> str:
        final = final_figure(ending.recorded) if ending.recorded else figure(ending.latest.mean)
        if self._ledger.is_contest or not (ending.recorded or ending.latest.count):
            return f"{self._name} has ended."
        kind = f"reward in {RATE_STEPS:,} steps" if self._ledger.by_rate else "return"
        start = "" if ending.start is None else f"started at {figure(ending.start)}, and "
        return (
            f"{self._name}'s {kind} {'in its latest lesson ' * ending.has_advanced}{start}ended at {final}."
        )
