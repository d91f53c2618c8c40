"""The research branch's configs run as they are, with only their buffers cut down."""

import attr
import pytest
from mlagents.plugins import all_trainer_types
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers

from mlagents_transfer.config.run_options import parse_config
from mlagents_transfer.config.yaml_file import read_config
from mlagents_transfer.errors import UserError
from tests.agents import same, scene, train
from tests.conftest import SHARED

NAMES = sorted(f"{path.parent.name}/{path.stem}" for path in SHARED.glob("branch-configs/*/*.yaml"))
INVALID = "ppo_transfer/WalkerStaticTransfer"
PAIRS = [
    ("ppo_transfer/3DBall", "ppo_transfer/3DBallHardTransfer"),
    ("sac_transfer/3DBall", "sac_transfer/3DBallHardTransfer"),
    ("ppo_transfer/CrawlerStatic", "ppo_transfer/TransferCrawlerStatic"),
    ("sac_transfer/CrawlerStatic", "sac_transfer/CrawlerStaticTransfer"),
]


def trained(path, folder, spec, **changes):
    (settings,) = parse_config(read_config(path)).options.behaviors.values()
    small = {
        "batch_size": 16,
        "buffer_size": 32,
        "buffer_init_steps": 0,
        "steps_per_update": 16,
        "num_epoch": 1,
    }
    keys = {key: value for key, value in (small | changes).items() if hasattr(settings.hyperparameters, key)}
    settings.hyperparameters = attr.evolve(settings.hyperparameters, **keys)
    trainer = all_trainer_types[settings.trainer_type](
        "Agent", 1, settings, True, False, 0, f"{folder}/Agent"
    )
    identifiers = BehaviorIdentifiers.from_name_behavior_id("Agent")
    trainer.add_policy(identifiers, trainer.create_policy(identifiers, spec))
    before = trainer.policy.get_weights()
    assert not same(
        *(
            {k: v for k, v in state.items() if "normaliz" not in k}
            for state in (before, train(trainer, 48).policy.get_weights())
        )
    )
    return trainer


@pytest.mark.parametrize("name", [name for name in NAMES if name != INVALID])
def test_it_trains(branch_configs, tmp_path, name):
    path, source = branch_configs / f"{name}.yaml", {}
    if "use_transfer: true" in path.read_text():  # files come from different commits, so it is its own source
        trained(path, tmp_path, scene(), use_transfer=False).save_model()
        source = {"transfer_path": str(tmp_path)}
    trainer = trained(path, tmp_path / "target", scene(), **source)
    assert not source or trainer.plan.regularizes


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_pairs_that_belong_together_transfer(branch_configs, tmp_path, source, target):
    trained(branch_configs / f"{source}.yaml", tmp_path, scene(8)).save_model()
    freezes_encoder = "load_encoder: true" in (branch_configs / f"{target}.yaml").read_text()
    trainer = trained(
        branch_configs / f"{target}.yaml",
        tmp_path / "target",
        scene(8 if freezes_encoder else 45),
        transfer_path=str(tmp_path),
    )
    assert "loaded" in trainer.model_saver.history.origins.values()


def test_the_invalid_one_gets_a_clear_error(branch_configs):
    with pytest.raises(
        UserError, match=r"trainer_type ppo, which does not know .*Set trainer_type to ppo_transfer"
    ):
        parse_config(read_config(branch_configs / f"{INVALID}.yaml"))


def test_parameter_randomization_is_read_under_its_new_name(branch_configs, caplog):
    options = parse_config(read_config(branch_configs / "sac_transfer/3DBallMassCloud.yaml")).options
    assert "scale" in options.environment_parameters and "read as environment_parameters" in caplog.text
