import numpy as np
import pytest
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager

from mlagents_transfer.sim.parameters import Parameters


def draws(setter, *values):
    channel, parameters = EnvironmentParametersChannel(), Parameters()
    getattr(channel, setter)("key", *values)
    channel.set_float_parameter("other", -1.0)
    parameters.receive(bytes(SideChannelManager([channel]).generate_side_channel_messages()))
    assert (parameters.get("other", 0), parameters.get("unset", 3)) == (-1, 3)
    return np.array([parameters.get("key", 0) for _ in range(2000)])


def test_constant():
    assert set(draws("set_float_parameter", 2.5)) == {2.5}


def test_uniform_follows_its_seed():
    values = draws("set_uniform_sampler_parameters", 2.0, 4.0, 1)
    assert (values.min(), values.mean(), values.max()) == pytest.approx((2, 3, 4), abs=0.05)
    assert np.array_equal(values, draws("set_uniform_sampler_parameters", 2.0, 4.0, 1))
    assert not np.array_equal(values, draws("set_uniform_sampler_parameters", 2.0, 4.0, 2))


def test_gaussian():
    values = draws("set_gaussian_sampler_parameters", 5.0, 0.5, 1)
    assert (values.mean(), values.std()) == pytest.approx((5, 0.5), abs=0.05)


def test_ranges_are_drawn_by_their_width():
    values = draws("set_multirangeuniform_sampler_parameters", [(0.0, 1.0), (5.0, 8.0)], 1)
    assert not ((values > 1) & (values < 5)).any()
    assert (values >= 5).mean() == pytest.approx(0.75, abs=0.04)


def test_ranges_of_no_width_are_a_choice_of_values():
    assert set(draws("set_multirangeuniform_sampler_parameters", [(1.0, 1.0), (2.0, 2.0)], 1)) == {1, 2}
