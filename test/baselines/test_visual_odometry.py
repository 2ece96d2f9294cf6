import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from path_error import sim3_ate_m, straight_ate_m
from scipy.spatial.transform import Rotation

from reeds_ros.baselines.visual_odometry import OdometrySettings, VisualOdometry
from reeds_ros.errors import UsageError
from reeds_ros.geometry import Camera
from reeds_ros.simulation.camera import INTRINSICS, base_from_camera
from reeds_ros.simulation.renderer import Renderer
from reeds_ros.simulation.scene import build_scene

CAMERA = INTRINSICS.resampled((641, 300), (0, 300), 0.2)
SMALL = Camera.pinhole("small", (200, 150), (200, 200), (99.5, 74.5))


@pytest.fixture(scope="module")
def film():
    """Twice as long as the demo, so that the window slides, and of another seed."""
    scene = build_scene(3)
    renderer = Renderer(scene, CAMERA)
    times_s = np.arange(60) / 10
    poses = np.array([scene.boat.world_from_body(t) @ base_from_camera() for t in times_s])
    views = (renderer.render(*each) for each in zip(times_s, poses, strict=True))
    return [cv2.convertScaleAbs(view.light, alpha=255) for view in views], poses


def follow(pictures, camera=CAMERA):
    odometry, poses = VisualOdometry(camera, OdometrySettings()), {}
    for index, picture in enumerate(pictures):
        answers = odometry.track(index, picture)
        assert answers[-1][0] == index
        poses.update(answers)
    poses.update(odometry.finish())
    result = np.array(list(poses.values()))
    assert np.isfinite(result).all()
    return result, odometry


def share_of_straight(true_poses, poses):
    true_m = true_poses[:, :3, 3]
    return sim3_ate_m(true_m, poses[:, :3, 3]) / straight_ate_m(true_m)


def wall(width):
    noise = np.random.default_rng(0).integers(0, 256, (30, width // 5), np.uint8)
    return cv2.resize(noise, (width, 150), interpolation=cv2.INTER_CUBIC)


def test_a_longer_voyage_keeps_one_scale(film):
    pictures, true_poses = film
    poses, odometry = follow(pictures)
    assert share_of_straight(true_poses, poses) < 0.2
    assert odometry.restarts == 0


def test_going_astern_is_followed_too(film):
    pictures, true_poses = film
    assert share_of_straight(true_poses[29::-1], follow(pictures[29::-1])[0]) < 0.2


@pytest.mark.parametrize(
    ("model", "d", "undistort"),
    [
        ("plumb_bob", (0.6, 0.0, 0.01, 0.0, 0.0), cv2.undistortPoints),
        ("equidistant", (0.9, 0.0, 0.0, 0.0), cv2.fisheye.undistortPoints),
    ],
)
def test_distortion_is_undone(film, model, d, undistort):
    pictures, true_poses = (part[:30] for part in film)
    k = np.reshape(CAMERA.k, (3, 3))
    pixels = np.indices(pictures[0].shape, np.float32)[::-1].reshape(2, -1).T[:, None].copy()
    sources = undistort(pixels, k, np.array(d), P=k).reshape(*pictures[0].shape, 2)
    distorted = [cv2.remap(picture, sources, None, cv2.INTER_LINEAR) for picture in pictures]
    camera = replace(CAMERA, d=d, distortion_model=model)
    assert share_of_straight(true_poses, follow(distorted, camera)[0]) < 0.2
    assert share_of_straight(true_poses, follow(distorted)[0]) > 0.2


def test_the_same_pictures_give_the_same_poses(film):
    assert np.array_equal(follow(film[0][:12])[0], follow(film[0][:12])[0])


def test_turning_on_the_spot_gives_the_turn(film):
    k = np.reshape(CAMERA.k, (3, 3))
    turns = Rotation.from_rotvec(np.outer(np.arange(15), [0, 0.012, 0.003]))
    warps = k @ turns.inv().as_matrix() @ np.linalg.inv(k)
    poses, _ = follow([cv2.warpPerspective(film[0][0], warp, (641, 300)) for warp in warps])
    assert (
        np.degrees((Rotation.from_matrix(poses[:, :3, :3]) * turns.inv()).magnitude().max()) < 0.3
    )


def test_blank_pictures_hold_the_pose_and_are_counted(film):
    blank = np.zeros_like(film[0][0])
    poses, odometry = follow([*film[0][:8], blank, blank, *film[0][10:18]])
    assert odometry.restarts == 3
    assert np.array_equal(poses[8], poses[10])
    assert not np.allclose(poses[10], poses[-1], atol=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (8, 300), (30, 30)])
def test_tiny_pictures_are_still_answered(shape):
    pictures = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)
    assert len(follow(pictures, SMALL)[0]) == 3


@pytest.mark.parametrize(("step_px", "frames"), [(0, 250), (4, 40)])
def test_memory_is_bounded_at_rest_and_under_way(step_px, frames):
    panorama = wall(1000)
    odometry = VisualOdometry(SMALL, OdometrySettings(max_corners=60, key_frames=5))
    sizes = []
    for index in range(3 * frames):
        odometry.track(index, panorama[:, step_px * index :][:, :200])
        if index % frames == frames - 1:
            sizes.append(len(pickle.dumps(odometry)))
    assert sizes[-1] < 1.1 * sizes[0]


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        (Camera("bow", 640, 480), "'bow' is uncalibrated"),
        (replace(SMALL, d=(0.1,), distortion_model="sphere"), "model 'sphere'"),
        (replace(SMALL, d=(0.1, 0.2)), "2 coefficients"),
    ],
)
def test_a_camera_that_it_cannot_model_is_refused(camera, message):
    with pytest.raises(UsageError, match=message):
        VisualOdometry(camera, OdometrySettings())
