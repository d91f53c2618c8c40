"""Unity's recordings, the .demo files, as arrays."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mlagents.trainers.demo_loader import load_demonstration, write_demo
from mlagents_envs.base_env import ActionTuple, BehaviorSpec
from mlagents_envs.communicator_objects.agent_info_action_pair_pb2 import AgentInfoActionPairProto
from mlagents_envs.communicator_objects.brain_parameters_pb2 import BrainParametersProto
from mlagents_envs.communicator_objects.demonstration_meta_pb2 import DemonstrationMetaProto
from mlagents_envs.rpc_utils import steps_from_proto

from mlagents_transfer.checkpoint.atomic import atomic_path
from mlagents_transfer.errors import UserError


class Recording(NamedTuple):
    spec: BehaviorSpec
    pairs: list[Any]  # of an agent's report and its action

    @classmethod
    def read(cls, file: Path) -> "Recording":
        try:
            return cls(*load_demonstration(str(file))[:2])
        except Exception:  # protobuf's errors share no narrower base class
            raise UserError(f"{file} holds no steps that ML-Agents can read. Record it again.") from None

    def obs(self, sensor: int) -> np.ndarray:
        one = self.spec._replace(observation_specs=[self.spec.observation_specs[sensor]])
        infos = [
            type(pair.agent_info)(observations=[pair.agent_info.observations[sensor]]) for pair in self.pairs
        ]
        return steps_from_proto(infos, one)[0].obs[0]

    def actions(self) -> ActionTuple:
        """An old recording has one list, of one kind. A step that ends an episode may have none."""
        spec, rows = self.spec.action_spec, len(self.pairs)
        continuous, discrete = np.zeros((rows, spec.continuous_size)), np.zeros((rows, spec.discrete_size))
        for row, action in enumerate(pair.action_info for pair in self.pairs):
            if action.continuous_actions or action.discrete_actions:
                continuous[row], discrete[row] = action.continuous_actions, action.discrete_actions
            elif action.vector_actions_deprecated:
                (continuous if spec.continuous_size else discrete)[row] = action.vector_actions_deprecated
        return ActionTuple(continuous, discrete)


def write_recording(
    path: Path,
    spec: BehaviorSpec,
    pairs: Sequence[Any],
    obs: Mapping[int, np.ndarray | int],
    actions: ActionTuple,
) -> None:
    """Rewards and ends come from `pairs`. For each sensor, `obs` has its values or its number in those."""
    brain = BrainParametersProto()
    brain.action_spec.num_continuous_actions = spec.action_spec.continuous_size
    brain.action_spec.num_discrete_actions = spec.action_spec.discrete_size
    brain.action_spec.discrete_branch_sizes.extend(spec.action_spec.discrete_branches)

    def rewritten(row: int, old: Any) -> Any:
        pair, info = AgentInfoActionPairProto(), old.agent_info
        pair.agent_info.reward, pair.agent_info.done = info.reward, info.done
        pair.agent_info.max_step_reached = info.max_step_reached
        for index, sensor in enumerate(spec.observation_specs):
            if isinstance(values := obs[index], int):
                pair.agent_info.observations.append(info.observations[values])
                continue
            kinds = [kind.value for kind in sensor.dimension_property]
            added = pair.agent_info.observations.add(
                name=sensor.name, shape=sensor.shape, dimension_properties=kinds
            )
            added.float_data.data.extend(values[row].ravel().tolist())
        pair.action_info.continuous_actions.extend(actions.continuous[row].tolist())
        pair.action_info.discrete_actions.extend(actions.discrete[row].tolist())
        return pair

    with atomic_path(path, must_replace=True) as partial:
        meta = DemonstrationMetaProto(api_version=1, number_steps=len(pairs))
        write_demo(partial, meta, brain, (rewritten(row, pair) for row, pair in enumerate(pairs)))


def write_blank_recording(path: Path, spec: BehaviorSpec) -> None:
    obs = {index: np.zeros((2, *sensor.shape)) for index, sensor in enumerate(spec.observation_specs)}
    write_recording(path, spec, [AgentInfoActionPairProto()] * 2, obs, spec.action_spec.empty_action(2))
