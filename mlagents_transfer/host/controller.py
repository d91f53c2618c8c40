"""ML-Agents' loop of stepping the scene and advancing the trainers, as our runs need it."""

from collections.abc import Callable
from contextlib import ExitStack, suppress

from mlagents.torch_utils import default_device, torch
from mlagents.trainers.agent_processor import AgentManagerQueue
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.env_manager import EnvironmentStep, EnvManager
from mlagents.trainers.trainer import Trainer
from mlagents.trainers.trainer_controller import TrainerController
from mlagents_envs.exception import UnityException

from mlagents_transfer.algorithms.collector import Collector
from mlagents_transfer.host import chain
from mlagents_transfer.host.editor import refuse_source_scene
from mlagents_transfer.host.signals import STOP
from mlagents_transfer.scene.names import note_teams
from mlagents_transfer.scene.spec import sensors_of
from mlagents_transfer.supervision.commands import Lesson
from mlagents_transfer.trainers.self_play import SelfPlayTrainer
from mlagents_transfer.trainers.trainer import LatentTrainer


class Controller(TrainerController):
    """Tells completion from an interruption, and lets no trainer thread fail unseen or outlive the save."""

    completed = False
    has_started = False  # whether every behaviour of the scene's first step has a whole trainer
    after_start: Callable[[], None] | None = None
    handover: chain.Handover | None = None
    _failure: BaseException | None = None

    def _not_done_training(self) -> bool:
        if self._failure is not None:
            raise self._failure
        if super()._not_done_training():
            return True
        Controller.completed = True
        return False

    def _register_new_behaviors(self, env_manager: EnvManager, step_infos: list[EnvironmentStep]) -> None:
        LatentTrainer.lesson = self._lesson()
        for step in step_infos:
            for behavior_id, (decisions, _) in step.current_all_step_result.items():
                if behavior_id not in self.registered_behavior_ids:
                    LatentTrainer.first_obs[behavior_id] = decisions.obs
        super()._register_new_behaviors(env_manager, step_infos)
        if self.trainers and not Controller.has_started:
            if Controller.after_start is not None:
                Controller.after_start()
            Controller.has_started = True

    def _create_trainers_and_managers(self, env_manager: EnvManager, behavior_ids: set[str]) -> None:
        if not self.trainers and self.handover is not None and self.handover.editor_scene:
            refuse_source_scene(
                env_manager.training_behaviors, self.handover.source_run, self.handover.editor_scene
            )
        specs = env_manager.training_behaviors if behavior_ids else {}
        for name in {behavior_id.partition("?")[0] for behavior_id in behavior_ids}:
            known = sorted(self.brain_name_to_identifier.get(name, ()))
            teams = known + sorted(x for x in behavior_ids if x.partition("?")[0] == name)
            note_teams([sensors_of(specs[team]) for team in teams])
        super()._create_trainers_and_managers(env_manager, sorted(behavior_ids))  # a set's order is chance

    def _create_trainer_and_manager(self, env_manager: EnvManager, name_behavior_id: str) -> None:
        super()._create_trainer_and_manager(env_manager, name_behavior_id)
        trainer = self.trainers[BehaviorIdentifiers.from_name_behavior_id(name_behavior_id).brain_name]
        if isinstance(trainer, SelfPlayTrainer):
            trainer = trainer.trainer
        if isinstance(trainer, LatentTrainer):
            stock, learner = env_manager.agent_managers[name_behavior_id], trainer.optimizer
            collector = Collector.in_place_of(stock, learner.NEEDS_GROUPMATES)
            env_manager.set_agent_manager(name_behavior_id, collector)

    def advance(self, env_manager: EnvManager) -> int:
        # Beside a stock trainer the scene takes turns with the trainers, so that it trains as without us.
        ours = [trainer for trainer in self.trainers.values() if isinstance(trainer, LatentTrainer)]
        overlap = len(ours) == len(self.trainers) and all(trainer.may_overlap_player for trainer in ours)
        env_manager.overlaps, LatentTrainer.lesson = overlap, self._lesson()
        for trainer in ours:
            trainer.optimizer.overlaps_player = overlap
            for behavior_id in self.brain_name_to_identifier[trainer.brain_name]:
                env_manager.agent_managers[behavior_id].limits = trainer.batch_limits
        for self_player in self.trainer_factory.self_players:
            self_player.seat_players()
        return super().advance(env_manager)

    def _lesson(self) -> Lesson:
        now = self.param_manager.get_current_lesson_number()
        lasts = {name: len(item.curriculum) - 1 for name, item in self.param_manager._dict_settings.items()}
        return Lesson({name: now[name] for name in sorted(now) if lasts[name]}, now == lasts)

    def trainer_update_func(self, trainer: Trainer) -> None:
        if default_device().type == "cuda":  # the default is local to a thread, and reward signals rely on it
            torch.set_default_device(default_device().type)
        try:
            super().trainer_update_func(trainer)
        except BaseException as error:
            self._failure = error
            while not self.kill_trainers:  # the main thread blocks on a full queue
                for queue in trainer.trajectory_queues:
                    with suppress(AgentManagerQueue.Empty):
                        queue.get_nowait()

    def _save_models(self) -> None:
        """Nothing of a run that never started. A behaviour that cannot be saved does not cost the others."""
        self.kill_trainers = True
        for thread in self.trainer_threads:
            if thread.is_alive():  # stock waits one second, then saves in the middle of an update
                thread.join()
        with ExitStack() as stack:
            for trainer in reversed(self.trainers.values()) if self.has_started else ():
                stack.callback(trainer.save_model)

    def start_learning(self, env_manager: EnvManager) -> None:
        try:
            super().start_learning(env_manager)
        except UnityException:
            if not STOP:  # a terminal sends its signal to the players too, which may be the first to go
                raise
        if self._failure is not None:
            raise self._failure
