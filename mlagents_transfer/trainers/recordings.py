"""Checks on the recordings that GAIL and behavioural cloning read."""

from pathlib import Path

from mlagents.trainers.demo_loader import get_demo_files, load_demonstration
from mlagents.trainers.settings import TrainerSettings
from mlagents_envs.base_env import BehaviorSpec

from mlagents_transfer.errors import UserError


def check_recordings(behavior: str, settings: TrainerSettings, agent: BehaviorSpec | None = None) -> None:
    """That they exist and, once the `agent` is known, that they were made with its sensors and actions."""
    sections = {kind.value: section for kind, section in settings.reward_signals.items()}
    for name, section in (sections | {"behavioral_cloning": settings.behavioral_cloning}).items():
        if (path := getattr(section, "demo_path", None)) is None:
            continue
        try:
            files = get_demo_files(path)
        except FileNotFoundError:
            raise UserError(
                f"{behavior}: there is nothing at the demo_path {Path(path).absolute()}."
            ) from None
        except ValueError:
            raise UserError(f"{behavior}: the demo_path {path} is no .demo file, and holds none.") from None
        for file in files:
            if agent is not None and (recorded := _describe(_read(file))) != _describe(agent):
                raise UserError(
                    f"{behavior}: {file} was recorded with {recorded}, but the agent now has "
                    f"{_describe(agent)}. Record it again in this scene, or remove {name} from the config."
                )


def _read(file: str) -> BehaviorSpec:
    try:
        return load_demonstration(file)[0]
    except Exception:  # protobuf's errors share no narrower base class
        raise UserError(f"{file} holds no steps that ML-Agents can read. Record it again.") from None


def _describe(spec: BehaviorSpec) -> str:
    sensors = ", ".join("x".join(map(str, sensor.shape)) for sensor in spec.observation_specs)
    branches = ", ".join(map(str, spec.action_spec.discrete_branches))
    actions = f"{spec.action_spec.continuous_size} continuous actions and branches [{branches}]"
    return f"sensors of size [{sensors}], {actions}"
