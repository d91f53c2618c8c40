import math
import random

import numpy as np
import pytest

from mlagents_transfer.sim.player import build_scene, main
from mlagents_transfer.sim.scene import Action, Context
from mlagents_transfer.sim.scenes.forager_edits import EDITS
from mlagents_transfer.sim.scenes.forager_world import BLUE, BUSH, RED, ROCK
from tests.sim.driving import connect, first_returns, make_scene

RAYS, VECTOR, GRID, BUFFER = "RayPerceptionSensor", "VectorSensor_size6", "GridSensor-OneHot", "BufferSensor"
FORWARD, LEFT, RIGHT = 2, 1, 2
IDLE = Action((), (0, 0, 0))
MISS = [0, 0, 0, 1, 1]


def forager(edits="", observation=None, teacher=False, agents=8, seed=0):
    return build_scene(Context("Forager", agents, observation, teacher, edits.split(), random.Random(seed)))


def staged(things, edits="", observation=None, position=0, rotation=1):
    """What an agent senses among these (kind, x + z * 1j) things alone. By default it faces +z."""
    scene = forager(edits, observation, agents=1)
    idle = Action((), [0] * len(scene.reset()[0].behavior.branches))
    world = scene.world
    world.position[:], world.rotation[:], world.objects[:] = position, rotation, 100
    for kind, place in things:
        world.objects[0, np.flatnonzero((world.kinds[0] == kind) & (world.objects[0] == 100))[0]] = place
    return np.asarray(scene.step({0: idle})[0].obs[0], float)


def play(edits="", observation=None, teacher=False, translate=lambda *choices: choices, steps=110, seed=0):
    """Each sensor's (reports, ...) values by name, and the rewards, under fixed actions without `back`."""
    scene, rng = forager(edits, observation, teacher, seed=seed), random.Random(0)
    reports = scene.reset()
    behavior = reports[0].behavior
    for _ in range(steps):
        choices = [translate(rng.choice([0, 2, 2, 2]), 0, rng.choice([0, 1, 1, 2])) for _ in range(8)]
        reports += scene.step({n: Action([0] * behavior.continuous, own) for n, own in enumerate(choices)})
    seen = {sensor.name: np.array([r.obs[n] for r in reports]) for n, sensor in enumerate(behavior.sensors)}
    assert [values.shape[1:] for values in seen.values()] == [sensor.shape for sensor in behavior.sensors]
    return seen, [report.reward for report in reports]


@pytest.fixture(scope="module")
def base():
    seen, rewards = play()
    assert list(seen) == [RAYS, VECTOR]
    assert {-1, 0, 1} <= set(rewards)
    assert blocks(seen[RAYS]).any(axis=0).all()
    return seen


def blocks(rays, count=7):
    return rays.reshape(len(rays), count, -1)


def towards(degrees_right, distance):
    return distance * complex(math.sin(math.radians(degrees_right)), math.cos(math.radians(degrees_right)))


def test_rays_alternate_from_the_right_and_stop_at_the_first_object():
    things = [(RED, 3j), (BLUE, 4.5j), (BLUE, towards(70 / 3, 4)), (ROCK, towards(-70, 2.5))]
    # A cast of radius 0.3 touches an object of radius 0.5 at 0.8 from its centre. Rays are 5 long.
    expected = [[1, 0, 0, 0, 2.2 / 5], [0, 0, 1, 0, 3.2 / 5], MISS, MISS, MISS, MISS, [0, 0, 0, 0, 1.7 / 5]]
    assert staged(things) == pytest.approx(np.ravel(expected))


@pytest.mark.parametrize(
    ("place", "block"),
    [(0.48 + 4j, [1, 0, 0, 0, 3.36 / 5]), (0.81 + 5j, MISS), (5.9j, MISS), (-2j, MISS)],
    ids=["glancing", "beside", "too far", "behind"],
)
def test_the_middle_ray(place, block):
    assert staged([(RED, place)])[:5] == pytest.approx(block)


def test_rays_turn_with_the_agent_and_meet_walls():
    # Facing +x, with the wall ahead 3 from the cast's edge, and the one on the left 2.
    rays = staged([], position=8.7 + 9.7j, rotation=-1j).reshape(7, 5)
    one, two, three = np.radians([70 / 3, 140 / 3, 70])
    distances = [3, 3 / np.cos(one), 3 / np.cos(one), 3 / np.cos(two), 2 / np.sin(two), 5, 2 / np.sin(three)]
    assert 5 * rays[:, 4] == pytest.approx(distances)
    assert rays[:, 1].tolist() == [1, 1, 1, 1, 1, 0, 1]


