"""Small runs and bags of made-up data, for the tests of the run format."""

import os

import numpy as np

from reeds_ros.cli import main
from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera, Trajectory
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.messages import message_class, serialize
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import PoseTruth, Truth

TOPIC = "/bow/image"
TEXT = "std_msgs/msg/String"
START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 10**8
FORMAT = FrameFormat(64, 48, 10)


def text(words):
    return serialize(message_class(TEXT)(words))


def stamp_ns(number):
    return START_NS + number * PERIOD_NS


def samples(number, frame_format=FORMAT):
    dtype = np.uint8 if frame_format.bit_depth == 8 else np.uint16
    noise = np.random.default_rng(number)
    return noise.integers(0, 1 << frame_format.bit_depth, frame_format.shape, dtype)


def calibration(frame_format=FORMAT):
    size = (frame_format.width, frame_format.height)
    boat_from_camera = [[0, 0, 1, 2.0], [-1, 0, 0, 0.5], [0, -1, 0, 3.0], [0, 0, 0, 1]]
    return Calibration(
        {TOPIC: Camera.pinhole("bow_optical", size, (50.0, 51.0), (31.5, 23.5))},
        [Transform("base_link", "bow_optical", boat_from_camera)],
    )


def truth(x_m=0.0):
    poses = np.tile(np.eye(4), (2, 1, 1))
    poses[1, 0, 3] = x_m
    return Truth(PoseTruth("base_link", Trajectory(np.array([stamp_ns(0), stamp_ns(9)]), poses)))


def write_run(path, *, numbers=range(20), codec="bitplane", frame_format=FORMAT, **options):
    """A camera at 10 Hz, which loses the frames not in `numbers`, and a bag of notes."""
    with create_run(
        path, roles={"camera": TOPIC}, calibration=calibration(frame_format), **options
    ) as writer:
        camera, notes = writer.camera(TOPIC, frame_format, codec), writer.bag("notes")
        for number in numbers:
            pixels = samples(number, frame_format)
            camera.write(
                stamp_ns(number), pixels, exposure_s=number / 1e3, gain_db=2.0, sequence=number
            )
            notes.write("/notes", TEXT, stamp_ns(number), text(f"note {number}"))
        writer.add_truth(truth())
    return path


def contents(messages):
    return [(message.stamp_ns, message.topic, bytes(message.data)) for message in messages]


def flip(path, offset, mask=0xFF):
    with path.open("r+b") as file:  # in place, since ext4 syncs a file that is written anew
        offset %= path.stat().st_size
        (byte,) = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([byte ^ mask]), offset)


def reeds(capsys, *words):
    """The exit code, standard output and standard error of a command."""
    code = main([str(word) for word in words])
    return code, *capsys.readouterr()
