import numpy as np
import pytest
from torch.utils.tensorboard import SummaryWriter

from mlagents_transfer.sources.level import ELO, GROUP_REWARD, REWARD, read_level


def test_the_level_is_that_of_the_last_tenth_up_to_the_checkpoint(tmp_path):
    with SummaryWriter(tmp_path / "Agent") as writer:
        for step, returns in {100: [0, 2], 950: [4, 8], 1000: [7, 11, 7, 11], 2000: [50, 50]}.items():
            writer.add_scalar(REWARD, np.mean(returns), step)
            writer.add_histogram(f"{REWARD}_hist", np.array(returns), step)
    level = read_level(tmp_path / "Agent", 1005)
    assert level[:4] == pytest.approx((1, 8, 2, 2 / 6**0.5)) and not level.is_rough
    assert read_level(tmp_path / "Agent", 500).is_rough and read_level(tmp_path / "Agent", 50) is None


def test_a_teams_reward_counts_and_self_play_has_no_level(tmp_path, write_events):
    write_events(tmp_path / "Team", {10: {REWARD: 1, GROUP_REWARD: 2}})
    write_events(tmp_path / "Rival", {10: {REWARD: 1, ELO: 1200}})
    assert read_level(tmp_path / "Team", None)[1::3] == (3, True)
    assert read_level(tmp_path / "Rival", None) is None
