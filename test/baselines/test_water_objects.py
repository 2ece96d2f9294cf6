import numpy as np
import pytest

from reeds_ros.baselines.water_objects import DetectorSettings, find_objects


def sea():
    return np.random.default_rng(0).normal(120, 5, (1080, 1920)).astype(np.uint8)


def found(picture):
    return [(each.class_name, each.xywh_px) for each in find_objects(picture, DetectorSettings())]


def test_from_above_size_tells_a_swimmer_from_a_boat():
    picture = sea()
    picture[200:240, 300:330] = picture[600:700, 1000:1300] = 60
    (boat, boat_px), (swimmer, swimmer_px) = found(picture)
    assert (boat, swimmer) == ("boat", "swimmer")
    assert boat_px == pytest.approx((1000, 600, 300, 100), abs=4)
    assert swimmer_px == pytest.approx((300, 200, 30, 40), abs=4)


def test_foam_and_blanked_areas_are_not_objects():
    picture = sea()
    picture[200:240, 300:330] = 250
    picture[600:700, 1000:1300] = 0
    assert found(picture) == []


def test_nothing_above_a_tilted_horizon_is_an_object():
    picture = sea()
    rows, columns = np.indices(picture.shape)
    picture[rows < 300 + 0.1 * columns] = 210
    picture[100:140, 300:340] = picture[700:740, 900:960] = 40
    [(name, box_px)] = found(picture)
    assert name == "boat"
    assert box_px == pytest.approx((900, 700, 60, 40), abs=4)


@pytest.mark.parametrize("shape", [(1, 1), (16, 16), (17, 900), (900, 17), (480, 640)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_of_any_size_holds_nothing(shape, level):
    assert found(np.full(shape, level, np.uint8)) == []
