import numpy as np
import pytest

from mlagents_transfer.returns.estimate import Tally
from mlagents_transfer.supervision.candidates import Candidates, Certainty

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
