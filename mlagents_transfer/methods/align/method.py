"""The first steps of `align`: rounds of fitting, teaching and trying, and then what the trials have earned.

The first round is the agent's own, as from scratch. After each round a reader is fitted to all steps so far,
and the student copies what the source would do with it. The next round is that student's trial.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from mlagents.torch_utils import default_device
from mlagents.trainers.settings import TrainerSettings
from mlagents_envs.logging_util import get_logger
from torch import Tensor

from mlagents_transfer.algorithms.experience import as_steps
from mlagents_transfer.algorithms.learner import LatentOptimizer
from mlagents_transfer.checkpoint.steps import Steps
from mlagents_transfer.methods.align.aligner import Aligner
from mlagents_transfer.methods.align.decoder import UPDATES
from mlagents_transfer.methods.align.reference import Reference
from mlagents_transfer.methods.align.world import annealed
from mlagents_transfer.methods.method import Arrival, Phase
from mlagents_transfer.methods.score import Score, Tally, Trial
from mlagents_transfer.methods.teach.distillation import BATCH_SIZE, Lessons
from mlagents_transfer.methods.teach.fade import Fade
from mlagents_transfer.methods.teach.method import Imitation
from mlagents_transfer.methods.teach.teacher import Advice, Teacher
from mlagents_transfer.model.cost import Job, cost, run_slice
from mlagents_transfer.model.export import export_model
from mlagents_transfer.scene.matching import Link

logger = get_logger(__name__)

_OWN_STEPS, _TRIAL_STEPS, _GROWTH = 600, 900, 1.1
_SOURCE_FIRST_STEPS, _SOURCE_LAST_STEPS = 1000, 3000
_MIN_TRIALS, _MAX_TRIALS, _PATIENCE = 2, 12, 3
_GOOD_SHARE, _POOR_SHARE = 0.95, 0.1  # of the way from the agent's own score to the source's
_PRACTICE_UPDATES, _PRACTICE_RATE = 800, 3e-3
_VECTOR_BATCH_SIZE = 128  # without a camera, it costs little more than a small one
_GREED = 0.8  # a reader's errors add enough randomness to the teacher's choices


def give_up(behavior: str, reason: str) -> Phase:
    logger.warning(f"{behavior} does not align to its source, since {reason}. It trains as from scratch.")
    return Phase()


def has_learned(reference: Reference, settings: TrainerSettings) -> bool:
    """Whether a source ended clearly better than it began.

    One untrained policy may well beat another, so it is not enough for a source to beat the new agent.
    """
    first = _score(reference.sample.trajectories(), _SOURCE_FIRST_STEPS, settings)
    return _last_score(reference, settings).beats(first)


def _last_score(reference: Reference, settings: TrainerSettings) -> Score:
    return _score(reference.sample.trajectories()[::-1], _SOURCE_LAST_STEPS, settings)


def _score(trajectories: list[Steps], enough: int, settings: TrainerSettings) -> Score:
    tally = Tally(settings)
    for steps in trajectories:
        tally.add(float(steps.rewards.sum()), len(steps), bool(steps.ended))
        if tally.has(enough):
            break
    return tally.take()


class _Student(NamedTuple):
    score: Score
    weights: dict[str, Tensor]


class _Heard(NamedTuple):
    """What the teacher needs of a trajectory."""

    steps: Steps
    allowed: np.ndarray | None
    agent_id: str


class Alignment(Phase):
    def __init__(
        self,
        behavior: str,
        optimizer: LatentOptimizer,
        reference: Reference,
        teacher: Teacher,
        temperature: Tensor | None,
        teacher_steps: int,
    ) -> None:
        """`temperature` is SAC's, and with `teacher_steps` it is what a perfect trial would earn."""
        self._behavior, self._optimizer, self._teacher = behavior, optimizer, teacher
        self._aligner, self._temperature, self._teacher_steps = Aligner(reference), temperature, teacher_steps
        self._source_score = _last_score(reference, optimizer.trainer_settings)
        self._lessons = Lessons(optimizer)
        self._students: list[_Student] = []  # the agent as it was by itself, and then each trial's
        self._heard: list[_Heard] = []
        self._trial = self._new_trial()
        self._job: Job[None] | None = None  # what happens between two rounds
        self._after: Phase | None = None

    @classmethod
    def from_state(cls, behavior: str, optimizer: LatentOptimizer, state: dict[str, Any]) -> "Alignment":
        """The steps gathered are not kept, so the round begins again."""
        teacher = Teacher.from_state(state["teacher"], optimizer.policy)
        reference, teacher_steps = Reference.from_state(state["reference"]), int(state["teacher_steps"])
        phase = cls(behavior, optimizer, reference, teacher, state["temperature"], teacher_steps)
        phase._students = [
            _Student(Score(*map(float, result)), weights) for result, weights in state["students"]
        ]
        phase._trial = phase._new_trial()
        return phase

    def state_dict(self) -> dict[str, Any]:
        if self._after is not None:
            return self._after.state_dict()
        return {
            "reference": self._aligner.reference.state_dict(),
            "teacher": self._teacher.state_dict(),
            "temperature": self._temperature,
            "teacher_steps": self._teacher_steps,
            "students": [(tuple(result), weights) for result, weights in self._students],
        }

    def pace(self, step: int) -> float:
        return float(not self._students) if self._after is None else self._after.pace(step)

    def observe(self, arrival: Arrival) -> bool:
        if self._after is not None:
            return self._after.observe(arrival)
        if self._job is not None:
            return False
        actor = self._optimizer.policy.actor
        # Those that come after the trial has closed are the short ones, unless they are awaited.
        open_to_all = not self._trial.cohort.closed
        if self._trial.add(arrival) or open_to_all:
            steps = as_steps(arrival, actor)
            self._aligner.add(steps, arrival.trajectory.agent_id)
            self._heard.append(_Heard(steps, arrival.allowed, arrival.trajectory.agent_id))
            self._lessons.add(arrival.steps)
        if (score := self._trial.score()) is not None:
            self._job = self._between_rounds(_Student(score, copy.deepcopy(actor.state_dict())))
        return False

    def work(self) -> bool:
        if self._after is not None:
            return self._after.work()
        if self._job is None or not run_slice(self._job):
            return False
        self._job, self._trial = None, self._new_trial()
        if self._after is None:
            return False  # the critic can still learn from those steps, while the pace spares the policy
        moved = len(self._students) > 1
        self._heard, self._students = [], []
        self._lessons.replay.reset_agent()
        return moved

    def _new_trial(self) -> Trial:
        steps = _TRIAL_STEPS * _GROWTH ** (len(self._students) - 1) if self._students else _OWN_STEPS
        return Trial(self._optimizer.trainer_settings, self._optimizer.policy.under_way, steps)

    def _between_rounds(self, student: _Student) -> Job[None]:
        if self._students:
            self._students.append(student)
            self._after = self._verdict()
        else:
            self._after = yield from self._first_verdict(student.score)
            self._students.append(student)
        if self._after is None:
            yield from self._teach()

    def _share(self, student: _Student) -> float:
        own = self._students[0].score.value
        return (student.score.value - own) / (self._source_score.value - own)

    def _first_verdict(self, own: Score) -> Job[Phase | None]:
        """Whether a trial is worth its steps."""
        if not self._source_score.beats(own):
            return give_up(self._behavior, "the source scored no better than this agent already does")
        if not (yield from self._aligner.explains_the_scene()):
            return give_up(
                self._behavior, "the source's models cannot explain this scene's rewards and episode ends"
            )
        return None

    def _verdict(self) -> Phase | None:
        """What follows the trials, or None if another may do better."""
        own, *trials = self._students
        step, settings = self._optimizer.policy.get_current_step(), self._optimizer.trainer_settings
        shares = [self._share(student) for student in trials]
        logger.info(
            f"{self._behavior}: trial {len(trials)} of align ended at step {step:,}, {shares[-1]:.0%} of the "
            "way from this agent's own score to the source's."
        )
        self._optimizer.after.record({"Policy/Alignment Share": shares[-1]})
        best = int(np.argmax(shares))
        if shares[best] < _POOR_SHARE or not trials[best].score.beats(own.score):
            if len(trials) < _MIN_TRIALS and not own.score.beats(trials[-1].score):
                return None  # a first reader has seen few states, and a second often does far better
            self._become(own)
            return give_up(self._behavior, "the source's policy did not clearly help when tried")
        settled = shares[best] >= _GOOD_SHARE or len(trials) - 1 - best >= _PATIENCE
        spent = len(trials) == _MAX_TRIALS or step >= settings.max_steps / 2
        if not spent and (len(trials) < _MIN_TRIALS or not settled):
            return None
        # A trial is too short to show rare failures, and the last student has learned from the most steps.
        chosen = trials[best] if trials[best].score.beats(trials[-1].score) else trials[-1]
        self._become(chosen)
        return self._hand_over(min(max(self._share(chosen), 0.0), 1.0), step)

    def _teach(self) -> Job[None]:
        yield from self._aligner.refit()
        advice = []
        for steps, allowed, agent_id in self._heard:
            obs = self._teacher.split(self._aligner.source_obs(steps))
            advice.append(self._teacher.advise(obs, allowed, agent_id, bool(steps.began), _GREED))
            yield cost(0)
        self._lessons.revise(Advice.join(advice))
        self._lessons.settle_normalizers()
        sensors = self._optimizer.policy.behavior_spec.observation_specs
        size = _VECTOR_BATCH_SIZE if all(len(sensor.shape) == 1 for sensor in sensors) else BATCH_SIZE
        for update in range(_PRACTICE_UPDATES):
            yield self._lessons.practise(annealed(_PRACTICE_RATE, update, _PRACTICE_UPDATES), size)
        self._optimizer.after.gradient_steps += UPDATES

    def _become(self, student: _Student) -> None:
        """The normaliser comes along, since the weights were fitted to it."""
        self._optimizer.policy.actor.load_state_dict(student.weights)

    def _hand_over(self, share: float, step: int) -> Phase:
        """The best student teaches from here on, and the better it did, the longer."""
        optimizer, policy = self._optimizer, self._optimizer.policy
        length = max(int(share**4 * self._teacher_steps), 1)
        logger.info(f"{self._behavior}: the best trial's policy stays as a teacher for {length:,} steps.")
        if optimizer.log_temperature is not None and self._temperature is not None:
            optimizer.log_temperature.lerp_(self._temperature.to(default_device()), share)
        teacher = Teacher(export_model(policy.actor, policy.behavior_spec), policy)
        specs = policy.scene.observation_specs
        links = [Link(sensor, tuple(range(specs[sensor].shape[0]))) for sensor in policy.sensors]
        fade = Fade(step, length, on_call=self._teacher_steps)
        return Imitation(self._behavior, optimizer, teacher, links, fade, taught=True)
