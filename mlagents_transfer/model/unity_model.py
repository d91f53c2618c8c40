"""An exported .onnx file as Unity sees it: what it must hold, and how it is run."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch  # noqa: F401 (after onnxruntime, conda's torch finds a libstdc++ too old for it)

# isort: split
import onnxruntime
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from mlagents_transfer.errors import UserError

OPSET = 9
FORMAT = 3
_FAULTY_OPTIMIZERS = ["NoopElimination"]  # it takes a sum with no values, of an empty sensor, for a no-op
INNER = "old/"  # before each name of a model that `adapt` has built another around

# What stock exports, over all its encoders, attention, goal conditioning and memory.
_STOCK_OPERATORS = """
    Add ArgMax Cast Clip Concat Constant Conv Div Exp Gemm Identity LSTM LeakyRelu Less Log MatMul MaxPool Mul
    Multinomial Pow RandomNormalLike ReduceMean ReduceSum Relu Reshape Sigmoid Slice Softmax Sqrt Squeeze Sub
    Tanh Transpose Unsqueeze
"""
# What other common layers export to. Sentis lists each as supported.
_OTHER_OPERATORS = """
    Abs ConstantOfShape Elu Erf Expand Flatten Gather Greater Max Min Neg ReduceL2 Shape Softplus Split
