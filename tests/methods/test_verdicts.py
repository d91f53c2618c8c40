"""The search and the verdicts, on made-up returns."""

import numpy as np
import pytest

from mlagents_transfer.methods.method import Method, give_up
from mlagents_transfer.methods.search.check import TransferCheck
from mlagents_transfer.methods.search.control import RANDOM
from mlagents_transfer.methods.search.episodes import Episode, EpisodeLog, finished_returns
from mlagents_transfer.methods.search.report import SkillReport
from mlagents_transfer.methods.search.search import MappingSearch, Stage
from mlagents_transfer.methods.search.verdict import is_far_below, plays_as_source, surely_plays_as_source
from mlagents_transfer.sources.level import Level
from tests.agents import PPO, build, saved, scene

LEVEL = Level(start=0.0, final=10.0, spread=3.0, error=0.2)


def verdicts(judge, draw, level=LEVEL):
    """Of 200 runs, each with as many episodes as the judge asks for."""
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        returns = []
        while (verdict := judge(returns, level)) is None:
            returns += [draw(rng) for _ in range(4)]
        found.append(verdict)
    return np.mean(found)


def test_a_lost_skill_is_always_far_below_and_a_kept_one_never():
    assert verdicts(is_far_below, lambda rng: rng.normal(9.5, 3)) == 0
    assert verdicts(is_far_below, lambda rng: rng.normal(4, 3)) == 1


def test_a_run_of_episodes_without_the_rare_reward_is_no_reason_to_warn():
    rare = Level(start=0.0, final=0.15, spread=0.36, error=0.01)
    assert verdicts(is_far_below, lambda rng: float(rng.random() < 0.15), rare) < 0.01
    assert verdicts(is_far_below, lambda rng: 0.0, rare) == 1


def test_the_first_guess_mostly_passes_if_right_and_fails_if_a_quarter_is_lost():
    assert verdicts(plays_as_source, lambda rng: rng.normal(10, 3)) > 0.97
    assert verdicts(plays_as_source, lambda rng: rng.normal(7.5, 3)) < 0.15


def test_only_episodes_that_began_before_every_unfinished_one_count():
    log, episodes = EpisodeLog(), [Episode(None) for _ in range(3)]
    for agent, episode in zip("abc", episodes, strict=True):
        log.begin(agent, 0, lambda episode=episode: episode)
    for agent in "ac":
        log.end(agent)
        log.add_reward(agent, 1.0, done=True)
    assert finished_returns(episodes) == [1]
    log.reset()
    assert finished_returns(episodes) == [1, 1]


def test_two_thirds_of_a_noisy_sources_return_is_not_all_of_its_skill(caplog):
    report = SkillReport("Agent", Level(start=0.0, final=4.1, spread=4.4, error=0.35))
    report.episodes = [Episode(None, total, done=True) for total in [-1, 6.4] * 32]
    report.review(build(PPO).method, uses_mapping=True)
    assert "Most of the skill arrived" in caplog.text


def test_a_run_that_has_given_up_on_its_source_never_says_that_the_skill_arrived_even_once_resumed(caplog):
    learner = build(PPO).optimizer
    check = TransferCheck(learner, Method, SkillReport("Agent", LEVEL))
    check.review(give_up(learner, "align to", "it is too short"))
    report = TransferCheck.resume(check.state_dict(), Method, learner, "old").report
    report.episodes = [Episode(None, 10.0, done=True) for _ in range(32)]
    report.review(Method(learner), uses_mapping=False)
    assert "Nothing was carried over" in caplog.text and "arrived" not in caplog.text


class Teaching(Method):
    is_teaching = True


@pytest.fixture
def just_taught():
    """A report whose poor episodes began during the teaching and ended after it, and the method by then."""
    learner = build(PPO).optimizer
    check = TransferCheck(learner, Method, SkillReport("Agent", LEVEL))
    check.review(Teaching(learner))
    check.report.episodes = [Episode(None, 1.0, done=True) for _ in range(32)]
    check.report.review(Method(learner), uses_mapping=False)
    return check.report, Method(learner)


