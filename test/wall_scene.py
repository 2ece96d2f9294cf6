"""A made-up run with closed-form truth: a moving camera faces a slanted wall.

A frame's brightness tells its number, so an algorithm can know the truth from its inputs alone.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera, Trajectory
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import BOX, BoxTruth, MapKind, MapTruth, PoseTruth, Truth

TOPIC = "/camera/image"
START_NS = 1_700_000_000 * 10**9
CAMERA = Camera.pinhole("camera", (320, 240), (300.0, 300.0), (163.0, 117.0))
K = np.reshape(CAMERA.k, (3, 3))
NORMAL = np.array([0.3, 0.2, 1.0])  # the wall is where NORMAL . x = 10

BODY_FROM_CAMERA = np.eye(4)
BODY_FROM_CAMERA[:3, :3] = Rotation.from_euler("xyz", [-90, 0, -90], degrees=True).as_matrix()
BODY_FROM_CAMERA[:3, 3] = (4.0, 0.5, 2.5)

CLASSES = {1: "boat", 2: "buoy", 3: "sea_bird"}
# Each is a class and two corners, as x/z and y/z. The bird is high enough for a crop to take it.
OBJECTS = {
    "leftmost boat": (1, (-0.45, -0.05, -0.35, 0.05)),
    "rightmost boat": (1, (0.10, -0.10, 0.40, 0.10)),
    "buoy": (2, (-0.10, 0.05, -0.04, 0.15)),
    "sea bird": (3, (0.0, -0.38, 0.06, -0.32)),
}


def world_from_camera(number):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(number * np.array([0.002, 0.006, -0.004])).as_matrix()
    pose[:3, 3] = number * np.array([0.05, -0.02, 0.03])
    return pose


def first_from_second(first, second):
    return np.linalg.inv(world_from_camera(first)) @ world_from_camera(second)


def on_wall(number, k, pixels_px):
    """The points that the pixels see, in the camera's frame."""
    pose = world_from_camera(number)
    rays = np.c_[pixels_px, np.ones(len(pixels_px))] @ np.linalg.inv(k).T
    return rays * ((10 - NORMAL @ pose[:3, 3]) / (rays @ pose[:3, :3].T @ NORMAL))[:, None]


def seen_later(first, second, k, pixels_px):
    motion = first_from_second(second, first)
    seen = (on_wall(first, k, pixels_px) @ motion[:3, :3].T + motion[:3, 3]) @ k.T
    return seen[:, :2] / seen[:, 2:]


def box_px(k, corners):
    """x, y, width and height, from pixel edges."""
    low, high = np.reshape(corners, (2, 2)) * k.diagonal()[:2] + k[:2, 2] + 0.5
    return (*low, *(high - low))


def depth_map(number):
    pixels_px = np.mgrid[:240, :320][::-1].reshape(2, -1).T
    return on_wall(number, K, pixels_px)[:, 2].reshape(240, 320).astype(np.float32)


def wall_truth(stamps_ns):
    boxes = [
        (at_ns, class_id, box_px(K, corners), 1.0, False)
        for at_ns in stamps_ns
        for class_id, corners in OBJECTS.values()
    ]
    poses = np.array([world_from_camera(number) for number in range(len(stamps_ns))])
    return Truth(
        PoseTruth("base_link", Trajectory(stamps_ns, poses @ np.linalg.inv(BODY_FROM_CAMERA))),
        {TOPIC: BoxTruth(CLASSES, stamps_ns, np.array(boxes, BOX), "made up")},
        maps=[MapTruth(MapKind.DEPTH, TOPIC, stamps_ns, depth_map, "made up")],
    )


def number_of(picture):
    return round((255 - int(picture.flat[0])) / 3)


def wall_run(path, frames=71):
    """At 20 Hz, and just long enough for a confidence interval."""
    stamps_ns = START_NS + 50_000_000 * np.arange(frames)
    calibration = Calibration({TOPIC: CAMERA}, [Transform("base_link", "camera", BODY_FROM_CAMERA)])
    with create_run(path, roles={"camera": TOPIC}, calibration=calibration, simulated=True) as run:
        camera = run.camera(TOPIC, FrameFormat(320, 240, 8))
        for number, stamp_ns in enumerate(stamps_ns.tolist()):
            camera.write(stamp_ns, np.full((240, 320), 255 - 3 * number, np.uint8))
        run.add_truth(wall_truth(stamps_ns))
    return path