"""
OPERATORS = frozenset((_STOCK_OPERATORS + _OTHER_OPERATORS).split())

_BRANCH_WEIGHT = re.compile(r"\.branches\.(\d+)\.weight$")

Shapes = dict[str, tuple[int, ...]]


def contract_problems(path: str | os.PathLike[str], behavior_spec: BehaviorSpec) -> list[str]:
    """Every way in which the file falls short of what we export for Unity. Empty if there is none.

    This asks more than `UnityModel.mismatches`, which also accepts the files of older releases.
    """
    try:
        model = UnityModel(path)
    except UserError as error:
        return [str(error)]
    problems = model.mismatches(behavior_spec)
    if model.version == 2:
        problems.append(f"the model has the older format 2, not {FORMAT}")
    wanted = [f"deterministic_{name}" for name in _action_shapes(behavior_spec.action_spec)]
    problems += [f"output {name} is missing" for name in wanted if name not in model.outputs]
    proto = onnx.load(os.fspath(path))
    opsets = [(entry.domain, entry.version) for entry in proto.opset_import]
    if opsets != [("", OPSET)]:
        problems.append(f"the opset is {', '.join(f'{d} {v}'.strip() for d, v in opsets)}, not {OPSET}")
    strangers = sorted({node.op_type for node in proto.graph.node} - OPERATORS)
    return problems + [f"operator {name} is not among those known to run in Unity" for name in strangers]


class UnityModel:
    """A model of format 3 or 2 under onnxruntime. `seed` fixes the actions that it samples."""

    def __init__(self, path: str | os.PathLike[str], seed: int = 0, data: bytes | None = None) -> None:
        """With `data`, the model is those bytes, and `path` only names it in messages."""
        if data is None and not os.path.isfile(path):
            raise UserError(f"There is no file {path}. Name an exported model: results/RUN/BEHAVIOR.onnx.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # Stock declares `recurrent_out` with a batch of 1, which would earn a warning on every call.
        options.log_severity_level = 4
        onnxruntime.set_seed(seed)
        self._rng = np.random.default_rng(seed)
        try:
            proto = onnx.load_from_string(Path(path).read_bytes() if data is None else data)
            drop_unmade_outputs(proto.graph)
            self._weight_shapes = {item.name: tuple(item.dims) for item in proto.graph.initializer}
            self._session = onnxruntime.InferenceSession(
                proto.SerializeToString(),
                options,
                ["CPUExecutionProvider"],
                disabled_optimizers=_FAULTY_OPTIMIZERS,
            )
            self._inputs = {node.name: node for node in self._session.get_inputs()}
            self.outputs = [node.name for node in self._session.get_outputs()]
            # Unity, too, reads the constants by running the graph once on zeros.
            self.on_zeros = self._run_on_zeros(1)
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise UserError(f"{path} is not an ONNX model that runs on float inputs: {error}") from error
        self.version = self._constant("version_number")
        memory = self._inputs.get("recurrent_in")
        self.memory_size = 0 if memory is None else int(memory.shape[-1])

    def action_sizes(self) -> tuple[int, tuple[int, ...]]:
        """Continuous actions and branch sizes. Format 2 gives only the sum of its branches.

        They come from the graph, since stock carries its constants over a change of the actions.
        """
        continuous, discrete = (
            self.on_zeros[name].shape[-1] if name in self.on_zeros else 0
            for name in ("continuous_actions", "discrete_actions")
        )
        if not discrete:
            return continuous, ()
        if self.version == 2:
            return continuous, (discrete,)
        layers = {
            int(found[1]): shape[0]
            for name, shape in self._weight_shapes.items()
            if (found := _BRANCH_WEIGHT.search(name)) and not name.startswith(INNER)
        }
        stated = np.ravel(self.on_zeros.get("discrete_action_output_shape", []))
        sizes = [layers[index] for index in range(discrete)] if len(layers) == discrete else stated
        return continuous, tuple(map(int, sizes))

    def mismatches(self, spec: BehaviorSpec, constants: bool = True) -> list[str]:
        """Why Unity could not use this model for an agent with these sensors and actions.

        `act` does not read the `constants`.
        """
        if self.version not in (2, FORMAT):
            return [f"output version_number must be 2 or {FORMAT}, as in a model that ML-Agents exported"]
        return [
            *self._input_problems(spec),
            *(self._constant_problems(spec.action_spec) if constants else ()),
            *self._output_problems(spec.action_spec),
        ]

    def act(
        self,
        spec: BehaviorSpec,
        obs: Sequence[np.ndarray],
        forbidden: Sequence[np.ndarray] | None = None,
        memory: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[ActionTuple, np.ndarray]:
        """The actions and next memory of a batch of agents, for a `spec` that has no mismatches.

        `obs` and `forbidden` are as in `DecisionSteps`. Memory is (batch, memory_size), and starts as zeros.
        """
        names = {kind: "deterministic_" * deterministic + kind for kind in _action_shapes(spec.action_spec)}
        if deterministic and not set(names.values()) <= set(self.outputs):
            raise UserError("This model is too old to have deterministic outputs. Let it sample its actions.")
        if self.memory_size:
            names["memory"] = "recurrent_out"
        values = self.run(spec, obs, forbidden, memory, list(names.values()))
        results = {kind: values[name] for kind, name in names.items()}
        discrete = results.get("discrete_actions")
        if discrete is not None and self.version == 2:
            discrete = self._sample(discrete, spec.action_spec.discrete_branches)
        memory = results["memory"][:, 0] if self.memory_size else np.zeros((len(obs[0]), 0), np.float32)
        return ActionTuple(results.get("continuous_actions"), discrete), memory

    def run(
        self,
        spec: BehaviorSpec,
        obs: Sequence[np.ndarray],
        forbidden: Sequence[np.ndarray] | None,
        memory: np.ndarray | None,
        outputs: list[str] | None = None,
    ) -> dict[str, np.ndarray]:
        """All of its outputs, by default."""
        batch, options = len(obs[0]), sum(spec.action_spec.discrete_branches)
        feed = self._name_sensors(obs)
        if options:
            masks = np.ones((batch, options)) if forbidden is None else ~np.hstack(forbidden)
            feed["action_masks"] = masks.astype(np.float32)
        if self.memory_size:
            memory = np.zeros((batch, self.memory_size), np.float32) if memory is None else memory
            feed["recurrent_in"] = memory[:, None]
        return dict(zip(outputs or self.outputs, self._session.run(outputs, feed), strict=True))

    def _sample(self, log_probs: np.ndarray, branches: Sequence[int]) -> np.ndarray:
        """Format 2 leaves the choice of discrete actions to Unity."""
        noisy = np.split(log_probs + self._rng.gumbel(size=log_probs.shape), np.cumsum(branches)[:-1], axis=1)
        return np.stack([branch.argmax(axis=1) for branch in noisy], axis=1)

    def sensor_inputs(self, dimensions: Sequence[int]) -> dict[str, list[int]]:
        """The sensors behind each input, given how many dimensions each has."""
        if self.version != 2:
            return {f"obs_{index}": [index] for index in range(len(dimensions))}
        # Format 2 joins all vectors into one input, and numbers cameras among themselves.
        vectors, buffers, cameras = ([i for i, own in enumerate(dimensions) if own == n] for n in (1, 2, 3))
        named = {f"obs_{index}": [index] for index in buffers}
        named |= {f"visual_observation_{number}": [index] for number, index in enumerate(cameras)}
        return named | ({"vector_observation": vectors} if vectors else {})

    def _name_sensors(self, obs: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        inputs = self.sensor_inputs([values.ndim - 1 for values in obs])
        return {name: np.hstack([obs[index] for index in sensors]) for name, sensors in inputs.items()}

    def _input_problems(self, spec: BehaviorSpec) -> Iterator[str]:
        sensors = spec.observation_specs
        empty = self._name_sensors([np.empty((0, *sensor.shape)) for sensor in sensors])
        needed: Shapes = {name: value.shape[1:] for name, value in empty.items()}
        if spec.action_spec.discrete_branches:
            needed["action_masks"] = (sum(spec.action_spec.discrete_branches),)
        if self.memory_size:
            needed["recurrent_in"] = (1, self.memory_size)
        labels = {f"obs_{i}": f" (sensor {sensor.name})" for i, sensor in enumerate(sensors) if sensor.name}
        for name, shape in needed.items():
            label = f"input {name}{labels.get(name, '')}"
            if name not in self._inputs:
                yield f"{label} is missing; the scene gives it {_batched(shape)}"
                continue
            declared = self._inputs[name].shape
            if not declared or isinstance(declared[0], int) or tuple(declared[1:]) != shape:
                found = ", ".join(map(str, declared))
                yield f"{label} has shape ({found}), but the scene gives {_batched(shape)}"
        yield from (
            f"input {name} gets nothing from the scene" for name in self._inputs if name not in needed
        )

    def _constant_problems(self, actions: ActionSpec) -> Iterator[str]:
        needed: dict[str, Any] = {"version_number": [self.version], "memory_size": [self.memory_size]}
        for name, size, value in [
            ("continuous_action_output_shape", actions.continuous_size, [actions.continuous_size]),
            ("discrete_action_output_shape", actions.discrete_size, self._branch_sizes(actions)),
        ]:
            if size:
                needed[name] = value
            elif np.any(self.on_zeros.get(name, 0)):
                yield f"output {name} is {self.on_zeros[name].tolist()}, but the scene has no such actions"
        for name, value in needed.items():
            found = self.on_zeros.get(name)
            if found is None:
                yield f"output {name} is missing"
            elif found.dtype != np.float32:
                yield f"output {name} is {found.dtype}, not float32"
            elif (found.ravel() if self.version == 2 else found).tolist() != value:
                yield f"output {name} is {found.tolist()}, but the scene needs {value}"

    def _branch_sizes(self, actions: ActionSpec) -> list[Any]:
        return [sum(actions.discrete_branches)] if self.version == 2 else [list(actions.discrete_branches)]

    def _output_problems(self, actions: ActionSpec) -> Iterator[str]:
        needed = _action_shapes(actions)
        if self.version == 2 and actions.discrete_size:
            needed["discrete_actions"] = (sum(actions.discrete_branches),)
        twins = {f"deterministic_{name}": shape for name, shape in needed.items()}
        needed |= {name: shape for name, shape in twins.items() if name in self.outputs}
        if self.memory_size:
            needed["recurrent_out"] = (1, self.memory_size)
        try:
            # Tracing can bake the batch of 1 into a graph that declares it free.
            results = self._run_on_zeros(3)
        except Exception as error:
            yield f"the model does not run for several agents at once: {error}"
            return
        for name, shape in needed.items():
            found = results.get(name)
            integer = name.endswith("discrete_actions") and self.version != 2
            if found is None:
                yield f"output {name} is missing"
            elif found.shape != (3, *shape):
                yield f"output {name} has shape {found.shape} for 3 agents, but must be {_batched(shape)}"
            elif found.dtype not in ((np.int32, np.int64) if integer else (np.float32,)):
                yield f"output {name} is {found.dtype}, not {'integer' if integer else 'float32'}"
            elif not np.isfinite(found).all():
                yield f"output {name} is not finite when every input is 0"

    def _run_on_zeros(self, batch: int) -> dict[str, np.ndarray]:
        feed = {
            name: np.zeros([size if isinstance(size, int) else batch for size in node.shape], np.float32)
            for name, node in self._inputs.items()
        }
        if "action_masks" in feed:  # with every option forbidden, format 2 takes the logarithm of 0
            feed["action_masks"] += 1
        return dict(zip(self.outputs, self._session.run(None, feed), strict=True))

    def _constant(self, name: str) -> int:
        value = self.on_zeros.get(name)
        return int(value.item()) if value is not None and value.size == 1 else 0


def drop_unmade_outputs(graph: onnx.GraphProto) -> None:
    """Some of Unity's own models declare outputs that no node makes. Unity skips them; onnxruntime fails."""
    made = {name for node in graph.node for name in node.output}
    made |= {item.name for item in [*graph.initializer, *graph.input]}
    for output in [output for output in graph.output if output.name not in made]:
        graph.output.remove(output)


def _action_shapes(actions: ActionSpec) -> Shapes:
    sizes = {"continuous_actions": actions.continuous_size, "discrete_actions": actions.discrete_size}
    return {name: (size,) for name, size in sizes.items() if size}


def _batched(shape: Sequence[int]) -> str:
    return f"(batch, {', '.join(map(str, shape))})"
