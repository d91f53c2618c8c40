import pytest

from mlagents_transfer.errors import UserError
from tests.agents import PAPER, PPO, SAC, build, saved, scene

RAYS = ("Rays", 7)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    saved(PPO, folder / "ours")
    saved("ppo", folder / "stock")
    saved(PPO, folder / "paper", **PAPER)
    saved(PPO, folder / "no-sample", sample_steps=0)
    return folder


@pytest.mark.parametrize(
    ("source", "trainer", "spec", "keys", "logged"),
    [
        ("ours", PPO, scene(6), {}, "the source's VectorSensor_size5; new column 5\n\tmethod: copy"),
        ("ours", PPO, scene(RAYS), {}, "method: work out"),
        ("no-sample", PPO, scene(RAYS), {}, "was no better than scratch"),
        ("ours", PPO, scene(5), {"load_policy": False}, "method: reuse"),
        ("ours", PPO, scene(5), {"transfer_method": "Teach"}, "method: imitate"),
        ("ours", SAC, scene(5), {}, "cannot copy the old network: the algorithm was PPO, and is SAC now"),
        (
            "stock",
            PPO,
            scene(5),
            {"network": {"hidden_units": 32}},
            "cannot copy the old network: hidden_units was 8, and is 32 now",
        ),
        ("stock/Agent.onnx", PPO, scene(6), {}, "method: imitate"),
        (
            "stock",
            PPO,
            scene(RAYS, 5),
            {"teacher_sensors": ["VectorSensor"]},
            "for the teacher only\n\tmethod: imitate",
        ),
        ("ours", PPO, scene(("Goal", 2), 5), {}, "method: imitate"),
    ],
)
def test_the_method_is_chosen_and_explained(sources, caplog, source, trainer, spec, keys, logged):
    build(trainer, spec, transfer_path=sources / source, **keys)
    assert logged in caplog.text


@pytest.mark.parametrize(
    ("source", "spec", "keys", "message"),
    [
        (
            "stock",
            scene(("Other", 30)),
            {},
            "(?s)lacks the source's obs_0.*makes no predictions.*teacher_sensors",
        ),
        ("ours", scene(5), {"transfer_method": "grafts"}, "one of auto, graft, teach, align, regularize"),
        (
            "ours",
            scene(5, continuous=0, branches=(2,)),
            {},
            "2 continuous there and discrete branches .2. here",
        ),
        ("ours", scene(RAYS), {"transfer_method": "graft"}, "lacks the source's VectorSensor_size5"),
        ("ours", scene(5), {"teacher_sensors": ["VectorSensor"]}, "leaves the student none"),
        ("ours", scene(5), {"teacher_sensors": ["Vector"]}, r"names Vector,.*VectorSensor_size5 \(5\)"),
        (
            "ours",
            scene(5),
            {"transfer_method": "graft", "load_model": True},
            "only regularize reads load_model",
        ),
        (
            "ours",
            scene(6),
            {"load_encoder": True},
            r"size5 \(5\)\], and are \[VectorSensor_size6 \(6\).*load_encoder: false",
        ),
        (
            "paper",
            scene(6),
            {"load_model": True, **PAPER, "feature_size": 9},
            "feature_size was 4, and is 9 now",
        ),
    ],
)
def test_an_unsuitable_source_is_refused_with_the_cause(sources, source, spec, keys, message):
    with pytest.raises(UserError, match=message):
        build(PPO, spec, transfer_path=sources / source, **keys)


def test_each_part_is_listed_at_start_up(sources, caplog):
    build(PPO, scene(RAYS), transfer_path=sources / "paper", train_model=False, **PAPER)
    rows = [" ".join(line.split()) for line in caplog.text.splitlines()]
    assert {"encoder new trained", "dynamics model loaded frozen", "action encoder loaded trained"} <= set(
        rows
    )
