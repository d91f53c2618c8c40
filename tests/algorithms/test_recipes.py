"""The keys with which the paper's two recipes are written."""

import pytest
import torch
from mlagents.trainers.buffer import BufferKey
from torch.nn import functional

from mlagents_transfer.config.layout import Part
from mlagents_transfer.errors import UserError
from tests.agents import PAPER, PPO, SAC, a_batch, build, moved, saved, scene, train
from tests.algorithms.test_gradients import terms

UNIT = PAPER | {"unit_latent": True, "reuse_encoder": True}
CART = UNIT | {"model_input": "per_action", "forward_layers": 0, "model_loss": "huber", "detach_next": True}
BALL = UNIT | {"model_input": "product", "model_loss": "mse", "detach_next": False}
DISCRETE = scene(continuous=0, branches=(3,))


def test_the_latent_has_length_one(trainer_type):
    trainer = build(trainer_type, **UNIT)
    z = trainer.optimizer.networks.encoder(a_batch(trainer).obs).mean
    assert z.norm(dim=1).tolist() == pytest.approx([1] * 16)


def test_each_action_has_a_linear_map_of_its_own():
    models = build(SAC, DISCRETE, **CART).optimizer.networks.models

    def slope(action, z):
        def predict(z):
            return models.dynamics(z, models.join(z, torch.eye(3)[[action]])).mean

        return torch.autograd.functional.jacobian(predict, z)

    here, there = torch.randn(2, 1, 4)
    torch.testing.assert_close(slope(0, here), slope(0, there))
    assert not torch.allclose(slope(0, here), slope(1, here))


@pytest.mark.parametrize("keys", [CART, BALL], ids=["CartPole", "3DBall"])
def test_a_targets_loss_and_its_gradient_are_the_recipes(trainer_type, tmp_path, keys):
    saved(trainer_type, tmp_path, DISCRETE, **keys)
    trainer = build(trainer_type, DISCRETE, transfer_path=tmp_path, train_model=False, **keys)
    found, batch = terms(trainer)
    encoder, models = trainer.optimizer.networks.encoder, trainer.optimizer.networks.models
    z, next_z = encoder(batch.obs).mean, encoder(batch.next_obs).mean
    action = models.action_encoder(functional.one_hot(batch.discrete[:, 0], 3).float())
    reward = batch[BufferKey.ENVIRONMENT_REWARDS]
    if keys is CART:
        joined = models.join(z, action)
        expected = functional.huber_loss(models.dynamics(z, joined).mean, next_z.detach())
        expected = expected + functional.huber_loss(models.reward(joined)[:, 0], reward)
    else:
        expected = (models.dynamics(z, z * action).mean - next_z).square().mean()
        expected = expected + ((z * action).sum(1) - reward).square().mean()
    weights = list(encoder.parameters())
    torch.testing.assert_close(found["Model"], expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights) for loss in (found["Model"], expected)))


def test_the_weight_falls_to_nothing():
    trainer = build(PPO, model_weight=10, model_weight_schedule="linear", **PAPER)
    weights = []
    for step in (0, 25_000, 100_000):
        trainer.policy.set_step(step)
        weights.append(trainer.optimizer.model_losses.added_to(torch.zeros(()), torch.ones(())).item())
    assert weights == pytest.approx([10, 7.5, 0])


@pytest.mark.parametrize("weight", [0, 18])
def test_sacs_joint_step_is_one_step_on_the_weighted_sum(weight):
    alone = {"separate_policy_train": True, "separate_value_train": True}
    trainer = build(SAC, joint_step=True, model_weight=weight, **CART, **alone)
    assert (Part.ENCODER in moved(trainer)) == bool(weight)
    assert trainer.optimizer.monitor.gradient_steps == trainer.optimizer.updates > 0


@pytest.mark.parametrize("keys", [CART, BALL], ids=["CartPole", "3DBall"])
def test_a_recipe_resumes_and_survives_an_edit(tmp_path, keys):
    saved(SAC, tmp_path, DISCRETE, joint_step=True, **keys)
    assert train(build(SAC, DISCRETE, tmp_path, resume=True, joint_step=True, **keys)).get_step == 128
    for edited in (scene(6, continuous=0, branches=(3,)), scene(6, continuous=0, branches=(4,))):
        assert train(build(SAC, edited, transfer_path=tmp_path, **keys)).method.name == "graft"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"unit_latent": True}, "unit_latent needs feature_size"),
        ({"model_input": "per_action"}, "per_action needs feature_size"),
        (BALL | {"action_layers": -1}, "needs an encoded action"),
        (BALL | {"reuse_encoder": False}, "needs reuse_encoder"),
    ],
)
def test_contradictions_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        build(SAC, **keys)


def test_models_of_another_recipe_do_not_load(tmp_path):
    saved(SAC, tmp_path, **BALL)
    with pytest.raises(UserError, match="model_input was product, and is concat now"):
        build(SAC, transfer_path=tmp_path, transfer_method="regularize", **UNIT)
