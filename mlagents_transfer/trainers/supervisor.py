"""What a run does about its returns: it holds a skill, keeps the best model, and stops early on request.

Under self-play a return does not measure skill, so it does none of these.
"""

from pathlib import Path
from typing import Any, NamedTuple

from mlagents.trainers.training_status import GlobalTrainingStatus
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.checkpoint.reading import Checkpoint
from mlagents_transfer.checkpoint.status import STOPPED_EARLY, has_stopped_early, stop_keys
from mlagents_transfer.methods.hold import Hold, add_all_signals
from mlagents_transfer.methods.method import Method
from mlagents_transfer.methods.score import Tally
from mlagents_transfer.methods.search.check import TransferCheck
from mlagents_transfer.novelty.novelty import Novelty
from mlagents_transfer.trainers.best import BestFiles
from mlagents_transfer.trainers.progress import Progress
from mlagents_transfer.trainers.start import as_training_state

logger = get_logger(__name__)


class Lesson(NamedTuple):
    numbers: list[int]  # of each environment parameter that has a curriculum
    is_last: bool


class Supervisor:
    def __init__(self, method: Method, folder: Path, novelty: Novelty | None) -> None:
        self._novelty = novelty
        self._method, self._learner, self._folder = method, method.learner, folder
        self._settings = method.learner.trainer_settings
        self.hold: Hold | None = None
        # One early failure sets a graft free. SAC would lose the skill faster than the hold could notice.
        may_free = method.acts_as_source and self._learner.CLIPS_POLICY_STEPS
        self._as_source = Tally(self._settings) if may_free else None  # until the hold begins
        self.progress, self._files = Progress(), BestFiles(folder)
        self.has_stopped = False
        self._is_last_lesson = True
        self._learner.before_step, self._learner.after_step = method.before_step, self._after_step

    def _after_step(self) -> None:
        self._method.after_step()
        if self.hold is not None:
            self.hold.pull()

    @property
    def _status(self) -> dict[str, Any]:
        return GlobalTrainingStatus.saved_state[self._learner.behavior]

    def restore(self, checkpoint: Checkpoint) -> None:
        with as_training_state(checkpoint):
            if state := checkpoint.states.get("progress"):
                self.progress.load_state_dict(state, checkpoint.step)
                self._files.restore(self.progress)
            if (state := checkpoint.states.get("hold")) and self._may_hold:
                self.hold = Hold(self._learner)
                self.hold.load_state_dict(state)
        self.has_stopped = has_stopped_early(self._status, self._settings)
        if self.has_stopped:
            logger.info(f"{self._learner.behavior} has already stopped early. Change its stop keys to go on.")
        else:
            self._status.pop(STOPPED_EARLY, None)

    @property
    def _may_hold(self) -> bool:
        """The way to another strategy leads through worse returns."""
        return self._settings.hyperparameters.hold_skill and not (self._settings.self_play or self._novelty)

    def enter_lesson(self, lesson: Lesson) -> None:
        self._is_last_lesson = lesson.is_last
        if self.hold is not None and lesson.numbers != self.progress.lesson:
            self.hold.forget_scores()
        self.progress.enter_lesson(lesson.numbers, self._learner.policy.get_current_step())

    def take_in(self, rollouts: Rollouts, check: TransferCheck | None) -> None:
        if self._settings.self_play:
            return
        if self.hold is not None:
            self.hold.take_in(rollouts, is_missing=check is not None and check.report.is_missing)
        elif self._as_source is not None and self._may_hold:
            add_all_signals(self._as_source, rollouts)
        # An agent that still plays as its pool does is not the one that was asked for.
        is_wanted = self._novelty is None or self._novelty.is_met
        self.progress.take_in(rollouts.trajectories, self._learner, is_wanted)
        reason = self.progress.reason_to_stop(self._settings.hyperparameters)
        is_arriving = self._method.is_teaching or (check is not None and check.search is not None)
        if reason and self._is_last_lesson and not is_arriving:
            logger.info(f"{self._learner.behavior} stops early: {reason}.")
            self.has_stopped = True
            self._status[STOPPED_EARLY] = stop_keys(self._settings)

    def work(self) -> None:
        """Let the method work, and begin to hold the skill once it has arrived."""
        self._method.work()
        if self.hold is not None and self._method.wants_rollouts:
            self.hold.keep_teaching()
        if self.hold is None and self._may_hold and self._method.has_skill:
            self.hold = Hold(self._learner, self._as_source)

    def state_dict(self) -> dict[str, Any]:
        return {"hold": self.hold.state_dict() if self.hold else {}, "progress": self.progress.state_dict()}

    def save_best(self, run_states: dict[str, Any]) -> None:
        self._files.save(self.progress, self._learner, run_states)

    def conclude(self) -> None:
        behavior, step = self._learner.behavior, self._learner.policy.get_current_step()
        if self._novelty is not None:
            self._novelty.conclude(self.progress.start, self.progress.best and self.progress.best.mean)
        if self._settings.self_play:
            logger.info(f"Self-play has no best model. Put {self._folder}.onnx in Unity.")
        else:
            logger.info(self._files.conclusion(behavior, self.progress, step))
