"""The YAML keys that our trainers add to stock's. `plan.py` turns them into what a run does.

A default of None means "not set": the value then depends on other keys, as `default` says.
"""

# The cattrs that ML-Agents pins cannot read `X | None` or `list[X]`. `_key` and `_unset` return fields.
# ruff: noqa: UP006, UP035, UP045, RUF009

from enum import Enum
from typing import Any, Dict, List, Optional

import attr
from mlagents.trainers.poca.optimizer_torch import POCASettings
from mlagents.trainers.ppo.optimizer_torch import PPOSettings
from mlagents.trainers.sac.optimizer_torch import SACSettings
from mlagents.trainers.settings import ScheduleType

PPO = "ppo_transfer"
SAC = "sac_transfer"
POCA = "poca_transfer"
NEW = "new"  # in a sensor_map or an action_map
SELF, SOURCE = "self", "source"  # in a novelty pool
SAMPLE_STEPS = 24_000
STOCK_TRAINER = {PPO: "ppo", SAC: "sac", POCA: "poca"}


class TransferType(Enum):
    """What stayed the same between the source and the target."""

    DYNAMICS = "dynamics"
    OBSERVATION = "observation"


class ModelInput(Enum):
    """How the latent models combine the latent with the action."""

    CONCAT = "concat"
    PER_ACTION = "per_action"
    PRODUCT = "product"


class ModelLoss(Enum):
    DISTANCE = "distance"
    MSE = "mse"
    HUBER = "huber"


class Resize(Enum):
    CROP = "crop"
    SCALE = "scale"


class TrainType(Enum):
    ALL = "all"
    ENCODING = "encoding"
    POLICY = "policy"


def _key(value: Any, meaning: str) -> Any:
    return attr.ib(default=value, metadata={"meaning": meaning})


def _unset(default: str, meaning: str) -> Any:
    return attr.ib(default=None, metadata={"meaning": meaning, "default": default})


@attr.s(auto_attribs=True)
class NetworkKeys:
    feature_size: Optional[int] = _unset(
        "none",
        "Width of the latent. Setting it puts policy and critic on it; without it the network is stock's.",
    )
    unit_latent: bool = _key(False, "The latent has length 1, in place of a tanh. Needs `feature_size`.")
    encoder_layers: Optional[int] = _unset("`num_layers` / 1", "Hidden layers of the encoder.")
    policy_layers: Optional[int] = _unset("0 / 1", "Hidden layers between the latent and the actions.")
    value_layers: Optional[int] = _unset(
        "as stock / 1", "Hidden layers of each critic on the latent, and of PPO's separate critic."
    )
    forward_layers: int = _key(1, "Hidden layers of the dynamics and reward models; 0 is linear.")
    inverse_layers: int = _key(1, "Layers of the inverse model, its output included.")
    action_layers: Optional[int] = _unset(
        "-1 / 1", "Hidden layers of the action encoder; 0 is one projection, and -1 the raw action."
    )
    action_feature_size: int = _key(16, "Width of the encoded action.")
    model_input: ModelInput = _key(
        ModelInput.CONCAT,
        "What the models read: `concat` is the latent beside the action; `per_action` gives each action its "
        "own weights; `product` is the latent times the encoded action, whose sum is the reward.",
    )
    separate_value_net: Optional[bool] = _unset(
        "true / false", "The critics have their own networks on the observations."
    )
    separate_policy_net: bool = _key(
        False, "The policy has its own network, of `num_layers`, on the observations."
    )
    use_var_encoder: bool = _key(False, "The latent is a sample of a Gaussian. Needs `feature_size`.")
    use_var_predict: bool = _key(False, "The dynamics model also predicts its spread.")
    predict_return: Optional[bool] = _unset("true / false", "Learn a model of the one-step extrinsic reward.")
    use_inverse_model: bool = _key(False, "Learn to tell the action from two consecutive latents.")
    sample_steps: int = _key(
        SAMPLE_STEPS,
        "How many of its steps a run keeps in its checkpoints, so that a target can `align` to it.",
    )