def test_the_vector_is_in_the_agents_frame():
    scene = forager(agents=1)
    scene.reset()
    world = scene.world
    world.position[:], world.rotation[:], world.patch[:], world.red_is_good[:] = 0, -1j, 5.18 + 2.5j, False
    right, ahead, _, *rest = scene.step({0: Action((), (FORWARD, 0, 0))})[0].obs[1]
    assert [right, ahead, *rest] == pytest.approx([0, 0.18, -0.5, 1, -1])


@pytest.mark.parametrize(
    ("edit", "new_columns", "old_columns"),
    [
        ("add-tag", [0, 1, 2, 4, 5], [0, 1, 2, 3, 4]),
        ("insert-tag", [0, 2, 3, 4, 5], [0, 1, 2, 3, 4]),
        ("remove-tag", [0, 1, 2, 3], [0, 2, 3, 4]),
        ("reorder-tags", [0, 1, 2, 3, 4], [2, 1, 0, 3, 4]),
        ("add-tag insert-tag remove-tag reorder-tags", [0, 2, 4, 5], [2, 0, 3, 4]),
    ],
)
def test_a_tag_edit_recurs_in_every_block(base, edit, new_columns, old_columns):
    rays = blocks(play(edit)[0][RAYS])
    assert rays.shape[2] == new_columns[-1] + 1
    assert np.array_equal(rays[..., new_columns], blocks(base[RAYS])[..., old_columns])


def test_a_new_tag_names_what_was_hit_without_one():
    assert staged([(ROCK, 3j)], "add-tag")[:6] == pytest.approx([0, 0, 0, 1, 0, 0.44])
    assert staged([(BUSH, 3j)], "insert-tag")[:6] == pytest.approx([0, 1, 0, 0, 0, 0.44])


@pytest.mark.parametrize(
    ("edit", "count", "old_by_new"),
    [
        ("more-rays", 11, {0: 0, 9: 5, 10: 6}),
        ("double-rays", 13, {0: 0, 3: 1, 4: 2, 7: 3, 8: 4, 11: 5, 12: 6}),
        ("fewer-rays", 5, {0: 0, 3: 5, 4: 6}),
        ("ray-order", 7, dict(enumerate([5, 3, 1, 0, 2, 4, 6]))),
    ],
)
def test_only_rays_at_the_old_angles_survive(base, edit, count, old_by_new):
    new, old = blocks(play(edit)[0][RAYS], count), blocks(base[RAYS])
    assert {n: o for n in range(count) for o in range(7) if np.allclose(new[:, n], old[:, o])} == old_by_new


@pytest.mark.parametrize(
    ("edit", "old_columns"),
    [
        ("append-value", [0, 1, 2, 3, 4, 5, None]),
        ("insert-value", [0, 1, 2, None, 3, 4, 5]),
        ("remove-value", [0, 1, 3, 4, 5]),
        ("move-value", [5, 0, 1, 2, 3, 4]),
        ("append-value insert-value remove-value move-value", [5, 0, 1, None, 3, 4, None]),
    ],
)
def test_a_vector_edit_moves_the_old_values(base, edit, old_columns):
    values = play(edit)[0][f"VectorSensor_size{len(old_columns)}"].T
    sources = [[n for n, old in enumerate(base[VECTOR].T) if np.array_equal(new, old)] for new in values]
    assert sources == [[] if column is None else [column] for column in old_columns]
    assert values.std(axis=1).min() > 0.01


@pytest.mark.parametrize(("edit", "name"), [("stack-rays", RAYS), ("stack-vector", VECTOR)])
def test_a_stack_has_the_oldest_frame_first_and_starts_each_episode_empty(base, edit, name):
    stacks = play(edit)[0][f"StackingSensor_size3_{name}"][::8]
    frames = base[name][::8]
    for episode in slice(0, 101), slice(101, None):
        padded = np.pad(frames[episode], [(2, 0), (0, 0)])
        assert np.array_equal(stacks[episode], np.hstack([padded[:-2], padded[1:-1], padded[2:]]))


def test_a_renamed_sensor_and_a_new_one_sort_by_name(base):
    seen, _ = play("rename-rays add-sensor")
    assert list(seen) == ["AgentCompass", VECTOR, "WhiskerSensor"]
    assert np.array_equal(seen["WhiskerSensor"], base[RAYS])
    assert np.linalg.norm(seen["AgentCompass"], axis=1) == pytest.approx(1)


