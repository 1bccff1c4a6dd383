from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ctqfm.flow.schedule import euler, times


def test_the_papers_schedule_is_coarse_and_then_fine():
    expected = [37, 27, 17, 7, 6, 5, 4, 3, 2, 1, 0]
    assert times("paper", 0.372, 1) == pytest.approx([index / 100 for index in expected])


def test_more_noise_starts_later_and_takes_more_steps():
    low, high = times("adaptive", 0.1, 0.8), times("adaptive", 1.5, 0.8)
    assert low == pytest.approx([0.1, 0.02])
    assert high[0] == 1.5
    assert len(high) > len(low)


@given(st.sampled_from(["adaptive", "paper"]), st.floats(0, 10), st.floats(0, 1))
def test_times_fall_over_the_share_that_strength_asks_for(name, start, strength):
    path = times(name, start, strength)
    assert path[0] == pytest.approx(start, abs=0.0051)
    assert path[-1] == pytest.approx(path[0] * (1 - strength))
    assert all(now > following for now, following in pairwise(path))


def test_euler_follows_the_flow_of_a_gaussian_prior():
    # For x_0 ~ N(0, 1) and sigma_max = 1, the field is t x / (1 + t^2).
    path = torch.linspace(2, 0, 2000).tolist()
    end = euler(lambda x, t: t * x / (1 + t**2), torch.tensor(3.0), path)
    assert float(end) == pytest.approx(3 / 5**0.5, rel=2e-3)
