"""Students on a scene that is not the ball, and edits of grids, buffers and cameras."""

from benchmarks.tasks.task import LATER_THREE, NO_SAMPLE, ONE, OURS, SHIPPED, TRANSFER, Task

_STEERING = "Courier --edit steering"
_CAMERA = f"{_STEERING} --observation camera"
_SHORT = NO_SAMPLE | {"summary_freq": 4000}


def _students(trainer: str) -> dict[str, Task]:
    """They last twice the default `teacher_steps`. The teacher is a SAC run."""
    config, keys = (
        SHIPPED / f"{trainer}_transfer/Courier.yaml",
        NO_SAMPLE | {"max_steps": 48000, "summary_freq": 8000},
    )
    camera, source = keys | {"teacher_sensors": ["VectorSensor"]}, "source-steering-sac"
    return {
        "source-steering": Task(config, _STEERING, [OURS], ONE, {"max_steps": 64000}),
        "student-vector": Task(
            config, _STEERING, [TRANSFER], LATER_THREE, keys | {"transfer_method": "teach"}, 20, source
        ),
        "student-camera": Task(
            config, f"{_CAMERA} --teacher-sensor", [TRANSFER], LATER_THREE, camera, 20, source
        ),
        "source-camera": Task(config, f"{_CAMERA} --teacher-sensor", [TRANSFER], ONE, camera, 20, source),
    }


def _edits(trainer: str) -> dict[str, Task]:
    if trainer != "ppo":
        return {}
    forager, courier = (SHIPPED / f"ppo_transfer/{name}.yaml" for name in ("Forager", "Courier"))
    tasks, short = {}, _SHORT | {"max_steps": 24000}
    for kind, edits in {
        "grid": ("insert-tag", "larger-grid"),
        "buffer": ("insert-column", "more-rows"),
    }.items():
        scene = f"Forager --observation {kind}"
        tasks[f"source-{kind}"] = Task(forager, scene, [OURS], ONE, {"max_steps": 96000})
        if kind == "buffer":  # from scratch it learns too slowly
            taught = {"max_steps": 32000, "teacher_sensors": ["RayPerceptionSensor"]}
            tasks["source-buffer"] = Task(
                forager, f"{scene} --teacher-sensor", [TRANSFER], ONE, taught, 3, "source-rays-ppo"
            )
        for edit in edits:
            tasks[f"edit-{kind}-{edit}"] = Task(
                forager, f"{scene} --edit {edit}", [TRANSFER], LATER_THREE, short, 3, f"source-{kind}-ppo"
            )
    for edit in ("grey-camera", "larger-camera"):
        tasks[f"edit-{edit}"] = Task(
            courier, f"{_CAMERA} --edit {edit}", [TRANSFER], LATER_THREE, short, 20, "source-camera-ppo"
        )
    return tasks


GROUPS = (_students, _edits)
