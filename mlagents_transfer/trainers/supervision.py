"""A behaviour's supervisor: what it is told of the run, and how its commands are carried out."""

from pathlib import Path
from typing import Any

from mlagents.trainers.settings import RewardSignalType
from mlagents.trainers.stats import StatsAggregationMethod, StatsReporter
from mlagents.trainers.training_status import GlobalTrainingStatus
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.challengers import starts
from mlagents_transfer.challengers.edit_watch import EditWatch
from mlagents_transfer.challengers.incumbent import Incumbent
from mlagents_transfer.checkpoint.atomic import newest_version
from mlagents_transfer.checkpoint.status import STOPPED_EARLY, has_stopped_early, stop_keys
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.choice import choose, without_mapping
from mlagents_transfer.methods.method import Method
from mlagents_transfer.methods.search.players import Players
from mlagents_transfer.model.booster import Booster
from mlagents_transfer.scene.additions import new_actions, new_inputs
from mlagents_transfer.scene.spec import actions_of
from mlagents_transfer.sources.level import BEGINNER_RETURN, CHALLENGER_RETURN, REWARD_RATE, read_level
from mlagents_transfer.supervision import commands
from mlagents_transfer.supervision.arrival import Verdict
from mlagents_transfer.supervision.candidates import Certainty
from mlagents_transfer.supervision.commands import Onto, Phase, Restart, Rules, Status
from mlagents_transfer.supervision.messages import decision_text
from mlagents_transfer.supervision.supervisor import Supervisor
from mlagents_transfer.trainers.best import BestModel
from mlagents_transfer.trainers.picture import draw_run
from mlagents_transfer.trainers.start import FRESH, Start, as_training_state, transfer_start

logger = get_logger(__name__)


