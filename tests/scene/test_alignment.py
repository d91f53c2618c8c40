"""Finding each column by its values."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.alignment import plausible_edits
from mlagents_transfer.scene.guesses import Clues, guess_mappings
from mlagents_transfer.scene.mapping import SceneMapping, as_yaml
from mlagents_transfer.scene.objections import objections
from mlagents_transfer.scene.origins import edited, places_of
from mlagents_transfer.scene.rows import RowSample
from mlagents_transfer.scene.statistics import ColumnStatistics
from tests.scene.test_guesses import OWN, SOME_ACTIONS, columns, mappings, sensors

WIDTH = 24
# No two columns are alike: sizes step by a factor of 3, and means take turns.
SIZES, LEANS = 3.0 ** (np.arange(WIDTH) // 3 - 4), np.tile([0, 4, -4], WIDTH // 3)


def values(seed, steps=400):
    return (SIZES * (np.random.default_rng(seed).standard_normal((steps, WIDTH)) + LEANS)).astype("f")


def clues_for(rows, old=None, **sensor_map):
    old = values(0) if old is None else old
    return Clues(
        *(sensors((OWN, x.shape[1])) for x in (old, rows)),
        *[SOME_ACTIONS] * 2,
        sensor_map,
        {},
        statistics={0: ColumnStatistics.of(old)},
        scene_statistics={0: ColumnStatistics.of(rows, 32)},
    )


def after(origins):
    flags = np.random.default_rng(2).integers(2, size=400)
    return np.array([flags if origin is None else values(1)[:, origin] for origin in origins], "f").T


def likeliest(clues):
    return SceneMapping.read(guess_mappings(clues)[0], clues)


def blocks(width):
    return st.tuples(st.integers(0, width - 4), st.integers(1, 4)).map(lambda x: range(x[0], sum(x)))


@given(blocks(WIDTH), blocks(WIDTH), st.booleans())
def test_one_block_or_two_that_were_added_or_removed_are_found(first, second, is_added):
    places = sorted({*first, *second})
    origins = edited(WIDTH, added=places) if is_added else edited(WIDTH, removed=places)
    found = [
        SceneMapping.read(g, clues) for clues in [clues_for(after(origins))] for g in guess_mappings(clues, 8)
    ]
    assert {0: (0, places_of(origins, WIDTH))} in map(columns, found)


@pytest.mark.parametrize(
    "origins",
    [
        [*range(3), *range(15, 18), *range(6, 15), *range(3, 6), *range(18, 24)],
        [*range(21, 24), *range(21)],
        [0, 1, None, None, None, *range(2, 12), *range(16, 24)],
    ],
    ids=["swapped", "moved", "added and removed"],
)
def test_edits_that_the_size_does_not_show_are_found(origins):
    assert columns(likeliest(clues_for(after(origins)))) == {0: (0, places_of(origins, WIDTH))}


def test_correlations_tell_apart_columns_that_are_alike_by_themselves():
    def rows(seed):
        rng = np.random.default_rng(seed)
        return (rng.standard_normal((400, 1)) * [1, -1, 1, -1, 1, -1] + rng.normal(0, 0.4, (400, 6))).astype(
            "f"
        )

    inserted = np.insert(rows(1), 2, np.random.default_rng(2).standard_normal(400), axis=1)
    assert columns(likeliest(clues_for(inserted, rows(0)))) == {0: (0, [0, 1, 3, 4, 5, 6])}


def test_other_units_are_offered_but_a_new_level_is_never_the_likeliest_reading():
    rows = values(1)
    rows[:, 6:9] /= 100
    rows[:, 12] = rows[:, 12] / 20 + 0.5
    clues = clues_for(rows)
    found = [SceneMapping.read(guess, clues) for guess in guess_mappings(clues)]
    assert found[0].keeps_inputs
    errors = [np.abs(mapping.source_obs([rows])[0] - values(1)).mean(0) / SIZES for mapping in found]
    assert min(error.max() for error in errors) < 0.5


def test_a_miscounted_map_gets_an_objection_and_a_right_one_none():
    rows = after(edited(WIDTH, added=[6, 7, 8]))

    def best_objection(places):
        clues = clues_for(rows, VectorSensor={"new_columns": places})
        return min(objections(clues, guess_mappings(clues)[0]), key=lambda guess: guess.cost)

    assert best_objection([7, 8, 9]).sensor_map[OWN]["new_columns"] == [6, 7, 8]
    assert best_objection([7, 8, 9]).cost < 0 < best_objection([6, 7, 8]).cost


@pytest.mark.parametrize(("old", "new"), [(3, 5), (5, 3), (0, 2), (2, 0), (4, 4)])
def test_every_way_to_grow_or_shrink_is_listed_and_the_end_comes_first(old, new):
    short, long = sorted((old, new))
    ways = list(itertools.combinations(range(long), long - short))
    expected = [edited(old, added=way) if new > old else edited(old, removed=way) for way in ways]
    found = plausible_edits(old, new, 100, reorder=False)
    assert set(found) == set(expected) and next(iter(found)) == expected[-1]


@pytest.mark.parametrize("text", ["[6-8]", "6-8", "[6, 7 - 8]", "['6 to 8']", "[6..8]", "[6\u20138]"])
def test_a_range_may_be_typed_in_several_ways(text):
    (found,) = mappings(
        sensors((OWN, 7)), sensors((OWN, 10)), f"sensor_map: {{obs_0: {{new_columns: {text}}}}}"
    )
    assert found.links[0].columns == (0, 1, 2, 3, 4, 5, 9)
    assert "new columns 6-8" in found.table([])[0]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("new_columns: [8-6]", "a list such as"),
        ("new_columns: [new]", "a list such as"),
        ("new_columns: [0-999999999]", "at most"),
        ("new_columns: [0], scales: {1: 0}", "must not be 0"),
        ("new_columns: [0], scales: {0: 2}", "column 0, which the source does not read"),
        ("new_columns: [0], scales: {1-2: 2, 2: 3}", "column 2 twice"),
        ("new_columns: [0], offsets: [1]", "key: value"),
    ],
)
def test_a_wrong_range_or_scale_is_refused(entry, message):
    with pytest.raises(UserError, match=message):
        mappings(sensors((OWN, 3)), sensors((OWN, 4)), f"sensor_map: {{obs_0: {{{entry}}}}}")


def test_a_printed_map_has_ranges_and_names_as_they_are():
    clues = Clues(sensors(("", 5)), sensors(('目 "a": #1', 9)), *[SOME_ACTIONS] * 2, {}, {})
    lines = as_yaml(guess_mappings(clues)[0])
    assert "目" in lines[1] and "new_columns: [5-8]" in lines[1] and "\t" not in "".join(lines)


@pytest.mark.parametrize("agents", [1, 2, 3, 12, 89])
def test_a_sample_is_even_over_time_and_agents(agents):
    sample = RowSample(512)
    for step in range(20_000 // agents):
        sample.add(np.array([[step * agents / 20_000, agent < agents / 2] for agent in range(agents)]))
    assert 512 * 0.95 <= len(sample.rows()) < 1024
    assert sample.rows().mean(0) == pytest.approx([0.5, np.ceil(agents / 2) / agents], abs=0.06)
