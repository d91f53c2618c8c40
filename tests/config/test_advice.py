import pytest

from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.choice import asks_for_transfer, config_warnings, requested
from mlagents_transfer.methods.method import Method
from tests.agents import PAPER, PPO, SAC, settings

SOURCE = {"transfer_path": "somewhere"}


def warnings(trainer, **keys):
    parsed = settings(trainer, **keys)
    method = requested(parsed, "Agent")[0] if asks_for_transfer(parsed) else Method
    return config_warnings(method, parsed, method.plan(parsed, "Agent"))


def test_plain_configs_get_no_warning(trainer_type):
    assert warnings(trainer_type) == warnings(trainer_type, **PAPER, **SOURCE, train_model=False) == []


@pytest.mark.parametrize(
    ("trainer", "keys", "start"),
    [
        (
            SAC,
            {"in_epoch_alter": True, "use_op_buffer": True},
            "in_epoch_alter, use_op_buffer have no effect",
        ),
        (PPO, {"load_model": True}, "load_model has no effect"),
        (PPO, {"transfer_method": "teach"}, "transfer_method has no effect"),
        (PPO, {"in_epoch_alter": True, "in_batch_alter": True}, "in_batch_alter has no effect"),
        (PPO, {"conv_thres": 0.1}, "conv_thres has no effect"),
        (PPO, {"model_schedule": "constant"}, "model_schedule has no effect"),
        (PPO, {"use_bisim": True, "use_var_predict": True}, "use_bisim has no effect"),
        (
            PPO,
            {"separate_value_net": True, "separate_value_train": True},
            "separate_value_train has no effect",
        ),
        (PPO, {"with_prior": True}, "with_prior has no effect"),
        (PPO, {"inverse_layers": 2}, "inverse_layers has no effect"),
        (PPO, {"train_policy": False}, "train_policy: false freezes the policy, but it is never loaded"),
        (PPO, SOURCE | {"train_type": "policy"}, "train_type freezes the encoder"),
        (PPO, SOURCE | {"load_action": False}, "load_action: false is overruled"),
        (PPO, SOURCE | {"load_model": False}, "use_transfer is on, but"),
        (PPO, {"teacher_sensors": ["A"]}, "teacher_sensors hides"),
        (
            SAC,
            dict.fromkeys(["separate_policy_train", "separate_value_train", "separate_model_train"], True),
            "No loss trains",
        ),
    ],
)
def test_one_warning_names_the_keys(trainer, keys, start):
    (warning,) = warnings(trainer, **PAPER | keys)
    assert warning.startswith(start)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"use_bisim": True}, "use_bisim needs use_var_predict"),
        ({"use_var_encoder": True}, "use_var_encoder needs feature_size"),
        ({"shared_critic": True, "separate_value_net": True}, "shared_critic and separate_value_net"),
        (SOURCE | {"top": {"init_path": "a.pt"}}, "both name a source"),
        ({"batch_size": 64}, "batch_size .64. cannot be larger than buffer_size"),
    ],
)
def test_contradictions_are_errors(keys, message):
    with pytest.raises(UserError, match=message):
        settings(PPO, **keys)
