import pytest

from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting.runs import (
    GRADIENT_STEPS,
    GROUP_REWARD,
    REWARD,
    read_curve,
    read_run,
)


def test_a_finished_run(tmp_path, write_run):
    folder = write_run(tmp_path / "first", [1, 2, 3], seed=7, extra={GRADIENT_STEPS: 40})
    for path in (folder, folder / "Ball"):
        run = read_run(path)
        assert (run.arm, run.seed, run.behavior, run.status) == ("first", 7, "Ball", "finished")
        assert (run.curve.steps.tolist(), run.curve.returns.tolist()) == ([100, 200, 300], [1, 2, 3])
        assert (run.curve.seconds.tolist(), run.curve.gradient_steps) == ([2, 4, 6], 40)


def test_a_resumed_run_replaces_repeated_steps_and_skips_the_pause(tmp_path, write_events):
    write_events(tmp_path / "Ball", {100: {REWARD: 1}, 200: {REWARD: 2}, 300: {REWARD: 3}}, start=999)
    write_events(tmp_path / "Ball", {200: {REWARD: 20}}, start=5000, first_step=100)
    curve = read_curve(tmp_path, "Ball")
    assert (curve.returns.tolist(), curve.seconds.tolist()) == ([1, 20], [2, 4])


def test_a_file_cut_at_any_byte_gives_the_start_of_the_curve(tmp_path, write_events):
    path = write_events(tmp_path / "Ball", {100: {REWARD: 1}, 200: {REWARD: 2}})
    whole, seen = path.read_bytes(), set()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        seen.add(tuple(read_curve(tmp_path, "Ball").returns))
    assert seen == {(), (1,), (1, 2)}


def test_summaries_past_max_steps_are_left_out(tmp_path, write_run):
    run = read_run(write_run(tmp_path, [1, 2, 3], max_steps=200))
    assert (run.status, run.curve.total_steps, run.curve.returns.tolist()) == ("finished", 200, [1, 2])


def test_group_reward_is_part_of_the_return(tmp_path, write_run):
    assert read_run(write_run(tmp_path, [1], extra={GROUP_REWARD: 4})).curve.returns.tolist() == [5]


def test_runs_that_did_not_end_well(tmp_path, write_run, write_events):
    early = read_run(write_run(tmp_path / "early", [1, 2], max_steps=1000))
    assert (early.status, early.error) == ("stopped", "it stopped at step 200 of 1,000")
    assert read_run(write_run(tmp_path / "nan", [1, float("nan")])).status == "failed"
    assert read_run(write_run(tmp_path / "empty", [])).status == "failed"
    write_events(tmp_path / "killed" / "Ball", {100: {REWARD: 1}})
    assert read_run(tmp_path / "killed").status == "stopped"


def test_the_wrong_folder_or_behaviour_is_refused(tmp_path, write_run):
    write_run(tmp_path / "run", [1], behavior="Goalie")
    write_run(tmp_path / "run", [2], behavior="Striker")
    assert read_run(tmp_path / "run", behavior="Goalie").curve.returns.tolist() == [1]
    for folder, behavior, message in [
        ("run", None, "several behaviours: Goalie, Striker"),
        ("run", "Ball", "no behaviour Ball"),
        ("missing", None, "not a folder"),
        (".", None, "holds no ML-Agents run"),
    ]:
        with pytest.raises(UserError, match=message):
            read_run(tmp_path / folder, behavior=behavior)