@pytest.mark.parametrize(("total", "verdict"), [(10.0, "The skill arrived"), (1.0, "did not arrive")])
def test_a_student_is_missed_only_by_episodes_that_began_after_its_teaching(
    just_taught, total, verdict, caplog
):
    report, method = just_taught
    assert report.is_pending
    report.episodes += [Episode(None, total, done=True) for _ in range(32)]
    report.review(method, uses_mapping=False)
    assert verdict in caplog.text and report.is_missing == (total == 1)


def test_a_run_that_ends_before_the_promised_verdict_says_so(just_taught, caplog):
    report, method = just_taught
    report.review(method, uses_mapping=False, last_chance=True)
    assert "ended before its episodes could show" in caplog.text


def test_a_wrong_guess_seldom_passes_for_a_weak_and_noisy_source():
    level = Level(start=0.0, final=4.0, spread=4.4, error=0.35)
    assert verdicts(surely_plays_as_source, lambda rng: rng.normal(2.7, 4), level) < 0.12
    assert verdicts(surely_plays_as_source, lambda rng: rng.normal(10, 3)) > 0.97


def searched(transfer, mean_of, level=LEVEL):
    search, rng = MappingSearch(transfer, level, 0), np.random.default_rng(0)
    search.see([np.zeros((16, sensor.columns), np.float32) for sensor in transfer.scene])
    episodes = 0
    while search.stage is not Stage.DONE:
        for episode in [search.begin_trial() for _ in range(16)]:
            mean = 0 if episode.guess == RANDOM else mean_of(search._mappings[episode.guess])
            episode.total, episode.done = rng.normal(mean, 3), True
        episodes += 16
        search.review()
    return mean_of(search._mappings[search.winner]), episodes


@pytest.fixture(scope="module")
def long_vector(tmp_path_factory):
    """An export, so that no statistics help."""
    run = tmp_path_factory.mktemp("old")
    saved("ppo", run, scene(200))
    target = build(PPO, scene(201), transfer_path=run / "Agent.onnx")
    return target.check.search.transfer


@pytest.mark.parametrize(("place", "level"), [(0, LEVEL), (57, LEVEL), (130, LEVEL), (130, None)])
def test_a_value_inserted_among_200_is_found_in_bounded_episodes(long_vector, place, level):
    right = np.delete(np.arange(201), place)
    found, episodes = searched(
        long_vector, lambda mapping: 10 * np.exp(-np.sum(mapping.links[0].columns != right) / 40), level
    )
    assert found > 7.5 and episodes <= 400


def test_under_self_play_bad_luck_seldom_makes_a_good_source_look_random(tmp_path):
    """Against itself it wins half of its games, and random actions win 15%."""
    saved("ppo", tmp_path, scene(4))
    transfer = build(PPO, scene(4), transfer_path=tmp_path, top={"self_play": {}}).check.search.transfer
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(200):
        search = MappingSearch(transfer, None, 0)
        search.stage = Stage.CONTROL
        while search.wants_trial:
            game = search.begin_trial()
            game.total, game.done = 1 if rng.random() < (0.15 if game.guess == RANDOM else 0.5) else -1, True
            search.review()
        alarms += search.control.matches(search.returns(0))
    assert alarms <= 8


@pytest.mark.parametrize(
    ("first", "best", "method", "is_dropped"),
    [
        (0, 0, "graft", False),  # as after rays have made way for a grid
        (-9, 0, "graft", True),
        (-9, 3, "graft", False),
        (0, 0, "teach", True),
    ],
)
def test_which_source_is_dropped_when_random_actions_earn_0(tmp_path, first, best, method, is_dropped):
    saved("ppo", tmp_path, scene(4))
    check = build(PPO, scene(5), transfer_path=tmp_path, transfer_method=method).check
    search, noise = check.search, [-1, 1] * 6
    search.winner = 1
    for guess, mean in enumerate([first, best]):
        search._episodes[guess] = [Episode(guess, mean + luck, done=True) for luck in noise]
    for luck in noise:
        episode = search.control.begin()
        episode.total, episode.done = luck, True
    assert check._does_harm(search) == is_dropped


def test_when_no_mapping_helps_the_first_stays_and_the_search_ends(long_vector):
    first = long_vector.mapping
    found, episodes = searched(long_vector, lambda mapping: 1.0 if mapping is first else 0.5)
    assert found == 1 and episodes < 250
