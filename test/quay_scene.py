"""A made-up run with all that can mislead truth from lidar, and exact rays to check it by.

A rolling boat nears a quay. A raised sign stands before the quay, a barge slides past along its own
length, the boat's own post is in view, and the water echoes. Every sensor's clock is off.
"""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.stereo import rectified
from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera, Trajectory
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.messages import POINT_CLOUD, header_message, message_class, serialize
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import PoseTruth, Truth

START_NS = 1_700_000_000 * 10**9
SECONDS = 4.3
SIZE = (480, 320)
LEFT, RIGHT = "/left/image", "/right/image"
LIDARS = {"/port/points": "port", "/starboard/points": "starboard"}
LATE_S = {LEFT: 0.03, RIGHT: 0.03, "/port/points": -0.04, "/starboard/points": 0.05}
QUAY, SIGN, BARGE, POST, WATER, SKY = range(6)

_BOXES_M = {
    QUAY: ((60, -90, -1), (61, 90, 12)),
    SIGN: ((30, -4, 3), (30.2, -1, 6)),
    BARGE: ((42, -2, -1), (45, 22, 3)),
    POST: ((5, 0.9, 1), (5.2, 1.2, 6)),
}
_BARGE_M_S = np.array([0, -3, 0])


def pose(xyz_m, axes="xyz", angles_deg=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3] = np.c_[Rotation.from_euler(axes, angles_deg, degrees=True).as_matrix(), xyz_m]
    return matrix


MOUNTS = {
    "left": pose((1, 0.3, 4.5), angles_deg=(-91, 1, -89)),
    "right": pose((1, -0.3, 4.5), angles_deg=(-90, -1, -92)),
    "port": pose((0, 1.5, 3), angles_deg=(1, 0, 3)),
    "starboard": pose((0, -1.5, 3), angles_deg=(0, -1, -2)),
}


def calibration():
    k, d = (520.0, 0, 236, 0, 520, 163, 0, 0, 1), (-0.25, 0.08, 0.001, 0, 0)
    cameras = {
        topic: Camera(frame, *SIZE, k, d, distortion_model="plumb_bob")
        for topic, frame in ((LEFT, "left"), (RIGHT, "right"))
    }
    mounts = [Transform("base_link", *each) for each in MOUNTS.items()]
    offsets_ns = {topic: round(late_s * 1e9) for topic, late_s in LATE_S.items()}
    return rectified(Calibration(cameras, mounts, offsets_ns), LEFT, RIGHT)


def boat(times_s):
    t = np.atleast_1d(times_s)
    poses = np.tile(np.eye(4), (len(t), 1, 1))
    angles_deg = np.c_[4 * np.sin(1.5 * t), 2 * np.sin(2 * t), 5 * np.sin(t) - 2]
    poses[:, :3, :3] = Rotation.from_euler("xyz", angles_deg, degrees=True).as_matrix()
    poses[:, :3, 3] = np.c_[3 * t, 0 * t, 0.1 * np.sin(3 * t)]
    return poses


def cast(frame, rays, times_s):
    """How many of its own lengths each ray in that frame goes, and what it meets."""
    times_s, mount = np.atleast_1d(times_s), MOUNTS[frame]
    poses = boat(times_s) @ mount
    starts_m, along = poses[:, :3, 3], (poses[:, :3, :3] @ rays[..., None])[..., 0]
    lengths = []
    for body, corners_m in _BOXES_M.items():
        from_m, by = starts_m - (body == BARGE) * times_s[:, None] * _BARGE_M_S, along
        if body == POST:
            from_m, by = mount[:3, 3], rays @ mount[:3, :3].T
        first, second = ((corner_m - from_m) / by for corner_m in np.array(corners_m))
        enter, leave = np.minimum(first, second).max(-1), np.maximum(first, second).min(-1)
        lengths.append(np.where((enter > 0) & (enter < leave), enter, np.inf))
    lengths.append(np.where(along[..., 2] < 0, -starts_m[:, 2] / along[..., 2], np.inf))
    lengths = np.array([*lengths, np.full(lengths[0].shape, 1e4)])
    return lengths.min(axis=0), lengths.argmin(axis=0)


def lens():
    camera = calibration().cameras[LEFT]
    return np.reshape(camera.k, (3, 3)), np.array(camera.d)


def raw_rays(pixels_px):
    flat = cv2.undistortPoints(pixels_px[:, None].astype(float), *lens())[:, 0]
    return np.c_[flat, np.ones(len(flat))]


def left_time_s(stamp_ns):
    return (stamp_ns - START_NS) / 1e9 + LATE_S[LEFT]


def true_poses():
    steps = np.arange(-50, 100 * SECONDS + 50).astype(np.int64)
    path = Trajectory(START_NS + steps * 10**7, boat(steps / 100))
    return PoseTruth("base_link", path, (57.5, 11.4, 37.0))


def write(path):
    roles = {"camera": LEFT, "left": LEFT, "right": RIGHT, "lidar": next(iter(LIDARS))}
    with create_run(path, roles=roles, calibration=calibration()) as writer:
        for topic in (LEFT, RIGHT):
            frames = writer.camera(topic, FrameFormat(*SIZE, bit_depth=10))
            for number in range(round(20 * SECONDS)):
                frames.write(START_NS + number * 50_000_000, np.full(SIZE[::-1], 200, np.uint16))
        for topic, frame in LIDARS.items():
            bag = writer.topic_bag(topic)
            for number in range(round(10 * SECONDS)):
                stamp_ns = START_NS + number * 10**8
                cloud = _sweep(frame, stamp_ns, number / 10 + LATE_S[topic])
                bag.write(topic, POINT_CLOUD, stamp_ns, serialize(cloud))
        writer.add_truth(Truth(true_poses()))


def _sweep(frame, stamp_ns, start_s):
    """Of the front quarter only, over the whole of its 0.1 s."""
    up, around = np.radians(np.mgrid[-10:14:48j, 40:-40:240j])
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1)
    times_s = np.linspace(0, 0.099, rays.shape[1])
    ranges_m, _ = cast(frame, rays, start_s + times_s)
    rings, after_s = np.broadcast_arrays(np.arange(len(rays))[:, None], times_s)
    table = np.dstack([rays * ranges_m[..., None], rings, after_s])[ranges_m < 200]
    field = message_class("sensor_msgs/msg/PointField")
    fields = [field(name, 4 * n, 7, 1) for n, name in enumerate([*"xyz", "ring", "time"])]
    data = table.astype("<f4").view(np.uint8).ravel()
    header = header_message(stamp_ns, frame)
    return message_class(POINT_CLOUD)(
        header, 1, len(table), fields, False, 20, len(data), data, True
    )
