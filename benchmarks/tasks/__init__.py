"""The learning experiments behind docs/reference/results.md."""

from benchmarks.tasks import align, novelty, parity, sensors, skill, teams

TASKS = {
    f"{name}-{trainer}": task
    for trainer in ("ppo", "sac")
    for group in (*parity.GROUPS, *skill.GROUPS, *align.GROUPS, *sensors.GROUPS)
    for name, task in group(trainer).items()
}
TASKS |= teams.TASKS | novelty.TASKS
