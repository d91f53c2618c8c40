"""What `plugin.py` assumes of ML-Agents, and that stock runs do not notice it."""

import inspect
import json
import multiprocessing
import threading

import pytest
import torch
from mlagents.plugins import stats_writer
from mlagents.plugins import trainer_type as registry
from mlagents.trainers import cli_utils, learn, settings, subprocess_env_manager
from mlagents.trainers.agent_processor import AgentProcessor
from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
from mlagents.trainers.ghost.controller import GhostController
from mlagents.trainers.ghost.trainer import GhostTrainer
from mlagents.trainers.policy.checkpoint_manager import ModelCheckpointManager
from mlagents.trainers.stats import TensorboardWriter
from mlagents.trainers.torch_entities.components.reward_providers import gail_reward_provider as gail
from mlagents.trainers.trainer_controller import TrainerController
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.rpc_communicator import RpcCommunicator

from mlagents_transfer.host import plugin
from mlagents_transfer.host.controller import Controller
from mlagents_transfer.host.env_manager import LocalManager, PlayerManager, _hash_source
from mlagents_transfer.host.local_worker import LocalWorker
from mlagents_transfer.host.workers import WorkerManager, _WaitingQueue
from tests.agents import PPO, same
from tests.agents import settings as parsed
from tests.running import toy

_ENV_MANAGER = subprocess_env_manager.SubprocessEnvManager


@pytest.mark.parametrize(
    ("caller", "looked_up"),
    [
        (learn.run_cli, {"run_training"}),
        (
            plugin._stock_run_training,
            {
                "TrainerController",
                "TrainerFactory",
                "SubprocessEnvManager",
                "write_run_options",
                "write_training_status",
                "validate_existing_directories",
                "load_state",
            },
        ),
        (settings.RunOptions.from_argparse, {"load_config", "from_dict"}),
        (
            inspect.getclosurevars(TrainerController.start_learning).nonlocals["func"],
            {"_not_done_training", "_save_models"},
        ),
        (TrainerController._create_trainer_and_manager, {"trainer_update_func", "on_training_started"}),
        (TrainerController._register_new_behaviors, {"_create_trainers_and_managers"}),
        (UnityEnvironment.__init__, {"_get_communicator", "_send_academy_parameters", "_process", "_close"}),
        (
            UnityEnvironment.reset,
            {"_update_state", "_update_behavior_specs", "_poll_process", "_communicator"},
        ),
        (UnityEnvironment._update_state, {"_env_specs", "_env_state", "_side_channel_manager"}),
        (learn.create_environment_factory(*[None] * 9), {"UnityEnvironment"}),
        (inspect.getclosurevars(UnityEnvironment.step).nonlocals["func"], {"_env_actions"}),
        (TrainerController._create_trainers_and_managers, {"_create_trainer_and_manager"}),
        (inspect.getclosurevars(TrainerController.advance).nonlocals["func"], {"process_steps"}),
        (_ENV_MANAGER._step, {"_queue_steps"}),
        (RpcCommunicator.__init__, {"create_server"}),
        (RpcCommunicator.exchange, {"unity_to_external", "parent_conn", "send", "recv"}),
        (RpcCommunicator.poll_for_timeout, {"unity_to_external", "parent_conn", "poll"}),
        (
            inspect.getclosurevars(TrainerController._reset_env).nonlocals["func"],
            {"reset", "_register_new_behaviors"},
        ),
        (_ENV_MANAGER._restart_failed_workers, {"reset"}),
        (TensorboardWriter._maybe_create_summary_writer, {"_delete_all_events_files"}),
        (_ENV_MANAGER.reset, {"_reset_env"}),
        (AgentProcessor._clean_agent_data, {"remove_memories"}),
        (GhostTrainer.advance, {"_process_trajectory", "steps"}),
        (
            GhostController.compute_elo_rating_changes,
            {"get_opponent_elo", "change_opponent_elo", "_ghost_trainers"},
        ),
        (EnvironmentParameterManager.get_current_lesson_number, {"_dict_settings"}),
        (ModelCheckpointManager._cleanup_extra_checkpoints, {"remove_checkpoint"}),
        (stats_writer.get_default_stats_writers, {"ConsoleWriter"}),
        (GhostTrainer.advance, {"_swap_snapshots"}),
        (gail.GAILRewardProvider.evaluate, {"_discriminator_network"}),
        (gail.DiscriminatorNetwork.compute_estimate, {"get_state_inputs", "get_action_input"}),
        (gail.DiscriminatorNetwork.compute_gradient_magnitude, {"get_state_inputs", "get_action_input"}),
        (_ENV_MANAGER.__init__, {"create_worker"}),
        (_ENV_MANAGER._restart_failed_workers, {"_assert_worker_can_restart"}),
    ],
)
def test_ml_agents_looks_up_what_we_replace_by_name(caller, looked_up):
    assert looked_up <= set(caller.__code__.co_names)