class Supervision:
    def __init__(self, learner: Learner, start: Start, folder: Path) -> None:
        self._name, self._settings, self._folder = learner.behavior, learner.trainer_settings, folder
        self.supervisor = Supervisor(
            self._name, _rules(learner), start.transfer.source.level() if start.transfer else None
        )
        policy = learner.policy
        self.players = Players(self.supervisor, actions_of(policy.scene), policy.hidden, policy.seed)
        self.has_stopped = False
        self._decisions: list[tuple[int, str]] = []  # each with its step
        self._booster: Booster | None = None
        self._best = BestModel(folder)
        self.incumbent, self.edit = Incumbent(), _watch_of(learner, start)
        if start.transfer is not None:
            self.players.check_transfer(start.transfer, start.method.traits(learner))
        elif start.checkpoint is not None:
            self._resume(learner, start)

    @property
    def _status(self) -> dict[str, Any]:
        return GlobalTrainingStatus.saved_state[self._name]

    @property
    def guess(self) -> int:
        """The number of the mapping in use."""
        return self.supervisor.check.current if self.supervisor.check else 0

    def _resume(self, learner: Learner, start: Start) -> None:
        assert start.checkpoint is not None
        with as_training_state(start.checkpoint):
            if state := start.checkpoint.states.get("supervision"):
                self.players.load_state_dict(state, learner, start.method, start.source)
                self.edit = EditWatch.from_state(learner.policy, state["edit"])
                self._decisions = list(state["decisions"])
                self.incumbent.waiting = state["challenger"]
                self.incumbent.swap(learner)
        self.supervisor.follower.best = best = self._best.load(self.supervisor.conditions)
        if best is not None and self.supervisor.rules.is_contest:
            self.players.seat_best(self._best.export(learner))
        self.has_stopped = has_stopped_early(self._status, self._settings)
        if self.has_stopped:
            logger.info(f"{self._name} has already stopped early. Change its stop keys to go on.")
        else:
            self._status.pop(STOPPED_EARLY, None)

    def review(self, learner: Learner, status: Status, is_last: bool = False) -> Start | None:
        """Returns how to start again, if the run should."""
        start, in_use = None, self.guess
        with self.players.lock:
            for command in self.supervisor.review(status, is_last):
                self._decisions += [(status.step, text)] if (text := decision_text(command)) else []
                if isinstance(command, Restart):
                    start = self._restart(command, learner, in_use)
                    self.edit = _watch_of(learner, start) if start else self.edit
                else:
                    self._carry_out(command, learner)
        return start

    def _carry_out(self, command: commands.Command, learner: Learner) -> None:
        match command:
            case commands.Say(text, is_warning):
                (logger.warning if is_warning else logger.info)(text)
            case commands.Snapshot(step):
                self._best.copy(learner, step)
            case commands.KeepBest(best):
                self._best.keep(best)
                if best is not None and self.supervisor.rules.is_contest:
                    self.players.seat_best(self._best.export(learner))
            case commands.RestoreActor():
                self._best.restore_into(learner)
            case commands.BeginChallenge(keeps_best, is_stand_in):
                self._begin_challenge(learner, keeps_best, is_stand_in)
            case commands.EndChallenge(keeps_challenger):
                self.incumbent.end(learner, keeps_challenger)
            case commands.Probation(is_on=True):
                self.incumbent.begin(learner.weights())
            case commands.Probation(is_on=False):
                self.incumbent.end(learner, keeps_challenger=True)
            case commands.Report(rate):
                StatsReporter(self._name).add_stat(REWARD_RATE, rate, StatsAggregationMethod.HISTOGRAM)
            case commands.Stop(reason) if not self.has_stopped:
                logger.info(f"{self._name} stops early: {reason}.")
                self.has_stopped, self._status[STOPPED_EARLY] = True, stop_keys(self._settings)

    def _begin_challenge(self, learner: Learner, keeps_best: bool, is_stand_in: bool) -> None:
        weights = self.incumbent.waiting or (self._best.weights if keeps_best else learner.weights())
        self.incumbent.begin(weights)
        if is_stand_in:
            assert self.edit.look_alike is not None
            learner.load_weights(weights)
            starts.stand_in(learner, self.edit.look_alike)
        else:
            starts.loosen(learner)

    def watch(self, learner: Learner, rollouts: Rollouts) -> None:
        is_open = self.supervisor.challenge.is_open and self.supervisor.check is not None
        if is_open or self.edit.has_additions:
            self.edit.add(rollouts)
        if is_open:
            self.edit.look(learner, self.incumbent.waiting if self.supervisor.challenge.is_on else None)

    def _restart(self, command: Restart, learner: Learner, in_use: int) -> Start | None:
        mappings, check = self.players.mappings, self.supervisor.check
        assert check is not None
        if mappings is None:  # a resumed run has them only while it searches
            check.traits = Method.traits(learner)
            return FRESH
        transfer, method = mappings.transfer(command.guess), Method
        if command.onto is Onto.OTHER_METHOD:
            method = without_mapping(transfer) or Method
            logger.info(f"{self._name}: no mapping has kept the skill, so the run will {method.action}.")
        elif command.onto is Onto.MAPPING:
            try:
                method, transfer, lines = choose(transfer)
            except UserError as error:  # the config may insist on a method that cannot use this mapping
                logger.warning(f"{error}\nThe run goes on with the mapping that it has.")
                check.go_back_to(in_use)
                return None
            logger.info("\n\t".join(lines))
        check.traits = method.traits(learner)
        if self.players.rival is not None:
            self.players.rival.mapping = transfer.mapping
        return transfer_start(method, transfer)

    def before_step(self, learner: Learner) -> None:
        """Around each minibatch of RL."""
        if not self.supervisor.challenge.is_on:
            self._booster = None
            return
        self._booster = self._booster or starts.booster_for(learner, self.edit.inputs)
        self._booster.begin_step()

    def after_step(self, step: int) -> None:
        if self._booster is not None:
            self._booster.lengthen_step(self.supervisor.challenge.freshness(step))

    def stats(self) -> dict[str, float]:
        supervisor, check = self.supervisor, self.supervisor.check
        values = {
            "Transfer/Source Return": check and check.level and check.level.final.mean,
            "Transfer/Start Return": check and check.start,
            BEGINNER_RETURN: check and check.beginner,
            CHALLENGER_RETURN: supervisor.challenge.challenger_return,
            "Transfer/Win Rate": supervisor.matches.win_rate,
            "Transfer/Hold": float(supervisor.hold.is_on) if check and supervisor.rules.may_freeze else None,
        }
        return {name: value for name, value in values.items() if isinstance(value, float)}

    def state_dict(self) -> dict[str, Any]:
        with self.players.lock:
            return self.players.state_dict() | {
                "decisions": self._decisions,
                "edit": self.edit.state_dict(),
                "challenger": self.incumbent.waiting,
            }

    def save_best(self, learner: Learner, run_states: dict[str, Any]) -> None:
        self._best.save(learner, run_states, self.supervisor.conditions)

    def conclude(self, learner: Learner, step: int) -> None:
        """A run that its user has stopped has had no last review."""
        supervisor, check = self.supervisor, self.supervisor.check
        if check is not None and check.verdict is None and supervisor.phase is not Phase.TRAINING:
            for command in supervisor.words.mapping(Verdict.UNCHECKED, check.outcome):
                self._carry_out(command, learner)
        if lines := self.edit.report():
            is_known = check is None or check.outcome is None or check.outcome.certainty is Certainty.KNOWN
            new = "what you added" if is_known else "what the run guesses that you added"
            logger.info("\n\t".join([f"How {self._name} uses {new}:", *lines]))
        if picture := draw_run(self._folder, supervisor.source_level, self._decisions):
            logger.info(f"The curve of {self._name} is in {picture}.")
        if self.incumbent.waiting is not None and not supervisor.challenge.is_on:
            logger.info(supervisor.words.still_on_probation())
        models = map(newest_version, (Path(f"{self._folder}.onnx"), self._best.export_path))
        logger.info(supervisor.words.last_line(supervisor.ending(read_level(self._folder, step)), *models))


def _watch_of(learner: Learner, start: Start) -> EditWatch:
    if start.transfer is None or not start.method.uses_mapping():
        return EditWatch(learner.policy, [], [])
    mapping = start.transfer.mapping
    return EditWatch(learner.policy, new_inputs(mapping, start.transfer.hidden), new_actions(mapping))


def _rules(learner: Learner) -> Rules:
    settings, keys = learner.trainer_settings, learner.hyperparameters
    # The way to another strategy leads through worse returns.
    may_hold = keys.hold_skill and not (settings.self_play or keys.novelty)
    has_one_signal = list(settings.reward_signals) == [RewardSignalType.EXTRINSIC]
    return Rules(
        settings.max_steps,
        settings.self_play is not None,
        keys.stop_return,
        keys.stop_patience,
        may_hold,
        may_freeze=may_hold and has_one_signal and not learner.CLIPS_POLICY_STEPS,
        may_challenge=keys.challenge and not (settings.self_play or keys.novelty or learner.plan.frozen),
        search_episodes=keys.search_episodes,
        trains_groups=learner.NEEDS_GROUPMATES,
    )