@attr.s(auto_attribs=True)
class LossKeys:
    model_weight: Optional[float] = _unset(
        "1; 0.01 under `regularize`, if RL trains the encoder too",
        "How hard the model loss pulls on the encoder: its weight in a joint step, "
        "and a factor on the encoder's learning rate in a model step.",
    )
    model_weight_schedule: ScheduleType = _key(
        ScheduleType.CONSTANT, "`linear` lowers `model_weight` to 0 at `max_steps`."
    )
    model_loss: ModelLoss = _key(
        ModelLoss.DISTANCE,
        "`distance` is half the squared error, summed over the latent. `mse` and `huber` are means over it.",
    )
    detach_next: Optional[bool] = _unset(
        "true; under `regularize`, half of each",
        "The model loss moves the encoder only through this step's latent, not through the next one.",
    )
    separate_policy_train: bool = _key(False, "The policy loss leaves the encoder alone.")
    separate_value_train: bool = _key(False, "The critics' losses leave the encoder alone.")
    separate_model_train: Optional[bool] = _unset(
        "true unless `use_transfer` / false",
        "The model loss leaves the encoder and the action encoder alone.",
    )
    reuse_encoder: Optional[bool] = _unset(
        "true / false", "The next latent comes from the encoder itself, not from its slow copy."
    )
    with_prior: bool = _key(False, "Add a KL to N(0, I) for the variational encoder and predictor.")
    use_bisim: bool = _key(
        False, "Add an encoder step on the bisimulation loss. Needs `use_var_predict` and `predict_return`."
    )


@attr.s(auto_attribs=True)
class ScheduleKeys:
    model_schedule: Optional[ScheduleType] = _unset(
        "`learning_rate_schedule` / linear",
        "`linear` or `constant`: the learning rate of model and bisimulation steps.",
    )
    in_epoch_alter: bool = _key(False, "PPO: each epoch is a policy pass, then a model pass.")
    use_alter: bool = _key(False, "PPO: 400 model minibatches, then 400 policy minibatches, in turn.")
    in_batch_alter: bool = _key(False, "PPO: each minibatch gets a model step, then a policy step.")
    smart_transfer: bool = _key(
        False, "PPO with `use_transfer`: joint steps until the model loss settles, then policy steps."
    )
    conv_thres: float = _key(0.001, "The model loss has settled when two minibatches differ by less.")
    use_op_buffer: bool = _key(
        False, "PPO: keep old steps, and make model passes over them before each update."
    )


@attr.s(auto_attribs=True)
class SourceKeys:
    use_transfer: Optional[bool] = _unset(
        "true if there is a `transfer_path`", "Start from a source. False ignores `transfer_path`."
    )
    transfer_path: Optional[str] = _unset(
        "the run that launched this one",
        "The source: a run folder, a behaviour folder, a `.pt` or an `.onnx` file. "
        "`init_path` and `--initialize-from` can name it too.",
    )
    transfer_method: Optional[str] = _unset(
        "auto",
        "`auto`, `graft`, `teach`, `align` or `regularize`.",
    )
    sensor_map: Optional[Dict[str, Any]] = _unset(
        "found by trying", "For each of the scene's sensors: the source's sensor, `new`, or what you edited."
    )
    action_map: Optional[Dict[str, Any]] = _unset(
        "found by trying", "Which of the source's actions each of the scene's is."
    )
    old_unity_project: Optional[str] = _unset(
        "from git", "A copy of the Unity project from before your edit, for a source that stock trained."
    )
    search_episodes: Optional[int] = _unset(
        "400, or 4 for each agent if that is more",
        "The most episodes to spend on trying other mappings. 0 keeps the first guess.",
    )
    teacher_sensors: Optional[List[str]] = _unset(
        "none", "Sensors that only the source agent reads. The student and its export go without them."
    )
    hold_skill: bool = _key(
        True, "Go back to a transfer's best model after a clear loss, and keep a flawless SAC policy still."
    )
    challenge: bool = _key(True, "Once a transfer has levelled off, let a challenger try to beat it.")
    warmup_steps: Optional[int] = _unset(
        "PPO: 2 `buffer_size`; SAC: `buffer_init_steps` plus 200 updates, or 10 `batch_size` if more",
        "Graft: steps over which the policy's learning rate rises from 0, while the critic catches up.",
    )
    teacher_steps: Optional[int] = _unset(
        "24,000, or more if the critic is slow; at most three quarters of `max_steps`",
        "Teach: the first half of these steps is imitation. Over the second, RL takes over. "
        "Align: after a perfect trial, RL takes over as slowly, by default in at most the source's steps.",
    )


