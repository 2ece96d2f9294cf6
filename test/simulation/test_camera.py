import numpy as np
import pytest

from reeds_ros.simulation.camera import Sensor


@pytest.fixture(scope="module")
def sensor():
    return Sensor(seed=0)


def flat(level):
    return np.full((300, 3208), level / 1023, np.float32)


@pytest.mark.parametrize("level", [10, 100, 900])
def test_noise_is_shot_noise_read_noise_and_rounding(sensor, level):
    samples = sensor.expose(flat(level), 0)
    assert samples.mean() == pytest.approx(level, abs=0.05)
    assert samples.var() == pytest.approx(level / 24 + 0.6**2 + 1 / 12, rel=0.02)


def test_noise_differs_from_frame_to_frame(sensor):
    first, second = (sensor.expose(flat(500), index).ravel() for index in (0, 1))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.01


def test_samples_saturate_at_ten_bits(sensor):
    assert sensor.expose(flat(0), 0).max() < 5
    assert sensor.expose(flat(1023), 0).max() == 1023
