import numpy as np
import pytest
import torch
from mlagents.trainers.buffer import BufferKey

from benchmarks.synthetic import hand_over
from mlagents_transfer.algorithms.experience import ExtraKey
from mlagents_transfer.config.layout import Part
from mlagents_transfer.errors import UserError
from mlagents_transfer.model.unity_model import UnityModel, contract_problems
from mlagents_transfer.sources.level import REWARD
from tests.agents import MEMORY, PPO, SAC, build, episode, saved, scene, stats, train

CHEAP = ("ZCheap", 5)
TEACHING = {"teacher_sensors": ["VectorSensor"], "teacher_steps": 10_000}


def twice_the_same(trajectory):
    for obs in [*(step.obs for step in trajectory.steps), trajectory.next_obs]:
        obs[1] = obs[0][::-1] * 3
    return trajectory


@pytest.mark.parametrize(("teacher", "student"), [(PPO, SAC), ("sac", PPO)])
def test_the_student_comes_to_act_as_the_teacher_from_its_own_sensor(tmp_path, teacher, student):
    source = build(teacher, scene(5, branches=(3,)), tmp_path / "old", network={"normalize": False})
    for name, weight in source.policy.actor.action_model.named_parameters():
        weight.detach().mul_(300 if "branches" in name else 10 if "mu" in name else 0)
    source.save_model()
    keys = (
        {"network": {"hidden_units": 64}, "steps_per_update": 1000}
        if student == SAC
        else {"network": {"hidden_units": 64}, "buffer_size": 2000}
    )
    target = build(
        student,
        scene(5, CHEAP, branches=(3,)),
        tmp_path / "new",
        transfer_path=tmp_path / "old",
        **TEACHING,
        **keys,
    )
    train(target, 2400, twice_the_same).save_model()
    final_scene = scene(CHEAP, branches=(3,))
    assert contract_problems(tmp_path / "new/Agent.onnx", final_scene) == []
    obs = np.random.default_rng(9).standard_normal((300, 5), dtype=np.float32)
    wanted = UnityModel(tmp_path / "old/Agent.onnx").act(final_scene, [obs], deterministic=True)[0]
    found = UnityModel(tmp_path / "new/Agent.onnx").act(final_scene, [obs[:, ::-1] * 3], deterministic=True)[
        0
    ]
    continuous = np.tanh(wanted.continuous) if teacher == "sac" else wanted.continuous
    # Over 4 seeds the error is 0.03 to 0.05 and the agreement 0.89 to 0.96. Untaught, they are 1 and 0.25.
    assert np.mean((found.continuous - continuous) ** 2) < 0.15 * continuous.var(0).mean()
    assert np.mean(found.discrete == wanted.discrete) > 0.85 > np.bincount(wanted.discrete[:, 0]).max() / 300


def test_the_teacher_fades_and_rl_takes_over(trainer_type, tmp_path):
    saved(PPO, tmp_path)
    target = build(trainer_type, scene(5, CHEAP), transfer_path=tmp_path, **TEACHING | {"teacher_steps": 256})
    paces = [train(target, 64).optimizer.agent_adams[0].scale for _ in range(5)]
    assert paces == [0, 0, 0.5, 1, 1]
    assert {"Losses/Imitation Loss", "Policy/Teacher Weight"} <= stats(target).keys()
    imitation_steps = target.method._distillation.adam.state_dict()["step"]
    assert train(target).method._distillation.adam.state_dict()["step"] == imitation_steps > 0
    assert target.method.state_dict() == {}


def test_the_normaliser_stops_drifting_when_rl_begins(tmp_path):
    def shifted(trajectory):
        return trajectory._replace(
            steps=[step._replace(obs=[x + 3 for x in step.obs]) for step in trajectory.steps]
        )

    saved(PPO, tmp_path)
    target = train(
        build(PPO, scene(5, CHEAP), transfer_path=tmp_path, **TEACHING | {"teacher_steps": 256}), 144
    )
    assert train(target, 144, shifted).optimizer.networks.normalizers[0].running_mean.abs().max() < 0.3


def test_ppo_keeps_the_students_own_actions_and_probabilities(tmp_path):
    saved(PPO, tmp_path)
    target = build(PPO, scene(5, CHEAP), transfer_path=tmp_path, **TEACHING)
    trajectory = episode(target)
    hand_over(target, trajectory)
    np.testing.assert_array_equal(
        target.update_buffer[BufferKey.CONTINUOUS_ACTION], [s.action.continuous for s in trajectory.steps]
    )
    np.testing.assert_allclose(
        target.update_buffer[ExtraKey.LOG_PROBS], [s.action_probs.continuous for s in trajectory.steps]
    )


