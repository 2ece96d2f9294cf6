import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from reeds_ros.simulation.scene import build_scene


@pytest.mark.parametrize("seed", range(2))
def test_nothing_collides_in_ten_hours(seed):
    scene = build_scene(seed)
    radii_m = np.array([body.radius_m for body in scene.bodies])
    first, second = np.triu_indices(len(radii_m), 1)
    hull_m = np.array([(x, y, 0, 1) for x in np.linspace(-6.5, 6.5, 7) for y in (-2, 2)])
    for time_s in np.random.default_rng(seed).uniform(0, 36_000, 60):
        centres_m = np.array([body.motion.position_m(time_s)[:2] for body in scene.bodies])
        # Sections of the sea wall meet end to end.
        assert (pdist(centres_m) - radii_m[first] - radii_m[second]).min() > -0.01
        own_m = (hull_m @ scene.boat.world_from_body(time_s).T)[:, :2]
        assert (np.linalg.norm(own_m[:, None] - centres_m, axis=2) > radii_m).all()


@pytest.mark.parametrize("start_s", [0, 36_000])
def test_the_boat_turns_rolls_pitches_and_heaves_smoothly(start_s):
    boat = build_scene(0).boat
    poses = np.array([boat.world_from_body(start_s + step / 100) for step in range(1500)])
    yaw, pitch, roll = np.unwrap(Rotation.from_matrix(poses[:, :3, :3]).as_euler("ZYX"), axis=0).T
    assert np.degrees(np.ptp(yaw)) > 30
    assert 1 < np.degrees(np.ptp(pitch)) < np.degrees(np.ptp(roll)) < 8
    assert 0.2 < np.ptp(poses[:, 2, 3]) < 0.5
    velocities = np.gradient(poses[:, :3, 3], 0.01, axis=0)[1:-1]
    assert np.abs(np.diff(velocities, axis=0)).max() / 0.01 < 3
    course = np.unwrap(np.arctan2(velocities[:, 1], velocities[:, 0]))
    assert np.cos(course - yaw[1:-1]).min() > np.cos(1e-3)


def test_some_vessels_sail_and_some_lie_at_anchor():
    vessels = [body.motion for body in build_scene(0).bodies if body.class_name]
    moved_m = [np.linalg.norm(np.subtract(v.position_m(10), v.position_m(0))) for v in vessels]
    assert min(moved_m) < 0.5
    assert max(moved_m) > 25


def test_faces_are_flat_and_look_outwards():
    for body in build_scene(1).bodies:
        for tier in body.shape:
            points_m = np.vstack([face.corners_m for face in tier.faces])
            for face in tier.faces:
                assert np.abs((face.corners_m - face.corners_m[0]) @ face.normal).max() < 1e-9
                assert ((points_m - face.corners_m[0]) @ face.normal).max() < 1e-9
