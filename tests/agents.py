"""Trainers in this process, fed with noise."""

import copy
import itertools
import tempfile
from pathlib import Path

import numpy as np
import torch
from mlagents.trainers.stats import StatsReporter

from benchmarks import synthetic
from benchmarks.synthetic import hand_over
from mlagents_transfer.config.run_options import parse_options
from mlagents_transfer.scene.spec import Actions, SensorSpec, behavior_spec

PPO, SAC, POCA = "ppo_transfer", "sac_transfer", "poca_transfer"
_SCRATCH, _RUNS = tempfile.TemporaryDirectory(), itertools.count()  # for runs that a test does not name
PAPER = {"feature_size": 4, "predict_return": True}
MEMORY = {"memory": {"memory_size": 8, "sequence_length": 4}}


def scene(*sensors, continuous=2, branches=()):
    """Each sensor is a size, for an agent's own vector, or (name, *shape). "Goal" in a name marks a goal."""
    sensors = [
        (f"VectorSensor_size{item}", item) if isinstance(item, int) else item for item in sensors or [5]
    ]
    return behavior_spec(
        [SensorSpec(name, tuple(shape), "Goal" in name) for name, *shape in sensors],
        Actions(continuous, branches),
    )


def section(trainer_type, network=None, top=None, **keys):
    sizes = (
        {"buffer_size": 1000, "steps_per_update": 16}
        if trainer_type.startswith("sac")
        else {"buffer_size": 32, "num_epoch": 2}
    )
    return {
        "trainer_type": trainer_type,
        "hyperparameters": {"batch_size": 16, **sizes, **keys},
        "network_settings": {"normalize": True, "hidden_units": 8, "num_layers": 2, **(network or {})},
        "max_steps": 100_000,
        **(top or {}),
    }


def settings(trainer_type, **keys):
    return parse_options({"behaviors": {"Agent": section(trainer_type, **keys)}}).behaviors["Agent"]


def build(trainer_type, spec=None, run=None, resume=False, **keys):
    if "transfer_path" in keys:
        keys["transfer_path"] = str(keys["transfer_path"])
    run = run or Path(_SCRATCH.name, str(next(_RUNS)))
    return synthetic.make_trainer(section(trainer_type, **keys), spec or scene(), f"{run}/Agent", resume)


def episode(trainer, length=16, seed=None):
    policy = trainer.policy
    rng = np.random.default_rng(trainer.get_step if seed is None else seed)
    return synthetic.trajectory(getattr(policy, "scene", policy.behavior_spec), length, rng, policy.m_size)


def train(trainer, steps=64, change=lambda trajectory: trajectory):
    for _ in range(steps // 16):
        hand_over(trainer, change(episode(trainer)))
        trainer.advance()
    return trainer


def finish(job):
    """The result of a job that is meant to run in slices."""
    while True:
        try:
            next(job)
        except StopIteration as end:
            return end.value


def finish_work(trainer):
    """The slices of work that a method would do while the scene goes on."""
    for _ in range(20):
        trainer.method.work()


def saved(trainer_type, run, spec=None, **keys):
    """A briefly trained source on disk."""
    trainer = train(build(trainer_type, spec, run, **keys))
    trainer.save_model()
    return trainer


def a_batch(trainer):
    hand_over(trainer, episode(trainer, 16))
    return trainer.optimizer.batch(
        trainer.update_buffer.gather(np.arange(16 // trainer.policy.sequence_length))
    )


def weights(trainer):
    return {
        part: copy.deepcopy(module.state_dict()) for part, module in trainer.optimizer.networks.parts.items()
    }


def same(a, b):
    """Bit for bit, through nested dictionaries and sequences."""
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return torch.equal(a, b) if isinstance(a, torch.Tensor) else a == b


def moved(trainer, steps=64):
    before = weights(trainer)
    after = weights(train(trainer, steps))
    return {part for part in before if not same(before[part], after[part])}


def reached(trainer, loss):
    """The parts that get a gradient from this loss."""
    networks = trainer.optimizer.networks
    found = set()
    for part in networks.parts:
        if trainable := list(networks.trainable(part).values()):
            gradients = torch.autograd.grad(loss, trainable, retain_graph=True, allow_unused=True)
            found |= {part for gradient in gradients if gradient is not None and gradient.any()}
    return found


def stats(trainer):
    trainer.optimizer.monitor.report()
    return {name: np.mean(values) for name, values in StatsReporter.stats_dict["Agent"].items()}
