"""A made-up run with some truth for every task, all of it simple enough to answer by hand."""

import numpy as np
from small_runs import SIZE, cloud, pinhole, stamp_ns

from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Trajectory
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import (
    BOX,
    BOX_3D,
    Box3DTruth,
    BoxTruth,
    MapKind,
    MapTruth,
    PoseTruth,
    Question,
    Span,
    SurfaceTruth,
    Truth,
)
from reeds_ros.truth.records import POINT_FLOW

FRAMES, RATE_HZ = 6, 10
STAMPS_NS = np.array([stamp_ns(index, RATE_HZ) for index in range(FRAMES)])
XYWH_PX = (60, 50, 30, 20)
WALL_M = np.array([(20, y, z) for y in range(-5, 6) for z in range(3)], float)


def pose_at(at_ns):
    """The rig's sensors all share one pose. It moves along a parabola, and does not turn."""
    time_s, pose = (at_ns - STAMPS_NS[0]) / 1e9, np.eye(4)
    pose[:2, 3] = 5 * time_s, 4 * time_s**2
    return pose


def wall_from(at_ns):
    return WALL_M - pose_at(at_ns)[:3, 3]


def _maps():
    shape, (x, y, width, height) = SIZE[::-1], XYWH_PX
    mask = np.zeros(shape, np.uint16)
    mask[y : y + height, x : x + width] = 1

    def scene_flow(index):
        flow = np.zeros(len(WALL_M), POINT_FLOW)
        flow["flow_m"] = wall_from(STAMPS_NS[index + 1]) - wall_from(STAMPS_NS[index])
        return flow

    def still(kind, values, **more):
        return MapTruth(kind, "/left", STAMPS_NS, lambda _: values, "a test", **more)

    flow = np.full((*shape, 2), (4, -2), np.float32)
    return [
        still(MapKind.DEPTH, np.full(shape, 12, np.float32)),
        still(MapKind.DISPARITY, np.full(shape, 8, np.float32)),
        still(MapKind.CLASSES, mask, class_names={0: "water", 1: "boat"}),
        still(MapKind.INSTANCES, mask),
        MapTruth(MapKind.FLOW, "/left", STAMPS_NS[1:], lambda _: flow, "a test", STAMPS_NS[:-1]),
        MapTruth(
            MapKind.SCENE_FLOW, "/points", STAMPS_NS[1:], scene_flow, "a test", STAMPS_NS[:-1]
        ),
    ]


def _questions():
    first, second = map(int, STAMPS_NS[[1, 3]])
    one, two = (second, "/left", (second,)), (second, "/left", (first, second))
    boxed = {"boxes_px": (XYWH_PX,), "box_labels": ("boat",)}
    moved = np.linalg.inv(pose_at(first)) @ pose_at(second)
    track = {"past_s": (-1.0, 0.0), "past_m": ((0, 0, 1), (2, 1, 1)), "ahead_s": (1.0, 2.0)}
    return [
        Question("f", "forecasting", second, **track, future_m=((4, 2, 1), (6, 3, 1))),
        Question("s", "sparse_depth", *one, pixels_px=((40, 60), (90, 50)), depths_m=(12, 12)),
        Question("o", "open_vocabulary_detection", *one, labels=("buoy", "boat"), **boxed),
        Question("g", "grounding", *one, text="the boat", **boxed),
        Question("v", "vqa", *one, text="the boat", **boxed),
        Question("r", "relative_pose", *two, first_from_second=tuple(map(tuple, moved[:3]))),
        Question("k", "keypoint_matching", *two, matches_px=((40.5, 60.5, 56.5, 52.5),)),
    ]


def run_of_every_task(path):
    """The left camera's frame number n is all n, and the right one's all 100 + n."""
    cameras = {"/left": pinhole("left"), "/right": pinhole("right", baseline_m=0.5)}
    mounts = [Transform("base_link", name, np.eye(4)) for name in ("left", "right", "lidar")]
    roles = {"camera": "/left", "left": "/left", "right": "/right", "lidar": "/points"}
    boxes = np.array([(each, 1, XYWH_PX, 600, False) for each in STAMPS_NS], BOX)
    solids = np.array(
        [(each, 1, 7, (30, 2, 1), (8, 3, 2), 0.5, False) for each in STAMPS_NS], BOX_3D
    )
    poses = Trajectory(STAMPS_NS, np.array([pose_at(each) for each in STAMPS_NS]))
    truth = Truth(
        PoseTruth("base_link", poses),
        {"/left": BoxTruth({1: "boat"}, STAMPS_NS, boxes, "a test", np.ones(FRAMES, np.int64))},
        Box3DTruth({1: "boat"}, STAMPS_NS, solids, "a test"),
        _maps(),
        SurfaceTruth(WALL_M, "a test"),
        _questions(),
    )
    calibration = Calibration(cameras=cameras, transforms=mounts)
    with create_run(path, roles=roles, calibration=calibration, simulated=True) as run:
        left, right = (run.camera(topic, FrameFormat(*SIZE, 8)) for topic in cameras)
        for index, at_ns in enumerate(STAMPS_NS.tolist()):
            left.write(at_ns, np.full(SIZE[::-1], index, np.uint8))
            right.write(at_ns, np.full(SIZE[::-1], 100 + index, np.uint8))
            points = np.pad(wall_from(at_ns), ((0, 0), (0, 1))).astype(np.float32)
            sweep = cloud(at_ns, points)
            run.bag("lidar").write("/points", "sensor_msgs/msg/PointCloud2", at_ns, sweep)
        run.add_truth(truth)
    return path


def late_run(path, frames=40, *, late=30, split=None):
    """At 20 Hz, with frame n all n. Its only label and its only question are at frame `late`."""
    at_ns = stamp_ns(late)
    boxes = np.array([(at_ns, 1, XYWH_PX, 600, False)], BOX)
    truth = Truth(
        boxes_2d={"/left": BoxTruth({1: "boat"}, np.array([at_ns]), boxes, "a test")},
        questions=[Question("g", "grounding", at_ns, "/left", (at_ns,), "it", boxes_px=(XYWH_PX,))],
        spans=[Span(stamp_ns(0), stamp_ns(frames), split=split)],
    )
    calibration = Calibration(cameras={"/left": pinhole("left")})
    with create_run(path, calibration=calibration, run_id=path.name) as run:
        camera = run.camera("/left", FrameFormat(*SIZE, 8))
        for index in range(frames):
            camera.write(stamp_ns(index), np.full(SIZE[::-1], index, np.uint8))
        run.add_truth(truth)
    return path
