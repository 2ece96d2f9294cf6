"""Small made-up runs, and a way to hear what the algorithms in probes.py saw of them."""

import json
from pathlib import Path

import numpy as np

from reeds_ros.codec import FrameFormat
from reeds_ros.evaluation import evaluate
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.messages import header_message, message_class, serialize
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import BOX, BoxTruth, Truth

PROBES = Path(__file__).with_name("probes.py")
START_NS = 1_700_000_000 * 10**9
SIZE = (160, 120)
TOPIC = "/camera/image"


def stamp_ns(index, rate_hz=20):
    return START_NS + round(index * 1e9 / rate_hz)


def samples(index, size=SIZE):
    return np.random.default_rng(index).integers(0, 1024, size[::-1], dtype=np.uint16)


def pinhole(frame_id, size=SIZE, baseline_m=0.0):
    focal_px = 1.26 * size[0]
    centre_px = (size[0] / 2 + 3.3, size[1] / 2 - 2.1)
    return Camera.pinhole(frame_id, size, (focal_px, focal_px), centre_px, baseline_m)


def camera_run(path, frames=40, *, codec="bitplane", layout="mono", rate_hz=20):
    """Noise, with one labelled box in each frame."""
    calibration = Calibration(
        cameras={TOPIC: pinhole("camera_optical")},
        transforms=[Transform("base_link", "camera_optical", np.eye(4))],
    )
    stamps_ns = np.array([stamp_ns(index, rate_hz) for index in range(frames)])
    boxes = np.array([(each, 1, (60, 50, 30, 20), 600, False) for each in stamps_ns], BOX)
    with create_run(path, roles={"camera": TOPIC}, calibration=calibration, simulated=True) as run:
        camera = run.camera(TOPIC, FrameFormat(*SIZE, 10, layout), codec)
        for index, each in enumerate(stamps_ns):
            camera.write(int(each), samples(index), exposure_s=0.002, gain_db=3.0)
        run.add_truth(Truth(boxes_2d={TOPIC: BoxTruth({1: "boat"}, stamps_ns, boxes, "a test")}))
    return path


def imu(at_ns):
    vector, zeros = message_class("geometry_msgs/msg/Vector3"), np.zeros(9)
    level = message_class("geometry_msgs/msg/Quaternion")(0.0, 0.0, 0.0, 1.0)
    fields = (level, zeros, vector(0.0, 0.0, 0.1), zeros, vector(0.0, 0.0, 9.8), zeros)
    return serialize(message_class("sensor_msgs/msg/Imu")(header_message(at_ns, "imu"), *fields))


def cloud(at_ns, points):
    """`points` is (N, 4) float32: x, y, z and time. Each is stored with four bytes of padding."""
    field = message_class("sensor_msgs/msg/PointField")
    fields = [field(name, 4 * index, 7, 1) for index, name in enumerate(("x", "y", "z", "time"))]
    data = np.pad(points, ((0, 0), (0, 1))).view(np.uint8).ravel()
    layout = (1, len(points), fields, False, 20, 20 * len(points), data, True)
    kind = message_class("sensor_msgs/msg/PointCloud2")
    return serialize(kind(header_message(at_ns, "lidar"), *layout))


def stereo_run(path):
    """The right camera's stamps are 4 ms late, and it loses a frame. Ticks at 8 Hz fall halfway
    between frames, where that lateness would otherwise part the pair."""
    cameras = {"/left": pinhole("left"), "/right": pinhole("right", baseline_m=0.5)}
    roles = {"left": "/left", "right": "/right"}
    with create_run(path, roles=roles, calibration=Calibration(cameras=cameras)) as run:
        left, right = (run.camera(topic, FrameFormat(*SIZE, 10)) for topic in cameras)
        for index in range(20):
            left.write(stamp_ns(index) - 1_000_000, samples(index))
            if index != 16:
                right.write(stamp_ns(index) + 3_000_000, samples(100 + index))
        for index in range(100):
            at_ns = stamp_ns(index, 100)
            run.bag("imu").write("/imu", "sensor_msgs/msg/Imu", at_ns, imu(at_ns))
        for index in range(10):
            at_ns, points = stamp_ns(index, 10), np.zeros((index * 500, 4), np.float32)
            points[:, 0], points[:, 3] = np.arange(len(points)), 0.09375
            run.bag("lidar").write(
                "/points", "sensor_msgs/msg/PointCloud2", at_ns, cloud(at_ns, points)
            )
    return path


class Evaluation:
    """Evaluates classes of a file of probes, given as name=class."""

    def __init__(self, run, out, probes, file=PROBES, **options):
        self.out = out
        specs = {name: f"{file}:{probe}" for name, probe in probes.items()}
        self.result = evaluate(run, specs, out=out, **options)

    def rows(self, name):
        return [row for row in self.result["results"] if row["algorithm"] == name]

    def row(self, name, preset="source@native"):
        (row,) = (row for row in self.rows(name) if row["preset"] == preset)
        return row

    def log(self, name):
        return (self.out / self.rows(name)[0]["log"]).read_text()

    def notes(self, name, preset="source@native"):
        lines = (line[5:] for line in self.log(name).splitlines() if line.startswith("NOTE "))
        return [note for note in map(json.loads, lines) if note.pop("preset") == str(preset)]
