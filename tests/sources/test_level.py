import numpy as np
import pytest
import yaml
from torch.utils.tensorboard import SummaryWriter

from mlagents_transfer.experiments.reporting.runs import read_curve
from mlagents_transfer.sources.level import (
    BEGINNER_RETURN,
    ELO,
    GROUP_REWARD,
    LENGTH,
    REWARD,
    REWARD_RATE,
    read_level,
)


def write(folder, summaries, tag=REWARD, scalars=lambda step: {}):
    with SummaryWriter(folder / "Agent") as writer:
        for step, returns in summaries.items():
            writer.add_scalar(tag, np.mean(returns), step)
            writer.add_histogram(f"{tag}_hist", np.array(returns), step)
            for name, value in scalars(step).items():
                writer.add_scalar(name, value, step)
    return folder / "Agent"


def test_the_level_is_that_of_the_last_tenth_up_to_the_checkpoint(tmp_path):
    folder = write(tmp_path, {100: [0, 2], 950: [4, 8], 1000: [7, 11, 7, 11], 2000: [50, 50]})
    level, spread = read_level(folder, 1005), np.std([4, 8, 7, 11, 7, 11], ddof=1)
    found = (level.start.mean, level.final.mean, level.spread, level.final.error)
    assert found == pytest.approx((1, 8, spread, spread / 6**0.5)) and level.span == (100, 1000)
    assert read_level(folder, 500).start is None and read_level(folder, 50) is None


def test_summaries_of_one_episode_each_have_a_spread(tmp_path):
    returns = np.random.default_rng(0).normal(10, 5, 60)
    level = read_level(
        write(tmp_path, {10 * (index + 1): [value] for index, value in enumerate(returns)}), None
    )
    assert level.spread == pytest.approx(5, rel=0.2) and level.final.error == pytest.approx(
        level.spread / 6**0.5
    )


def test_a_report_has_the_same_final_return(tmp_path):
    folder = write(tmp_path, {100: [0, 0], 950: [100], 1000: [0] * 9})
    assert read_curve(tmp_path, "Agent").final_return == read_level(folder, None).final.mean == 10


def test_a_source_that_was_still_learning_may_have_ended_higher(tmp_path):
    assert read_level(write(tmp_path, {100 * n: [n - 0.5] * 2 for n in range(1, 6)}), 500).rise == 0.5


@pytest.mark.parametrize(("third_quarter", "is_flat"), [(10, True), (9.3, True), (8, False)])
def test_a_source_is_flat_if_its_last_steps_added_under_a_tenth(tmp_path, third_quarter, is_flat):
    means = {100: 0, 700: third_quarter, 1000: 10}
    folder = write(tmp_path, {step: [mean - 1, mean + 1] * 10 for step, mean in means.items()})
    assert read_level(folder, None).is_flat == is_flat


def test_only_the_last_lesson_counts(tmp_path):
    lessons = {
        "level": {"curriculum": [{}, {}]},
        "gravity": {"curriculum": [{}]},
        "wind": {"curriculum": [{}, {}]},
    }
    (tmp_path / "configuration.yaml").write_text(yaml.safe_dump({"environment_parameters": lessons}))
    folder = write(
        tmp_path,
        {100: [0, 1], 940: [9, 9], 970: [9, 3], 1000: [3, 3]},
        scalars=lambda step: {
            f"Environment/Lesson Number/{name}": name == "level" and step > 950 for name in lessons
        },
    )
    level = read_level(folder, None)
    assert (level.final.mean, level.start, level.lesson) == (3, None, {"level": 1, "wind": 0})


def test_rates(tmp_path):
    episodic = write(tmp_path / "a", {100: [0, 0], 1000: [5, 5]}, scalars=lambda step: {LENGTH: 49})
    endless = write(tmp_path / "b", {100: [0, 0], 1000: [100, 100]}, REWARD_RATE)
    assert [read_level(folder, None).as_rate().final.mean for folder in (episodic, endless)] == [100, 100]


def test_a_run_that_had_a_source_measures_its_skill_from_that_sources_start(tmp_path):
    folder = write(tmp_path, {100: [9, 9], 1000: [9, 9]}, scalars=lambda step: {BEGINNER_RETURN: 1})
    assert read_level(folder, None).gain == 8


def test_a_teams_reward_counts_and_self_play_has_no_level(tmp_path, write_events):
    write_events(tmp_path / "Team", {10: {REWARD: 1, GROUP_REWARD: 2}})
    write_events(tmp_path / "Rival", {10: {REWARD: 1, ELO: 1200}})
    level = read_level(tmp_path / "Team", None)
    assert (level.final.mean, level.counts_group) == (3, True)
    assert read_level(tmp_path / "Rival", None) is None
