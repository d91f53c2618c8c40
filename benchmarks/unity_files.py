"""A Unity project's files for the stand-in player's Forager, written as Unity writes them."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from mlagents_transfer.project.agents import BEHAVIOR_PARAMETERS, DECISION_REQUESTER, RAYS_3D
from mlagents_transfer.sim.scenes.forager_edits import Inspector, edited

HEADER = "%YAML 1.1\n%TAG !u! tag:unity3d.com,2011:\n"
PREFAB_GUID = "f0" * 16
AGENT, PARAMETERS, REQUESTER, EYES, RAYS = (
    100,
    102,
    103,
    200,
    202,
)  # an object's Transform has the next number


def game_object(number: int, parent: int = 0, is_active: bool = True) -> str:
    return (
        f"--- !u!1 &{number}\nGameObject:\n  m_Component:\n  - component: {{fileID: {number + 1}}}\n"
        f"  m_IsActive: {int(is_active)}\n--- !u!4 &{number + 1}\nTransform:\n"
        f"  m_GameObject: {{fileID: {number}}}\n  m_Father: {{fileID: {parent and parent + 1}}}\n"
    )


def script(number: int, owner: int, guid: str, *lines: str) -> str:
    return (
        f"--- !u!114 &{number}\nMonoBehaviour:\n  m_GameObject: {{fileID: {owner}}}\n"
        f"  m_Script: {{fileID: 11500000, guid: {guid}, type: 3}}\n"
        + "".join(f"  {line}\n" for line in lines)
    )


def instance(number: int, overrides: Sequence[tuple[int, str, object]] = (), guid: str = PREFAB_GUID) -> str:
    changes = "".join(
        f"    - target: {{fileID: {target}, guid: {guid},\n        type: 3}}\n      propertyPath: {path}\n"
        f"      value: {value}\n      objectReference: {{fileID: 0}}\n"
        for target, path, value in [(AGENT + 1, "m_LocalPosition.x", number), *overrides]
    )
    return (
        f"--- !u!1001 &{number}\nPrefabInstance:\n  m_Modification:\n    m_TransformParent: {{fileID: 0}}\n"
        f"    m_Modifications:\n{changes}    m_RemovedComponents: []\n"
        f"  m_SourcePrefab: {{fileID: 100100000, guid: {guid}, type: 3}}\n"
    )


def prefab(agent: Inspector, decision_period: int = 5) -> str:
    branches = b"".join(len(branch).to_bytes(4, "little") for branch in agent.branches).hex()
    parameters = (
        "m_BrainParameters:",
        f"  VectorObservationSize: {len(agent.values)}",
        f"  NumStackedVectorObservations: {agent.vector_frames}",
        "  m_ActionSpec:",
        f"    m_NumContinuousActions: {len(agent.continuous)}",
        f"    BranchSizes: {branches}",
        "m_BehaviorName: Forager",
    )
    rays = (
        f"m_SensorName: {agent.ray_name}",
        "m_DetectableTags:",
        *(f"- {tag}" for tag in agent.tags),
        f"m_RaysPerDirection: {agent.rays_per_direction}",
        f"m_MaxRayDegrees: {agent.max_ray_degrees}",
        f"m_RayLength: {agent.ray_length}",
        f"m_ObservationStacks: {agent.ray_frames}",
        f"m_AlternatingRayOrder: {int(agent.alternating_rays)}",
    )
    return (
        game_object(AGENT)
        + script(PARAMETERS, AGENT, BEHAVIOR_PARAMETERS, *parameters)
        + script(REQUESTER, AGENT, DECISION_REQUESTER, f"DecisionPeriod: {decision_period}")
        + game_object(EYES, AGENT)
        + script(RAYS, EYES, RAYS_3D, *rays)
    )


def write_asset(path: Path, objects: str, guid: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEADER + objects, encoding="utf-8")
    Path(f"{path}.meta").write_text(f"fileFormatVersion: 2\nguid: {guid}\n")


def write_project(folder: Path, *edits: str, decision_period: int = 5) -> Path:
    """After these of the player's edits."""
    write_asset(
        folder / "Assets/Forager.prefab", prefab(edited(edits, ["rays"]), decision_period), PREFAB_GUID
    )
    write_asset(folder / "Assets/Field.unity", instance(1000) + instance(2000), "5c" * 16)
    return folder


def commit(folder: Path, time: float) -> None:
    dates = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], f"{int(time)} +0000")
    git = [
        "git",
        "-C",
        str(folder),
        "-c",
        "user.name=benchmark",
        "-c",
        "user.email=",
        "-c",
        "commit.gpgsign=false",
    ]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Edit"]):
        subprocess.run([*git, *arguments], check=True, env=os.environ | dates)