@attr.s(auto_attribs=True)
class PartKeys:
    load_model: Optional[bool] = _unset(
        "true", "Load the dynamics and reward models, and their action encoder."
    )
    load_action: Optional[bool] = _unset("`load_model`", "Load the action encoder.")
    load_encoder: Optional[bool] = _unset(
        "false", "Load the encoder and its normaliser. Needs the same sensors."
    )
    load_policy: Optional[bool] = _unset("false", "Load the policy head.")
    load_value: Optional[bool] = _unset("false", "Load the critics.")
    train_model: Optional[bool] = _unset("true", "False freezes the dynamics, reward and inverse models.")
    train_action: Optional[bool] = _unset("true", "False freezes the action encoder.")
    train_encoder: Optional[bool] = _unset("true", "False freezes the encoder.")
    train_policy: Optional[bool] = _unset("true", "False freezes the policy head.")
    train_value: Optional[bool] = _unset("true", "False freezes the critics.")
    transfer_type: Optional[TransferType] = _unset(
        "none",
        "Shorthand for `load_*`, by what stayed the same. `dynamics` loads all but the encoder; "
        "`observation` loads the encoder and the inverse model.",
    )
    train_type: Optional[TrainType] = _unset(
        "none",
        "Shorthand for `train_*`: `all`, `encoding` (the encoder alone) or `policy` (all but the encoder). "
        "Implies `transfer_type: dynamics` unless that is set.",
    )


@attr.s(auto_attribs=True)
class ProjectKeys:
    unity_project: Optional[str] = _unset(
        "found near the working folder or the config",
        "Your Unity project's folder, or the scene in it that you train in. `none` reads no project.",
    )


@attr.s(auto_attribs=True)
class StopKeys:
    stop_return: Optional[float] = _unset("none", "End the run once its return is clearly at least this.")
    stop_patience: Optional[int] = _unset(
        "none", "End the run after this many steps in which its return has not clearly risen."
    )


@attr.s(auto_attribs=True)
class NoveltyBlock:
    pool: List[str] = attr.ib(
        metadata={
            "meaning": "What to differ from: run ids, paths, other behaviours of this run, `source` for the "
            "run's source, or `self` for a delayed copy of the agent."
        }
    )
    target: float = _key(0.3, "The mean novelty to hold: from 0, as the pool plays, to 1, never as it plays.")
    max_multiplier: float = _key(
        0.8,
        "The most that novelty may weigh, as a multiple of the scene's mean reward for a step. "
        "Above 1, doing nothing can pay better than playing.",
    )
    may_reset: bool = _key(
        True, "If a transferred agent keeps playing as its pool does, reset its last layers, once."
    )
    delay_steps: int = _key(20_000, "About how many steps `self` lags behind the agent.")


@attr.s(auto_attribs=True)
class OpponentKeys:
    opponents: Optional[List[str]] = _unset(
        "none", "Self-play: run ids or `.onnx` files that play this behaviour's team while another learns."
    )
    opponent_share: float = _key(0.5, "The chance, at each swap of the opponent, that it is one of those.")


@attr.s(auto_attribs=True)
class NoveltyKeys:
    novelty: Optional[NoveltyBlock] = _unset("none", "Reward the agent for playing unlike a pool of others.")


@attr.s(auto_attribs=True)
class LatentSettings(
    OpponentKeys,
    NoveltyKeys,
    ProjectKeys,
    StopKeys,
    PartKeys,
    SourceKeys,
    ScheduleKeys,
    LossKeys,
    NetworkKeys,
):
    """What all our trainers accept."""


@attr.s(auto_attribs=True)
class OnPolicyKeys:
    kl_target: Optional[float] = _unset(
        "none", "PPO: add a KL penalty that adapts to hold the policy's change per update near this value."
    )


@attr.s(auto_attribs=True)
class PPOTransferSettings(OnPolicyKeys, LatentSettings, PPOSettings):
    pass


@attr.s(auto_attribs=True)
class POCATransferSettings(OnPolicyKeys, LatentSettings, POCASettings):
    pass


@attr.s(auto_attribs=True)
class SACTransferSettings(LatentSettings, SACSettings):
    joint_step: bool = _key(False, "SAC: add the model loss to RL's, in place of a model step of its own.")
    return_steps: int = _key(
        1, "SAC: how many steps of real rewards a critic's target holds. Not with `memory`."
    )


