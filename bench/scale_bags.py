"""A full-size JPEG or lossless HEVC bag through 16 empty algorithms, as mono8.

The peer reads it with rosbags, decodes each frame once with PyAV on a thread of its own, and
publishes it as sensor_msgs/Image to 16 nodes in lock-step. Starting is left out on both sides.
"""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import cv2
import image_topic
import numpy as np
from codec import expose, scene
from evaluate import evaluated
from figures import Figure, report
from made_runs import FULL_SIZE, RATE_HZ, TOPIC
from rosbags.highlevel import AnyReader

from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration
from reeds_ros.log.run_writer import create_run

SUBSCRIBERS, PEER_FRAMES = 16, 20
FRAMES = {"mjpeg": 300, "hevc": 184}  # which are four groups


def made_bag(path: Path, codec: str, seed: int) -> Path:
    rng = np.random.default_rng(seed)
    brightness = scene(rng)[1]
    pictures = [(expose(brightness, rng) >> 2).astype(np.uint8) for _ in range(3)]
    jpegs = [cv2.imencode(".jpg", each, [cv2.IMWRITE_JPEG_QUALITY, 90])[1] for each in pictures]
    calibration = Calibration(cameras={TOPIC: Camera("camera_optical", *FULL_SIZE)})
    with create_run(path, calibration=calibration, simulated=True) as run:
        is_hevc, eight_bits = codec == "hevc", FrameFormat(*FULL_SIZE)
        camera = run.camera(TOPIC, eight_bits, codec=codec) if is_hevc else run.pictures(TOPIC)
        for index in range(FRAMES[codec]):
            content = pictures[index % 3] if is_hevc else jpegs[index % 3].tobytes()
            camera.write(1_700_000_000 * 10**9 + index * 10**9 // RATE_HZ, content)
    os.sync()
    return path


def decoded(run: Path, codec: str) -> Iterator[bytes]:
    decoder = av.CodecContext.create(codec, "r")
    with AnyReader(list((run / "bags").iterdir())) as bag:
        for stream, _, raw in bag.messages([c for c in bag.connections if c.topic == TOPIC]):
            (frame,) = decoder.decode(av.Packet(bytes(bag.deserialize(raw, stream.msgtype).data)))
            rows = np.frombuffer(frame.planes[0], np.uint8).reshape(frame.height, -1)
            yield rows[:, : frame.width].tobytes()


def one_ahead(frames: Iterator[bytes]) -> Iterator[bytes]:
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, frames, None)
        while frame := coming.result():
            coming = thread.submit(next, frames, None)
            yield frame


def measure(seed: int) -> Iterator[Figure]:
    for codec, name in (("mjpeg", "JPEG"), ("hevc", "lossless HEVC")):
        with tempfile.TemporaryDirectory() as folder:
            run = made_bag(Path(folder, "run"), codec, seed)
            (entry,) = evaluated(run, ["Empty"] * SUBSCRIBERS, "source@native")["runs"]
            pixels = one_ahead(decoded(run, codec))
            peer = image_topic.frames_per_second(FULL_SIZE, SUBSCRIBERS, PEER_FRAMES, pixels)
            pixels.close()
        title, ours = f"{name} to {SUBSCRIBERS} algorithms", FRAMES[codec] / entry["replay_s"]
        yield Figure(title, ours, "frames/s")
        yield Figure(f"{title}, by rosbags, PyAV and Image", peer, "frames/s")
        yield Figure(f"{title}, against those", ours / peer, "x", at_least=10)


if __name__ == "__main__":
    report(__doc__, measure)
