"""Public projects' files, against the shapes of the models that were trained in them."""

import pytest

from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.project.project import Wanted, project_at
from mlagents_transfer.scene.spec import Actions, SensorSpec, behavior_spec
from mlagents_transfer.sources.opening import open_source
from tests.agents import PPO, saved, settings

AGENTS = [
    ("child-rays", "Striker", [(231,), (63,)], Actions(0, (3, 3, 3))),
    ("child-rays", "Goalie", [(738,)], Actions(0, (3, 3, 3))),
    ("rays-2d", "FlappyPixel", [(18,), (1,)], Actions(0, (2,))),
    ("grid", "GridFoodCollector", [(5, 40, 40)], Actions(3, (2,))),
    ("camera", "Visual3DBall", [(12, 84, 84)], Actions(2, ())),
    ("buffer", "Sorter", [(20, 23), None, (8,)], Actions(0, (3, 3, 3))),
    ("inactive-children", "Walker", [(243,)], Actions(39, ())),
    ("variant", "CommPushBlock", [None, (6, 20, 20), None], Actions(6, (7,))),
]


def setup_in(folder, behavior="My Behavior"):
    return project_at(folder).find(Wanted(behavior, None, None)).setup


@pytest.mark.parametrize(("folder", "behavior", "shapes", "actions"), AGENTS, ids=[row[1] for row in AGENTS])
def test_an_agent_has_its_models_shapes_or_leaves_them_to_a_script(
    unity_projects, folder, behavior, shapes, actions
):
    setup = setup_in(unity_projects / "agents" / folder, behavior)
    assert ([sensor.shape for sensor in setup.sensors], setup.actions) == (shapes, actions)
    assert setup.has_scripted_parts == (None in shapes)


def test_the_models_beside_the_pairs_fit_their_files(unity_projects):
    models = sorted(unity_projects.glob("pairs/*/*/model.onnx"))
    assert len(models) == 7
    for path in models:
        model = open_source(path)
        assert setup_in(path.parent).fitted_to(model.sensors, model.actions), path


def transfer_of(pair, tmp_path, sensors=None):
    before, after = (setup_in(pair / side) for side in ("before", "after"))
    model = pair / "before/model.onnx"
    if not model.exists():
        saved("ppo", tmp_path, behavior_spec(before.specs(), before.actions))
        model = tmp_path / "Agent.onnx"
    keys = settings(PPO, unity_project=str(pair / "after"), old_unity_project=str(pair / "before"))
    return Transfer.of(
        open_source(model), "My Behavior", behavior_spec(sensors or after.specs(), after.actions), keys
    )


def rays(old_block, new_block, order=range(9)):
    return tuple(
        ray * new_block + n for ray in order for n in [*range(old_block - 2), new_block - 2, new_block - 1]
    )


@pytest.mark.parametrize(
    ("name", "columns", "said", "unknown"),
    [
        (
            "tag-and-rename",
            [rays(4, 5)] * 2,
            "Sensor1 was called RayPerceptionSensor, and gained the tag Coin.",
            "one name",
        ),
        (
            "tags-and-branch",
            [rays(5, 7)] * 2,
            "gained the tags JumpObstacle and SlideObstacle",
            "The actions were",
        ),
        ("vector-added", [rays(7, 7)] * 2, "VectorSensor is new.", None),
    ],
)
def test_a_pair_gives_its_mapping(unity_projects, tmp_path, name, columns, said, unknown):
    transfer = transfer_of(unity_projects / "pairs" / name, tmp_path)
    assert [(link.sensor, link.columns) for link in transfer.mapping.links.values()] == list(
        enumerate(columns)
    )
    assert said in "\n".join(transfer.changes())
    assert [unknown in line for line in transfer.left_open] == [True] * bool(unknown)


def test_a_scenes_overrides_count_and_two_sensors_of_one_name_leave_a_doubt(unity_projects, tmp_path):
    transfer = transfer_of(unity_projects / "pairs/scene-overrides", tmp_path)
    text = "\n".join(transfer.changes())
    assert "has 4 rays per direction, not 3" in text and "degrees, not 25" in text
    assert not transfer.is_settled
    readers = {
        name
        for guess in [transfer.guess, *transfer.other_readings]
        for name, entry in guess.sensor_map.items()
        if entry["source"] != "new"
    }
    assert readers == {"obs_0", "obs_1"}


def test_a_third_partys_sensor_is_called_unknown(unity_projects, tmp_path):
    sensors = [SensorSpec("GridSensor", (5, 20, 5), False), SensorSpec("VectorSensor_size3", (3,), False)]
    transfer = transfer_of(unity_projects / "pairs/custom-sensor", tmp_path, sensors)
    assert (
        list(transfer.mapping.links) == [2] and "RayPerceptionSensor1 is gone." in transfer.readings[0].lines
    )
    assert transfer.left_open == ["A script makes GridSensor, so the files do not show what it holds."]
