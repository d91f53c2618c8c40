import pytest
import torch
import yaml

from mlagents_transfer.config.layout import Part
from mlagents_transfer.scene.leftovers import Maps, without_leftovers
from tests.agents import PPO, build, same, saved, scene, settings, weights

MOVED = {"sensor_map": {"VectorSensor": {"source_columns": [1, 2, 3, 4, 0]}}, "learning_rate": 0}


def tags(old, new):
    return {"Rays": {"old_tags": old.split(), "new_tags": new.split()}}


@pytest.mark.parametrize(
    ("applied", "stated", "rest"),
    [
        ({"V_size7": {"source": "obs_0", "new_columns": [3]}}, {"V": {"new_columns": [3]}}, {}),
        ({"V": {"new_columns": [3]}}, {"V": {"new_columns": [4]}}, {"V": {"new_columns": [4]}}),
        (
            {"V": {"new_columns": [3]}},
            {"V": {"new_columns": [3], "removed_columns": [1]}},
            {"V": {"removed_columns": [1]}},
        ),
        ({"Sonar": {"source": "new"}}, {"Sonar": {"source": "new"}} | tags("A", "A B"), tags("A", "A B")),
        (tags("A B", "B A"), tags("A B", "B A C"), tags("B A", "B A C")),
        (tags("A", "A B"), tags("B A", "A B"), tags("B A", "A B")),
        (
            tags("Tag0 Tag1", "Tag1 Tag0"),
            tags("Tag0 Tag1", "Tag0 New1 Tag1"),
            tags("Tag0 Tag1", "Tag0 New1 Tag1"),
        ),
    ],
)
def test_only_what_is_new_in_a_sensor_map_remains(applied, stated, rest):
    assert without_leftovers(Maps(stated, {}), [Maps(applied, {})]).sensor_map == rest


def test_only_what_is_new_in_an_action_map_remains():
    applied = {"branches": ["new", 0], "options": {1: [0, 2]}}
    stated = {"branches": ["new", "0"], "options": {"1": ["0", "2"], "0": ["new", "0", "1"]}}
    assert without_leftovers(Maps({}, stated), [Maps({}, applied)]).action_map == {
        "options": {"0": ["new", "0", "1"]}
    }


def test_a_map_is_applied_once_however_many_runs_follow(tmp_path, caplog):
    first = weights(saved(PPO, tmp_path / "0"))[Part.ENCODER]
    runs = [saved(PPO, tmp_path / str(n + 1), transfer_path=tmp_path / str(n), **MOVED) for n in range(3)]
    encoders = [weights(run)[Part.ENCODER] for run in runs]
    assert not same(encoders[0], first) and same(encoders[0], encoders[1]) and same(encoders[0], encoders[2])
    assert caplog.text.count("not applied again") == 2


def test_a_leftover_does_not_hide_a_new_edit_from_the_search(tmp_path):
    saved(PPO, tmp_path / "old")
    saved(PPO, tmp_path / "new", transfer_path=tmp_path / "old", **MOVED)
    target = build(PPO, scene(6), transfer_path=tmp_path / "new", **MOVED)
    assert target.is_searching and target.supervision.players.mappings.transfer(0).mapping.links[
        0
    ].columns == (0, 1, 2, 3, 4)


def test_a_run_of_an_earlier_format_has_its_map_in_its_configuration(tmp_path):
    source = weights(saved(PPO, tmp_path))[Part.ENCODER]
    states = torch.load(path := tmp_path / "Agent/checkpoint.pt")
    del states["history"]["keys"]
    torch.save(states, path)
    (tmp_path / "configuration.yaml").write_text(
        yaml.dump({"behaviors": {"Agent": settings(PPO, **MOVED).as_dict()}})
    )
    assert same(weights(build(PPO, transfer_path=tmp_path, **MOVED))[Part.ENCODER], source)
