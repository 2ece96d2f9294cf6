import math

import pytest
from pydantic import ValidationError

from reeds_ros.drivers.oryx_settings import OryxSettings
from reeds_ros.log import Calibration


def settings(**keys):
    return OryxSettings(**{"address": "127.0.0.2", **keys})


def test_the_rate_follows_the_colour_unless_it_is_given():
    rates = [settings(), settings(colour=True), settings(colour=True, rate_hz=91)]
    assert [each.model_dump()["rate_hz"] for each in rates] == [91, 40, 91]
    assert settings().wire_bytes_per_s == 8_822_000 * 91


def test_the_nominal_lens_sees_the_field_of_view_from_edge_to_edge():
    camera = settings().cameras("bow")["/bow/image"]
    assert 2 * math.degrees(math.atan(1604 / camera.k[0])) == pytest.approx(43.2)
    assert (camera.frame_id, camera.k[2], camera.k[5]) == ("bow_optical", 1603.5, 1099.5)


@pytest.mark.parametrize(("count", "model"), [(5, "plumb_bob"), (8, "rational_polynomial")])
def test_given_intrinsics_are_kept(count, model):
    lens = {"focal_px": [4000, 4001], "centre_px": [1600, 1090], "distortion": [0.1] * count}
    camera = settings(intrinsics=lens).cameras("bow")["/bow/image"]
    assert camera.k == (4000, 0, 1600, 0, 4001, 1090, 0, 0, 1)
    assert (camera.d, camera.distortion_model) == ((0.1,) * count, model)


def test_a_camera_turned_to_port_looks_along_the_boats_y_axis():
    mounted = settings(mount={"xyz_m": [1, 0, 4], "rpy_deg": [0, 0, 90]})
    pose = Calibration({}, mounted.transforms("bow")).transform("base_link", "bow_optical")
    right_1_down_2_ahead_10 = [1, 2, 10, 1]
    assert pose @ right_1_down_2_ahead_10 == pytest.approx([2, 10, 2, 1])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"address": "camera"}, "IPv4 address"),
        ({"address": "255.255.255.255"}, "one camera"),
        ({"address": "224.0.0.1"}, "one camera"),
        ({"width": 1382}, "multiple of 4"),
        ({"exposure_s": 500}, "longer than a frame at 91 Hz"),
        ({"trigger": {"role": "leader", "line": 7}}, "less than or equal to 6"),
        ({"intrinsics": {"focal_px": [1, 1], "centre_px": [0, 0], "distortion": [0]}}, "k1, k2"),
    ],
)
def test_what_no_camera_could_do_is_refused(keys, words):
    with pytest.raises(ValidationError, match=words):
        settings(**keys)
