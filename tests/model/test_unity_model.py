import numpy as np
import onnx
import pytest
import torch
from mlagents.trainers.policy.torch_policy import TorchPolicy
from mlagents.trainers.settings import EncoderType, NetworkSettings
from mlagents.trainers.torch_entities.model_serialization import ModelSerializer
from mlagents.trainers.torch_entities.networks import SimpleActor
from mlagents_envs.base_env import (
    ActionSpec,
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
)
from onnx import TensorProto, helper, numpy_helper

from mlagents_transfer.errors import UserError
from mlagents_transfer.model.unity_model import UnityModel, contract_problems

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

DIMENSIONS = {1: (1,), 2: (4, 1), 3: (1, 2, 2)}


def make_spec(shapes, continuous=0, branches=()):
    sensors = [
        ObservationSpec(
            shape, tuple(map(DimensionProperty, DIMENSIONS[len(shape)])), ObservationType(0), f"s{i}"
        )
        for i, shape in enumerate(shapes)
    ]
    return BehaviorSpec(sensors, ActionSpec(continuous, branches))


SHAPES = [(4,), (5, 3), (3, 16, 16)]
SPEC = make_spec(SHAPES, 2, (2, 3))


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """A stock actor with every kind of input and output, and its export."""
    torch.manual_seed(0)
    memory = NetworkSettings.MemorySettings(memory_size=8)
    settings = NetworkSettings(
        normalize=True, hidden_units=8, vis_encode_type=EncoderType.RESNET, memory=memory
    )
    policy = TorchPolicy(0, SPEC, settings, SimpleActor, {})
    stem = tmp_path_factory.mktemp("export") / "Stock"
    ModelSerializer(policy).export_policy_model(str(stem))
    return policy.actor, stem.with_suffix(".onnx")


def observations(batch):
    return [np.random.default_rng(0).random((batch, *shape), np.float32) for shape in SHAPES]


def test_a_stock_export_meets_the_contract(stock):
    assert contract_problems(stock[1], SPEC) == []


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        (make_spec([(6,), *SHAPES[1:]], 2, (2, 3)), "obs_0 (sensor s0) has shape (batch, 4), but the scene"),
        (make_spec([*SHAPES[:2], (16, 16, 3)], 2, (2, 3)), "the scene gives (batch, 16, 16, 3)"),
        (make_spec([*SHAPES, (1,)], 2, (2, 3)), "input obs_3 (sensor s3) is missing"),
        (make_spec(SHAPES[:2], 2, (2, 3)), "input obs_2 gets nothing"),
        (make_spec(SHAPES, 3, (2, 3)), "continuous_action_output_shape is [2.0], but the scene needs [3]"),
        (make_spec(SHAPES, 2, (3, 2)), "discrete_action_output_shape is [[2.0, 3.0]]"),
        (make_spec(SHAPES, 2, (2, 4)), "input action_masks has shape (batch, 5)"),
        (make_spec(SHAPES, 0, (2, 3)), "the scene has no such actions"),
    ],
)
def test_a_model_for_another_agent_does_not_fit(stock, spec, problem):
    assert problem in "\n".join(UnityModel(stock[1]).mismatches(spec))
    assert problem in "\n".join(contract_problems(stock[1], spec))


def drop(name):
    def edit(model):
        model.graph.output.remove(next(output for output in model.graph.output if output.name == name))

    return edit


def append(name, operator, dtype=TensorProto.FLOAT, **attributes):
    """Pass an output through one more node."""

    def edit(model):
        graph = model.graph
        for names in [names for node in graph.node for names in (node.input, node.output)]:
            names[:] = ["before" if old == name else old for old in names]
        for constant in graph.initializer:
            constant.name = "before" if constant.name == name else constant.name
        graph.node.append(helper.make_node(operator, ["before"], [name], **attributes))
        drop(name)(model)
        graph.output.append(helper.make_tensor_value_info(name, dtype, None))

    return edit


def cast(name, dtype):
    return append(name, "Cast", dtype, to=dtype)


