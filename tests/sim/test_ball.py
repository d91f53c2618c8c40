import numpy as np
import pytest

from mlagents_transfer.sim.scene import Action, Context
from mlagents_transfer.sim.scenes import ball, ball_camera
from mlagents_transfer.sim.scenes.ball_physics import Ball, nearest
from tests.sim.driving import make_scene

STILL = {0: Action((0.0, 0.0), ())}


def test_a_decision_turns_ten_degrees_at_most_and_stops_at_the_limit():
    state = Ball()
    state.run(50.0, 0.0, 5)
    assert state.rotation == pytest.approx((np.cos(np.radians(5)), 0, 0, np.sin(np.radians(5))))
    state.position = (0.0, 1000.0, 0.0)
    state.run(1.0, 0.0, 30)
    assert state.rotation[3] == pytest.approx(np.sin(np.radians(15)))


@pytest.mark.parametrize(
    ("point", "expected"),
    [((0, 3.5, 0), (1, 0, 1, 0)), ((2.8, 2.9, 0), (0.5, 0.6, 0.8, 0)), ((-2.4, 1, 2), (-0.1, -1, 0, 0))],
    ids=["face", "edge", "inside"],
)
def test_the_nearest_point_of_the_cube(point, expected):
    assert nearest(1, 0, 0, 0, *point) == pytest.approx(expected)


def test_every_full_episode_is_a_thousand_decisions_and_a_time_out(monkeypatch):
    monkeypatch.setattr(Ball, "drop", lambda self, rng: None)
    scene = make_scene("3DBall", agents=1)
    scene.reset()
    reports = [report for _ in range(2000) for report in scene.step(STILL)]
    ends = [(index, report.reward, report.timed_out) for index, report in enumerate(reports) if report.done]
    assert ends == [(999, 0.1, True), (2000, 0.1, True)]


def test_a_new_ball_drops_for_one_to_five_ticks_before_its_first_decision():
    scene, fallen, speeds = make_scene("3DBall", agents=1), False, set()
    scene.reset()
    for _ in range(3000):
        for report in scene.step(STILL):
            if fallen:
                speeds.add(round(report.obs[0][6] / (-9.81 * 0.02), 6))
            fallen = report.done
    assert speeds == {1, 2, 3, 4, 5}


def test_hard_stacks_run_from_oldest_to_newest_and_start_as_zeros():
    plain, hard = make_scene("3DBall", agents=1), make_scene("3DBallHard", agents=1)
    states = [plain.reset()[0].obs[0], plain.step(STILL)[0].obs[0]]
    hard.reset()
    positions, tilts = hard.step(STILL)[0].obs
    assert positions == (0,) * 21 + states[0][2:5] + states[1][2:5]
    assert tilts == (0,) * 14 + states[0][:2] + states[1][:2]
    assert not any(hard.reset()[0].obs[0][:24])


@pytest.mark.parametrize(("name", "radius"), [("3DBall", 1.5), ("3DBallHard", 1.0)])
def test_hard_reads_the_scale_only_at_start_up(name, radius):
    context, parameters = Context(agents=1), {"scale": 2.0}
    context.parameters.get = parameters.get
    scene = ball.build(name, context)
    scene.reset()
    parameters["scale"] = 3.0
    scene.reset()
    assert scene._balls[0].radius == radius


def test_a_ball_comes_to_rest_at_its_radius_without_bouncing():
    state = Ball()
    state.radius = 1.0
    state.run(0.0, 0.0, 50)
    assert (*state.position, *state.velocity) == pytest.approx((0, 3.5, 0, 0, 0, 0), abs=1e-6)


def test_the_camera_sees_the_ball_unless_the_cube_hides_it():
    def ball_pixels(position):
        state = Ball()
        state.position = position
        red, green, blue = ball_camera.render(state)
        return np.argwhere((red == green) & (green == blue) & (red > 100))

    # From the camera, (2, 3, 0) is 8.93 ahead, 2 to the right and 0.54 up. The focal length is 72.7 pixels.
    assert ball_pixels((2.0, 3.0, 0.0)).mean(axis=0) + 0.5 == pytest.approx((37.6, 58.3), abs=0.5)
    assert len(ball_pixels((0.0, -1.0, 3.0))) == 0
