import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.matching import Link, match
from mlagents_transfer.scene.spec import SensorSpec
from tests.agents import PPO, settings


def sensors(*items):
    return [SensorSpec(name, tuple(shape), False) for name, *shape in items]


def vector(name, stacks, size):
    return SensorSpec(
        f"StackingSensor_size{stacks}_" * (stacks > 1) + f"{name}_size{size}", (stacks * size,), False
    )


def mapped(text):
    return settings(PPO, **yaml.safe_load(text)).hyperparameters.sensor_map


growth = st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(0, 2), st.integers(0, 3))


@given(st.lists(growth, min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_every_old_value_is_found_after_growth_and_reordering(changes, random):
    def contents(index, stacks, size):
        return [(index, age, column) for age in reversed(range(stacks)) for column in range(size)]

    source = [vector(f"S{i}", stacks, size) for i, (stacks, size, _, _) in enumerate(changes)]
    scene = [
        (vector(f"S{i}", s + more, n + wider), contents(i, s + more, n + wider))
        for i, (s, n, more, wider) in enumerate(changes)
    ]
    scene.append((vector("Added", 1, 3), []))
    random.shuffle(scene)
    links = match(source, [sensor for sensor, _ in scene], {})
    for index, (stacks, size, _, _) in enumerate(changes):
        assert [scene[links[index].sensor][1][column] for column in links[index].columns] == contents(
            index, stacks, size
        )


@pytest.mark.parametrize(
    ("source", "scene"),
    [
        ([("VectorSensor_size8", 8)], [("VectorSensor_size5", 5)]),
        ([("VectorSensor_size8", 8)], [("StackingSensor_size9_VectorSensor_size5", 45)]),
        ([("Old", 8)], [("Renamed", 8)]),
        ([("Camera", 3, 84, 84)], [("Camera", 3, 64, 64)]),
        ([("Camera", 1, 84, 84)], [("Camera", 3, 84, 84)]),
        ([("", 8)], [("Rays", 12)]),
    ],
)
def test_what_is_not_the_same_input_stays_unmatched(source, scene):
    assert match(sensors(*source), sensors(*scene), {}) == {}


@pytest.mark.parametrize(
    ("source", "scene"),
    [
        ([("", 8)], [("Left", 8), ("Right", 8)]),
        ([("", 8)], [("Rays", 8), ("VectorSensor_size10", 10)]),
        ([("", 3), ("", 4)], [("VectorSensor_size10", 10)]),
        ([("", 8)], [("StackingSensor_size4_VectorSensor_size4", 16)]),
        ([("VectorSensor_size2", 2)], [("VectorSensor_size3", 3), ("VectorSensor_size4", 4)]),
    ],
)
def test_an_ambiguous_match_shows_a_map_that_settles_it(source, scene):
    with pytest.raises(UserError, match="sensor_map") as error:
        match(sensors(*source), sensors(*scene), {})
    text = str(error.value)
    assert 0 in match(sensors(*source), sensors(*scene), mapped(text[text.index("sensor_map:") :]))


def test_a_map_states_renames_and_inserted_columns():
    source, scene = (
        sensors(("Old", 2), ("VectorSensor_size4", 4)),
        sensors(("VectorSensor_size6", 6), ("New", 2)),
    )
    sensor_map = mapped("sensor_map: {New: Old, VectorSensor: {source: obs_1, new_columns: [1, 2]}}")
    assert match(source, scene, sensor_map) == {0: Link(1, (0, 1)), 1: Link(0, (0, 3, 4, 5))}


def test_a_teacher_sensor_is_preferred_whatever_its_name():
    scene = sensors(("Cheap", 8), ("Privileged", 8))
    for name in ("", "VectorSensor_size8"):
        assert match(sensors((name, 8)), scene, {}, for_teacher=[1])[0].sensor == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{Typo: A}", r"names Typo.*It has A \(4\), B \(4\)"),
        ("{A: Typo}", "not one sensor of the source"),
        ("{A: A, B: A}", "twice"),
        ("{A: A, obs_0: new}", "two entries"),
        ("{A: {source: A, new_columns: [9]}}", "cannot hold"),
        ("{A: {source: A, new_columns: [0, 1]}}", "cannot hold"),
        ("{A: {sorce: A}}", "Did you mean source"),
    ],
)
def test_a_wrong_map_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        match(sensors(("A", 3)), sensors(("A", 4), ("B", 4)), mapped(f"sensor_map: {text}"))
