"""How a behaviour starts: fresh, resumed, or from a source.

Each way first names the method, which the optimizer is built for, and then fills that optimizer.
"""

import math
from collections.abc import Sequence
from pathlib import Path

from mlagents.torch_utils import torch
from mlagents.trainers.settings import TrainerSettings
from mlagents_envs.logging_util import get_logger
from torch import nn

from mlagents_transfer.algorithms.learner import LatentOptimizer
from mlagents_transfer.checkpoint.fit import layout_problems, scene_problems
from mlagents_transfer.checkpoint.manifest import Manifest
from mlagents_transfer.checkpoint.reading import MALFORMED, Checkpoint, newest_checkpoint, part_key
from mlagents_transfer.checkpoint.sample import MIN_STEPS
from mlagents_transfer.config.layout import KEY_OF, Part
from mlagents_transfer.config.plan import make_plan
from mlagents_transfer.config.settings import Method
from mlagents_transfer.errors import UserError, reason
from mlagents_transfer.methods.align.method import Alignment, give_up, has_learned
from mlagents_transfer.methods.choice import Choice, choose
from mlagents_transfer.methods.graft import warm_up
from mlagents_transfer.methods.graft.actions import widen_temperature
from mlagents_transfer.methods.graft.method import graft, same_scene
from mlagents_transfer.methods.method import Phase
from mlagents_transfer.methods.teach import fade
from mlagents_transfer.methods.teach.method import Imitation
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.scene.spec import Sensor
from mlagents_transfer.sources.paths import MissingBehaviorError, as_path, behaviors_in, find_checkpoint
from mlagents_transfer.sources.source import open_source

logger = get_logger(__name__)

TEMPERATURE = "Temperature"
# Where the source has none to hand over. SAC's starting value would make a good policy random again.
_FALLBACK_TEMPERATURE = 0.01


class Start:
    """From scratch."""

    method: Method | None = None
    source = ""

    def __init__(self, agent: Manifest) -> None:
        self.agent = agent
        self.origins = dict.fromkeys(agent.layout.parts, "new")

    def fill(self, optimizer: LatentOptimizer) -> Phase:
        return Phase()


class Resume(Start):
    """The checkpoint's method holds, whatever the config says now, and the source is not read."""

    def __init__(self, agent: Manifest, folder: Path) -> None:
        super().__init__(agent)
        self._checkpoint, faults = newest_checkpoint(folder)
        if faults:
            logger.warning(f"{' '.join(faults)} Falling back to {self._checkpoint.path}.")
        self.method, self.source = self._checkpoint.history.method, self._checkpoint.history.source

    def fill(self, optimizer: LatentOptimizer) -> Phase:
        checkpoint, parts = self._checkpoint, optimizer.networks.parts
        then, now = checkpoint.manifest, self.agent
        kept = [part for part in parts if part in then.layout.parts or part is Part.NORMALIZER]
        if problems := layout_problems(then.layout, now.layout, kept) + scene_problems(then, now, kept):
            lines = "".join(f"\n  {text}." for _, text in problems)
            raise UserError(
                f"{now.behavior} cannot resume from {checkpoint.path}:{lines}\n"
                "To carry the agent over the change, start a new run with --initialize-from."
            )
        for part in kept:
            checkpoint.load_into(parts[part], part_key(part))
            self.origins[part] = checkpoint.history.origins.get(part, "new")
        optimizer.after.refresh_slow_copies()
        optimizer.policy.set_step(checkpoint.step)
        logger.info(f"Resuming {now.behavior} from step {checkpoint.step} of {checkpoint.path}.")
        try:
            for name, module in optimizer.get_modules().items():
                if name not in checkpoint.states:
                    logger.info(f"{name} is new since the checkpoint, and starts fresh.")
                elif isinstance(module, nn.Module):
                    checkpoint.load_into(module, name)
                else:
                    module.load_state_dict(checkpoint.states[name])
            return self._phase(optimizer)
        except MALFORMED as error:
            raise UserError(
                f"The training state in {checkpoint.path} does not fit this run ({reason(error)})."
            ) from None

    def _phase(self, optimizer: LatentOptimizer) -> Phase:
        state = self._checkpoint.states["phase"]
        if not state:
            return Phase()
        if self.method is Method.GRAFT:
            return warm_up.WarmUp(self.agent.behavior, optimizer, **state)
        if "reference" in state:
            return Alignment.from_state(self.agent.behavior, optimizer, state)
        return Imitation.from_state(self.agent.behavior, optimizer, state)


