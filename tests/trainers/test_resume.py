import shutil
import tempfile
from collections import deque
from enum import Enum
from pathlib import Path

import hypothesis
import numpy as np
import pytest
import torch
from hypothesis import strategies as st

from mlagents_transfer.algorithms.replay import FORMAT_VERSION as REPLAY_VERSION
from mlagents_transfer.checkpoint.manifest import FORMAT_VERSION
from mlagents_transfer.checkpoint.reading import read_checkpoint
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.method import Method
from mlagents_transfer.supervision.arrival import Verdict
from tests.agents import MEMORY, PAPER, POCA, PPO, SAC, build, same, saved, scene, train, weights

FIXTURES = Path(__file__).parents[1] / "fixtures"
OPTIONS = [
    "use_var_encoder",
    "use_var_predict",
    "use_inverse_model",
    "separate_value_net",
    "reuse_encoder",
    "use_alter",
]


# What a resumed run starts anew: experience, episodes under way, and statistics that await a report.
TRANSIENT = {"buffer", "model_buffer", "critic_memory_dict", "_pending", "_pending_minibatches", "after_step"}
TRANSIENT |= {"before_step", "observer"}  # the last is compared by its state
# What it works out from the step before its next update. SAC counts its updates from the replay's refill.
DERIVED = {"_rate", "_model_rate", "_clip", "_entropy_weight", "_actor_rate_scale", "scale"}
DERIVED |= {"updates", "_signal_updates", "first_update_at", "_bounds", "_range"}


def everything(trainer):
    """Each number and tensor that the learner holds, by its path.

    They are found by walking the objects, since `state_dict` cannot show what `state_dict` leaves out.
    """
    found, visited = {"method": trainer.method.state_dict(), "step": trainer.get_step}, {}
    found["supervision"] = trainer.supervision.state_dict()

    def walk(value, path):
        if isinstance(value, torch.Tensor | int | float):
            found[path] = value
        elif isinstance(value, np.ndarray | np.generic):
            found[path] = value.tolist()
        elif isinstance(value, tuple) or not (id(value) in visited or isinstance(value, type | Enum)):
            visited[id(value)] = value
            if isinstance(value, list | tuple | deque):
                children = enumerate(value)
            else:
                children = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).items()
            for index, (name, child) in enumerate(children):
                if name not in TRANSIENT and name not in DERIVED:
                    # torch's optimisers use weights as keys.
                    walk(child, f"{path}.{index if isinstance(name, torch.Tensor) else name}")

    walk(trainer.optimizer, "learner")
    return found


def differences(first, second):
    a, b = everything(first), everything(second)
    return sorted(
        path for path in a.keys() | b.keys() if path not in a or path not in b or not same(a[path], b[path])
    )


@hypothesis.settings(max_examples=10, phases=[hypothesis.Phase.generate])  # shrinking takes minutes
@hypothesis.given(
    st.sampled_from([PPO, SAC]),
    st.sets(st.sampled_from(OPTIONS)),
    st.booleans(),
    st.sampled_from([(), (2, 3)]),
)
def test_a_checkpoint_restores_all_of_the_state(trainer_type, options, memory, branches):
    keys = (
        PAPER
        | dict.fromkeys(options, True)
        | {"network": MEMORY if memory else {}, "top": {"reward_signals": {"extrinsic": {}, "rnd": {}}}}
    )
    with tempfile.TemporaryDirectory() as run:
        first = saved(trainer_type, run, scene(branches=branches), **keys)
        second = build(trainer_type, scene(branches=branches), run, resume=True, **keys)
        assert differences(first, second) == []


@pytest.mark.parametrize(
    "method",
    [{"transfer_method": "graft", "warmup_steps": 128}, {"transfer_method": "teach"}, {"load_model": True}],
    ids=["graft", "teach", "regularize"],
)
def test_the_phase_of_a_transfer_survives_without_the_source(trainer_type, tmp_path, method):
    saved(trainer_type, tmp_path / "source")
    first = saved(trainer_type, tmp_path / "run", transfer_path=tmp_path / "source", **method)
    shutil.rmtree(tmp_path / "source")
    second = build(trainer_type, run=tmp_path / "run", resume=True, **method)
    assert differences(first, second) == []
    assert second.method.actor_rate_scale(100) == first.method.actor_rate_scale(100) and (
        second.method.actor_rate_scale(100) < 1
    ) == ("transfer_method" in method)


def test_resumed_ppo_goes_on_as_if_it_had_not_stopped(tmp_path):
    keys = PAPER | {"kl_target": 0.01, "in_batch_alter": True}
    first = train(build(PPO, run=tmp_path, **keys), 96)
    first.save_model()
    second = build(PPO, run=tmp_path, resume=True, **keys)
    for trainer in (first, second):
        np.random.seed(1)
        torch.manual_seed(1)
        train(trainer, 96)
    assert differences(first, second) == []


