"""`align`: rounds of fitting, teaching and trying, and then what the trials have earned.

The first round is the agent's own, as from scratch. After each round a decoder is fitted to all steps so far,
and the student copies what the source would do with it. The next round is that student's trial.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from mlagents_envs.logging_util import get_logger
from torch import Tensor

from mlagents_transfer.algorithms.experience import as_steps
from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.rollout import Rollout
from mlagents_transfer.checkpoint.reading import MALFORMED
from mlagents_transfer.checkpoint.sample import MIN_STEPS
from mlagents_transfer.checkpoint.steps import Steps
from mlagents_transfer.config.plan import Plan
from mlagents_transfer.errors import UserError, reason
from mlagents_transfer.methods.align.aligner import Aligner
from mlagents_transfer.methods.align.decoder import UPDATES
from mlagents_transfer.methods.align.hand_over import HandOver
from mlagents_transfer.methods.align.reference import Reference, has_learned, has_rare_rewards, last_score
from mlagents_transfer.methods.align.trial import Trial
from mlagents_transfer.methods.align.world import annealed
from mlagents_transfer.methods.method import Method, give_up
from mlagents_transfer.methods.teach.distillation import BATCH_SIZE, Distillation
from mlagents_transfer.methods.teach.fade import Fade, default_length
from mlagents_transfer.methods.teach.method import Teach
from mlagents_transfer.methods.teach.teacher import Labels, Teacher
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.model.cost import Job, cost, run_slice
from mlagents_transfer.returns.estimate import Estimate, beats
from mlagents_transfer.scene.spec import actions_of
from mlagents_transfer.sources.source import Source

logger = get_logger(__name__)

_OWN_STEPS = 600
_TRIAL_STEPS = 900
_GROWTH = 1.1
_MIN_TRIALS = 2
_MAX_TRIALS = 12
_PATIENCE = 3
# Of the way from the agent's own score to the source's
_GOOD_SHARE = 0.95
_POOR_SHARE = 0.1
_DISTILLATION_UPDATES = 800
_DISTILLATION_RATE = 3e-3
_VECTOR_BATCH_SIZE = 128  # without a camera, it costs little more than a small one
_GREED = 0.8  # a decoder's errors add enough randomness to the teacher's choices


def _give_up(learner: Learner, reason: str) -> Method:
    return give_up(learner, "learn from", reason)


def _reference(source: Source) -> Reference:
    try:
        return Reference(*source.sample())
    except MALFORMED as error:
        raise UserError(f"{source.path} is damaged: its sample cannot be used ({reason(error)}).") from None


def _why_hopeless(reference: Reference, transfer: Transfer) -> str:
    """Empty if a round is worth its steps."""
    assert transfer.source.checkpoint is not None
    if len(reference.sample) < MIN_STEPS:
        return f"the source's sample has fewer than {MIN_STEPS:,} steps"
    # A source that had a source of its own may have been good from its first step.
    if transfer.source.checkpoint.history.method is None and not has_learned(reference, transfer.settings):
        return "the source scored no better at its end than at its start"
    if has_rare_rewards(reference.sample):
        return "a beginner's rewards and episode ends are too rare to show what the source would see"
    return ""


class _Student(NamedTuple):
    score: Estimate
    weights: dict[str, Tensor]


class _Unlabelled(NamedTuple):
    """What the teacher needs of a trajectory."""

    steps: Steps
    allowed: np.ndarray | None
    agent_id: str


class Align(Method):
    name = "align"
    action = "work out what the old sensors would show"
    reason = "since they are gone, but the actions are the same"
    keys = ("teacher_steps",)

    def __init__(
        self,
        learner: Learner,
        reference: Reference,
        teacher: Teacher,
        temperature: Tensor | None,
        teacher_steps: int,
    ) -> None:
        """`temperature` is SAC's, and with `teacher_steps` it is what a perfect trial would earn."""
        super().__init__(learner)
        self._teacher = teacher
        self._aligner, self._temperature, self._teacher_steps = Aligner(reference), temperature, teacher_steps
        self._source_score = last_score(reference, learner.trainer_settings)
        self._distillation = Distillation(learner)
        self._students: list[_Student] = []  # the agent as it was by itself, and then each trial's
        self._unlabelled: list[_Unlabelled] = []
        self._trial = self._new_trial()
        self._job: Job[None] | None = None  # what happens between two rounds
        self._successor: Method | None = None

    @classmethod
    def check_source(cls, source: Source, plan: Plan, behavior: str) -> None:
        if problem := source.why_no_sample():
            raise UserError(f"{behavior} cannot learn from {source.path}: {problem}.")

    @classmethod
    def obstacles(cls, transfer: Transfer) -> list[str]:
        if problem := transfer.source.why_no_sample():
            return [problem]
        if transfer.settings.self_play:
            return ["under self_play, a trial's return does not show how good the agent is"]
        theirs, ours = transfer.source.actions, transfer.agent.actions
        return [] if theirs == ours else [f"the actions are {theirs} there and {ours} here"]

    @classmethod
    def is_promising(cls, transfer: Transfer) -> bool:
        return not (cls.obstacles(transfer) or _why_hopeless(_reference(transfer.source), transfer))

    @classmethod
    def start(cls, transfer: Transfer, learner: Learner) -> Method:
        source, reference = transfer.source, _reference(transfer.source)
        assert source.checkpoint is not None
        if why := _why_hopeless(reference, transfer):
            return _give_up(learner, why)
        teacher = Teacher(source.export(), learner.policy.seed, source.actions)
        # In as many steps as the source took, scratch might have passed it.
        length = learner.hyperparameters.teacher_steps or min(default_length(learner), source.checkpoint.step)
        return cls(learner, reference, teacher, source.log_temperature(), length)

    @classmethod
    def resume(cls, state: dict[str, Any], learner: Learner) -> Method:
        """The steps gathered are not kept, so the round begins again."""
        if "hand_over" in state:
            return HandOver(learner, Fade.from_state(state["hand_over"]))
        if "students" not in state:  # in format 1, the best student went on as a teacher
            return Teach.resume(state, learner)
        teacher = Teacher.from_state(state["teacher"], learner.policy.seed, actions_of(learner.policy.scene))
        reference, teacher_steps = Reference.from_state(state["reference"]), int(state["teacher_steps"])
        method = cls(learner, reference, teacher, state["temperature"], teacher_steps)
        method._students = [_Student(Estimate(*result), weights) for result, weights in state["students"]]
        method._trial = method._new_trial()
        return method

    def state_dict(self) -> dict[str, Any]:
        if self._successor is not None:
            return self._successor.state_dict()
        return {
            "reference": self._aligner.reference.state_dict(),
            "teacher": self._teacher.state_dict(),
            "temperature": self._temperature,
            "teacher_steps": self._teacher_steps,
            "students": [(tuple(result), weights) for result, weights in self._students],
        }

    @property
    def wants_rollouts(self) -> bool:
        return self._successor is None

    @property
    def has_skill(self) -> bool:
        return self._successor is not None and self._successor.has_skill

    @property
    def has_given_up(self) -> bool:
        return self._successor is not None and self._successor.has_given_up

    @property
    def is_teaching(self) -> bool:
        return self._successor is None

    def actor_rate_scale(self, step: int) -> float:
        return self._successor.actor_rate_scale(step) if self._successor else float(not self._students)

    def take_in(self, rollout: Rollout) -> None:
        if self._successor is not None or self._job is not None:
            return
        actor = self.learner.policy.actor
        # Those that come after the trial has closed are the short ones, unless they are awaited.
        open_to_all = not self._trial.cohort.closed
        if self._trial.add(rollout) or open_to_all:
            steps = as_steps(rollout.steps, [rollout.length], [rollout.began], [rollout.ended], actor)
            self._aligner.add(steps, rollout.agent_id)
            self._unlabelled.append(_Unlabelled(steps, rollout.allowed, rollout.agent_id))
            self._distillation.add(rollout.steps)
        if (score := self._trial.score()) is not None:
            self._job = self._between_rounds(_Student(score, copy.deepcopy(actor.state_dict())))

    def work(self) -> None:
        if self._job is None or not run_slice(self._job):
            return
        self._job, self._trial = None, self._new_trial()
        if self._successor is None:
            return  # the critic can still learn from those steps, while the policy waits
        if len(self._students) > 1:
            self.learner.forget_estimates()
        self._unlabelled, self._students = [], []
        self._distillation.replay.reset_agent()

    def before_last_save(self) -> None:
        """The student that is being taught or tried has no score yet."""
        if len(self._students) > 1:
            self._load_student(max(self._students, key=lambda student: student.score.mean))

    def _new_trial(self) -> Trial:
        steps = _TRIAL_STEPS * _GROWTH ** (len(self._students) - 1) if self._students else _OWN_STEPS
        return Trial(self.learner.trainer_settings, self.learner.policy.under_way, steps)

    def _between_rounds(self, student: _Student) -> Job[None]:
        if self._students:
            self._students.append(student)
            self._successor = self._verdict()
        else:
            self._successor = yield from self._first_verdict(student.score)
            self._students.append(student)
        if self._successor is None:
            yield from self._teach()

    def _share(self, student: _Student) -> float:
        own = self._students[0].score.mean
        return (student.score.mean - own) / (self._source_score.mean - own)

    def _first_verdict(self, own: Estimate) -> Job[Method | None]:
        """Whether a trial is worth its steps."""
        if not beats(self._source_score, own):
            return _give_up(self.learner, "the source scored no better than this agent already does")
        if not (yield from self._aligner.explains_the_scene()):
            return _give_up(
                self.learner, "the source's models cannot explain this scene's rewards and episode ends"
            )
        return None

    def _verdict(self) -> Method | None:
        """What follows the trials, or None if another may do better."""
        own, *trials = self._students
        step, settings = self.learner.step, self.learner.trainer_settings
        shares = [self._share(student) for student in trials]
        logger.info(
            f"{self.learner.behavior}: trial {len(trials)} ended at step {step:,}, "
            f"{shares[-1]:.0%} of the way from this agent's own score to the source's."
        )
        self.learner.monitor.record({"Policy/Alignment Share": shares[-1]})
        best = int(np.argmax(shares))
        if shares[best] < _POOR_SHARE or not beats(trials[best].score, own.score):
            if len(trials) < _MIN_TRIALS and not beats(own.score, trials[-1].score):
                return None  # a first decoder has seen few states, and a second often does far better
            self._load_student(own)
            return _give_up(self.learner, "the source's policy did not clearly help when tried")
        settled = shares[best] >= _GOOD_SHARE or len(trials) - 1 - best >= _PATIENCE
        spent = len(trials) == _MAX_TRIALS or step >= settings.max_steps / 2
        if not spent and (len(trials) < _MIN_TRIALS or not settled):
            return None
        # A trial is too short to show rare failures, and the last student has learned from the most steps.
        chosen = trials[best] if beats(trials[best].score, trials[-1].score) else trials[-1]
        self._load_student(chosen)
        return self._hand_over(min(max(self._share(chosen), 0.0), 1.0), step)

    def _teach(self) -> Job[None]:
        yield from self._aligner.refit()
        labels = []
        for steps, allowed, agent_id in self._unlabelled:
            obs = self._teacher.split(self._aligner.source_obs(steps))
            labels.append(self._teacher.label(obs, allowed, agent_id, bool(steps.began), _GREED))
            yield cost(0)
        self._distillation.relabel(Labels.join(labels))
        self._distillation.settle_normalizers()
        sensors = self.learner.policy.behavior_spec.observation_specs
        size = _VECTOR_BATCH_SIZE if all(len(sensor.shape) == 1 for sensor in sensors) else BATCH_SIZE
        for update in range(_DISTILLATION_UPDATES):
            yield self._distillation.step(annealed(_DISTILLATION_RATE, update, _DISTILLATION_UPDATES), size)
        self.learner.monitor.gradient_steps += UPDATES

    def _load_student(self, student: _Student) -> None:
        """The normaliser comes along, since the weights were fitted to it."""
        self.learner.policy.actor.load_state_dict(student.weights)

    def _hand_over(self, share: float, step: int) -> Method:
        """The better the best student did, the more slowly RL takes over."""
        length = max(int(share**4 * self._teacher_steps), 1)
        logger.info(
            f"{self.learner.behavior} keeps its best trial's policy. RL takes over in {length:,} steps."
        )
        self.learner.adopt_temperature(self._temperature, share)
        return HandOver(self.learner, Fade(step, length))