class Transfer(Start):
    def __init__(self, agent: Manifest, choice: Choice) -> None:
        super().__init__(agent)
        self._choice, self.method, self.source = choice, choice.method, str(choice.source.path)
        logger.info("\n\t".join([f"{agent.behavior} starts from {self.source}:", *choice.table]))

    def fill(self, optimizer: LatentOptimizer) -> Phase:
        source, settings = self._choice.source, optimizer.trainer_settings
        if self.method is Method.TEACH:
            self._set_temperature(optimizer)
            teacher, links = Teacher.from_source(source, optimizer.policy), list(self._choice.links.values())
            length = optimizer.keys.teacher_steps or fade.default_length(settings)
            return Imitation(self.agent.behavior, optimizer, teacher, links, fade.Fade(0, length, length))
        assert source.checkpoint is not None
        if self.method is Method.ALIGN:
            return self._align(source.checkpoint, optimizer)
        phase = (
            self._graft(source.checkpoint, optimizer)
            if self.method is Method.GRAFT
            else self._load(source.checkpoint, optimizer)
        )
        if self.origins[Part.POLICY] != "new":
            self._set_temperature(optimizer)
        optimizer.after.refresh_slow_copies()
        return phase

    def _load(self, checkpoint: Checkpoint, optimizer: LatentOptimizer) -> Phase:
        for part in optimizer.plan.loaded & set(checkpoint.history.origins):
            checkpoint.load_into(optimizer.networks.parts[part], part_key(part))
            self.origins[part] = "loaded"
        return Phase()

    def _graft(self, checkpoint: Checkpoint, optimizer: LatentOptimizer) -> Phase:
        parts = graft(checkpoint, self.agent, self._choice.links, optimizer.networks, optimizer.plan.frozen)
        self.origins |= dict.fromkeys(parts, "grafted")
        if random := [part.value for part in KEY_OF if part in optimizer.plan.frozen - parts]:
            logger.warning(
                f"{self.agent.behavior}: the source has no {' or '.join(random)} that fits, "
                "so the config freezes random weights there."
            )
        if same_scene(self._choice.source, self.agent, self._choice.links):
            for name, module in optimizer.get_modules().items():
                if name.startswith("Module:") and name in checkpoint.states:
                    try:
                        checkpoint.load_into(module, name)
                    except UserError:
                        logger.info(f"{name} has another shape than the source's, and starts fresh.")
        length = optimizer.keys.warmup_steps
        length = warm_up.default_length(optimizer.trainer_settings) if length is None else length
        return warm_up.WarmUp(self.agent.behavior, optimizer, length, has_critic=Part.VALUE in parts)

    def _align(self, checkpoint: Checkpoint, optimizer: LatentOptimizer) -> Phase:
        if (reference := self._choice.source.reference()) is None:
            return give_up(self.agent.behavior, f"the source's sample has fewer than {MIN_STEPS:,} steps")
        settings = optimizer.trainer_settings
        # A source that had a source of its own may have been good from its first step.
        if checkpoint.history.method is None and not has_learned(reference, settings):
            return give_up(self.agent.behavior, "the source scored no better at its end than at its start")
        teacher = Teacher.from_source(self._choice.source, optimizer.policy)
        temperature = self._temperature(optimizer)
        # In as many steps as the source took, scratch might have passed it.
        length = optimizer.keys.teacher_steps or min(fade.default_length(settings), checkpoint.step)
        return Alignment(self.agent.behavior, optimizer, reference, teacher, temperature, length)

    def _set_temperature(self, optimizer: LatentOptimizer) -> None:
        if optimizer.log_temperature is not None and (wanted := self._temperature(optimizer)) is not None:
            optimizer.log_temperature.copy_(wanted)

    def _temperature(self, optimizer: LatentOptimizer) -> torch.Tensor | None:
        """The logarithms of SAC's entropy coefficients that suit the source's policy."""
        source = self._choice.source
        if optimizer.log_temperature is None:
            return None
        if source.checkpoint is None or TEMPERATURE not in source.checkpoint.states:
            return optimizer.log_temperature.clamp(max=math.log(_FALLBACK_TEMPERATURE))
        stored = source.checkpoint.weights(TEMPERATURE).get("log_coefficients")
        count = (source.actions.continuous > 0) + len(source.actions.branches)
        if not (isinstance(stored, torch.Tensor) and stored.shape == (count,)):
            raise UserError(f"{source.path} is damaged: its temperature does not fit its actions.")
        return widen_temperature(stored, source.actions, self.agent.actions)


def first_start(
    agent: Manifest, scene: Sequence[Sensor], hidden: list[int], settings: TrainerSettings
) -> Start:
    plan = make_plan(settings, agent.behavior)
    if plan.method is None or plan.source is None:
        return Start(agent)
    guessed = False
    try:
        path = find_checkpoint(plan.source, agent.behavior)
        # Under default_settings, a run's only behaviour is offered to every behaviour of the scene.
        guessed = agent.behavior not in (behaviors_in(as_path(plan.source)) or [agent.behavior])
        source = open_source(path, [[scene[index] for index in hidden], agent.sensors, scene])
        return Transfer(agent, choose(plan.method, source, agent, scene, hidden, settings))
    except UserError as error:
        if plan.method is Method.REGULARIZE or not (guessed or isinstance(error, MissingBehaviorError)):
            raise
        logger.warning(
            f"{agent.behavior} starts fresh, since the source has no behaviour of that name. {error}"
        )
        return Start(agent)