@pytest.mark.parametrize(("save_replay_buffer", "waits"), [(False, 320), (True, 0)])
def test_sac_refills_a_lost_replay_and_makes_no_burst_of_updates(tmp_path, save_replay_buffer, waits):
    train(build(SAC, run=tmp_path, save_replay_buffer=save_replay_buffer), 480).save_model()
    resumed = build(SAC, run=tmp_path, resume=True, save_replay_buffer=save_replay_buffer)
    assert train(resumed, 400).optimizer.monitor.gradient_steps == (480 + 400 - waits) // 16


def test_a_damaged_replay_only_costs_the_replay(tmp_path, caplog):
    saved(SAC, tmp_path, save_replay_buffer=True)
    (tmp_path / "Agent/last_replay_buffer.hdf5").write_bytes(b"\x89HDF")
    assert build(SAC, run=tmp_path, resume=True, save_replay_buffer=True).get_step == 64
    assert "starts empty" in caplog.text


def test_a_changed_scene_is_not_resumed_and_nothing_is_saved(tmp_path):
    saved(PPO, tmp_path)
    with pytest.raises(UserError, match=r"(?s)cannot resume.*size5.*size6.*--initialize-from"):
        build(PPO, scene(6), tmp_path, resume=True)


def test_there_is_a_fixture_for_each_format():
    assert {path.name for path in FIXTURES.iterdir()} == {
        f"format-{number}" for number in range(1, max(FORMAT_VERSION, REPLAY_VERSION) + 1)
    }


@pytest.mark.parametrize(
    "folder", sorted(FIXTURES.glob("*/*_transfer")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_stored_runs_resume_and_serve_as_sources(folder, tmp_path):
    """The SAC run is being taught and has a replay. The PPO run is warming up after a graft."""
    shutil.copytree(folder, tmp_path / "run")
    keys = PAPER | ({"save_replay_buffer": True} if folder.name == SAC else {})
    resumed = build(folder.name, run=tmp_path / "run", resume=True, **keys)
    stored = read_checkpoint(folder / "Agent/checkpoint.pt")
    assert same(
        weights(resumed),
        {part: stored.states[f"Part:{part.name.lower()}"] for part in stored.manifest.layout.parts},
    )
    assert (
        resumed.update_buffer.num_experiences == (64 if folder.name == SAC else 0)
        and resumed.method.actor_rate_scale(64) < 1
    )
    assert train(resumed).get_step == 128
    for method, spec in (("graft", scene(6)), ("teach", scene(6)), ("regularize", scene(("Other", 3)))):
        assert (
            train(
                build(folder.name, spec, transfer_path=folder, transfer_method=method, **PAPER)
            ).model_saver.history.method
            == method
        )


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_best_model_and_opponent_open(tmp_path, version):
    shutil.copytree(FIXTURES / f"format-{version}", tmp_path / "runs")
    held = build(PPO, run=tmp_path / "runs/holding", resume=True)
    assert held.supervisor.progress.best.returns.mean == 16
    train(held).save_model()
    assert (
        build(PPO, transfer_path=tmp_path / "runs/holding/Agent-best.onnx").supervisor.check.level.final.mean
        == 16
    )
    playing = build(POCA, scene(6), tmp_path / "runs/playing", resume=True, top={"self_play": {}})
    assert playing.is_searching and playing.supervision.players.rival.mapping.scene[0].shape == (6,)


@pytest.mark.parametrize(
    ("name", "phase"),
    [
        ("2/checking", "checking"),
        ("2/searching", "searching"),
        ("2/controlling", "searching"),
        ("2/judging", "judging"),
        ("3/searching", "searching"),
    ],
)
def test_a_transfer_that_was_stopped_in_any_phase_goes_on_to_its_verdict(tmp_path, name, phase):
    """Its source earned 10, and now every player earns about 0."""
    shutil.copytree(FIXTURES / f"format-{name}", tmp_path / "run")
    trainer = build(PPO, run=tmp_path / "run", resume=True, search_episodes=60)
    supervisor, ledger = trainer.supervisor, trainer.supervisor.ledger
    assert supervisor.phase.value == phase and supervisor.check.level.final.mean == pytest.approx(10, abs=1)
    if mappings := trainer.supervision.players.mappings:
        mappings.see([np.random.random((4, 5)).astype(np.float32)], "abcd")
    trainer.method = Method(trainer.optimizer)  # as once a teacher has gone
    for _ in range(300):
        ledger.player("agent", 0, supervisor.player)
        ledger.earn("agent", np.random.normal())
        ledger.end({"agent": 0})
        trainer.advance()
    assert supervisor.check.verdict is Verdict.LOST


def test_a_stored_pool_opens_without_its_members_files(tmp_path):
    shutil.copytree(FIXTURES / "format-2/novel", tmp_path / "run")
    stored = read_checkpoint(tmp_path / "run/Agent/checkpoint.pt").states["novelty"]
    novelty = build(PPO, run=tmp_path / "run", resume=True, novelty={"pool": ["earlier", "self"]}).novelty
    assert [novelty.multiplier, novelty.mean] == list(stored["figures"][:2]) and novelty.multiplier != 0.5
    assert len(novelty.pool.members()) == 2
