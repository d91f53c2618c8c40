"""ML-Agents' connection to one player, with a step that can be begun now and finished later."""

from collections.abc import Mapping
from subprocess import Popen
from typing import Any

from mlagents_envs.base_env import ActionTuple
from mlagents_envs.communicator_objects.command_pb2 import STEP
from mlagents_envs.communicator_objects.unity_output_pb2 import UnityOutputProto
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.exception import (
    UnityCommunicatorStoppedException,
    UnityEnvironmentException,
    UnityWorkerInUseException,
)

from mlagents_transfer.host.communicator import Communicator
from mlagents_transfer.host.launch import why_port_is_taken
from mlagents_transfer.host.orphans import end_family, watch_over
from mlagents_transfer.host.protocol import read_steps, write_actions
from mlagents_transfer.host.shallow import ShallowMessage


class Environment(UnityEnvironment):
    _communicator: Communicator
    _watcher: Popen[bytes] | None = None
    _get_communicator = Communicator

    def __init__(self, file_name: str | None, **options: Any) -> None:
        try:
            super().__init__(file_name, **options)
        except UnityWorkerInUseException:
            raise UnityEnvironmentException(why_port_is_taken(is_editor=not file_name)) from None

    def _send_academy_parameters(self, init_parameters: Any) -> Any:
        """The player has been started, and this waits for it to connect."""
        if self._process is not None:
            self._watcher = watch_over(self._process.pid)
        try:
            return super()._send_academy_parameters(init_parameters)
        except KeyboardInterrupt:
            if self._process is not None:  # stock leaves it, and it would join the next run
                end_family(self._process.pid)
            self._close()
            raise

    def step(self) -> None:
        """As a worker process calls it, after a reset."""
        self.begin_step(self._env_actions)
        self._env_actions.clear()
        self.finish_step()

    def begin_step(self, actions: Mapping[str, ActionTuple]) -> None:
        """As in stock, the agents of any other behaviour get zeros."""
        entries = []
        for name, (decisions, _) in self._env_state.items():
            if len(decisions):
                action = actions.get(name) or self._env_specs[name].action_spec.empty_action(len(decisions))
                entries.append({"key": name, "value": write_actions(action)})
        side_channel = bytes(self._side_channel_manager.generate_side_channel_messages())
        request = {"command": STEP, "agent_actions": entries, "side_channel": side_channel}
        self._communicator.send({"rl_input": request})

    def finish_step(self) -> None:
        if (output := self._communicator.receive(self._poll_process)) is None:
            raise UnityCommunicatorStoppedException("Communicator has exited.")
        if output.rl_initialization_output.brain_parameters:
            self._update_behavior_specs(UnityOutputProto.FromString(output.SerializeToString()))
        self._read(output.rl_output)

    def _update_state(self, output: Any) -> None:
        """Of a reset."""
        shallow = ShallowMessage().unity_output.rl_output
        shallow.ParseFromString(output.SerializeToString())
        self._read(shallow)

    def _read(self, output: Any) -> None:
        infos = {entry.key: entry.value.value for entry in output.agentInfos}
        for name, spec in self._env_specs.items():
            self._env_state[name] = read_steps(infos.get(name, ()), spec)
        self._side_channel_manager.process_side_channel_message(output.side_channel)

    def _close(self, timeout: int | None = None) -> None:
        if not hasattr(self, "_communicator"):  # its port was taken, and stock still calls this at exit
            return
        super()._close(timeout)
        if self._watcher is not None:
            self._watcher.kill()
            self._watcher.wait()