@attr.s(auto_attribs=True)
class SensorEntry:
    """The long form of a `sensor_map` entry."""

    source: Optional[str] = _unset("found", "The source's sensor, by name or as `obs_N`.")
    source_stacks: Optional[int] = _unset(
        "from its name or size", "How many frames the source's sensor stacked. Stock runs keep no names."
    )
    old_tags: Optional[List[str]] = _unset("none", "Rays and grids: Detectable Tags as they were.")
    new_tags: Optional[List[str]] = _unset("none", "Detectable Tags as they are now.")
    tag_sources: Optional[Dict[str, str]] = _unset(
        "none", "For each new tag that stands for an old one: that tag. Several may stand for the same."
    )
    old_rays_per_direction: Optional[int] = _unset("from the size", "Rays Per Direction as it was.")
    new_rays_per_direction: Optional[int] = _unset("from the size", "Rays Per Direction as it is now.")
    old_max_ray_degrees: Optional[float] = _unset("70", "Max Ray Degrees as it was.")
    new_max_ray_degrees: Optional[float] = _unset("`old_max_ray_degrees`", "Max Ray Degrees as it is now.")
    old_alternating_ray_order: Optional[bool] = _unset("true", "Alternating Ray Order as it was.")
    new_alternating_ray_order: Optional[bool] = _unset(
        "`old_alternating_ray_order`", "Alternating Ray Order as it is now."
    )
    old_ray_length: Optional[float] = _unset("20", "Ray Length as it was.")
    new_ray_length: Optional[float] = _unset("`old_ray_length`", "Ray Length as it is now.")
    new_columns: Optional[List[int]] = _unset(
        "none", "The values, or channels, that were added to one frame, by their places now. Count from 0."
    )
    removed_columns: Optional[List[int]] = _unset("none", "Those that were removed, by their old places.")
    source_columns: Optional[List[str]] = _unset(
        "none", "For moved values: each value's old place, or `new`. It replaces the two keys above."
    )
    scales: Optional[Dict[str, float]] = _unset(
        "none", "For values in other units, by their places now: the factor that gives the old value."
    )
    offsets: Optional[Dict[str, float]] = _unset("none", "What to add after that factor.")
    resize: Optional[Resize] = _unset(
        "crop for a grid, scale for a camera",
        "For a new width or height: `crop` keeps the size of a cell, and `scale` keeps the view.",
    )


@attr.s(auto_attribs=True)
class ActionMap:
    continuous: Optional[List[str]] = _unset(
        "found", "For each continuous action: its old place, counted from 0, or `new`."
    )
    branches: Optional[List[str]] = _unset("found", "For each branch: its old place, or `new`.")
    options: Optional[Dict[str, List[str]]] = _unset(
        "found", "For a branch whose options changed, by its place now: each option's old place, or `new`."
    )


@attr.s(auto_attribs=True)
class TransferBlock:
    """A behaviour's `transfer:` block: the run to launch when this one completes."""

    config: str = attr.ib(metadata={"meaning": "The target's config, relative to the file that names it."})
    run_id: Optional[str] = _unset("`<run id>_transfer`", "The target's run id.")
    env: Optional[str] = _unset("inherited", "The target's build, as `--env` takes it.")
    env_args: Optional[list[str]] = _unset("inherited", "The build's arguments, as a list.")
    scene: Optional[str] = _unset("inherited", "Passed to the build as `--mlagents-scene-name`.")
    num_envs: Optional[int] = _unset("inherited", "How many copies of the build to run.")


SETTINGS = {PPO: PPOTransferSettings, SAC: SACTransferSettings, POCA: POCATransferSettings}
_STOCK_KEYS = {*attr.fields_dict(PPOSettings), *attr.fields_dict(SACSettings)}  # POCA has none of its own
OWN_KEYS = frozenset(key for cls in SETTINGS.values() for key in attr.fields_dict(cls)) - _STOCK_KEYS
PART_KEYS = frozenset(attr.fields_dict(PartKeys))
TRANSFER_KEYS = frozenset(attr.fields_dict(SourceKeys)) | PART_KEYS
LOAD_KEYS = frozenset(key for key in PART_KEYS if not key.startswith("train_"))
