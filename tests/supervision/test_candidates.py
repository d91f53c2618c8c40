import numpy as np
import pytest

from benchmarks.simulated import Guesses
from mlagents_transfer.returns.estimate import Tally
from mlagents_transfer.returns.ledger import Ledger
from mlagents_transfer.supervision.candidates import Candidates, Certainty
from mlagents_transfer.supervision.commands import Rules
from mlagents_transfer.supervision.search import Search

# The first two act alike.
DISTANCES = np.array([[0, 0.01, 1], [0.01, 0, 1], [1, 1, 0]])
GOOD, POOR = Tally.of([9, 11] * 8), Tally.of([0, 2])


@pytest.mark.parametrize(
    ("costs", "more", "returns", "expected"),
    [
        ([0, 6, 6], {}, {}, Certainty.KNOWN),
        ([0, 4, 6], {}, {}, Certainty.ALIKE),
        ([0, 6, 4], {}, {}, Certainty.UNKNOWN),
        ([0, 9, 0], {}, {0: GOOD, 2: POOR}, Certainty.KNOWN),
        ([0, 9, 0], {}, {0: GOOD, 2: Tally.of([9, 9])}, Certainty.UNKNOWN),
        ([0, 0, 0], {}, {0: GOOD, 1: POOR, 2: POOR}, Certainty.ALIKE),
        ([0, 9, 9], {"never_ruled_out": [2]}, {}, Certainty.UNKNOWN),
        ([0, 9, 9], {"never_ruled_out": [2]}, {0: GOOD, 2: POOR}, Certainty.KNOWN),
        ([0, 9, 9], {"estimated": [0]}, {}, Certainty.UNKNOWN),
        ([0, 9, 9], {"strange_share": 0.9}, {}, Certainty.UNKNOWN),
    ],
)
def test_a_mapping_is_known_only_if_all_others_together_are_below_the_error_rate(
    costs, more, returns, expected
):
    candidates = Candidates(np.array(costs, float), DISTANCES, **more)
    assert candidates.certainty(candidates.remaining(0, returns, has_passed=True)) is expected


def test_values_alone_never_turn_a_run_to_a_mapping_that_needs_play():
    costs = np.array([9.0, 9, 0])
    assert Candidates(costs, DISTANCES).likeliest(0, 2) == 2
    assert Candidates(costs, DISTANCES, needs_play=[2]).likeliest(0, 2) == 0


def search_of(candidates, is_doubtful):
    guesses = Guesses([1, 1, 1], is_doubtful)
    guesses.look = lambda: candidates
    return Search(guesses, None, Rules(1000), Ledger())


def test_trials_can_begin_before_any_episode_has_ended():
    search = search_of(Candidates(np.zeros(3), DISTANCES), is_doubtful=True)
    assert {search.next_trial() for _ in range(24)} == {0, 1, 2}


@pytest.mark.parametrize(("estimated", "is_named"), [([2], True), ([1], False)])
def test_other_units_are_named_even_if_the_skill_has_arrived_unless_they_change_nothing(estimated, is_named):
    search = search_of(Candidates(np.array([0.0, 9, 9]), DISTANCES, estimated=estimated), is_doubtful=False)
    assert (search.outcome(has_passed=True) is not None) == is_named
