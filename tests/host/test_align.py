import pytest
import torch

from mlagents_transfer.host.launch import PLAYER
from tests.running import toy

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
)


def config(trainer_type, steps, **keys):
    top = {"reward_signals": {"extrinsic": {"gamma": 0.9}}}
    network = {"hidden_units": 32, "num_layers": 2, "normalize": True}
    return {"behaviors": {"Goal2D": toy(trainer_type, steps, network, top, **keys)}}


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_the_skill_crosses_to_a_view_with_no_sensor_in_common(project, device):
    """The target's RL has a learning rate of 0, so all that it gains comes from the source."""
    quick = {"learning_rate": 0.003, "tau": 0.05, "init_entcoef": 0.05, "buffer_size": 6000}
    flags, scene = ["--torch-device", device], "Goal2D --observation nonlinear"
    project.learn(config("sac_transfer", 6000, **quick), *flags, env=PLAYER, scene="Goal2D", run="old")
    target = config("ppo_transfer", 5000, learning_rate=0)
    log = project.learn(target, "--initialize-from", "old", *flags, env=PLAYER, scene=scene)
    assert "method: work out" in log and "trial 1 ended" in log
    # 6.5 to 8.8 over 4 seeds, and -3.7 with no source.
    assert project.curve(behavior="Goal2D")[-2:].mean() > 3
