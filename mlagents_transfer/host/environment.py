"""ML-Agents' connection to one player, with a step that can be begun now and finished later."""

from collections.abc import Mapping
from subprocess import Popen
from typing import Any

from mlagents_envs.base_env import ActionTuple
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


class Environment(UnityEnvironment):
    _communicator: Communicator
    _watcher: Popen[bytes] | None = None
    _get_communicator = Communicator
    _generate_step_input = write_actions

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

    def begin_step(self, actions: Mapping[str, ActionTuple]) -> None:
        """As in stock, the agents of any other behaviour get zeros."""
        all_actions = {
            name: actions.get(name) or spec.action_spec.empty_action(len(self._env_state[name][0]))
            for name, spec in self._env_specs.items()
        }
        self._communicator.send(self._generate_step_input(all_actions))

    def finish_step(self) -> None:
        if (output := self._communicator.receive(self._poll_process)) is None:
            raise UnityCommunicatorStoppedException("Communicator has exited.")
        self._update_behavior_specs(output)
        self._update_state(output.rl_output)

    def _update_state(self, output: Any) -> None:
        for name, spec in self._env_specs.items():
            self._env_state[name] = read_steps(output.agentInfos[name].value, spec)
        self._side_channel_manager.process_side_channel_message(output.side_channel)

    def _close(self, timeout: int | None = None) -> None:
        if not hasattr(self, "_communicator"):  # its port was taken, and stock still calls this at exit
            return
        super()._close(timeout)
        if self._watcher is not None:
            self._watcher.kill()
            self._watcher.wait()
