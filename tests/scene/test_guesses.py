"""From two sets of sensors, and what the user says, to mappings."""

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.guesses import MAX_GUESSES, Clues, guess_mappings
from mlagents_transfer.scene.mapping import SceneMapping, as_yaml
from mlagents_transfer.scene.origins import LOST
from mlagents_transfer.scene.spec import Actions, SensorSpec
from mlagents_transfer.scene.statistics import ColumnStatistics
from tests.agents import PPO, settings

SOME_ACTIONS = Actions(2, ())
OWN = "VectorSensor"


def sensors(*items):
    return [SensorSpec(name, tuple(shape), False) for name, *shape in items]


def vector(name, stacks, size):
    return SensorSpec(
        f"StackingSensor_size{stacks}_" * (stacks > 1) + f"{name}_size{size}", (stacks * size,), False
    )


def mappings(source, scene, text="{}", actions=(SOME_ACTIONS, SOME_ACTIONS), **more):
    keys = settings(PPO, **yaml.safe_load(text)).hyperparameters
    clues = Clues(source, scene, *actions, keys.sensor_map or {}, keys.action_map or {}, **more)
    return [SceneMapping.read(guess, clues) for guess in guess_mappings(clues)]


def columns(mapping):
    return {old: (link.sensor, list(link.columns)) for old, link in mapping.links.items()}


growth = st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(0, 2), st.integers(0, 3))


@given(st.lists(growth, min_size=1, max_size=3), st.randoms(use_true_random=False))
def test_the_first_guess_finds_every_old_value_after_growth_and_reordering(changes, random):
    def contents(index, stacks, size):
        return [(index, age, column) for age in reversed(range(stacks)) for column in range(size)]

    source = [vector(f"S{i}", stacks, size) for i, (stacks, size, _, _) in enumerate(changes)]
    scene = [
        (vector(f"S{i}", s + more, n + wider), contents(i, s + more, n + wider))
        for i, (s, n, more, wider) in enumerate(changes)
    ]
    scene.append((vector("Added", 1, 3), []))
    random.shuffle(scene)
    links = mappings(source, [sensor for sensor, _ in scene])[0].links
    for index, (stacks, size, _, _) in enumerate(changes):
        found = [scene[links[index].sensor][1][column] for column in links[index].columns]
        assert found == contents(index, stacks, size)


RAYS = [("Rays", 9)]  # one tag, one ray per direction


@pytest.mark.parametrize(
    ("source", "scene", "entry", "expected"),
    [
        (RAYS, [("Rays", 12)], "old_tags: [A], new_tags: [B, A]", [1, 2, 3, 5, 6, 7, 9, 10, 11]),
        (RAYS, [("Rays", 6)], "old_tags: [A], new_tags: []", [LOST, 0, 1, LOST, 2, 3, LOST, 4, 5]),
        (
            RAYS,
            [("Rays", 15)],
            "old_rays_per_direction: 1, new_rays_per_direction: 2",
            [0, 1, 2, 9, 10, 11, 12, 13, 14],
        ),
        (
            RAYS,
            [("Rays", 15)],
            "old_rays_per_direction: 1, old_max_ray_degrees: 30, new_max_ray_degrees: 60",
            range(9),
        ),
        (
            RAYS,
            RAYS,
            "old_rays_per_direction: 1, new_alternating_ray_order: false",
            [3, 4, 5, 0, 1, 2, 6, 7, 8],
        ),
        (
            [("", 9)],
            [("StackingSensor_size3_Rays", 36)],
            "old_tags: [A], new_tags: [A, B]",
            [24, 26, 27, 28, 30, 31, 32, 34, 35],
        ),
        ([(OWN, 4)], [(OWN, 6)], "source: obs_0, new_columns: [1, 2]", [0, 3, 4, 5]),
        ([(OWN, 4)], [(OWN, 4)], "removed_columns: [1], new_columns: [3]", [0, LOST, 1, 2]),
        ([(OWN, 3)], [(OWN, 4)], "source_columns: [2, New, 0, 1]", [2, 3, 0]),
        ([("StackingSensor_size3_V", 6)], [("StackingSensor_size2_V", 4)], "", [0, 1, 0, 1, 2, 3]),
        ([("Grid", 2, 20, 20)], [("Grid", 3, 20, 20)], "old_tags: [A, B], new_tags: [B, C, A]", [2, 0]),
        ([("Buffer", 4, 3)], [("Buffer", 9, 4)], "new_columns: [0]", [1, 2, 3]),
    ],
)
def test_a_stated_edit_gives_one_mapping(source, scene, entry, expected):
    (mapping,) = mappings(sensors(*source), sensors(*scene), f"sensor_map: {{obs_0: {{{entry}}}}}")
    assert columns(mapping) == {0: (0, list(expected))}


