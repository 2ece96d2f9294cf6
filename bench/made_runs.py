"""Runs for the benchmarks: a smooth random picture with modelled sensor noise, 10 bits, 91 Hz."""

from pathlib import Path

import cv2
import numpy as np

from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import BOX, BoxTruth, Truth

FULL_SIZE = (3208, 2200)
RATE_HZ = 91
TOPIC = "/camera/image"
ALGORITHMS = Path(__file__).with_name("algorithms.py")


def made_run(
    path: Path, frames: int, seed: int, size: tuple[int, int] = FULL_SIZE, **options: int
) -> Path:
    """One box is labelled on each whole second."""
    random = np.random.default_rng(seed)
    scene = cv2.resize(random.uniform(100, 800, (60, 90)), size, interpolation=cv2.INTER_CUBIC)
    noise = np.sqrt(0.1 * np.abs(scene) + 1)
    pictures = [random.normal(scene, noise).clip(0, 1023).astype(np.uint16) for _ in range(3)]
    stamps_ns = 1_700_000_000 * 10**9 + np.arange(frames) * 10**9 // RATE_HZ
    labelled_ns = stamps_ns[::RATE_HZ]
    boxes = np.array([(each, 1, (40, 40, 20, 20), 400, False) for each in labelled_ns], BOX)
    calibration = Calibration(cameras={TOPIC: Camera("camera_optical", *size)})
    with create_run(path, calibration=calibration, simulated=True, **options) as run:
        camera = run.camera(TOPIC, FrameFormat(*size, 10))
        for index, stamp_ns in enumerate(stamps_ns.tolist()):
            camera.write(stamp_ns, pictures[index % len(pictures)])
        run.add_truth(Truth(boxes_2d={TOPIC: BoxTruth({1: "boat"}, labelled_ns, boxes, "nobody")}))
    return path
