import math

import numpy as np
import pytest

from reeds_ros.annotation.automatic.fitting import fit_box

WATER_M, YAW_RAD = -31.0, 2.0
SIZE_M, CENTRE_M = np.array([10.0, 3.0, 2.0]), np.array([5040.0, -6975.0, WATER_M + 1])
EYE_M = np.array([5000.0, -7000.0, WATER_M + 4])


def placed(own_m, yaw_rad=YAW_RAD):
    flat_m = own_m @ (1, 1j, 0) * np.exp(1j * yaw_rad)
    return CENTRE_M + np.column_stack([flat_m.real, flat_m.imag, own_m[:, 2]])


def face(axis, side, yaw_rad=YAW_RAD):
    own = np.random.default_rng(axis).uniform(-0.5, 0.5, (600, 3))
    own[:, axis] = side / 2
    return placed(own * SIZE_M, yaw_rad)


def water():
    return EYE_M + np.random.default_rng(3).uniform((-20, -20, -4.1), (80, 80, -3.9), (20_000, 3))


def fit(points_m, centre_m, size_m, yaw_rad, keeps_size=False):
    size_m = np.array(size_m, float)
    return fit_box(points_m, centre_m, size_m, yaw_rad, viewpoint_m=EYE_M, keeps_size=keeps_size)


@pytest.mark.parametrize("yaw_rad", [0.0, 0.9, 2.0, -1.5])
def test_a_click_finds_the_box_whatever_its_yaw(yaw_rad):
    side_m = face(1, 1, 1.3)
    found = fit(np.vstack([side_m, face(0, -1, 1.3), water()]), side_m[0], (8, 2.8, 2.2), yaw_rad)
    assert found.centre_m == pytest.approx(CENTRE_M, abs=0.2)
    assert found.size_m == pytest.approx(SIZE_M, abs=0.35)
    assert math.remainder(found.yaw_rad - 1.3, math.pi) == pytest.approx(0, abs=0.03)
    assert math.cos(found.yaw_rad - yaw_rad) >= 0
    assert 700 < found.points <= 1200


def test_a_kept_size_lies_behind_the_one_side_that_is_seen():
    found = fit(np.vstack([face(1, 1), water()]), CENTRE_M - (1, 1, 0), SIZE_M, 2.2, True)
    assert found.centre_m == pytest.approx(CENTRE_M, abs=0.25)
    assert found.size_m.tolist() == SIZE_M.tolist()


def test_a_neighbour_and_what_hangs_above_are_left_out():
    side_m = face(1, 1)
    neighbour_m = side_m + 11.1 * np.array([math.cos(YAW_RAD), math.sin(YAW_RAD), 0])
    cloud_m = np.vstack([side_m, neighbour_m, side_m + np.array([0, 0, 4]), water()])
    assert fit(cloud_m, CENTRE_M, (11, 3, 2.5), YAW_RAD).size_m == pytest.approx(SIZE_M, abs=0.35)


@pytest.mark.parametrize("cloud_m", [np.zeros((0, 3)), np.full((9, 3), np.nan), water()])
def test_there_is_no_fit_without_an_object(cloud_m):
    assert fit(cloud_m, CENTRE_M, SIZE_M, 0) is None