def test_a_teacher_remembers_across_trajectories_and_respects_masks(tmp_path):
    spec = scene(5, branches=(3,))
    source = saved(PPO, tmp_path, spec, network=MEMORY)
    target = build(SAC, spec, transfer_path=tmp_path, network=MEMORY)
    whole, teacher = episode(target), target.method._teacher
    allowed = np.tile([False, True, False], (8, 1))
    obs = np.array([step.obs[0] for step in whole.steps])
    halves = [
        teacher.label([half], allowed, "agent", began) for half, began in ((obs[:8], True), (obs[8:], False))
    ]
    anew = teacher.label([obs[:8]], allowed, "agent", True)
    actor = source.policy.actor
    hidden, _ = actor.network_body(
        [torch.tensor(np.array([s.obs[0] for s in whole.steps]))], torch.zeros(1, 1, 8)
    )
    expected = actor.action_model.distribution(hidden, torch.ones(16, 3)).mean / 3
    np.testing.assert_allclose(
        np.concatenate([half.continuous for half in halves]), expected.detach(), atol=1e-5
    )
    assert (halves[0].discrete == 1).all() and (anew.continuous == halves[0].continuous).all()
    teacher.memories.clear()
    assert "Losses/Imitation Loss" in stats(train(target, 96))
    assert not teacher.memories


def test_greed_is_the_share_of_steps_that_get_the_likeliest_option(tmp_path):
    spec = scene(5, continuous=0, branches=(2,))
    saved(PPO, tmp_path, spec)  # it has learned nothing, so both options are about as likely
    teacher, obs = build(SAC, spec, transfer_path=tmp_path).method._teacher, [np.ones((4000, 5), np.float32)]
    best = teacher.label(obs, None, "agent", True, greed=1).discrete
    shares = [np.mean(teacher.label(obs, None, "agent", True, greed).discrete == best) for greed in (0, 0.8)]
    assert len(np.unique(best)) == 1 and shares == pytest.approx([0.5, 0.9], abs=0.06)


@pytest.mark.parametrize(
    ("model", "spec"),
    [
        ("3DBall", scene(8, CHEAP)),
        ("3DBallHard", scene(("A", 27), ("B", 18), CHEAP)),
        ("Visual3DBall", scene(("Camera", 12, 84, 84), CHEAP)),
        ("Crawler", scene(("A", 126), ("B", 32), CHEAP, continuous=20)),
        ("Hallway", scene(("A", 105), ("B", 3), CHEAP, continuous=0, branches=(5,))),
        ("PushBlock", scene(("A", 105), ("B", 105), CHEAP, continuous=0, branches=(7,))),
    ],
)
def test_unitys_own_models_teach(unity_data, model, spec):
    names = [sensor.name for sensor in spec.observation_specs[:-1]]
    target = build(PPO, spec, transfer_path=unity_data / f"{model}.onnx", teacher_sensors=names)
    assert np.isfinite(stats(train(target, 80))["Losses/Imitation Loss"])
    assert target.model_saver.history.origins[Part.POLICY] == "new"


@pytest.mark.parametrize(
    ("spec", "keys"), [(scene(6, CHEAP), TEACHING), (scene(CHEAP), {})], ids=["grown", "removed"]
)
def test_resume_checks_the_teachers_sensors_while_it_teaches(tmp_path, spec, keys):
    saved(PPO, tmp_path / "old")
    student = saved(
        PPO,
        tmp_path / "new",
        scene(5, CHEAP),
        transfer_path=tmp_path / "old",
        **TEACHING | {"teacher_steps": 128},
    )
    with pytest.raises(UserError, match="its teacher's sensors have changed"):
        build(PPO, spec, tmp_path / "new", resume=True, **keys)
    train(student, 80).save_model()
    assert build(PPO, spec, tmp_path / "new", resume=True, **keys).method.state_dict() == {}


def test_a_resume_just_before_rl_begins_keeps_the_normalisers_statistics(tmp_path):
    keys = TEACHING | {"teacher_steps": 1024}
    saved(PPO, tmp_path / "old")
    train(
        build(PPO, scene(5, CHEAP), tmp_path / "new", transfer_path=tmp_path / "old", **keys), 496
    ).save_model()
    resumed = train(build(PPO, scene(5, CHEAP), tmp_path / "new", resume=True, **keys), 48)
    normalizer = resumed.optimizer.networks.normalizers[0]
    assert normalizer.normalization_steps.min() >= 100_000
    assert normalizer.running_mean.abs().max() < 0.12  # of 32 steps, it would be about 0.3


@pytest.mark.parametrize(("final", "gain", "taught"), [(1, 1, False), (9, 1, True), (1, 30, True)])
def test_only_a_source_that_never_improved_and_acts_at_random_is_left_out(
    tmp_path, write_events, final, gain, taught
):
    source = build(PPO, scene(5, branches=(3,)), tmp_path)
    source.policy.actor.action_model._continuous_distribution.mu.weight.detach().mul_(gain)
    train(source, 32).save_model()
    write_events(tmp_path / "Agent", {16: {REWARD: 1}, 32: {REWARD: final}})
    assert build(SAC, scene(5, branches=(3,)), transfer_path=tmp_path).method.is_teaching == taught
