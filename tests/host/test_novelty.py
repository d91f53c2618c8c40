from mlagents_transfer.sources.events import read_points
from tests.agents import PPO
from tests.running import toy


def test_a_pool_of_a_run_and_a_behaviour_reaches_tensorboard(project):
    project.learn(toy("ppo"), run="old")
    config = {name: toy(PPO, 1024, novelty={"pool": ["old", "Toy", "Other"]}) for name in ("Toy", "Other")}
    log = project.learn({"behaviors": config}, scene=[{}, {"name": "Other"}])
    assert "Toy plays unlike" in log and "Other ends at a novelty of" in log
    last = read_points(project.results / "run/Toy")[-1].scalars
    assert {"Novelty/Target", "Novelty/Mean", "Novelty/Multiplier"} <= set(last)


def test_a_missing_or_overwritten_member_is_refused_before_the_player_starts(project):
    assert "novelty.pool takes" in project.start(toy(PPO, novelty={"pool": ["old"]})).refused()
    assert "would overwrite run" in project.start(toy(PPO, novelty={"pool": ["run"]})).refused()
    assert not project.results.exists()
