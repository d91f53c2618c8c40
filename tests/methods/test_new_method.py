"""A new method is one class and one entry in a list."""

import pytest

from mlagents_transfer.config.layout import Part
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods import choice
from mlagents_transfer.methods.method import Method
from tests.agents import build, moved, saved


class Wait(Method):
    """Keeps the policy still for as many steps as the source trained."""

    name = action = "wait"
    wants_rollouts = True

    def __init__(self, learner, until, seen=0):
        super().__init__(learner)
        self.until, self.seen = until, seen

    @classmethod
    def obstacles(cls, transfer):
        return [] if transfer.source.step else ["the source has no step"]

    @classmethod
    def start(cls, transfer, learner):
        return cls(learner, transfer.source.step)

    @classmethod
    def resume(cls, state, learner):
        return cls(learner, **state)

    def take_in(self, rollout):
        self.seen += rollout.steps.num_experiences

    def actor_rate_scale(self, step):
        return float(step > self.until)

    def state_dict(self):
        return {"until": self.until, "seen": self.seen}


def test_it_is_chosen_trains_and_resumes_under_each_algorithm(trainer_type, tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "METHODS", [*choice.METHODS, Wait])
    saved("ppo", tmp_path / "old")
    first = build(trainer_type, run=tmp_path / "new", transfer_path=tmp_path / "old", transfer_method="wait")
    changed = moved(first, 48)
    assert Part.VALUE in changed and Part.POLICY not in changed
    first.save_model()
    second = build(trainer_type, run=tmp_path / "new", resume=True)
    assert Part.POLICY in moved(second, 400) and second.method.seen == 448
    with pytest.raises(UserError, match="wait: the source has no step"):
        build(trainer_type, transfer_path=tmp_path / "old/Agent.onnx", transfer_method="wait")