def test_scramble_keeps_names_and_shapes_but_no_column(base):
    seen, _ = play("scramble")
    assert list(seen) == list(base)
    for name, old in base.items():
        size = old.shape[1]
        assert np.abs(np.corrcoef(seen[name].T, old.T)[:size, size:]).max(axis=0).mean() < 0.8
        inputs = np.c_[old, np.ones(len(old))]
        mixing = np.linalg.lstsq(inputs, np.arctanh(seen[name]), rcond=None)[0]
        # The mixture is the same under another seed.
        other = play(seed=1, steps=0)[0][name]
        assert np.tanh(other @ mixing[:-1] + mixing[-1]) == pytest.approx(
            play("scramble", seed=1, steps=0)[0][name]
        )


@pytest.mark.parametrize(
    ("edit", "branches", "continuous", "translate"),
    [
        ("add-option", (4, 2, 3), 0, lambda move, lean, turn: (move, lean, turn)),
        ("insert-option", (3, 2, 4), 0, lambda move, lean, turn: (move, lean, [0, 1, 3][turn])),
        ("remove-option", (2, 2, 3), 0, lambda move, lean, turn: (move // 2, lean, turn)),
        ("add-branch", (3, 2, 3, 3), 0, lambda move, lean, turn: (move, lean, turn, 0)),
        ("remove-branch", (3, 3), 0, lambda move, lean, turn: (move, turn)),
        ("add-actuator", (3, 3, 2, 3), 0, lambda move, lean, turn: (0, move, lean, turn)),
        ("add-continuous", (3, 2, 3), 2, lambda move, lean, turn: (move, lean, turn)),
    ],
)
def test_equivalent_actions_play_the_same_episodes(base, edit, branches, continuous, translate):
    behavior = forager(edit).reset()[0].behavior
    assert (behavior.branches, behavior.continuous) == (branches, continuous)
    seen, _ = play(edit, translate=translate)
    assert all(np.array_equal(seen[name], base[name]) for name in base)


def test_every_option_and_continuous_action_does_something_of_its_own():
    def outcome(continuous=(0, 0), branch=0, option=0):
        scene = forager("add-option insert-option add-branch add-actuator add-continuous", agents=1)
        scene.reset()
        scene.step({0: Action(continuous, [option * (n == branch) for n in range(5)])})
        return scene.world.position[0], scene.world.rotation[0]

    options = [outcome(branch=n, option=o) for n, size in enumerate([3, 4, 2, 4, 3]) for o in range(1, size)]
    assert len({outcome(), outcome((0.5, 0)), outcome((0, 0.5)), *options}) == 3 + len(options)
    assert outcome((9, -9)) == outcome((1, -1))


def test_the_grid_turns_with_the_agent():
    # Facing +x, so the berry is 2 ahead and 1 to the right, and the wall begins 4 ahead. Cells are 0.5 wide.
    red, wall, blue = staged([(RED, 10 - 1j)], observation="grid", position=8, rotation=-1j)
    assert red[11:13, 13:15].all() and not blue.any()
    assert red[10:14, 12:16].sum() == red.sum()
    assert wall[:, 18:].all() and not wall[:, :18].any()


def test_a_grid_cell_shows_its_nearest_tagged_object():
    things = [(ROCK, 2.2j), (RED, 2.3j)]
    assert staged(things, observation="grid")[:, 10, 14].tolist() == [1, 0, 0]
    assert staged(things, "add-tag", "grid")[:, 10, 14].tolist() == [0, 0, 0, 1]


def test_grid_edits_keep_the_centre_and_permute_channels():
    old = play("", "grid")[0][GRID]
    new = play("larger-grid reorder-tags", "grid")[0][GRID]
    assert new.shape[1:] == (3, 24, 24)
    assert np.array_equal(new[:, ::-1, 2:22, 2:22], old)


def test_the_buffer_lists_berries_in_sight_nearest_first():
    things = [(RED, 4j), (BLUE, -1.5 - 2j), (RED, 6), (ROCK, 2)]
    expected = np.array([[-0.3, -0.4, 0.5, 0, 1], [0, 0.8, 0.8, 1, 0]] + [[0] * 5] * 8)
    assert staged(things, "", "buffer") == pytest.approx(expected[:6, [0, 1, 3, 4]])
    assert staged(things, "more-rows insert-column", "buffer") == pytest.approx(expected)


@pytest.mark.parametrize(("observation", "name"), [("grid", GRID), ("buffer", BUFFER)])
def test_the_teachers_sensor_is_the_sources_rays(base, observation, name):
    assert list(play("", observation, steps=0)[0]) == [name, VECTOR]
    seen, _ = play("", observation, teacher=True)
    assert list(seen) == [name, RAYS, VECTOR]
    assert np.array_equal(seen[RAYS], base[RAYS])


def test_an_episode_times_out_after_a_hundred_steps():
    scene = forager(agents=1)
    scene.reset()
    messages = [scene.step({0: IDLE}) for _ in range(200)]
    assert [len(message) for message in messages] == ([1] * 99 + [2]) * 2
    assert [(report.done, report.timed_out) for report in messages[-1]] == [(True, True), (False, False)]


def test_the_seed_decides_the_episodes(base):
    assert np.array_equal(play()[0][VECTOR], base[VECTOR])
    assert not np.array_equal(play(seed=1)[0][VECTOR], base[VECTOR])


def seek(report):
    """Turn to the nearest good berry in sight, or else to the patch. Stop before a bad one."""
    rays = np.reshape(report.obs[0], (7, 5))
    *_, patch_right, _, colour = report.obs[1]
    good, bad = (0, 2) if colour > 0 else (2, 0)
    sides = [0, 1, -1, 2, -2, 3, -3]
    in_sight = [(ray[4] + 0.03 * abs(side), side) for ray, side in zip(rays, sides, strict=True) if ray[good]]
    side = min(in_sight)[1] if in_sight else patch_right
    if any(ray[bad] and ray[4] < 0.15 for ray in rays[:3]):
        return Action((), (0, 0, LEFT))
    return Action((), (FORWARD, 0, RIGHT if side > 0 else LEFT if side < 0 else 0))


def returns(scene, choose):
    return np.array(first_returns(scene, lambda reports: [choose(report) for report in reports]))


def test_a_script_earns_well_and_random_play_does_not():
    rng = random.Random(0)
    assert returns(forager(agents=64), seek).mean() > 6
    wandering = returns(forager(agents=256), lambda _: Action((), [rng.randrange(n) for n in (3, 2, 3)]))
    assert abs(wandering.mean()) < 0.3


@pytest.mark.parametrize("edit", ["reorder-tags", "move-value", "ray-order"])
def test_an_edit_that_keeps_the_shapes_ruins_the_script(edit):
    assert returns(forager(edit, agents=64), seek).mean() < 3


def test_reward_scale_multiplies_rewards():
    plain = returns(make_scene("Forager"), seek)
    assert plain.any()
    assert returns(make_scene("Forager", reward_scale=0.25), seek) == pytest.approx(plain / 4)


def test_edits_combine_in_any_order_and_reach_the_trainer():
    edits = [name for name in EDITS if name not in ("more-rays", "fewer-rays", "more-rows", "insert-column")]
    flags = ["--edit", ",".join(edits[:1:-1]), "--edit", ",".join(edits[:2])]
    with connect("--scene", "Forager", "--observation", "grid", "--teacher-sensor", *flags) as env:
        ((name, spec),) = env.behavior_specs.items()
        grids = env.get_steps(name)[0].obs[1]
    assert [(sensor.name, sensor.shape) for sensor in spec.observation_specs] == [
        ("AgentCompass", (2,)),
        (GRID, (5, 24, 24)),
        ("StackingSensor_size3_VectorSensor_size6", (18,)),
        ("StackingSensor_size3_WhiskerSensor", (3 * 13 * 7,)),
    ]
    assert tuple(spec.action_spec) == (2, (3, 3, 4, 3))
    assert len(grids) == 16 and np.unique(grids).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--edit add-tags", "no --edit 'add-tags'. Choose from reorder-tags, "),
        ("--edit add-tag,", "no --edit ''"),
        ("--edit more-rays --edit fewer-rays", "more-rays and fewer-rays each set the number of rays"),
        ("--edit larger-grid", "larger-grid needs --observation grid."),
        ("--edit more-rays --observation grid", "more-rays needs --observation rays."),
        ("--edit add-tag --observation buffer", "add-tag needs --observation rays or grid."),
        ("--observation camera", "no --observation 'camera'. Choose from rays, grid, buffer."),
        ("--teacher-sensor", "--teacher-sensor needs --observation grid or buffer."),
        ("--scene Goal2D --edit add-tag", "Goal2D has no edits."),
    ],
)
def test_bad_flags_are_explained(capsys, flags, message):
    assert main(["--scene", "Forager", "--wait", "1", *flags.split()]) == 2
    assert message in capsys.readouterr().err
