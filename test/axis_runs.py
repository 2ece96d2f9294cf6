"""Made-up runs in which each frame's error is whatever a test says: a turn by so many degrees."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation
from scoring_fixtures import (
    PERIOD_NS,
    SIZE,
    START_NS,
    TOPIC,
    frame_step,
    instance,
    make,
    pose_output,
    score_run,
    stamps,
)

from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration, open_run
from reeds_ros.log.messages import header_message, serialize
from reeds_ros.log.run_writer import create_run
from reeds_ros.scoring.results import write_results
from reeds_ros.truth import Question, Span, Truth

MAIN = "rotation_error_deg"
_STILL = tuple(map(tuple, np.eye(4)[:3].tolist()))


def span(first, end, **labels):
    """Of the frames from `first` up to `end`."""
    return Span(START_NS + first * PERIOD_NS, START_NS + end * PERIOD_NS, **labels)


def asked_run(path, frames, spans=(), levels=None, messages=(), truth=None):
    """A question on each frame. `levels` are the frames' greys; `messages` have topic and time."""
    questions = [
        Question(f"q{n}", "relative_pose", at_ns, TOPIC, (at_ns, at_ns), first_from_second=_STILL)
        for n, at_ns in enumerate(stamps(frames).tolist())
    ]
    calibration = Calibration(cameras={TOPIC: Camera("camera", *SIZE)})
    with create_run(
        path, roles={"camera": TOPIC}, calibration=calibration, rig_name="rig", run_id=path.name
    ) as writer:
        camera = writer.camera(TOPIC, FrameFormat(*SIZE, bit_depth=8, layout="mono"))
        for number, at_ns in enumerate(stamps(frames).tolist()):
            camera.write(at_ns, np.full(SIZE[::-1], levels[number] if levels else 99, np.uint8))
        for topic, at_ns, type_name, data in messages:
            writer.bag(topic.strip("/")).write(topic, type_name, at_ns, data)
        writer.add_truth(replace(truth or Truth(), questions=questions, spans=list(spans)))
    return open_run(path)


def turner(name, errors_deg, preset="source@native", ms=1.0, every=1):
    """An instance and its steps."""
    own = instance(name, "relative_pose", preset, roles=("prompt",))
    turns = Rotation.from_euler("y", np.reshape(errors_deg, (-1, 1)), degrees=True).as_quat()
    return own, [
        frame_step(at_ns, pose_output(at_ns, xyzw=xyzw), ms=ms, role="prompt")
        for at_ns, xyzw in zip(stamps(len(turns))[::every], turns[::every], strict=True)
    ]


def results_of(out, *runs_and_plays, **facts):
    for number, (run, plays) in enumerate(runs_and_plays):
        score_run(out, run, plays, number, frames_unpaired=0, **facts)
    result = write_results(out, [run for run, _ in runs_and_plays])
    for run, _ in runs_and_plays:
        run.close()
    return result


def imu_message(time_s, rates_rad_s, acceleration_m_s2):
    at_ns, none = START_NS + round(time_s * 1e9), np.zeros(9)
    rates, felt = (make("geometry_msgs/Vector3", *v) for v in (rates_rad_s, acceleration_m_s2))
    turn = make("geometry_msgs/Quaternion", 0, 0, 0, 1)
    imu = make("sensor_msgs/Imu", header_message(at_ns, "imu"), turn, none, rates, none, felt, none)
    return "/imu", at_ns, imu.__msgtype__, serialize(imu)


def wind_message(time_s, reference, speed_m_s):
    at_ns = START_NS + round(time_s * 1e9)
    wind = make("reeds_ros/Wind", header_message(at_ns, ""), "", reference, speed_m_s, math.nan, [])
    return "/wind", at_ns, wind.__msgtype__, serialize(wind)
