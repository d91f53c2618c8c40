"""The effect of each key that test_gradients.py does not show."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mlagents.trainers.buffer import BufferKey

from benchmarks.synthetic import hand_over
from mlagents_transfer.algorithms import monitor
from mlagents_transfer.algorithms.ppo_schedule import Step, Turns
from mlagents_transfer.config.layout import Part
from mlagents_transfer.config.plan import Schedule
from tests.agents import PAPER, PPO, SAC, build, episode, same, saved, scene, stats, train, weights


@pytest.mark.parametrize(
    ("keys", "part", "shapes"),
    [
        ({"encoder_layers": 0}, Part.ENCODER, [(5, 4)]),
        ({"encoder_layers": 2, "feature_size": 3}, Part.ENCODER, [(5, 8), (8, 8), (8, 3)]),
        ({"policy_layers": 2}, Part.POLICY, [(4, 8), (8, 8), (2, 8)]),
        ({"policy_layers": 0}, Part.POLICY, [(2, 4)]),
        ({"separate_policy_net": True}, Part.POLICY, [(5, 8), (8, 8), (2, 8)]),
        ({"value_layers": 0}, Part.VALUE, [(4, 1)]),
        ({"value_layers": 2, "separate_value_net": True}, Part.VALUE, [(5, 8), (8, 8), (8, 1)]),
        ({"forward_layers": 0, "action_layers": -1}, Part.DYNAMICS, [(6, 4)]),
        ({"forward_layers": 1, "action_feature_size": 3}, Part.REWARD, [(7, 8), (8, 1)]),
        ({"forward_layers": 0, "use_var_predict": True}, Part.DYNAMICS, [(20, 4), (20, 4)]),
        ({"action_layers": 0}, Part.ACTION, [(2, 16)]),
        ({"action_layers": 2}, Part.ACTION, [(2, 8), (8, 8), (8, 16)]),
        ({"use_inverse_model": True}, Part.INVERSE, [(8, 2)]),
        ({"use_inverse_model": True, "inverse_layers": 2}, Part.INVERSE, [(8, 8), (8, 2)]),
    ],
)
def test_size_keys_shape_their_part(keys, part, shapes):
    state = weights(build(PPO, **PAPER | keys))[part]
    assert [tuple(tensor.shape) for name, tensor in state.items() if name.endswith("weight")] == shapes


def test_without_predict_return_there_is_no_reward_model(trainer_type):
    assert "Losses/Reward Loss" not in stats(train(build(trainer_type, feature_size=4)))
    assert "Losses/Reward Loss" in stats(train(build(trainer_type, **PAPER)))


def test_a_variational_encoder_samples_unless_deterministic():
    obs = [torch.ones(2, 5)]
    for deterministic in (False, True):
        actor = build(
            PPO, network={"deterministic": deterministic}, **PAPER, use_var_encoder=True
        ).policy.actor
        assert torch.equal(*actor.network_body(obs)[0]) == deterministic


@pytest.mark.parametrize(
    ("keys", "loaded"),
    [
        ({"transfer_method": "regularize"}, "action dynamics reward"),
        ({"load_model": False}, ""),
        ({"load_model": False, "load_action": True}, "action"),
        ({"load_action": False}, "action dynamics reward"),
        ({"load_model": False, "load_encoder": True}, "normalizer encoder"),
        ({"load_model": False, "load_policy": True}, "policy"),
        ({"load_model": False, "load_value": True}, "value"),
        ({"transfer_type": "dynamics"}, "policy value action dynamics reward inverse"),
        ({"transfer_type": "observation"}, "normalizer encoder inverse"),
    ],
)
def test_load_keys_load_their_parts(tmp_path, keys, loaded):
    layout = PAPER | {"use_inverse_model": True}
    source = weights(saved(PPO, tmp_path, **layout))
    target = weights(build(PPO, transfer_path=tmp_path, **layout, **keys))
    assert [part.name.lower() for part in Part if same(source[part], target[part])] == loaded.split()


@pytest.mark.parametrize(
    ("train_type", "trained"), [("all", set(Part)), ("encoding", {Part.NORMALIZER, Part.ENCODER})]
)
def test_train_type_freezes(tmp_path, train_type, trained):
    saved(PPO, tmp_path, **PAPER)
    plan = build(PPO, scene(9), transfer_path=tmp_path, train_type=train_type, **PAPER).plan
    assert set(plan.layout.parts) - plan.frozen == trained - {Part.INVERSE}


def steps_of(passes, minibatches=1):
    return [
        "+".join(step.name[0] for step in steps)
        for one in passes
        for steps in itertools.islice(one, minibatches)
    ]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (None, "J J"),
        ("in_epoch_alter", "P M B P M B"),
        ("in_batch_alter", "M+P+B M+P+B"),
        ("use_alter", "M M"),
    ],
)
def test_schedules(key, expected):
    trainer = build(PPO, **PAPER, use_var_predict=True, use_bisim=True, **({key: True} if key else {}))
    assert steps_of(trainer.optimizer._turns.passes()) == expected.split()
    assert ("Losses/Bisimulation Loss" in stats(train(trainer))) == ("B" in expected)


def test_use_alter_takes_turns_of_400():
    steps = steps_of(Turns(Schedule.BLOCKS, 1, False, 0).passes(), 1200)
    assert [(step, len(list(run))) for step, run in itertools.groupby(steps)] == [
        ("M", 400),
        ("P", 400),
        ("M", 400),
    ]


@pytest.mark.parametrize(("conv_thres", "step"), [(100, Step.POLICY), (0, Step.JOINT)])
def test_smart_transfer_stops_the_model_loss_once_it_settles(tmp_path, conv_thres, step):
    saved(PPO, tmp_path, **PAPER)
    trainer = train(
        build(
            PPO, transfer_path=tmp_path, load_model=True, smart_transfer=True, conv_thres=conv_thres, **PAPER
        )
    )
    assert next(trainer.optimizer._turns.passes()[0]) == [step]


def test_the_model_buffer_adds_model_steps_and_stays_bounded():
    plain, buffered = (train(build(PPO, **PAPER, use_op_buffer=on), 480) for on in (False, True))
    assert plain.optimizer.model_losses.adam.state_dict()["step"] == 0
    assert buffered.optimizer.model_losses.adam.state_dict()["step"] > 100
    assert 5 * 32 <= buffered.optimizer.model_buffer.num_experiences <= 10 * 32


@pytest.mark.parametrize(("schedule", "share"), [("linear", 0.25), ("constant", 1)])
def test_model_schedule(trainer_type, schedule, share):
    trainer = build(trainer_type, **PAPER, model_schedule=schedule)
    trainer.policy.set_step(75_000)
    assert trainer.optimizer.model_losses.learning_rate() == pytest.approx(3e-4 * share)


def test_model_weight_scales_the_pull_on_the_encoder(trainer_type):
    def pull(weight):
        torch.manual_seed(0)
        np.random.seed(0)
        apart = {"separate_policy_train": True, "separate_value_train": True, "in_batch_alter": True}
        trainer = build(trainer_type, **PAPER, **apart, model_weight=weight)
        before = weights(trainer)[Part.ENCODER]["projection.weight"]
        return (weights(train(trainer))[Part.ENCODER]["projection.weight"] - before).norm().item()

    assert pull(0) == 0
    # 0.1000 to 0.1001 of the full pull over 5 seeds, and 1 if the weight is ignored.
    assert pull(0.1) == pytest.approx(0.1 * pull(1), rel=0.05)


def test_slow_copies_follow_at_tau(trainer_type):
    trainer = build(trainer_type, **PAPER, **({"tau": 0.25} if trainer_type == SAC else {}))
    online, slow = (
        trainer.optimizer.networks.encoder.projection.bias,
        trainer.optimizer.model_losses.ema_encoder.projection.bias,
    )
    online.detach().add_(1)
    trainer.optimizer.ema.follow()
    assert slow.tolist() == pytest.approx([0.25 if trainer_type == SAC else 0.1] * 4)


def test_kl_target_adapts_its_coefficient():
    learner = build(PPO, kl_target=0.01).optimizer
    coefficients = []
    for kl in (0.1, 0.1, 0.01, 0.001):
        learner._adapt_kl_coefficient(kl)
        coefficients.append(learner.kl_coefficient)
    assert coefficients == [2, 4, 4, 2]


def test_kl_target_holds_the_policy_back():
    def change(kl_target):
        torch.manual_seed(0)
        np.random.seed(0)
        trainer = build(
            PPO, learning_rate=0.01, num_epoch=8, kl_target=kl_target, in_epoch_alter=True, **PAPER
        )
        trainer.optimizer.kl_coefficient *= 100
        for _ in range(2):
            hand_over(trainer, episode(trainer))
        list(trainer.optimizer._update(trainer.update_buffer, None))
        return trainer.optimizer._policy_change(trainer.update_buffer)

    # 0.001 to 0.003 of the free change over 5 seeds, and 1 with no penalty.
    assert change(0.001) < 0.1 * change(None)


def test_callbacks_get_each_update_and_may_report(trainer_type, monkeypatch):
    seen = []
    entry = SimpleNamespace(load=lambda: lambda update: seen.append(update) or {"Mine/Score": 7})
    monkeypatch.setattr(
        monitor, "entry_points", lambda group: [entry] * (group == "mlagents_transfer.after_update")
    )
    trainer = train(build(trainer_type))
    assert stats(trainer)["Mine/Score"] == 7
    assert (seen[0].behavior_name, seen[0].policy) == ("Agent", trainer.policy)
    assert 0 < seen[0].step <= 64 and "Losses/Forward Loss" in seen[0].stats


def test_a_collapsed_latent_is_reported_once(trainer_type, caplog):
    trainer = train(build(trainer_type, **PAPER, learning_rate=0))
    # 0.30 to 0.46 over 5 seeds, and 0 once collapsed.
    assert stats(trainer)["Policy/Latent Spread"] > 0.05 and "collapsed" not in caplog.text
    torch.nn.init.zeros_(trainer.optimizer.networks.encoder.projection.weight)
    for _ in range(2):
        stats(train(trainer))
    assert caplog.text.count("the latent has collapsed") == 1


def test_statistics_include_all_of_stocks(trainer_type):
    stock = train(build(trainer_type.removesuffix("_transfer"), scene(branches=(2,))))
    reported = stock.stats_reporter.stats_dict["Agent"]
    expected = set(reported)
    reported.clear()
    assert set(stats(train(build(trainer_type, scene(branches=(2,)))))) >= expected


def test_a_time_out_keeps_its_true_next_observation_and_bootstraps():
    trainer = build(SAC, network={"normalize": False})
    trajectory = episode(trainer)
    trajectory.steps[-1] = trajectory.steps[-1]._replace(interrupted=True)
    hand_over(trainer, trajectory)
    last = trainer.optimizer.batch(trainer.update_buffer.gather(np.array([15])))
    assert last.next_obs[0][0].tolist() == trajectory.next_obs[0].tolist()
    assert last[BufferKey.DONE] == 0


@pytest.mark.parametrize(
    ("sensor", "size"),
    [
        (("Eye", 3, 20, 20), "12.2"),
        (("Eye", 1, 20, 20), "16.2"),
        (("StackingSensor_size3_Eye", 3, 20, 20), "48.2"),
    ],
)
def test_a_grey_camera_takes_four_bytes_a_pixel(sensor, size, caplog):
    build(SAC, scene(sensor), buffer_size=10_000)
    assert f"will take {size} MB" in caplog.text


def test_the_replays_size_is_logged_and_checked(caplog):
    build(SAC, scene(8), buffer_size=1_000_000)
    assert "will take 50.0 MB" in caplog.text and "will not fit" not in caplog.text
    build(SAC, scene(("Camera", 3, 84, 84)), buffer_size=10**9, top={"max_steps": 10**9})
    assert "will not fit" in caplog.text


@pytest.mark.parametrize("blind", [True, False])
def test_a_camera_that_sends_one_image_is_named(caplog, blind):
    def greyed(trajectory):
        for step in trajectory.steps:
            step.obs[0][:] = 0.8 if blind or step is not trajectory.steps[5] else 0.7
        trajectory.steps[0].obs[0][0] = 0  # a stack's older frame, at the start of an episode
        return trajectory

    train(build(PPO, scene(("Eye", 2, 20, 20)), buffer_size=5000), 640, greyed)
    assert caplog.text.count("sensor 0 (Eye) has sent one constant image") == blind


def test_sac_spreads_a_burst_of_updates_while_the_player_runs():
    trainer = build(SAC, steps_per_update=2)
    trainer.optimizer.overlaps_player, trainer.policy.agents = True, 4
    hand_over(trainer, episode(trainer, 20))
    counts = []
    for _ in range(5):
        trainer.advance()
        counts.append(trainer.optimizer.updates)
    assert counts == [3, 6, 9, 10, 10]


def test_ppo_spreads_an_update_over_a_fifth_of_the_next_buffer_and_learns_the_same():
    def minibatches(overlaps):
        torch.manual_seed(0)
        trainer = build(PPO, batch_size=20, buffer_size=199, num_epoch=2)
        trainer.optimizer.overlaps_player, trainer.policy.agents = overlaps, 8
        hand_over(trainer, episode(trainer, 200))
        np.random.seed(0)
        counts = []
        for _ in range(6):
            trainer.advance()
            counts.append(trainer.optimizer.monitor.gradient_steps)
        return counts, weights(trainer)

    (spread, ours), (at_once, theirs) = minibatches(True), minibatches(False)
    assert spread == [4, 8, 12, 16, 20, 20] and at_once == [20] * 6  # 8 agents play 40 steps in 5 turns
    assert all(same(ours[part], theirs[part]) for part in ours)


def test_a_run_with_novelty_spreads_its_updates_too():
    trainer = build(PPO, batch_size=20, buffer_size=199, num_epoch=2, novelty={"pool": ["self"]})
    trainer.optimizer.overlaps_player, trainer.policy.agents = True, 8
    hand_over(trainer, episode(trainer, 200))
    trainer.advance()
    assert trainer.optimizer.monitor.gradient_steps == 4 and trainer.optimizer.is_updating


@pytest.mark.parametrize(("max_steps", "expected"), [(610, [181, 382, 583]), (600, [181, 382])])
def test_a_spread_update_begins_a_tenth_of_a_buffer_before_stocks(max_steps, expected):
    """Stock's are at steps 201, 402 and 603."""
    trainer = build(PPO, batch_size=20, buffer_size=200, top={"max_steps": max_steps})
    learner, begun = trainer.optimizer, []
    learner.overlaps_player = True
    while trainer.get_step < max_steps:
        hand_over(trainer, episode(trainer, 1))
        if learner.is_due():
            begun.append(trainer.get_step)
            learner.train()
            learner.finish_update()
    assert begun == expected


@pytest.mark.parametrize(("overlaps", "room"), [(False, 621), (True, 557)])
def test_a_batch_waits_no_longer_than_until_it_would_begin_an_update(overlaps, room):
    trainer = build(PPO, batch_size=20, buffer_size=640, top={"max_steps": 5000})
    trainer.optimizer.overlaps_player = overlaps
    hand_over(trainer, episode(trainer, 20))
    assert trainer.batch_limits == (20, room)
    hand_over(trainer, episode(trainer, room - 1))
    assert trainer.batch_limits.most == 1 and not trainer.optimizer.is_due()
    hand_over(trainer, episode(trainer, 1))
    assert trainer.optimizer.is_due()


@pytest.mark.parametrize("trainer_type", [PPO, SAC])
def test_models_that_only_a_later_run_reads_are_fitted_beside_every_eighth_minibatch(trainer_type):
    learner = train(build(trainer_type), 480).optimizer
    assert learner.monitor.gradient_steps > 16
    assert learner.model_losses.adam.state_dict()["step"] == -(-learner.monitor.gradient_steps // 8)
