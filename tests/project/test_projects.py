"""Reading an agent from a project, as it is and as it was."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

from benchmarks.unity_files import (
    AGENT,
    EYES,
    PREFAB_GUID,
    RAYS,
    commit,
    game_object,
    instance,
    script,
    write_asset,
    write_project,
)
from mlagents_transfer.cli import main
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.model.unity_model import UnityModel
from mlagents_transfer.project.agents import RAYS_2D
from mlagents_transfer.project.project import NoSetupError, Wanted, project_at, projects_near
from mlagents_transfer.project.setups import check_places
from mlagents_transfer.sources.opening import open_source
from tests.agents import PPO, build, saved, scene, section, settings
from tests.methods.test_edits import policy_of

OLD = scene(("RayPerceptionSensor", 35), 6, continuous=0, branches=(3, 2, 3))
REVERSED = tuple(5 * ray + place for ray in range(7) for place in (2, 1, 0, 3, 4))
HOUR = 3600


def setup_in(folder):
    project_at.cache_clear()
    return project_at(folder).find(Wanted("Forager", None, None)).setup


def scene_of(game, objects):
    write_asset(game / "Assets/Field.unity", objects, "5c" * 16)
    return setup_in(game)


@pytest.fixture
def game(tmp_path):
    return write_project(tmp_path / "work/Game")


@pytest.fixture
def old(tmp_path, game):
    """A stock run of an hour ago, on a project that was committed before it."""
    commit(game, time.time() - 2 * HOUR)
    saved("ppo", tmp_path / "old", OLD, learning_rate=0.002)
    os.utime(tmp_path / "old/Agent/checkpoint.pt", (time.time() - HOUR,) * 2)
    return tmp_path / "old/Agent/checkpoint.pt"


def transfer(old, game, spec=OLD, **keys):
    project_at.cache_clear()
    return Transfer.of(open_source(old), "Forager", spec, settings(PPO, unity_project=str(game), **keys))


def said(found):
    return "\n".join(found.changes())


def test_an_override_sets_a_lists_size_and_items_and_a_tag_stays_text(game):
    tags = [(RAYS, "m_DetectableTags.Array.size", 4), (RAYS, "'m_DetectableTags.Array.data[3]'", "No")]
    stale = [(RAYS, "m_DetectableTags.Array.data[7]", "Old"), (RAYS, "m_RayLength", 7.5)]
    rays = scene_of(game, instance(1000, [*stale, *tags[::-1]])).sensors[0]
    assert (rays.tags, rays.shape, rays.settings["Ray Length"]) == (("Red", "Wall", "Blue", "No"), (42,), 7.5)


def test_a_variant_in_a_scene_has_both_layers_of_overrides(game):
    write_asset(game / "Assets/Tall.prefab", instance(77, [(RAYS, "m_RaysPerDirection", 1)]), "7a" * 16)
    rays = scene_of(game, instance(1000, [(77 ^ RAYS, "m_ObservationStacks", 2)], "7a" * 16)).sensors[0]
    assert (rays.full_name, rays.shape) == ("StackingSensor_size2_RayPerceptionSensor", (30,))


def test_a_sensor_may_be_switched_off_removed_or_added_in_a_scene(game):
    assert len(scene_of(game, instance(1000, [(EYES, "m_IsActive", 0)])).sensors) == 1
    removed = f"m_RemovedComponents:\n    - {{fileID: {RAYS}, guid: {PREFAB_GUID}, type: 3}}"
    assert len(scene_of(game, instance(1000).replace("m_RemovedComponents: []", removed)).sensors) == 1
    stripped = (
        f"--- !u!4 &-55 stripped\nTransform:\n  m_CorrespondingSourceObject: {{fileID: {AGENT + 1}}}\n"
        "  m_PrefabInstance: {fileID: 1000}\n"
    )
    child = game_object(10, 500).replace("501", "-55") + script(12, 10, RAYS_2D, "sensorName: antenna")
    names = [sensor.name for sensor in scene_of(game, instance(1000) + stripped + child).sensors]
    assert names == ["antenna", "RayPerceptionSensor", "VectorSensor_size6"]


def test_agents_that_disagree_are_not_used_unless_a_scene_is_named(game):
    write_asset(game / "Assets/Other.unity", instance(1000, [(RAYS, "m_RayLength", 9)]), "0e" * 16)
    with pytest.raises(NoSetupError, match=r"Field.unity, Assets/Other.unity have different settings"):
        setup_in(game)
    assert setup_in(game / "Assets/Other.unity").sensors[0].settings["Ray Length"] == 9


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        (lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), None),
        (lambda data: b"\0\0\x10\x22" + bytes(range(256)), "not saved as text"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\nsize 1\n", "only a Git LFS pointer"),
        (lambda data: data.replace(b"  m_Sensor", b"<<<<<<< HEAD\n  m_Sensor"), "damaged"),
    ],
    ids=["windows", "binary", "lfs", "merge"],
)
def test_files_in_another_form_give_the_same_or_one_sentence(old, game, change, sentence):
    write_project(game, "reorder-tags")
    for path in (game / "Assets").iterdir():
        path.write_bytes(
            change(path.read_bytes()) if path.suffix != ".meta" or not sentence else path.read_bytes()
        )
    found = transfer(old, game)
    assert (found.mapping.links[0].columns == REVERSED) == (sentence is None)
    assert sentence is None or sentence in found.changes()[0]


def test_shapes_that_the_player_did_not_send_are_not_trusted(old, game):
    found = transfer(old, write_project(game, "reorder-tags", "add-tag"))
    assert found.mapping.keeps_inputs and "has other sensors or actions: RayPerceptionSensor (42)" in said(
        found
    )


def test_git_gives_a_stock_sources_settings_and_nothing_is_changed_or_run(old, game, tmp_path):
    write_project(game, "reorder-tags", "wider-rays", decision_period=3)
    for key in ("core.fsmonitor", "core.pager", "diff.external", "gpg.program", "core.sshCommand"):
        subprocess.run(["git", "-C", game, "config", key, f"touch {tmp_path / 'ran'}"], check=True)
    files = {path: path.read_bytes() for path in game.rglob("*") if path.is_file()}
    found = transfer(old, game)
    assert "has its tags in another order, and its rays now span 90 degrees, not 70." in said(found)
    assert "Decision Period is now 3, not 5." in said(found) and "compared with commit " in said(found)
    assert found.is_settled and found.mapping.links[0].columns == REVERSED
    assert [found.through(guess).mapping.keeps_inputs for guess in found.other_readings] == [True]
    assert files == {path: path.read_bytes() for path in game.rglob("*") if path.is_file()}
    assert not (tmp_path / "ran").exists()


def test_commits_on_both_sides_of_the_run_leave_a_doubt(old, game):
    commit(write_project(game, "reorder-tags"), time.time() - HOUR / 2)
    found = transfer(old, game)
    assert found.mapping.links[0].columns == REVERSED and "may have had the settings of commit" in said(found)


def test_files_that_are_older_than_the_run_were_its_own_whatever_git_has(old, game):
    for path in (write_project(game, "reorder-tags") / "Assets").iterdir():
        os.utime(path, (time.time() - 1.5 * HOUR,) * 2)
    found = transfer(old, game)
    assert found.mapping.keeps_inputs and "The Inspector shows no edit." in said(found)


def test_without_a_history_one_sentence_asks_for_a_copy(old, game, tmp_path, monkeypatch):
    copy = shutil.copytree(game, tmp_path / "copies/Game")
    commit(write_project(game, "add-tag"), time.time())
    shallow, new = (
        tmp_path / "copies/Shallow",
        scene(("RayPerceptionSensor", 42), 6, continuous=0, branches=(3, 2, 3)),
    )
    subprocess.run(["git", "clone", "-q", "--depth=1", game.as_uri(), shallow], check=True)
    assert "and this clone is shallow. If you have an older copy" in said(transfer(old, shallow, new))
    monkeypatch.setenv("PATH", "")
    assert "git is not installed" in said(transfer(old, game, new))
    assert "gained the tag Rock" in said(transfer(old, game, new, old_unity_project=str(copy)))


def test_a_run_of_ours_keeps_its_settings_and_a_resume_tells_of_an_edit(game, tmp_path, caplog):
    keys = {"unity_project": str(game)}
    saved(PPO, tmp_path / "ours", OLD, **keys)
    project_at.cache_clear()
    write_project(game, "reorder-tags")
    found = transfer(tmp_path / "ours/Agent/checkpoint.pt", game)
    assert found.mapping.links[0].columns == REVERSED and "compared with the source's record" in said(found)
    build(PPO, OLD, tmp_path / "ours", resume=True, **keys)
    assert "edited since its checkpoint:\n\tRayPerceptionSensor has its tags in another order." in caplog.text


def test_the_config_adds_to_the_files_and_overrules_them(old, game):
    new = scene(("RayPerceptionSensor", 42), 6, continuous=0, branches=(3, 2, 3))
    write_project(game, "add-gold")
    merged = transfer(old, game, new, sensor_map={"RayPerceptionSensor": {"tag_sources": {"Gold": "Red"}}})
    assert merged.mapping.links[0].merged[0][:5] == (3, -1, -1, -1, -1) and "Gold stands for Red" in said(
        merged
    )
    stated = transfer(old, game, new, sensor_map={"obs_0": {"new_columns": ["0-6"]}})
    assert stated.mapping.links[0].columns == tuple(range(7, 42))


def test_a_tag_that_was_replaced_in_its_place_is_read_both_ways(old, game):
    path = game / "Assets/Forager.prefab"
    path.write_text(path.read_text().replace("- Wall", "- wall"))
    found = transfer(old, game)
    assert found.mapping.keeps_inputs and found.left_open == [
        "The files do not show whether wall stands for Wall."
    ]
    path.write_text(path.read_text().replace("- wall", "- Lava"))
    assert "tag_sources" not in transfer(old, game).other_readings[0].sensor_map["RayPerceptionSensor"]


def hits(length):
    """What rays of this length send, for the same things at the same distances."""
    rng = np.random.default_rng(0)
    distances, tags = rng.uniform(0, 12, (50, 7, 1)), np.eye(4)[rng.integers(3, size=(50, 7))]
    rays = np.where(distances > length, [0, 0, 0, 1, 1], np.dstack([tags, distances / length]))
    return [rays.reshape(50, 35).astype("f"), rng.random((50, 6), "f")], distances


def test_longer_rays_are_exact_for_a_model_that_is_adapted_from_the_files_alone(
    old, game, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(write_project(game, "longer-rays").parent)
    Path("Forager.yaml").write_text(yaml.safe_dump({"behaviors": {"Forager": section(PPO)}}))
    assert main(["adapt", "Forager.yaml", "--initialize-from", str(old), "--out", "new.onnx"]) == 0
    assert "RayPerceptionSensor: its rays now reach 10, not 5." in capsys.readouterr().out
    np.testing.assert_allclose(
        transfer(old, game).mapping.source_obs(hits(10)[0])[0], hits(5)[0][0], atol=1e-6
    )
    before, after = (
        UnityModel(path).act(OLD, hits(length)[0], deterministic=True)[0].discrete
        for path, length in ((tmp_path / "old/Agent.onnx", 5), ("new.onnx", 10))
    )
    assert (before == after).all() and np.ptp(before, axis=0).any()
    assert main(["inspect", str(old)]) == 0


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("length", [4, 10])
def test_a_graft_is_exact_for_whatever_both_lengths_see_alike(tmp_path, normalize, length):
    spec, network = scene(("RayPerceptionSensor", 35), 6), {"normalize": normalize}
    source = saved(PPO, tmp_path / "old", spec, network=network, learning_rate=0.002)
    edit = {"old_ray_length": 5, "new_ray_length": length, "old_rays_per_direction": 3}
    grafted = build(PPO, spec, transfer_path=tmp_path / "old", network=network, sensor_map={"obs_0": edit})
    (now, distances), (before, _) = hits(length), hits(5)
    is_alike = np.repeat((distances > 5) == (distances > length), 5, axis=2).reshape(50, 35)
    now[0], before[0] = (
        np.where(is_alike, x[0], np.tile(np.float32([0, 0, 0, 1, 1]), 7)) for x in (now, before)
    )
    expected = policy_of(source, before).mean.detach()
    np.testing.assert_allclose(policy_of(grafted, now).mean.detach(), expected, atol=1e-5)
    assert (policy_of(source, now).mean - expected).abs().max() > 1e-3


def test_the_project_is_found_around_or_beside_and_its_library_is_left_alone(game, tmp_path, monkeypatch):
    (game.parent / "config").mkdir()
    assert (
        projects_near([game / "Assets"])
        == projects_near([tmp_path / "none", game.parent / "config"])
        == [game]
    )
    write_asset(game / "Library/Cache.unity", instance(1, [(RAYS, "m_RayLength", 9)]), "11" * 16)
    write_asset(game / "Assets/Samples~/Old.unity", instance(1, [(RAYS, "m_RayLength", 9)]), "12" * 16)
    opened, read = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: opened.append(path) or read(path))
    assert setup_in(game.parent).sensors[0].settings["Ray Length"] == 5
    assert opened and not any("Library" in path.parts for path in opened)
    with pytest.raises(UserError, match="unity_project must name"):
        check_places(settings(PPO, unity_project="Gmae").hyperparameters)
