import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from reeds_ros.geometry.geodesy import ecef_m, enu_from_body_xyzw, enu_m

HALF, MOST = 0.5, 3**0.5 / 2


@pytest.mark.parametrize(
    ("place", "expected_m"),
    [
        ((0, 0, 0), (6378137, 0, 0)),
        ((0, -90, 100), (0, -6378237, 0)),
        ((-90, 0, 0), (0, 0, -6356752.3142)),
        ((45, 0, 0), (4517590.8788, 0, 4487348.4089)),
    ],
)
def test_places_have_their_known_coordinates(place, expected_m):
    assert ecef_m(*place) == pytest.approx(expected_m, abs=1e-3)


def test_a_point_nearby_is_given_east_north_and_up():
    # At 60 degrees, a degree of latitude is 111412 m long, and one of longitude 55800 m.
    point = ecef_m(60.0001, 11.9998, 7)
    assert enu_m(point, 60, 12, 2) == pytest.approx((-11.160, 11.141, 5), abs=1e-3)


@pytest.mark.parametrize(
    ("heading_pitch_roll", "bow", "port"),
    [
        ((0, 0, 0), (0, 1, 0), (-1, 0, 0)),
        ((90, 0, 0), (1, 0, 0), (0, 1, 0)),
        ((210, 0, 0), (-HALF, -MOST, 0), (MOST, -HALF, 0)),
        ((0, 30, 0), (0, MOST, HALF), (-1, 0, 0)),
        ((90, 0, 30), (1, 0, 0), (0, MOST, HALF)),
        ((180, 30, 90), (0, -MOST, HALF), (0, HALF, MOST)),
    ],
)
def test_the_bow_and_the_port_side_point_where_the_angles_say(heading_pitch_roll, bow, port):
    axes = Rotation.from_quat(enu_from_body_xyzw(*heading_pitch_roll)).as_matrix().T
    np.testing.assert_allclose(axes[:2], [bow, port], atol=1e-12)


@given(st.floats(0, 360), st.floats(-90, 90), st.floats(-180, 180))
def test_the_attitude_equals_an_aircrafts_with_both_frames_turned_over(heading, pitch, roll):
    ned_from_frd = Rotation.from_euler("ZYX", [heading, pitch, roll], degrees=True).as_matrix()
    expected = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]]) @ ned_from_frd @ np.diag([1, -1, -1])
    found = Rotation.from_quat(enu_from_body_xyzw(heading, pitch, roll)).as_matrix()
    np.testing.assert_allclose(found, expected, atol=1e-12)