def ray_frame(tags, rays):
    """The middle ray hits the first tag."""
    return np.array([[1, *[0] * tags, 0.4, *([0] * tags + [1, 1]) * (rays - 1)]], np.float32)


@pytest.mark.parametrize(("tags", "rays", "second_ray"), [(3, 11, 10), (9, 5, 11)])
def test_live_values_tell_more_rays_from_more_tags(tags, rays, second_ray):
    """35 values to 55: 7 to 11 rays with 3 tags, or 5 to 9 tags with 5 rays."""
    first = mappings(sensors(("", 35)), sensors(("Eyes", 55)), rows={0: ray_frame(tags, rays)})[0]
    old_block = 5 if tags == 3 else 7
    assert first.links[0].columns[old_block] in (second_ray, 15)
    assert bool(first.links[0].similar) == (tags == 3)


def test_images_are_cropped_scaled_and_greyed():
    def read(old, new, values):
        return mappings(sensors(old), sensors(new))[0].source_obs([values[None]])[0][0]

    cells = np.arange(16, dtype=np.float32).reshape(1, 4, 4)
    assert read(("Grid", 1, 2, 2), ("Grid", 1, 4, 4), cells).tolist() == [[[5, 6], [9, 10]]]
    assert (
        read(("Grid", 1, 6, 6), ("Grid", 1, 4, 4), cells).tolist()
        == np.pad(cells, [(0, 0), (1, 1), (1, 1)]).tolist()
    )
    assert read(("Eye", 1, 2, 2), ("Eye", 1, 4, 4), cells).tolist() == [[[2.5, 4.5], [10.5, 12.5]]]
    assert (read(("Eye", 3, 4, 4), ("Eye", 1, 4, 4), cells) == cells).all()
    assert (read(("Eye", 1, 4, 4), ("Eye", 3, 4, 4), cells * np.arange(3)[:, None, None]) == cells).all()


def test_a_lost_column_is_estimated_from_the_others_or_is_its_mean():
    rows = np.random.default_rng(0).standard_normal((500, 3)).astype(np.float32)
    rows[:, 1] = 2 * rows[:, 0] - rows[:, 2] + 5
    (mapping,) = mappings(sensors((OWN, 3)), sensors((OWN, 2)), "sensor_map: {obs_0: {removed_columns: [1]}}")
    known = ColumnStatistics.of(rows)
    for statistics, expected in ((known, 6), (known._replace(rows=None), known.mean[1])):
        found = mapping.with_estimates({0: statistics}).source_obs([np.ones((1, 2))])[0]
        assert found[0].tolist() == pytest.approx([1, expected, 1], abs=0.02)


@pytest.mark.parametrize("added", [[120], [7, 90, 150]])
def test_statistics_put_the_right_guess_first_in_a_long_vector(added):
    rng = np.random.default_rng(0)
    size = 200 + len(added)
    rows = rng.normal(rng.normal(size=size), rng.uniform(0.1, 3, size), (2000, size))
    kept = np.setdiff1d(np.arange(size), added)
    clues = {"statistics": {0: ColumnStatistics.of(rows[1000:, kept])}}
    clues["scene_statistics"] = {0: ColumnStatistics.of(rows[:1000])}
    found = mappings(sensors(("", 200)), sensors((OWN, size)), **clues)
    assert len(found) <= MAX_GUESSES
    assert {0: (0, kept.tolist())} in map(columns, found[:5])


@pytest.mark.parametrize(
    ("source", "scene"),
    [
        (
            [("VectorSensor_size8", 8)],
            [("StackingSensor_size9_Position", 27), ("StackingSensor_size9_Tilt", 18)],
        ),
        ([("", 4)], [("Mixtures", 32)]),
        ([("VectorSensor_size8", 8)], [("RayPerceptionSensor", 35)]),
        ([("Old", 8)], [("Other", 9)]),
        ([("", 8)], [("Camera", 3, 84, 84)]),
    ],
)
def test_what_is_not_the_same_input_stays_unmatched(source, scene):
    assert mappings(sensors(*source), sensors(*scene))[0].links == {}


