"""Which weights each loss moves."""

import numpy as np
import pytest
import torch
from mlagents.trainers.buffer import BufferKey

from mlagents_transfer.config.layout import KEY_OF, Part
from tests.agents import PAPER, PPO, SAC, a_batch, build, moved, reached, same, saved, scene, train, weights

ENCODER, POLICY, VALUE, ACTION, DYNAMICS, REWARD, INVERSE = list(Part)[1:]
ALL_MODELS = PAPER | {"use_inverse_model": True}


def terms(trainer):
    optimizer, batch, stats = trainer.optimizer, a_batch(trainer), {}
    latent = optimizer.networks.encoder(batch.obs)
    z = latent.sample()
    optimizer.model_losses.model_loss(batch, latent, z, stats)
    if trainer.plan.layout.trainer_type == SAC:
        optimizer.sac_loss(batch, z, stats)
    else:
        optimizer._clip, optimizer._entropy_weight = 0.2, 0.01
        total = optimizer._ppo_loss(batch, z, stats)
        stats["Losses/Policy Loss"] = total - 0.5 * stats["Losses/Value Loss"]
    return {name.removeprefix("Losses/").removesuffix(" Loss"): value for name, value in stats.items()}, batch


@pytest.mark.parametrize(
    ("keys", "loss", "parts"),
    [
        (PAPER, "Policy", {ENCODER, POLICY}),
        (PAPER | {"separate_policy_train": True}, "Policy", {POLICY}),
        (PAPER | {"separate_policy_net": True}, "Policy", {POLICY}),
        (PAPER, "Value", {ENCODER, VALUE}),
        (PAPER | {"separate_value_train": True}, "Value", {VALUE}),
        (PAPER | {"separate_value_net": True}, "Value", {VALUE}),
        (PAPER, "Forward", {ENCODER, ACTION, DYNAMICS}),
        (PAPER, "Reward", {ENCODER, ACTION, REWARD}),
        (ALL_MODELS, "Inverse", {ENCODER, INVERSE}),
        (ALL_MODELS | {"separate_model_train": True}, "Model", {DYNAMICS, REWARD, INVERSE}),
        (PAPER | {"train_model": False, "train_action": False}, "Model", {ENCODER}),
        (PAPER | {"use_var_predict": True}, "Forward Spread", {DYNAMICS}),
        (PAPER | {"use_var_encoder": True, "with_prior": True}, "Prior", {ENCODER}),
        ({}, "Model", {DYNAMICS, REWARD}),
        ({}, "Value", {VALUE}),
    ],
)
def test_a_loss_reaches_only_its_parts(trainer_type, keys, loss, parts):
    trainer = build(trainer_type, **keys)
    assert reached(trainer, terms(trainer)[0][loss]) == parts


@pytest.mark.parametrize("reuse_encoder", [True, False])
@pytest.mark.parametrize("target", [True, False])
def test_the_forward_loss_is_the_specified_one(tmp_path, reuse_encoder, target):
    keys = PAPER | {"reuse_encoder": reuse_encoder}
    saved(PPO, tmp_path, **keys)
    trainer = train(
        build(
            PPO,
            learning_rate=0.01,
            **keys,
            **({"transfer_path": tmp_path, "load_model": True} if target else {}),
        )
    )
    found, batch = terms(trainer)
    networks, slow = trainer.optimizer.networks, trainer.optimizer.model_losses.ema_encoder
    action = networks.models.action_encoder(batch.continuous.clamp(-3, 3) / 3)

    def predict(z):
        return torch.tanh(networks.models.dynamics(z, torch.cat([z, action], 1)).mean)

    def distance(a, b):
        return 0.5 * (a - b).square().sum(1).mean()

    z, next_z = networks.encoder(batch.obs).mean, networks.encoder(batch.next_obs).mean
    if reuse_encoder:
        halves = distance(predict(z), next_z.detach()), distance(predict(z).detach(), next_z)
    else:
        halves = (
            distance(predict(z), slow(batch.next_obs).mean),
            distance(predict(slow(batch.obs).mean), next_z),
        )
    expected = sum(halves) / 2 if target else halves[0]
    encoder = list(networks.encoder.parameters())
    torch.testing.assert_close(found["Forward"], expected)
    torch.testing.assert_close(
        torch.autograd.grad(found["Forward"], encoder),
        torch.autograd.grad(expected, encoder, retain_graph=True),
    )


def test_the_model_loss_weighs_its_terms(trainer_type):
    found, _ = terms(
        build(trainer_type, scene(branches=(3,)), **ALL_MODELS, use_var_encoder=True, with_prior=True)
    )
    torch.testing.assert_close(
        found["Model"],
        found["Forward"] + 0.5 * found["Reward"] + 0.2 * found["Prior"] + 0.5 * found["Inverse"],
    )


def test_the_reward_label_is_the_scenes_reward_times_its_strength():
    trainer = build(PPO, top={"reward_signals": {"extrinsic": {"strength": 3}}})
    for weight in trainer.optimizer.networks.models.reward.parameters():
        torch.nn.init.zeros_(weight)
    found, batch = terms(trainer)
    torch.testing.assert_close(found["Reward"], (3 * batch[BufferKey.ENVIRONMENT_REWARDS]).square().mean())


@pytest.mark.parametrize("key", sorted(set(KEY_OF.values())))
def test_frozen_parts_stay_bit_identical(trainer_type, tmp_path, key):
    keys = ALL_MODELS | {"use_var_predict": True, "use_bisim": True, "in_batch_alter": True}
    source = saved(trainer_type, tmp_path, **keys)
    target = build(
        trainer_type,
        transfer_path=tmp_path,
        transfer_type="dynamics",
        load_encoder=True,
        **keys,
        **{f"train_{key}": False},
    )
    assert same(weights(target), weights(source))
    frozen = {part for part in KEY_OF if KEY_OF[part] == key} | (
        {Part.NORMALIZER} if key == "encoder" else set()
    )
    assert moved(target) == set(Part) - frozen


def test_the_bisimulation_step_moves_only_the_encoder(trainer_type):
    trainer = build(trainer_type, **PAPER, use_var_predict=True, use_bisim=True)
    batch, stats = a_batch(trainer), {}
    before = weights(trainer)
    trainer.optimizer.model_losses.bisimulation_step(batch, None, stats)
    after = weights(trainer)
    assert [part for part in before if not same(before[part], after[part])] == [ENCODER]
    step = (after[ENCODER]["projection.bias"] - before[ENCODER]["projection.bias"]).abs().max()
    assert step.item() == pytest.approx(3e-5, rel=0.01)  # Adam's first step is its learning rate


def test_fitting_the_models_leaves_a_stock_policy_alone(trainer_type):
    def policy_after(forward_layers):
        trainer = build(trainer_type, forward_layers=forward_layers)
        for part in (ENCODER, POLICY, VALUE):
            trainer.optimizer.networks.parts[part].load_state_dict(start[part])
        trainer.optimizer.ema.refresh()
        torch.manual_seed(1)
        np.random.seed(1)
        assert DYNAMICS in moved(trainer)
        return [weights(trainer)[part] for part in (ENCODER, POLICY, VALUE)]

    start = weights(build(trainer_type))
    assert same(policy_after(0), policy_after(2))
