"""MuJoCo's hopper, walker and quadruped, each as a source scene and a target scene."""

from typing import Any

from mlagents_transfer.sim.scene import Arena, Context, Scene, Sensor, vector
from mlagents_transfer.sim.scenes.gym import AGENTS, GymAgent


class Robot(GymAgent):
    """Sees what Gymnasium shows, and takes `gravity` and `joint_damping` (a factor) at each episode."""

    joint_damping = 1.0

    def __init__(self, env_id: str, context: Context, name: str, **options: Any) -> None:
        super().__init__(env_id, context, name, **options)
        self._model, self.data = self.env.unwrapped.model, self.env.unwrapped.data
        self._damping = self._model.dof_damping.copy()

    @property
    def bodies(self) -> int:
        """Not counting MuJoCo's body 0, the world, which never changes."""
        return self.env.unwrapped.model.nbody - 1

    def begin(self) -> None:
        self._model.opt.gravity[2] = -self.parameters.get("gravity", 9.81)
        self._model.dof_damping[:] = self._damping * self.parameters.get("joint_damping", self.joint_damping)
        super().begin()


class RobotWithSensors(Robot):
    """The paper's target: each body's inertia (`cinert`) and velocity (`cvel`) are added."""

    def sensors(self) -> list[Sensor]:
        added = [vector(10 * self.bodies, "BodyInertiaSensor"), vector(6 * self.bodies, "BodyVelocitySensor")]
        return super().sensors() + added

    def view(self) -> list[Any]:
        return [
            *super().view(),
            self.data.cinert[1:].ravel().tolist(),
            self.data.cvel[1:].ravel().tolist(),
        ]


class TargetCrawler(Robot):
    """Has stiffer joints, and sees where its limbs are and how they move instead of its joint angles."""

    joint_damping = 3.0

    def sensors(self) -> list[Sensor]:
        pose = 5 + 3 * (self.bodies - 1)
        return [vector(pose, "BodyPoseSensor"), vector(6 * self.bodies, "BodyVelocitySensor")]

    def view(self) -> list[Any]:
        height_and_rotation = self.data.qpos[2:7].tolist()
        limbs = (self.data.xipos[2:] - self.data.xipos[1]).ravel().tolist()
        return [height_and_rotation + limbs, self.data.cvel[1:].ravel().tolist()]


def build(name: str, context: Context) -> Scene:
    agents = range(context.agents or AGENTS)
    if name.startswith("CrawlerStatic"):
        # Both scenes name the behaviour as the research branch's source and target configs do.
        kind = Robot if name == "CrawlerStatic" else TargetCrawler
        return Arena(
            kind("Ant-v5", context, "CrawlerStatic", include_cfrc_ext_in_observation=False) for _ in agents
        )
    kind = RobotWithSensors if name.endswith("Sensors") else Robot
    return Arena(kind(name.removesuffix("Sensors") + "-v5", context, name) for _ in agents)
