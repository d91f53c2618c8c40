"""From stock to ours and back, weight for weight."""

import numpy as np
import pytest
import torch

from mlagents_transfer.checkpoint.reading import read_checkpoint
from mlagents_transfer.config.layout import Part
from mlagents_transfer.errors import UserError
from mlagents_transfer.model.unity_model import UnityModel
from mlagents_transfer.trainers.to_stock import stock_settings, stock_trainer
from tests.agents import MEMORY, PAPER, POCA, PPO, SAC, build, same, saved, scene, train, weights
from tests.methods.test_edits import policy_of, some_obs

EVERYTHING = scene(("Buffer", 4, 3), ("Eye", 3, 20, 20), ("Goal", 2), 5, branches=(3, 2))
CASES = {
    "ppo": (PPO, EVERYTHING, {}),
    "sac": (SAC, EVERYTHING, {}),
    "poca": (POCA, scene(5, branches=(2,)), {}),
    "memory": (PPO, scene(5), {"network": MEMORY}),
    "shared critic": (PPO, scene(5), {"shared_critic": True}),
    "curiosity": (PPO, scene(5), {"top": {"reward_signals": {"extrinsic": {}, "curiosity": {}}}}),
}


def to_stock(trainer, old, new):
    checkpoint = read_checkpoint(old / "Agent/checkpoint.pt")
    stock = stock_trainer(checkpoint, stock_settings(checkpoint, trainer.trainer_settings), new / "Agent")
    stock.model_saver.copy_final_model(stock.model_saver.save_checkpoint("Agent", checkpoint.step)[0])


@pytest.mark.parametrize("case", CASES)
def test_stock_resumes_an_export_and_we_resume_that_with_the_same_weights(tmp_path, caplog, case):
    trainer_type, spec, keys = CASES[case]
    ours = saved(trainer_type, tmp_path / "ours", spec, learning_rate=0.002, **keys)
    to_stock(ours, tmp_path / "ours", tmp_path / "stock")
    caplog.clear()
    stock = build(trainer_type.removesuffix("_transfer"), spec, tmp_path / "stock", resume=True, **keys)
    assert stock.get_step == 64 and "Initializing" not in caplog.text and "Ignoring" not in caplog.text
    own, theirs = (
        UnityModel(tmp_path / run / "Agent.onnx").act(spec, some_obs(spec), deterministic=True)[0]
        for run in ("ours", "stock")
    )
    squash = np.tanh if trainer_type == SAC else np.asarray  # stock leaves it out of this output
    np.testing.assert_allclose(own.continuous, squash(theirs.continuous), atol=1e-5)
    assert (own.discrete == theirs.discrete).all()
    back = build(trainer_type, spec, tmp_path / "stock", resume=True, **keys)
    assert back.get_step == 64
    for part in (Part.NORMALIZER, Part.ENCODER, Part.POLICY, Part.VALUE):
        torch.testing.assert_close(weights(back)[part], weights(ours)[part])
    assert not same(weights(train(back))[Part.ENCODER], weights(ours)[Part.ENCODER]) or trainer_type == SAC


def test_columns_that_a_graft_added_keep_their_statistics(tmp_path):
    saved(PPO, tmp_path / "old", scene(5))
    ours = saved(PPO, tmp_path / "ours", scene(7), transfer_path=tmp_path / "old", search_episodes=0)
    ours.optimizer.networks.encoder.body.hidden[0].weight.data[5:] = 1
    ours.save_model()
    to_stock(ours, tmp_path / "ours", tmp_path / "stock")
    obs = some_obs(scene(7))
    found = UnityModel(tmp_path / "stock/Agent.onnx").act(scene(7), obs, deterministic=True)[0].continuous
    np.testing.assert_allclose(found, policy_of(ours, obs).mean.detach() / 3, atol=1e-5)


def test_a_network_that_stock_lacks_is_refused_with_its_key(tmp_path):
    with pytest.raises(UserError, match=r"no form for the network of Agent, because of .*feature_size"):
        to_stock(saved(PPO, tmp_path, **PAPER), tmp_path, tmp_path / "stock")
