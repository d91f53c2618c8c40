"""What a curriculum needs to go on where stock's would fail or stand still."""

from collections import defaultdict, deque

from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.settings import CompletionCriteriaSettings, RunOptions
from mlagents.trainers.training_status import GlobalTrainingStatus, StatusType
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.trajectories import Trajectories

logger = get_logger(__name__)


def keep_lessons_in_range(options: RunOptions) -> None:
    for name, parameter in (options.environment_parameters or {}).items():
        number = GlobalTrainingStatus.get_parameter_state(name, StatusType.LESSON_NUM)
        if number is not None and number >= len(parameter.curriculum):
            GlobalTrainingStatus.set_parameter_state(
                name, StatusType.LESSON_NUM, len(parameter.curriculum) - 1
            )
            logger.warning(
                f"The curriculum of {name} no longer has a lesson {number + 1}, so it goes on with its last."
            )


def measured_by_reward(options: RunOptions) -> set[str]:
    """The behaviours whose reward ends a lesson."""
    lessons = [
        lesson for item in (options.environment_parameters or {}).values() for lesson in item.curriculum
    ]
    criteria = [lesson.completion_criteria for lesson in lessons if lesson.completion_criteria]
    return {
        item.behavior for item in criteria if item.measure is CompletionCriteriaSettings.MeasureType.REWARD
    }


class GroupReturns:
    """Stock's curriculum reads only an agent's own rewards. Where it has none, its group's stand in."""

    def __init__(self, behavior: str, has_curriculum: bool) -> None:
        self._behavior, self._must_explain = behavior, has_curriculum
        self._so_far: defaultdict[str, float] = defaultdict(float)
        self._has_own_rewards = False

    def add(self, batch: Trajectories) -> list[float | None]:
        """Each trajectory's group return, if its episode has ended."""
        self._has_own_rewards |= bool(batch.fields[BufferKey.ENVIRONMENT_REWARDS].any())
        rewards = batch.sums(batch.fields[BufferKey.GROUP_REWARD]).tolist()
        if self._must_explain and any(rewards):
            self._must_explain = False
            logger.info(
                f"{self._behavior}'s curriculum counts an agent's own rewards, as in stock. It counts its "
                "group's only as long as no agent has had any of its own."
            )
        totals = []
        for agent_id, reward, done in zip(batch.agent_ids, rewards, batch.done, strict=True):
            self._so_far[agent_id] += reward
            totals.append(self._so_far.pop(agent_id) if done else None)
        return totals

    def stand_in(self, returns: deque[float], total: float, left_early: bool) -> None:
        """For the latest of the `returns` that a curriculum reads."""
        if self._has_own_rewards or not returns:
            return
        returns.popleft()
        if not left_early:
            returns.appendleft(total)

    def clear(self) -> None:
        self._so_far.clear()
