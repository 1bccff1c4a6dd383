import numpy as np
import pytest
from scans import small_scan

from ctqfm import InputError
from ctqfm.transforms import SimulateLowDose


def test_each_call_draws_its_dose_from_the_range_and_a_seed_repeats():
    hu = np.float32(small_scan(0))[None]

    def added(dose, calls):
        transform = SimulateLowDose(dose=dose, pixel_mm=2).set_random_state(0)
        return [float((transform(hu) - hu).std()) for _ in range(calls)]

    drawn, least, most = added((0.1, 0.5), 12), added(0.5, 1)[0], added(0.1, 1)[0]
    assert 0.9 * least < min(drawn) < max(drawn) / 1.5 < 1.1 * most / 1.5
    assert added([0.1, 0.5], 2) == drawn[:2]


@pytest.mark.parametrize("dose", [(0.5, 0.1), (0, 0.5), (0.5, 2), (0.1,), ("a", "b")])
def test_a_bad_range_is_refused(dose):
    with pytest.raises(InputError, match="dose"):
        SimulateLowDose(dose=dose)