@pytest.mark.parametrize(("std", "stacked"), [([1, 5, 1, 5], True), ([1, 1, 5, 5], False)])
def test_the_sources_statistics_tell_whether_it_stacked(std, stacked):
    statistics = {0: ColumnStatistics(np.zeros(4), np.array(std))}
    first = mappings(sensors(("", 4)), sensors(("StackingSensor_size3_Tilt", 6)), statistics=statistics)[0]
    assert (first.links[0].columns == (2, 3, 4, 5)) == stacked


def test_sensors_of_one_shape_are_tried_in_each_place():
    found = mappings(sensors(("", 4)), sensors(("Left", 4), ("Right", 4)))
    assert [mapping.links[0].sensor for mapping in found[:2]] == [0, 1]


def test_a_teacher_sensor_is_preferred_whatever_its_name():
    scene = sensors(("Cheap", 8), ("Privileged", 8))
    for name in ("", "VectorSensor_size8"):
        assert mappings(sensors((name, 8)), scene, for_teacher=[1])[0].links[0].sensor == 1


def test_naming_only_the_source_leaves_the_columns_to_the_search():
    first = mappings(sensors(("", 35)), sensors(("RayPerceptionSensor", 42)), "sensor_map: {obs_0: obs_0}")[0]
    assert first.links[0].columns[:6] == (0, 1, 2, 4, 5, 6)


def test_each_guess_can_be_pasted_back():
    source, scene = (
        sensors(("", 15), ("", 3)),
        sensors(("Rays: front", 18), ("VectorSensor_size4", 4), ("Z", 1, 20, 20)),
    )
    actions = Actions(1, (3, 2)), Actions(2, (2, 3, 3))
    clues = Clues(source, scene, *actions, {}, {})
    for guess in guess_mappings(clues)[::37]:
        assert mappings(source, scene, "\n".join(as_yaml(guess)), actions) == [
            SceneMapping.read(guess, clues)
        ]


def test_actions_and_masks_go_through_the_map():
    text = "action_map: {continuous: [new, 1], branches: [new, 1], options: {1: [2, new, 0]}}"
    (mapping,) = mappings(
        sensors(("A", 2)), sensors(("A", 2)), text, (Actions(2, (2, 3)), Actions(2, (2, 3)))
    )
    actions, allowed = mapping.actions, np.array([[1, 1, 1, 1, 1], [0, 1, 0, 1, 1]], bool)
    assert actions.scene_continuous(np.array([[0.25, 0.5]])).tolist() == [[0, 0.5]]
    assert actions.source_mask(allowed, 2)[:, 2:].tolist() == [[True, False, True], [True, False, False]]
    assert actions.scene_discrete(np.array([[1, 2], [1, 0]]), allowed).tolist() == [[0, 0], [1, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensor_map: {Typo: A}", r"names Typo.*It has A \(4\), B \(4\)"),
        ("sensor_map: {A: Typo}", "not one sensor of the source"),
        ("sensor_map: {A: A, B: A}", "twice"),
        ("sensor_map: {A: A, obs_0: new}", "two entries"),
        ("sensor_map: {A: {source: A, new_columns: [9]}}", "cannot hold.*from 0 to 3"),
        ("sensor_map: {A: {new_columns: [0, 1]}}", "3 and 2 make 5, not 4"),
        ("sensor_map: {A: {sorce: A}}", "Did you mean source"),
        ("sensor_map: {A: {new_tags: [X, Y]}}", "give both"),
        ("sensor_map: {A: {old_tags: [Food], new_tags: [food, Y]}}", "spell food differently"),
        ("sensor_map: {A: {old_tags: [X], new_tags: [X]}}", "new tags and rays do not make 4 values"),
        ("sensor_map: {A: {source_columns: [0, 0, 1, 2]}}", "twice"),
        ("sensor_map: {A: {source_columns: [0, -1]}}", "a list such as"),
        ("sensor_map: {B: {new_columns: [0]}}", "no sensor of the source"),
        ("action_map: {continuous: [0]}", "has 2 continuous actions, but this makes 1"),
        ("action_map: {continuous: [0, 2]}", "only 2 continuous actions"),
        ("action_map: {options: {0: [0]}}", "no branch"),
        ("action_map: {brances: []}", "Did you mean branches"),
    ],
)
def test_a_wrong_map_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        mappings(sensors(("A", 3)), sensors(("A", 4), ("B", 4)), text)