def fix_batch(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1


def add_opset(model):
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (cast("version_number", TensorProto.INT64), "version_number is int64, not float32"),
        (cast("memory_size", TensorProto.DOUBLE), "memory_size is float64, not float32"),
        (cast("discrete_actions", TensorProto.FLOAT), "discrete_actions is float32, not integer"),
        (append("version_number", "Exp"), "version_number must be 2 or 3"),
        (append("continuous_actions", "Sinh"), "operator Sinh"),
        (append("continuous_actions", "ReduceMean", axes=[0]), "has shape (1, 2) for 3 agents"),
        (append("recurrent_out", "Squeeze", axes=[1]), "must be (batch, 1, 8)"),
        (append("continuous_actions", "LeakyRelu", alpha=float("nan")), "not finite"),
        (drop("deterministic_discrete_actions"), "deterministic_discrete_actions is missing"),
        (drop("recurrent_out"), "recurrent_out is missing"),
        (drop("continuous_action_output_shape"), "continuous_action_output_shape is missing"),
        (fix_batch, "has shape (1, 4), but the scene gives (batch, 4)"),
        (add_opset, "the opset is 9, com.microsoft 1, not 9"),
    ],
)
def test_each_breach_of_the_contract_is_named(stock, tmp_path, edit, problem):
    model = onnx.load(stock[1])
    edit(model)
    onnx.save(model, tmp_path / "edited.onnx")
    assert problem in "\n".join(contract_problems(tmp_path / "edited.onnx", SPEC))


def test_a_file_that_is_no_model(tmp_path):
    path = tmp_path / "model.onnx"
    assert "There is no file" in contract_problems(path, SPEC)[0]
    path.write_text("behaviors: {}")
    assert "is not an ONNX model" in contract_problems(path, SPEC)[0]


def test_the_runner_agrees_with_torch_over_steps_with_memory(stock):
    actor, path = stock
    model, obs = UnityModel(path), observations(3)
    memory, torch_memory = None, torch.zeros(1, 3, 8)
    for _ in range(3):
        actions, memory = model.act(SPEC, obs, memory=memory, deterministic=True)
        with torch.no_grad():
            *_, continuous, _, _, discrete, torch_memory = actor(
                [torch.as_tensor(value) for value in obs], torch.ones(3, 5), torch_memory
            )
        assert actions.continuous == pytest.approx(continuous.numpy(), abs=1e-5)
        assert np.array_equal(actions.discrete, discrete)
        assert memory == pytest.approx(torch_memory[0].numpy(), abs=1e-5)


def test_sampling_obeys_masks_and_the_seed(stock):
    forbidden = [np.tile([True, False], (50, 1)), np.tile([False, True, False], (50, 1))]
    first, again, other = (
        UnityModel(stock[1], s).act(SPEC, observations(50), forbidden)[0] for s in (1, 1, 2)
    )
    assert [set(branch) for branch in first.discrete.T] == [{1}, {0, 2}]
    for kind in ("continuous", "discrete"):
        assert np.array_equal(getattr(first, kind), getattr(again, kind))
        assert not np.array_equal(getattr(first, kind), getattr(other, kind))


def test_format_2_joins_vectors_and_leaves_discrete_choices_to_the_runner(tmp_path):
    def tensor(name, *shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    constants = {"version_number": 2, "memory_size": 0, "discrete_action_output_shape": 5}
    graph = helper.make_graph(
        [helper.make_node("Mul", ["vector_observation", "action_masks"], ["discrete_actions"])],
        "old",
        [tensor("vector_observation", "batch", 5), tensor("action_masks", "batch", 5)],
        [tensor("discrete_actions", "batch", 5), *(tensor(name, 1) for name in constants)],
        [numpy_helper.from_array(np.float32([value]), name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 9)]), tmp_path / "old.onnx")
    model, spec = UnityModel(tmp_path / "old.onnx"), make_spec([(1,), (4,)], branches=(2, 3))
    assert model.mismatches(spec) == []
    obs = [np.full((50, 1), -99, np.float32), np.tile(np.float32([0, 0, -99, 0]), (50, 1))]
    assert [set(branch) for branch in model.act(spec, obs)[0].discrete.T] == [{1}, {0, 2}]
    with pytest.raises(UserError, match="too old"):
        model.act(spec, obs, deterministic=True)


@pytest.mark.parametrize(
    ("name", "spec", "older"),
    [
        ("3DBall", make_spec([(8,)], 2), []),
        ("Visual3DBall", make_spec([(12, 84, 84)], 2), []),
        ("PushBlock", make_spec([(105,), (105,)], branches=(7,)), []),
        ("Crawler", make_spec([(126,), (32,)], 20), ["deterministic_continuous_actions"]),
        ("Hallway", make_spec([(105,), (3,)], branches=(5,)), ["deterministic_discrete_actions"]),
        ("3DBallHard", make_spec([(27,), (18,)], 2), ["format 2", "deterministic_continuous_actions"]),
    ],
)
def test_unitys_own_models_fit_and_lack_only_what_came_later(unity_data, name, spec, older):
    path = unity_data / f"{name}.onnx"
    assert UnityModel(path).mismatches(spec) == []
    for problem, expected in zip(contract_problems(path, spec), older, strict=True):
        assert expected in problem
