import numpy as np
import pytest

from reeds_ros.simulation.canvas import OPEN, Canvas, clip_polygon
from reeds_ros.simulation.textures import SIDE, Texture

PLAIN = Texture(np.full((SIDE, SIDE), 200, np.float32))
SQUARE = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)], float)


def painted(polygons, texture=PLAIN, pattern_px=100):
    canvas = Canvas((100, 100))
    for corners_px in polygons:
        canvas.paint(corners_px, texture, np.diag([1, 1, pattern_px]) / pattern_px, 1.0, 0.0)
    return canvas


@pytest.mark.parametrize("seed", range(10))
def test_a_face_keeps_its_area_and_centre_below_a_pixel(seed):
    rng = np.random.default_rng(seed)
    angle, centre_px = rng.uniform(0, np.pi), rng.uniform(45, 55, 2)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    share = 1 - painted([SQUARE * (20, 9) @ turn + centre_px]).open / OPEN
    rows, columns = np.indices(share.shape)
    assert share.sum() == pytest.approx(720, abs=1.5)
    found_px = [np.average(columns, weights=share), np.average(rows, weights=share)]
    assert found_px == pytest.approx(centre_px, abs=0.02)


def test_faces_that_meet_leave_no_crack():
    corners_px = SQUARE * (40.3, 33.7) + 50
    canvas = painted([corners_px[[0, 1, 2]], corners_px[[2, 3, 0]]])
    assert canvas.open[20:80, 15:85].max() <= 1
    assert canvas.light[20:80, 15:85] / OPEN == pytest.approx(200, abs=1)


def test_a_pattern_finer_than_the_pixels_turns_grey_instead_of_aliasing():
    stripes = Texture(np.tile(np.float32([0, 200]), (SIDE, SIDE // 2)))
    light = painted([SQUARE * 45 + 50], stripes, pattern_px=137).light[10:90, 10:90] / OPEN
    assert light == pytest.approx(100, abs=1)


def test_clipping_keeps_the_side_that_the_planes_face():
    square = np.column_stack([SQUARE, np.zeros(4)])
    kept = clip_polygon(square, np.array([[1.0, 0, 0, 0], [0, -1, 0, 0.5]]))
    assert sorted(kept[:, :2].tolist()) == [[0, -1], [0, 0.5], [1, -1], [1, 0.5]]
    assert len(clip_polygon(square, np.array([[1.0, 0, 0, -2]]))) == 0
