import itertools

import pytest

from mlagents_transfer.returns.ledger import AGENT, MAX_WAIT, Ledger


def begin(ledger, agents, group=0, player=AGENT):
    return [ledger.player(agent, group, lambda: player) for agent in agents]


def finish(ledger, agents, reward=0.0, group_reward=0.0):
    for agent in agents:
        ledger.earn(agent, reward, group_reward)
    ledger.end(dict.fromkeys(agents, 0))


def totals(ledger):
    return [episode.total for episode in ledger.settled()]


def play(ledger, lengths, steps, reward=1.0):
    """Each agent has episodes of its own length, or with 0 none. Every step pays."""
    found = []
    for step in range(1, steps + 1):
        begin(ledger, range(len(lengths)))
        for agent in range(len(lengths)):
            ledger.earn(agent, reward)
        ledger.end({agent: 0 for agent, length in enumerate(lengths) if length and step % length == 0})
        found += totals(ledger)
    return found


def test_an_episode_waits_for_those_of_its_player_that_began_before_it():
    ledger = Ledger()
    begin(ledger, "abc"), begin(ledger, "d", player=0)
    finish(ledger, "a", 1), finish(ledger, "c", 3), finish(ledger, "d", 4)
    assert totals(ledger) == [1, 4]
    finish(ledger, "b", 2)
    assert totals(ledger) == [2, 3]


def test_a_reset_also_drops_the_short_episodes_that_overtook_a_long_one():
    ledger = Ledger()
    begin(ledger, "abc")
    finish(ledger, "ac", 1)
    ledger.reset()
    assert totals(ledger) == [1]


def test_a_group_has_one_player_and_one_episode_even_if_its_first_member_dies():
    ledger, players = Ledger(), itertools.count()
    assert [ledger.player(agent, 7, lambda: next(players)) for agent in "ab"] == [0, 0]
    finish(ledger, "a", reward=-1)
    finish(ledger, "b", reward=0.5, group_reward=10)
    assert totals(ledger) == [9.75]


def test_one_endless_agent_is_waited_for_and_then_counts_once_with_what_it_has():
    ledger = Ledger()
    assert play(ledger, [0, 50, 50, 50], 1000) == []
    first, *others = play(ledger, [0, 50, 50, 50], 2000)
    assert 1000 <= first < 1100 and others == [50] * 180 and not ledger.by_rate


def test_a_trial_does_not_keep_an_endless_agent():
    ledger = Ledger()
    begin(ledger, [0], player=3)
    play(ledger, [0, 50, 50], 1100)
    assert begin(ledger, [0]) == [AGENT]


def test_where_no_episode_ends_the_reward_rate_takes_their_place():
    ledger = Ledger()
    assert play(ledger, [0, 0], 2100, reward=0.5) == [500] * 8 and ledger.by_rate and not ledger.is_endless
    play(ledger, [0, 0], MAX_WAIT)
    assert ledger.is_endless


def test_long_episodes_count_as_episodes_once_one_has_ended():
    ledger = Ledger()
    assert play(ledger, [3000, 3000], 12_000)[-4:] == [3000] * 4 and not ledger.by_rate


def test_a_rare_end_does_not_cut_a_stretch_short():
    ledger = Ledger()
    play(ledger, [0, 0, 0], 1100)
    ledger.is_endless = True
    ledger.earn(0, -100.0)
    ledger.end({0: 0})
    assert min(play(ledger, [0, 0, 0], 250)) == pytest.approx(1000 * (249 - 100) / 250)
