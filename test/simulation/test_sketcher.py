import numpy as np
import pytest

from reeds_ros.codec import FrameFormat
from reeds_ros.simulation import camera
from reeds_ros.simulation.renderer import Renderer
from reeds_ros.simulation.scene import build_scene
from reeds_ros.simulation.sketcher import Sketchbook, Sketcher

MONO, BAYER = FrameFormat(800, 550, 10), FrameFormat(800, 550, 10, "rggb")
LENS = camera.lens("test", MONO)


@pytest.fixture(scope="module")
def book():
    return Sketchbook(build_scene(0))


def test_it_draws_the_renderer_s_picture_and_boxes(book):
    sketcher, renderer = Sketcher(book, LENS), Renderer(book.scene, LENS)
    for time_s in (1.6, 40.0):
        pose = book.scene.boat.world_from_body(time_s) @ camera.base_from_camera()
        sketch, drawing = sketcher.render(time_s, pose), renderer.render(time_s, pose)
        assert np.mean(np.abs(sketch.light - drawing.light) < 0.02) > 0.95
        boxes = {each.body: each.xywh_px for each in sketch.sightings}
        assert drawing.sightings
        for each in drawing.sightings:
            assert boxes[each.body] == pytest.approx(each.xywh_px, abs=2)


def test_a_colour_camera_sees_the_grey_scene_tinted(book):
    mono, bayer = (
        camera.Film(
            book.scene,
            camera.Viewpoint("test", LENS, camera.base_from_camera(), frame_format),
            Sketcher(book, LENS),
        )
        .take(0)
        .samples.reshape(275, 2, 400, 2)
        .mean((0, 2))
        for frame_format in (MONO, BAYER)
    )
    assert (bayer / mono).ravel() == pytest.approx([0.78, 1, 1, 0.9], abs=0.002)