@pytest.mark.parametrize("ours", [Controller, PlayerManager, LocalManager, WorkerManager])
def test_our_overrides_take_what_stocks_methods_take(ours):
    for name in [name for name in vars(ours) if inspect.isfunction(getattr(ours, name))]:
        if (stock := getattr(ours.__base__, name, None)) is None:
            assert name in ("send_actions", "_step_request", "_new_queue", "_lesson")
            continue
        stock = inspect.getclosurevars(stock).nonlocals.get("func", stock)  # under @timed
        own, stocks = (list(inspect.signature(each).parameters) for each in (getattr(ours, name), stock))
        assert own == stocks or own == ["self", *stocks]  # of a static method


def test_the_local_worker_knows_each_of_stocks_commands():
    stocks, own = (
        set(function.__code__.co_names) & subprocess_env_manager.EnvironmentCommand.__members__.keys()
        for function in (subprocess_env_manager.worker, LocalWorker.send)
    )
    assert stocks - own == {"CLOSE", "CLOSED", "ENV_EXITED"}  # which are in its other methods


def test_plugins_load_before_the_config_is_read():
    names = learn.parse_command_line.__code__.co_names
    assert names.index("register_trainer_plugins") < names.index("from_argparse")


def test_a_step_waits_for_its_first_message_and_no_other():
    queue = _WaitingQueue(multiprocessing.Queue())
    threading.Timer(0.1, queue.put, [1]).start()
    queue.waits = True
    assert queue.get_nowait() == 1 and not queue.waits
    with pytest.raises(subprocess_env_manager.EmptyQueueException):
        queue.get_nowait()


def test_unitys_analytics_get_no_path():
    keys = dict.fromkeys(["transfer_path", "unity_project", "old_unity_project"], "results/secret")
    keys |= {"opponents": ["secret"], "novelty": {"pool": ["secret"]}}
    assert "secret" not in str(_hash_source(parsed(PPO, **keys)).as_dict())


def _print_options():
    learn.run_cli = lambda options: print(
        json.dumps(
            options.as_dict() | {"behaviors": options.behaviors["Toy"].network_settings.deterministic}
        ),
        flush=True,
    )


def test_every_flag_means_what_it_means_to_stock(project):
    flags = []
    for action in cli_utils.parser._actions:
        if action.option_strings and action.dest not in ("help", "env_args"):
            flags += action.option_strings[-1:] + ["3"] * (action.nargs != 0)
    ours, stock = (
        project.start_with(
            [str(project.write({"behaviors": {"Toy": toy(kind)}}, f"{kind}.yaml")), *flags], _print_options
        ).ends()
        for kind in (PPO, "ppo")
    )
    assert json.loads(ours.splitlines()[-1]) == json.loads(stock.splitlines()[-1])


def _uninstall_plugin():
    learn.register_trainer_plugins = registry.get_default_trainer_types


@pytest.mark.parametrize("stock", ["ppo", "sac"])
def test_stock_trainers_do_exactly_what_they_did(project, stock):
    config = toy(stock, network={"normalize": "false"})  # stock reads this as true, and must go on doing so
    project.learn(config, run="with")
    project.learn(config, run="without", prepare=_uninstall_plugin)
    with_plugin, without = (
        torch.load(project.results / run / "Toy/checkpoint.pt") for run in ("with", "without")
    )
    assert same(with_plugin, without) and any("normalizer" in name for name in without["Policy"])
