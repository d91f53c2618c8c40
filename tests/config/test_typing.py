"""YAML as people type it gives the right value, or an error that names the key."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from mlagents.trainers.settings import ScheduleType

from mlagents_transfer.config.run_options import parse_config, parse_options
from mlagents_transfer.config.yaml_file import parse_yaml, read_config
from mlagents_transfer.errors import UserError, as_typed
from tests.agents import PPO, SAC, section

HEAD = "behaviors:\n  Agent:\n    trainer_type: ppo_transfer\n"
CLEAN = HEAD + "    hyperparameters:\n      batch_size: 32  # größer\n"


def parse(lines):
    return parse_options(
        parse_yaml(HEAD + "".join(f"    {line}\n" for line in lines.split("\n")), "file")
    ).behaviors["Agent"]


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ('use_op_buffer: "false"', False),
        ("use_op_buffer: no", False),
        ("use_op_buffer: 'Yes'", True),
        ("buffer_size: 1e5", 100_000),
        ("buffer_size: 5.0e+5", 500_000),
        ("buffer_size: 500_000", 500_000),
        ("num_epoch: 010", 10),
        ("learning_rate: 1.000", 1.0),
        ("learning_rate: 3E-4", 0.0003),
        ("model_schedule: Constant", ScheduleType.CONSTANT),
        ("transfer_path: 1.10", "1.10"),
        ("teacher_sensors: [No, 007]", ["No", "007"]),
    ],
)
def test_values_mean_what_their_writer_meant(line, value):
    found = getattr(parse(f"hyperparameters:\n  {line}").hyperparameters, line.partition(":")[0])
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("reward_signals: {extrinsic: {gama: 0.9}}", "Did you mean gamma"),
        ("reward_signals: {curiousity: {}}", "Did you mean curiosity"),
        ("reward_signals: {curiosity: {hidden_units: 8}}", "belongs under curiosity: network_settings.$"),
        ("max_steps: 80.000", "80.000 is ambiguous.*write 80000"),
        ("max_steps: 1.500.000", "ambiguous.*write 1500000"),
        ("max_steps: [1, yes]", r"not \[1, true\]"),
        ("transfer: {config: a.yaml, sceen: A}", "Did you mean scene"),
        ("transfer: {scene: A}", "needs the key config"),
        ("transfer: Target.yaml", "must be a block"),
        ("feature_size: 8", "belongs under hyperparameters"),
        ("hyperparameters: {max_steps: 8}", "belongs directly under the behaviour"),
        ("hyperparameters: {tau: 0.1}", "belongs under hyperparameters of sac_transfer"),
        ("hyperparameters: {learning_rate: -0.1}", "learning_rate must be at least 0"),
        ("hyperparameters: {batch_size: 1.5}", "batch_size must be a whole number"),
        ("hyperparameters: {lambd: 95}", "lambd must be at most 1"),
        ("hyperparameters: {feature_size: 100000}", "feature_size must be at most 8,192"),
        ("hyperparameters: {encoder_layers: 65}", "encoder_layers must be at most 64"),
        ("hyperparameters: {use_bisim: maybe}", "use_bisim must be true or false"),
        ("hyperparameters: {teacher_sensors: A}", "teacher_sensors must be a list"),
        ("max_steps: 500,000", "max_steps must be a whole number"),
        ("max_steps: .inf", "max_steps must be a whole number"),
        ("hyperparameters:\xa0\n  batch_size: 5", "Line 4 has a non-breaking space"),
        ("max_steps:", "max_steps has no value"),
        ("max_steps: 5\nmax_steps: 6", "sets max_steps twice, on lines 4 and 5"),
        ("hyperparameters:\n\tbatch_size: 5", "line 5.*Use spaces, not tabs"),
    ],
)
def test_mistakes_name_their_key(lines, message):
    with pytest.raises(UserError, match=message):
        parse(lines)


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ({"network_settings": {"use_recurrent": True}}, "The keys here are"),
        ({"network_settings": {"hiden_units": 5}}, "Did you mean hidden_units?"),
        ({"network_settings": {"memory_size": 8}}, "It belongs under network_settings: memory."),
        ({"network_settings": {"memory": {"memory_sise": 8}}}, "Did you mean memory_size?"),
        ({"self_play": {"windows": 3}}, "Did you mean window?"),
        ({"behavioral_cloning": {"demo_path": "a", "epochs": 3}}, "Did you mean num_epoch?"),
        (
            {"reward_signals": {"curiosity": {"network_settings": {"learning_rate": 1}}}},
            "It belongs directly under curiosity.",
        ),
    ],
)
def test_a_key_that_stock_ignores_gets_one_warning(keys, hint):
    parse_options({"behaviors": {"A": keys}})  # as a stock config
    config = parse_config(
        {"default_settings": {"trainer_type": PPO, **keys}, "behaviors": {"A": {}, "B": {}}}
    )
    (notice,) = config.notices
    assert "has no effect" in notice and hint in notice


@pytest.mark.parametrize(
    "data", [CLEAN.encode("utf-8-sig"), CLEAN.encode("utf-16"), CLEAN.replace("\n", "\r\n").encode()]
)
def test_encodings_and_line_ends(tmp_path, data):
    (tmp_path / "a.yaml").write_bytes(data)
    assert read_config(tmp_path / "a.yaml") == yaml.safe_load(CLEAN)


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "holds no settings"),
        (CLEAN.encode("latin-1"), "not UTF-8"),
        (b"#" * 1_000_001, "larger than"),
        (ALIAS_BOMB.encode(), "aliases"),
    ],
    ids=["empty", "latin-1", "huge", "aliases"],
)
def test_unusable_files_are_refused(tmp_path, data, message):
    (tmp_path / "a.yaml").write_bytes(data)
    with pytest.raises(UserError, match=message):
        read_config(tmp_path / "a.yaml")


@given(st.integers(1, 10**9), st.sampled_from(["{}", "{:_}", "'{}'", "{}.0", "{:.12e}", "+{}", "0{}"]))
def test_a_number_is_the_same_however_it_is_written(number, form):
    assert parse(f"max_steps: {form.format(number)}").max_steps == number


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@given(st.sampled_from([PPO, SAC]), st.data())
def test_any_value_is_refused_or_survives_being_saved(trainer, data):
    written = parse_options({"behaviors": {"A": section(trainer)}}).behaviors["A"].as_dict()
    holder = data.draw(st.sampled_from([written, written["hyperparameters"], written["network_settings"]]))
    holder[data.draw(st.sampled_from(sorted(holder)))] = data.draw(ANYTHING)
    try:
        options = parse_options({"behaviors": {"A": written}})
    except UserError:
        return
    assert (
        parse_options(parse_yaml(yaml.safe_dump(options.as_dict()), "saved")).behaviors == options.behaviors
    )


def test_environment_parameters_are_read_the_same_way():
    criteria = "{measure: progress, behavior: Agent, threshold: 5e-1, require_reset: 'false'}"
    lessons = f"[{{name: 1, value: '3', completion_criteria: {criteria}}}, {{name: 2, value: 4}}]"
    text = f"environment_parameters:\n  a: 1e2\n  b: {{curriculum: {lessons}}}"
    a, b = (
        item.curriculum[0]
        for item in parse_options(parse_yaml(HEAD + text, "file")).environment_parameters.values()
    )
    assert (a.value.value, b.value.value, b.name) == (100, 3, "1")
    assert (b.completion_criteria.threshold, b.completion_criteria.require_reset) == (0.5, False)


def test_beta_and_epsilon_follow_the_learning_rates_schedule_as_in_stock():
    keys = parse("hyperparameters: {learning_rate_schedule: constant}").hyperparameters
    assert keys.beta_schedule == keys.epsilon_schedule == ScheduleType.CONSTANT


def test_default_settings_may_be_shared_with_a_stock_behaviour():
    config = {
        "default_settings": section(PPO, feature_size=4),
        "behaviors": {"A": {"max_steps": 7}, "B": {"trainer_type": "sac"}},
    }
    a, b = parse_config(config).options.behaviors.values()
    assert (a.hyperparameters.feature_size, a.max_steps, b.hyperparameters.batch_size) == (4, 7, 16)


def test_names_in_a_map_stay_as_typed():
    config = parse_yaml("sensor_map: {Eyes: 1.10, X: Off, Y: {tag_sources: {No: 010}, source_stacks: 2}}", "")
    assert config["sensor_map"] == {
        "Eyes": "1.10",
        "X": "Off",
        "Y": {"tag_sources": {"No": "010"}, "source_stacks": 2},
    }


@pytest.mark.parametrize(
    ("platform", "path", "typed"),
    [
        ("linux", "my runs/$old", "'my runs/$old'"),
        ("win32", r"C:\My Game\old", r'"C:\My Game\old"'),
        ("win32", r"results\old", r"results\old"),
    ],
)
def test_a_suggested_command_can_be_pasted(monkeypatch, platform, path, typed):
    monkeypatch.setattr("sys.platform", platform)
    assert as_typed(path) == typed
