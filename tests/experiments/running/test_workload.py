import dataclasses

import pytest
import yaml

from mlagents_transfer.config.layout import Part
from mlagents_transfer.config.run_options import parse_options
from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.running.arms import BUILT_IN, Arm
from mlagents_transfer.experiments.running.updates import match_updates
from mlagents_transfer.experiments.running.workload import Experiment, plan_workload
from mlagents_transfer.methods.choice import requested_plan

CONFIG = """
default_settings:
  trainer_type: sac_transfer
  hyperparameters: {load_model: true, train_model: false, train_action: false, buffer_size: 1e5}
  network_settings: {normalize: "false"}
behaviors:
  Ball:
    hyperparameters:
      {feature_size: 8, use_bisim: true, use_var_predict: true, predict_return: true, steps_per_update: 10}
    transfer: {config: Next.yaml}
checkpoint_settings: {run_id: mine, resume: true}
"""
MODELS = {Part.ACTION, Part.DYNAMICS, Part.REWARD}


@pytest.fixture
def configs(tmp_path, source):
    """The config of each arm, by name."""
    (tmp_path / "target.yaml").write_text(CONFIG)

    def plan(*arms, **fields):
        fields = {"env": "build", "source": source, "seeds": [1], **fields}
        jobs = plan_workload(Experiment(tmp_path / "target.yaml", arms=arms, **fields)).jobs
        return {job.arm: job.config for job in jobs}

    return plan


def settings(config):
    return parse_options(config).behaviors["Ball"]


def test_what_each_built_in_arm_loads_freezes_and_learns_from(configs):
    arms = configs(*map(Arm, BUILT_IN))
    stock = arms.pop("stock")["behaviors"]["Ball"]
    assert stock["trainer_type"] == "sac"
    assert stock["hyperparameters"] == {"buffer_size": 100_000, "steps_per_update": 10}
    assert stock["network_settings"]["normalize"] is False

    del arms["as-written"]
    plans = {name: requested_plan(settings(config), "Ball") for name, config in arms.items()}
    found = {name: (p.loaded, p.frozen, p.losses.model_moves_encoder) for name, p in plans.items()}
    assert found == {
        "transfer": (MODELS, MODELS, True),
        "scratch": (set(), set(), False),
        "own-model": (set(), set(), True),
        "fine-tune": ({Part.POLICY, Part.VALUE}, set(), False),
        "random-model": (set(), MODELS, True),
        "equal-updates": (set(), set(), False),
    }
    assert {name for name, plan in plans.items() if plan.losses.bisimulation} == {"transfer", "random-model"}
    assert all(plan.layout == plans["transfer"].layout for plan in plans.values())
    for config in arms.values():
        assert "checkpoint_settings" not in config
        assert "transfer" not in config["behaviors"]["Ball"]


def test_overrides_bases_and_other_configs(configs, tmp_path):
    tuned = tmp_path / "tuned.yaml"
    tuned.write_text(yaml.safe_dump({"behaviors": {"Ball": {"trainer_type": "ppo_transfer"}}}))
    arms = configs(
        Arm("light", {"model_weight": 0.1, "use_bisim": None, "network_settings.hidden_units": 7}),
        Arm("lighter", {"model_weight": 0.01, "env_settings.env_args": ["--b"]}, base="light"),
        Arm("scratch", config=tuned),
        Arm("stock"),
        Arm("warm", {"init_path": "SOURCE"}, base="scratch"),
        overrides={"max_steps": 200_000},
        env_args=["--a"],
    )
    lighter = settings(arms["lighter"])
    assert (lighter.hyperparameters.model_weight, lighter.hyperparameters.use_bisim) == (0.01, False)
    assert lighter.network_settings.hidden_units == 7
    assert settings(arms["warm"]).init_path == lighter.hyperparameters.transfer_path
    assert settings(arms["stock"]).trainer_type == "ppo"
    assert [config["env_settings"]["env_args"] for config in arms.values()] == [
        ["--a"],
        ["--b"],
        *[["--a"]] * 3,
    ]
    assert {settings(config).max_steps for config in arms.values()} == {200_000}


def test_the_source_defaults_to_the_configs_and_is_not_needed_for_scratch(configs, source):
    written = configs(Arm("transfer"), source=None, overrides={"transfer_path": source})
    assert written == configs(Arm("transfer"))
    assert list(configs(Arm("scratch"), Arm("stock"), source=None)) == ["scratch", "stock"]


@pytest.mark.parametrize(
    ("arms", "fields", "message"),
    [
        ([Arm("transfer")], {"source": None}, "Arm transfer: It needs a source"),
        ([Arm("scratch")], {"env": None}, "Give --env"),
        ([Arm("scrach")], {}, "scrach is not a built-in arm"),
        ([Arm("a", base="b"), Arm("b", base="a")], {}, "a -> b -> a"),
        ([Arm("scratch", base="transfer")], {}, "takes no base"),
        ([Arm("scratch"), Arm("scratch")], {}, "Two arms are named"),
        ([Arm("scratch"), Arm("x", {"model_wieght": 1})], {}, "Arm x: .*model_wieght"),
        ([Arm("x", {"max_steps.deeper": 1})], {}, "Arm x: .*max_steps"),
        ([Arm("x", {"absent": None})], {}, "no setting absent"),
        ([Arm("transfer", {"max_steps": 1000})], {}, "summary_freq=20"),
        ([Arm("equal-updates"), Arm("scratch")], {}, "Include both"),
        ([Arm("transfer")], {"overrides": {"trainer_type": "sac"}}, "needs trainer_type ppo_transfer"),
        (
            [Arm("scratch", {"separate_policy_train": True, "separate_value_train": True})],
            {},
            "No loss would",
        ),
        ([Arm("scratch")], {"seeds": []}, "number of seeds"),
        ([Arm("scratch")], {"seeds": [-1]}, "Seeds must"),
        ([Arm("scratch")], {"baseline": "other"}, "not one of the arms"),
    ],
)
def test_mistakes_are_refused(configs, arms, fields, message):
    with pytest.raises(UserError, match=message):
        configs(*arms, **fields)


@pytest.mark.parametrize(
    ("trainer", "key", "value"), [("sac_transfer", "steps_per_update", 0.5), ("ppo_transfer", "num_epoch", 6)]
)
def test_equal_updates_scales_the_rate(make_run, trainer, key, value):
    def run(arm, count):
        made = make_run(arm, [1])
        return dataclasses.replace(made, curve=dataclasses.replace(made.curve, gradient_steps=count))

    config = {"behaviors": {"Ball": {"trainer_type": trainer, "hyperparameters": {}}}}
    matched = match_updates(config, run("transfer", 800), run("scratch", 400))
    assert matched["behaviors"]["Ball"]["hyperparameters"] == {key: value}
